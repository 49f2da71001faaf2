"""Effects θᵢ = μ + uᵢ about an unknown centre μ, averaged over the spread and the shape of the uᵢ."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy._numerics.blas import one_blas_thread
from simstudy._numerics.compiled import kernel
from simstudy.estimators.centre_grid import centre_grid, few_rows_decide
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.mixtures import row_by_row
from simstudy.estimators.precision_trend import squared_bias
from simstudy.validation import Array, InputError

_STRAY = 2e-5  # Every prior has this mass on each level, so that one wild row does not decide the shape.
# The variance of a sparse table's other effects, over the typical noise variance. With 0 they would be missed.
_RESTS = 2.0 ** np.arange(-6, 2)
# The effects' variances go with a power of those of their noise. Each power has a prior probability, and a wary one.
_POWERS = {0.0: (0.8, 0.15), 0.5: (0.1, 0.25), 1.0: (0.06, 0.4), 1.5: (0.04, 0.2)}
_MOST_STRETCH = 1e4
_MOST_LEVELS = 200
_BINNED_ABOVE = 5000


class _Stretch(NamedTuple):
    """The factor on the variance of a row's effect: a power of its noise variance, up to `cap`."""

    power: float
    cap: float

    def __call__(self, noise: Array) -> Array:
        return noise.clip(1 / _MOST_STRETCH, self.cap) ** self.power


_Posterior = tuple[Array, Array, float, float]  # θ's mean and variance, μ's mean, and the log evidence without 2π.


@estimator()
def hierarchical(y: Array, noise_var: NoiseVar) -> Estimate:
    """The posterior under normal, Student and sparse effects of unknown scale, about a centre with a flat prior.

    It is the default of `simstudy shrink`. The result has `centre`, and `log_evidence`, the density of y with
    the centre integrated out.
    """
    with one_blas_thread():  # On these small products, threads only get in each other's way.
        return row_by_row(_fit, y, noise_var)


