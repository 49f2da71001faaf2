"""The worst θ at each point of a ray: a contest among hard shapes, then a fresh estimate of the winner."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from simstudy.claims.allowed import AllowedPoints
from simstudy.claims.budget import WorkBudget
from simstudy.claims.growth import FEWEST_POINTS
from simstudy.claims.measuring import CellValues, NotApplicableError, Simulator, UnmeasuredError
from simstudy.claims.quantities import NULL_LOSS, BoundedQuantity
from simstudy.claims.rays import Ray, T
from simstudy.claims.signal_class import CellSettings, in_words
from simstudy.claims.statements import Bound
from simstudy.claims.worst_search import find_worst
from simstudy.formulas import Symbols
from simstudy.validation import InputError

LAST_STAGE = 2
_SHARES = (1 / 4, 1 / 2, 2 / 3, 5 / 6, 1)  # Of the last log t at stage 0. Each later stage adds one point.
_FULL_CONTESTS = (0, 2, 4)  # At these points of a ray, every shape is tried.
_WIDE = 3e5  # Past this width only the previous winner and its closest rivals are tried.
_RANDOM_STARTS = 150
_TIMED_WIDTHS = (8, 128, 2048, 32768)
_STANDARD_ERRORS = 4  # Under 0.001 for all the fresh estimates of a check together, with room for their skew.
_ROUNDING = 1e-4


class WorstAtPoint(NamedTuple):
    """A lower bound on the supremum, free of the search's selection bias."""

    step: int  # Its place in T.
    shape: Any
    outcome: CellValues
    value: float
    se: float
    bound: float  # The claim's right side, at this point and this θ.


class Sighting(NamedTuple):
    """The two sides of a claim, at one point and one θ."""

    point: Symbols
    shape: Any
    outcome: CellValues
    value: float
    se: float
    bound: float
    lower: bool

    @property
    def severity(self) -> float:
        """The worst θ at a point has the most."""
        return _quotient(self.value, self.bound)

    @property
    def ratio(self) -> float:
        """The claim says that it is at most 1."""
        return _quotient(self.bound, self.value) if self.lower else self.severity

    @property
    def ratio_se(self) -> float:
        return self.ratio * self.se / self.value if 0 < self.ratio < math.inf else 0

    @property
    def least(self) -> float:
        """A value that the ratio surely reaches."""
        return self.ratio - _STANDARD_ERRORS * self.ratio_se

    @property
    def excess(self) -> float:
        """Of the ratio over 1, in standard errors."""
        return (self.ratio - 1 - _ROUNDING) / max(self.ratio_se, 1e-9)

    @property
    def exceeds(self) -> bool:
        return self.excess > _STANDARD_ERRORS


def _quotient(top: float, bottom: float) -> float:
    if top <= 0:
        return 0
    return top / bottom if bottom > 0 else math.inf


@dataclass(eq=False)
class FollowedRay:
    """What is measured on one ray. Each unit of effort is 4 times the replicates.

    The `leak` of a ray is the loss on the zero coordinates of one shape.
    """

    ray: Ray
    part: Literal["course", "leak"] = "course"
    stage: int = 0
    effort: int = 0
    cases: list[WorstAtPoint] = field(default_factory=list)
    cut_short: UnmeasuredError | None = None


