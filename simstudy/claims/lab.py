"""What a claim measures with: the study engine, on one shared store."""

import shlex
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from simstudy.checks import Array, InputError
from simstudy.components.catalogue import Catalogue
from simstudy.config.settings import Experiment
from simstudy.engine.plan import Plan, Planned, make_plan
from simstudy.engine.provenance import digest
from simstudy.engine.runner import Runner
from simstudy.models.draws import stream
from simstudy.results.records import Record, as_overrides, display_label
from simstudy.results.results import Results
from simstudy.results.statistics import mean_and_se

CellSettings = dict[str, Any]


class EstimatorFailedError(Exception):
    """A mean over the successes alone could be biased, so it decides nothing."""


@dataclass
class Outcome:
    """The replicates of one estimator on one cell."""

    settings: CellSettings
    record: Record
    study: Results

    def __getitem__(self, name: str) -> Array:
        return self.study.values(self.record, name)

    def mean(self, name: str = "loss") -> tuple[float, float]:
        return mean(self[name])

    @property
    def label(self) -> str:
        return display_label(self.record.label, self.record.form)

    @property
    def command(self) -> str:
        """The command that gives these very numbers."""
        return shlex.join(
            ["simstudy", "run", *as_overrides({key: value for key, value in self.settings.items() if value != []})]
        )


def mean(values: Array) -> tuple[float, float]:
    value, se = mean_and_se(values.astype(float))
    return float("nan") if value is None else value, se or 0.0


class Lab:
    def __init__(self, runner: Runner, catalogue: Catalogue, seed: int, quick: bool, replicates: int | None) -> None:
        self.runner, self.catalogue, self.seed, self.quick = runner, catalogue, seed, quick
        self.replicates = replicates or (8192 if quick else 32768)
        self.reported: dict[str, Planned] = {}

    def rng(self, name: str) -> Generator:
        return stream("claim", self.seed, name)

    def seed_for(self, *key: Any) -> int:
        """Different keys get independent draws, which the verdict rule assumes."""
        return int(digest(self.seed, *key), 16) % 10**9

    def plan(self, settings: CellSettings) -> Planned:
        return make_plan(Experiment(), {key: [value] for key, value in settings.items()}, self.catalogue).rows[0]

    def allows(self, settings: CellSettings) -> bool:
        try:
            self.plan(settings)
        except InputError:
            return False
        return True

    def measure(self, cells: list[CellSettings], reported: bool = True) -> list[Outcome]:
        """One outcome for each cell. Those `reported` also go into the folder's summary.csv."""
        cells = [{"replicates": self.replicates, "seed": self.seed_for(cell)} | cell for cell in cells]
        plan = Plan("claims", [self.plan(cell) for cell in cells])
        self.runner.compute(plan)
        study = self.runner.study(plan)
        for failure in study.failure_rows[:1]:
            raise EstimatorFailedError(f"{failure['label']} failed: {failure['error']}. Rebuild: {failure['rebuild']}")
        if reported:
            self.reported |= {row.record.series: row for row in plan.rows}
        return [Outcome(cell, record, study) for cell, record in zip(cells, plan.records)]