def _fit(y: Array, noise_var: Array) -> dict[str, Array | float]:
    # The stretch stops short of the few noisiest rows, which must still borrow from the others.
    cap = np.clip(np.quantile(noise_var, 0.95, method="lower") / _typical(noise_var), 4, _MOST_STRETCH)
    powers = _POWERS if np.ptp(noise_var) else {0.0: (1.0, 1.0)}
    if len(y) > 10 * _BINNED_ABOVE:  # A sample rules out most of the powers, at far less cost.
        rows = np.lexsort((y, noise_var))[:: len(y) // (4 * _BINNED_ABOVE)]
        tried = {a: _given(y[rows], noise_var[rows], _Stretch(a, cap))[-1] for a in powers}
        powers = {a: odds for a, odds in powers.items() if tried[a] > max(tried.values()) - 30}
    means, variances, centres, logs = map(np.array, zip(*(_given(y, noise_var, _Stretch(a, cap)) for a in powers)))
    usual, wary = logs + np.log(list(powers.values())).T
    chances, doubts = (np.exp(each - _log_sum(each))[:, None] for each in (usual, wary))
    mean = means[0] + (chances * (means - means[0])).sum(axis=0)
    # Noisy rows say little of their own spread, so an interval from the usual odds would often be far too short.
    errors = variances + (means - mean) ** 2
    variance = np.maximum((chances * errors).sum(axis=0), (doubts * errors).sum(axis=0))
    return {
        "mean": mean,
        "variance": variance + squared_bias(y, noise_var),
        "centre": (chances[:, 0] * centres).sum(),
        "log_evidence": _log_sum(usual) - len(y) / 2 * math.log(2 * math.pi),
    }


def _typical(noise_var: Array) -> float:
    """The median, or less where a fifth of the rows, and at least five, are far more precise."""
    rank = min(max(4, len(noise_var) // 5), len(noise_var) - 1)
    return float(min(np.median(noise_var), 4 * np.partition(noise_var, rank)[rank]))


def _given(y: Array, noise_var: Array, stretch: _Stretch) -> _Posterior:
    origin, unit = np.median(y), math.sqrt(_typical(noise_var))
    z, noise = (y - origin) / unit, noise_var / unit**2
    lowest = math.floor(math.log2((noise / stretch(noise)).min()) - 8.5)
    highest = math.ceil(math.log2(max((z * z / stretch(noise)).max(), 1)) + 8.5)
    if highest - lowest > _MOST_LEVELS:
        raise InputError("the estimates spread over more than 10²⁷ times the smallest standard error")
    priors = stretch, *_priors(lowest, highest)
    if few_rows_decide(noise):
        integrate, origin = _by_quadrature, y[noise.argmin()]  # So that rounding does not swallow that row's peak.
    else:
        integrate, origin = _about_mode, origin + unit * _start(z, noise, *priors)
    mean, variance, centre, log_evidence = integrate((y - origin) / unit, noise, *priors)
    return (
        origin + unit * mean,
        unit**2 * variance,
        origin + unit * centre,
        log_evidence - (len(z) - 1) * math.log(unit),
    )


def _by_quadrature(
    z: Array, noise: Array, stretch: _Stretch, levels: Array, priors: Array, log_mass: Array
) -> _Posterior:
    levels = levels * stretch(noise[:, None])
    total = levels + noise[:, None]
    kept, removed = levels / total, noise[:, None] / total
    known: dict[float, Array] = {}

    def log_density(centres: Array) -> Array:
        known.update((centre, log_mass + _log_likelihood(z - centre, total, priors)) for centre in centres)
        return np.array([_log_sum(known[centre]) for centre in centres])

    centres, log_widths = centre_grid(log_density, z, noise)
    log_joint = np.array([known[centre] for centre in centres]) + log_widths[:, None]
    joint = np.exp(log_joint - (log_evidence := _log_sum(log_joint)))
    mass = mean = squares = np.zeros(len(z))
    for centre, weights in zip(centres, joint):
        if (alive := weights > 1e-10).any():
            likelihood, some = _densities(z - centre, total), priors[alive]
            chances = likelihood * (weights[alive] / (likelihood @ some.T) @ some)
            means, more = kept * z[:, None] + removed * centre, chances.sum(axis=1)
            # A running mean and sum of squares, because a row's sd may be far below its distance from the origin.
            move = (chances * (means - mean[:, None])).sum(axis=1) / (mass + more)
            mean = mean + move
            squares = squares + mass * move**2 + (chances * ((means - mean[:, None]) ** 2 + removed * levels)).sum(1)
            mass = mass + more
    return mean, squares / mass, (joint.sum(axis=1) * centres).sum(), log_evidence


def _densities(distance: Array, total: Array) -> Array:
    """√(2π) times each row's density at each level. The floor is for a centre beyond the reach of all levels."""
    return np.exp(np.maximum(-0.5 * distance[:, None] ** 2 / total, -400)) / np.sqrt(total)


def _log_likelihood(distance: Array, total: Array, priors: Array) -> Array:
    return np.log(_densities(distance, total) @ priors.T).sum(axis=0)


def _log_sum(logs: Array) -> float:
    return logs.max() + math.log(np.exp(logs - logs.max()).sum())


def _start(z: Array, noise: Array, stretch: _Stretch, levels: Array, priors: Array, log_mass: Array) -> float:
    """The likeliest of five quantiles, judged on up to 200 rows. The median may lie between two clusters."""
    rows = np.lexsort((noise, z))[np.linspace(0, len(z) - 1, min(len(z), 200)).round().astype(int)]
    total = levels * stretch(noise[rows, None]) + noise[rows, None]
    starts = np.quantile(z, [0.5, 0.3, 0.7, 0.1, 0.9])
    return max(starts, key=lambda start: _log_sum(log_mass + _log_likelihood(z[rows] - start, total, priors)))


def _about_mode(z: Array, noise: Array, stretch: _Stretch, levels: Array, priors: Array, log_mass: Array) -> _Posterior:
    points, point_noise, counts = _binned(z, noise) if len(z) > _BINNED_ABOVE else (z, noise, np.ones(len(z)))

    # Given each row's chances of each level, the likelihood of μ is normal, and its integral is in closed form.
    # Those chances are taken at one centre, which moves until it is the posterior mean.
    centre, move, log_posterior = 0.0, 0.0, np.zeros(len(priors))
    for _ in range(50):
        alive = log_posterior > -25 - len(z) / 20  # A move of the centre does not bring the others back.
        centre, priors, log_mass = centre + move, priors[alive], log_mass[alive]
        log_likelihood, score, precision = _evidence(
            points - centre, point_noise, counts, stretch(point_noise), levels, priors
        )
        shift = score / precision
        log_posterior = log_mass + log_likelihood + (score * shift - np.log(precision)) / 2
        log_posterior -= log_posterior.max()
        weights = np.exp(log_posterior) / np.exp(log_posterior).sum()
        move = (weights * shift).sum()
        if move**2 * (weights * precision).sum() < 1e-3:
            break
    # The likeliest prior's term of the evidence, taken afresh because binning shifts all terms nearly alike.
    best = weights.argmax()
    (exact,), (slope,), (bend,) = _evidence(
        z - centre, noise, np.ones(len(z)), stretch(noise), levels, priors[best : best + 1]
    )
    log_term = log_mass[best] + exact + (slope**2 / bend - math.log(bend)) / 2
    alive = log_posterior > -14
    mean, variance = _moments(
        z - centre, noise, stretch(noise), levels, priors[alive], weights[alive], shift[alive], 1 / precision[alive]
    )
    return centre + mean, variance, centre + move, log_term - math.log(weights[best] / math.sqrt(2 * math.pi))


@lru_cache(maxsize=8)
def _priors(lowest: int, highest: int) -> tuple[Array, Array, Array]:
    """The levels of variance 0, 2^lowest, …, 2^highest, each prior's masses on them, and the priors' log masses."""
    from scipy.special import gammaincc

    levels = np.append(0.0, 2.0 ** np.arange(lowest, highest + 1))

    def scales(per_level: int, share: float = 1.0) -> tuple[Array, Array]:
        """τ², and the prior mass of the values nearest to it, where (1 + share·τ²)^−½ is uniform on (0, 1)."""
        squares = 2 ** (np.arange(lowest * per_level, highest * per_level + 1) / per_level)
        log_above = -0.5 * np.log1p(np.append(0, share * squares * 2 ** (0.5 / per_level)))
        return squares, -np.exp(log_above[:-1]) * np.expm1(np.diff(log_above))

    def normal(variances: Array) -> Array:
        """The mixture of two neighbouring levels that has each variance."""
        return np.transpose([np.interp(variances, levels, level) for level in np.eye(len(levels))])

    squares, mass = scales(4)
    families = [(normal(squares), 0.6 * mass)]
    squares, mass = scales(2)
    for df in (1, 2, 4, 8):  # Student's t is a normal whose variance is inverse gamma.
        below = gammaincc(df / 2, df / 2 * squares[:, None] / (np.append(levels[1] / 2, levels[1:]) * math.sqrt(2)))
        families.append((np.diff(below, prepend=0), 0.3 / 4 * mass))
    for share in 0.4 ** np.arange(1, 7):
        squares, mass = scales(1, share)
        slabs = share * normal(squares)
        for rest in normal(_RESTS):
            families.append((slabs + (1 - share) * rest, 0.15 * share / len(_RESTS) * mass))
    priors, masses = map(np.concatenate, zip(*families))
    return levels, priors * (1 - _STRAY * len(levels)) + _STRAY, np.log(masses)


def _binned(z: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Mean z, mean noise variance and count, in cells 3% of max(|z|, its sd) wide and 10% of the variance high."""
    cells = np.round(np.arcsinh(z / np.sqrt(noise)) / 0.03) * 2**16 + np.round(np.log(noise) / 0.1)
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.bincount(cell, z) / counts, np.bincount(cell, noise) / counts, counts.astype(np.float64)


@kernel
def _likelihoods(distance: float, noise: float, stretch: float, common: Array, levels: Array, out: Array) -> None:
    """Fill in the row's own `levels`, and its likelihood at each."""
    for k in range(len(levels)):
        levels[k] = common[k] * stretch
        inverse = 1 / (levels[k] + noise)
        out[k] = math.sqrt(inverse) * math.exp(-0.5 * inverse * distance**2)


@kernel
def _evidence(
    distance: Array, noise: Array, counts: Array, stretch: Array, common: Array, priors: Array
) -> tuple[Array, Array, Array]:
    """For each prior: the log-likelihood, its slope in μ, and the sum of the rows' expected precisions."""
    size, by_level, levels = len(priors), priors.T.copy(), np.empty(len(common))
    log_likelihood, score, precision = np.zeros(size), np.zeros(size), np.zeros(size)
    likelihood, density, weighted = np.empty(len(levels)), np.zeros(size), np.zeros(size)
    for i in range(len(distance)):
        _likelihoods(distance[i], noise[i], stretch[i], common, levels, likelihood)
        for k in range(len(levels)):
            plain, precise, mass = likelihood[k], likelihood[k] / (levels[k] + noise[i]), by_level[k]
            for h in range(size):
                density[h] += plain * mass[h]
                weighted[h] += precise * mass[h]
        for h in range(size):
            expected = counts[i] * weighted[h] / density[h]
            log_likelihood[h] += counts[i] * math.log(density[h])
            score[h] += expected * distance[i]
            precision[h] += expected
            density[h] = weighted[h] = 0.0
    return log_likelihood, score, precision


@kernel
def _moments(
    distance: Array,
    noise: Array,
    stretch: Array,
    common: Array,
    priors: Array,
    weights: Array,
    shift: Array,
    shift_var: Array,
) -> tuple[Array, Array]:
    """The mean and variance of θᵢ, where prior h has probability weightsₕ and gives μ ~ N(shiftₕ, shift_varₕ)."""
    size, count, by_level, levels = len(priors), len(common), priors.T.copy(), np.empty(len(common))
    means, variances = np.empty(len(distance)), np.empty(len(distance))
    likelihood, density, chance = np.empty(count), np.zeros(size), np.empty(count)
    first, second = np.empty(count), np.empty(count)  # μ and μ², summed over the event that the row is at a level.
    for i in range(len(distance)):
        _likelihoods(distance[i], noise[i], stretch[i], common, levels, likelihood)
        for k in range(count):
            plain, mass = likelihood[k], by_level[k]
            chance[k] = first[k] = second[k] = 0.0
            for h in range(size):
                density[h] += plain * mass[h]
        for h in range(size):
            share, mass = weights[h] / density[h], priors[h]
            once, twice = share * shift[h], share * (shift[h] ** 2 + shift_var[h])
            density[h] = 0.0
            for k in range(count):
                chance[k] += share * mass[k]
                first[k] += once * mass[k]
                second[k] += twice * mass[k]
        total = mean = variance = 0.0
        for k in range(count):
            total += likelihood[k] * chance[k]
            mean += likelihood[k] * (levels[k] * distance[i] * chance[k] + noise[i] * first[k]) / (levels[k] + noise[i])
        mean /= total
        for k in range(count):
            removed = noise[i] / (levels[k] + noise[i])
            gap = levels[k] / (levels[k] + noise[i]) * distance[i] - mean
            squares = chance[k] * (removed * levels[k] + gap**2) + removed * (2 * gap * first[k] + removed * second[k])
            variance += likelihood[k] * squares
        means[i], variances[i] = mean, variance / total
    return means, variances
