"""`simstudy verify`: an archive's hashes, its summary and tables, and its replicates."""

import contextlib
import csv
import io
import math
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from simstudy.archive import software, stored
from simstudy.archive.manifest import MANIFEST, RESULTS, Manifest, read_manifest
from simstudy.archive.recomputing import ROUNDING, Recomputation, RowVerdict
from simstudy.archive.zips import faults_against_sums, unpack
from simstudy.engine.cells import engine_fingerprint
from simstudy.engine.provenance import r_versions
from simstudy.outputs import csv_bytes
from simstudy.reporting.report import table_files
from simstudy.results.results import Results
from simstudy.validation import InputError

# What reading a file of the wrong structure raises.
_MALFORMED = (InputError, ValueError, TypeError, LookupError, AttributeError, csv.Error)


@dataclass
class Verification:
    files: int = 0
    faults: list[str] = field(default_factory=list)  # Of files, each with its name.
    rebuilt: list[str] = field(default_factory=list)  # The files that follow from the replicates.
    results: Results | None = None
    rows: list[RowVerdict] = field(default_factory=list)
    other_versions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return not self.faults and all(row.agreement != "DIFFERS" for row in self.rows)


def verify(path: Path, run_code: bool = False, everything: bool = False, jobs: int | None = None) -> Verification:
    with tempfile.TemporaryDirectory(prefix="simstudy-verify-", ignore_cleanup_errors=True) as folder:
        unpack(path, Path(folder))
        manifests = sorted(Path(folder).resolve().rglob(MANIFEST), key=lambda found: len(found.parts))
        if not manifests:
            raise InputError(f"{path} has no {MANIFEST}, so `simstudy archive` did not make it")
        root, verification = manifests[0].parent, Verification()
        verification.files, faults = faults_against_sums(root)
        verification.faults = [f"{name} {fault}" for name, fault in faults.items()]
        if faults and run_code:
            verification.notes.append("The archive's code was not run, since its files are not as they were packed.")
        try:
            _check_numbers(root, verification, run_code and not faults, everything, jobs)
        except _MALFORMED as error:
            reason = str(error).replace(f"{root}{os.sep}", "").partition(". Move it away")[0]
            if not faults:
                raise InputError(f"cannot verify {path}: {reason}") from None
            verification.notes.append(f"The numbers could not be checked: {reason}.")
        return verification


def _check_numbers(root: Path, verification: Verification, run_code: bool, everything: bool, jobs: int | None) -> None:
    manifest = read_manifest(root / MANIFEST)
    results = stored.read_results(root / RESULTS)
    if results.unfinished:
        verification.faults.append(f"{RESULTS}/{stored.REPLICATES} lacks some replicates")
    _check_rebuilt_files(root / RESULTS, results, manifest, verification)
    workdir = _prepared_workdir(root, manifest)
    recomputation = Recomputation(results, manifest, root, run_code)
    # Otherwise the working folder stays, since Python may import from it.
    with contextlib.chdir(workdir) if run_code else contextlib.nullcontext():
        verification.results, verification.rows = results, recomputation.run(everything, jobs)
    verification.other_versions = software.other_versions(manifest.packages, r_versions(recomputation.inputs))
    if results.request.provenance.get("source_hash") != engine_fingerprint() and not verification.other_versions:
        verification.other_versions.append("simstudy (the same version number here, with other code)")
    if manifest.is_check:
        verification.notes.append("The verdicts are not judged again. The archive's README has the command for that.")
    if run_code and manifest.variables:
        verification.notes.append(f"The code reads these environment variables: {', '.join(manifest.variables)}.")


def _prepared_workdir(root: Path, manifest: Manifest) -> Path:
    """A zip file holds no empty folders."""
    workdir = root / manifest.workdir
    for folder in (workdir, *(workdir / name for name in manifest.folders)):
        if not folder.resolve().is_relative_to(root):
            raise InputError(f"{MANIFEST} names a folder outside the archive")
        folder.mkdir(parents=True, exist_ok=True)
    return workdir


def _check_rebuilt_files(folder: Path, results: Results, manifest: Manifest, verification: Verification) -> None:
    rebuilt = {"summary.csv": csv_bytes(results.rows)}
    if not manifest.is_check:
        rebuilt |= table_files(results, **stored.report_choices(folder))
    for name, content in rebuilt.items():
        held = (folder / name).read_bytes() if (folder / name).is_file() else b""
        difference = (
            _difference_in_cells(held, content) if name.endswith(".csv") else _difference_in_lines(held, content)
        )
        if difference:
            verification.faults.append(f"{RESULTS}/{name} does not follow from the replicates: {difference}")
        else:
            verification.rebuilt.append(name)


def _difference_in_cells(held: bytes, rebuilt: bytes) -> str | None:
    """A later simstudy may have more columns."""
    theirs, ours = (
        list(csv.DictReader(io.StringIO(text.decode(errors="replace"), newline=""))) for text in (held, rebuilt)
    )
    if len(theirs) != len(ours):
        return f"it has {len(theirs)} rows, for {len(ours)}"
    for number, (their_row, our_row) in enumerate(zip(theirs, ours), 1):
        for column, value in their_row.items():
            if not _is_the_same(value, expected := our_row.get(column)):
                return f"{column} of row {number} ({our_row['label']}) is {value or 'empty'}, for {expected or 'empty'}"
    return None


def _is_the_same(value: str, expected: str | None) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return value == expected or math.isclose(float(value), float(expected), rel_tol=ROUNDING)  # type: ignore[arg-type]
    return False


def _difference_in_lines(held: bytes, rebuilt: bytes) -> str | None:
    theirs, ours = (text.decode(errors="replace").splitlines() for text in (held, rebuilt))
    for number, (their_line, our_line) in enumerate(zip(theirs, ours), 1):
        if their_line != our_line:
            return f"line {number} is `{their_line.strip()}`, for `{our_line.strip()}`"
    return None if len(theirs) == len(ours) else f"it has {len(theirs)} lines, for {len(ours)}"
