"""Rules that integrate over the prior variances, where the paper's rule maximises. They are our extension."""

import functools
import math
from typing import Literal

import numpy as np

from simstudy._numerics import chain
from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import block_energies, stepwise_distance
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.exact_marginals import AveragedMarginals
from simstudy.estimators.ordered_marginals import OrderedMarginals
from simstudy.estimators.unordered import ShiftMoments, unordered_posterior
from simstudy.estimators.unordered_marginals import UnorderedMarginals
from simstudy.validation import Array


class Blockwise(Estimate):
    """An estimate whose weights are constant on blocks, for one noise variance. Its loss needs no full array."""

    def __init__(self, y: Array, noise_var: float, energies: Array, marginals: OrderedMarginals) -> None:
        fit, ends = marginals.fit, marginals.ends
        sizes = np.diff(ends, prepend=0)
        data = functools.cache(y.copy)  # Copied with the mean, so the variance survives a later change to y.
        super().__init__(
            lambda: np.repeat(fit.weights, sizes, 1) * data(),
            lambda: np.repeat(fit.weights * noise_var, sizes, 1) + np.repeat(fit.spread, sizes, 1) * data() * data(),
            lambda: np.repeat(fit.weights, sizes, 1),
            marginals=marginals,
        )
        starts = np.arange(len(y) + 1) * len(ends)
        self._blocks = y, fit.weights.ravel(), np.tile(ends, len(y)), starts, (energies / sizes).ravel()

    def loss(self, head: Array, counts: Array | None = None) -> Array:
        return stepwise_distance(*self._blocks, head)


def _ordered(y: Array, noise_var: NoiseVar, energies: Array) -> OrderedMarginals:
    """The posterior under the ordered prior on θᵢ/√λᵢ, from the blocks' sums of y²/λ."""
    ends = chain.block_ends(y.shape[1])
    profiles = functools.partial(chain.block_profiles, ends=ends)
    return OrderedMarginals(y, noise_var, chain.ordered_blocks(energies, ends), ends, energies, profiles, noise_var)


def _ordered_on_theta(y: Array, noise_var: Array) -> OrderedMarginals:
    """The posterior under the ordered prior on θ itself, whose levels are multiples of the median noise variance."""
    p, unit = y.shape[1], float(np.median(noise_var))
    squares, noise = y * y / unit, noise_var / unit
    fit, profiles = chain.ordered_coordinates(squares, noise), functools.partial(chain.coordinate_profiles, noise=noise)
    # Each piece of a row runs the chains over all of it, so the pieces must be few.
    return OrderedMarginals(y, noise_var, fit, np.arange(1, p + 1), squares, profiles, unit, at_once=max(1024, p // 64))


def either_order(z: Array, ordered: OrderedMarginals, dense: bool = True) -> tuple[ShiftMoments, AveragedMarginals]:
    """The posterior under an even mixture of the ordered prior and those without order. z is y/√λ."""
    fit = ordered.fit
    (other, shift, variance), kept = unordered_posterior(z, fit.log_evidence, dense)
    chance = 1 / (1 + np.exp(np.minimum(other - fit.log_evidence, 700)))
    _mix_in(shift, variance, chance, z, fit.weights, fit.spread, ordered.ends)
    moments = ShiftMoments(np.logaddexp(fit.log_evidence, other) - math.log(2), shift, variance)
    unordered = UnorderedMarginals(ordered.y, ordered.noise_var, kept)
    return moments, AveragedMarginals(ordered.y, ordered, unordered, chance)


def global_local_posterior(y: Array, noise_var: NoiseVar) -> tuple[ShiftMoments, AveragedMarginals]:
    """The moments and the evidence for y/√λ, and the marginals for θ itself."""
    z = y / np.sqrt(noise_var)
    return either_order(z, _ordered(y, noise_var, block_energies(z, chain.block_ends(y.shape[1]))))


@kernel
def _mix_in(shift: Array, variance: Array, chance: Array, z: Array, weights: Array, spread: Array, ends: Array) -> None:
    """Average the moments, in place, with those of a `Shrinkage` by block that has this chance in each row."""
    for row in range(len(z)):
        block = 0
        for i in range(z.shape[1]):
            if i == ends[block]:
                block += 1
            gap = (weights[row, block] - 1) * z[row, i] - shift[row, i]
            move, own = chance[row] * gap, weights[row, block] + spread[row, block] * z[row, i] ** 2
            shift[row, i] += move
            variance[row, i] = chance[row] * own + (1 - chance[row]) * (variance[row, i] + move * gap)


@estimator()
def ordered_bayes(
    y: Array, noise_var: NoiseVar, *, prior_on: Literal["standardised", "theta"] = "standardised"
) -> Estimate:
    """The posterior mean and variance under θᵢ ~ N(0, vᵢ) and a prior on the nonincreasing profile v.

    θ̂ᵢ = E(vᵢ/(vᵢ + λ) | y)·yᵢ. It is our extension of the paper's rule, which maximises over v.
    With unequal noise variances it is vᵢ/λᵢ that does not rise, as in `isotonic_eb`, or with `prior_on="theta"` vᵢ.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    prior_on : {"standardised", "theta"}
        Whether vᵢ/λᵢ or vᵢ is ordered.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> ordered_bayes([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.7 , -2.63,  0.12,  0.15])
    """
    ends = chain.block_ends(y.shape[1])
    if not isinstance(noise_var, np.ndarray):
        energies = block_energies(y, ends)
        return Blockwise(y, noise_var, energies, _ordered(y, noise_var, energies / noise_var))
    if prior_on == "theta":
        marginals = _ordered_on_theta(y, noise_var)
        fit = marginals.fit
        return Estimate(fit.weights * y, fit.variance(y, noise_var), fit.weights, marginals=marginals)
    z = y / np.sqrt(noise_var)
    marginals = _ordered(y, noise_var, block_energies(z, ends))
    fit = marginals.fit.by_coordinate(ends)
    return Estimate(fit.weights * y, lambda: fit.variance(z, 1.0) * noise_var, fit.weights, marginals=marginals)


@estimator()
def global_local(y: Array, noise_var: NoiseVar) -> Estimate:
    """The posterior mean and variance under an even mixture of `ordered_bayes`'s prior and priors without order.

    Those are spike-and-slab, horseshoe and normal priors, and all are on θᵢ/√λᵢ. Some slabs lie on one side of 0,
    so the result has no `weights`. Its `ordered_probability` is the posterior probability of the ordered prior.
    The rule is our extension of the paper.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> global_local([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.71, -2.66,  0.13,  0.18])
    """
    fit, marginals = global_local_posterior(y, noise_var)
    return Estimate(
        y + np.sqrt(noise_var) * fit.shift,
        lambda: fit.variance * noise_var,
        marginals=marginals,
        ordered_probability=marginals.chance,
    )
