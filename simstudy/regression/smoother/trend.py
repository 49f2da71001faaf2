"""The trend: a Gaussian process, held by its values at knots, in terms that are orthonormal over the cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from simstudy.regression.smoother import prior
from simstudy.validation import Array

_STENCIL = np.arange(-1, 3)  # A cell is interpolated from two knots on either side.
_ROUNDING = 1e-11  # A smaller eigenvalue of a correlation matrix stands for 0.


class Kernel(NamedTuple):
    name: str
    length: float
    chance: float

    def __call__(self, first: Array, second: Array) -> Array:
        """The correlation of the trend at each of the `first` places with that at each of the `second`."""
        distances = np.abs(first[:, None] - second) / self.length
        if self.name == "gaussian":
            return np.exp(-np.minimum(distances**2 / 2, 100))
        distances = np.minimum(distances, 100)
        if self.name == "matern":  # Of order 3/2, which is as smooth as the prior of a cubic smoothing spline.
            return (1 + distances) * np.exp(-distances)
        return np.exp(-distances)


@dataclass(frozen=True)
class Knots:
    """`to_cells` interpolates from values at the `places` to the cells."""

    places: Array
    to_cells: sparse.csr_array

    @cached_property
    def shortest_length(self) -> float:
        return float(np.clip(prior.SHORTEST_LENGTH * np.median(np.diff(self.places)), 1e-4, 0.5))

    @cached_property
    def kernels(self) -> list[Kernel]:
        kernels = []
        for name, (chance, ratio) in prior.KERNELS.items():
            count = 1 + max(round(np.log(prior.LONGEST_LENGTH / self.shortest_length) / np.log(ratio)), 1)
            lengths = np.geomspace(prior.LONGEST_LENGTH, self.shortest_length, count)
            kernels += [Kernel(name, length, chance / count) for length in lengths]
        return kernels

    @cached_property
    def correlations(self) -> Array:
        return np.array([kernel(self.places, self.places) for kernel in self.kernels])


def knots_for(u: Array, most: int) -> Knots:
    """The cells themselves if they are few. Otherwise the finest even grid that has at `most` knots beside cells."""
    if len(u) <= most:
        return Knots(u, sparse.eye_array(len(u), format="csr"))

    def needed(step: float) -> Array:
        below = np.floor(u / step)
        return np.unique(below[np.diff(below, prepend=-1) > 0][:, None] + _STENCIL)

    step = 1 / (most - len(_STENCIL))
    while step > 1e-12 and len(needed(0.83 * step)) <= most:
        step *= 0.83
    grid, below = needed(step), np.floor(u / step)
    lagrange = np.vander(u / step - below, len(_STENCIL)) @ np.linalg.inv(np.vander(_STENCIL))
    columns = np.searchsorted(grid, below)[:, None] + _STENCIL
    row_starts = len(_STENCIL) * np.arange(len(u) + 1)
    return Knots(step * grid, sparse.csr_array((lagrange.ravel(), columns.ravel(), row_starts), (len(u), len(grid))))


class Columns(NamedTuple):
    """Functions of the cells, split into three orthogonal parts. Each has a row for each function.

    `line` holds two coordinates, and `terms` the others in the basis of each kernel. The knots cannot follow `rest`.
    """

    line: Array
    terms: Array
    rest: Array

    def take(self, rows: Array | slice) -> "Columns":
        return Columns(self.line[rows], self.terms[:, rows], self.rest[rows])

    def updated(self, rows: Array, new: "Columns") -> "Columns":
        """A copy in which these rows are new."""
        parts = [part.copy() for part in self]
        for part, new_part in zip(parts, new):
            part[..., rows, :] = new_part
        return Columns(*parts)

    def combined(self, factors: Array) -> "Columns":
        """One function: the sum of these, each times its factor."""
        return Columns(*(factors[None] @ part for part in self))


def joined(*blocks: Columns) -> Columns:
    return Columns(*(np.concatenate(parts, axis=-2) for parts in zip(*blocks)))


@dataclass(frozen=True)
class Basis:
    """Functions that are orthonormal under the cells' `precisions`. The first two span the line.

    For each kernel, `rotations` turn the others into independent terms, whose prior `variances` fall.
    """

    knots: Knots
    precisions: Array
    at_knots: Array  # A column for each function.
    from_knots: Array  # From values at the knots to coordinates.
    line: Array  # The coordinates of 1 and of u, as columns.
    rotations: Array
    variances: Array
    most_terms: int | None

    def split(self, values: Array) -> Columns:
        to_cells = self.knots.to_cells
        if len(self.at_knots) == len(self.precisions):  # Every cell is a knot.
            coordinates, rest = (values * self.precisions) @ self.at_knots, values[:, :0]
        else:
            coordinates = (values * self.precisions) @ to_cells @ self.at_knots
            rest = (values - (to_cells @ (self.at_knots @ coordinates.T)).T) * np.sqrt(self.precisions)
        return Columns(coordinates[:, :2], coordinates[:, 2:] @ self.rotations, rest)

    def smoothed(self, columns: Columns, kernel: int, kept: Array) -> Array:
        """At the cells: the line through each function, plus the `kept` fraction of each of its terms."""
        coordinates = np.c_[columns.line, (columns.terms[kernel] * kept) @ self.rotations[kernel].T]
        return (self.knots.to_cells @ (self.at_knots @ coordinates.T)).T

    def leverages(self, kernel: int, kept: Array) -> Array:
        """The weight of each cell in its own smoothed value."""
        root = np.c_[self.at_knots[:, :2], self.at_knots[:, 2:] @ self.rotations[kernel] * np.sqrt(kept)]
        near = np.abs(np.subtract.outer(*[np.arange(len(root))] * 2)) < len(_STENCIL)
        to_cells, band = self.knots.to_cells, sparse.csr_array(np.where(near, root @ root.T, 0))
        return self.precisions * (to_cells @ band * to_cells).sum(axis=1)


def basis_for(knots: Knots, precisions: Array, most_terms: int | None) -> Basis:
    """`most_terms` counts the slope of the line, and those terms after it that get any variance."""
    gram = (knots.to_cells.T * precisions @ knots.to_cells).toarray()
    lengths = np.sqrt(np.diag(gram)) + 1e-150
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    vectors, roots = vectors[:, values > _ROUNDING], np.sqrt(values[values > _ROUNDING])
    at_knots, from_knots = vectors / roots / lengths[:, None], (vectors * roots * lengths[:, None]).T

    line_first, line = linalg.qr(from_knots @ np.vander(knots.places, 2, increasing=True))
    at_knots, from_knots = at_knots @ line_first, line_first.T @ from_knots
    variances, rotations = np.linalg.eigh(from_knots[2:] @ knots.correlations @ from_knots[2:].T)
    variances, rotations = np.maximum(variances[:, ::-1], 0), rotations[:, :, ::-1].copy()
    if most_terms is not None:
        variances[:, most_terms - 1 :] = 0
    return Basis(knots, precisions, at_knots, from_knots, line[:2], rotations, variances, most_terms)


class Trends(NamedTuple):
    """The trends to average over. Each has a kernel's index, and a variance that is `strength` times σ².

    `removed` is the fraction that it takes from each term. `log_weight` has its log prior and log determinant.
    """

    kernel: Array
    strength: Array
    removed: Array
    log_weight: Array

    def take(self, indices: Array) -> "Trends":
        return Trends(*(field[indices] for field in self))


def trends_for(basis: Basis, df: float) -> Trends:
    """The strengths lie about 1.5 posterior sd apart, as Fisher's information on `df` degrees of freedom shows."""
    logs = np.linspace(prior.WEAKEST_TREND, prior.STRONGEST_TREND, 31)
    centre, scale = prior.TYPICAL_TREND
    chance_below = np.arctan((logs - centre) / scale) / np.pi + 0.5
    chance_below[0] = 0  # The weakest trend stands for none.
    parts = []
    for index, (kernel, variances) in enumerate(zip(basis.knots.kernels, basis.variances)):
        unit = variances[0] if variances[0] > 0 else np.inf
        kept = 1 - 1 / (1 + np.exp(logs)[:, None] * variances / unit)
        information = np.maximum(np.sum(kept**2, axis=1) - kept.sum(axis=1) ** 2 / df, 0) / 2
        distance = np.cumsum(np.maximum(np.sqrt(information), 0.7))
        chosen = np.interp(np.arange(distance[0], distance[-1], 1.5), distance, logs)
        masses = np.diff(np.interp(np.r_[logs[0], (chosen[1:] + chosen[:-1]) / 2, logs[-1]], logs, chance_below))
        strengths = np.exp(chosen) / unit
        removed = 1 / (1 + strengths[:, None] * variances)
        left_to_noise = np.maximum(1 - np.sum(1 - removed, axis=1) / df, 1e-12)
        log_weights = np.log(kernel.chance * masses * left_to_noise) + np.log(removed).sum(axis=1) / 2
        parts.append((np.full(len(chosen), index), strengths, removed, log_weights))
    return Trends(*map(np.concatenate, zip(*parts)))
