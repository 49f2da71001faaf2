"""Which of the author's files are packed, and where."""

import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from simstudy.archive.origins import relative
from simstudy.archive.privacy import Identity, looks_like_a_secret
from simstudy.archive.zips import MOST_BYTES
from simstudy.validation import InputError


@dataclass
class Selection:
    workdir: str  # Deep enough in the archive that a path which starts with ../ stays inside.
    packed: dict[str, Path]  # By the name in the archive.
    left_out: dict[str, str]  # Why, by the path from the working folder.

    def member(self, path: str | Path) -> str:
        return posixpath.normpath(f"{self.workdir}/{relative(path)}")


def select(files: Iterable[Path], include: Collection[Path], identity: Identity) -> Selection:
    """Whatever the user names in `include` is packed without question."""
    if absent := [path for path in include if not path.is_file()]:
        raise InputError(f"--include {absent[0]} is not a file")
    named, chosen, left_out = {path.resolve() for path in include}, [], {}
    for path in _each_once(files, include):
        reason = None if Path(path).resolve() in named else _reason_to_leave_out(Path(path), identity)
        if reason:
            left_out[path] = reason
        else:
            chosen.append(path)
    if (size := sum(Path(path).stat().st_size for path in chosen)) > MOST_BYTES:
        raise InputError(f"the study's files have {size / 2**30:.1f} GB; an archive holds {MOST_BYTES / 2**30:g} GB")
    return _placed(chosen, left_out, identity)


def _each_once(files: Iterable[Path], include: Iterable[Path]) -> list[str]:
    """A file that the study used keeps the path by which it did."""
    paths = set(map(relative, files))
    found = {Path(path).resolve() for path in paths}
    return sorted(paths | {relative(path) for path in include if path.resolve() not in found})


def _placed(chosen: list[str], left_out: dict[str, str], identity: Identity) -> Selection:
    # A path that spells out the author's folders is not kept, and the code then finds that file no more.
    kept = [path for path in chosen if not Path(path).is_absolute() and not identity.found_in(f"/{path}".encode())]
    depth = max((Path(path).parts.count("..") for path in kept), default=0)
    selection = Selection("/".join(["project", *["work"] * depth]), {}, left_out)
    for number, path in enumerate(chosen, 1):
        name = selection.member(path) if path in kept else f"other/{number}{Path(path).suffix}"
        selection.packed[name] = Path(path)
    return selection


def _reason_to_leave_out(path: Path, identity: Identity) -> str | None:
    if not path.resolve().is_relative_to(Path.cwd().resolve()):
        return "it lies outside the project's folder"
    if path.stat().st_size > MOST_BYTES:
        return "it is too large"
    content = path.read_bytes()
    if looks_like_a_secret(path, content):
        return "it looks like a secret"
    if what := identity.found_in(f"{path}\n".encode() + content):
        return f"it holds {what}"
    return None
