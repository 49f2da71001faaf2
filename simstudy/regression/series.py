"""A smooth curve in one predictor, as a scikit-learn estimator."""

import numpy as np
from numpy.typing import ArrayLike

from simstudy._numerics.blas import one_blas_thread
from simstudy.regression.base import Sample, ShrinkageRegressor
from simstudy.regression.description import Description, FittedCurve
from simstudy.regression.orthogonal.bases import Basis, most_degree
from simstudy.regression.orthogonal.fitting import fit_series
from simstudy.regression.shrinkage import Rule
from simstudy.regression.smoother.cells import cells_of, one_copy
from simstudy.regression.smoother.choice import smooth
from simstudy.regression.smoother.forms import Wishes
from simstudy.regression.smoother.links import log_link_for
from simstudy.validation import Array, InputError, Natural, checked


class SeriesRegressor(ShrinkageRegressor):
    """A smoother for one predictor, with nothing to tune.

    By default it fits g(E y) = line + trend + features, where the features are seasons, steps, bumps and the like.
    One marginal likelihood chooses them, the link g, the trend's smoothness and how the noise changes along x.
    Any other `basis` or `rule` fits the paper's ordered series (Section 2.6).

    Parameters
    ----------
    basis : {"spline", "cosine", "polynomial"}
        Each is made orthonormal over the observations.
    rule : {"bayes", "isotonic", "deaton", "none"}
        "bayes" integrates over the weights and σ. "isotonic" and "deaton" are the paper's rules, which plug them in.
        "none" is least squares, and needs a `degree`.
    degree : int, optional
        The number of terms after the constant; for splines, at most that many. Seasons are then the only features.
    sigma : float, optional
        The noise standard deviation of a row of weight 1, if known.
    heteroscedastic : bool
        Let the noise level change along x, where the data show that it does. It needs "bayes" and an unknown σ.
    seasonal : bool
        Add sine waves to a spline, where the data show them. It needs "bayes".

    Attributes
    ----------
    intercept_ : float
        The mean of y.
    coef_, coef_std_ : ndarray of shape (terms,)
        The estimate of each orthonormal term, and its error: `coef_` ± 1.96·`coef_std_` is a 95% interval.
        They describe the line and the trend, without features.
    canonical_coef_, weights_ : ndarray of shape (terms,)
        The least-squares coefficients, and the kept fraction of each.
    axis_ : {"x", "log x", "rank"}
        The scale on which the curve runs.
    link_ : {"identity", "log"}
        Under "log", `intercept_` and the coefficients describe the logarithm of the curve.
    heteroscedastic_ : bool
        Whether the noise level was found to change. `sigma_` is then its root mean square.
    periods_ : ndarray
        Those of the sine waves, longest first and in the unit of x.
    jumps_ : ndarray
        Where the curve jumps or its season changes, each midway between two neighbouring x.
    sigma_, effective_df_, rss_ : float
        The noise sd of a row of weight 1, the fit's degrees of freedom, and its residual sum of squares.

    Examples
    --------
    >>> x = np.arange(60.0)
    >>> y = np.random.default_rng(0).normal(3 * np.sin(2 * np.pi * x / 12) + 10 * (x > 40))
    >>> model = SeriesRegressor().fit(x[:, None], y)
    >>> model.periods_.round(), model.jumps_
    (array([12.]), array([40.5]))
    """

    def __init__(
        self,
        basis: Basis = "spline",
        *,
        rule: Rule = "bayes",
        degree: int | None = None,
        sigma: float | None = None,
        heteroscedastic: bool = True,
        seasonal: bool = True,
    ) -> None:
        self.basis = basis
        self.rule = rule
        self.degree = degree
        self.sigma = sigma
        self.heteroscedastic = heteroscedastic
        self.seasonal = seasonal

    @one_blas_thread()  # On these small matrices, NumPy's and SciPy's threads only get in each other's way.
    def _fit(self, X: Array, y: Array, weights: Array) -> None:
        checked("basis", self.basis, Basis)
        degree = checked("degree", self.degree, Natural | None)
        if self.rule == "none" and degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        if X.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {X.shape[1]}; use SpectralRegressor")

        is_default = self.basis == "spline" and self.rule == "bayes" and degree != 0
        rows = one_copy(X[:, 0], y, weights) if is_default else np.arange(len(y))
        sample = self._sample(X[rows], y[rows], weights[rows])
        order = np.argsort(sample.X[:, 0])
        sample = Sample(sample.X[order, 0], sample.y[order], sample.weights[order], sample.sigma)
        distinct = 1 + int(np.count_nonzero(sample.X[1:] > sample.X[:-1]))
        if degree is not None and degree > (most := most_degree(self.basis, distinct)):
            raise InputError(f"degree={degree} is not allowed: with {distinct} distinct x it can be at most {most}")

        self._curve, description = self._curve_through(sample, degree, is_default)
        self._record(description)
        fitted = self._curve.mean(sample.X) if description.at_rows is None else description.at_rows
        copies = len(y) // len(rows)
        self.rss_ = copies * float(sample.weights @ (sample.y - fitted) ** 2) * self._sigma_unit * self._sigma_unit

    def _curve_through(self, sample: Sample, degree: int | None, is_default: bool) -> tuple[FittedCurve, Description]:
        x, y, weights, sigma = sample
        if is_default and np.ptp(y) > 0 and len((cells := cells_of(x, y, weights)).x) > 2:
            link = log_link_for(y, weights, zero=-self._y_mean / self._y_unit)
            return smooth(cells, Wishes(sigma, degree, self.heteroscedastic, self.seasonal), link)
        return fit_series(sample, self.basis, self.rule, degree, self.heteroscedastic)

    def _record(self, description: Description) -> None:
        self.link_ = description.link
        if self.link_ == "log":
            unit, self.intercept_ = 1.0, description.constant + np.log(self._y_unit)
        else:
            unit, self.intercept_ = self._y_unit, self._y_mean + self._y_unit * description.constant
        self.canonical_coef_, self.weights_ = unit * description.coordinates, description.kept
        self.coef_, self.coef_std_ = self.weights_ * self.canonical_coef_, unit * description.sd
        self.sigma_, self.effective_df_ = self._sigma_unit * description.sigma, description.effective_df
        self.axis_, self.heteroscedastic_ = description.axis, description.heteroscedastic
        self.periods_, self.jumps_ = description.periods, description.jumps

    def noise_std(self, X: ArrayLike) -> Array:
        """The noise standard deviation of a row of weight 1.

        Parameters
        ----------
        X : array-like of shape (rows, 1)
            Where to give it.

        Returns
        -------
        ndarray of shape (rows,)
        """
        x = self._new_rows(X)[:, 0]
        return self._sigma_unit * np.sqrt(self._curve.noise_variance(x))

    def _mean(self, X: Array) -> Array:
        return self._y_mean + self._y_unit * self._curve.mean(X[:, 0])

    def _variance(self, X: Array) -> Array:
        return self._curve.variance(X[:, 0])

    def _new_noise_variance(self, X: Array) -> Array:
        return self._curve.new_noise_variance(X[:, 0])
