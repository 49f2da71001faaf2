"""The exact posterior under a prior on a nonincreasing profile of prior variances.

θᵢ ~ N(0, vᵢ), where v takes its values on a grid of levels that starts with 0, and is constant on fixed
blocks of indices. The first block's level is drawn from the levels' masses. From one block to the next the
level stays, or is drawn again from those that are no higher. So the levels are a Markov chain, and
one pass forward and one back give their posterior. Two such chains are averaged with `power_laws`.
Nothing here checks its input.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy._numerics import power_laws
from simstudy._numerics.chain_passes import by_block, by_coordinate, mix_in
from simstudy.validation import Array


class Prior(NamedTuple):
    """The level is drawn again at the rate `rate`/(`delay` + i).

    Such a draw weighs the present level by `holding`, 0 by `ending`, and those between by their masses.
    Apart from `zero_mass` at 0, log(v/λ) is Cauchy with this `centre` and `spread`, cut off below `lowest`.
    """

    rate: float
    delay: float
    ending: float
    lowest: float
    centre: float
    spread: float
    zero_mass: float = 0.1
    holding: float = 0.0
    odds: float = 1.0  # Against `power_laws`.


# No single chain suits both a signal that fades into the noise and one that stops while it is still strong.
FADING = Prior(rate=6, delay=12, ending=0.05, lowest=-3.2, centre=0.3, spread=1, holding=1, odds=2.8)
ABRUPT = Prior(rate=1.5, delay=6, ending=2, lowest=0.6, centre=2.5, spread=1, odds=2.9)
# A short vector has no long tail of zeros to reward a bold prior, and its drops must come sooner.
_IF_SHORT = {
    FADING: FADING._replace(rate=59, delay=69, ending=0.01, centre=1.1, holding=0.87, odds=18),
    ABRUPT: ABRUPT._replace(rate=37, delay=120, ending=0.38, centre=0.14, spread=2.5, odds=16),
}

# Values of log(v/λ): closest near 0, where the level matters most, and reaching past any y²/λ that is accepted.
NODES = np.r_[2 * np.sinh(np.arange(-6, 16) / 5), 26, 36, 60, 150, 645]
_BLOCK_GROWTH = 40  # A block is at most 1/40 of what precedes it, so a cut-off inside one costs at most 2.5%.
_NOT_KEPT = np.empty((0, 0, 0))


class Levels(NamedTuple):
    """Rising prior variances v/λ, as a rule from 0, and their positive prior masses."""

    variances: Array
    mass: Array


class Shrinkage(NamedTuple):
    """Each row's log density under a prior, and by column the posterior mean and variance of w = v/(v + λ)."""

    log_evidence: Array
    weights: Array
    spread: Array

    def variance(self, y: Array, noise_var: float | Array) -> Array:
        """That of θᵢ, which is N(w·yᵢ, w·λᵢ) given w."""
        return self.weights * noise_var + self.spread * y * y

    def by_coordinate(self, ends: Array) -> "Shrinkage":
        """With each block's column repeated for its coordinates."""
        block = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        return Shrinkage(self.log_evidence, self.weights.take(block, axis=1), self.spread.take(block, axis=1))


