"""From canonical coordinates to weights and a noise level."""

import math
from typing import Literal, NamedTuple

import numpy as np

from simstudy.checks import Array, InputError
from simstudy.estimators import deaton, isotonic_eb, isotonic_eb_unknown_sigma

Rule = Literal["isotonic", "deaton", "none"]


class Canonical(NamedTuple):
    """Coordinates z ~ N(θ, σ²I) in order of expected importance, and the sum of squares left over."""

    z: Array
    rss: float
    residual_df: int


class Shrinkage(NamedTuple):
    weights: Array
    sigma: float

    @property
    def stein_df(self) -> float:
        """The divergence of the fit. It exceeds the sum of the weights by 2(1 − w) for each fitted level."""
        levels = np.unique(self.weights[self.weights > 0])
        return float(self.weights.sum() + 2 * np.sum(1 - levels))


def shrink(canonical: Canonical, rule: Rule = "isotonic", sigma: float | None = None) -> Shrinkage:
    """σ is estimated with the isotonic rule even for Deaton's, whose own estimate is biased low."""
    z, rss, residual_df = canonical
    if rule == "none" or len(z) == 0:
        if sigma is None and residual_df == 0:
            raise InputError("with no shrinkage this fit leaves nothing to estimate σ from; lower the degree")
        return Shrinkage(np.ones(len(z)), sigma or math.sqrt(rss / residual_df))
    if sigma is None:
        residual = {"rss": rss, "residual_df": residual_df, "n": 1} if residual_df else {}
        fit = isotonic_eb_unknown_sigma(z, **residual)
        sigma = math.sqrt(fit.fitted_noise_var)
    else:
        fit = isotonic_eb(z, sigma**2)
    if rule == "isotonic" or sigma == 0:
        return Shrinkage(fit.weights, sigma)
    # Deaton's prior has a scale, so the data go in units of σ. It needs residuals: a quarter of all df, at least.
    kept = min(len(z), 3 * (len(z) + residual_df) // 4)
    rss, residual_df = rss + float(np.sum(z[kept:] ** 2)), residual_df + len(z) - kept
    weights = deaton(z[:kept] / sigma, rss=rss / sigma**2, residual_df=residual_df, n=1).weights
    return Shrinkage(np.pad(weights, (0, len(z) - kept)), sigma)
