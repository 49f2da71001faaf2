"""The search for the θ at which an estimator does worst: a race among many starts, then a climb from the best."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.claims.worst_moves import Position, propose
from simstudy.claims.worst_regions import Region
from simstudy.config.experiments import Experiment
from simstudy.engine.plan import Planned
from simstudy.engine.planning import make_plan
from simstudy.engine.probing import NoValueError, Probe, ProbeFailedError, ProbeRequest, probe
from simstudy.models.draws import stream
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import Array, InputError

MEMBER = "simstudy.claims.worst_signal.member"

_RACE_SHARE = 0.2
# Each stage of the climb: the θ that climb, its share of the work, and the most rounds that each of them gets.
_STAGES = ((4, 0.24, 8), (2, 0.22, 12), (1, 0.24, 12))
_RUN_OFF_SHARE = 0.1
_PROPOSALS = 7  # In one round.
_FEWEST_REPLICATES = 8  # At one θ, unless the work allows no more.
_MOST_STARTS = 256
_ENTRIES_SHOWN = 4
_NEAR = 0.2  # Two θ are alike if they differ by this share of the length of one.


class SearchFailedError(InputError):
    """The estimator failed at a member of the class, so it has no worst risk there."""


class Found(NamedTuple):
    """The worst θ that was found, and others that came close. `calls` counts the replicates that it took."""

    theta: Array
    runners_up: list[Array]
    calls: int
    calls_per_second: float
    cut_short: bool  # Whether the clock reduced the work. If not, the seed fixes the result.


def member_cell(cell: Mapping[str, Any], region: Region, theta: Array) -> dict[str, Any]:
    """The cell with θ in place of its signal."""
    others = {key: value for key, value in cell.items() if key.partition(".")[0] not in ("signal", "tail")}
    leading = np.trim_zeros(theta, "b").tolist() or [0.0]
    facts = {f"signal.{name}": value for name, value in region.facts.items()}
    return {"signal": MEMBER, "signal.theta": leading, **facts, **others}


def plan_one(cell: Mapping[str, Any], catalogue: Catalogue) -> Planned:
    return make_plan(Experiment(), {key: [value] for key, value in cell.items()}, catalogue).rows[0]


def find_worst(
    region: Region,
    cell: Mapping[str, Any],
    catalogue: Catalogue,
    *,
    seed: int,
    replicates: int = 20_000,
    seconds: float = math.inf,
    measures: Sequence[str] = ("loss",),
    bound: Callable[[Array], float] | None = None,
    starts: Sequence[Array] = (),
    progress: Callable[[float], None] | None = None,
) -> Found:
    """Search a region for the θ with the largest mean loss. Every θ that is tried is a member.

    The winner's own measurements are biased upward by its selection, so none is returned: measure it afresh.

    Parameters
    ----------
    region : the set to search.
    cell : the settings of a study of one estimator. Its signal is replaced.
    catalogue : where the cell's names are looked up.
    seed : fixes the search, whose draws are not those of a study with this seed.
    replicates : about how many times the estimator is called in all.
    seconds : the work is reduced if it would take longer.
    measures : the loss or metrics of the cell whose sum is maximised.
    bound : a function of θ. If it is given, the ratio to it is maximised.
    starts : further θ to start from.
    progress : is called with the share of the work that is done.
    """
    rng = stream("worst", seed)
    first = member_cell(cell, region, np.zeros(region.p)) | {"seed": int(rng.integers(10**14, 10**15))}
    meter = _Meter(region, plan_one(first, catalogue), catalogue.run, measures, bound, progress)
    meter.allow(replicates, seconds)

    start_count = int(np.clip(_RACE_SHARE * meter.allowed / (4 * _FEWEST_REPLICATES), 8, _MOST_STARTS))
    entrants = [*map(region.project, starts), *region.starts(start_count)]
    leaders = _race(meter, entrants, _STAGES[0][0])
    finalists = [leaders[0].theta]
    for climbers, share, most_rounds in _STAGES:
        leaders = leaders[:climbers]
        ends = [_climb(meter, leader, share / len(leaders), most_rounds, rng) for leader in leaders]
        leaders = meter.ranked(ends, meter.replicates_each(_RUN_OFF_SHARE / 6, len(ends)))
        finalists += [leader.theta for leader in leaders[:2]]
    finalists = list({theta.tobytes(): theta for theta in finalists}.values())
    winner, *others = meter.ranked(finalists, meter.replicates_each(_RUN_OFF_SHARE / 2, len(finalists)))
    theta = _without_idle_signs(meter, winner.theta)
    return Found(theta, [other.theta for other in others], meter.used, meter.speed, meter.cut_short)


def _without_idle_signs(meter: "_Meter", theta: Array) -> Array:
    """|θ| if the signs make no difference, since a reader would take them for part of the finding."""
    if theta.min() >= 0:
        return theta
    first, second = meter.ranked([theta, np.abs(theta)], meter.replicates_each(0.01, 2))
    return np.abs(theta) if math.isclose(first.probe.value, second.probe.value, rel_tol=1e-9) else theta


def _race(meter: "_Meter", entrants: list[Array], keep: int) -> list[Position]:
    """Successive halving: each heat keeps the better third, and measures them more closely."""
    heats = max(1, math.ceil(math.log(len(entrants) / keep, 3)))
    for _ in range(heats):
        ranked = meter.ranked(entrants, meter.replicates_each(_RACE_SHARE / heats, len(entrants)))
        ranked = _varied(ranked, max(keep, len(ranked) // 3))
        entrants = [position.theta for position in ranked]
    return ranked


def _varied(ranked: list[Position], count: int) -> list[Position]:
    """The best `count`, where a θ that is much like a better one counts only if there are too few others."""
    distinct: list[int] = []
    thetas = np.array([position.theta for position in ranked])
    products = np.einsum("ai,bi->ab", thetas, thetas)
    sizes = products.diagonal()
    is_near = sizes[:, None] + sizes - 2 * products < _NEAR**2 * sizes
    for index in range(len(ranked)):
        if not is_near[index, distinct].any():
            distinct.append(index)
    alike = [index for index in range(len(ranked)) if index not in distinct]
    return [ranked[index] for index in sorted([*distinct, *alike][:count])]


def _climb(meter: "_Meter", at: Position, share: float, most_rounds: int, rng: np.random.Generator) -> Array:
    """In each round the present θ meets some proposals on fresh common noise, and the best of them goes on."""
    affordable = share * meter.allowed / ((_PROPOSALS + 1) * 2 * _FEWEST_REPLICATES)
    rounds = min(most_rounds, int(affordable))
    for _ in range(rounds):
        rivals = [at.theta, *propose(at, _PROPOSALS, rng)]
        at = meter.ranked(rivals, meter.replicates_each(share / rounds, len(rivals)))[0]
    return at.theta


class _Meter:
    """Measures θ, and keeps account of the work and the time."""

    def __init__(
        self,
        region: Region,
        row: Planned,
        run: str,
        measures: Sequence[str],
        bound: Callable[[Array], float] | None,
        progress: Callable[[float], None] | None,
    ) -> None:
        self.region, self.row, self.run, self.measures = region, row, run, measures
        self.bound, self.progress = bound, progress
        self.planned, self.used, self.cut_short = 0, 0, False
        self._next_block, self._deadline = 0, math.inf
        self._speeds = deque[float](maxlen=4)

    def allow(self, replicates: int, seconds: float) -> None:
        """Set the limits. If time is one, see how fast the estimator is, on requests that grow while they are quick."""
        self.planned = replicates
        if math.isinf(seconds):
            return
        theta, count = self.region.starts(1), 1
        while count <= min(replicates, 1024):
            self._probe(ProbeRequest(theta, 0, count, self.measures))
            if count / self.speed < seconds / 200:
                count *= 4
            elif len(self._speeds) == self._speeds.maxlen:
                break
        self._deadline = time.monotonic() + seconds

    @property
    def speed(self) -> float:
        """Calls in a second, at best of late. A request is slow once when it starts a process or compiles."""
        return max(self._speeds, default=math.inf)

    @property
    def allowed(self) -> float:
        """The replicates that the whole search may take."""
        if math.isinf(self._deadline):
            return self.planned
        affordable = self.used + max(0.0, self._deadline - time.monotonic()) * self.speed
        self.cut_short |= affordable < self.planned
        return min(self.planned, affordable)

    def replicates_each(self, share: float, thetas: int) -> int:
        return max(1, int(share * self.allowed / thetas))

    def ranked(self, thetas: list[Array], count: int) -> list[Position]:
        """The θ from worst to mildest, by `count` fresh replicates that they share."""
        request = ProbeRequest(thetas, self._next_block, count, self.measures)
        try:
            probes = self._probe(request)
        except SearchFailedError:
            if list(self.measures) == ["loss"]:  # It has a value at every θ.
                raise
            thetas = [theta for theta in thetas if self._counts(request._replace(thetas=[theta]))]
            if len(thetas) in (0, len(request.thetas)):
                raise
            probes = self._probe(request._replace(thetas=thetas))
        self._next_block += math.ceil(count / self.row.job.offer.block_length)
        self.used += count * len(thetas)
        if self.progress:
            self.progress(min(1.0, self.used / self.allowed))
        positions = [Position(self.region, theta, found, count) for theta, found in zip(thetas, probes)]
        return sorted(positions, key=self._score, reverse=True)

    def _counts(self, request: ProbeRequest) -> bool:
        """False if a metric has no value at its θ, as power has none at θ = 0."""
        try:
            probe(self.row.job, self.run, request)
        except ProbeFailedError as error:
            return not isinstance(error, NoValueError)
        return True

    def _score(self, position: Position) -> float:
        value = position.probe.value
        if self.bound is None or value == 0:
            return value
        bound = self.bound(position.theta)
        return value / bound if bound > 0 else math.inf

    def _probe(self, request: ProbeRequest) -> list[Probe]:
        began = time.perf_counter()
        try:
            probes = probe(self.row.job, self.run, request)
        except ProbeFailedError as error:
            label, culprit = self.row.record.label, self._culprit(request)
            raise SearchFailedError(f"{label} failed at a member of the class{culprit}: {error}") from None
        self._speeds.append(len(request.thetas) * request.replicates / (time.perf_counter() - began))
        return probes

    def _culprit(self, request: ProbeRequest) -> str:
        """The first θ of a failed request that fails alone, in words that follow "a member"."""
        for theta in request.thetas:
            try:
                probe(self.row.job, self.run, request._replace(thetas=[theta]))
            except ProbeFailedError:
                places = np.flatnonzero(theta)
                entries = [f"θ[{i + 1}] = {theta[i]:.4g}" for i in places[:_ENTRIES_SHOWN]]
                if len(places) > _ENTRIES_SHOWN:
                    entries.append(f"and {len(places) - _ENTRIES_SHOWN} more nonzero entries")
                return f" ({', '.join(entries) or 'θ = 0'})"
        return ""
