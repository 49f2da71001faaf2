"""Writing the files that users open. None that we did not write, or that was edited since, is ever replaced.

A folder's ledger has a line for each file we put there: its kind, the hash of its content, and its name.
"""

import csv
import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from simstudy.validation import InputError

LEDGER = ".simstudy-written"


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


def _entries(folder: Path) -> set[tuple[str, ...]]:
    lines = (folder / LEDGER).read_text("utf-8", "replace").splitlines() if (folder / LEDGER).is_file() else []
    entries = (tuple(line.split(" ", 2)) for line in lines)
    # A ledger may come from someone else, so a name that leads out of the folder counts for nothing.
    return {entry for entry in entries if len(entry) == 3 and Path(entry[2]).name == entry[2]}


def _is_ours(path: Path, entries: set[tuple[str, ...]]) -> bool:
    hashes = {content for _, content, name in entries if name == path.name}
    return bool(hashes) and path.is_file() and not path.is_symlink() and _hash(path.read_bytes()) in hashes


def adopt(folder: Path, kind: str, files: Mapping[str, bytes]) -> None:
    """Note that files with these names and contents are ours."""
    new = {(kind, _hash(content), name) for name, content in files.items()} - _entries(folder)
    with (make_folder(folder) / LEDGER).open("ab") as ledger:
        ledger.write("".join(f"{' '.join(entry)}\n" for entry in sorted(new)).encode())


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse if writing these would cost the user a file. Call it before long work."""
    entries = _entries(folder)
    paths = [folder / name for name in names]
    if taken := [str(path) for path in paths if os.path.lexists(path) and not _is_ours(path, entries)]:
        raise InputError(
            f"this would overwrite {', '.join(taken)}, which simstudy did not write or which has been edited since. "
            "Rename or delete what is named, or choose another --out"
        )


def publish(folder: Path, kind: str, files: Mapping[str, bytes]) -> list[Path]:
    """Write a set of files, all or none. Earlier files of this `kind`, a single word, go unless they were edited."""
    changed = {
        name: content
        for name, content in files.items()
        if not ((folder / name).is_file() and (folder / name).read_bytes() == content)
    }
    require_free(folder, changed)
    adopt(folder, kind, files)
    withdraw(folder, kind, keep=files)
    for name, content in changed.items():
        with replacing(folder / name) as file:
            file.write(content)
    return [folder / name for name in files]


def withdraw(folder: Path, kind: str, keep: Iterable[str] = ()) -> list[Path]:
    """Delete our unedited files of this kind, and return them."""
    entries = {entry for entry in _entries(folder) if entry[0] == kind}
    paths = [folder / name for name in sorted({name for _, _, name in entries}.difference(keep))]
    ours = [path for path in paths if _is_ours(path, entries)]
    for path in ours:
        path.unlink()
    return ours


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
