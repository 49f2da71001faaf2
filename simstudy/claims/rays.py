"""The rays along which a class can go to infinity within a claim's hypotheses.

Each axis moves alone, each pair at equal, unequal and logarithmic speeds, and each triple at equal speeds. Each
triple also rises with one axis at a logarithmic speed. Single axes, and pairs that add no zeros, also start from the
corner, where every axis is least. A ray that leaves the hypotheses is pushed back along one axis, and so runs along
their edge, whatever its shape.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.claims.shapes import tidy
from simstudy.claims.signal_class import FIXED, NOISE, UP, SignalClass, greek
from simstudy.formulas import Hypothesis, Symbols, formula, hypotheses
from simstudy.validation import Array, InputError

# The last two values are never simulated. They show where a ray is heading.
T = np.append(10 ** (np.arange(4, 257) / 16), [1e20, 1e40])
_SPEEDS = {"t": T, "√t": np.sqrt(T), "2 log t": np.maximum(2 * np.log(T), 1)}
_PAIRS = [("t", "t"), ("t", "√t"), ("√t", "t"), ("t", "2 log t"), ("2 log t", "t")]
_TRIPLES = [("2 log t", "t", "t"), ("t", "2 log t", "t"), ("t", "t", "2 log t")]
_LOGARITHMIC = 0.01  # The speed of an axis that moves like a logarithm.
_FAR = 200  # An axis that grows by less than this factor may not have left the effects of small sizes behind.
_FEWEST_STEPS = 8  # In so many steps of T, t triples.
_CLEARANCES = (0.75, 1.5, 0.9, 1.1, 0.99, 1.01)  # The widest that the hypotheses allow is taken.
_LARGEST_LOG = 200.0
_LATE_START = 10  # A ray may lie outside the hypotheses until t is this large.


@dataclass(eq=False)
class Ray:
    title: str
    symbols: dict[str, Array]  # At each value of T.
    usable: Array  # Where it meets the hypotheses and the class's limits.
    speeds: tuple[float, ...]  # Each axis grows like t to this power.
    moved: frozenset[int]  # The axes that were set in motion, before any push.
    corner: bool

    @property
    def is_short(self) -> bool:
        """Whether one of its moving axes never gets far, as when it moves like log t."""
        slowest = min(abs(speed) for speed in self.speeds if speed)
        return bool(T[self.usable].max(initial=1) ** slowest < _FAR)

    @property
    def is_cramped(self) -> bool:
        """Whether it combines axes that together meet the class's limits almost at once."""
        return len(self.moved) > 1 and int(np.count_nonzero(self.usable)) < _FEWEST_STEPS

    @property
    def far(self) -> Symbols:
        """The symbols at two points far beyond any simulation."""
        return {name: values[-2:] for name, values in self.symbols.items()}

    def point(self, step: int) -> Symbols:
        return {name: float(values[step]) for name, values in self.symbols.items()}


class _Move(NamedTuple):
    sign: int
    speed: str


class _Direction(NamedTuple):
    corner: bool
    rest: list[float]  # Where each axis stays if it does not move.
    moves: dict[int, _Move]  # By the number of the axis.

    @property
    def leaders(self) -> list[int]:
        return [axis for axis, move in self.moves.items() if move.speed == "t"]


class _Push(NamedTuple):
    """An axis that is spent on one rule, which failed for good or only for small t."""

    axis: int
    rule: int
    for_good: bool


class _Path(NamedTuple):
    axes: Array  # A row for each axis, and a column for each value of T.
    edges: dict[int, str]  # The axes that lie on the edge of a hypothesis, with its text.

    @property
    def speeds(self) -> tuple[float, ...]:
        rises = np.log(self.axes[:, -1] / self.axes[:, -2])
        powers = np.round(rises / max(np.abs(rises).max(), 1), 1)
        creeping = (powers == 0) & (np.abs(rises) > 0.01)
        return tuple(np.where(creeping, _LOGARITHMIC * np.sign(rises), powers).tolist())


@lru_cache(maxsize=32)
def find_rays(kind: SignalClass, where: tuple[str, ...], joint_noise: bool = False) -> list[Ray]:
    """Single axes come first. Rays on which λ moves with other axes are a set apart, which is seldom needed."""
    names = _symbols(kind, _usual_axes(kind))
    rules = hypotheses([*kind.conditions, *where], names)
    checks = [*rules, *hypotheses(kind.limits, names)]
    head_start = _head_start(kind, rules, where)
    rays: dict[tuple[float, ...], Ray] = {}
    for direction in _directions(kind, joint_noise):
        axes, motions = _set_in_motion(direction, head_start)
        for path in _paths(kind, direction, axes, rules):
            symbols = _symbols(kind, path.axes)
            resting = [float(formula(axis.name, names)(symbols)[-1]) for axis in kind.axes]
            key = (*path.speeds, *(0 if speed else tidy(value, 4) for speed, value in zip(path.speeds, resting)))
            if key in rays or _is_second_way_out(direction, path, symbols, rays):
                continue
            usable = np.all([check.holds(symbols) for check in checks], axis=0) & (T[-2] > T)
            rounded = {name: _rounded(values) for name, values in symbols.items()}
            title = _title(kind, path, resting, motions)
            rays[key] = Ray(title, rounded, usable, path.speeds, frozenset(direction.moves), direction.corner)
    if not (rays or joint_noise):
        raise InputError(
            f"the hypotheses {', '.join(where)} let nothing grow or shrink, so any rate holds with some constant"
        )
    return list(rays.values())


