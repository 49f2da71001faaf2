"""Intervals and selection from a posterior that is not normal.

Nothing here runs until it is asked for. Only `interval` needs quantiles: whether an interval holds a point follows
from the two tail probabilities there. Selection first tries cheap bounds on those, and computes them where in doubt.
Coordinates are named by two arrays, their `rows` in rising order and their `columns`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from simstudy.estimators.marginals import Interval, Marginals, Summary, critical_value
from simstudy.estimators.normal_mixture import Mixture, given_prior, joined
from simstudy.validation import Array

_NEGLIGIBLE = 1e-12  # A prior with less posterior probability is left out of an average.


class Laws(Protocol):
    """The posteriors of some coordinates, such as a `Mixture`."""

    def tails(self, x: Array) -> tuple[Array, Array]: ...

    def limits(self, tail: float) -> Interval: ...


class Screen(NamedTuple):
    """Two masks: where an interval is `sure` to lie wholly on yᵢ's side of 0, and where it may leave out 0 at all."""

    sure: Array
    possible: Array


@dataclass(frozen=True, eq=False)
class BatchMarginals(Marginals):
    """The marginals for data y of shape (rows, p). A subclass works on all rows, and those `shown` are returned."""

    y: Array
    shown: int | slice = field(default_factory=lambda: slice(None), kw_only=True)

    def all_limits(self, tail: float) -> Array:
        """The lower and the upper limits, with shape (2, rows, p)."""
        raise NotImplementedError

    def lesser_tails(self, points: Array, wanted: Array) -> Array:
        """min(P(θᵢ ≤ x), P(θᵢ ≥ x)) at the `points` x that are `wanted`, in order. Both have the shape of y."""
        raise NotImplementedError

    def zero_outside(self, tail: float) -> Array:
        """Whether each interval leaves out 0."""
        raise NotImplementedError

    def exist(self, fit: Summary) -> bool:
        return True

    def interval(self, fit: Summary, tail: float) -> Interval:
        lower, upper = self.all_limits(tail)
        return lower[self.shown], upper[self.shown]

    def cover(self, fit: Summary, theta: Array, tail: float) -> Array:
        theta = np.broadcast_to(theta, self.y.shape)
        nonzero = theta != 0
        covered = np.empty(theta.shape, bool) if nonzero.all() else ~self.zero_outside(tail)
        covered[nonzero] = self.lesser_tails(theta, nonzero) >= tail
        return covered[self.shown]

    def select(self, fit: Summary, tail: float) -> Array:
        return self.zero_outside(tail)[self.shown]

    def false_sign_rate(self, fit: Summary) -> Array:
        shape = self.y.shape
        return self.lesser_tails(np.zeros(shape), np.ones(shape, bool)).reshape(shape)[self.shown]

    def detached(self, rows: int | slice) -> Self:
        return replace(self, y=self.y.copy(), shown=rows)


@dataclass(frozen=True, eq=False)
class ExactMarginals(BatchMarginals):
    """A subclass gives `laws`. It may speed up selection with `screen` and `zero_tail_bounds`."""

    at_once: int = field(default=1024, kw_only=True)  # Coordinates. Each may have hundreds of components.

    def laws(self, rows: Array, columns: Array) -> Laws:
        raise NotImplementedError

    def screen(self, tail: float) -> Screen:
        return Screen(np.zeros(self.y.shape, bool), np.ones(self.y.shape, bool))

    def zero_tail_bounds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The least and the most that P(θ ≤ 0) and P(θ ≥ 0) can be. Each has shape (2, coordinates)."""
        tails = self._tails(rows, columns, np.zeros(len(rows)))
        return tails, tails

    def all_limits(self, tail: float) -> Array:
        limits = np.empty((2, self.y.size))
        for piece, laws in self._in_pieces(*coordinates(np.ones(self.y.shape, bool))):
            limits[:, piece] = laws.limits(tail)
        return limits.reshape(2, *self.y.shape)

    def lesser_tails(self, points: Array, wanted: Array) -> Array:
        return self._tails(*coordinates(wanted), points[wanted]).min(axis=0)

    def zero_outside(self, tail: float) -> Array:
        outside, possible = self.screen(tail)
        rows, columns = coordinates(possible & ~outside)
        least, most = self.zero_tail_bounds(rows, columns)
        chosen = most.min(axis=0) < tail
        in_doubt = ~chosen & (least.min(axis=0) < tail)
        exact = self._tails(rows[in_doubt], columns[in_doubt], np.zeros(in_doubt.sum()))
        chosen[in_doubt] = exact.min(axis=0) < tail
        outside[rows, columns] = chosen
        return outside

    def _tails(self, rows: Array, columns: Array, points: Array) -> Array:
        tails = np.empty((2, len(rows)))
        for piece, laws in self._in_pieces(rows, columns):
            tails[:, piece] = laws.tails(points[piece])
        return tails

    def _in_pieces(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Laws]]:
        for start in range(0, len(rows), self.at_once):
            piece = slice(start, start + self.at_once)
            yield piece, self.laws(rows[piece], columns[piece])


def coordinates(mask: Array) -> tuple[Array, Array]:
    """The rows and columns of a mask's true entries. It is several times faster than `np.nonzero`."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def of_columns(values: float | Array, columns: Array) -> Array:
    """One value for each of these columns, from a number for all or a vector of p."""
    return values[columns] if isinstance(values, np.ndarray) else np.full(len(columns), values)