@dataclass
class RaySearch:
    """The search for one claim and one estimator."""

    simulator: Simulator
    bound: Bound
    estimator: CellSettings
    budget: WorkBudget
    learnt_shapes: list[Any] = field(default_factory=list)
    points_off_rays: list[Symbols] = field(default_factory=list)  # Those that a search for peaks has measured.

    @property
    def timeout(self) -> float:
        return max(10, self.budget.seconds / 4)

    @cached_property
    def _shared_keys(self) -> CellSettings:
        keys = self.bound.settings | self.estimator
        return keys | {"timeout": self.timeout} if self.budget.is_timed else keys

    @cached_property
    def pooled(self) -> bool:
        """Whether the zero coordinates can be drawn as a pooled tail, which lets p go much further."""
        kind, start = self.bound.kind, self.bound.start
        if not kind.can_pool or self.bound.rate.depends_on_theta:
            return False
        keys = self._shared_keys | {"tail": "pooled", "metrics": self.bound.quantity.metrics}
        return all(self.simulator.allows(kind.cell(start, shape) | keys) for shape in kind.usual_shapes)

    @property
    def shapes(self) -> list[Any]:
        return [*self.bound.kind.shapes, *self.learnt_shapes]

    def width(self, point: Symbols) -> Any:
        return self.bound.kind.width(point, self.pooled)

    def quantity(self, followed: FollowedRay) -> BoundedQuantity:
        return NULL_LOSS if followed.part == "leak" else self.bound.quantity

    def cell(self, point: Symbols, shape: Any, draws: str, replicates: int, quantity: BoundedQuantity) -> CellSettings:
        cell = self.bound.kind.cell(point, shape) | self._shared_keys
        if self.pooled:
            cell["tail"] = "pooled"
        seed = self.simulator.seed_for(draws, point)
        return cell | {"replicates": replicates, "seed": seed, "metrics": quantity.metrics}

    def time_the_estimator(self) -> None:
        """Tell the budget how fast the estimator is, on the first ray that widens, or else between two corners."""
        for ray in self.bound.rays():
            widths = np.where(ray.usable, self.width(ray.symbols), 0)
            steps = sorted({int(np.argmax(widths >= width)) for width in _TIMED_WIDTHS if widths.max() >= width})
            if len(set(widths[steps])) > 1:
                self.budget.time(widths[steps], partial(self._seconds, [ray.point(step) for step in steps]))
                return
        corners = AllowedPoints(self.bound, self.width, _TIMED_WIDTHS[-1], moves_noise=False).corners(self.bound.start)
        by_width = {self.width(point): point for point in reversed(corners)}
        if by_width:
            ends = sorted({min(by_width), max(by_width)})
            self.budget.time(np.array(ends), partial(self._seconds, [by_width[width] for width in ends]))

    def _seconds(self, points: list[Symbols], index: int) -> float | None:
        """For one call at one of these points. None if the estimator fails there."""
        cell = self.cell(points[index], self.bound.kind.usual_shapes[0], "timing", 3, BoundedQuantity(["seconds"]))
        began = time.monotonic()
        (outcome,) = self.simulator.attempt([cell])
        if isinstance(outcome, CellValues):
            return float(outcome["seconds"].min())
        return self.timeout if time.monotonic() - began > self.timeout else None

    def learn_shapes(self) -> None:
        """Search the class freely at moderate p, and keep the shapes of the worst θ for all rays."""
        kind, quantity, rate = self.bound.kind, self.bound.quantity, self.bound.rate
        for point in kind.probes(self.bound.start):
            self.budget.progress(f"searching the class at p = {point['p']:g}")
            cell = kind.cell(point, kind.usual_shapes[0]) | self._shared_keys | {"metrics": quantity.metrics}
            region, rng = kind.region(point), self.simulator.rng("starts")
            replicates = 16 * self.budget.replicates(self.width(point), effort=0)
            try:
                found = find_worst(
                    region,
                    cell,
                    self.simulator.catalogue,
                    seed=self.simulator.seed,
                    replicates=replicates,
                    # The plain shapes are tried on the rays anyway, so these starts are drawn at random.
                    starts=[region.random_member(rng) for _ in range(min(_RANDOM_STARTS, replicates // 50))],
                    seconds=self.budget.seconds / 10,
                    measures=quantity.columns,
                    bound=partial(rate.at_member, point) if rate.depends_on_theta else None,
                )
            except InputError:
                continue  # The point may lie outside the hypotheses. A failure inside them is met on the rays.
            if found.theta.any():
                self.learnt_shapes += kind.shapes_like(point, found.theta)

    def follow(self, rays: Sequence[FollowedRay]) -> None:
        """Measure these side by side, from near to far. What was measured before costs nothing."""
        steps = {followed: self._steps(followed) for followed in rays}
        before = {followed: followed.cases for followed in rays}
        for followed in rays:
            followed.cases, followed.cut_short = [], None
            if len(steps[followed]) < FEWEST_POINTS:
                followed.cut_short = UnmeasuredError("too little of it is within reach")
        while going := [one for one in rays if not one.cut_short and len(one.cases) < len(steps[one])]:
            if self.budget.spent:
                for followed in going:
                    followed.cases = max(before[followed], followed.cases, key=len)
                    followed.cut_short = self.budget.ran_out()
                return
            self._advance({followed: steps[followed][len(followed.cases)] for followed in going})

    def _steps(self, followed: FollowedRay) -> list[int]:
        """The places in T at which it is measured."""
        usable = np.flatnonzero(followed.ray.usable)
        if len(usable) == 0:
            return []
        widths = self.width(followed.ray.symbols)[usable]
        within = usable[self.budget.affordable(widths, 0, self.pooled)]
        logs = np.log(T[within])
        steps = sorted({int(within[np.abs(logs - share * logs[-1]).argmin()]) for share in _SHARES})
        if len(steps) < FEWEST_POINTS:  # It enters the hypotheses late.
            steps = sorted({int(within[round(share * (len(within) - 1))]) for share in np.linspace(0, 1, len(_SHARES))})
        for stage in range(1, followed.stage + 1):
            last = int(usable[self.budget.affordable(widths, stage, self.pooled)][-1])
            if math.log(T[last]) > 1.08 * math.log(T[steps[-1]]):
                steps.append(last)
        return steps

    def _advance(self, steps: dict[FollowedRay, int]) -> None:
        """Add to each ray its worst case at this step."""
        points = {followed: followed.ray.point(step) for followed, step in steps.items()}
        farthest = max(point["p"] for point in points.values())
        self.budget.progress(f"measuring classes up to p = {farthest:.3g}")
        contests = {followed: self._contest(followed, point) for followed, point in points.items()}
        self.simulator.attempt([cell for rivals in contests.values() if len(rivals) > 1 for _, cell in rivals])

        finals = {}
        for followed, point in points.items():
            try:
                shape = self._winner(followed, point, contests[followed])
            except UnmeasuredError as error:
                followed.cut_short = error
            else:
                replicates = self.budget.replicates(self.width(point), followed.effort)
                finals[followed] = shape, self.cell(point, shape, "final", replicates, self.quantity(followed))
        outcomes = self.simulator.attempt([cell for _, cell in finals.values()])
        for (followed, (shape, _)), outcome in zip(finals.items(), outcomes):
            if isinstance(outcome, UnmeasuredError):
                followed.cut_short = outcome
            else:
                followed.cases.append(self._case(followed, steps[followed], shape, outcome))

    def _contest(self, followed: FollowedRay, point: Symbols) -> list[tuple[Any, CellSettings]]:
        """Each different θ to try, with its cell. They share their noise, so their differences are sharp."""
        replicates = math.ceil(self.budget.replicates(self.width(point), followed.effort) / 8)
        rivals: dict[str, tuple[Any, CellSettings]] = {}
        for shape in self._shapes(followed, point):
            cell = self.cell(point, shape, "search", replicates, self.quantity(followed))
            rivals.setdefault(repr(cell), (shape, cell))
        return list(rivals.values())

    def _shapes(self, followed: FollowedRay, point: Symbols) -> list[Any]:
        kind = self.bound.kind
        if followed.part == "leak":
            return [kind.usual_shapes[0]]
        if not followed.cases:
            return self.shapes
        holder = followed.cases[-1].shape
        neighbours = kind.neighbours(point, holder)
        if self.width(point) > _WIDE:
            return [holder, *neighbours, *kind.usual_shapes[:2]]
        if len(followed.cases) in _FULL_CONTESTS:
            return [*self.shapes, holder, *neighbours]
        return [*kind.usual_shapes, *self.learnt_shapes, holder, *neighbours]

    def _winner(self, followed: FollowedRay, point: Symbols, rivals: list[tuple[Any, CellSettings]]) -> Any:
        """A wide contest may have a single replicate. So a θ that beats the previous winner must do so again."""
        if len(rivals) == 1:
            return rivals[0][0]
        winner = self._worst(followed, point, rivals)
        if winner != 0 and followed.cases and self.width(point) > _WIDE:
            replicates = self.budget.replicates(self.width(point), followed.effort)
            rivals = [(shape, cell | {"replicates": replicates}) for shape, cell in (rivals[0], rivals[winner])]
            winner = self._worst(followed, point, rivals)
        return rivals[winner][0]

    def _worst(self, followed: FollowedRay, point: Symbols, rivals: list[tuple[Any, CellSettings]]) -> int:
        """Its place among the rivals."""
        outcomes, scores = self.simulator.attempt([cell for _, cell in rivals]), {}
        for place, outcome in enumerate(outcomes):
            if isinstance(outcome, NotApplicableError):
                continue
            if isinstance(outcome, UnmeasuredError):
                raise outcome
            scores[place] = self.quantity(followed).of(outcome)[0]
            if self.bound.rate.depends_on_theta and scores[place] > 0:
                scores[place] = _quotient(scores[place], self._right_side(point, outcome))
        if not scores:
            raise next(outcome for outcome in outcomes if isinstance(outcome, NotApplicableError))
        return max(scores, key=scores.__getitem__)

    def _right_side(self, point: Symbols, outcome: CellValues) -> float:
        side = self.bound.right_side
        value = side.at_member(point, self.simulator.theta(outcome)) if side.depends_on_theta else float(side(point))
        if math.isnan(value):
            raise InputError(f"the rate {self.bound.rate} is undefined at {in_words(point)}, for `{outcome.command}`")
        return value

    def _case(self, followed: FollowedRay, step: int, shape: Any, outcome: CellValues) -> WorstAtPoint:
        value, se = self.quantity(followed).of(outcome)
        if followed.cases and followed.cases[-1].value > 0:
            # A few replicates say little of their own spread, so the previous point lends its own.
            previous, count = followed.cases[-1], outcome.settings["replicates"]
            lent = (value * previous.se / previous.value) ** 2 * previous.outcome.settings["replicates"] / count
            se = max(se, math.sqrt(((count - 1) * se**2 + 4 * lent) / (count + 3)))
        return WorstAtPoint(step, shape, outcome, value, se, self._right_side(followed.ray.point(step), outcome))

    def sighting(self, point: Symbols, shape: Any, outcome: CellValues) -> Sighting:
        value, se = self.bound.quantity.of(outcome)
        return Sighting(point, shape, outcome, value, se, self._right_side(point, outcome), self.bound.lower)

    def sighting_on(self, ray: Ray, case: WorstAtPoint) -> Sighting:
        point = ray.point(case.step)
        return Sighting(point, case.shape, case.outcome, case.value, case.se, case.bound, self.bound.lower)

    def measured_again(self, sighting: Sighting, factor: int) -> Sighting:
        """On fresh draws, with this many times the replicates. Raises UnmeasuredError."""
        replicates = factor * self.budget.replicates_to_confirm(self.width(sighting.point))
        cell = self.cell(sighting.point, sighting.shape, f"again {factor}", replicates, self.bound.quantity)
        (outcome,) = self.simulator.measure([cell])
        value, se = self.bound.quantity.of(outcome)
        return sighting._replace(outcome=outcome, value=value, se=se)
