"""`ordered_bayes` and `global_local` with the noise variance integrated out, under Jeffreys' prior."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from simstudy._numerics import chain
from simstudy._numerics.sums import block_energies
from simstudy.estimators.contract import Estimate, estimator
from simstudy.estimators.exact_marginals import MixtureMarginals, RowByRowMarginals, Screen
from simstudy.estimators.integrated import either_order
from simstudy.estimators.normal_mixture import Mixture, joined
from simstudy.estimators.ordered import too_few_degrees
from simstudy.estimators.ordered_marginals import OrderedMarginals
from simstudy.estimators.unordered import ShiftMoments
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

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float, optional
        Ignored.
    rss : float or array of shape (replicates,), optional
        The residual sum of squares.
    residual_df : int
        Its degrees of freedom.
    n : int, optional
        y has variance σ²/n.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> ordered_bayes_unknown_sigma([5.1, -3.2, 0.4, 0.9], rss=10, residual_df=10, n=1).mean.round(2)
    array([ 4.62, -2.49,  0.13,  0.19])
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

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float, optional
        Ignored.
    rss : float or array of shape (replicates,), optional
        The residual sum of squares.
    residual_df : int
        Its degrees of freedom.
    n : int, optional
        y has variance σ²/n.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> global_local_unknown_sigma([5.1, -3.2, 0.4, 0.9], rss=10, residual_df=10, n=1).mean.round(2)
    array([ 4.62, -2.5 ,  0.14,  0.23])
    """
    return _each_row(y, rss, residual_df, n, unordered=True)


def _each_row(y: Array, rss: Array | None, df: int, n: int | None, unordered: bool) -> Estimate:
    p = y.shape[1]
    free = p if df else p - math.ceil(p / 40)
    mean, variance, fitted = np.empty_like(y), np.empty_like(y), np.empty(len(y))
    lattices = []
    for row in range(len(y)):
        residual = 0.0 if rss is None else rss[row] / (n or p + df)
        rough, residual = _rough_noise(y[row] * y[row], free, residual, df, unordered)
        z = np.clip(y[row] / math.sqrt(rough), -_UNSHRUNK, _UNSHRUNK)
        data = _Row(z, math.sqrt(rough), free, residual / rough, df, unordered)
        log_noise, chance = data.noise_posterior()
        shift, spread = data.moments(log_noise, chance)
        mean[row] = np.where(np.abs(z) < _UNSHRUNK, math.sqrt(rough) * (z + shift), y[row])
        variance[row], fitted[row] = rough * spread, rough * math.exp((chance * log_noise).sum())
        lattices.append((data, log_noise, chance))
    return Estimate(mean, variance, marginals=_UnknownNoiseMarginals(y, lattices), fitted_noise_var=fitted)


def _rough_noise(squares: Array, free: int, residual: float, df: int, unordered: bool) -> tuple[float, float]:
    """A first guess at λ, which sets the unit, and the residual sum of squares with what rounding adds to it."""
    rough = residual / df if df else squares[free:].mean()
    if rough == 0:  # That would send λ to 0, so the noise is put down to rounding: of the data, or of floats.
        rough = 1e-32 * squares.max() if df else _rounding_variance(squares)
        residual = rough * (df + len(squares) - free)
    if unordered:
        if not df:  # The last coordinates may hold a signal.
            rough = min(rough, np.median(squares) or rough)
        residual += _rounded_away(squares, free, df, rough)
    return max(rough, 1e-300), residual


def _rounding_variance(squares: Array) -> float:
    """That of rounding to the smallest nonzero |yᵢ|."""
    return squares[squares > 0].min(initial=squares.max()) / 12


def _rounded_away(squares: Array, free: int, df: int, rough: float) -> float:
    """The noise that values of exactly 0 lost to rounding. Without it they would pass for a spike without noise."""
    zeros = np.count_nonzero(squares[:free] == 0)
    if not 0 < zeros < free:
        return 0.0
    if df:
        return zeros * min(_rounding_variance(squares), rough)
    return zeros * _rounding_variance(squares) if squares[free:].any() else 0.0


def _profiles(energies: Array, ends: Array, df: int) -> chain.Profiles:
    """The whole posterior behind `_Row.ordered`."""
    profiles = chain.block_profiles(energies, ends, NODES)
    if not df:
        return profiles
    return profiles.with_part(chain.block_chances(energies, ends, chain.levels_at(NODES, LASTING), LASTING), 3 / df)


