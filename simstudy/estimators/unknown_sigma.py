"""`ordered_bayes` and `global_local` with the noise variance integrated out, under Jeffreys' prior."""

import math
from collections.abc import Callable

import numpy as np

from simstudy import chain
from simstudy.checks import Array, Count, Natural
from simstudy.estimators.contract import Estimate, estimator
from simstudy.estimators.integrated import UNORDERED_SHARE
from simstudy.estimators.ordered import too_few_degrees
from simstudy.estimators.unordered import unordered_posterior
from simstudy.sums import block_energies

_NEGLIGIBLE = 12.0  # A log-probability.
_BATCH = 2**18  # Coordinates.


@estimator(equal_variances=True, unmet=too_few_degrees)
def ordered_bayes_unknown_sigma(
    y: Array,
    noise_var: float | None = None,
    *,
    rss: Array | None = None,
    residual_df: Natural = 0,
    n: Count | None = None,
) -> Estimate:
    """`ordered_bayes` with λ = σ²/n integrated out. It ignores `noise_var`.

    `rss` is σ²χ² on `residual_df`, and n defaults to p + residual_df. Without `rss`, a flat signal cannot be told
    from noise, so the last 1/40 of θ is taken to be 0. The result's `fitted_noise_var` is exp E(log λ | data).
    """
    return _each_row(y, rss, residual_df, n, unordered=False)


@estimator(equal_variances=True, unmet=too_few_degrees)
def global_local_unknown_sigma(
    y: Array,
    noise_var: float | None = None,
    *,
    rss: Array | None = None,
    residual_df: Natural = 0,
    n: Count | None = None,
) -> Estimate:
    """`global_local` with λ integrated out, as in `ordered_bayes_unknown_sigma`.

    Without `rss`, the priors without order are only those under which most θᵢ are near 0.
    """
    return _each_row(y, rss, residual_df, n, unordered=True)


def _each_row(y: Array, rss: Array | None, df: int, n: int | None, unordered: bool) -> Estimate:
    residuals = np.zeros(len(y)) if rss is None else rss / (n or y.shape[1] + df)
    rows = [_integrated(row, residual, df, unordered) for row, residual in zip(y, residuals)]
    weights, variance, fitted = map(np.array, zip(*rows))
    return Estimate(weights * y, variance, weights, fitted_noise_var=fitted)


def even_nodes(log_ratio: float) -> Array:
    """A grid of log(v/λ) for data with y²/λ up to about e^log_ratio. A coarse one would pull λ toward its nodes."""
    top = min(max(log_ratio, 0) + 10, 700)
    step = max(0.4, top / 70)
    return np.append(np.arange(-3.8, 2, 0.4), np.arange(2.2, top, step))


def _integrated(y: Array, residual: float, df: int, unordered: bool) -> tuple[Array, Array, float]:
    """The weights, the variances and the fitted λ of one row. `residual` is λχ² on df."""
    p, squares = len(y), y * y
    free = p if df else p - math.ceil(p / 40)
    ends = chain.block_ends(free)
    energies, trailing, total = block_energies(y[None], ends), squares[free:].sum(), squares.sum() + residual
    if total < 1e-280:  # Nothing but zeros, or their like.
        return np.zeros(p), np.zeros(p), 0.0
    # The least that any prior must put down to noise. Noise-free data would send λ to 0, so rounding stands in.
    least = residual if df else min(trailing, np.median(squares)) if unordered else trailing
    least = max(least or 1e-32 * total, 1e-280 * total, 1e-300)
    nodes = even_nodes(math.log(total * (df + p - free) / max(residual + trailing, least)))

    def given(log_noise: Array) -> chain.Shrinkage:
        noise = np.exp(log_noise)
        log_evidence, *moments = chain.ordered_blocks(energies / noise[:, None], ends, nodes)
        log_evidence -= (trailing / noise + (p - free) * math.log(2 * math.pi)) / 2
        fit = chain.Shrinkage(log_evidence, *(np.column_stack([each, 0 * noise]) for each in moments))
        fit = fit.by_coordinate(np.append(ends, p))
        if unordered:
            fit = chain.mixture(fit, unordered_posterior(y / np.sqrt(noise)[:, None], dense=df > 0), UNORDERED_SHARE)
        return fit._replace(log_evidence=fit.log_evidence - ((p + df) * log_noise + residual / noise) / 2)

    def batches(values: Array) -> list[Array]:
        return np.array_split(values, min(len(values), math.ceil(len(values) * p / _BATCH)))

    log_noise, chance = _quadrature(
        lambda values: np.concatenate([given(batch).log_evidence for batch in batches(values)]),
        math.log(least / (p + df)),
        math.log(total / (p + df)),
        p + df,
    )
    kept, removed, removed_square, within = np.zeros((4, p))
    for batch, share in zip(batches(log_noise), batches(chance[:, None])):
        _, weights, spread = given(batch)
        kept += (share * weights).sum(axis=0)
        removed += (share * (1 - weights)).sum(axis=0)
        removed_square += (share * (spread + (1 - weights) ** 2)).sum(axis=0)
        within += (share * np.exp(batch)[:, None] * weights).sum(axis=0)
    variance = within + np.maximum(removed_square - removed**2, 0) * squares
    return kept / (kept + removed), variance, math.exp((chance * log_noise).sum())


def _quadrature(log_density: Callable[[Array], Array], low: float, high: float, degrees: int) -> tuple[Array, Array]:
    """The points of an even lattice of log λ that hold its posterior, and their probabilities.

    The density is a mixture of curves λ^(−degrees/2)·exp(−Q/2λ), whose peaks lie between `low` and `high`. So no
    peak is narrower than the lattice, and none that is within d of a point rises more than degrees·d²/4 above it.
    That lets coarser lattices rule out whole stretches, without missing a narrow peak beside a broad one.
    """
    step = min(1.3 * math.sqrt(2 / degrees), 0.5)
    low, high = low - 4 * step, high + 4 * step + 24 / degrees
    last = math.ceil((high - low) / step)
    stride = 2 ** max(0, last.bit_length() - 3)
    points = np.arange(0, last + stride, stride)
    values = log_density(low + step * points)
    while True:
        keep = values + degrees * (stride * step / 2) ** 2 / 4 > values.max() - _NEGLIGIBLE
        points, values = points[keep], values[keep]
        if stride == 1:
            chance = np.exp(values - values.max())
            return low + step * points, chance / chance.sum()
        stride //= 2
        new = np.unique(np.abs([points - stride, points + stride]))
        points, values = np.append(points, new), np.append(values, log_density(low + step * new))