@dataclass(frozen=True, eq=False)
class MixtureMarginals(ExactMarginals):
    """Marginals that are mixtures of normals, and so can be averaged with others."""

    def laws(self, rows: Array, columns: Array) -> Mixture:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FittedPriorMarginals(MixtureMarginals):
    """Under independent θᵢ ~ Σₖ massₖ·N(centreₖ, varianceₖ). Each row of y has its own row of those."""

    noise_var: float | Array
    mass: Array
    centres: Array
    variances: Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        y, noise_var = self.y[rows, columns], of_columns(self.noise_var, columns)
        return given_prior(self.mass[rows], y, noise_var, self.centres[rows], self.variances[rows])

    def screen(self, tail: float) -> Screen:
        if self.centres.any():
            return super().screen(tail)
        # Shrinking toward 0 only adds to the chance of the wrong sign.
        return Screen(np.zeros(self.y.shape, bool), np.abs(self.y) > critical_value(tail) * np.sqrt(self.noise_var))


@dataclass(frozen=True, eq=False)
class AveragedMarginals(MixtureMarginals):
    """Under a mixture of two priors, where the first has the posterior probability `chance` in each row."""

    first: MixtureMarginals
    second: MixtureMarginals
    chance: Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        mixtures = []
        for part, chance, matters in self._parts(rows):
            own = part.laws(rows[matters], columns[matters])
            mass, mean, sd = np.zeros((3, len(rows), own.mass.shape[1]))
            mass[matters], mean[matters], sd[matters] = chance[matters, None] * own.mass, own.mean, own.sd
            mixtures.append(Mixture(mass, mean, sd))
        return joined(mixtures)

    def screen(self, tail: float) -> Screen:
        # An average is below `tail` if all its terms are, and only if one is.
        first, second = self.first.screen(tail), self.second.screen(tail)
        first.sure[self.chance <= _NEGLIGIBLE] = True
        second.sure[1 - self.chance <= _NEGLIGIBLE] = True
        return Screen(first.sure & second.sure, first.possible | second.possible)

    def zero_tail_bounds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        least, most = np.zeros((2, 2, len(rows)))
        for part, chance, matters in self._parts(rows):
            own_least, own_most = part.zero_tail_bounds(rows[matters], columns[matters])
            least[:, matters] += chance[matters] * own_least
            most[:, matters] += chance[matters] * own_most
        return least, most

    def detached(self, rows: int | slice) -> Self:
        return replace(self, first=self.first.detached(rows), second=self.second.detached(rows), shown=rows)

    def _parts(self, rows: Array) -> Iterator[tuple[MixtureMarginals, Array, Array | slice]]:
        """Each prior that matters, its probability in these rows, and where it matters."""
        for part, chance in (self.first, self.chance[rows]), (self.second, 1 - self.chance[rows]):
            matters = chance > _NEGLIGIBLE
            if matters.any():
                yield part, chance, slice(None) if matters.all() else matters


@dataclass(frozen=True, eq=False)
class RowByRowMarginals(BatchMarginals):
    """For a rule whose rows are too unlike to share arrays. A subclass gives `of_row`."""

    def of_row(self, row: int) -> BatchMarginals:
        """The marginals of a batch that holds only this row."""
        raise NotImplementedError

    def all_limits(self, tail: float) -> Array:
        return np.hstack([self.of_row(row).all_limits(tail) for row in range(len(self.y))])

    def lesser_tails(self, points: Array, wanted: Array) -> Array:
        rows = np.flatnonzero(wanted.any(axis=1)).tolist()
        tails = [self.of_row(row).lesser_tails(points[row, None], wanted[row, None]) for row in rows]
        return np.concatenate([np.empty(0), *tails])

    def zero_outside(self, tail: float) -> Array:
        return np.vstack([self.of_row(row).zero_outside(tail) for row in range(len(self.y))])
