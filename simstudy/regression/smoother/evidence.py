"""The marginal likelihood of a set of atoms, when the link and the shape of the noise are given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import (
    Atoms,
    columns_of,
    fixed_cost,
    owners,
    parameter_names,
    parts_of,
)
from simstudy.regression.smoother.trend import Basis, Columns, Trends, joined, trends_for
from simstudy.validation import Array

_JITTER = 1e-13


@dataclass(frozen=True)
class Problem:
    """y = line + trend + atoms + noise at the cells u, where the noise has the variance σ²/precision.

    `scatter` is a further sum of squares that shows σ. With it there are `df` degrees of freedom after the line.
    """

    u: Array
    y: Array
    basis: Basis
    scatter: float
    df: float
    noise_bounds: tuple[float, float]  # Of σ².
    y_range: float
    log_constant: float

    @cached_property
    def response(self) -> Columns:
        return self.basis.split(self.y[None])

    @cached_property
    def trends(self) -> Trends:
        return trends_for(self.basis, self.df)

    def columns(self, atoms: Atoms) -> Columns:
        return self.basis.split(columns_of(atoms, self.u))

    def noise_variance(self, total: Array) -> Array:
        return np.clip(total / self.df, *self.noise_bounds)

    def largest_ratio(self, noise_variance: Array) -> Array:
        """Of an atom's prior variance to σ²."""
        return (prior.LARGEST_FEATURE * self.y_range) ** 2 / noise_variance

    def log_density(self, total: Array, strength: Array) -> Array:
        """Of errors with this `total` sum of squares, and of the trend's sd. Both depend on σ."""
        variance = self.noise_variance(total)
        too_large = strength * variance / (prior.LARGEST_TREND * self.y_range) ** 2
        return self.log_constant - (self.df * np.log(variance) + total / variance) / 2 - np.log1p(too_large)


def products(left: Columns, right: Columns, trends: Trends) -> Array:
    """For each trend, aᵀV⁻¹b for every a and b. V is the covariance of line, trend and noise, over σ²."""
    result = np.empty((len(trends.kernel), len(left.line), len(right.line)))
    starts = np.flatnonzero(np.diff(trends.kernel, prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(result)]):
        kernel = trends.kernel[start]
        weighted = trends.removed[start:end, None] * left.terms[kernel]
        flat = weighted.reshape(-1, weighted.shape[2]) @ right.terms[kernel].T
        result[start:end] = flat.reshape(result[start:end].shape)
    result += left.rest @ right.rest.T
    return result


@dataclass(frozen=True)
class Ridges:
    """Ridge regressions of y on some columns, one for each of the `trends`. Their prior variances are σ²·`ratios`."""

    problem: Problem
    columns: Columns
    ratios: Array
    trends: Trends

    @property
    def with_response(self) -> Columns:
        return joined(self.columns, self.problem.response)

    @cached_property
    def roots(self) -> Array:
        """Cholesky factors of the normal equations, with y as the last column."""
        columns = self.with_response
        gram = products(columns, columns, self.trends)
        diagonal = np.einsum("tii->ti", gram)
        diagonal += _JITTER * diagonal + np.append(1 / self.ratios, 1e-100)
        return np.linalg.cholesky(gram)

    @cached_property
    def totals(self) -> Array:
        return self.roots[:, -1, -1] ** 2 + self.problem.scatter

    @cached_property
    def log_weights(self) -> Array:
        """The log prior and the log determinant."""
        pivots = np.einsum("tii->ti", self.roots)[:, :-1]
        return self.trends.log_weight - np.log(pivots).sum(axis=1) - np.log(self.ratios).sum() / 2

    @cached_property
    def log_joint(self) -> Array:
        return self.log_weights + self.problem.log_density(self.totals, self.trends.strength)

    def posterior(self, trend: int) -> tuple[Array, Array, float]:
        """The mean of the coefficients, their covariance over σ², and σ²."""
        root = self.roots[trend]
        inverse = np.linalg.inv(root[:-1, :-1])
        return root[-1, :-1] @ inverse, inverse.T @ inverse, float(self.problem.noise_variance(self.totals[trend]))


