"""A model's posterior as functions of x. The trend is tabulated as cubic pieces, so that predictions are quick."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PPoly
from scipy.special import softmax

from simstudy.regression.axes import Axis
from simstudy.regression.blocks import in_blocks
from simstudy.regression.pieces import cubic_at
from simstudy.regression.posterior import widening
from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import AtomParameter, Atoms, columns_of, owners, parameters_of, tangents
from simstudy.regression.smoother.evidence import AtomModel, Ridges
from simstudy.regression.smoother.forms import FormFit
from simstudy.regression.smoother.links import LogLink
from simstudy.regression.smoother.noise import NoiseLevel
from simstudy.regression.smoother.search import with_tangents
from simstudy.regression.smoother.trend import Basis, Knots, Trends
from simstudy.validation import Array

_FARTHEST = 1e6  # In ranges of x. Beyond, a prediction stays as it is there.
_NODES = np.linspace(0, 1, 4)  # Of each cubic piece.


@dataclass(frozen=True)
class Curve:
    axis: Axis
    link: LogLink | None
    breaks: Array
    trend: Array  # Cubic pieces of the mean of line + trend.
    atoms: Atoms
    coefficients: Array
    parameters: list[AtomParameter]
    spread: PPoly  # The variance of line + trend, and its covariance with each coefficient and parameter.
    covariance: Array  # Of the coefficients and parameters.
    is_outlier: Array  # For each coefficient.
    noise: NoiseLevel | None
    least_noise: float
    noise_scale: float  # σ².
    widening: float  # Of variances, for the doubt in σ.

    def _u(self, x: Array) -> Array:
        return np.minimum(np.maximum(self.axis(x), -_FARTHEST), _FARTHEST)

    def predictor(self, u: Array) -> Array:
        total = cubic_at(self.trend, self.breaks, u)
        if self.atoms:
            coefficients = np.where(self.is_outlier, 0, self.coefficients)
            total += in_blocks(lambda block: coefficients @ columns_of(self.atoms, block), u)
        return total

    def mean(self, x: Array) -> Array:
        predictor = self.predictor(self._u(x))
        return self.link.mean(predictor) if self.link else predictor

    def variance(self, x: Array) -> Array:
        u = self._u(x)
        variance = self._predictor_variance(u)
        variance *= self.widening * self._noise_doubt(u)
        if not self.link:
            return variance
        # The doubt reaches further up than down, and a symmetric interval must hold both. The range of y bounds it.
        predictor, sd = self.predictor(u), np.sqrt(variance)
        heights = self.link.heights(predictor)
        return np.minimum(self.link.heights(predictor + sd) - heights, heights + self.link.most / 4) ** 2

    def _predictor_variance(self, u: Array) -> Array:
        columns = columns_of(self.atoms, u)
        columns[self.is_outlier] = 0
        columns = np.vstack([columns, tangents(self.atoms, self.coefficients, self.parameters, u)]).T
        spread = self.spread(u)
        of_atoms = np.sum(columns * (2 * spread[:, 1:] + columns @ self.covariance), axis=1)
        variance = np.maximum(spread[:, 0] + of_atoms, 0)
        for index, atom in enumerate(self.atoms):
            if atom.shape.kind == "step":  # It may be anywhere in its gap.
                height = np.mean(self.coefficients[owners(self.atoms) == index] ** 2)
                variance += height * (0.25 - atom.shape(u) ** 2)
        return variance + (prior.WANDER * self._spread_of_slopes) ** 2 * np.abs(u - u.clip(0, 1)) ** 3 / 3

    @cached_property
    def _spread_of_slopes(self) -> float:
        ends = np.linspace(0, 1, prior.CHORDS + 1)
        is_wave = np.array([atom.cycles > 0 for atom in self.atoms], bool)[owners(self.atoms)]
        of_shapes = np.where(is_wave | self.is_outlier, 0, self.coefficients) @ columns_of(self.atoms, ends)
        return float(np.ptp(np.diff(cubic_at(self.trend, self.breaks, ends) + of_shapes))) * prior.CHORDS

    def _log_levels(self, u: Array) -> Array | None:
        return self.link.log_levels(self.predictor(u)) if self.link else None

    def _noise_doubt(self, u: Array) -> Array | float:
        return self.noise.doubt(u, self._log_levels(u)) if self.noise else 1.0

    def noise_variance(self, x: Array) -> Array:
        """Of a row of weight 1."""
        if not self.noise:
            return np.full(len(x), self.noise_scale)
        u = self._u(x)
        return self.noise_scale * np.maximum(self.noise(u, self._log_levels(u)), self.least_noise)

    def new_noise_variance(self, x: Array) -> Array:
        """The same, widened for the doubt in it."""
        return self.noise_variance(x) * self.widening * self._noise_doubt(self._u(x))


def curve_of(fit: FormFit, model: AtomModel) -> Curve:
    problem, form = model.problem, fit.form
    breaks = _breaks(problem.basis.knots)
    places = np.append(breaks[:-1, None] + np.diff(breaks)[:, None] * _NODES[:-1], breaks[-1])
    trends, chances = likely_trends(model.regression)
    kriging = {kernel: _kriging(problem.basis, kernel, places) for kernel in np.unique(trends.kernel)}
    moments = spread = _moments(with_tangents(model, [], trends), chances, kriging)
    if parameters := parameters_of(model.atoms):
        spread = _moments(with_tangents(model, parameters, trends), chances, kriging)

    # Outliers are noise that could as well have fallen on other rows. They count towards the level and σ.
    precisions = problem.basis.precisions
    shift = np.average(model.outliers, weights=precisions)
    excess = precisions @ model.outliers**2 / (problem.df + 2)
    if form.link:
        shift = form.link.typical * np.log1p(max(shift / form.link.typical, -0.5))
    return Curve(
        axis=form.axis,
        link=form.link,
        breaks=breaks,
        trend=_pieces(breaks, moments.trend + shift),
        atoms=model.atoms,
        coefficients=moments.coefficients,
        parameters=parameters,
        spread=PPoly(_pieces(breaks, np.c_[spread.variance + excess / precisions.sum(), spread.cross]), breaks),
        covariance=spread.covariance,
        is_outlier=model.is_outlier,
        noise=fit.weighting.noise,
        least_noise=form.cells.rounding_variance,
        noise_scale=float(moments.noise_variance + excess),
        widening=1.0 if form.wishes.sigma else widening(max(round(problem.df) - len(parameters), 1)),
    )


def likely_trends(regression: Ridges) -> tuple[Trends, Array]:
    """Those that hold nearly all of the posterior, and their chances."""
    chances = softmax(regression.log_joint)
    likely = np.flatnonzero(chances > chances.max() / 100)
    return regression.trends.take(likely), chances[likely] / chances[likely].sum()


def _breaks(knots: Knots) -> Array:
    """The knots, their midpoints, and places at growing distances from them in every wide gap and beyond the ends."""
    places = knots.places
    distances = knots.shortest_length / 2 * (1.4 ** np.arange(1, 80) - 1) / 0.4
    half_gaps = np.r_[2 * _FARTHEST, np.diff(places) / 2, 2 * _FARTHEST][:, None]
    before = (places[:, None] - distances)[distances < half_gaps[:-1]]
    after = (places[:, None] + distances)[distances < half_gaps[1:]]
    breaks = np.sort(np.r_[places, (places[1:] + places[:-1]) / 2, before, after])
    return breaks[np.diff(breaks, prepend=-np.inf) > 1e-13]


def _pieces(breaks: Array, values: Array) -> Array:
    """Cubics with falling powers, through `values` at the nodes of each piece."""
    at_nodes = values[np.arange(4)[:, None] + 3 * np.arange(len(breaks) - 1)]
    scales = np.diff(breaks) ** np.arange(3, -1, -1)[:, None]
    pieces = np.tensordot(np.linalg.inv(np.vander(_NODES)), at_nodes, 1)
    return np.ascontiguousarray((pieces.T / scales.T).T)


class _Kriging(NamedTuple):
    """A row for each place: the weights of the line's two coordinates, and what that line leaves of a trend.

    Of a trend with variance 1, that remainder has this `variance`, and this `covariance` with each term.
    """

    line: Array
    covariance: Array
    variance: Array


def _kriging(basis: Basis, kernel: int, places: Array) -> _Kriging:
    knots, variances = basis.knots, basis.variances[kernel]
    line = np.vander(places, 2, increasing=True) @ np.linalg.inv(basis.line)
    with_coordinates = knots.kernels[kernel](places, knots.places) @ basis.from_knots.T
    of_line = basis.from_knots[:2] @ knots.correlations[kernel] @ basis.from_knots.T
    covariance = (with_coordinates[:, 2:] - line @ of_line[:, 2:]) @ basis.rotations[kernel]
    if basis.most_terms is None:
        return _Kriging(
            line, covariance, 1 + np.sum(line * (line @ of_line[:, :2] - 2 * with_coordinates[:, :2]), axis=1)
        )
    used = variances > 1e-14 * variances[0]
    return _Kriging(line, np.where(used, covariance, 0), covariance[:, used] ** 2 @ (1 / variances[used]))


class _Moments(NamedTuple):
    """Of line + trend at some places, and of the coefficients. `cross` is the covariance between the two."""

    trend: Array
    variance: Array
    coefficients: Array
    covariance: Array
    cross: Array
    noise_variance: Array


def _moments(regression: Ridges, chances: Array, kriging: dict[int, _Kriging]) -> _Moments:
    """Averaged over the regression's trends."""
    cases = [
        _moments_given(regression, index, kriging[kernel]) for index, kernel in enumerate(regression.trends.kernel)
    ]
    stacked = _Moments(*map(np.array, zip(*cases)))
    mean = _Moments(*(np.tensordot(chances, field, 1) for field in stacked))
    trend_moves, coefficient_moves = stacked.trend - mean.trend, stacked.coefficients - mean.coefficients
    return mean._replace(
        variance=mean.variance + chances @ trend_moves**2,
        covariance=mean.covariance + coefficient_moves.T * chances @ coefficient_moves,
        cross=mean.cross + trend_moves.T * chances @ coefficient_moves,
    )


def _moments_given(regression: Ridges, trend: int, kriging: _Kriging) -> _Moments:
    kernel, strength, removed, _ = (field[trend] for field in regression.trends)
    coefficients, covariance, noise_variance = regression.posterior(trend)
    columns, gains = regression.with_response, strength * removed
    smoothed = kriging.line @ columns.line.T + kriging.covariance @ (gains * columns.terms[kernel]).T
    of_atoms, of_y = smoothed[:, :-1], smoothed[:, -1]
    cross = -of_atoms @ covariance
    unexplained = strength * np.maximum(kriging.variance - kriging.covariance**2 @ gains, 0)
    variance = np.sum(kriging.line**2, axis=1) + unexplained - np.sum(cross * of_atoms, axis=1)
    return _Moments(
        of_y - of_atoms @ coefficients,
        noise_variance * variance,
        coefficients,
        noise_variance * covariance,
        noise_variance * cross,
        np.array(noise_variance),
    )