@dataclass(frozen=True, eq=False)
class _Row:
    """One row y in units of `unit`, so that its noise variance is roughly 1.

    Coordinates from `free` on stand in for noise, and `residual` is λχ² on `df` degrees of freedom.
    """

    y: Array
    unit: float
    free: int
    residual: float
    df: int
    unordered: bool

    @cached_property
    def energies(self) -> Array:
        return block_energies(self.y[None], chain.block_ends(self.free))

    @cached_property
    def trailing(self) -> float:
        return np.sum(self.y[self.free :] ** 2)

    def ordered(self, noise: Array) -> OrderedMarginals:
        """The ordered prior's posterior, with a row for each noise variance, in units of its standard deviation."""
        p, ends = len(self.y), chain.block_ends(self.free)
        energies = self.energies / noise[:, None]
        fit = chain.ordered_blocks(energies, ends, NODES)
        if self.df:
            lasting = chain.block_posterior(energies, ends, chain.levels_at(NODES, LASTING), LASTING)
            fit = chain.averaged([fit, lasting], [self.df, 3])
        log_evidence = fit.log_evidence - (self.trailing / noise + (p - self.free) * math.log(2 * math.pi)) / 2
        fit = fit._replace(log_evidence=log_evidence)
        # Taking the trailing θᵢ for 0 fixes λ, but is no knowledge of them. They get the highest level they can have.
        reach = np.append(ends[:-1], p)
        z = self.y / np.sqrt(noise)[:, None]
        return OrderedMarginals(z, 1.0, fit, reach, energies, partial(_profiles, ends=ends, df=self.df), 1.0)

    def given(self, log_noise: Array) -> ShiftMoments:
        """With a row for each noise level, in units of its standard deviation."""
        noise = np.exp(log_noise)
        ordered = self.ordered(noise)
        z = ordered.y
        if self.unordered:
            fit, _ = either_order(z, ordered, dense=self.df > 0)
        else:
            kept = ordered.fit.by_coordinate(ordered.ends)
            fit = ShiftMoments(kept.log_evidence, (kept.weights - 1) * z, kept.variance(z, 1.0))
        log_evidence = fit.log_evidence - ((len(self.y) + self.df) * log_noise + self.residual / noise) / 2
        return fit._replace(log_evidence=log_evidence)

    def marginals(self, log_noise: Array) -> MixtureMarginals:
        """Those that go with `given`."""
        ordered = self.ordered(np.exp(log_noise))
        return either_order(ordered.y, ordered, dense=self.df > 0)[1] if self.unordered else ordered

    def noise_posterior(self) -> tuple[Array, Array]:
        """Values of log λ, and their probabilities."""
        degrees, noise_degrees = len(self.y) + self.df, self.df + len(self.y) - self.free
        total = self.energies.sum() + self.trailing + self.residual
        return _quadrature(
            lambda values: np.concatenate([self.given(batch).log_evidence for batch in self._batches(values)]),
            math.log(noise_degrees / degrees),
            math.log(max(total, noise_degrees) / degrees),
            degrees,
        )

    def moments(self, log_noise: Array, chance: Array) -> tuple[Array, Array]:
        """E θ − y and Var θ, with λ integrated out."""
        mean, square = np.zeros((2, len(self.y)))
        for batch, share in zip(self._batches(log_noise), self._batches(chance[:, None])):
            _, shift, variance = self.given(batch)
            sd = np.exp(batch / 2)[:, None]
            mean += (share * sd * shift).sum(axis=0)
            square += (share * sd * sd * (variance + shift * shift)).sum(axis=0)
        return mean, np.maximum(square - mean * mean, 0)

    def _batches(self, values: Array) -> list[Array]:
        return np.array_split(values, min(len(values), math.ceil(len(values) * len(self.y) / _BATCH)))


@dataclass(frozen=True, eq=False)
class _UnknownNoiseMarginals(RowByRowMarginals):
    lattices: list[tuple[_Row, Array, Array]]  # Each row, its values of log λ, and their probabilities.

    def of_row(self, row: int) -> "_OverNoiseLevels":
        data, log_noise, chance = self.lattices[row]
        y = self.y[row]
        cut_off = np.where(np.abs(data.y) < _UNSHRUNK, 0.0, y - data.unit * data.y)
        sds = data.unit * np.exp(log_noise / 2)
        return _OverNoiseLevels(y[None], data.marginals(log_noise), sds, chance, cut_off, at_once=256)


@dataclass(frozen=True, eq=False)
class _OverNoiseLevels(MixtureMarginals):
    """One row. `given` has a row for each noise sd in `sds`, in that unit. `cut_off` is what clipping took from y."""

    given: MixtureMarginals
    sds: Array
    chance: Array
    cut_off: Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        given = self.given.laws(*self._at_every_level(columns))
        mass, mean, sd = (part.reshape(len(self.sds), len(columns), -1) for part in given)
        sds, cut_off = self.sds[:, None, None], self.cut_off[columns, None]
        return joined([*map(Mixture, self.chance[:, None, None] * mass, sds * mean + cut_off, sds * sd)])

    def screen(self, tail: float) -> Screen:
        # An average is below `tail` if all its terms are, and only if one is.
        sure, possible = self.given.screen(tail)
        return Screen(np.logical_and.reduce(sure, keepdims=True), np.logical_or.reduce(possible, keepdims=True))

    def zero_tail_bounds(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        bounds = np.array(self.given.zero_tail_bounds(*self._at_every_level(columns)))
        least, most = (bounds.reshape(2, 2, len(self.sds), len(columns)) * self.chance[:, None]).sum(axis=2)
        return least, most

    def _at_every_level(self, columns: Array) -> tuple[Array, Array]:
        return np.repeat(np.arange(len(self.sds)), len(columns)), np.tile(columns, len(self.sds))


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
