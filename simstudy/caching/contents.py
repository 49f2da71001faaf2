"""Hashes of what files, folders and installed packages hold."""

import hashlib
import os
import re
import sys
import time
from functools import lru_cache
from pathlib import Path

from simstudy.caching.fingerprints import digest
from simstudy.caching.sources import find

_SMALL_PACKAGE_BYTES = 2**21
_HOLDS_THE_VERSION = re.compile(r"_*(version|init)")
_COARSEST_CLOCK_SECONDS = 2


def stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def changed_after(status: os.stat_result, moment: float) -> bool:
    """On Windows st_ctime is the time of creation, so st_mtime counts too, unless a wrong clock put it ahead."""
    return moment < status.st_ctime or moment < status.st_mtime <= time.time()


@lru_cache(maxsize=4096)
def _hash(path: str, stamp: tuple[int, ...]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def of_file(path: str) -> str:
    try:
        status = Path(path).stat()
        if not Path(path).is_file():
            return "not a file"
        if changed_after(status, time.time() - _COARSEST_CLOCK_SECONDS):  # It may change again with the same stamp.
            return _hash.__wrapped__(path, ())
        return _hash(path, stamp(status))
    except (OSError, ValueError):
        return "absent"


def of_folder(path: str) -> str:
    """The names in it."""
    return digest(sorted(child.name for child in Path(path).iterdir())) if Path(path).is_dir() else "absent"


def of_dataset(path: str) -> str:
    """A folder of files that are read as one table."""
    return digest([(part.name, of_file(str(part))) for part in sorted(Path(path).rglob("*"))])


def of_package(name: str) -> str:
    """A small package is hashed whole. A large one has its version files hashed, and the sizes of the rest."""
    spec = find(name, sys.path)
    if spec is None:
        return "absent"
    if not spec.submodule_search_locations:
        return of_file(spec.origin or "")
    files = {place: file for root in spec.submodule_search_locations for place, file in _files_below(root).items()}
    is_small = sum(size for _, size in files.values()) < _SMALL_PACKAGE_BYTES
    contents = []
    for (folder, file_name), (path, size) in sorted(files.items()):
        is_hashed = is_small or (not folder and _HOLDS_THE_VERSION.match(file_name))
        contents.append(((folder, file_name), of_file(path) if is_hashed else size))
    return digest(contents)


def _files_below(root: str) -> dict[tuple[str, str], tuple[str, int]]:
    """The path and size of each, by its folder within `root` and its name."""
    files = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name not in ("__pycache__", "tests")]
        for name in names:
            path = f"{folder}/{name}"
            files[folder.removeprefix(root), name] = path, os.lstat(path).st_size
    return files
