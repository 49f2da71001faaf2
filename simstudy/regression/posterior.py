"""The posterior in canonical coordinates, averaged over three priors on θ, with σ integrated out.

Each prior gives θⱼ the variance σ²rⱼ, so that its posterior mean is wⱼzⱼ with wⱼ = E[rⱼ/(1 + rⱼ)].
The prior on σ is dσ/σ, and every prior on r is proper, so their marginal likelihoods can be compared.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, gammaln, ndtri, stdtrit

from simstudy._numerics import chain
from simstudy.validation import Array

_LEAST_NOISE = 1e-30  # For y of size 1: below this, σ² is rounding error.
_NODES = 12  # Of the grid of log σ².
# Long runs of weak levels are left to the power law. Here they could not be told from a larger σ.
_CHAIN = chain.Prior(rate=0.75, delay=1, ending=0.3, lowest=1, centre=2, spread=3, zero_mass=0.35)


class Canonical(NamedTuple):
    """Coordinates z ~ N(θ, σ²I), their falling singular values d, and the sum of squares left over."""

    z: Array
    d: Array
    rss: float
    residual_df: int

    @property
    def df(self) -> int:
        return len(self.z) + self.residual_df

    @property
    def ties(self) -> Array:
        """A number for each singular value. Where they tie the vectors are arbitrary, and so are treated alike."""
        return np.cumsum(np.diff(self.d, prepend=self.d[:1]) < -1e-7 * self.d)

    def tie_means(self, values: Array) -> Array:
        ties = self.ties
        return (np.bincount(ties, values) / np.bincount(ties))[ties]


class RatioPrior(NamedTuple):
    """The chances of the power law, its heavy-tailed form and the ordered prior, or of the first few;
    and of each a in rⱼ = c·dⱼᵃ.

    log c is uniform, and thins out where the first log rⱼ is below `weakest` or the last is above `strongest`.
    """

    shares: tuple[float, ...]
    powers: dict[float, float]
    weakest: float
    strongest: float


class Posterior(NamedTuple):
    """θ has mean weights·z and covariance diag(variance) + sharedᵀ·shared. A new error has variance `noise_var`."""

    weights: Array
    variance: Array
    shared: Array
    noise_var: float
    sigma: float
    log_evidence: float = 0.0

    @classmethod
    def plug_in(cls, weights: Array, noise_var: float, sigma: float) -> "Posterior":
        return cls(weights, noise_var * weights, np.empty((0, len(weights))), noise_var, sigma)

    def after_unshrunk(self, count: int) -> "Posterior":
        """With `count` coordinates in front that have a flat prior."""
        weights, variance = np.r_[np.ones(count), self.weights], np.r_[np.full(count, self.noise_var), self.variance]
        return self._replace(weights=weights, variance=variance, shared=np.pad(self.shared, ((0, 0), (count, 0))))

    def variance_of(self, rows: Array) -> Array:
        """The variance of each row's product with θ. Short rows leave out its first coordinates."""
        last = slice(len(self.variance) - rows.shape[1], None)
        moves = rows @ self.shared[:, last].T
        return rows**2 @ self.variance[last] + np.einsum("ik,ik->i", moves, moves)


class _Cases(NamedTuple):
    """A row for each value of the hyperparameters: its joint log density with the data, and moments given it."""

    log_joint: Array
    weights: Array
    spread: Array  # The variance of the weights.
    sigma2: Array
    noise_var: Array


def widening(df: int) -> float:
    """The factor on an estimate of σ² that makes ±1.96 sd Student's interval."""
    return float(stdtrit(df, 0.975) / ndtri(0.975)) ** 2


def log_noise_density(total: Array | float, df: int) -> Array:
    """Of `df` errors with this sum of squares, with σ integrated out. Powers of 2π are left out everywhere."""
    return gammaln(df / 2) - df / 2 * np.log(total / 2)


def posterior(data: Canonical, prior: RatioPrior, sigma: float | None = None) -> Posterior:
    data = data._replace(rss=max(data.rss, _LEAST_NOISE * data.residual_df))
    if not len(data.z):
        noise_var = sigma**2 if sigma else data.rss / data.df
        fit = Posterior.plug_in(data.z, noise_var if sigma else noise_var * widening(data.df), noise_var**0.5)
        return fit._replace(log_evidence=float(log_noise_density(data.rss, data.df)))
    squares = data.tie_means(data.z**2) + _LEAST_NOISE
    low, high = (2 * np.log(sigma),) * 2 if sigma else _noise_range(data, squares)
    highest = max(np.log(squares.max()) - low, 0) + 5  # Of log r.
    power_law = _power_law(data, squares, prior, highest, sigma)
    if len(prior.shares) == 1:
        return _average(data, squares, [power_law], prior)
    gridded = _over_grid_of_sigma(data, squares, prior, highest, (low, high), is_known=bool(sigma))
    return _average(data, squares, [power_law, *gridded][: len(prior.shares)], prior)


