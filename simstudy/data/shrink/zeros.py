"""The probability that an effect is exactly 0, which a false sign rate must count.

The prior of `shrink` has no mass at 0, and its centre may lie between the zeros and the other effects. So the
probability comes from a mixture of its own, with free weights on 0 and on effects of either sign and any size.
"""

import math

import numpy as np

from simstudy.estimators.effect_priors import typical_variance
from simstudy.estimators.effects_posterior import pieces
from simstudy.estimators.mixing import Likelihoods, most_likely_weights
from simstudy.validation import Array

_LEAST_SIZE = 0.7  # In typical standard errors. No table can tell smaller effects from a mix of these and zeros.
_MOST_FITTED = 10_000  # Rows.
_SHORTEST_STRETCH = 8


def chance_of_zero(y: Array, noise_var: Array, order: Array | None) -> Array:
    """For rows sorted by `order`, if there is one. Stretches of doubling length then have their own weights."""
    if order is None:
        return _among_like_rows(y, noise_var)
    halvings = max(len(y) // _SHORTEST_STRETCH, 1).bit_length()
    last_rows = len(y) // 2 ** np.arange(halvings) - 1
    starts = np.unique(np.searchsorted(order, order[last_rows], side="right"))[:-1]  # None parts a tie.
    return np.concatenate(list(map(_among_like_rows, np.split(y, starts), np.split(noise_var, starts))))


def _among_like_rows(y: Array, noise_var: Array) -> Array:
    unit = math.sqrt(typical_variance(noise_var))
    z, noise = y / unit, noise_var / unit**2
    means, variances = _components(np.abs(z).max())
    fitted = np.arange(len(z))
    if len(z) > _MOST_FITTED:  # Evenly spaced by rank.
        fitted = np.argsort(z / np.sqrt(noise))[((np.arange(_MOST_FITTED) + 0.5) * len(z) / _MOST_FITTED).astype(int)]
    values = _likelihoods(z[fitted], noise[fitted], means, variances)
    # One more row counts as a known zero. Without it, a small table often gives 0 no weight at all.
    values = np.vstack([values, np.eye(1, len(means))])
    likelihoods = Likelihoods(values.ravel(), np.zeros(len(values), np.int64), len(means) * np.arange(len(values) + 1))
    weights, _ = most_likely_weights(likelihoods, np.ones(len(means)), tolerance=1e-6)
    if len(fitted) < len(z):  # A row that was left out may be larger than all others.
        weights[-1] += 1 / len(z)
    used = weights > 0
    chances = np.empty(len(z))
    for rows in pieces(len(z)):
        joint = weights[used] * _likelihoods(z[rows], noise[rows], means[used], variances[used])
        chances[rows] = joint[:, 0] / joint.sum(axis=1)
    return chances


def _components(largest: float) -> tuple[Array, Array]:
    """Means and variances: first 0, then for each size r, N(−r, r²/4), N(r, r²/4) and N(0, r²). The last is widest."""
    sizes = [_LEAST_SIZE]
    while sizes[-1] < largest:  # Far from 0, a rough fit is enough to rule it out.
        sizes.append(sizes[-1] * (math.sqrt(2) if sizes[-1] < 16 else 4))
    r = np.array(sizes)
    return np.r_[0, -r, r, 0 * r], np.r_[0, r / 2, r / 2, r] ** 2


def _likelihoods(z: Array, noise: Array, means: Array, variances: Array) -> Array:
    """Of each row under each component, over a factor for each row that prevents underflow."""
    precision = 1 / (noise[:, None] + variances)
    exponent = -0.5 * (z[:, None] - means) ** 2 * precision
    return np.exp(exponent - exponent.max(axis=1, keepdims=True)) * np.sqrt(precision * noise[:, None])