def _usual_axes(kind: SignalClass) -> Array:
    return np.outer([axis.usual for axis in kind.axes], np.ones(len(T)))


def _symbols(kind: SignalClass, axes: Sequence[Array] | Array) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        return kind.symbols(*axes)


def _head_start(kind: SignalClass, rules: list[Hypothesis], where: Sequence[str]) -> Array:
    """How far each axis is from its usual value where the hypotheses begin. Under p >= 1e4, p must start there."""
    usual = _usual_axes(kind)
    inside = next(_pushed(kind, usual, rules), None)
    if inside is None:
        raise InputError(f"no member of the class meets {_impossible(kind, where)}")
    return inside.axes[:, 0] / usual[:, 0]  # type: ignore[no-any-return]


def _impossible(kind: SignalClass, where: Sequence[str]) -> str:
    """The fewest hypotheses that no point meets, and what they conflict with."""
    usual = _usual_axes(kind)
    names, culprits = _symbols(kind, usual), list(where)
    for text in where:
        others = [other for other in culprits if other != text]
        if next(_pushed(kind, usual, hypotheses([*kind.conditions, *others], names)), None) is None:
            culprits = others
    needs = ", ".join(dict.fromkeys([*kind.requirements, *kind.conditions]))
    stated = f"the hypothesis {culprits[0]}" if len(culprits) == 1 else f"{' and '.join(culprits)} together"
    return f"{stated}. The class itself has {needs}"


def _directions(kind: SignalClass, joint_noise: bool) -> list[_Direction]:
    noise = len(kind.axes) - 1
    return [
        direction
        for direction in [*_plain_directions(kind), *_directions_at_extremes(kind)]
        if joint_noise == (len(direction.moves) > 1 and noise in direction.moves)
    ]


def _plain_directions(kind: SignalClass) -> Iterator[_Direction]:
    ways = [(number, sign) for number, axis in enumerate(kind.axes) for sign in axis.signs]
    noiseless = ways[: -len(NOISE.signs)]
    adding_no_zeros = noiseless[len(kind.axes[0].signs) :]
    usual, least = [axis.usual for axis in kind.axes], [axis.corner for axis in kind.axes]
    yield from _combined(True, least, noiseless, [("t",)])
    yield from _combined(False, usual, ways, [("t",), *_PAIRS, ("t", "t", "t")])
    yield from _combined(True, least, adding_no_zeros, [("t", "t")])
    yield from _combined(False, usual, [(axis, sign) for axis, sign in noiseless if sign > 0], _TRIPLES)


def _directions_at_extremes(kind: SignalClass) -> Iterator[_Direction]:
    """At each further value of an axis that never moves, each of the first two axes rises alone."""
    for number, axis in enumerate(kind.axes):
        for extreme in axis.extremes:
            rest = [other.usual for other in kind.axes]
            rest[number] = extreme
            yield from _combined(False, rest, [(1, 1), (0, 1)], [("t",)])


def _combined(
    corner: bool, rest: list[float], ways: list[tuple[int, int]], patterns: Sequence[tuple[str, ...]]
) -> Iterator[_Direction]:
    """Each way to give a pattern of speeds to different axes. A way is an axis and a sign."""
    for speeds in patterns:
        for chosen in itertools.combinations(ways, len(speeds)):
            moves = {axis: _Move(sign, speed) for (axis, sign), speed in zip(chosen, speeds)}
            if len(moves) == len(chosen):
                yield _Direction(corner, rest, moves)


def _set_in_motion(direction: _Direction, head_start: Array) -> tuple[Array, dict[int, str]]:
    """Each axis at each value of T, and a formula for each one that moves."""
    axes, motions = np.outer(direction.rest, np.ones(len(T))), {}
    for axis, (sign, speed) in direction.moves.items():
        factor = max(1, tidy(head_start[axis] ** sign, 2))
        axes[axis] = (factor * _SPEEDS[speed]) ** sign
        motion = speed if factor == 1 else f"{factor:g}·{speed}"
        if sign < 0:
            motion = f"1/{motion}" if motion in ("t", "√t") else f"1/({motion})"
        motions[axis] = motion
    return axes, motions