def _over_grid_of_sigma(
    data: Canonical, squares: Array, prior: RatioPrior, highest: float, bounds: tuple[float, float], is_known: bool
) -> list[_Cases]:
    """The heavy-tailed and the ordered prior. A grid of log σ² within `bounds` closes in on its posterior."""
    (low, high), count = bounds, _NODES
    if data.residual_df > 5 * len(data.z) + 50:
        count //= 2
    for _ in range(6):
        nodes = np.linspace(low, high, 1 if is_known else count)
        step = 1.0 if is_known else nodes[1] - nodes[0]
        scaled, variances = squares / np.exp(nodes)[:, None], np.exp(nodes)
        log_base = np.log(step) - (data.df * nodes + data.rss / variances) / 2
        gridded = []
        for family in (_heavy, _ordered):
            log_evidence, weights, spread = family(data, scaled, prior, highest)
            gridded.append(_Cases(log_base + log_evidence, weights, spread, variances, variances))
        density = np.logaddexp(gridded[0].log_joint, gridded[1].log_joint)
        likely = nodes[density > density.max() - 7]
        if is_known or len(likely) >= 4:
            break
        low, high = max(low, likely[0] - step), min(high, likely[-1] + step)
    return gridded


def _normalised(log_joint: Array) -> tuple[Array, Array]:
    """The log of each row's total, and chances that sum to 1 even where a far too small σ leaves few digits."""
    best = log_joint.max(axis=-1, keepdims=True)
    chance = np.exp(np.maximum(log_joint - best, -300))
    total = chance.sum(axis=-1, keepdims=True)
    return (best + np.log(total))[..., 0], chance / total


def _average(data: Canonical, squares: Array, families: list[_Cases], prior: RatioPrior) -> Posterior:
    cases = _Cases(*map(np.concatenate, zip(*families)))
    log_joint = cases.log_joint + np.repeat(np.log(prior.shares), [len(family.log_joint) for family in families])
    log_evidence, chance = _normalised(log_joint)
    weights = chance @ cases.weights
    variance = (chance * cases.noise_var) @ cases.weights + (chance @ cases.spread) * squares
    # Uncertain hyperparameters move all the weights together. A few directions hold nearly all of that.
    likely = chance > 1e-6
    moves = np.sqrt(chance[likely, None]) * (cases.weights[likely] - weights) * data.z
    shared = _leading_part(moves, 4)
    variance += data.tie_means(np.maximum(np.sum(moves**2, axis=0) - np.sum(shared**2, axis=0), 0))
    sigma = float(np.exp(chance @ np.log(cases.sigma2) / 2))
    return Posterior(weights, variance, shared, float(chance @ cases.noise_var), sigma, float(log_evidence))


def _leading_part(rows: Array, rank: int) -> Array:
    """The first rows of DVᵀ in the SVD, by the smaller Gram matrix."""
    if min(rows.shape) > 40:  # The rows vary smoothly, so a few of them span what matters.
        rows = np.linalg.qr(rows @ rows[np.linspace(0, len(rows) - 1, 24).astype(int)].T)[0].T @ rows
    if len(rows) <= rows.shape[1]:
        return np.linalg.eigh(rows @ rows.T)[1][:, -rank:].T @ rows
    values, vectors = np.linalg.eigh(rows.T @ rows)
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, -rank:].T


