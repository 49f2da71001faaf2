"""Rules that integrate over the prior variances, where the paper's rule maximises. They are our extension."""

import functools
from typing import Literal

import numpy as np

from simstudy import chain
from simstudy.checks import Array
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.unordered import unordered_posterior
from simstudy.sums import block_energies, stepwise_distance

UNORDERED_SHARE = 0.5


class Blockwise(Estimate):
    """`ordered_bayes` with one noise variance. Its loss needs no full array."""

    def __init__(self, y: Array, noise_var: float) -> None:
        ends = chain.block_ends(y.shape[1])
        sizes, energies = np.diff(ends, prepend=0), block_energies(y, ends)
        fit = chain.ordered_blocks(energies / noise_var, ends)
        data = functools.cache(y.copy)  # Copied with the mean, so the variance survives a later change to y.
        super().__init__(
            lambda: np.repeat(fit.weights, sizes, 1) * data(),
            lambda: fit.by_coordinate(ends).variance(data(), noise_var),
            lambda: np.repeat(fit.weights, sizes, 1),
        )
        starts = np.arange(len(y) + 1) * len(ends)
        self._blocks = y, fit.weights.ravel(), np.tile(ends, len(y)), starts, (energies / sizes).ravel()

    def loss(self, head: Array, counts: Array | None = None) -> Array:
        return stepwise_distance(*self._blocks, head)


def _ordered(z: Array) -> chain.Shrinkage:
    ends = chain.block_ends(z.shape[1])
    return chain.ordered_blocks(block_energies(z, ends), ends).by_coordinate(ends)


def _estimate(y: Array, z: Array, noise_var: NoiseVar, fit: chain.Shrinkage, **details: Array) -> Estimate:
    return Estimate(fit.weights * y, lambda: fit.variance(z, 1.0) * noise_var, fit.weights, **details)


@estimator()
def ordered_bayes(
    y: Array, noise_var: NoiseVar, *, prior_on: Literal["standardised", "theta"] = "standardised"
) -> Estimate:
    """The posterior mean and variance under θᵢ ~ N(0, vᵢ) and a prior on the nonincreasing profile v.

    With unequal noise variances it is vᵢ/λᵢ that does not rise, as in `isotonic_eb`, or with `prior_on="theta"` vᵢ.
    """
    if not isinstance(noise_var, np.ndarray):
        return Blockwise(y, noise_var)
    if prior_on == "theta":
        _, weights, variance = chain.posterior(y, noise_var)
        return Estimate(weights * y, variance, weights)
    z = y / np.sqrt(noise_var)
    return _estimate(y, z, noise_var, _ordered(z))


@estimator()
def global_local(y: Array, noise_var: NoiseVar) -> Estimate:
    """The posterior mean and variance under an even mixture of `ordered_bayes`'s prior and priors without order.

    Those are spike-and-slab, horseshoe and normal priors, and all are on θᵢ/√λᵢ. The result's
    `ordered_probability` is the posterior probability of the ordered prior.
    """
    z = y / np.sqrt(noise_var)
    ordered = _ordered(z)
    fit = chain.mixture(ordered, unordered_posterior(z), UNORDERED_SHARE)
    chance = np.minimum((1 - UNORDERED_SHARE) * np.exp(ordered.log_evidence - fit.log_evidence), 1)
    return _estimate(y, z, noise_var, fit, ordered_probability=chance)
