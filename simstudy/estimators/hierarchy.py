"""Effects θᵢ = μ + uᵢ about an unknown centre μ, averaged over the priors on the uᵢ in `effect_priors`.

The fit works on z = (y − origin)/s, where s² is the typical noise variance.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy._numerics.blas import one_blas_thread
from simstudy.estimators.centre_grid import centre_grid, few_rows_decide, grid_about_mode
from simstudy.estimators.contract import Estimate, NoiseVar, estimator
from simstudy.estimators.effect_priors import POWERS, EffectPriors, effect_priors, typical_variance, without_extremes
from simstudy.estimators.effects_posterior import (
    EffectsPosterior,
    GivenLevel,
    Rows,
    mean_and_variance,
    over_centres,
    pieces,
)
from simstudy.estimators.exact_marginals import MixtureMarginals, RowByRowMarginals
from simstudy.estimators.normal_mixture import Mixture
from simstudy.validation import Array, InputError

_MOST_LEVELS = 200
_BINNED_ABOVE = 1000
_SUMMED_AT_ONCE = 128  # Points. Each has a term for each of about a thousand priors.
_LOG_NEGLIGIBLE = -16.0  # A log posterior probability.


@estimator()
def hierarchical(y: Array, noise_var: NoiseVar) -> Estimate:
    """The posterior under normal or sparse effects of unknown scale, about a centre with a flat prior.

    θ̂ᵢ = E(θᵢ | y), where θᵢ = μ + uᵢ. A share w of the uᵢ is N(0, τ²), and the others have a small variance. The
    rule averages over μ, w and τ, and over whether noisier coordinates have larger effects. It is our extension of the
    paper. It is the default of `simstudy shrink`, whose manual states the prior in full.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float or array of shape (p,)
        Their variances.

    Returns
    -------
    Estimate
        With `mean` and `variance` shaped like y, and a posterior `interval`. Its `centre` is the posterior mean of μ,
        and its `log_evidence` is the log density of y with μ integrated out.

    Examples
    --------
    >>> hierarchical([9.0, 10.0, 11.0], 1.0).mean.round(1).tolist()
    [9.6, 10.0, 10.4]
    """
    variances = np.full(y.shape[1], noise_var)
    mean, variance = np.empty((2, *y.shape))
    centre, log_evidence = np.empty((2, len(y)))
    for i, row in enumerate(y):
        with one_blas_thread():
            posterior = unordered(row, variances)
            mean[i], variance[i] = posterior.moments()
        (centre[i],), _ = mean_and_variance(posterior.centre())
        log_evidence[i] = posterior.log_evidence
    marginals = _HierarchicalMarginals(y, variances)
    return Estimate(mean, variance, marginals=marginals, centre=centre, log_evidence=log_evidence)


@dataclass(frozen=True, eq=False)
class _HierarchicalMarginals(RowByRowMarginals):
    """Each replicate is fitted again when asked for, since the posteriors of a batch would fill the memory."""

    noise_var: Array

    def of_row(self, row: int) -> MixtureMarginals:
        with one_blas_thread():
            return _TableMarginals(self.y[row, None], unordered(self.y[row], self.noise_var))


@dataclass(frozen=True, eq=False)
class _TableMarginals(MixtureMarginals):
    posterior: EffectsPosterior

    def laws(self, rows: Array, columns: Array) -> Mixture:
        with one_blas_thread():
            return self.posterior.mixture(columns)


class _Points(NamedTuple):
    """Rows, or bins that stand for `counts` rows. A row's effect has the variance `stretch` times a level."""

    z: Array
    noise: Array
    stretch: Array
    counts: Array

    def only(self, rows: Rows) -> "_Points":
        return _Points(*(field[rows] for field in self))

    def to_power(self, power: float) -> "_Points":
        return self._replace(stretch=self.stretch**power)

    def precisions(self, levels: Array) -> Array:
        """Those of each z about the centre, at each level."""
        return 1 / (self.stretch[:, None] * levels + self.noise[:, None])

    def densities(self, centre: float, precisions: Array) -> Array:
        """√(2π) times the density at each level. The floor is for a centre beyond the reach of all levels."""
        exponent = -0.5 * (self.z[:, None] - centre) ** 2 * precisions
        return np.exp(np.maximum(exponent, -400)) * np.sqrt(precisions)

    def log_joint(self, centre: float, priors: EffectPriors) -> Array:
        """For each prior, the log of its probability times its likelihood, without the factors of 2π."""
        marginal = self.densities(centre, self.precisions(priors.levels)) @ priors.masses.T
        return priors.log_probability + self.counts @ np.log(marginal)

    def sums(self, centre: float, priors: EffectPriors) -> Array:
        """For each prior: the log-likelihood, its slope in μ, and the sum of the expected precisions."""
        precisions = self.precisions(priors.levels)
        densities = self.densities(centre, precisions)
        marginal = densities @ priors.masses.T
        expected = (densities * precisions) @ priors.masses.T / marginal
        slope = (self.counts * (self.z - centre)) @ expected
        return np.array([self.counts @ np.log(marginal), slope, self.counts @ expected])