def _noise_range(data: Canonical, squares: Array) -> tuple[float, float]:
    """Bounds on log σ². The upper one also keeps the posterior mean of σ² finite with one or two degrees of freedom."""
    high = (squares.sum() + data.rss) / chdtri(data.df, 0.998)
    if not data.residual_df:
        return np.log(squares[-1 - len(squares) // 4 :].mean()) - 7, np.log(high)
    return np.log(data.rss / chdtri(data.df, 1e-4)), np.log(min(high, data.rss / chdtri(data.residual_df, 0.998)))


def _profiles(d: Array, prior: RatioPrior, highest: float, step: float) -> tuple[Array, Array]:
    """Rows of log rⱼ under the power law, and their log prior masses."""
    firsts, shapes = np.arange(-5, highest + 6, step)[:, None], np.outer(list(prior.powers), np.log(d / d[0]))
    excess = np.maximum(firsts + shapes[:, -1] - prior.strongest, 0)
    area = np.maximum(prior.strongest - shapes[:, -1] - prior.weakest, 0) + np.pi
    mass = step * expit(firsts - prior.weakest) / (1 + (excess / 2) ** 2) / area * list(prior.powers.values())
    return (firsts[..., None] + shapes).reshape(-1, len(d)), np.log(mass).ravel()


def _power_law(data: Canonical, squares: Array, prior: RatioPrior, highest: float, sigma: float | None) -> _Cases:
    """With a = 2 this is ridge regression, or the cubic smoothing spline. σ integrates out exactly."""
    log_ratios, log_mass = _profiles(data.d, prior, highest, 0.5)
    ratios = np.exp(log_ratios)
    removed = 1 / (1 + ratios)
    total = removed @ squares + data.rss
    if sigma:
        sigma2 = noise_var = np.full(len(total), sigma**2)
        log_density = -(data.df * np.log(sigma2) + total / sigma2) / 2
    else:
        sigma2, noise_var = total / data.df, total / data.df * widening(data.df)
        log_density = log_noise_density(total, data.df)
    log_joint = log_mass + np.log(removed).sum(axis=1) / 2 + log_density
    likely = log_joint >= log_joint.max() - 16
    weights = ratios[likely] * removed[likely]
    return _Cases(log_joint[likely], weights, np.zeros(weights.shape), sigma2[likely], noise_var[likely])


def _heavy(data: Canonical, squares: Array, prior: RatioPrior, highest: float) -> tuple[Array, Array, Array]:
    """rⱼ = c·dⱼ²·λⱼ with each log λⱼ logistic, so that a term can stand out alone. A row of z²/σ² for each σ."""
    levels = np.arange(-12, highest)
    ratios = np.r_[0, np.exp(levels[1:])]
    kept, count = ratios / (1 + ratios), len(data.d)
    log_centres, log_mass = _profiles(data.d, prior._replace(powers={2: 1}), highest, 1)
    at = np.clip(np.rint(log_centres - levels[0]), 0, len(levels) - 1).astype(np.intp) + len(levels) * np.arange(count)
    local = -np.diff(expit(levels[:, None] - np.r_[-np.inf, levels[1:] - 0.5]), append=0)  # From a centre to a level.
    local[0] = ratios == 0
    table = -(np.log1p(ratios) + squares[..., None] * (1 / (1 + ratios))) / 2
    best = table.max(axis=2, keepdims=True)
    likelihood = np.exp(np.maximum(table - best, -300))
    marginal = (likelihood.reshape(-1, len(levels)) @ local.T).reshape(len(squares), -1)
    totals, chance = _normalised(np.log(marginal)[:, at].sum(axis=2) + log_mass)
    by_centre = np.array([np.bincount(at.ravel(), row, marginal.shape[1]) for row in np.repeat(chance, count, axis=1)])
    by_level = likelihood * ((by_centre / marginal).reshape(-1, len(levels)) @ local).reshape(table.shape)
    weights = by_level @ kept
    return totals + best.sum(axis=(1, 2)), weights, np.sum(by_level * (kept - weights[..., None]) ** 2, axis=2)


def _ordered(data: Canonical, squares: Array, prior: RatioPrior, highest: float) -> tuple[Array, Array, Array]:
    """Any nonincreasing r, as in `ordered_bayes`, that reaches 0 in time to leave σ a quarter of the data."""
    ties = data.ties
    ends = np.unique(np.searchsorted(ties, ties[chain.block_ends(len(ties)) - 1], side="right"))
    ends = ends[ends <= 0.75 * data.df]
    used, (weights, spread) = ends.max(initial=0), np.zeros((2, *squares.shape))
    log_evidence = -squares[:, used:].sum(axis=1) / 2
    if used:
        levels = chain.levels_at(np.arange(_CHAIN.lowest + 0.25, highest, 0.5), _CHAIN)
        energies = np.add.reduceat(squares[:, :used], np.r_[0, ends[:-1]], axis=1)
        fit = chain.block_posterior(energies, ends, levels, _CHAIN).by_coordinate(ends)
        log_evidence += fit.log_evidence + used / 2 * np.log(2 * np.pi)
        weights[:, :used], spread[:, :used] = fit.weights, fit.spread
    return log_evidence, weights, spread
