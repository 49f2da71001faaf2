"""The textbook random-effects model, θᵢ ~ N(μ, τ²), with τ² by restricted maximum likelihood (REML)."""

import math
from typing import NamedTuple

import numpy as np

from simstudy.validation import Array


class Pooled(NamedTuple):
    """The pooled mean with its standard error, τ², and Higgins and Thompson's I² as a fraction."""

    mean: float
    se: float
    tau2: float
    i2: float

    def predictions(self, y: Array, noise_var: Array) -> tuple[Array, Array]:
        """The best linear unbiased predictions, with standard errors that allow for the fitted mean but not for τ²."""
        kept, removed = self.tau2 / (self.tau2 + noise_var), noise_var / (self.tau2 + noise_var)
        return kept * y + removed * self.mean, np.sqrt(kept * noise_var + (removed * self.se) ** 2)


def pool(y: Array, noise_var: Array) -> Pooled:
    """For two checked vectors. A single row has τ² = 0."""
    if len(y) == 1:
        return Pooled(float(y[0]), math.sqrt(noise_var[0]), 0.0, 0.0)
    # About the most precise row, and in its unit, rounding loses nothing.
    origin, unit = y[noise_var.argmin()], noise_var.min()
    z, noise = (y - origin) / math.sqrt(unit), noise_var / unit
    tau2 = _reml(z, noise)
    weights = 1 / (noise + tau2)
    typical_noise = (len(y) - 1) / _trace(1 / noise)
    return Pooled(
        mean=float(origin + math.sqrt(unit) * (weights @ z) / weights.sum()),
        se=math.sqrt(unit / weights.sum()),
        tau2=float(unit * tau2),
        i2=tau2 / (tau2 + typical_noise),
    )


def textbook_answers(y: Array, se: Array) -> Array:
    """The pooled mean and its standard error, in a line each for a fixed effect, DerSimonian and Laird, and REML."""
    precisions = se**-2.0
    cochrans_q = precisions @ (y - np.average(y, weights=precisions)) ** 2
    by_moments = max(cochrans_q - (len(y) - 1), 0) / _trace(precisions)
    weights = 1 / (se**2 + np.array([[0], [by_moments], [pool(y, se**2).tau2]]))
    totals = weights.sum(axis=1)
    return np.column_stack([weights @ y / totals, totals**-0.5])


def _trace(weights: Array) -> float:
    """Σw − Σw²/Σw, as a sum over pairs, in which one very large weight cancels nothing."""
    running = np.cumsum(weights)
    return float(2 * (weights[1:] @ running[:-1]) / running[-1])


def _reml(z: Array, noise: Array) -> float:
    """The highest peak of the restricted likelihood, which can have several. The least noise variance is 1."""

    def weights_and_residuals(tau2: float) -> tuple[Array, Array]:
        weights = 1 / (noise + tau2)
        return weights, z - (weights @ z) / weights.sum()

    def slope(tau2: float) -> float:
        """Positive where the likelihood rises."""
        weights, residuals = weights_and_residuals(tau2)
        scores = weights * residuals
        return (scores @ scores) / _trace(weights) - 1

    def deviance(tau2: float) -> float:
        weights, residuals = weights_and_residuals(tau2)
        return weights @ residuals**2 - np.log(weights).sum() + math.log(weights.sum())

    def peak_between(low: float, high: float) -> float:
        """By bisection, and a last secant step. Importing SciPy's solvers would take longer than most fits."""
        for _ in range(16):
            middle = (low + high) / 2
            low, high = (middle, high) if slope(middle) > 0 else (low, middle)
        return float(np.interp(0, [slope(high), slope(low)], [high, low]))

    # The likelihood falls wherever τ² exceeds the square of z's range.
    grid = 3.0 ** np.arange(math.ceil(math.log(1 + np.ptp(z) ** 2, 3)) + 2) - 1
    rises = np.array([slope(tau2) > 0 for tau2 in grid])
    peaks = [peak_between(grid[i], grid[i + 1]) for i in np.flatnonzero(rises[:-1] & ~rises[1:])]
    if not rises[0]:
        peaks.append(0.0)
    return float(peaks[0] if len(peaks) == 1 else min(peaks, key=deviance))
