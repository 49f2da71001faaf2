"""Johnstone and Silverman's spike and Laplace slab."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.exact_marginals import ExactMarginals, of_columns
from simstudy.estimators.marginals import Interval, Summary
from simstudy.validation import Array, Range

_CERTAIN = 30.0  # Past this many standard deviations the spike has probability below 10⁻¹⁹⁰.
_RATES = (0.04, 3.0)  # The range that `mmle` searches, which is EbayesThresh's.
_RATE_GRID = 9
_RATE_TOLERANCE = 1e-6  # Of log rate.


@estimator()
def spike_and_slab(
    y: Array,
    noise_var: NoiseVar,
    *,
    rate: Literal["mmle"] | Annotated[float, Range(1e-3, 20)] = 0.5,
    summary: Literal["mean", "median"] = "mean",
    unit: Literal["own", "common"] | None = None,
) -> Estimate:
    """The posterior mean or median under θᵢ/uᵢ ~ (1 − w)·δ₀ + w·Laplace(rate).

    This is Johnstone and Silverman's rule.
    uᵢ is the coordinate's `own` √λᵢ, the default for the mean, or their `common` average, the default for the median.
    w maximises the marginal likelihood on [0, 1], and is the result's `slab_weight`. `variance` is the posterior
    mean of the squared error.

    With `rate="mmle"`, w and the rate maximise it together, within the limits of R's EbayesThresh: the rate lies in
    [0.04, 3], and the median's threshold is at most √(2 log p). The result's `rate` is the rate used.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    rate : "mmle" or float
        The inverse of the slab's scale.
    summary : {"mean", "median"}
        Which summary of the posterior is the estimate.
    unit : {"own", "common"}, optional
        The unit uᵢ, which matters when the λᵢ differ. By default it is `own` for the mean and `common` for the median.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> spike_and_slab([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.6 , -2.7 ,  0.27,  0.63])
    """
    noise_sd = np.sqrt(noise_var)
    size = np.abs(y) / noise_sd
    on_theta = isinstance(noise_var, np.ndarray) and (unit == "common" or (unit is None and summary == "median"))
    if isinstance(rate, str):
        relative_sd = noise_sd / noise_sd.mean() if on_theta else np.ones(1)
        rates, slab_weight = _most_likely_rate(size, relative_sd)
        slab = _slab(size, rates[:, None] * relative_sd)
    else:
        rates = np.full(len(y), rate)
        slab = _slab(size, rate * noise_sd / noise_sd.mean() if on_theta else rate)
        slab_weight = _most_likely_weight(slab.bayes_factor)

    odds = slab_weight[:, None] * slab.bayes_factor
    in_slab = odds / (odds + (1 - slab_weight[:, None]))
    pull = slab.rate * (slab.same_side - slab.other_side) / slab.both_sides
    slab_mean = size - pull
    marginals = _SpikeSlabMarginals(y, noise_sd, slab, in_slab, summary == "median", at_once=2**16)
    point = _median(size, slab, in_slab) if summary == "median" else in_slab * slab_mean

    def variance() -> Array:
        slab_var = np.maximum(1 + slab.rate**2 * (1 - 1 / slab.bayes_factor) - pull**2, 0)
        return (in_slab * (slab_var + (1 - in_slab) * slab_mean**2) + (point - in_slab * slab_mean) ** 2) * noise_var

    return Estimate(
        np.copysign(point * noise_sd, y),
        variance,
        lambda: point / np.maximum(size, 5e-324),
        marginals=marginals,
        slab_weight=slab_weight,
        rate=rates,
    )


class _Slab(NamedTuple):
    """The slab's likelihood for unit noise: its parts on y's side of 0 and on the other, and its odds to the spike."""

    rate: float | Array
    same_side: Array
    other_side: Array
    both_sides: Array
    bayes_factor: Array


def _slab(size: Array, rate: float | Array) -> _Slab:
    from scipy.special import erfcx

    clipped = np.minimum(size, rate + _CERTAIN)
    same_side, other_side = erfcx((rate - clipped) * math.sqrt(0.5)), erfcx((rate + clipped) * math.sqrt(0.5))
    both_sides = same_side + other_side
    return _Slab(rate, same_side, other_side, both_sides, rate * math.sqrt(math.pi / 8) * both_sides)


def _median(size: Array, slab: _Slab, in_slab: Array) -> Array:
    """On y's side of 0, which has probability `beyond`, the posterior is a truncated N(size − rate, 1)."""
    from scipy.special import log_ndtr, ndtri_exp

    beyond = in_slab * slab.same_side / slab.both_sides
    kept = beyond > 0.5
    peak = (size - slab.rate)[kept]
    median = np.zeros(size.shape)
    median[kept] = np.maximum(peak - ndtri_exp(log_ndtr(peak) - np.log(2 * beyond[kept])), 0)
    return median


def _most_likely_rate(size: Array, relative_sd: Array) -> tuple[Array, Array]:
    """Each row's rate and slab weight: the best of a grid of rates, refined between its neighbours."""
    from scipy.optimize import minimize_scalar

    grid = np.linspace(math.log(_RATES[0]), math.log(_RATES[1]), _RATE_GRID)
    on_grid = np.array([_profile(size, math.exp(log_rate) * relative_sd)[0] for log_rate in grid])
    rates, weights = np.empty((2, len(size)))
    for row, best in enumerate(on_grid.argmax(axis=0)):
        refined = minimize_scalar(
            lambda log_rate, row=row: -_profile(size[row, None], math.exp(log_rate) * relative_sd)[0][0],
            bounds=(grid[max(best - 1, 0)], grid[min(best + 1, _RATE_GRID - 1)]),
            method="bounded",
            options={"xatol": _RATE_TOLERANCE},
        )
        rates[row] = math.exp(refined.x if -refined.fun > on_grid[best, row] else grid[best])
        weights[row] = _profile(size[row, None], rates[row] * relative_sd)[1][0]
    return rates, weights


