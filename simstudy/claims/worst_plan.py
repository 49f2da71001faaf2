"""From the settings of `simstudy worst` to a checked list of searches. Every input error is raised here."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from simstudy.claims.classes import CLASSES, signal_class
from simstudy.claims.signal_class import SignalClass
from simstudy.claims.worst_regions import Region
from simstudy.claims.worst_search import member_cell, plan_one
from simstudy.config.experiments import Experiment
from simstudy.config.settings import Settings
from simstudy.engine.planning import make_plan
from simstudy.notices import SkippedWarning, warn
from simstudy.results.records import display_label, show
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import InputError, Natural, Range, checked, unknown

LARGEST_P = 100_000
MOST_CELLS = 1000
FEWEST_REPLICATES = 30
_OPTIONS = {
    "seed": Natural,
    "budget": Annotated[float, Range(1, 1e7)],
    "calls": Annotated[int, Range(100, 1e9)],
    "replicates": Annotated[int, Range(FEWEST_REPLICATES, 1e8)],
    "timeout": Annotated[float, Range(0.01, 1e7)],
}
_GROUPS = ("estimator", "noise", "loss")
_SYMBOLS = ("n", "p", "s", "R", "beta", "q", "radius", "lam")


@dataclass(frozen=True)
class Effort:
    """Without `calls` and `replicates`, they follow from the size of a cell."""

    seed: int = 0
    budget: float = 60.0
    calls: int | None = None
    replicates: int | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class WorstCase:
    """One estimator on one class, whose symbols have the values of `point`. `cell` has all but the signal."""

    class_name: str
    point: dict[str, float]
    label: str
    region: Region
    cell: dict[str, Any]
    width: int  # About how many numbers make a replicate.

    @property
    def title(self) -> str:
        return f"{self.label} on {self.class_name} at {_as_typed(self.point)}"


def _as_typed(point: dict[str, float]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in point.items())


def plan_searches(settings: Settings, catalogue: Catalogue) -> tuple[list[WorstCase], Effort]:
    _require_known_keys(settings)
    effort = Effort(**{key: checked(key, _single(settings, key), _OPTIONS[key]) for key in _OPTIONS if key in settings})
    estimators = {key: values for key, values in settings.items() if key.partition(".")[0] == "estimator"}
    shared = {key: _single(settings, key) for key in settings if key.partition(".")[0] in ("noise", "loss")}
    cases = []
    for class_name, point in _points(settings):
        cases += _cases(class_name, point, estimators, shared, catalogue)
    return cases, effort


def _single(settings: Settings, key: str) -> Any:
    if len(settings[key]) != 1:
        raise InputError(f"{key} takes one value in a search for the worst case")
    return settings[key][0]


def _require_known_keys(settings: Settings) -> None:
    for key in settings:
        group, _, name = key.partition(".")
        if key in ("noise.sigma", "noise.n"):
            raise InputError(f"{key} cannot be set here: the variance of the noise is the class's symbol lam")
        if group == "signal":
            remedy = f"write {name}=…" if name in _SYMBOLS else "name a class with class=…"
            raise InputError(f"{key} cannot be set here, since the search chooses the signal: {remedy}")
        if group not in _GROUPS and key not in ("class", *_SYMBOLS, *_OPTIONS):
            raise unknown("key for worst:", key, ["class", *_SYMBOLS, *_GROUPS, *_OPTIONS])
    if not settings.get("estimator"):
        raise InputError("name the estimator to search, as in estimator=isotonic_eb or estimator=mine.py:shrink")
    if not settings.get("class"):
        raise InputError(f"name the class to search with class=NAME. Known: {', '.join(CLASSES)}")


def _points(settings: Settings) -> Iterator[tuple[str, dict[str, float]]]:
    """Each class with each combination of its symbols. A symbol applies to the classes that have it."""
    kinds = {str(name): signal_class(str(name)) for name in settings["class"]}
    symbols = {"lam": [1.0]} | {key: values for key, values in settings.items() if key in _SYMBOLS}
    known = list(dict.fromkeys(name for kind in kinds.values() for name in kind.typed))
    for name in symbols:
        if name not in known:
            raise InputError(f"class={','.join(kinds)} has no symbol {name}; it has {', '.join(known)}")
    for class_name, kind in kinds.items():
        for point in _combinations(class_name, kind, symbols):
            yield class_name, point


def _combinations(class_name: str, kind: SignalClass, symbols: Settings) -> Iterator[dict[str, float]]:
    if missing := [name for name in kind.typed if not symbols.get(name)]:
        raise InputError(f"class={class_name} needs a value for {' and '.join(missing)}")
    sweeps = [symbols[name] for name in kind.typed]
    if (count := math.prod(map(len, sweeps))) > MOST_CELLS:
        raise InputError(f"this sweep has {count:,} cells; the limit for a search is {MOST_CELLS:,}")
    for values in itertools.product(*sweeps):
        point = kind.point(dict(zip(kind.typed, values)))
        if point["p"] > LARGEST_P:
            raise InputError(f"p={point['p']} is too large to search; the limit is {LARGEST_P:,}")
        yield {name: point[name] for name in kind.typed}


def _cases(
    class_name: str, typed: dict[str, float], estimators: Settings, shared: dict[str, Any], catalogue: Catalogue
) -> list[WorstCase]:
    """A case for each estimator that applies at this point."""
    kind = signal_class(class_name)
    point = kind.point(typed)
    region = kind.region(point)
    cell = member_cell(kind.cell(point, kind.shapes[0]) | shared, region, np.zeros(region.p))
    try:
        plan = make_plan(Experiment(), {key: [value] for key, value in cell.items()} | estimators, catalogue)
    except InputError as error:
        raise InputError(f"on {class_name} at {_as_typed(typed)}: {error}") from None
    for skip in plan.skipped:
        warn(f"{skip['label']} is skipped on {class_name} at {_as_typed(typed)}: it {skip['reason']}", SkippedWarning)
    cases = []
    for row in plan.rows:
        own = cell | {key: value for key, value in row.record.estimator.items() if key in estimators}
        # The largest member is the one that the engine could refuse, as too large for its noise.
        plan_one(member_cell(own, region, region.project(np.eye(1, region.p)[0] * region.reach[0])), catalogue)
        label = display_label(row.record.label, row.record.form)
        cases.append(WorstCase(class_name, typed, label, region, own, row.job.offer.width))
    return cases
