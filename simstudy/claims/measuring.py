"""What a claim measures with: the study engine, on one store."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.caching.fingerprints import digest
from simstudy.claims.signal_class import CellSettings
from simstudy.config.experiments import Experiment
from simstudy.config.settings import Settings, flatten
from simstudy.engine.plan import Plan, Planned
from simstudy.engine.planning import make_plan
from simstudy.engine.rebuild import rebuild
from simstudy.engine.runner import Runner
from simstudy.models.draws import stream
from simstudy.results.records import Record, as_overrides
from simstudy.results.results import Results
from simstudy.results.statistics import mean_and_se
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import Array, InputError

_PLANS_KEPT = 4000  # Enough for the next form of the same claim.
_WIDE = 3e6  # Coordinates. Two such replicates at once could take over a gigabyte.


class UnmeasuredError(Exception):
    """A cell was refused, or its numbers cannot be trusted. A mean over the successes alone could be biased."""

    def __init__(self, cause: str, place: str = "") -> None:
        super().__init__(f"{cause}, in {place}" if place else cause)
        self.cause = cause


class NotApplicableError(UnmeasuredError):
    """A metric has no value at this θ, as power has none at θ = 0. Such a θ does not count."""


@dataclass
class CellValues:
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


class Simulator:
    """Measures cells, and remembers each one for all the claims of a check."""

    def __init__(self, runner: Runner, catalogue: Catalogue, seed: int, replicates: int) -> None:
        self._runner, self.catalogue, self.seed, self.replicates = runner, catalogue, seed, replicates
        self.provenance = runner.provenance
        self._known: dict[str, CellValues | UnmeasuredError] = {}
        self._reported: dict[str, Planned] = {}
        self._functions: dict[Callable[..., Any], str] = {}

    def open_store(self) -> None:
        """Make the folder, and load what an earlier check has measured."""
        self._runner.read_stored()

    def rng(self, name: str) -> Generator:
        return stream("claim", self.seed, name)

    def seed_for(self, *key: Any) -> int:
        """Different keys get independent draws, which the verdict rule assumes."""
        return int(digest(self.seed, *key), 16) % 10**9

    def named(self, group: str, choice: Any, name: str | None = None) -> Any:
        """A function in memory becomes a choice with a name. Anything else stays as it is."""
        if not callable(choice):
            return choice
        if choice not in self._functions:
            name = name or getattr(choice, "__name__", "function").strip("<>")
            while name in (*self.catalogue.names(group), *self._functions.values()):
                name += "_"
            self.catalogue.add(group, name, choice)
            self._functions[choice] = name
        return self._functions[choice]

    def estimators(self, cell: CellSettings, stated: Mapping[str, Any], given: Settings) -> dict[str, CellSettings]:
        """By label, each estimator that a claim's keys and the overrides describe.

        The claim's keys belong to its own estimator, so none reaches an estimator that is given in its place.
        """
        settings = given if "estimator" in given else flatten(stated) | given
        plan = make_plan(Experiment(), _fixed(cell) | settings, self.catalogue)
        if plan.skipped:
            raise InputError(f"cannot judge {plan.skipped[0]['label']}: it {plan.skipped[0]['reason']}")
        ties = {key: values[0] for key, values in settings.items() if str(values[0]).startswith("${")}
        return {
            record.label: {key: ties.get(key, value) for key, value in record.estimator.items()}
            for record in plan.records
        }

    def plan(self, cell: CellSettings) -> Planned:
        return make_plan(Experiment(), _fixed(cell), self.catalogue).rows[0]

    def allows(self, cell: CellSettings) -> bool:
        try:
            self.plan(cell)
        except InputError:
            return False
        return True

    def theta(self, outcome: CellValues) -> Array:
        """The θ of its first replicate."""
        return rebuild(Plan("claims", [outcome.row]), 0, self.catalogue.run).theta

    def attempt(self, cells: list[CellSettings]) -> list[CellValues | UnmeasuredError]:
        """An outcome for each cell, or the reason why it has none. No cell is measured twice."""
        keys = [repr(sorted(cell.items())) for cell in cells]
        narrow: dict[str, tuple[CellSettings, Planned]] = {}
        wide: dict[str, tuple[CellSettings, Planned]] = {}
        for key, cell in dict(zip(keys, cells)).items():
            if key in self._known:
                continue
            try:
                row = self.plan(cell)
            except InputError as error:
                self._known[key] = UnmeasuredError(str(error))
            else:
                (wide if row.job.offer.width > _WIDE else narrow)[key] = cell, row
        self._compute(narrow, frugal=False)
        self._compute(wide, frugal=True)
        return [self._known[key] for key in keys]

    def _compute(self, planned: dict[str, tuple[CellSettings, Planned]], frugal: bool) -> None:
        if not planned:
            return
        results = self._runner.compute(Plan("claims", [row for _, row in planned.values()]), frugal=frugal)
        for (key, (cell, row)), record in zip(planned.items(), results.records):
            self._known[key] = _unless_flawed(CellValues(cell, row, record, results))

    def measure(self, cells: list[CellSettings]) -> list[CellValues]:
        """Reported outcomes, with the usual replicates and a seed of their own."""
        seeded = [{"replicates": self.replicates, "seed": self.seed_for(cell)} | cell for cell in cells]
        outcomes = []
        for outcome in self.attempt(seeded):
            if isinstance(outcome, UnmeasuredError):
                raise outcome
            outcomes.append(self.report(outcome))
        return outcomes

    def report(self, outcome: CellValues) -> CellValues:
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


def _unless_flawed(outcome: CellValues) -> CellValues | UnmeasuredError:
    record, results = outcome.record, outcome.results
    for name in record.columns:
        if errors := results.errors(record, name):
            replicate, error = next(iter(errors.items()))
            return UnmeasuredError(f"{record.label} failed: {error}", f"replicate {replicate} of `{outcome.command}`")
        if record.unrepeatable.get(name):
            caveats = results.caveats(record, name)
            return UnmeasuredError(next(caveat.text for caveat in caveats if caveat.kind == "unrepeatable"))
    for name in record.columns:
        if np.isnan(outcome[name]).all():
            return NotApplicableError(f"{name} has no value for {record.label} at any θ tried")
    return outcome


@contextmanager
def open_simulator(
    words: list[str], out: Path | None, jobs: int | None, config_dir: Path | None, scheduler: str | None, **options: int
) -> Iterator[Simulator]:
    catalogue = Catalogue(config_dir)
    with Runner(words, out, jobs, scheduler) as runner:
        runner.provenance["config_dir"] = config_dir and str(config_dir)
        yield Simulator(runner, catalogue, **options)
