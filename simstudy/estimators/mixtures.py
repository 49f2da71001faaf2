"""Priors Σ wⱼ·N(aⱼ, vⱼ) on θ, whose weights maximise the marginal likelihood."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.exact_marginals import FittedPriorMarginals
from simstudy.estimators.marginals import NORMAL
from simstudy.estimators.mixing import Likelihoods, most_likely_weights
from simstudy.validation import Array, InputError, Range

Tolerance = Annotated[float, Range(1e-10, 0.1)]

_REACH = 9.0  # Past this many standard deviations an atom has under 10⁻¹⁷ of the nearest one's likelihood.
_MOST_LIKELIHOODS = 250_000_000  # 2 GB.


@estimator()
def npmle(
    y: Array, noise_var: NoiseVar, *, points_per_sd: Annotated[int, Range(1, 1000)] = 8, tolerance: Tolerance = 1e-8
) -> Estimate:
    """Kiefer and Wolfowitz's nonparametric maximum-likelihood prior, on a grid that follows the data.

    The prior G maximises Σ log ∫ N(yᵢ; θ, λᵢ) dG(θ), and the estimate is the posterior mean under it.
    The result has `log_likelihood`, and `gap`: no prior on the grid is better by more than p·gap ≤ p·tolerance.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    points_per_sd : int
        The grid's points to a standard deviation of the noise.
    tolerance : float
        The most by which the mean log-likelihood may miss its maximum.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> npmle([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 5.1 , -3.2 ,  0.65,  0.65])
    """

    def fit(y: Array, noise_var: Array) -> dict[str, Array | float]:
        noise_sd = np.sqrt(noise_var)
        atoms, start = npmle_grid(y, noise_sd, points_per_sd)
        first = np.maximum(np.searchsorted(atoms, y - _REACH * noise_sd) - 1, 0)
        last = np.minimum(np.searchsorted(atoms, y + _REACH * noise_sd) + 1, len(atoms))
        return _fitted(y, noise_var, atoms, np.zeros(len(atoms)), first, last - first, start, tolerance)

    return row_by_row(fit, y, noise_var)


def npmle_grid(y: Array, noise_sd: Array, points_per_sd: int) -> tuple[Array, Array]:
    """Atoms, and a histogram of y on them to start from.

    The maximiser has its atoms in y's range, each within one sd of some observation. So each observation brings the
    nearby points of a lattice, and the lattices of different noise levels are nested.
    """
    origin, unit = np.median(y), noise_sd.min()
    widths = 2 ** np.round(np.log2(noise_sd / unit))
    cells = np.round((y - origin) / unit / widths) * widths
    offsets = np.arange(-2 * points_per_sd, 2 * points_per_sd + 1)
    steps = [np.add.outer(points_per_sd * np.unique(cells[widths == w]), w * offsets) for w in np.unique(widths)]
    atoms = np.unique(np.clip(origin + unit * (np.concatenate(steps) / points_per_sd), y.min(), y.max()))
    nearest = np.searchsorted(atoms, np.clip(origin + unit * cells, y.min(), y.max()))
    return atoms, np.bincount(nearest, minlength=len(atoms))


@estimator()
def adaptive_shrinkage(
    y: Array, noise_var: NoiseVar, *, null_weight: Annotated[int, Range(1, 1e6)] = 10, tolerance: Tolerance = 1e-8
) -> Estimate:
    """Stephens's mixture of centred normals, with the grid and the penalty of ashr's `mixcompdist="normal"`.

    The estimate is the posterior mean under Σⱼ wⱼ·N(0, vⱼ), where the weights maximise the penalised likelihood.
    The penalty counts null_weight − 1 further observations as known zeros. `gap` is as in `npmle`.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variance λ.
    null_weight : int
        The weight of the penalty toward 0.
    tolerance : float
        The most by which the mean log-likelihood may miss its maximum.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> adaptive_shrinkage([5.1, -3.2, 0.4, 0.9], 1.0).mean.round(2)
    array([ 4.72, -2.51,  0.02,  0.05])
    """

    def fit(y: Array, noise_var: Array) -> dict[str, Array | float]:
        smallest, excess = noise_var.min() / 100, (y * y - noise_var).max()
        largest = 4 * excess if excess > 0 else 64 * smallest
        halvings = max(math.ceil(math.log2(largest / smallest)), 0)
        variances = np.append(0.0, largest * 0.5 ** np.arange(halvings, -1, -1))
        lengths = np.repeat([len(variances), 1], [len(y), null_weight - 1])
        start = np.ones(len(variances))
        centres, first = np.zeros_like(variances), np.zeros_like(lengths)
        return _fitted(y, noise_var, centres, variances, first, lengths, start, tolerance)

    return row_by_row(fit, y, noise_var)


def row_by_row(fit: Callable[[Array, Array], dict[str, Any]], y: Array, noise_var: NoiseVar) -> Estimate:
    """Stack the named results of a rule for one vector and its p variances.

    The result `prior`, if there is one, has rows of masses, centres and variances, and gives the marginals.
    """
    variances = np.full(y.shape[1], noise_var)
    rows = [fit(row, variances) for row in y]
    fields = {name: np.array([row[name] for row in rows]) for name in rows[0] if name != "prior"}
    if "prior" not in rows[0]:
        return Estimate(**fields, marginals=NORMAL)
    priors = np.zeros((3, len(y), max(row["prior"].shape[1] for row in rows)))
    for number, row in enumerate(rows):
        priors[:, number, : row["prior"].shape[1]] = row["prior"]
    return Estimate(**fields, marginals=FittedPriorMarginals(y, noise_var, *priors))


def _fitted(
    y: Array,
    noise_var: Array,
    centres: Array,
    variances: Array,
    first: Array,
    lengths: Array,
    start: Array,
    tolerance: float,
) -> dict[str, Array | float]:
    """Observation i is compared with lengthsᵢ components from firstᵢ on. Runs beyond y's length have likelihood 1."""
    ends = np.append(0, np.cumsum(lengths))
    if ends[-1] > _MOST_LIKELIHOODS:
        raise InputError(
            f"{len(y):,} observations and {len(centres):,} mixture components need {ends[-1]:,} likelihoods, and the "
            f"limit is {_MOST_LIKELIHOODS:,}. For npmle, a lower points_per_sd needs fewer"
        )
    likelihoods = Likelihoods(np.ones(ends[-1]), first, ends)
    log_scale = _fill(*likelihoods, y, noise_var, centres, variances)
    weights, gap = most_likely_weights(likelihoods, start, tolerance)
    mean, variance, log_density = _posterior(*likelihoods, y, noise_var, centres, variances, weights)
    prior = np.array([weights, centres, variances])[:, weights > 0]
    return {"mean": mean, "variance": variance, "log_likelihood": log_scale + log_density, "gap": gap, "prior": prior}


