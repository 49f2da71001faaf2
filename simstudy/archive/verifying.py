"""`simstudy verify`: an archive's hashes, its summary and tables, and its replicates."""

import contextlib
import csv
import io
import itertools
import math
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import simstudy
from simstudy.archive import software, stored
from simstudy.archive.manifest import MANIFEST, RESULTS, Manifest, member_of, read_manifest
from simstudy.archive.recomputing import ROUNDING, Recomputation, RowVerdict
from simstudy.archive.rows import experiment_file
from simstudy.archive.zips import faults_against_sums, files_below, unpack
from simstudy.engine.cells import engine_fingerprint
from simstudy.engine.provenance import r_versions
from simstudy.outputs import csv_bytes
from simstudy.reporting.report import text_files
from simstudy.results.results import Results
from simstudy.validation import InputError

# What reading a file of the wrong structure raises.
_MALFORMED = (InputError, ValueError, TypeError, LookupError, AttributeError, csv.Error)
_FIGURE = re.compile(rb'<figure><img src="data:[^"]*" alt="[^"]*">\s*<figcaption>.*?</figcaption></figure>', re.DOTALL)
_PLOTS = (".png", ".pdf")
_CONTEXT = 40  # Characters that are shown on each side of a difference.


@dataclass
class Verification:
    files: int = 0
    faults: list[str] = field(default_factory=list)  # Of files, each with its name.
    rebuilt: list[str] = field(default_factory=list)  # The files that follow from the replicates.
    only_hashed: list[str] = field(default_factory=list)  # The results that cannot be rebuilt.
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
    _check_rebuilt_files(root, results, manifest, verification)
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


def _check_rebuilt_files(root: Path, results: Results, manifest: Manifest, verification: Verification) -> None:
    files, rebuilt = files_below(root), _rebuilt_files(root, results, manifest)
    # Another version may lay out a table, or word a sentence, in another way.
    is_same_version = manifest.packages.get("simstudy") == simstudy.__version__
    for name, content in rebuilt.items():
        held = _FIGURE.sub(b"", files[name].read_bytes()) if name in files else b""
        if name.endswith(".csv"):
            difference = _difference_in_cells(held, content)
        else:
            difference = _difference_in_lines(held, content)
        if not difference:
            verification.rebuilt.append(name)
        elif is_same_version or name.endswith(".csv"):
            verification.faults.append(f"{name} does not follow from the replicates: {difference}")
        else:
            verification.notes.append(f"{name} is unchecked, since this version of simstudy makes it otherwise.")
    sources = {f"{RESULTS}/{name}" for name in (stored.REQUEST, stored.REPLICATES, "report.json")}
    others = [name for name in files if name.startswith(f"{RESULTS}/") and name not in (*rebuilt, *sources)]
    verification.only_hashed = ["the plots"] if any(name.endswith(_PLOTS) for name in others) else []
    verification.only_hashed += [name for name in others if not name.endswith(_PLOTS)]


def _rebuilt_files(root: Path, results: Results, manifest: Manifest) -> dict[str, bytes]:
    made = {"summary.csv": csv_bytes(results.rows)}
    if manifest.is_check:
        return {member_of("summary.csv"): made["summary.csv"]}
    made |= text_files(results, **stored.report_choices(root / RESULTS))
    members = {member_of(name): content for name, content in made.items()}
    return members | {manifest.experiment: experiment_file(results.request)}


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
    lines = (re.findall(r"\S.*\S|\S", text.decode(errors="replace")) for text in (held, rebuilt))
    for their_line, our_line in itertools.zip_longest(*lines, fillvalue=""):
        if their_line != our_line:
            pairs = enumerate(itertools.zip_longest(their_line, our_line))
            differs_at = next(position for position, (theirs, ours) in pairs if theirs != ours)
            shown = slice(max(0, differs_at - _CONTEXT), differs_at + _CONTEXT)
            return f"it has `{their_line[shown]}`, for `{our_line[shown]}`"
    return None
