"""Which code made a number."""

import platform
import re
import subprocess
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy

import simstudy
from simstudy.engine.cells import engine_fingerprint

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
