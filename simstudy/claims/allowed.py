"""The points of a class that a claim's hypotheses allow, and how to move among them.

A move that leaves the hypotheses is pushed back onto their edge, along one axis after another. So long moves end in
the corners, where several hypotheses bind at once. Arrays called `logs` hold the logarithms of the axes, with a row
for each axis and a column for each point.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simstudy.claims.signal_class import UP
from simstudy.claims.statements import Bound
from simstudy.formulas import Hypothesis, Symbols, formula, hypotheses
from simstudy.validation import Array

_LARGEST_LOG = 60.0
_HALVINGS = 34  # They find an edge to eight figures.
_FIGURES = 6
_EQUAL = 2e-5  # Two sides that are rounded to so many figures may differ by this much.
_MODERATE = 4.0 ** np.arange(-2, 7)
_SCATTER = 3.0  # The standard deviation of a random move, in the logarithm of each axis.


class AllowedPoints:
    """Those that are no wider than `widest`. λ stays as it is unless it `moves_noise`."""

    def __init__(self, bound: Bound, width: Callable[[Symbols], Any], widest: float, moves_noise: bool) -> None:
        self._kind, self._width, self._widest = bound.kind, width, widest
        self._rules = [*bound.where, *hypotheses([*bound.kind.conditions, *bound.kind.limits], bound.start)]
        self._moving = range(len(bound.kind.axes) if moves_noise else len(bound.kind.axes) - 1)
        self._least = np.array([[0 if axis.signs == UP else -_LARGEST_LOG] for axis in bound.kind.axes])

    def corners(self, centre: Symbols) -> list[Symbols]:
        """Each axis stays, or goes as far as it can either way. Points at which fewer axes move come first."""
        return self._moved(centre, 2 * _LARGEST_LOG * self._directions(len(self._moving)))

    def ends(self, centre: Symbols) -> list[Symbols]:
        """One axis goes as far as it can."""
        return self._moved(centre, 2 * _LARGEST_LOG * self._directions(1))

    def neighbours(self, centre: Symbols, factor: float) -> list[Symbols]:
        """One axis or two are multiplied or divided by the factor."""
        return self._moved(centre, np.log(factor) * self._directions(2))

    def across(self, centre: Symbols) -> list[Symbols]:
        """One axis jumps to each of some moderate values, however far from them it is."""
        jumps = np.log(_MODERATE) - self._logs(centre)
        alone = np.eye(len(self._moving))
        return self._moved(centre, np.hstack([np.outer(alone[axis], jumps[axis]) for axis in self._moving]))

    def scattered(self, centre: Symbols, count: int, rng: np.random.Generator) -> list[Symbols]:
        return self._moved(centre, rng.normal(0, _SCATTER, (len(self._moving), count)))

    def _directions(self, most_axes: int) -> Array:
        signs = sorted(itertools.product((0, -1, 1), repeat=len(self._moving)), key=np.count_nonzero)
        return np.array([way for way in signs if np.count_nonzero(way) <= most_axes]).T

    def _logs(self, point: Symbols) -> Array:
        return np.log([[float(formula(axis.name, point)(point))] for axis in self._kind.axes])

    def _moved(self, centre: Symbols, moves: Array) -> list[Symbols]:
        """The different points that these moves lead to, with each way of pushing them back."""
        logs = np.repeat(self._logs(centre), moves.shape[1], axis=1)
        logs[: len(moves)] += moves
        logs = np.clip(logs, self._least, _LARGEST_LOG)
        pushed = np.zeros(logs.shape, dtype=bool)
        found: dict[tuple[float, ...], Symbols] = {}
        while logs.size:
            symbols = self._symbols(logs)
            met = self._met(symbols)
            for values in np.array(list(symbols.values())).T[met.all(axis=0)].tolist():
                found.setdefault(tuple(values), dict(zip(symbols, values)))
            logs, pushed = self._pushed_back(logs, pushed, met)
        return list(found.values())

    def _pushed_back(self, logs: Array, pushed: Array, met: Array) -> tuple[Array, Array]:
        """For each rule that a point fails, and each axis not yet pushed, the point on that rule's edge, if any."""
        rule, axis, column = np.nonzero(~met[:, None] & ~pushed[: len(self._moving)])
        logs, pushed, places = logs[:, column], pushed[:, column], np.arange(len(column))
        pushed[axis, places] = True

        def is_below(values: Array) -> Array:
            logs[axis, places] = values
            return self._below(self._symbols(logs))[rule, places]  # type: ignore[no-any-return]

        low, high = self._least[axis, 0], np.full(len(column), _LARGEST_LOG)
        below_at_low = is_below(low)
        has_edge = below_at_low != is_below(high)
        if has_edge.any():
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                same = is_below(middle) == below_at_low
                low, high = np.where(same, middle, low), np.where(same, high, middle)
        logs[axis, places] = np.where(below_at_low, low, high)
        distinct = np.unique(np.vstack([logs, pushed])[:, has_edge], axis=1)
        return distinct[: len(logs)], distinct[len(logs) :].astype(bool)

    def _symbols(self, logs: Array) -> dict[str, Array]:
        """They are rounded before any rule is tried, so the point that is printed is one that meets the rules."""
        with np.errstate(all="ignore"):
            symbols = self._kind.symbols(*_rounded(np.exp(logs)))
            return {name: np.where(values % 1 == 0, values, _rounded(values)) for name, values in symbols.items()}

    def _below(self, symbols: Symbols) -> Array:
        return self._with_width([rule.below(symbols) for rule in self._rules], symbols)

    def _met(self, symbols: Symbols) -> Array:
        return self._with_width([_holds_exactly(rule, symbols) for rule in self._rules], symbols)

    def _with_width(self, rows: list[Array], symbols: Symbols) -> Array:
        return np.array(np.broadcast_arrays(*rows, self._width(symbols) <= self._widest))


def meets_equations(where: Sequence[Hypothesis], point: Symbols) -> bool:
    """A ray may miss an equation by 1%, which is enough to make a tight constant fail."""
    return all(_holds_exactly(rule, point) for rule in where if rule.relation == "==")


def _holds_exactly(rule: Hypothesis, symbols: Symbols) -> Array:
    if rule.relation == "==":
        return np.isclose(rule.left(symbols), rule.right(symbols), rtol=_EQUAL, atol=0)
    return rule.holds(symbols)


def _rounded(values: Array) -> Array:
    decimals = _FIGURES - 1 - np.floor(np.log10(values))
    scale = 10 ** np.abs(decimals)
    return np.where(decimals > 0, np.round(values * scale) / scale, np.round(values / scale) * scale)
