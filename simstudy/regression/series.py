"""Smoothing on one predictor by an ordered, shrunk orthogonal series (Section 2.6)."""

from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.blas import one_blas_thread
from simstudy.checks import Array, InputError, Natural, checked
from simstudy.regression.base import Sample, ShrinkageRegressor
from simstudy.regression.bases import Polynomials
from simstudy.regression.noise import NoiseProfile, noise_profile
from simstudy.regression.shrinkage import SHARING, LeastSquares, Rule, Shrinkage, group_means, shrink
from simstudy.regression.spline import SMOOTH, Curve, Splines, knots_among, starts_of_ties

Basis = Literal["spline", "cosine", "polynomial"]
_USUAL_TERMS = {"spline": 399, "cosine": 256, "polynomial": 64}
_MOST_TERMS = 2000
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Polynomials times distinct values of x.
_ADAPTATIONS = 3
_CLEAR_GAIN = 2.0  # In log marginal likelihood, for a freer fit to replace a plain one.
_UNSEEN_STEPS = 8  # The least noise variance is as if so many rows were off by one step of y.
_STIFF = SMOOTH._replace(shares=(1.0,), powers={2: 0.5, 3: 0.25, 4: 0.25})
_EXACT = 1e-12  # A σ below this is rounding error.


class _Fit(NamedTuple):
    sample: Sample
    series: Splines | Polynomials
    shrinkage: Shrinkage
    curve: Curve

    @property
    def weights(self) -> Array:
        return self.shrinkage.posterior.weights

    @property
    def log_evidence(self) -> float:
        return self.shrinkage.posterior.log_evidence


