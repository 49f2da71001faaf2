"""`simstudy archive`: a results folder, with all that it was made from, as one zip file."""

import json
import re
import shlex
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from simstudy.archive import rows, software, stored
from simstudy.archive.manifest import MANIFEST, RESULTS, Manifest, member_of
from simstudy.archive.origins import Origins, find_origins, relative
from simstudy.archive.privacy import Identity, this_identity
from simstudy.archive.readme import readme
from simstudy.archive.selection import Selection, select
from simstudy.archive.zips import SUMS, sums, write_zip
from simstudy.caching.fingerprints import digest
from simstudy.config.yaml_files import as_yaml
from simstudy.engine.provenance import r_versions
from simstudy.outputs import LEDGER, csv_bytes, make_folder, remaining, replacing
from simstudy.reporting.report import write_report
from simstudy.results.loading import load_results
from simstudy.results.records import Record, Request
from simstudy.results.results import Results
from simstudy.validation import InputError

_TOP = "study"
_KEPT_OF_THE_PROVENANCE = ("date", "versions", "source_hash", "effort")  # A commit could lead to the author.
_PROVENANCE_OF_A_PAGE = re.compile(rb"<h2>Provenance</h2>.*?</table>", re.DOTALL)


class Packed(NamedTuple):
    sizes: dict[str, int]  # Of each member.
    left_out: dict[str, str]  # Why, for each file.


def pack(directory: Path, out: Path, include: Collection[Path] = (), jobs: int | None = None) -> Packed:
    results, identity = Results(*load_results(directory)), this_identity()
    _require_fit_to_pack(results, identity)
    study = digest([(record.series, record.columns) for record in results.records])
    _require_free(out, study)
    is_check = bool(remaining(directory, "claims"))
    origins = find_origins(results, directory, jobs)
    claim_files = _claim_files(results.request) if is_check else []
    selection = select([*origins.files, *claim_files], include, identity)
    manifest = _manifest(study, origins, selection, is_check)

    results = _anonymous(results, identity, manifest.variables)
    command, project_files = _way_to_repeat(results.request, origins, selection, is_check)
    written = {
        **project_files,
        **{member_of(name): content for name, content in _presented(results, directory, is_check).items()},
        MANIFEST: manifest.as_json(),
        "README.md": readme(manifest, command),
        "requirements.txt": software.requirements_file(manifest.packages),
        f"{RESULTS}/{stored.REQUEST}": stored.request_bytes(results.request),
    }
    _require_no_folder_named(written, identity)
    members: dict[str, bytes | Path] = {**selection.packed, **written, software.WHEEL: software.wheel()}
    members[f"{RESULTS}/{stored.REPLICATES}"] = stored.replicate_bytes(results)
    members[SUMS] = sums(members)
    make_folder(out.parent)
    with replacing(out) as file:
        write_zip(file, {f"{_TOP}/{name}": content for name, content in members.items()})
    sizes = {name: len(item) if isinstance(item, bytes) else item.stat().st_size for name, item in members.items()}
    return Packed(dict(sorted(sizes.items())), selection.left_out)


def _require_fit_to_pack(results: Results, identity: Identity) -> None:
    if results.unfinished:
        raise InputError("the run is unfinished. Its command resumes it")
    for record in results.records:
        if record.unrepeatable:
            raise InputError(
                f"{record.label} is not repeatable, so nobody could verify it. Draw only from a parameter named rng, "
                "keep no state between calls, and run the study again"
            )
        if re.fullmatch(r"array_\w{6}", str(record.cell.get("model.design"))):
            raise InputError("model.design lived only in memory. Save it with numpy.save, and run again with that file")
        for text in _texts(record):
            if _is_absolute(text) or Identity(identity.folders, {}).found_in(text.encode(errors="replace")):
                raise InputError(
                    f"the results name {text}, a path that other machines lack and that may name you. "
                    "Run the study again from the project's folder, with a relative path"
                )


def _texts(record: Record) -> Iterator[str]:
    values = [*record.cell.values(), *record.estimator.values(), *record.columns]
    return (value for value in values if isinstance(value, str))


def _is_absolute(text: str) -> bool:
    return len(text) > 1 and (PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute())


def _require_no_folder_named(files: dict[str, bytes], identity: Identity) -> None:
    for name, content in files.items():
        if not name.endswith((".png", ".pdf")) and (what := Identity(identity.folders, {}).found_in(content)):
            raise InputError(f"{name} would hold {what}. Use relative paths, and run the study again")


