"""Which code made a number."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy

import simstudy
from simstudy.caching.fingerprints import reach
from simstudy.caching.sources import Source, collect, is_local
from simstudy.engine.cells import engine_fingerprint
from simstudy.engine.plan import Plan
from simstudy.usercode.code import UserCode

_PACKAGE = Path(simstudy.__file__).parent


def _git_commit(folder: Path) -> str | None:
    try:
        result = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip()


def provenance(overrides: list[str], stored: bool) -> dict[str, Any]:
    """Git is asked only for results that are stored, since that takes longer than a small study."""
    versions = {module.__name__: module.__version__ for module in (simstudy, np, scipy, numba)}
    return {
        "overrides": overrides,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {"python": platform.python_version()},
        "source_hash": engine_fingerprint(),
        "git_commit": _git_commit(Path.cwd()) if stored else None,
        "simstudy_git_commit": _git_commit(_PACKAGE) if stored and (_PACKAGE.parent / ".git").exists() else None,
    }


def r_versions(inputs: Iterable[str]) -> dict[str, str]:
    """The versions of R and of its packages, from the names of the inputs that users' functions read."""
    versions = {}
    for name in sorted(inputs):
        path = Path(name.removeprefix("file:"))
        if path.name == "DESCRIPTION" and (path.parent / "Meta").is_dir():  # An installed package has that folder.
            fields = dict(re.findall(r"^(\w+): *(\S+)", path.read_text(errors="replace"), re.MULTILINE))
            comes_with_r = fields.get("Priority") == "base"
            versions["R" if comes_with_r else f"R package {fields['Package']}"] = fields["Version"]
    return versions


def package_versions(plan: Plan) -> dict[str, str]:
    """Those of the installed packages that a choice comes from, such as scikit-learn."""
    codes = (function.code for row in plan.rows for function in row.job.users_functions)
    named = [code for code in codes if isinstance(code, UserCode) and ":" in code.name]
    modules = {re.split("[.:]", code.name)[0] for code in named if code.name.partition(":")[0] not in code.sources}
    modules.discard("simstudy")
    owners = metadata.packages_distributions() if modules else {}
    return {name: metadata.version(name) for module in sorted(modules) for name in owners.get(module, [])}


class FunctionSource(NamedTuple):
    """Where a function that was passed from memory is defined."""

    target: str  # FILE:NAME, from the working folder.
    in_file: str  # The fingerprint of its source.
    in_memory: str  # The fingerprint that its rows have.


def source_of(function: Any, fingerprint: str) -> FunctionSource | None:
    """None unless importing a file gives this very function, and does not start the study again."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name, path = getattr(function, "__name__", ""), Path(getattr(module, "__file__", None) or "")
    if getattr(module, name, None) is not function or path.suffix != ".py" or not path.is_file():
        return None
    if not is_local(str(path.absolute())) or path.absolute().drive != Path.cwd().drive:
        return None
    if function.__module__ == "__main__" and not re.search(rb"__name__\s*==", path.read_bytes()):
        return None
    return FunctionSource(
        f"{Path(os.path.relpath(path)).as_posix()}:{name}", source_fingerprint(path, name), fingerprint
    )


def source_fingerprint(path: Path, name: str) -> str:
    """Of all that a function of a file can reach, found without running it."""
    sources = collect({"_source_": Source(str(path), path.read_bytes())}, [], [str(path.parent)])
    return reach(sources, ["_source_"], [name]).fingerprint


def effort(plan: Plan) -> dict[str, Any]:
    """What a record does not keep: the timeout, and the replicates that a precision target starts from."""
    asked: dict[str, set[Any]] = {
        "timeout": {row.job.timeout for row in plan.rows},
        "replicates": {row.record.replicates for row in plan.rows if row.record.precision},
    }
    return {key: max(values) for key, values in asked.items() if values and None not in values}
