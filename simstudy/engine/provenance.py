"""Which code made a number."""

import hashlib
import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy

import simstudy

_PACKAGE = Path(simstudy.__file__).parent
_NO_SIMULATION_IN = {"cli", "figures", "plots", "regression"}

VERSIONS = {
    "simstudy": simstudy.__version__,
    "numpy": np.__version__,
    "scipy": scipy.__version__,
    "numba": numba.__version__,
}


def digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


# Taken at import, so that it describes the code in memory even if the files are edited later.
SOURCE_HASH = digest(
    VERSIONS,
    [
        path.read_text(encoding="utf-8")
        for path in sorted(_PACKAGE.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(_PACKAGE).parts[0] not in _NO_SIMULATION_IN
    ],
)


def _git_commit(folder: Path) -> str | None:
    try:
        result = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip()


def provenance(overrides: list[str]) -> dict[str, Any]:
    return {
        "overrides": overrides,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {**VERSIONS, "python": platform.python_version()},
        "source_hash": SOURCE_HASH,
        "git_commit": _git_commit(Path.cwd()),
        "simstudy_git_commit": _git_commit(_PACKAGE) if (_PACKAGE.parent / ".git").exists() else None,
    }
