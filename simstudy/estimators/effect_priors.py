"""The prior of `hierarchical` on the effects uᵢ about their centre, as a finite list of mixtures of centred normals.

Variances are in the unit of the table's typical noise variance, s².
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.validation import Array

SPARSE_PROBABILITY = 0.25
SHARES = 0.4 ** np.arange(1, 7)  # Of the rows that have large effects, under a sparse prior.
SMALL_VARIANCES = 2.0 ** np.arange(-5, 2)  # Of the other rows' effects. Much nearer 0, intervals would miss them.
POWERS = {0.0: 2 / 3, 0.5: 1 / 6, 1.0: 1 / 6}  # An effect's sd goes with this power of its standard error.
_STRAY = 4e-5  # Every prior has this mass on the variances 1, 4, 16, …, so that one wild row does not decide τ.


class EffectPriors(NamedTuple):
    """Under prior h, an effect has the variance `levels[k]` with probability `masses[h, k]`."""

    levels: Array
    masses: Array
    log_probability: Array
    is_sparse: Array

    def only(self, kept: Array) -> "EffectPriors":
        """These priors, and the levels that they use."""
        used = self.masses[kept].any(axis=0)
        masses = self.masses[np.ix_(kept, used)]
        return EffectPriors(self.levels[used], masses, self.log_probability[kept], self.is_sparse[kept])


def typical_variance(noise_var: Array) -> float:
    """s²: the median, or less if a fifth of the rows are far more precise. Noisy rows then do not set the scale."""
    return float(min(np.median(noise_var), 4 * np.quantile(noise_var, 0.2, method="higher")))


def without_extremes(noise: Array) -> Array:
    """Held to its 5th and 95th percentiles, so that under any power a very noisy row borrows from the others."""
    return noise.clip(np.quantile(noise, 0.05, method="higher"), np.quantile(noise, 0.95, method="lower"))


@lru_cache(maxsize=16)
def effect_priors(lowest: int, highest: int) -> EffectPriors:
    """The normal and the sparse priors, on the levels 0, 2^lowest, …, 2^highest."""
    exponents = np.arange(lowest, highest + 1)
    levels = np.append(0.0, 2.0**exponents)

    variances, probabilities = _scales(lowest, highest, per_level=4, share=1.0)
    families = [(_normal(variances, levels), (1 - SPARSE_PROBABILITY) * probabilities)]
    for share in SHARES:
        variances, probabilities = _scales(lowest, highest, per_level=1, share=share)
        family_probability = SPARSE_PROBABILITY * share / SHARES.sum() / len(SMALL_VARIANCES)
        large = share * _normal(variances, levels)
        for small in (1 - share) * _normal(SMALL_VARIANCES, levels):
            families.append((large + small, family_probability * probabilities))
    masses, probabilities = map(np.concatenate, zip(*families))

    stray = np.append(0.0, np.where((exponents >= 0) & (exponents % 2 == 0), _STRAY, 0.0))
    is_sparse = np.arange(len(masses)) >= len(families[0][0])
    return EffectPriors(levels, masses * (1 - stray.sum()) + stray, np.log(probabilities), is_sparse)


def _scales(lowest: int, highest: int, per_level: int, share: float) -> tuple[Array, Array]:
    """Values of τ², and the probability of those nearest to each, if (1 + share·τ²)^−½ is uniform on (0, 1)."""
    variances = 2 ** (np.arange(lowest * per_level, highest * per_level + 1) / per_level)
    edges = np.append(0, variances * 2 ** (0.5 / per_level))
    log_above = -0.5 * np.log1p(share * edges)
    return variances, -np.exp(log_above[:-1]) * np.expm1(np.diff(log_above))


def _normal(variances: Array, levels: Array) -> Array:
    """For each variance, the masses on its two neighbouring levels that have it as their mean."""
    return np.transpose([np.interp(variances, levels, indicator) for indicator in np.eye(len(levels))])
