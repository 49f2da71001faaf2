"""The ordered prior about an unknown centre: θᵢ − μ has a variance that does not rise along the order."""

import math
from dataclasses import dataclass, replace

import numpy as np

from simstudy._numerics import chain
from simstudy.estimators.centre_grid import centre_grid, few_rows_decide, grid_about_mode
from simstudy.estimators.effects_posterior import EffectsPosterior, GivenLevel, Rows, over_centres
from simstudy.estimators.hierarchy import unordered
from simstudy.estimators.normal_mixture import Mixture
from simstudy.validation import Array

_NEGLIGIBLE = 1e-14  # The posterior probability of a level.
_FAR = np.geomspace(1.2, 200, 20)  # Values of log v, over the largest noise variance.


def lasting_chain(noise: Array) -> tuple[chain.Levels, chain.Prior]:
    """A prior on the profile, in the unit of the median noise variance, with no level 0 and little mass near it.

    Small effects cannot be told from none. `ordered_bayes`'s chains then go to 0, and give intervals of no width.
    """
    low, high = math.log(noise.min()), math.log(noise.max())
    nodes = np.r_[np.arange(low - 7, high + 1, 0.6), high + _FAR]
    # The second term lets the profile follow rows that are far more precise than the median one.
    rising = 1 / (1 + np.exp(-nodes)) + 1e-3 / (1 + np.exp(low - nodes))
    mass = np.gradient(nodes) * rising / (1 + (np.maximum(nodes, 0) / 3) ** 2)
    mass /= mass.sum()
    return chain.Levels(np.exp(nodes), mass), chain.FADING._replace(rate=3, delay=3, ending=mass[0], holding=0.3)


@dataclass(frozen=True)
class _GivenOrder:
    """The posterior under the ordered prior. The arrays in `by_block` have one row for each block of the table."""

    block_of_row: Array
    by_block: GivenLevel
    centre: Mixture

    def given_level(self, rows: Rows) -> GivenLevel:
        blocks = self.block_of_row[rows]
        chance, levels, centre_mean, centre_variance = self.by_block
        used = chance[np.unique(blocks)].max(axis=0) > _NEGLIGIBLE
        cells = np.ix_(blocks, used)
        mean, variance = np.asarray(centre_mean)[cells], np.asarray(centre_variance)[cells]
        return GivenLevel(chance[cells], levels[used], mean, variance)


@dataclass(frozen=True)
class _OrderedModel:
    y: Array
    noise_var: Array
    unit: float  # The median noise variance.
    ends: Array  # Of the blocks of rows that share a variance.
    levels: chain.Levels
    prior: chain.Prior

    def given(self, centres: Array) -> chain.LevelChances:
        squares = (self.y - centres[:, None]) ** 2 / self.unit
        fit = chain.coordinate_chances(squares, self.noise_var / self.unit, self.ends, self.levels, self.prior)
        return fit._replace(log_evidence=fit.log_evidence - len(self.y) / 2 * math.log(self.unit))

    def mode_of_centre(self, start: float) -> tuple[float, float]:
        """By EM, with a rough standard deviation. The expected 1/(vᵢ + λᵢ) is (1 − wᵢ)/λᵢ."""
        mode, noise = start, self.noise_var / self.unit
        for _ in range(50):
            squares = (self.y[None] - mode) ** 2 / self.unit
            (kept,) = chain.coordinate_posterior(squares, noise, self.ends, self.levels, self.prior).weights
            precision = np.maximum(1 - kept, 1e-16) / self.noise_var
            move, sd = precision @ (self.y - mode) / precision.sum(), precision.sum() ** -0.5
            mode += move
            if abs(move) < 0.1 * sd:
                break
        return mode, sd


def ordered_about_centre(y: Array, noise_var: Array, order: Array) -> EffectsPosterior:
    """For checked vectors sorted by `order`. μ has a flat prior, and rows that tie in `order` share a variance.

    The order may be wrong, so its prior has half of the prior probability, and that of `hierarchical` the rest.
    """
    other = unordered(y, noise_var)
    part, log_evidence = _given_order(y, noise_var, order)
    log_total = np.logaddexp(log_evidence, other.log_evidence)
    chance, rest = math.exp(log_evidence - log_total), math.exp(other.log_evidence - log_total)
    return replace(
        other,
        parts=[part, *other.parts],
        chances=np.append(chance, rest * other.chances),
        log_evidence=log_total - math.log(2),
        features={"ordered": chance} | {name: rest * own for name, own in other.features.items()},
    )


def _block_ends(order: Array) -> Array:
    """The chain's usual blocks, lengthened so that none parts a tie."""
    tie_ends = np.append(np.flatnonzero(order[1:] != order[:-1]) + 1, len(order))
    return np.unique(tie_ends[np.searchsorted(tie_ends, chain.block_ends(len(order)))])


def _given_order(y: Array, noise_var: Array, order: Array) -> tuple[_GivenOrder, float]:
    """The posterior under the ordered prior alone, and the log density of y."""
    unit = float(np.median(noise_var))
    model = _OrderedModel(y, noise_var, unit, _block_ends(order), *lasting_chain(noise_var / unit))
    if few_rows_decide(noise_var):
        centres, log_widths = centre_grid(lambda centres: model.given(centres).log_evidence, y, noise_var, 0.002)
    else:
        late_median = float(np.median(y[order >= order[len(y) // 2]]))
        centres, log_widths = grid_about_mode(*model.mode_of_centre(late_median))

    fit = model.given(centres)
    log_masses = fit.log_evidence + log_widths
    log_evidence = float(np.logaddexp.reduce(log_masses))
    masses = np.exp(log_masses - log_evidence)
    chance, mean, variance = over_centres(masses[:, None, None] * fit.chances, centres)
    by_block = GivenLevel(chance, unit * model.levels.variances, mean, variance)
    # The last block's level decides how well the centre is known, so μ is nearly normal given it.
    centre = Mixture(chance[-1:], mean[-1:], np.sqrt(variance[-1:]))
    return _GivenOrder(chain.block_of(np.arange(len(y)), model.ends), by_block, centre), log_evidence