@kernel
def _fill(
    values: Array, first: Array, ends: Array, y: Array, noise_var: Array, centres: Array, variances: Array
) -> float:
    """Write N(yᵢ; aⱼ, vⱼ + λᵢ) over a factor for each i that prevents underflow. Return the log of their product."""
    log_scale = 0.0
    for i in range(len(y)):
        row, centre, variance = values[ends[i] : ends[i + 1]], centres[first[i] :], variances[first[i] :]
        for j in range(len(row)):
            row[j] = 0.5 * (y[i] - centre[j]) ** 2 / (variance[j] + noise_var[i])
        least = np.inf
        for j in range(len(row)):
            least = min(least, row[j])
        for j in range(len(row)):
            row[j] = math.exp(least - row[j])
        if variances[-1] > 0:
            for j in range(len(row)):
                row[j] *= math.sqrt(noise_var[i] / (variance[j] + noise_var[i]))
        log_scale -= least + 0.5 * math.log(2 * math.pi * noise_var[i])
    return log_scale


@kernel
def _posterior(
    values: Array,
    first: Array,
    ends: Array,
    y: Array,
    noise_var: Array,
    centres: Array,
    variances: Array,
    weights: Array,
) -> tuple[Array, Array, float]:
    means, spreads, log_density = np.empty(len(y)), np.empty(len(y)), 0.0
    for i in range(len(y)):
        total = mean = squares = 0.0
        for j in range(first[i], first[i] + ends[i + 1] - ends[i]):
            mass = weights[j] * values[ends[i] + j - first[i]]
            if mass > 0:
                kept = variances[j] / (variances[j] + noise_var[i])
                distance, share = centres[j] + kept * (y[i] - centres[j]) - mean, mass / (total + mass)
                squares += mass * kept * noise_var[i] + total * share * distance**2  # Welford's update.
                mean += share * distance
                total += mass
        means[i], spreads[i] = mean, squares / total
        log_density += math.log(total)
    return means, spreads, log_density