@dataclass(frozen=True)
class _GivenPower:
    """The posterior when the sd of uᵢ goes with one power of its standard error."""

    origin: float
    unit: float
    rows: _Points  # Their stretch is that of the power 1.
    power: float
    priors: EffectPriors
    centres: Array
    joint: Array  # The posterior probability of each centre and prior.
    log_evidence: float  # Of z, or of its bins, without the factors of 2π.
    many_decide: bool  # The centre is then so well known that each row's chances of the levels are taken at its mean.

    @property
    def centre(self) -> Mixture:
        chance, mean, variance = over_centres(self.joint, self.centres)
        return Mixture(chance[None], self.origin + self.unit * mean[None], self.unit * np.sqrt(variance)[None])

    def given_level(self, rows: Rows) -> GivenLevel:
        points = self.rows.only(rows).to_power(self.power)
        precisions = points.precisions(self.priors.levels)
        if self.many_decide:
            _, mean, variance = over_centres(self.joint.sum(axis=1), self.centres)
            chance = self._level_chances(points.densities(float(mean), precisions), self.joint.sum(axis=0))
        else:
            densities = (points.densities(centre, precisions) for centre in self.centres)
            joint = np.array(list(map(self._level_chances, densities, self.joint)))
            chance, mean, variance = over_centres(joint, self.centres)
        levels = self.unit**2 * points.stretch[:, None] * self.priors.levels
        return GivenLevel(chance, levels, self.origin + self.unit * mean, self.unit**2 * variance)

    def _level_chances(self, densities: Array, prior_chances: Array) -> Array:
        possible = prior_chances > 0
        masses = self.priors.masses[possible]
        return densities * ((prior_chances[possible] / (densities @ masses.T)) @ masses)

    def binning_error(self, bins: _Points) -> float:
        """By how much the rows' log-likelihood exceeds that of their bins. It is nearly the same for all priors."""
        centre, prior = np.unravel_index(self.joint.argmax(), self.joint.shape)
        centre, best = self.centres[centre], self.priors.only(np.array([prior]))

        def log_likelihood(points: _Points) -> float:
            return points.to_power(self.power).log_joint(centre, best)[0] - best.log_probability[0]

        return sum(log_likelihood(self.rows.only(rows)) for rows in pieces(len(self.rows.z))) - log_likelihood(bins)


def unordered(y: Array, noise_var: Array) -> EffectsPosterior:
    """The posterior of `hierarchical`, for two checked vectors."""
    typical_var = typical_variance(noise_var)
    unit, noise = math.sqrt(typical_var), noise_var / typical_var
    many_decide = not few_rows_decide(noise)
    # Among few rows, rounding must not swallow the peak that the most precise one gives the centre.
    origin = _likeliest_quantile(y, noise, unit) if many_decide else float(np.median(y[noise == noise.min()]))
    rows = _Points((y - origin) / unit, noise, without_extremes(noise), np.broadcast_to(1.0, len(y)))
    points = _binned(rows) if len(y) > _BINNED_ABOVE else rows

    powers = POWERS if np.ptp(rows.stretch) else {0.0: 1.0}
    parts = []
    for power in powers:
        priors, centres, log_joint = _integrate_centre(points.to_power(power), many_decide)
        log_evidence = _log_sum(log_joint)
        priors, centres, joint = _without_negligible(priors, centres, np.exp(log_joint - log_evidence))
        parts.append(_GivenPower(origin, unit, rows, power, priors, centres, joint, log_evidence, many_decide))

    log_masses = np.log(list(powers.values())) + [part.log_evidence for part in parts]
    log_evidence = _log_sum(log_masses)
    chances = np.exp(log_masses - log_evidence)
    if points is not rows:
        log_evidence += parts[chances.argmax()].binning_error(points)
    log_evidence -= (len(y) - 1) * math.log(unit) + len(y) / 2 * math.log(2 * math.pi)
    sparse = chances @ [part.joint[:, part.priors.is_sparse].sum() for part in parts]
    features = {"sparse": float(sparse), "tied to noise": float(chances[1:].sum())}
    return EffectsPosterior(y, noise_var, list(parts), chances, log_evidence, features)