def _profile(size: Array, rate: Array) -> tuple[Array, Array]:
    """For these rates, each row's highest log-likelihood up to a constant, and the slab weight that reaches it."""
    slab = _slab(size, rate)
    # The median is 0 until θ has even odds of y's sign. The least weight puts that point at √(2 log p).
    at_limit = _slab(np.array(math.sqrt(2 * math.log(size.shape[1]))), rate)
    excess = at_limit.bayes_factor * (at_limit.same_side - at_limit.other_side) / at_limit.both_sides
    weight = np.maximum(_most_likely_weight(slab.bayes_factor), 1 / (1 + excess.min()))
    log_likelihood = np.log1p(weight[:, None] * (slab.bayes_factor - 1)).sum(axis=1)
    # The spike's own log density, and where `_slab` clipped the size, the part of the Bayes factor that was lost.
    rest = np.where(size > rate + _CERTAIN, rate * (rate / 2 - size) - _CERTAIN**2 / 2, -(size**2) / 2)
    return log_likelihood + rest.sum(axis=1), weight


class _SplitNormal(NamedTuple):
    """Posteriors in units of `sd`: N(z − rate, 1) cut to θ > 0 with mass `positive`, its mirror image, and an atom."""

    z: Array
    rate: Array
    positive: Array
    negative: Array
    sd: Array

    def tails(self, x: Array) -> tuple[Array, Array]:
        return self._mirrored()._at_least(-x / self.sd), self._at_least(x / self.sd)

    def limits(self, tail: float) -> Interval:
        return 0.0 - self.sd * self._mirrored()._upper_limit(tail), self.sd * self._upper_limit(tail)

    def _mirrored(self) -> "_SplitNormal":
        return _SplitNormal(-self.z, self.rate, self.negative, self.positive, self.sd)

    def _at_least(self, x: Array) -> Array:
        from scipy.special import log_ndtr

        peak = np.where(x > 0, self.z, -self.z) - self.rate
        further_out = np.exp(log_ndtr(peak - np.abs(x)) - log_ndtr(peak))
        return np.where(x > 0, self.positive * further_out, 1 - self.negative * further_out)

    def _upper_limit(self, tail: float) -> Array:
        from scipy.special import log_ndtr, ndtri_exp

        limit = np.zeros(len(self.z))
        for sign, mass, further_out in (1, self.positive, tail), (-1, self.negative, 1 - tail):
            here = mass > further_out
            peak = (sign * self.z - self.rate)[here]
            limit[here] = sign * (peak - ndtri_exp(log_ndtr(peak) + np.log(further_out / mass[here])))
        return limit


@dataclass(frozen=True, eq=False)
class _SpikeSlabMarginals(ExactMarginals):
    noise_sd: float | Array
    slab: _Slab
    in_slab: Array
    thresholds: bool

    def laws(self, rows: Array, columns: Array) -> _SplitNormal:
        at, slab, sd = (rows, columns), self.slab, of_columns(self.noise_sd, columns)
        z, share = self.y[at] / sd, self.in_slab[at] / slab.both_sides[at]
        same, other = share * slab.same_side[at], share * slab.other_side[at]
        rate = np.broadcast_to(slab.rate, self.y.shape)[at]
        return _SplitNormal(z, rate, np.where(z > 0, same, other), np.where(z > 0, other, same), sd)

    def zero_outside(self, tail: float) -> Array:
        return self.in_slab * self.slab.same_side > (1 - tail) * self.slab.both_sides

    def select(self, fit: Summary, tail: float) -> Array:
        if self.thresholds:  # The median is itself a rule for selection.
            return fit.mean != 0
        return super().select(fit, tail)


@kernel
def _score(bayes_factor: Array, weight: float) -> tuple[float, float]:
    """The slope of the log-likelihood in the slab's weight, and minus its curvature."""
    slope = bend = 0.0
    for factor in bayes_factor:
        term = (factor - 1) / (1 + weight * (factor - 1))
        slope += term
        bend += term * term
    return slope, bend


@kernel
def _most_likely_weight(bayes_factor: Array) -> Array:
    weights = np.zeros(len(bayes_factor))
    for row in range(len(bayes_factor)):
        if _score(bayes_factor[row], 1.0)[0] >= 0:
            weights[row] = 1.0
        elif _score(bayes_factor[row], 0.0)[0] > 0:
            # The likelihood is concave. Newton's method runs on w·slope, which has no pole near 0.
            low, high, weight = 0.0, 1.0, 0.5
            for _ in range(200):
                slope, bend = _score(bayes_factor[row], weight)
                low, high = (weight, high) if slope > 0 else (low, weight)
                step = weight * slope / (weight * bend - slope)
                if abs(step) <= 1e-11 * weight or high - low <= 1e-13 * high:
                    break
                weight = weight + step if low < weight + step < high else (low + high) / 2
            weights[row] = weight
    return weights
