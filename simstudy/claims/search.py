"""The worst θ at each point of a ray: a search among hard shapes, then a fresh estimate of the winner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from simstudy.claims.budget import Budget
from simstudy.claims.classes import SignalClass
from simstudy.claims.growth import FEWEST_POINTS
from simstudy.claims.measuring import CellSettings, Lab, Outcome, UnmeasuredError, mean
from simstudy.claims.rays import Ray, T
from simstudy.formulas import Symbols
from simstudy.validation import Array

LAST_STAGE = 2
_SHARES = (1 / 4, 1 / 2, 2 / 3, 5 / 6, 1)  # Of the last log t at stage 0. Each later stage adds one point.
_WIDE = 3e5  # Past this width only the previous winner and its closest rivals are tried.


class Quantity(NamedTuple):
    """The mean, or a quantile, of the sum of these metrics."""

    names: Sequence[str]
    quantile: float | None = None

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.names if name != "risk"]

    def values(self, outcome: Outcome) -> Array:
        return np.sum([outcome["loss" if name == "risk" else name] for name in self.names], axis=0)

    def of(self, outcome: Outcome) -> tuple[float, float]:
        values, q = self.values(outcome), self.quantile
        if q is None:
            return mean(values)
        spread = 2 * math.sqrt(q * (1 - q) / len(values))  # Its error is read from the order statistics.
        low, middle, high = np.quantile(values, np.clip([q - spread, q, q + spread], 0, 1))
        return float(middle), max(float(high - low) / 4, mean(values)[1])

    def __str__(self) -> str:
        names = [name.rpartition(".")[2] if name.startswith("simstudy.") else name for name in self.names]
        total = names[0] if len(names) == 1 else f"({' + '.join(names)})"
        return total if self.quantile is None else f"{self.quantile:.0%} point of {total}"


class Worst(NamedTuple):
    """A lower bound on the supremum, free of the search's selection bias."""

    step: int  # Its place in T.
    shape: Any
    outcome: Outcome
    value: float
    se: float


@dataclass(eq=False)
class Trace:
    """What is measured on one ray, or with `only` on that one shape. Each unit of effort is 4 times the replicates."""

    ray: Ray
    quantity: Quantity
    stage: int = 0
    effort: int = 0
    only: Any = None
    worst: list[Worst] = field(default_factory=list)
    cut_short: str = ""


