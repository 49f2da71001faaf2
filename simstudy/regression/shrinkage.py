"""From a least-squares fit in orthonormal coordinates to a posterior, by any of the rules."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import fdtr

from simstudy.checks import Array, InputError
from simstudy.regression.posterior import Canonical, Posterior, Prior, log_noise_density, posterior, widening

Rule = Literal["bayes", "isotonic", "deaton", "none"]
SHARING = -12.0  # Log odds that tied rows have a part of their errors in common. So low, true replicates are believed.


class LeastSquares(NamedTuple):
    """Coordinates z, of which the last len(d) are shrunk; and each row's y, residual, weight and group of ties."""

    z: Array
    d: Array
    y: Array
    residuals: Array
    weights: Array
    groups: Array
    log_odds_of_sharing: float = SHARING


def group_means(values: Array, weights: Array, groups: Array) -> Array:
    return (np.bincount(groups, weights * values) / np.bincount(groups, weights))[groups]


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
    if data.residual_df >= len(data.z):  # σ is then known apart from the terms, so all of them may well be signal.
        prior = prior._replace(strongest=max(prior.strongest, 1))
    result = posterior(data, prior, sigma and sigma * design_effect**0.5)
    if rule != "bayes" and len(data.z):
        weights = _papers_weights(data, rule, result.sigma)
        result = result._replace(weights=weights, variance=weights * result.noise_var, shared=result.shared[:0])
    return Shrinkage(result.after_unshrunk(free), design_effect)


def _count_copies(y: Array, groups: Array) -> int:
    """Rows that repeat another's x and y, if the rounding of y cannot explain them. Its commonest value is exempt."""
    order = np.lexsort((y, groups))
    tied = np.diff(groups[order]) == 0
    gaps, values = np.diff(y[order])[tied], y[order][1:][tied]
    if not gaps.any():
        return len(gaps)
    sizes, repeats = np.bincount(groups), np.unique(values[gaps == 0], return_counts=True)[1]
    by_chance = sizes @ (sizes - 1) / 7 * gaps[gaps > 0].min() / gaps[gaps > 0].mean()  # Each pair: about δ/(2√π·σ).
    copies = int(repeats.sum() - repeats.max(initial=0))
    return copies if copies > 2 * by_chance else 0


def _without_shared_errors(fit: LeastSquares, pooled: Canonical, prior: Prior) -> tuple[Canonical, float]:
    """Copies of a row add weight but no degrees of freedom. Scatter within ties goes too, if it understates σ."""
    rows, groups = len(fit.groups), int(fit.groups.max()) + 1
    within_df = min(rows - groups, pooled.residual_df)
    if not within_df:
        return pooled, 1.0
    copies = min(_count_copies(fit.y, fit.groups), within_df, pooled.df - 1)
    pooled, within_df = pooled._replace(residual_df=pooled.residual_df - copies), within_df - copies
    sound = pooled, rows / (rows - copies)
    if fit.log_odds_of_sharing == -np.inf or not 0 < within_df < pooled.df:
        return sound
    shared = group_means(fit.residuals, fit.weights, fit.groups)
    within = float(fit.weights @ (fit.residuals - shared) ** 2) / within_df + 1e-30
    between = pooled._replace(rss=float(fit.weights @ shared**2), residual_df=pooled.residual_df - within_df)
    # Signal only adds to this estimate of σ², so ties that do not fall below it are sound.
    last = between.z[3 * len(between.z) // 4 :]
    rough_df = between.residual_df + len(last)
    if fdtr(within_df, rough_df, within * rough_df / (between.rss + last @ last + 1e-60)) > 0.05:
        return sound
    prior = prior._replace(shares=(0.5, 0.5))  # The ordered prior could take any shared error for signal.
    apart = posterior(between, prior)
    log_evidence = apart.log_evidence + log_noise_density(within * within_df, within_df) + fit.log_odds_of_sharing
    # Means within 5 sd of the fit may well be a curve that is too fine to follow.
    if 25 * within * rows / groups > apart.sigma**2:
        log_evidence -= 4
    if within > apart.sigma**2 or log_evidence < posterior(pooled, prior).log_evidence:
        return sound
    return between, rows / (groups + (rows - copies - groups) * within / apart.sigma**2)


def _papers_weights(data: Canonical, rule: Rule, sigma: float) -> Array:
    """σ comes from the full posterior: maximised together with the weights, it can fall to 0."""
    from simstudy.estimators import deaton, isotonic_eb

    z = np.sqrt(data.tie_means(data.z**2)) / sigma
    if rule == "isotonic":
        return isotonic_eb(z, 1.0).weights
    # Deaton's rule estimates σ again, and needs residuals. Where they are few, some of size σ stand in for them.
    extra = max(len(z) - data.residual_df, 0)
    fit = deaton(z, rss=data.rss / sigma**2 + extra, residual_df=data.residual_df + extra, n=1)
    return data.tie_means(fit.weights)
