"""What a stored study was made from: its code as it is now, once that is seen to be the code that ran."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simstudy.archive import rows
from simstudy.archive.manifest import Definition, Definitions
from simstudy.caching.watched_inputs import OWN
from simstudy.config.experiments import experiment_files
from simstudy.config.settings import plain
from simstudy.config.yaml_files import CONF, EXPERIMENTS, choice_files, choice_folders, choice_sources
from simstudy.engine.plan import Planned
from simstudy.engine.provenance import FunctionSource, source_fingerprint
from simstudy.engine.recheck import Rechecker
from simstudy.engine.rounds import Rounds
from simstudy.engine.workers import Workers
from simstudy.results.records import Record, Request
from simstudy.results.results import Results
from simstudy.results.store import read_traces
from simstudy.usercode.catalogue import Catalogue
from simstudy.usercode.code import UserCode
from simstudy.usercode.component import Choice
from simstudy.usercode.describing import find_file
from simstudy.validation import InputError

_REMEDY = "Undo the change, or run the study again into the same folder"


@dataclass
class Origins:
    definitions: Definitions
    files: set[Path]  # Absolute: code, the files of choices, designs and data.
    programs: list[str]  # Those that the code started.
    inputs: set[str]  # The names of all that the code read, as the watch gives them.
    with_arrays: list[int]
    config_dir: Path | None
    experiment_folder: Path
    from_memory: dict[tuple[str, str], str]  # By group and name, the target of a function that was passed itself.


def relative(path: str | Path) -> str:
    """From the working folder, with forward slashes. On Windows a path on another drive stays absolute."""
    same_drive = Path(path).absolute().drive == Path.cwd().drive
    return Path(os.path.relpath(path) if same_drive else path).as_posix()


def find_origins(results: Results, directory: Path, jobs: int | None) -> Origins:
    request = results.request
    config_dir = Path(given) if (given := request.provenance.get("config_dir")) else None
    try:
        catalogue = _NotingCatalogue(config_dir, request)
        plan, with_arrays = _plan(request.records, catalogue)
    except _InMemoryError:
        raise
    except InputError as error:
        raise InputError(
            f"{error}. Archive from the folder in which you ran the study, with its files in place"
        ) from None
    with Workers(jobs) as workers:
        rechecker = Rechecker(Rounds(workers), results.held)
        rechecker.traces = read_traces(directory)
        for row, record in zip(plan, request.records):
            _require_same_code(rechecker.current(row).record, record)
        if reasons := rechecker.discard_stale(plan):
            raise InputError(f"{reasons[0].replace('is computed again', 'is not as it was in the run')}. {_REMEDY}")
    logs = {name for trace in rechecker.traces.values() for name, content in trace.inputs.items() if content == OWN}
    inputs = rechecker.inputs_of(plan) - logs
    files = catalogue.files | _code_files(plan) | _designs(request.records, catalogue.folder) | _data_files(inputs)
    programs = set(filter(_is_a_program, files))
    from_memory = {key: source.target for key, source in catalogue.sources.items()}
    return Origins(
        catalogue.definitions,
        files - programs,
        sorted({path.name for path in programs} - {"Rscript"}),
        inputs,
        with_arrays,
        config_dir,
        catalogue.folder,
        from_memory,
    )


def _is_a_program(path: Path) -> bool:
    """One that is installed on this machine, and so is no file of the study."""
    return shutil.which(path.name) == str(path) and not path.is_relative_to(Path.cwd())


def _plan(records: list[Record], catalogue: "_NotingCatalogue") -> tuple[list[Planned], list[int]]:
    """A record does not say whether a key was a list or an array, but only one of the two gives its draws again."""
    plan = rows.planned(list(map(rows.settings_of, records)), catalogue, catalogue.folder)
    with_arrays = []
    for index, record in enumerate(records):
        as_arrays = rows.settings_of(record, as_arrays=True)
        if plan[index].job.users_functions and repr(as_arrays) != repr(rows.settings_of(record)):
            (other,) = rows.planned([as_arrays], catalogue, catalogue.folder)
            if _has_series(other, record):
                plan[index] = other
                with_arrays.append(index)
    return plan, with_arrays


def _has_series(row: Planned, record: Record) -> bool:
    salts = [salt for name, salt in record.code.items() if name.startswith("inputs of") and salt != "first"]
    return row.salted({"loss": salts[0] if salts else ""}).record.series == record.series


def _require_same_code(now: Record, stored: Record) -> None:
    if (now.series, now.columns) == (stored.series, stored.columns):
        return
    changed = [name for name, version in stored.code.items() if now.code.get(name) != version]
    what = changed[0].removeprefix("part ") if changed else stored.label
    if what == "simstudy":
        what = "simstudy, NumPy or numba"
    elif what.startswith(("data of", "inputs of")):
        what = f"what {stored.label} runs on"
    raise InputError(f"{what} has changed since the run. {_REMEDY}")


class _NotingCatalogue(Catalogue):
    """Finds each name where the run found it, and notes what it stands for."""

    def __init__(self, config_dir: Path | None, request: Request) -> None:
        super().__init__(config_dir)
        self.request = request
        self.definitions: Definitions = {}
        self.files: set[Path] = set()
        self.sources: dict[tuple[str, str], FunctionSource] = {}

    @property
    def _typed(self) -> dict[str, str]:
        words = (word.lstrip("+").partition("=") for word in self.request.provenance["overrides"])
        return {key: value.strip("'\"") for key, _, value in words}

    @property
    def folder(self) -> Path:
        """That of the user's experiment file."""
        name = self._typed.get("experiment", "")
        path = experiment_files(self.config_dir).get(name, Path(name))
        return Path() if path.parent == EXPERIMENTS else path.parent

    def get(self, group: str, name: str, folders: Sequence[Path] = (Path(),)) -> Choice:
        choice = super().get(group, name, folders)
        if (group, name) in self.sources and isinstance(choice.code, UserCode):  # Its rows have the other fingerprint.
            return replace(choice, code=replace(choice.code, fingerprint=self.sources[group, name].in_memory))
        return choice

    def definition(self, group: str, name: str, folders: list[Path]) -> tuple[Mapping[str, Any], list[Path]]:
        config: Mapping[str, Any]
        if [group, name] in self.request.provenance.get("functions", []):
            config, folders = {"_target_": self._source_of(group, name)}, [Path()]
        else:
            if (
                "metrics" if group == "metric" else group
            ) in self._typed:  # A path is relative to where it was written.
                folders = folders[1:] or folders
            self._note_files(group, name, folders)
            config, folders = super().definition(group, name, folders)
        definition = Definition(plain(name, config), [])
        if not definition.is_ours:
            definition.folders = list(dict.fromkeys(map(relative, folders)))
        self.definitions.setdefault(group, {})[name] = definition
        return config, folders

    def _note_files(self, group: str, name: str, folders: list[Path]) -> None:
        path = choice_files(group, self.config_dir).get(name)
        if path is None and name.lower().endswith((".yaml", ".yml")):
            path = find_file(name, folders)
        if path is not None:
            files = choice_sources(path, [path.parent, *choice_folders(group, self.config_dir)])
            self.files |= {file.absolute() for file in files if not file.is_relative_to(CONF)}

    def _source_of(self, group: str, name: str) -> str:
        recorded = self.request.provenance.get("sources", {}).get(f"{group} {name}")
        if recorded is None:
            raise _InMemoryError(
                f"the {group} {name} lived only in memory, so it has no source to pack. Define it at the top level of "
                "a file, and run the study again. A script that runs the study needs `if __name__ == '__main__':`"
            )
        source = self.sources[group, name] = FunctionSource(*recorded.rsplit(" ", 2))
        file, _, function = source.target.rpartition(":")
        if source_fingerprint(find_file(file, [Path()]), function) != source.in_file:
            raise _InMemoryError(f"{source.target} has changed since the run. {_REMEDY}")
        return source.target


class _InMemoryError(InputError):
    """Its remedy is not another working folder."""


def _code_files(plan: list[Planned]) -> set[Path]:
    files = set()
    for row in plan:
        for function in row.job.users_functions:
            assert isinstance(function.code, UserCode)
            sources = [*function.code.sources.values(), function.code.script]
            files |= {source.path for source in sources if source}
    return {path for path in map(Path, files) if path.is_file()}  # A package may have no __init__.py.


def _designs(records: list[Record], folder: Path) -> set[Path]:
    names = {record.cell.get("model.design", "") for record in records if "signal" in record.cell}
    names = set(filter(rows.is_design_file, names - {""}))
    return {(folder / name if (folder / name).is_file() else Path(name)).absolute() for name in names}


def _data_files(inputs: set[str]) -> set[Path]:
    """The packages of R are among the files that were read, and are pinned instead."""
    paths: list[Path] = []
    for name in inputs:
        kind, _, what = name.partition(":")
        if kind == "dataset":
            paths += Path(what).rglob("*")
        elif kind == "file" and not (Path(what).name == "DESCRIPTION" and Path(what).with_name("Meta").is_dir()):
            paths.append(Path(what))
    return {path.absolute() for path in paths if path.is_file()}
