"""The ordered prior about an unknown centre: θᵢ − μ has a variance that does not rise along the order."""

import math

import numpy as np

from simstudy._numerics import chain
from simstudy.estimators.centre_grid import centre_grid, few_rows_decide
from simstudy.estimators.contract import Estimate
from simstudy.estimators.hierarchy import hierarchical
from simstudy.validation import Array

_STEP = 0.5
_NODES = _STEP * np.arange(-8, 9)  # The centre is integrated at its mode + sd·sinh(node), which reaches 27 sd.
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


def ordered_about_centre(y: Array, noise_var: Array, order: Array) -> Estimate:
    """For checked vectors sorted by `order`. μ has a flat prior, and rows that tie in `order` share a variance.

    The order may be wrong, so its prior has half of the prior probability, and `hierarchical` the rest. The result's
    `ordered` is its posterior probability.
    """
    unordered, unit = hierarchical(y, noise_var), float(np.median(noise_var))
    levels, prior = lasting_chain(noise := noise_var / unit)
    tie_ends = np.append(np.flatnonzero(order[1:] != order[:-1]) + 1, len(y))
    ends = np.unique(tie_ends[np.searchsorted(tie_ends, chain.block_ends(len(y)))])

    def given(centres: Array) -> chain.Posterior:
        gaps = y - centres[:, None]
        fit = chain.coordinate_posterior(gaps * gaps / unit, noise, ends, levels, prior)
        log_evidence = fit.log_evidence - len(y) / 2 * math.log(unit)
        return chain.Posterior(log_evidence, fit.weights, fit.variance(gaps, noise_var))

    if few_rows_decide(noise):
        centres, log_widths = centre_grid(lambda centres: given(centres).log_evidence, y, noise_var, 0.002)
    else:
        mode = np.median(y[order >= order[len(y) // 2]])
        for _ in range(50):  # EM, where the expected 1/(vᵢ + λᵢ) is (1 − wᵢ)/λᵢ.
            precision = np.maximum(1 - given(np.array([mode])).weights[0], 1e-16) / noise_var
            move, sd = (precision * (y - mode)).sum() / precision.sum(), precision.sum() ** -0.5
            mode += move
            if abs(move) < 0.05 * sd:
                break
        centres, log_widths = mode + sd * np.sinh(_NODES), np.log(_STEP * sd * np.cosh(_NODES))
    log_evidence, means, variances = np.empty(len(centres)), *np.empty((2, len(centres), len(y)))
    for some in np.array_split(np.arange(len(centres)), 3):  # All at once would double the peak memory.
        log_evidence[some], kept, variances[some] = given(centres[some])
        means[some] = kept * y + (1 - kept) * centres[some, None]
    log_masses = np.append(log_evidence + log_widths, unordered.log_evidence)
    chances = np.exp(log_masses - log_masses.max())
    chances /= chances.sum()
    parts = list(zip(chances, [*means, unordered.mean], [*variances, unordered.variance]))
    mean = sum(chance * each for chance, each, _ in parts)
    variance = sum(chance * (own + (each - mean) ** 2) for chance, each, own in parts)
    return Estimate(
        mean, variance, centre=(chances * np.append(centres, unordered.centre)).sum(), ordered=1 - chances[-1]
    )