def _paths(kind: SignalClass, direction: _Direction, axes: Array, rules: list[Hypothesis]) -> Iterator[_Path]:
    """The ways to keep this direction within the rules. Once all that led it is pushed back, it is another ray."""
    leaders = direction.leaders
    reserved = [_Push(leaders[0], -1, False)] if len(leaders) == 1 else []
    for path in _pushed(kind, axes, rules, reserved):
        if any(path.speeds[axis] for axis in leaders if axis not in path.edges):
            yield _off_open_ends(kind, path, rules)


def _off_open_ends(kind: SignalClass, path: _Path, rules: list[Hypothesis]) -> _Path:
    """A constant may grow without limit as q → 2 under q < 2. So a fixed axis keeps clear of such an edge."""
    strict = {rule.text for rule in rules if rule.relation == "<"}
    for axis, text in path.edges.items():
        if kind.axes[axis].signs != FIXED or text not in strict:
            continue
        for factor in _CLEARANCES:
            moved = path.axes.copy()
            moved[axis] *= factor
            if all(rule.holds(_symbols(kind, moved))[-1] for rule in rules):
                return _Path(moved, path.edges)
    return path


def _is_second_way_out(
    direction: _Direction, path: _Path, symbols: Symbols, rays: dict[tuple[float, ...], Ray]
) -> bool:
    """There are several ways out of the corner, such as p = 4s and p = s = 4. Where p grows, one is enough."""
    widens = direction.corner and len(direction.moves) == 1 and symbols["p"][-1] > symbols["p"][-2]
    return bool(widens) and any(ray.speeds == path.speeds for ray in rays.values())


def _title(kind: SignalClass, path: _Path, resting: list[float], motions: dict[int, str]) -> str:
    parts = []
    for number, (axis, speed) in enumerate(zip(kind.axes, path.speeds)):
        if not speed:
            parts.append(f"{axis.name} = {resting[number]:.4g}")
        elif number in path.edges:
            parts.append(f"{axis.name} on the edge of {path.edges[number]}")
        else:
            parts.append(f"{axis.name} = {motions[number]}")
    return greek(", ".join(parts))


def _rounded(values: Array) -> Array:
    return np.array([value if value.is_integer() else tidy(value) for value in values.tolist()])


def _pushed(
    kind: SignalClass, axes: Array, rules: Sequence[Hypothesis], pushes: Sequence[_Push] = ()
) -> Iterator[_Path]:
    """Each way to meet the rules in the limit. The rule that fails worst is met first, by moving one axis."""
    symbols = _symbols(kind, axes)
    met = [rule.holds(symbols) | (T < _LATE_START) for rule in rules]
    worst = min(range(len(rules)), key=lambda rule: (met[rule][-2:].all(), met[rule].all()))
    for_good = not met[worst][-2:].all()
    if not met[worst].all():
        for push in _possible_pushes(axes, worst, for_good, pushes):
            edge = _edge(kind, axes, push.axis, rules[worst])
            if np.isnan(edge[-2:] if for_good else edge[~met[worst]]).any():
                continue
            stays = np.isnan(edge) if for_good else np.isnan(edge) | met[worst]
            moved = axes.copy()
            moved[push.axis] = np.where(stays, axes[push.axis], edge)
            yield from _pushed(kind, moved, rules, [*pushes, push])
            if not for_good:
                break
    if not for_good:
        yield _Path(axes, {push.axis: rules[push.rule].text for push in pushes if push.for_good})


def _possible_pushes(axes: Array, rule: int, for_good: bool, earlier: Sequence[_Push]) -> list[_Push]:
    """An axis serves one rule at most, and is pushed for it twice at most. Axes at rest come first."""
    spent = {push.axis for push in earlier if push.rule != rule or earlier.count(_Push(push.axis, rule, for_good)) > 1}
    free = sorted(set(range(len(axes))) - spent, key=lambda axis: np.ptp(axes[axis]) > 0)
    return [_Push(axis, rule, for_good) for axis in free]


def _edge(kind: SignalClass, axes: Array, axis: int, rule: Hypothesis) -> Array:
    """For each t, the value of one axis at which the rule just holds, or NaN if it has none."""

    def symbols_at(logarithm: Array) -> Symbols:
        return _symbols(kind, [*axes[:axis], np.exp(logarithm), *axes[axis + 1 :]])

    signs = kind.axes[axis].signs
    span = 3.0 if signs == FIXED else _LARGEST_LOG
    low, high = np.full(len(T), 0.0 if signs == UP else -span), np.full(len(T), span)
    below_at_low = rule.below(symbols_at(low))
    crossing = below_at_low != rule.below(symbols_at(high))
    if crossing.any():
        for _ in range(42):
            middle = (low + high) / 2
            same = rule.below(symbols_at(middle)) == below_at_low
            low, high = np.where(same, middle, low), np.where(same, high, middle)
    otherwise = np.full(len(T), np.nan)
    if rule.relation == "==":  # An equation such as s == p may hold only at the axis's end.
        otherwise[rule.holds(symbols_at(np.zeros(len(T))))] = 1
    return np.where(crossing, np.exp(np.where(below_at_low, low, high)), otherwise)
