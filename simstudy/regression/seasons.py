"""Sine waves beside a spline. A season then costs a few terms, where a spline needs four or five for every cycle."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from simstudy.regression.periods import costs_of_search
from simstudy.regression.spline import Curve, Splines
from simstudy.regression.waves import ENDLESS, add_waves, waves
from simstudy.validation import Array

_COST_OF_CHANGE = 8.0


class Seasons(NamedTuple):
    """The posterior of the coefficients β of `waves`, whose `coordinates` are those among the splines."""

    table: Array
    coordinates: Array
    beta: Array
    covariance: Array
    prior_var: Array
    steady: float  # For a period in whole steps and without drift, what its search costs. Otherwise 0.
    widening: float = 1.0  # Of the covariance, for the doubt in σ.

    @property
    def changes(self) -> Array:
        """The x at which waves start or stop."""
        return np.unique(self.table[:, 1:][np.abs(self.table[:, 1:]) < ENDLESS])

    @property
    def df(self) -> float:
        return float(np.sum(1 - np.diag(self.covariance) / self.prior_var))

    @property
    def log_cost(self) -> float:
        """What the marginal likelihood loses by the freedom of β and of the frequencies."""
        narrowing = np.log(self.prior_var).sum() - np.linalg.slogdet(self.covariance)[1]
        search = self.steady or costs_of_search(self.table[:, 0]).sum()
        return float(narrowing / 2 + search + _COST_OF_CHANGE * len(self.changes))

    @property
    def squares(self) -> Array:
        """Each wave's size in standard errors, squared."""
        fours = np.arange(len(self.beta)).reshape(-1, 4)
        squares = [self.beta[at] @ np.linalg.solve(self.covariance[np.ix_(at, at)], self.beta[at]) for at in fours]
        return np.array(squares)

    @property
    def clear(self) -> Array:
        """Whether each wave gains more likelihood than the search for it costs. A row of harmonics does so together."""
        gains = self.squares / 2 - costs_of_search(cycles := self.table[:, 0]) - 4
        whole = np.allclose(cycles / cycles[0], np.arange(1, len(cycles) + 1), 0, 1e-9)
        return (gains > 0) | bool(self.steady or (whole and gains.sum() > 0))

    def at(self, x: Array) -> Array:
        add_waves(total := np.zeros(len(x)), x, self.table, self.beta)
        return total

    def added_to(self, trend: Curve, splines: Splines, kept: Array) -> Curve:
        """The trend was fitted to what the waves left, so it makes up for a part of their error."""
        made_up = splines.function(kept[:, None] * self.coordinates)
        return Curve(partial(self._mean, trend.mean), partial(self._variance, trend.variance, made_up))

    def _mean(self, trend: Callable[[Array], Array], x: Array) -> Array:
        add_waves(total := trend(x), x, self.table, self.beta)
        return total

    def _variance(self, trend: Callable[[Array], Array], made_up: Callable[[Array], Array], x: Array) -> Array:
        covariance = self.widening * self.covariance
        rests = (waves(part, self.table) - made_up(part) for part in np.array_split(x, 1 + len(x) // 2**12))
        return trend(x) + np.concatenate([np.einsum("ij,ij->i", rest @ covariance, rest) for rest in rests])


class WaveDesign:
    """Generalised least squares for the waves, where the spline's prior is part of the noise."""

    def __init__(self, splines: Splines, table: Array) -> None:
        self.table, parts = table, np.array_split(np.arange(len(splines.x)), 1 + len(splines.x) // 2**14)
        columns = (column for k in range(len(table)) for column in waves(splines.x, table[k : k + 1]).T)
        self._coordinates = np.c_[splines.coordinates_of(columns).T, splines.z]
        self._products = np.zeros((4 * len(table), 4 * len(table) + 1))
        self._grams = np.zeros((2 * len(table), 2, 2))  # Of each pair of columns, without weights.
        for rows in parts:  # All the columns of a million rows would fill the memory.
            weighted = (part := waves(splines.x[rows], table)).T * splines.weights[rows]
            self._products += np.c_[weighted @ part, weighted @ splines.y[rows]]
            self._grams += (pairs := part.T.reshape(-1, 2, len(rows))) @ pairs.transpose(0, 2, 1)

    def given(self, kept: Array, noise_var: float, steady: float = 0.0) -> Seasons:
        """Where the spline keeps these fractions of its terms. Each pair of columns learns its prior variance."""
        rest = (self._products - (self._coordinates[:, :-1].T * kept) @ self._coordinates) / noise_var
        most = np.resize([100, 100, 1e-30, 1e-30] if steady else [100], len(rest))
        information, prior_var = rest[:, :-1], np.minimum(most, 1.0)
        information += 1e-12 * np.trace(self._products) / noise_var * np.eye(len(rest))
        # At two rows a cycle, one mixture of a pair is nearly 0 at every row. It says nothing of the pair's size.
        shares = self._grams / (np.einsum("kii->k", self._grams) + 1e-300)[:, None, None]
        for step in range(6):
            covariance = np.linalg.inv(information + np.diag(1 / prior_var))
            beta = covariance @ rest[:, -1]
            if step < 5:  # Counting the uncertainty twice keeps a drift that the data cannot rule out.
                moments = (np.outer(beta, beta) + 2 * covariance).reshape(len(shares), 2, -1, 2)
                prior_var = np.einsum("kij,kikj->k", shares, moments).repeat(2).clip(1e-100, most)
        return Seasons(self.table, self._coordinates[:, :-1], beta, covariance, prior_var, steady)
