"""Writing a zip file whose bytes depend on its content alone, and unpacking one that nobody vouches for."""

import hashlib
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from simstudy.validation import InputError

MOST_BYTES = 4 * 2**30
MOST_FILES = 100_000
SUMS = "SHA256SUMS"
_INCOMPRESSIBLE = (".parquet", ".png", ".whl", ".gz", ".zip", ".xlsx")
_LEAVES_THE_FOLDER = re.compile(r"^/|^[A-Za-z]:|\\|(^|/)\.\.(/|$)|[\x00-\x1f]")
_UNIX = 3

Members = Mapping[str, bytes | Path]


def write_zip(file: IO[bytes], members: Members) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in sorted(members.items()):
            info = zipfile.ZipInfo(name)  # Its date is 1980, the earliest that the format has.
            is_program = isinstance(content, Path) and content.stat().st_mode & 0o100
            info.create_system, info.external_attr = _UNIX, (0o100755 if is_program else 0o100644) << 16
            info.compress_type = zipfile.ZIP_STORED if name.endswith(_INCOMPRESSIBLE) else zipfile.ZIP_DEFLATED
            if isinstance(content, bytes):
                archive.writestr(info, content)
                continue
            info.file_size = content.stat().st_size
            with content.open("rb") as source, archive.open(info, "w") as member:
                shutil.copyfileobj(source, member)


def unpack(path: Path, folder: Path) -> None:
    """Every member becomes a plain file within the folder, never a link."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            _require_within_limits(members, path)
            for member in members:
                if not member.is_dir():
                    _unpack_member(archive, member, folder / member.filename)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no zip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot unpack {path}: {error.strerror or error}") from None


def _require_within_limits(members: list[zipfile.ZipInfo], path: Path) -> None:
    """zipfile reads no more of a member than its stated size, so the statement can be trusted."""
    size = sum(member.file_size for member in members)
    if size > MOST_BYTES or len(members) > MOST_FILES:
        raise InputError(
            f"{path} would expand to {size / 2**30:.1f} GB in {len(members):,} files; "
            f"the limits are {MOST_BYTES / 2**30:g} GB and {MOST_FILES:,} files"
        )
    for member in members:
        if leaves_the_folder(member.filename):
            raise InputError(f"{path} has a member whose path leaves the folder: {member.filename!r}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # The others inflate without bound.
            raise InputError(f"{path} was compressed again by another method, which simstudy does not unpack")


def leaves_the_folder(name: str) -> bool:
    return bool(_LEAVES_THE_FOLDER.search(name))


def _unpack_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        raise ValueError(f"it holds {member.filename} twice")
    with archive.open(member) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)
    if member.external_attr >> 16 & 0o100:
        target.chmod(0o755)


def sha256(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sums(members: Members) -> bytes:
    """In the form that `sha256sum -c` reads."""
    return "".join(f"{sha256(content)}  {name}\n" for name, content in sorted(members.items())).encode()


def files_below(root: Path) -> dict[str, Path]:
    return {
        str(PurePosixPath(*path.relative_to(root).parts)): path for path in sorted(root.rglob("*")) if path.is_file()
    }


def faults_against_sums(root: Path) -> tuple[int, dict[str, str]]:
    """How many files are listed, and what is wrong with each that does not agree with the list."""
    found = files_below(root)
    if found.pop(SUMS, None) is None:
        return 0, {SUMS: "is missing"}
    lines = (line.partition("  ") for line in (root / SUMS).read_text("utf-8", "replace").splitlines())
    listed = {name: expected for expected, _, name in lines}
    faults = dict.fromkeys(found.keys() - listed.keys(), "was added")
    for name, expected in listed.items():
        if name not in found:
            faults[name] = "is missing"
        elif sha256(found[name]) != expected:
            faults[name] = "was edited"
    return len(listed), dict(sorted(faults.items()))