@lru_cache(maxsize=64)
def block_ends(p: int) -> Array:
    """Block b is `ends[b - 1]:ends[b]`. For large p there are about 40·log(p/20) of them."""
    ends = [1]
    while ends[-1] < p:
        ends.append(min(p, ends[-1] + 1 + ends[-1] // _BLOCK_GROWTH))
    return np.array(ends)


@lru_cache(maxsize=64)
def chains(p: int) -> list[Prior]:
    """Each constant is a geometric mean of its values for long and for short vectors, with equal weights at p = 100."""
    shortness, haste = 1 / (1 + (p / 100) ** 2), 1 + 40 / p**2

    def blended(long: Prior) -> Prior:
        pairs = zip(long, _IF_SHORT[long])
        return Prior(*(own if own == short else own * (short / own) ** shortness for own, short in pairs))

    fading, abrupt = blended(FADING), blended(ABRUPT)
    # Among a handful of coordinates, a signal can only stop at once.
    return [fading, abrupt._replace(rate=abrupt.rate * haste, odds=abrupt.odds * haste)]


def levels_at(nodes: Array, prior: Prior) -> Levels:
    """The prior, rounded to this rising grid of log(v/λ). Nodes that are too low go, as does mass above the grid."""
    nodes = nodes[nodes >= prior.lowest]
    edges = np.concatenate([[prior.lowest], (nodes[1:] + nodes[:-1]) / 2, [1.5 * nodes[-1] - 0.5 * nodes[-2]]])
    above = np.arctan2(prior.spread, edges - prior.centre)
    mass = (1 - prior.zero_mass) * (above[:-1] - above[1:]) / above[0]
    return Levels(np.append(0, np.exp(nodes)), np.append(prior.zero_mass, mass))


def _drops(ends: Array, prior: Prior) -> tuple[Array, tuple[float, float]]:
    """The chance of no new draw after each block, and the two weights that a draw adds to the masses."""
    stay = ((np.append(0, ends[:-1]) + prior.delay) / (ends + prior.delay)) ** prior.rate
    return stay, (float(prior.ending), float(prior.holding))


def block_posterior(
    energies: Array, ends: Array, levels: Levels, prior: Prior, chances: Array = _NOT_KEPT
) -> Shrinkage:
    """One chain's posterior by block, for data of unit noise variance with these (rows, blocks) sums of squares.

    `chances`, if given, are zeros of shape (rows, blocks, levels), and get the posterior probabilities of the levels.
    """
    sizes = ends - np.append(0.0, ends[:-1])
    return Shrinkage(*by_block(energies, sizes, *levels, *_drops(ends, prior), chances))


def coordinate_posterior(
    squares: Array, noise: Array, ends: Array, levels: Levels, prior: Prior, chances: Array = _NOT_KEPT
) -> Shrinkage:
    """One chain's posterior for these (rows, p) values of y², with noise variances in the unit of the levels."""
    return Shrinkage(*by_coordinate(squares, noise, ends, *levels, *_drops(ends, prior), chances))


def averaged(fits: Sequence[tuple[Array, Array, Array]], odds: Sequence[float]) -> Shrinkage:
    """The posterior under a mixture of priors, in the arrays of the first fit."""
    log_evidence, weights, spread = fits[0]
    log_evidence += math.log(odds[0] / sum(odds))
    for (log_other, *moments), own in zip(fits[1:], odds[1:]):
        log_evidence = np.logaddexp(log_evidence, log_joint := log_other + math.log(own / sum(odds)))
        mix_in(weights, spread, np.exp(log_joint - log_evidence), *moments)
    return Shrinkage(log_evidence, weights, spread)


def _odds(p: int) -> list[float]:
    """Those of the two chains and the power laws."""
    return [*(prior.odds for prior in chains(p)), 1]


def ordered_blocks(energies: Array, ends: Array, nodes: Array = NODES) -> Shrinkage:
    """`block_posterior` under the mixture of the two chains and the power laws."""
    fits = [block_posterior(energies, ends, levels_at(nodes, prior), prior) for prior in chains(ends[-1])]
    return averaged([*fits, power_laws.by_block(energies, ends)], _odds(ends[-1]))


def stretched(prior: Prior, low: float, high: float) -> tuple[Levels, Prior]:
    """The prior for noise variances whose logarithms span `low` to `high` about λ's, and a grid that is fine there."""
    across = np.linspace(low, high, 1 + min(round(2 * (high - low)), 40))
    nodes = np.minimum(np.r_[NODES[NODES < 0] + low, across, NODES[NODES > 0] + high], NODES[-1])
    prior = prior._replace(lowest=prior.lowest + low, spread=prior.spread + (high - low) / 4)
    return levels_at(np.unique(nodes), prior), prior


def _stretched_chains(noise: Array) -> list[tuple[Levels, Prior]]:
    return [stretched(prior, math.log(noise.min()), math.log(noise.max())) for prior in chains(len(noise))]


def ordered_coordinates(squares: Array, noise: Array) -> Shrinkage:
    """`ordered_blocks` for (rows, p) values of y² with unequal noise variances, and the prior on θ itself.

    Both are in the unit of the levels, which is the median noise variance.
    """
    ends = block_ends(len(noise))
    fits = [coordinate_posterior(squares, noise, ends, levels, prior) for levels, prior in _stretched_chains(noise)]
    return averaged([*fits, power_laws.by_coordinate(squares, noise, ends)], _odds(len(noise)))


class LevelChances(NamedTuple):
    """One prior's posterior: chances (rows, blocks, levels) of the prior variances (blocks, levels)."""

    log_evidence: Array
    chances: Array
    variances: Array


class Profiles(NamedTuple):
    """The whole posterior of each block's prior variance, under a mixture of priors with these odds."""

    parts: list[LevelChances]
    odds: list[float]
    ends: Array

    def at(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The probabilities and the values of these coordinates' prior variances, each with a row for each."""
        log_joint = np.array([part.log_evidence + math.log(odds) for part, odds in zip(self.parts, self.odds)])
        shares = np.exp(log_joint - np.logaddexp.reduce(log_joint))
        blocks = block_of(columns, self.ends)
        chances = [share[rows, None] * part.chances[rows, blocks] for share, part in zip(shares, self.parts)]
        return np.hstack(chances), np.hstack([part.variances[blocks] for part in self.parts])

    def with_part(self, part: LevelChances, odds: float) -> "Profiles":
        """With one more prior, at these odds against all the others together."""
        return Profiles([*self.parts, part], [*self.odds, odds * sum(self.odds)], self.ends)


def block_of(columns: Array, ends: Array) -> Array:
    """Each coordinate's block. Those past the last block count as in it."""
    return np.searchsorted(ends[:-1], columns, side="right")


def block_chances(energies: Array, ends: Array, levels: Levels, prior: Prior) -> LevelChances:
    """The posterior of the levels behind `block_posterior`."""
    chances = np.zeros((len(energies), len(ends), len(levels.mass)))
    fit = block_posterior(energies, ends, levels, prior, chances)
    return LevelChances(fit.log_evidence, chances, np.broadcast_to(levels.variances, chances.shape[1:]))


def coordinate_chances(squares: Array, noise: Array, ends: Array, levels: Levels, prior: Prior) -> LevelChances:
    """The posterior of the levels behind `coordinate_posterior`."""
    chances = np.zeros((len(squares), len(ends), len(levels.mass)))
    fit = coordinate_posterior(squares, noise, ends, levels, prior, chances)
    return LevelChances(fit.log_evidence, chances, np.broadcast_to(levels.variances, chances.shape[1:]))


def _power_law_chances(log_evidence: Array, chances: Array, ends: Array) -> LevelChances:
    """A power law holds in all blocks at once, so each block has the same chances."""
    variances = power_laws.block_variances(ends)
    return LevelChances(log_evidence, np.broadcast_to(chances[:, None], (len(chances), *variances.shape)), variances)


def block_profiles(energies: Array, ends: Array, nodes: Array = NODES) -> Profiles:
    """The whole posterior behind `ordered_blocks`."""
    parts = [block_chances(energies, ends, levels_at(nodes, prior), prior) for prior in chains(ends[-1])]
    parts.append(_power_law_chances(*power_laws.block_chances(energies, ends), ends))
    return Profiles(parts, _odds(ends[-1]), ends)


def coordinate_profiles(squares: Array, noise: Array) -> Profiles:
    """The whole posterior behind `ordered_coordinates`."""
    ends = block_ends(len(noise))
    parts = [coordinate_chances(squares, noise, ends, levels, prior) for levels, prior in _stretched_chains(noise)]
    parts.append(_power_law_chances(*power_laws.coordinate_chances(squares, noise, ends), ends))
    return Profiles(parts, _odds(len(noise)), ends)