class SeriesRegressor(ShrinkageRegressor):
    """A smoother for one predictor, with nothing to tune.

    Parameters
    ----------
    basis : "spline", "cosine" or "polynomial". Each is made orthonormal over the observations.
    rule : "bayes" integrates over the weights and σ. "isotonic" and "deaton" are the paper's rules, which
        plug them in. "none" is least squares, and needs a `degree`.
    degree : the number of terms after the constant; for splines, at most that many.
    sigma : the noise standard deviation of a row of weight 1, if known.
    heteroscedastic : let the noise level change along x, where the data show that it does.
        It applies to the rule "bayes" when σ is unknown.

    Attributes
    ----------
    intercept_, coef_, coef_std_ : the mean of y, and the posterior mean and sd of each orthonormal term.
    canonical_coef_, weights_ : the least-squares coefficients, and the kept fraction of each.
    axis_ : "x" or "rank", the scale on which the series runs.
    heteroscedastic_ : whether the noise level was found to change. `sigma_` is then its root mean square.
    sigma_, effective_df_, rss_
    """

    def __init__(
        self,
        basis: Basis = "spline",
        *,
        rule: Rule = "bayes",
        degree: int | None = None,
        sigma: float | None = None,
        heteroscedastic: bool = True,
    ) -> None:
        self.basis = basis
        self.rule = rule
        self.degree = degree
        self.sigma = sigma
        self.heteroscedastic = heteroscedastic

    @one_blas_thread()  # On these small matrices, NumPy's and SciPy's threads only get in each other's way.
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Row i has noise variance σ²/sample_weight[i]."""
        checked("basis", self.basis, Basis)
        if self.rule == "none" and self.degree is None:
            raise InputError('rule="none" needs a degree: with every term, least squares interpolates the noise')
        design, response, weights, sigma = self._prepare(X, y, sample_weight)
        if design.shape[1] != 1:
            raise InputError(f"SeriesRegressor takes one predictor, and X has {design.shape[1]}; use SpectralRegressor")
        low, high = float(design.min()) / 2, float(design.max()) / 2
        width = (high - low) or np.inf
        # NumPy takes arrays sooner than floats, which counts in a short prediction.
        self._x_map = tuple(map(np.array, (0.5, low, -1e50 * width, 1e50 * width, width)))
        order = np.argsort(x := self._on_unit_interval(design))
        x, response, weights = x[order], response[order], weights[order]
        sample, groups = Sample(x, response, weights, sigma), _groups_of_ties(x)
        self._terms, self._knots = self._terms_and_knots(x)

        # Runs of equal counts look free of noise. Yet the next could differ by a step, and a lone one is no peak.
        values, counts = np.unique(response, return_counts=True)
        self._least_noise = _UNSEEN_STEPS / len(x) * np.diff(values).min(initial=2) ** 2
        self._prior = _STIFF if counts.max() > max(len(x) / 3, 5) else SMOOTH
        fit = self._search(sample, groups)
        if self._prior is SMOOTH and self.rule == "bayes" and _thrown_by_outlier(fit.curve, self._knots, x, response):
            self._prior = _STIFF
            fit = self._search(sample, groups)

        self._record(fit.shrinkage, fit.series.z)
        self._curve, self.axis_, self.heteroscedastic_ = fit.curve, fit.series.axis, self._noise is not None
        self.intercept_ = self._y_mean + self._y_unit * np.average(response, weights=fit.sample.weights)
        self.coef_ = self.weights_ * self.canonical_coef_
        self.coef_std_ = self._y_unit * np.sqrt(self._posterior.variance_of(np.eye(len(fit.series.z))))[1:]
        fitted = fit.series.fitted if self.rule == "none" else fit.curve.mean(x)
        self.rss_ = float(weights @ (response - fitted) ** 2) * self._sigma_unit * self._sigma_unit
        return self

    def noise_std(self, X: ArrayLike) -> Array:
        """The noise standard deviation at each x, for a row of weight 1."""
        x = self._on_unit_interval(self._new_rows(X))
        return self.sigma_ * np.sqrt(self._noise(x) if self._noise else np.ones(len(x)))

    def _search(self, sample: Sample, groups: Array) -> _Fit:
        self._noise: NoiseProfile | None = None
        fit = first = self._fit_once(sample, groups)
        # Noise and curvature can pass for each other. So the noise comes first, and again once the curve is freer.
        fit = self._follow_noise(fit, sample, groups)
        for _ in range(_ADAPTATIONS if self.rule == "bayes" else 0):
            if not isinstance(fit.series, Splines) or fit.weights.sum() < 4 or fit.shrinkage.posterior.sigma < _EXACT:
                break
            trial = self._fit_once(fit.sample, groups, fit.series.local_intensity(fit.weights))
            if trial.log_evidence < fit.log_evidence + _CLEAR_GAIN:
                break
            fit = trial
        if fit is not first:
            fit = self._follow_noise(fit, sample, groups)
        return fit

    def _follow_noise(self, fit: _Fit, sample: Sample, groups: Array) -> _Fit:
        if not self.heteroscedastic or self.rule != "bayes" or sample.sigma or fit.shrinkage.posterior.sigma < _EXACT:
            return fit
        x, (posterior, design_effect) = sample.X, fit.shrinkage
        residuals, share = sample.y - fit.curve.mean(x), np.ones(len(x))
        if design_effect**2 > len(x) / (groups[-1] + 1):  # Tied rows are then more like one row than like many.
            residuals, share = group_means(residuals, sample.weights, groups), 1 / np.bincount(groups)[groups]
        df = np.maximum(share - fit.curve.variance(x) * fit.sample.weights / posterior.noise_var, 0.1 * share)
        squares = sample.weights * share * residuals**2
        earlier, self._noise = self._noise, noise_profile(x, squares, df, groups, self._least_noise)
        if self._noise:
            sample = sample._replace(weights=sample.weights / self._noise(x), sigma=self._noise.sigma)
        intensity = fit.series.intensity[1:-1] if isinstance(fit.series, Splines) else 1.0
        return self._fit_once(sample, groups, intensity) if self._noise or earlier else fit

    def _fit_once(self, sample: Sample, groups: Array, intensity: Array | float = 1.0) -> _Fit:
        _, y, weights, sigma = sample
        fits, sharing = [], _log_odds_of_shared_errors(sample, groups)
        for series in self._candidates(sample, intensity):
            least_squares = LeastSquares(series.z, series.d, y, y - series.fitted, weights, groups, sharing)
            shrinkage = shrink(least_squares, self.rule, self._prior, sigma)
            fits.append(_Fit(sample, series, shrinkage, series.curve(shrinkage.posterior)))
        return fits[-1] if fits[-1].log_evidence > fits[0].log_evidence + _CLEAR_GAIN else fits[0]

    def _candidates(self, sample: Sample, intensity: Array | float) -> list[Splines | Polynomials]:
        x, y, weights, _ = sample
        if len(self._knots):
            return [Splines(x, y, weights, self._knots, intensity)]
        axes = ("x", "rank") if self.rule != "none" and self._terms > 1 else ("x",)
        cosine, bounded = self.basis == "cosine", self.degree is None
        return [Polynomials(x, y, weights, cosine, axis, self._terms, bounded) for axis in axes]

    def _terms_and_knots(self, x: Array) -> tuple[int, Array]:
        """Only splines have knots."""
        apart = x[starts_of_ties(x)]
        distinct, spline = 1 + int(np.count_nonzero(np.diff(x))), self.basis == "spline"
        degree = checked("degree", self.degree, Natural | None)
        most = min(distinct - 1, _MOST_TERMS, _MOST_TERMS if spline else _MOST_STORAGE // distinct)
        if degree is not None and degree > most:
            raise InputError(f"degree={degree} is not allowed: with {distinct} distinct x it can be at most {most}")
        terms = min(len(apart) - 1, _USUAL_TERMS[self.basis]) if degree is None else degree
        if spline and terms:
            return terms, knots_among(apart, x, terms + 1)
        return min(terms, _USUAL_STORAGE // distinct) if degree is None else terms, np.empty(0)

    def _on_unit_interval(self, X: Array) -> Array:
        """Halving first, and stopping 10⁵⁰ ranges away, keeps every step finite."""
        half, low, least, most, width = self._x_map
        return np.minimum(np.maximum(X[:, 0] * half - low, least), most) / width

    def _mean(self, X: Array) -> Array:
        return self._y_mean + self._y_unit * self._curve.mean(self._on_unit_interval(X))

    def _variance(self, X: Array) -> Array:
        return np.maximum(self._curve.variance(self._on_unit_interval(X)), 0)

    def _relative_noise(self, X: Array) -> Array | float:
        return self._noise(self._on_unit_interval(X), doubt=0.5) if self._noise else 1.0


def _thrown_by_outlier(curve: Curve, knots: Array, x: Array, y: Array) -> bool:
    """One y stands far from the rest. Beside a close x it has passed for a slope that takes the curve beyond all y."""
    lone = int(np.argmax(np.abs(y - y.mean())))
    if np.ptp(np.delete(y, lone)) > np.ptp(y) / 2 or np.abs(np.delete(x, lone) - x[lone]).min() > 1 / len(x):
        return False
    between = curve.mean((knots[1:] + knots[:-1]) / 2)
    return bool(np.any(np.abs(between - between.clip(y.min(), y.max())) > np.ptp(y) / 4))


def _groups_of_ties(x: Array) -> Array:
    """A number for each of the rising x. Where most ties are exact, near ones are chance, and would dilute them."""
    exact, near = np.r_[True, x[1:] > x[:-1]], starts_of_ties(x)
    return np.cumsum(exact if 2 * np.sum(~exact) > np.sum(~near) else near) - 1


def _log_odds_of_shared_errors(sample: Sample, groups: Array) -> float:
    """Shared errors would set most groups off from their neighbours. Sharp peaks set off only a few."""
    x, y, weights, _ = sample
    if not 2 < groups[-1] + 1 < len(y):
        return -np.inf
    totals = np.bincount(groups, weights)
    means = np.bincount(groups, weights * y) / totals
    within = weights @ (y - means[groups]) ** 2 / (len(y) - len(means))
    offsets = np.diff(means, 2) ** 2 / np.convolve(1 / totals, [1, 4, 1], "valid")
    if np.median(offsets) <= within:  # Twice the median for sound ties.
        return -np.inf
    # Planned replicates come at steps that are even, or grow evenly. Ties at haphazard x are more often repeats.
    steps = np.diff(x[np.diff(groups, prepend=-1) > 0])
    haphazard = 5 < len(steps) < len(x) / 1.5 and np.abs(np.diff(np.log(steps), 2)).mean() > 1
    return SHARING + 5 * haphazard