def _log_sum(logs: Array) -> float:
    """As `scipy.special.logsumexp`, which is far slower on arrays this small."""
    return logs.max() + math.log(np.exp(logs - logs.max()).sum())


def _priors_for(points: _Points) -> EffectPriors:
    """Their levels reach from far below the least noise to far above the largest z²."""
    lowest = math.floor(math.log2((points.noise / points.stretch).min()) - 8.5)
    highest = math.ceil(math.log2(max((points.z**2 / points.stretch).max(), 1)) + 8.5)
    if highest - lowest > _MOST_LEVELS:
        raise InputError("the estimates spread over more than 10²⁷ times the smallest standard error")
    return effect_priors(lowest, highest)


def _likeliest_quantile(y: Array, noise: Array, unit: float) -> float:
    """A start for the centre, judged on up to 200 rows. The median may lie between two clusters."""
    sample = np.arange(len(y))
    if len(y) > 200:
        sample = np.argsort(y)[((np.arange(200) + 0.5) * len(y) / 200).astype(int)]
    starts = np.quantile(y[sample], [0.5, 0.3, 0.7, 0.1, 0.9])
    ones = np.ones(len(sample))
    points = _Points((y[sample] - starts[0]) / unit, noise[sample], ones, ones)
    priors = _priors_for(points)
    return max(starts, key=lambda start: _log_sum(points.log_joint((start - starts[0]) / unit, priors)))


def _binned(rows: _Points) -> _Points:
    """Means in cells that are 6% of max(|z|, its standard error) wide, and 10% of the standard error high."""
    se = np.sqrt(rows.noise)
    across = np.round(np.arcsinh(rows.z / se) / 0.06).astype(np.int64)
    up = np.round(np.log(se) / 0.1).astype(np.int64)
    cells = (across - across.min()) * (np.ptp(up) + 1) + up - up.min()
    counts = np.bincount(cells)
    filled = counts > 0

    def cell_means(values: Array) -> Array:
        return np.bincount(cells, values)[filled] / counts[filled]

    return _Points(cell_means(rows.z), cell_means(se) ** 2, cell_means(rows.stretch), counts[filled])


def _integrate_centre(points: _Points, many_decide: bool) -> tuple[EffectPriors, Array, Array]:
    """Priors, values of μ, and for each value and prior the log of its term in the evidence."""
    priors = _priors_for(points)
    if many_decide:
        priors, mode, sd = _mode_of_centre(points, priors)
        centres, log_widths = grid_about_mode(mode, sd)
        log_joint = np.array([points.log_joint(centre, priors) for centre in centres])
    else:
        known: dict[float, Array] = {}

        def log_density(centres: Array) -> Array:
            known.update((centre, points.log_joint(centre, priors)) for centre in centres)
            return np.array([_log_sum(known[centre]) for centre in centres])

        centres, log_widths = centre_grid(log_density, points.z, points.noise)
        log_joint = np.array([known[centre] for centre in centres])
    return priors, centres, log_joint + log_widths[:, None]


def _mode_of_centre(points: _Points, priors: EffectPriors) -> tuple[EffectPriors, float, float]:
    """The priors that are not ruled out, and by EM the centre's mode and rough standard deviation.

    Given each row's chances of each level, the likelihood of μ is normal, and its integral is in closed form.
    """
    centre = 0.0
    for _ in range(50):
        sums = sum(points.only(rows).sums(centre, priors) for rows in pieces(len(points.z), _SUMMED_AT_ONCE))
        log_likelihood, score, information = np.asarray(sums)
        shift = score / information
        log_posterior = priors.log_probability + log_likelihood + (score * shift - np.log(information)) / 2
        log_posterior -= _log_sum(log_posterior)
        chances = np.exp(log_posterior)
        move, sd = chances @ shift, (chances @ information) ** -0.5
        centre += move
        if abs(move) < 0.1 * sd:
            return priors.only(log_posterior > _LOG_NEGLIGIBLE), centre, sd
        # At its own best centre a prior gains a few times what one step of EM promises, which the others cannot use.
        priors = priors.only(log_posterior + 4 * score * shift > 2 * _LOG_NEGLIGIBLE)
    return priors, centre, sd


def _without_negligible(priors: EffectPriors, centres: Array, joint: Array) -> tuple[EffectPriors, Array, Array]:
    joint = np.where(joint > math.exp(_LOG_NEGLIGIBLE) / len(centres), joint, 0)
    kept_centres, kept_priors = joint.sum(axis=1) > 0, joint.sum(axis=0) > 0
    return priors.only(kept_priors), centres[kept_centres], joint[np.ix_(kept_centres, kept_priors)] / joint.sum()
