"""`ordered_bayes` and `global_local` with the noise variance integrated out, under Jeffreys' prior."""

import math
from collections.abc import Callable

import numpy as np

from simstudy._numerics import chain
from simstudy._numerics.sums import block_energies
from simstudy.estimators.contract import Estimate, estimator
from simstudy.estimators.integrated import either_order
from simstudy.estimators.ordered import too_few_degrees
from simstudy.estimators.unordered import Moments
from simstudy.validation import Array, Count, Natural

_NEGLIGIBLE = 15.0  # A log-probability.
_BATCH = 2**18  # Coordinates.
_UNSHRUNK = math.exp(12)  # This many rough noise standard deviations from 0, a value is kept whole.
# Values of log(v/λ), evenly spaced: wide gaps would pull λ toward values that put the signal on a node.
NODES = np.arange(-3, 32, 0.5)
# The usual chains so doubt a strong signal with no end that they would overrule an `rss` on few degrees of freedom.
LASTING = chain.Prior(rate=0.3, delay=6, ending=0.05, lowest=1, centre=3, spread=2)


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
    from noise, so the last 1/40 of y stands in for it, and is shrunk like the coordinates just before. The result's
    `fitted_noise_var` is exp E(log λ | data).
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
    p = y.shape[1]
    free = p if df else p - math.ceil(p / 40)
    mean, variance, fitted = np.empty_like(y), np.empty_like(y), np.empty(len(y))
    for row, squares in enumerate(y * y):
        residual = 0.0 if rss is None else rss[row] / (n or p + df)
        rough = residual / df if df else squares[free:].mean()
        if rough == 0:  # That would send λ to 0, so the noise is put down to rounding: of the data, or of floats.
            rough = 1e-32 * squares.max() if df else squares[squares > 0].min(initial=squares.max()) / 12
            residual = rough * (df + p - free)
        if unordered and not df:  # The last coordinates may hold a signal.
            rough = min(rough, np.median(squares) or rough)
        zeros = np.count_nonzero(squares[:free] == 0)
        if unordered and 0 < zeros < free and (df or squares[free:].any()):
            # Else they would pass for a spike without noise.
            residual += zeros * min(squares[squares > 0].min() / 12, rough if df else np.inf)
        rough = max(rough, 1e-300)
        z = np.clip(y[row] / math.sqrt(rough), -_UNSHRUNK, _UNSHRUNK)
        shift, spread, scale = _integrated(z, free, residual / rough, df, unordered)
        mean[row] = np.where(np.abs(z) < _UNSHRUNK, math.sqrt(rough) * (z + shift), y[row])
        variance[row], fitted[row] = rough * spread, rough * scale
    return Estimate(mean, variance, fitted_noise_var=fitted)


def _integrated(y: Array, free: int, residual: float, df: int, unordered: bool) -> tuple[Array, Array, float]:
    """E θ − y, Var θ and exp E log λ for one row, whose noise variance is roughly 1. `residual` is λχ² on df."""
    p, ends = len(y), chain.block_ends(free)
    energies, trailing = block_energies(y[None], ends), np.sum(y[free:] ** 2)

    def given(log_noise: Array) -> Moments:
        """In units of each noise level's standard deviation."""
        noise = np.exp(log_noise)
        blocks = chain.ordered_blocks(scaled := energies / noise[:, None], ends, NODES)
        if df:
            lasting = chain.block_posterior(scaled, ends, chain.levels_at(NODES, LASTING), LASTING)
            blocks = chain.averaged([blocks, lasting], [df, 3])
        log_evidence, *moments = blocks
        log_evidence -= (trailing / noise + (p - free) * math.log(2 * math.pi)) / 2
        # Taking the trailing θᵢ for 0 fixes λ, but is no knowledge of them. They get the highest level they can have.
        ordered, reach = chain.Shrinkage(log_evidence, *moments), np.append(ends[:-1], p)
        z = y / np.sqrt(noise)[:, None]
        if unordered:
            fit, _ = either_order(z, ordered, reach, dense=df > 0)
        else:
            ordered = ordered.by_coordinate(reach)
            fit = Moments(log_evidence, (ordered.weights - 1) * z, ordered.variance(z, 1.0))
        return fit._replace(log_evidence=fit.log_evidence - ((p + df) * log_noise + residual / noise) / 2)

    def batches(values: Array) -> list[Array]:
        return np.array_split(values, min(len(values), math.ceil(len(values) * p / _BATCH)))

    log_noise, chance = _quadrature(
        lambda values: np.concatenate([given(batch).log_evidence for batch in batches(values)]),
        math.log((df + p - free) / (p + df)),
        math.log(max(energies.sum() + trailing + residual, df + p - free) / (p + df)),
        p + df,
    )
    mean, square = np.zeros((2, p))
    for batch, share in zip(batches(log_noise), batches(chance[:, None])):
        (_, shift, variance), sd = given(batch), np.exp(batch / 2)[:, None]
        mean += (share * sd * shift).sum(axis=0)
        square += (share * sd * sd * (variance + shift * shift)).sum(axis=0)
    return mean, np.maximum(square - mean * mean, 0), math.exp((chance * log_noise).sum())


def _quadrature(log_density: Callable[[Array], Array], low: float, high: float, degrees: int) -> tuple[Array, Array]:
    """The points of an even lattice of log λ that hold its posterior, and their probabilities.

    The density is a mixture of curves λ^(−degrees/2)·exp(−Q/2λ), whose peaks lie between `low` and `high`. So no
    peak is narrower than the lattice, and none that is within d of a point rises more than degrees·d²/4 above it.
    That lets coarser lattices rule out whole stretches, without missing a narrow peak beside a broad one.
    """
    step = min(1.3 * math.sqrt(2 / degrees), 0.5)
    low, high = low - 4 * step, high + 4 * step + 2 * _NEGLIGIBLE / degrees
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
