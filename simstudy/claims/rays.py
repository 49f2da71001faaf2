"""The rays along which a class can go to infinity within a claim's hypotheses.

Each axis moves alone, each pair at equal, unequal and logarithmic speeds, and each triple at equal speeds. Single
axes, and pairs that add no zeros, also start from the corner, where every axis is least. A ray that leaves the
hypotheses is pushed back along one axis, and so runs along their edge, whatever its shape.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.claims.classes import NOISE, UP, SignalClass, tidy
from simstudy.formulas import Hypothesis, Symbols, formula, hypotheses
from simstudy.validation import Array, InputError

# The last two values are never simulated. They show where a ray is heading.
T = np.append(10 ** (np.arange(4, 257) / 16), [1e20, 1e40])
_SPEEDS = {"t": T, "√t": np.sqrt(T), "2 log t": np.maximum(2 * np.log(T), 1)}
_PAIRS = [("t", "t"), ("t", "√t"), ("√t", "t"), ("t", "2 log t"), ("2 log t", "t")]
_LARGEST_LOG = 200.0


@dataclass(eq=False)
class Ray:
    title: str
    symbols: dict[str, Array]  # At each value of T.
    usable: Array  # Where it meets the hypotheses and the class's limits.
    speeds: tuple[float, ...]  # Each axis grows like t to this power. A logarithm counts as 0.01.
    moved: frozenset[int]  # The axes that were set in motion, before any push.
    corner: bool

    @property
    def is_tie(self) -> bool:
        return any(abs(speed) == 0.01 for speed in self.speeds)

    def point(self, index: int) -> Symbols:
        return {name: float(values[index]) for name, values in self.symbols.items()}


@lru_cache(maxsize=32)
def find_rays(kind: SignalClass, texts: tuple[str, ...], joint_noise: bool = False) -> list[Ray]:
    """Single axes come first. Rays on which λ moves with other axes are a set apart, which is seldom needed."""
    usual = np.array([np.full(len(T), float(axis.usual)) for axis in kind.axes])
    names = kind.symbols(*usual)
    where = hypotheses(texts, names)
    rules, limits = [*hypotheses(kind.conditions, names), *where], hypotheses(kind.limits, names)
    stated = ", ".join(each.text for each in where)
    inside = next(_pushed(kind, usual, rules), None)
    if inside is None:
        raise InputError(f"no member of the class meets the hypotheses {stated}")
    head_start = inside[0][:, 0] / usual[:, 0]  # Under p >= 1e4, p must start from there.

    readings = [formula(axis.name, names) for axis in kind.axes]
    rays: dict[tuple[float, ...], Ray] = {}
    for corner, rest, moves in _directions(kind):
        if joint_noise != (len(moves) > 1 and len(usual) - 1 in moves):
            continue
        axes = np.outer(rest, np.ones(len(T)))
        motions, leaders = {}, [index for index, (_, speed) in moves.items() if speed == "t"]
        for index, (sign, speed) in moves.items():
            factor = max(1, tidy(head_start[index] ** sign, 2))
            axes[index] = (factor * _SPEEDS[speed]) ** sign
            text = speed if factor == 1 else f"{factor:g}·{speed}"
            motions[index] = text if sign > 0 else f"1/{text}" if len(text) < 3 else f"1/({text})"
        for path, edges in _pushed(kind, axes, rules, [(leaders[0], -1, False)] if len(leaders) == 1 else []):
            speeds = _speeds(path)
            if not any(speeds[index] for index in leaders if index not in edges):
                continue  # What led the ray was pushed back, and what is left is another ray's job.
            with np.errstate(all="ignore"):
                symbols = kind.symbols(*path)
            resting = [each(symbols)[-1] for each in readings]
            key = (*speeds, *(0 if speed else tidy(at, 4) for speed, at in zip(speeds, resting)))
            # There are several ways out of the corner, such as p = 4s and p = s = 4. Where p grows, one is enough.
            widens = corner and len(moves) == 1 and symbols["p"][-1] > symbols["p"][-2]
            if key in rays or (widens and any(ray.speeds == speeds for ray in rays.values())):
                continue
            usable = np.all([each.holds(symbols) for each in (*rules, *limits)], axis=0) & (T[-2] > T)
            parts = [
                f"{axis.name} = {resting[index]:.4g}"
                if not speeds[index]
                else f"{axis.name} on the edge of {edges[index]}"
                if index in edges
                else f"{axis.name} = {motions[index]}"
                for index, axis in enumerate(kind.axes)
            ]
            symbols = {name: _rounded(values) for name, values in symbols.items()}
            rays[key] = Ray(", ".join(parts).replace("lam", "λ"), symbols, usable, speeds, frozenset(moves), corner)
    if not (rays or joint_noise):
        raise InputError(f"the hypotheses {stated} let nothing grow or shrink, so any rate holds with some constant")
    return list(rays.values())


def _rounded(values: Array) -> Array:
    return np.array([value if value.is_integer() else tidy(value) for value in values.tolist()])


def _directions(kind: SignalClass) -> Iterator[tuple[bool, list[float], dict[int, tuple[int, str]]]]:
    """Whether it starts from the corner, where the axes rest, and the sign and speed of each one that moves."""
    edges = [(index, sign) for index, axis in enumerate(kind.axes) for sign in axis.signs]
    usual, least = [axis.usual for axis in kind.axes], [axis.corner for axis in kind.axes]
    noiseless = [edge for edge in edges if kind.axes[edge[0]] is not NOISE]
    inner = [edge for edge in noiseless if edge[0]]
    plans: list[Any] = [(True, least, noiseless, [("t",)]), (False, usual, edges, [("t",), *_PAIRS, ("t",) * 3])]
    plans.append((True, least, inner, [("t", "t")]))
    for index, axis in enumerate(kind.axes):
        rests = ([*usual[:index], value, *usual[index + 1 :]] for value in axis.extremes)
        plans += [(False, rest, inner[:1], [("t",)]) for rest in rests]
    for corner, rest, movable, patterns in plans:
        for speeds in patterns:
            for chosen in itertools.combinations(movable, len(speeds)):
                if len(dict(chosen)) == len(chosen):
                    yield corner, rest, {index: (sign, speed) for (index, sign), speed in zip(chosen, speeds)}


def _speeds(path: Array) -> tuple[float, ...]:
    rises = np.log(path[:, -1] / path[:, -2])
    powers = np.round(rises / max(np.abs(rises).max(), 1), 1)
    return tuple(np.where((powers == 0) & (np.abs(rises) > 0.01), 0.01 * np.sign(rises), powers).tolist())


def _pushed(
    kind: SignalClass, axes: Array, rules: Sequence[Hypothesis], pushes: Sequence[tuple[int, int, bool]] = ()
) -> Iterator[tuple[Array, dict[int, str]]]:
    """Each way to meet the rules in the limit, with the axes that then lie on the edge of one.

    A push is an axis, the rule that it serves, and whether the rule failed for good or only for small t.
    An axis serves one rule at most.
    """
    with np.errstate(all="ignore"):
        symbols = kind.symbols(*axes)
    met = [rule.holds(symbols) | (T < 10) for rule in rules]  # A ray may start a little late.
    number = min(range(len(rules)), key=lambda index: (met[index][-1], met[index].all()))
    for_good = not met[number][-1]
    taken = {index for index, served, _ in pushes if served != number or pushes.count((index, served, for_good)) > 1}
    free = [] if met[number].all() else sorted(set(range(len(axes))) - taken, key=lambda index: np.ptp(axes[index]) > 0)
    for index in free:
        edge = _edge(kind, axes, index, rules[number])
        if not np.isnan(edge[-1 if for_good else ~met[number]]).any():
            moved = axes.copy()
            moved[index] = np.where(np.isnan(edge) | (met[number] & (not for_good)), axes[index], edge)
            yield from _pushed(kind, moved, rules, [*pushes, (index, number, for_good)])
            if not for_good:
                break
    if not for_good:
        yield axes, {index: rules[served].text for index, served, lasting in pushes if lasting}


def _edge(kind: SignalClass, axes: Array, index: int, rule: Hypothesis) -> Array:
    """For each t, the value of one axis at which the rule just holds, or NaN if it has none."""

    def below(logarithm: Array) -> Array:
        with np.errstate(all="ignore"):
            return rule.below(kind.symbols(*axes[:index], np.exp(logarithm), *axes[index + 1 :]))

    span = _LARGEST_LOG if kind.axes[index].signs else 3.0
    low, high = np.full(len(T), 0.0 if kind.axes[index].signs == UP else -span), np.full(len(T), span)
    at_low = below(low)
    crossing = at_low != below(high)
    for _ in range(42 if crossing.any() else 0):
        middle = (low + high) / 2
        same = below(middle) == at_low
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    with np.errstate(all="ignore"):  # An equation such as s == p may hold only at the axis's end.
        at_end = rule.relation == "==" and rule.holds(kind.symbols(*axes[:index], np.ones(len(T)), *axes[index + 1 :]))
    return np.where(crossing, np.exp(np.where(at_low, low, high)), np.where(at_end, 1, np.nan))
