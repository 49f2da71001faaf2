"""From a least-squares fit in orthonormal coordinates to a posterior, by any of the rules."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import fdtr

from simstudy.checks import Array, InputError
from simstudy.estimators import deaton, isotonic_eb
from simstudy.regression.posterior import (
    LEAST_NOISE,
    Canonical,
    Posterior,
    Prior,
    log_noise_density,
    posterior,
    widening,
)

Rule = Literal["bayes", "isotonic", "deaton", "none"]
_LOG_ODDS_OF_SHARING = np.log(0.01)  # Prior odds, for each unit of the log variance within ties.
_FEWEST_DF = 10  # With fewer distinct rows, shared errors cannot be told from signal unless the copies are exact.


class LeastSquares(NamedTuple):
    """Coordinates z, of which the last len(d) are shrunk; and each row's residual, weight and group of tied rows."""

    z: Array
    d: Array
    residuals: Array
    weights: Array
    groups: Array

    def group_residuals(self) -> Array:
        """For each row, the mean residual of its group."""
        sums = np.bincount(self.groups, self.weights * self.residuals)
        return (sums / np.bincount(self.groups, self.weights))[self.groups]


class Shrinkage(NamedTuple):
    """`design_effect` is the noise variance of a coordinate over a row's. It exceeds 1 if tied rows share errors."""

    posterior: Posterior
    design_effect: float = 1.0


def shrink(fit: LeastSquares, rule: Rule, prior: Prior, sigma: float | None) -> Shrinkage:
    free = len(fit.z) - len(fit.d)
    data = Canonical(fit.z[free:], fit.d, float(fit.weights @ fit.residuals**2), len(fit.residuals) - len(fit.z))
    if rule == "none":
        if sigma is None and data.residual_df == 0:
            raise InputError('with rule="none" this fit leaves nothing to estimate σ from; use fewer terms')
        noise_var = sigma**2 if sigma else data.rss / data.residual_df
        spread = noise_var if sigma else noise_var * widening(data.residual_df)
        return Shrinkage(Posterior.plug_in(np.ones(len(fit.z)), spread, noise_var**0.5))

    data, design_effect = _without_shared_errors(fit, data, prior)
    result = posterior(data, prior, sigma and sigma * design_effect**0.5)
    if rule != "bayes" and len(data.z):
        weights = _papers_weights(data, rule, result.sigma)
        result = result._replace(weights=weights, variance=weights * result.noise_var, shared=result.shared[:0])
    return Shrinkage(result.after_unshrunk(free), design_effect)


def _without_shared_errors(fit: LeastSquares, pooled: Canonical, prior: Prior) -> tuple[Canonical, float]:
    """Leave out the scatter within ties if it understates the noise, as it does among copies of a row."""
    rows, groups = len(fit.groups), int(fit.groups.max()) + 1
    within_df = min(rows - groups, pooled.residual_df)
    if not 0 < within_df < pooled.df:
        return pooled, 1.0
    shared = fit.group_residuals()
    within = float(fit.weights @ (fit.residuals - shared) ** 2) / within_df
    between = pooled._replace(rss=float(fit.weights @ shared**2), residual_df=pooled.residual_df - within_df)
    # Signal only adds to this estimate of σ², so ties that do not fall below it are sound.
    last = between.z[3 * len(between.z) // 4 :]
    rough = (between.rss + last @ last) / (between.residual_df + len(last))
    if rough < 1e4 * LEAST_NOISE or fdtr(within_df, between.residual_df + len(last), within / rough) > 0.05:
        return pooled, 1.0
    apart = posterior(between, prior)
    if within > 1e-16 * rough:
        log_evidence = apart.log_evidence + log_noise_density(within * within_df, within_df) + _LOG_ODDS_OF_SHARING
        if between.df < _FEWEST_DF or within > apart.sigma**2 or log_evidence < posterior(pooled, prior).log_evidence:
            return pooled, 1.0
    return between, apart.sigma**2 / (within + (apart.sigma**2 - within) * groups / rows)


def _papers_weights(data: Canonical, rule: Rule, sigma: float) -> Array:
    """σ comes from the full posterior: maximised together with the weights, it can fall to 0."""
    z = np.sqrt(data.tie_means(data.z**2)) / sigma
    if rule == "isotonic":
        return isotonic_eb(z, 1.0).weights
    kept = min(len(z), 3 * data.df // 4)  # Deaton's rule needs residuals: a quarter of all df, at least.
    rss = data.rss / sigma**2 + float(np.sum(z[kept:] ** 2))
    weights = deaton(z[:kept], rss=rss, residual_df=data.df - kept, n=1).weights if kept else z[:0]
    return data.tie_means(np.pad(weights, (0, len(z) - kept)))
