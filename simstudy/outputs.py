"""Writing the files that users open. None that we did not write, or that was edited since, is ever replaced.

Nor is the output of another command: it moves to a subfolder of `earlier`.

A folder's ledger has a line for each file we put there: its kind, the hash of its content, and its name.
A line with a kind and a hash alone says what the files of that kind were last made from.
"""

import csv
import hashlib
import io
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from simstudy.notices import OutputWarning, warn
from simstudy.validation import InputError

LEDGER = ".simstudy-written"
_EARLIER = "earlier"
_UNKNOWN = "-"


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    return path


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete. Readers of Parquet skip its dotted name."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _ledger(folder: Path) -> list[tuple[str, ...]]:
    lines = (folder / LEDGER).read_text("utf-8", "replace").splitlines() if (folder / LEDGER).is_file() else []
    return [tuple(line.split(" ", 2)) for line in lines]


def _note(folder: Path, lines: Iterable[tuple[str, ...]]) -> None:
    with (make_folder(folder) / LEDGER).open("ab") as ledger:
        ledger.write("".join(f"{' '.join(line)}\n" for line in lines).encode())


def _entries(folder: Path) -> set[tuple[str, ...]]:
    # A ledger may come from someone else, so a name that leads out of the folder counts for nothing.
    return {line for line in _ledger(folder) if len(line) == 3 and Path(line[2]).name == line[2]}


def _last_source(folder: Path, kind: str) -> str:
    sources = [line[1] for line in _ledger(folder) if len(line) == 2 and line[0] == kind]
    return sources[-1] if sources else _UNKNOWN


def _is_ours(path: Path, entries: set[tuple[str, ...]]) -> bool:
    hashes = {content for _, content, name in entries if name == path.name}
    return bool(hashes) and path.is_file() and not path.is_symlink() and _hash(path.read_bytes()) in hashes


def adopt(folder: Path, kind: str, files: Mapping[str, bytes]) -> None:
    """Note that files with these names and contents are ours."""
    new = {(kind, _hash(content), name) for name, content in files.items()} - _entries(folder)
    _note(folder, sorted(new))


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse if writing these would cost the user a file. Call it before long work."""
    entries = _entries(folder)
    paths = [folder / name for name in names]
    if taken := [str(path) for path in paths if os.path.lexists(path) and not _is_ours(path, entries)]:
        raise InputError(
            f"this would overwrite {', '.join(taken)}, which simstudy did not write or which has been edited since. "
            "Rename or delete what is named, or choose another --out"
        )


def publish(folder: Path, kind: str, files: Mapping[str, bytes], source: str | None = None) -> list[Path]:
    """Write a set of files, all or none. `kind` is a single word for what they are.

    `source` is any text that says what they were made from. Earlier files of the same kind and source are replaced.
    Any other set that would lose a file moves to a subfolder, with a warning. Edited files always stay.
    """
    changed = [name for name, content in files.items() if not _holds(folder / name, content)]
    require_free(folder, changed)
    made_from = _UNKNOWN if source is None else _hash(source.encode(errors="replace"))
    at_risk = {its_kind for its_kind, _, name in _entries(folder) if name in changed and its_kind != kind}
    if made_from == _UNKNOWN or made_from != _last_source(folder, kind):
        at_risk.add(kind)
    for its_kind in sorted(at_risk):
        _save_if_it_would_lose(folder, its_kind, changed, kept=files if its_kind == kind else None)
    adopt(folder, kind, files)
    if made_from != _last_source(folder, kind):
        _note(folder, [(kind, made_from)])
    withdraw(folder, kind, keep=files)
    for name, content in files.items():
        if not _holds(folder / name, content):
            with replacing(folder / name) as file:
                file.write(content)
    return [folder / name for name in files]


def _save_if_it_would_lose(folder: Path, kind: str, changed: list[str], kept: Collection[str] | None) -> None:
    """A file is lost if it is among the `changed`, or if only the `kept` are to stay."""
    names = {path.name for path in _unedited(folder, kind)}
    if names.intersection(changed) or (kept is not None and not names.issubset(kept)):
        warn(f"the earlier output in {folder} has moved to {set_aside(folder, kind)}", OutputWarning)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _unedited(folder: Path, kind: str) -> list[Path]:
    entries = {entry for entry in _entries(folder) if entry[0] == kind}
    return [path for path in remaining(folder, kind) if _is_ours(path, entries)]


def set_aside(folder: Path, kind: str, along_with: str = "") -> Path | None:
    """Move our unedited files of this kind, if there are any, to a new subfolder. Those of a second kind go along."""
    paths = _unedited(folder, kind)
    if not paths:
        return None
    stem = kind if kind.isidentifier() else "output"  # A kind comes from the ledger too.
    candidates = (folder / _EARLIER / f"{stem}-{number}" for number in itertools.count(1))
    aside = make_folder(next(path for path in candidates if not os.path.lexists(path)))
    for path in dict.fromkeys([*paths, *_unedited(folder, along_with)]):
        path.rename(aside / path.name)
    return aside


def withdraw(folder: Path, kind: str, keep: Collection[str] = ()) -> None:
    """Delete our unedited files of this kind."""
    for path in _unedited(folder, kind):
        if path.name not in keep:
            path.unlink()


def remaining(folder: Path, kind: str) -> list[Path]:
    """The files of this kind that are still there, edited or not."""
    names = {name for its_kind, _, name in _entries(folder) if its_kind == kind}
    return [folder / name for name in sorted(names) if (folder / name).exists()]


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def csv_bytes(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Rows that all have the same keys. None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(inert, rows[0]), *(map(inert, row.values()) for row in rows)])
    return text.getvalue().encode(errors="replace")
