"""Johnstone and Silverman's spike and Laplace slab."""

import math
from typing import Annotated, Literal

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.validation import Array, Range

_CERTAIN = 30.0  # Past this many standard deviations the spike has probability below 10⁻¹⁹⁰.


@estimator()
def spike_and_slab(
    y: Array,
    noise_var: NoiseVar,
    *,
    rate: Annotated[float, Range(1e-3, 20)] = 0.5,
    summary: Literal["mean", "median"] = "mean",
    unit: Literal["own", "common"] | None = None,
) -> Estimate:
    """The posterior mean or median under θᵢ/uᵢ ~ (1 − w)·δ₀ + w·Laplace(rate).

    uᵢ is the coordinate's `own` √λᵢ, the default for the mean, or their `common` average, the default for the median.
    w maximises the marginal likelihood on [0, 1], and is the result's `slab_weight`. `variance` is the posterior
    mean of the squared error.
    """
    from scipy.special import erfcx, log_ndtr, ndtri_exp

    noise_sd = np.sqrt(noise_var)
    if isinstance(noise_var, np.ndarray) and (unit == "common" or (unit is None and summary == "median")):
        rate = rate * noise_sd / noise_sd.mean()
    size = np.abs(y) / noise_sd
    clipped = np.minimum(size, rate + _CERTAIN)
    same_side, other_side = erfcx((rate - clipped) * math.sqrt(0.5)), erfcx((rate + clipped) * math.sqrt(0.5))
    both_sides = same_side + other_side
    bayes_factor = rate * math.sqrt(math.pi / 8) * both_sides
    slab_weight = _most_likely_weight(bayes_factor)
    odds = slab_weight[:, None] * bayes_factor
    in_slab = odds / (odds + (1 - slab_weight[:, None]))
    pull = rate * (same_side - other_side) / both_sides
    slab_mean = size - pull
    point = in_slab * slab_mean
    if summary == "median":
        # On y's side of 0, which has probability `beyond`, the posterior is a truncated N(size − rate, 1).
        beyond = in_slab * same_side / both_sides
        kept = beyond > 0.5
        peak = (size - rate)[kept]
        point = np.zeros(y.shape)
        point[kept] = np.maximum(peak - ndtri_exp(log_ndtr(peak) - np.log(2 * beyond[kept])), 0)

    def variance() -> Array:
        slab_var = np.maximum(1 + rate**2 * (1 - 1 / bayes_factor) - pull**2, 0)
        return (in_slab * (slab_var + (1 - in_slab) * slab_mean**2) + (point - in_slab * slab_mean) ** 2) * noise_var

    return Estimate(
        np.copysign(point * noise_sd, y),
        variance,
        lambda: point / np.maximum(size, 5e-324),
        slab_weight=slab_weight,
    )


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
