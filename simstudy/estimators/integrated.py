"""Rules that integrate over the prior variances, where the paper's rule maximises. They are our extension."""

import functools
import math
from typing import Literal

import numpy as np

from simstudy._numerics import chain
from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import block_energies, stepwise_distance
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.unordered import Moments, unordered_posterior
from simstudy.validation import Array


class Blockwise(Estimate):
    """`ordered_bayes` with one noise variance. Its loss needs no full array."""

    def __init__(self, y: Array, noise_var: float) -> None:
        ends = chain.block_ends(y.shape[1])
        sizes, energies = np.diff(ends, prepend=0), block_energies(y, ends)
        fit = chain.ordered_blocks(energies / noise_var, ends)
        data = functools.cache(y.copy)  # Copied with the mean, so the variance survives a later change to y.
        super().__init__(
            lambda: np.repeat(fit.weights, sizes, 1) * data(),
            lambda: np.repeat(fit.weights * noise_var, sizes, 1) + np.repeat(fit.spread, sizes, 1) * data() * data(),
            lambda: np.repeat(fit.weights, sizes, 1),
        )
        starts = np.arange(len(y) + 1) * len(ends)
        self._blocks = y, fit.weights.ravel(), np.tile(ends, len(y)), starts, (energies / sizes).ravel()

    def loss(self, head: Array, counts: Array | None = None) -> Array:
        return stepwise_distance(*self._blocks, head)


def _ordered(z: Array) -> tuple[chain.Shrinkage, Array]:
    ends = chain.block_ends(z.shape[1])
    return chain.ordered_blocks(block_energies(z, ends), ends), ends


def either_order(z: Array, ordered: chain.Shrinkage, ends: Array, dense: bool = True) -> tuple[Moments, Array]:
    """The posterior under an even mixture of the ordered prior and those without order, and the first's probability."""
    other, shift, variance = unordered_posterior(z, ordered.log_evidence, dense)
    chance = 1 / (1 + np.exp(np.minimum(other - ordered.log_evidence, 700)))
    _mix_in(shift, variance, chance, z, ordered.weights, ordered.spread, ends)
    return Moments(np.logaddexp(ordered.log_evidence, other) - math.log(2), shift, variance), chance


@kernel
def _mix_in(shift: Array, variance: Array, chance: Array, z: Array, weights: Array, spread: Array, ends: Array) -> None:
    """Average the moments, in place, with those of a `Shrinkage` by block that has this chance in each row."""
    for row in range(len(z)):
        block = 0
        for i in range(z.shape[1]):
            block += i == ends[block]
            gap = (weights[row, block] - 1) * z[row, i] - shift[row, i]
            move, own = chance[row] * gap, weights[row, block] + spread[row, block] * z[row, i] ** 2
            shift[row, i] += move
            variance[row, i] = chance[row] * own + (1 - chance[row]) * (variance[row, i] + move * gap)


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
    fit = chain.Shrinkage.by_coordinate(*_ordered(z))
    return Estimate(fit.weights * y, lambda: fit.variance(z, 1.0) * noise_var, fit.weights)


@estimator()
def global_local(y: Array, noise_var: NoiseVar) -> Estimate:
    """The posterior mean and variance under an even mixture of `ordered_bayes`'s prior and priors without order.

    Those are spike-and-slab, horseshoe and normal priors, and all are on θᵢ/√λᵢ. Some slabs lie on one side of 0,
    so the result has no `weights`. Its `ordered_probability` is the posterior probability of the ordered prior.
    """
    z = y / np.sqrt(noise_var)
    fit, chance = either_order(z, *_ordered(z))
    return Estimate(y + np.sqrt(noise_var) * fit.shift, lambda: fit.variance * noise_var, ordered_probability=chance)
