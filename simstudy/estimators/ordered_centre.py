"""The ordered prior about an unknown centre: θᵢ − μ has a variance that does not rise along the order."""

import numpy as np

from simstudy import chain
from simstudy.checks import Array
from simstudy.estimators.contract import Estimate
from simstudy.estimators.hierarchy import hierarchical

_STEP = 0.5
_NODES = _STEP * np.arange(-8, 9)  # The centre is integrated at its mode + sd·sinh(node), which reaches 27 sd.


def ordered_about_centre(y: Array, noise_var: Array, order: Array) -> Estimate:
    """For checked vectors sorted by `order`. μ has a flat prior, and rows that tie in `order` share a variance.

    The ordered prior expects decay, and where there is none its late intervals are too short. So it has half of the
    prior probability, and `hierarchical` the rest. The result's `ordered` is its posterior probability.
    """
    tie_ends = np.append(np.flatnonzero(order[1:] != order[:-1]) + 1, len(y))
    ends = np.unique(tie_ends[np.searchsorted(tie_ends, chain.block_ends(len(y)))])

    def given(centres: Array) -> chain.Posterior:
        return chain.posterior(y - centres[:, None], noise_var, ends=ends)

    mode = np.median(y[order >= order[len(y) // 2]])
    for _ in range(50):  # EM, where the expected 1/(vᵢ + λᵢ) is (1 − wᵢ)/λᵢ.
        precision = np.maximum(1 - given(np.array([mode])).weights[0], 1e-16) / noise_var
        move, sd = (precision * (y - mode)).sum() / precision.sum(), precision.sum() ** -0.5
        mode += move
        if abs(move) < 0.05 * sd:
            break

    centres = mode + sd * np.sinh(_NODES)
    log_evidence, means, variances = np.empty(len(centres)), *np.empty((2, len(centres), len(y)))
    for some in np.array_split(np.arange(len(centres)), 3):  # All at once would double the peak memory.
        log_evidence[some], kept, variances[some] = given(centres[some])
        means[some] = centres[some, None] + kept * (y - centres[some, None])
    unordered = hierarchical(y, noise_var)
    log_masses = np.append(log_evidence + np.log(_STEP * sd * np.cosh(_NODES)), unordered.log_evidence)
    chances = np.exp(log_masses - log_masses.max())
    chances /= chances.sum()
    parts = list(zip(chances, [*means, unordered.mean], [*variances, unordered.variance]))
    mean = sum(chance * each for chance, each, _ in parts)
    variance = sum(chance * (own + (each - mean) ** 2) for chance, each, own in parts)
    return Estimate(
        mean, variance, centre=(chances * np.append(centres, unordered.centre)).sum(), ordered=1 - chances[-1]
    )
