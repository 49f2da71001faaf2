"""Linear regression, shrunk along the singular vectors of the design (Section 3, Corollary 30)."""

from functools import reduce
from typing import Any

import numpy as np

from simstudy.regression.base import ShrinkageRegressor
from simstudy.regression.posterior import RatioPrior
from simstudy.regression.shrinkage import LeastSquares, Rule, ShrunkFit, shrink
from simstudy.regression.ties import groups_of_rows, log_odds_of_rows
from simstudy.validation import Array

_EPSILON = np.finfo(np.float64).eps
_WORST_GRAM_CONDITION = 1e7  # The Gram matrix then still gives nine digits.
_PRIOR = RatioPrior((0.96, 0.02, 0.02), powers={1: 0.02, 2: 0.88, 3: 0.05, 4: 0.05}, weakest=-1.5, strongest=4)
_NOISY = _PRIOR._replace(shares=(1.0,), strongest=0)  # It doubts that data are nearly free of noise.


class SpectralRegressor(ShrinkageRegressor):
    """Linear regression that learns how much of each principal component to keep, with nothing to tune.

    Parameters
    ----------
    rule : {"bayes", "isotonic", "deaton", "none"}
        "bayes" integrates over the weights and σ. "isotonic" and "deaton" are the paper's rules, which plug them in.
        "none" is least squares.
    fit_intercept : bool
        Add an unpenalised intercept.
    standardize : bool
        Scale columns to equal length first, so that their units do not matter.
    sigma : float, optional
        The noise standard deviation of a row of weight 1, if known.

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (predictors,)
        The estimates, in the units of the data, and their errors: `coef_` ± 1.96·`coef_std_` is a 95% interval.
        Under "none", `coef_std_` is thus the usual standard error times Student's quantile over 1.96.
    intercept_, intercept_std_ : float
        The same for the intercept.
    singular_values_, canonical_coef_, weights_ : ndarray of shape (rank_,)
        d, Uᵀy, and the kept fraction of each.
    sigma_, effective_df_ : float
        The noise sd of a row of weight 1, and the sum of the kept fractions with the intercept's.
    rank_ : int
        The number of singular values.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 3))
    >>> model = SpectralRegressor().fit(X, X @ [2, 1, -1] + rng.standard_normal(200))
    >>> model.coef_.round()
    array([ 2.,  1., -1.])
    """

    def __init__(
        self, *, rule: Rule = "bayes", fit_intercept: bool = True, standardize: bool = True, sigma: float | None = None
    ) -> None:
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.sigma = sigma

    def _fit(self, X: Array, y: Array, weights: Array) -> None:
        centred = bool(self.fit_intercept)
        given, response, weights, sigma = self._sample(X, y, weights, centred)
        self._x_mean = weights @ given / len(given) if centred else np.zeros(given.shape[1])
        design, roots = given - self._x_mean, np.sqrt(weights)
        if np.any(weights != 1):
            design *= roots[:, None]
        self._scale, rounding = self._column_scales(design, roots, _precision(given))
        scale = self._scale
        design *= scale
        d, factors, z = _decomposed(design, roots * response, np.flatnonzero(scale), rounding, centred)
        # Row j of their product maps a centred and scaled observation to its coordinate along the j-th left singular
        # vector. For a wide design that product would take as long as the rest of the fit.
        self._factors = factors

        residuals = response - design @ reduce(np.matmul, factors, z) / roots
        z = np.pad(z, (int(centred), 0))
        groups = groups_of_rows(given, scale)
        least_squares = LeastSquares(z, d, response, residuals, weights, groups, log_odds_of_rows(given, groups))
        shrinkage = shrink(least_squares, self.rule, _PRIOR, sigma)
        saturated = len(z) > groups.max() and len(z) * shrinkage.design_effect > 0.9 * len(response)
        if saturated and self.rule == "bayes" and not sigma:  # No residual is left to show σ.
            shrinkage = shrinkage.as_unsure_as(shrink(least_squares, self.rule, _NOISY, None))
        self._record(shrinkage, z)
        self.singular_values_, self.rank_ = d, len(d)
        self.coef_ = reduce(np.matmul, factors, self.weights_ * self.canonical_coef_) * scale
        self.intercept_ = self._y_mean - float(self._x_mean @ self.coef_)
        self._constant = np.full(int(centred), len(design) ** -0.5)
        self._unseen_variance = self._variance_outside_the_rows(z)

    def _variance_outside_the_rows(self, z: Array) -> float:
        """The data say nothing of β outside the span of their rows. It gets the spread of the lesser half inside."""
        d, posterior = self.singular_values_, self._posterior
        if not 0 < len(d) < np.count_nonzero(self._scale):
            return 0.0
        lesser = slice(len(d) // 2 - len(d), None)
        energy = (posterior.weights * z) ** 2 + posterior.variance + np.sum(posterior.shared**2, axis=0)
        return float(energy[lesser].sum() / np.sum(d[lesser] ** 2))

    def _record(self, shrinkage: ShrunkFit, z: Array) -> None:
        """`z` starts with the constant's coordinate, if there is one."""
        self._posterior = posterior = shrinkage.posterior
        self._noise_var = posterior.noise_var / shrinkage.design_effect
        first = 1 if self.fit_intercept else 0
        self.weights_, self.canonical_coef_ = posterior.weights[first:], self._y_unit * z[first:]
        self.sigma_ = self._sigma_unit * posterior.sigma / shrinkage.design_effect**0.5
        self.effective_df_ = float(posterior.weights.sum())

    def _column_scales(self, centred: Array, roots: Array, precision: Array) -> tuple[Array, Array]:
        """What multiplies each column, 0 for a constant one; and the length of its rounding errors after that."""
        with np.errstate(over="ignore", under="ignore"):
            lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
        for j in np.flatnonzero((lengths < 1e-140) | (lengths > 1e140)):
            lengths[j] = np.hypot.reduce(centred[:, j])
        offsets = np.abs(self._x_mean) * np.sqrt(len(centred))
        for j in np.flatnonzero(lengths < 1e-8 * offsets):  # Here the mean's own rounding error matters.
            centred[:, j] -= roots * (correction := roots @ centred[:, j] / len(roots))
            self._x_mean[j] += correction
            lengths[j] = np.hypot.reduce(centred[:, j])
        rounding = precision * (offsets + lengths)
        varying = lengths > 4 * rounding
        scale = np.divide(1.0, lengths if self.standardize else 1.0, out=np.zeros(len(lengths)), where=varying)
        return scale, rounding * scale

    def _mean(self, X: Array) -> Array:
        return self._y_mean + (X - self._x_mean) @ self.coef_

    def _variance(self, X: Array) -> Array:
        scaled = X - self._x_mean
        scaled *= self._scale
        lengths = np.einsum("ij,ij->i", scaled, scaled) if self._unseen_variance else None
        coordinates = reduce(np.matmul, [factor.T for factor in self._factors[::-1]], scaled)
        return self._contrast_variance(coordinates, lengths) + self._posterior.noise_var * np.sum(self._constant**2)

    def _new_noise_variance(self, X: Array) -> float:
        return self._noise_var

    def _contrast_variance(self, coordinates: Array, squared_lengths: Array | None) -> Array:
        """Of cᵀβ, for each c given by its coordinates and by its squared length in scaled columns."""
        variance = self._posterior.variance_of(coordinates)
        if squared_lengths is None:
            return variance
        unseen = squared_lengths - coordinates**2 @ self.singular_values_**2
        return variance + self._unseen_variance * np.maximum(unseen, 0)

    @property
    def coef_std_(self) -> Array:
        """The prior takes all coefficients to be alike, and shrinks a lone one too far. So its pull counts as error."""
        scale = np.where(self._scale > 0, self._scale, 1)
        directions, kept = np.where(self._scale > 0, reduce(np.matmul, self._factors), 0).T, self.weights_
        pull = directions @ ((1 - kept) * np.minimum(1, 3 * kept) * self.canonical_coef_ / self._y_unit)
        return self._y_unit * scale * np.sqrt(self._contrast_variance(directions, self._scale / scale) + pull**2)

    @property
    def intercept_std_(self) -> float:
        return self._y_unit * float(self._variance(np.zeros((1, len(self._scale))))[0]) ** 0.5


def _precision(X: Array) -> Array:
    """The relative rounding error of each column. Its values show single precision even after a cast to double."""
    some = X[:: 1 + len(X) // 64]
    with np.errstate(over="ignore"):
        single = np.all(some.astype(np.float32) == some, axis=0)
    counts = np.all((some == np.rint(some)) & (np.abs(some) < 2**24), axis=0)
    return np.where(single & ~counts, np.finfo(np.float32).eps, _EPSILON)


def _decomposed(
    design: Array, y: Array, varying: Array, rounding: Array, centred: bool
) -> tuple[Array, list[Array], Array]:
    """d, factors of D⁻¹Vᵀ, and Uᵀy. `rounding` is the length of each column's rounding errors."""
    tolerance = max(design.shape) * _EPSILON
    d, factors, z = _by_gram(design, varying, y, tolerance, centred) or _by_svd(design, y, tolerance, centred)
    if len(d) and rounding.max() > d[-1] / 2:  # Some directions may then be rounding error alone.
        real = reduce(np.matmul, factors) ** 2 @ rounding**2 < 0.25
        d, factors[0], z = d[real], factors[0][real], z[real]
    return d, factors, z


def _by_gram(
    design: Array, varying: Array, y: Array, tolerance: float, centred: bool
) -> tuple[Array, list[Array], Array] | None:
    """d, factors of D⁻¹Vᵀ, and Uᵀy by the smaller Gram matrix. None if its squared condition number loses too much."""
    n, p = design.shape
    if not len(varying):
        return None
    wide = len(varying) >= n
    if wide:
        values, vectors = np.linalg.eigh(design @ design.T)
        if centred:  # That takes one dimension away.
            values, vectors = values[1:], vectors[:, 1:]
    else:
        values, vectors = np.linalg.eigh((design.T @ design)[np.ix_(varying, varying)])
    clear = values * _WORST_GRAM_CONDITION > values[-1]
    if not clear.all():
        # Duplicated and dummy columns give exact zeros, which the design itself can confirm.
        if wide or np.linalg.norm(design @ _spread(vectors.T[~clear], varying, p).T) > tolerance * values[-1] ** 0.5:
            return None
        values, vectors = values[clear], vectors[:, clear]
    d, vectors = np.sqrt(values[::-1]), vectors.T[::-1].copy()
    if wide:
        return d, [vectors / d[:, None] ** 2, design], vectors @ y
    directions = _spread(vectors / d[:, None], varying, p)
    return d, [directions], directions @ (y @ design)


def _spread(rows: Array, columns: Array, width: int) -> Array:
    whole = np.zeros((len(rows), width))
    whole[:, columns] = rows
    return whole


def _by_svd(design: Array, y: Array, tolerance: float, centred: bool) -> tuple[Array, list[Array], Array]:
    n, p = design.shape
    if n > 2 * p:  # The triangle of a QR factorisation holds all that is needed, and U is never formed.
        triangle: Any = np.linalg.qr(np.column_stack([design, y]), mode="r")
        design, y = triangle[:, :-1], triangle[:, -1]
    left, d, right = np.linalg.svd(design, full_matrices=False)
    rank = min(n - 1 if centred else n, int(np.sum(d > d[0] * tolerance)))
    return d[:rank], [right[:rank] / d[:rank, None]], y @ left[:, :rank]