class Search:
    """`common` has the estimator and whatever else every cell shares."""

    def __init__(self, lab: Lab, kind: SignalClass, common: CellSettings, budget: Budget, start: Symbols) -> None:
        self.lab, self.kind, self.budget = lab, kind, budget
        self.timeout = max(10, budget.seconds / 4)
        common = common | ({"timeout": self.timeout} if budget.is_timed else {})
        pooled = common | {"tail": "pooled"}
        self.pooled = all(lab.allows(kind.cell(start, shape) | pooled) for shape in kind.shapes[: kind.essential])
        self.common = pooled if self.pooled else common

    def width(self, point: Symbols) -> Any:
        return self.kind.width(point, self.pooled)

    def time(self, rays: Sequence[Ray]) -> None:
        """Tell the budget how fast the estimator is, on the first ray that widens."""
        for ray in rays:
            widths = np.where(ray.usable, self.width(ray.symbols), 0)
            steps = sorted(
                {int(np.argmax(widths >= width)) for width in (8, 128, 2048, 32768) if widths.max() >= width}
            )
            if len(set(widths[steps])) > 1:

                def seconds_at(index: int, ray: Ray = ray, steps: list[int] = steps) -> float | None:
                    cell = self._cell(ray.point(steps[index]), self.kind.shapes[0], "timing", 3, Quantity(["seconds"]))
                    (outcome,) = self.lab.attempt([cell])
                    if isinstance(outcome, Outcome):
                        return float(outcome["seconds"].min())
                    return self.timeout if "timeout=" in str(outcome) else None

                return self.budget.time(widths[steps], seconds_at)

    def _cell(self, point: Symbols, shape: Any, draws: str, replicates: int, quantity: Quantity) -> CellSettings:
        effort = {"replicates": replicates, "seed": self.lab.seed_for(draws, point), "metrics": quantity.metrics}
        return self.kind.cell(point, shape) | self.common | effort

    def _steps(self, trace: Trace) -> list[int]:
        ray, steps = trace.ray, []
        usable = np.flatnonzero(ray.usable)
        for stage in range(trace.stage + 1 if len(usable) else 0):
            within = usable[self.budget.affordable(self.width(ray.symbols)[usable], stage, self.pooled)]
            logs = np.log(T[within])
            if stage == 0:
                steps = sorted({int(within[np.abs(logs - share * logs[-1]).argmin()]) for share in _SHARES})
            elif logs[-1] > 1.08 * math.log(T[steps[-1]]):
                steps.append(int(within[-1]))
        return steps

    def _shapes(self, trace: Trace, point: Symbols) -> list[Any]:
        kind, earlier = self.kind, trace.worst
        if trace.only is not None:
            return [trace.only]
        leaders = [earlier[-1].shape, *kind.neighbours(point, earlier[-1].shape)] if earlier else []
        if self.width(point) > _WIDE and earlier:
            return [*leaders[:2], *kind.shapes[:2]]
        return [*kind.shapes[: None if len(earlier) in (0, 2) else kind.essential], *leaders]

    def follow(self, traces: Sequence[Trace]) -> None:
        """Measure these side by side, from near to far. What was measured before costs nothing."""
        steps = {trace: self._steps(trace) for trace in traces}
        before = {trace: trace.worst for trace in traces}
        for trace in traces:
            trace.worst = []
            trace.cut_short = "too little of it is within reach" if len(steps[trace]) < FEWEST_POINTS else ""
        while going := [each for each in traces if not each.cut_short and len(each.worst) < len(steps[each])]:
            if self.budget.spent:
                for trace in going:
                    trace.worst = max(before[trace], trace.worst, key=len)
                    trace.cut_short = f"the budget of {self.budget.seconds:g} s ran out; raise it with budget=SECONDS"
                return
            self._advance({trace: steps[trace][len(trace.worst)] for trace in going})

    def _advance(self, steps: dict[Trace, int]) -> None:
        points = {trace: trace.ray.point(step) for trace, step in steps.items()}
        counts = {trace: self.budget.replicates(self.width(points[trace]), trace.effort) for trace in steps}
        farthest = max(each["p"] for each in points.values())
        self.budget.progress(f"following {len(steps)} of the rays, now to p = {farthest:.3g}")
        # The shapes at one point share their noise, so their differences are sharp.
        rivals: dict[Trace, dict[str, tuple[Any, CellSettings]]] = {trace: {} for trace in steps}
        for trace, point in points.items():
            for shape in self._shapes(trace, point):
                cell = self._cell(point, shape, "search", math.ceil(counts[trace] / 8), trace.quantity)
                rivals[trace].setdefault(repr(cell), (shape, cell))
        self.lab.attempt([cell for each in rivals.values() if len(each) > 1 for _, cell in each.values()])
        winners = {}
        for trace, each in rivals.items():
            shapes, cells = zip(*each.values())
            outcomes = self.lab.attempt(list(cells)) if len(cells) > 1 else []
            if not self._stopped(trace, outcomes):
                scores = [trace.quantity.of(outcome)[0] for outcome in outcomes if isinstance(outcome, Outcome)]
                winners[trace] = shapes[int(np.argmax(scores or [0]))]
        finals = [
            self._cell(points[each], shape, "final", counts[each], each.quantity) for each, shape in winners.items()
        ]
        for (trace, shape), outcome in zip(winners.items(), self.lab.attempt(finals)):
            if not self._stopped(trace, [outcome]) and isinstance(outcome, Outcome):
                value, se = trace.quantity.of(outcome)
                if trace.worst and trace.worst[-1].value > 0:
                    # A few replicates say little of their own spread, so the previous point lends its own.
                    previous, count = trace.worst[-1], counts[trace]
                    lent = (value * previous.se / previous.value) ** 2 * previous.outcome.settings["replicates"] / count
                    se = max(se, math.sqrt(((count - 1) * se**2 + 4 * lent) / (count + 3)))
                trace.worst.append(Worst(steps[trace], shape, outcome, value, se))

    @staticmethod
    def _stopped(trace: Trace, outcomes: Sequence[Outcome | UnmeasuredError]) -> bool:
        trace.cut_short = next((str(each) for each in outcomes if isinstance(each, UnmeasuredError)), "")
        return bool(trace.cut_short)

    def scaling(self, traces: Sequence[Trace]) -> float | None:
        """The power k, if there is one, such that each replicate gives λ^k times its value in other units."""
        cases = [(trace, each) for trace in traces for each in trace.worst[1 : len(_SHARES) : 3] if each.value > 0]
        powers = set()
        for factor in (self.kind.noise_range, 1 / self.kind.noise_range):
            cells = []
            for trace, each in cases:
                point = self.kind.rescaled(trace.ray.point(each.step), factor)
                few = {"replicates": math.ceil(each.outcome.settings["replicates"] / 16)}
                cells.append(each.outcome.settings | self.kind.cell(point, each.shape) | few)
            for (trace, each), outcome in zip(cases, self.lab.attempt(cells)):
                if not isinstance(outcome, Outcome):
                    return None
                new = trace.quantity.values(outcome)
                old = trace.quantity.values(each.outcome)[: len(new)]
                fitting = {k for k in (0, 0.5, 1, 2) if np.allclose(new / factor**k, old, 1e-4, 1e-6 * each.value)}
                powers.add(frozenset(fitting))
        return min(frozenset.intersection(*powers), default=None) if powers else None