def _require_free(out: Path, study: str) -> None:
    """Only an archive of the same rows is replaced."""
    if not out.exists():
        return
    with suppress(OSError, KeyError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(out) as archive:
        if json.loads(archive.read(f"{_TOP}/{MANIFEST}"))["study"] == study:
            return
    raise InputError(
        f"this would overwrite {out}, which is no archive of these rows. Delete it, or choose another --out"
    )


def _claim_files(request: Request) -> list[Path]:
    words = request.provenance["overrides"]
    return [Path(word) for word in words if word.lower().endswith((".yaml", ".yml")) and Path(word).is_file()]


def _named(kind: str, inputs: set[str]) -> list[str]:
    return sorted(name.removeprefix(f"{kind}:") for name in inputs if name.startswith(f"{kind}:"))


def _is_inside(selection: Selection, path: str | Path) -> bool:
    return not Path(relative(path)).is_absolute() and selection.member(path).split("/")[0] == "project"


def _manifest(study: str, origins: Origins, selection: Selection, is_check: bool) -> Manifest:
    for definitions in origins.definitions.values():
        for definition in definitions.values():
            definition.folders = [folder for folder in definition.folders if _is_inside(selection, folder)]
    return Manifest(
        study,
        selection.workdir,
        relative(origins.experiment_folder) if _is_inside(selection, origins.experiment_folder) else ".",
        origins.definitions,
        software.python_packages(_named("package", origins.inputs)) | r_versions(origins.inputs),
        origins.with_arrays,
        variables=_named("variable", origins.inputs),
        folders=[relative(folder) for folder in _named("folder", origins.inputs) if _is_inside(selection, folder)],
        left_out=sorted({Path(path).name for path in selection.left_out}),
        programs=origins.programs,
        experiment="" if is_check else selection.member(_experiment_path(origins, selection)),
    )


def _anonymous(results: Results, identity: Identity, variables: list[str]) -> Results:
    request = results.request
    provenance = {key: value for key, value in request.provenance.items() if key in _KEPT_OF_THE_PROVENANCE}
    values = stored.reworded(results, lambda message: identity.removed_from(message, variables))
    # A check is repeated by its own words. Those of a study are replaced by the experiment file.
    words = [
        relative(word) if Path(word) in _claim_files(request) else word for word in request.provenance["overrides"]
    ]
    provenance["overrides"] = words if request.name == "claims" else []
    return Results(replace(request, provenance=provenance), values)


def _experiment_path(origins: Origins, selection: Selection) -> Path:
    """In the folder of the author's own experiment file, from which the paths in it start."""
    folder = origins.experiment_folder if _is_inside(selection, origins.experiment_folder) else Path()
    path = folder / "experiment.yaml"
    while selection.member(path) in selection.packed:
        path = path.with_stem(f"resolved_{path.stem}")
    return path


def _way_to_repeat(
    request: Request, origins: Origins, selection: Selection, is_check: bool
) -> tuple[str, dict[str, bytes]]:
    """The command, and the files that it needs beside the author's."""
    has_config_dir = origins.config_dir is not None and _is_inside(selection, origins.config_dir)
    config_dir = relative(origins.config_dir or "") if has_config_dir else "conf"
    files = {
        selection.member(f"{config_dir}/{group}/{name}.yaml"): as_yaml({"_target_": target}).encode()
        for (group, name), target in origins.from_memory.items()
    }
    options = ["--out", "repeated"]
    if files or any(name.startswith(f"{selection.member(config_dir)}/") for name in selection.packed if has_config_dir):
        options += ["--config-dir", config_dir]
    if is_check:
        return shlex.join(["simstudy", "check", *request.provenance["overrides"], *options]), files
    path = _experiment_path(origins, selection)
    files[selection.member(path)] = rows.experiment_file(request)
    return shlex.join(["simstudy", "run", f"experiment={relative(path)}", *options]), files


def _presented(results: Results, directory: Path, is_check: bool) -> dict[str, bytes]:
    """The summary, tables and plots. A study's report is made anew, with the choices of the one in the folder."""
    files = {"summary.csv": csv_bytes(results.rows)}
    if is_check:
        files |= {path.name: path.read_bytes() for path in remaining(directory, "claims")}
        return files | {"report.html": _PROVENANCE_OF_A_PAGE.sub(b"", files.get("report.html", b""))}
    with tempfile.TemporaryDirectory() as folder:
        write_report(results, Path(folder), **stored.report_choices(directory))
        made = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return files | {name: made[name] for name in made if name != LEDGER}
