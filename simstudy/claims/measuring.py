"""What a claim measures with: the study engine, on one store. No other part of the checker touches the engine."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.caching.fingerprints import digest
from simstudy.config.experiments import Experiment
from simstudy.config.settings import Settings, flatten
from simstudy.engine.plan import Plan, Planned, make_plan
from simstudy.engine.runner import Runner
from simstudy.models.draws import stream
from simstudy.results.records import Record, as_overrides, display_label
from simstudy.results.results import Results
from simstudy.results.statistics import mean_and_se
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import Array, InputError

CellSettings = dict[str, Any]
_PLANS_KEPT = 4000  # Enough for the next form of the same claim.
_WIDE = 3e6  # Coordinates. Two such replicates at once could take over a gigabyte.


class UnmeasuredError(Exception):
    """A cell was refused, or its numbers cannot be trusted. A mean over the successes alone could be biased."""


@dataclass
class Outcome:
    """The replicates of one estimator on one cell."""

    settings: CellSettings
    row: Planned
    record: Record  # As it is stored, which depends on what a user's code was seen to read.
    results: Results

    def __getitem__(self, name: str) -> Array:
        return self.results.values(self.record, name)

    def mean(self, name: str = "loss") -> tuple[float, float]:
        return mean(self[name])

    @property
    def command(self) -> str:
        """The command that gives these very numbers."""
        settings = {key: value for key, value in self.settings.items() if value != [] and key != "timeout"}
        return shlex.join(["simstudy", "run", *as_overrides(settings)])


def mean(values: Array) -> tuple[float, float]:
    value, se = mean_and_se(values.astype(float))
    return float("nan") if value is None else value, se or 0.0


class Lab:
    def __init__(self, runner: Runner, catalogue: Catalogue, seed: int, replicates: int) -> None:
        self._runner, self._catalogue, self.seed, self.replicates = runner, catalogue, seed, replicates
        self.provenance = runner.provenance
        self._known: dict[str, Outcome | UnmeasuredError] = {}
        self._reported: dict[str, Planned] = {}
        self._functions: dict[Callable[..., Any], str] = {}

    def rng(self, name: str) -> Generator:
        return stream("claim", self.seed, name)

    def seed_for(self, *key: Any) -> int:
        """Different keys get independent draws, which the verdict rule assumes."""
        return int(digest(self.seed, *key), 16) % 10**9

    def named(self, group: str, choice: Any, name: str | None = None) -> Any:
        """A function in memory becomes a choice with a name. Anything else stays as it is."""
        if callable(choice) and choice not in self._functions:
            name = name or getattr(choice, "__name__", "function").strip("<>")
            while name in (*self._catalogue.names(group), *self._functions.values()):
                name += "_"
            self._catalogue.add(group, name, choice)
            self._functions[choice] = name
        return self._functions[choice] if callable(choice) else choice

    def estimators(self, cell: CellSettings, stated: Mapping[str, Any], given: Settings) -> dict[str, CellSettings]:
        """By label, each estimator that a claim's keys and the overrides describe.

        The claim's keys belong to its own estimator, so none reaches an estimator that is given in its place.
        """
        settings = given if "estimator" in given else flatten(stated) | given
        plan = make_plan(Experiment(), _fixed(cell) | settings, self._catalogue)
        for skip in plan.skipped:
            raise InputError(f"cannot judge {skip['label']}: it {skip['reason']}")
        ties = {key: values[0] for key, values in settings.items() if str(values[0]).startswith("${")}
        return {
            display_label(record.label, record.form): {key: ties.get(key, at) for key, at in record.estimator.items()}
            for record in plan.records
        }

    def plan(self, cell: CellSettings) -> Planned:
        return make_plan(Experiment(), _fixed(cell), self._catalogue).rows[0]

    def allows(self, cell: CellSettings) -> bool:
        try:
            self.plan(cell)
        except InputError:
            return False
        return True

    def attempt(self, cells: list[CellSettings]) -> list[Outcome | UnmeasuredError]:
        """An outcome for each cell, or the reason why it has none. No cell is measured twice."""
        keys, new = [repr(sorted(cell.items())) for cell in cells], {}
        for key, cell in zip(keys, cells):
            if key not in self._known and key not in new:
                try:
                    new[key] = cell, self.plan(cell)
                except InputError as error:
                    self._known[key] = UnmeasuredError(str(error))
        for wide in (False, True):
            if group := {key: each for key, each in new.items() if (each[1].job.offer.width > _WIDE) == wide}:
                results = self._runner.compute(Plan("claims", [row for _, row in group.values()]), frugal=wide)
                for (key, (cell, row)), record in zip(group.items(), results.records):
                    self._known[key] = _trusted(Outcome(cell, row, record, results))
        return [self._known[key] for key in keys]

    def measure(self, cells: list[CellSettings]) -> list[Outcome]:
        """Reported outcomes, with the usual replicates and a seed of their own."""
        outcomes = []
        for each in self.attempt(
            [{"replicates": self.replicates, "seed": self.seed_for(cell)} | cell for cell in cells]
        ):
            if isinstance(each, UnmeasuredError):
                raise each
            outcomes.append(self.report(each))
        return outcomes

    def report(self, outcome: Outcome) -> Outcome:
        """Put it in the folder's summary.csv."""
        self._reported[outcome.row.record.series] = outcome.row
        return outcome

    def release(self) -> None:
        """Drop all but the latest plans, which take 10 kB each. Their replicates are kept."""
        self._known = dict(list(self._known.items())[-_PLANS_KEPT:])

    def write_summary(self) -> None:
        if self._reported:
            self._runner.run(Plan("claims", list(self._reported.values())))


def _fixed(cell: CellSettings) -> Settings:
    return {key: [value] for key, value in cell.items()}


def _trusted(outcome: Outcome) -> Outcome | UnmeasuredError:
    record, results = outcome.record, outcome.results
    for name in record.columns:
        for replicate, error in results.errors(record, name).items():
            return UnmeasuredError(f"{record.label} failed: {error}, in replicate {replicate} of `{outcome.command}`")
        if record.unrepeatable.get(name):
            caveat = next(each for each in results.caveats(record, name) if each.kind == "unrepeatable")
            return UnmeasuredError(caveat.text)
        if np.isnan(outcome[name]).all():
            return UnmeasuredError(f"{name} is not defined for {record.label}")
    return outcome


@contextmanager
def open_lab(
    words: list[str], out: Path | None, jobs: int | None, config_dir: Path | None, scheduler: str | None, **options: int
) -> Iterator[Lab]:
    catalogue = Catalogue(config_dir)
    with Runner(words, out, jobs, scheduler) as runner:
        runner.read_stored()
        yield Lab(runner, catalogue, **options)