@dataclass(frozen=True)
class AtomModel:
    """A set of atoms and its regressions. The properties below are those under the likeliest trend."""

    atoms: Atoms
    regression: Ridges

    @property
    def problem(self) -> Problem:
        return self.regression.problem

    @cached_property
    def owners(self) -> Array:
        return owners(self.atoms)

    @cached_property
    def best(self) -> int:
        return int(self.regression.log_joint.argmax())

    @cached_property
    def _posterior(self) -> tuple[Array, Array, float]:
        return self.regression.posterior(self.best)

    @property
    def coefficients(self) -> Array:
        return self._posterior[0]

    @property
    def covariance(self) -> Array:
        """Over σ²."""
        return self._posterior[1]

    @property
    def noise_variance(self) -> float:
        return self._posterior[2]

    def by_atom(self, values: Array) -> Array:
        return np.bincount(self.owners, values, len(self.atoms))

    @cached_property
    def clarity(self) -> Array:
        """Each atom's sum of squared z-scores."""
        return self.by_atom(self.coefficients**2 / np.diag(self.covariance)) / self.noise_variance

    @cached_property
    def determined(self) -> Array:
        """The share of each coefficient that comes from the data, and not from the prior."""
        return np.maximum(1 - np.diag(self.covariance) / self.regression.ratios, 1e-9)

    @cached_property
    def cost(self) -> float:
        """A clear atom pins its parameters down. By Laplace's method, each then takes less of its prior."""
        total = fixed_cost(self.atoms, len(self.problem.u))
        for part, indices in parts_of(self.atoms).items():
            total += len(parameter_names(part)) * np.log1p(self.clarity[indices].sum()) / 2
        return total

    @cached_property
    def log_evidence(self) -> float:
        log_joint = self.regression.log_joint
        return float(log_joint[self.best] + np.log(np.exp(log_joint - log_joint[self.best]).sum()) - self.cost)

    def trends_by_fit(self) -> Array:
        """The indices of all the problem's trends, by how well they explain what the atoms leave."""
        problem, trends = self.problem, self.problem.trends
        totals = products(self.without_atoms, self.without_atoms, trends)[:, 0, 0] + problem.scatter
        totals += np.sum(self.coefficients**2 / self.regression.ratios)
        return np.argsort(-trends.log_weight - problem.log_density(totals, trends.strength))

    def better_ratios(self) -> Array:
        """MacKay's update of each atom's prior variance, for each column."""
        ratios = self.by_atom(self.coefficients**2) / self.by_atom(self.determined) / self.noise_variance
        return np.clip(ratios, 1e-30, self.problem.largest_ratio(np.array(self.noise_variance)))[self.owners]

    def left_by_trend(self, values: Array, columns: Columns, stiffening: float = 1.0) -> Array:
        """Rows of `values` at the cells, less their fits by the line and by the trend, or by a stiffer one."""
        trends = self.regression.trends
        ratios = (1 / trends.removed[self.best] - 1) / stiffening
        return values - self.problem.basis.smoothed(columns, trends.kernel[self.best], ratios / (1 + ratios))

    @cached_property
    def values(self) -> Array:
        """A row for each column of the atoms, at the cells."""
        return columns_of(self.atoms, self.problem.u)

    @cached_property
    def without_atoms(self) -> Columns:
        """What the atoms leave of y."""
        return self.regression.with_response.combined(np.r_[-self.coefficients, 1])

    def residuals(self, stiffening: float = 1.0) -> Array:
        return self.left_by_trend(self.problem.y - self.coefficients @ self.values, self.without_atoms, stiffening)[0]

    @cached_property
    def is_outlier(self) -> Array:
        """For each column."""
        return np.array([atom.shape.kind == "outlier" for atom in self.atoms], bool)[self.owners]

    @cached_property
    def outliers(self) -> Array:
        """At each cell, the error that an outlier atom takes up."""
        return self.coefficients[self.is_outlier] @ self.values[self.is_outlier]

    @cached_property
    def leverages(self) -> Array:
        basis, trends = self.problem.basis, self.regression.trends
        left = self.left_by_trend(self.values, self.regression.columns)
        of_atoms = basis.precisions * np.einsum("ai,ai->i", self.covariance @ left, left)
        return basis.leverages(trends.kernel[self.best], 1 - trends.removed[self.best]) + of_atoms
