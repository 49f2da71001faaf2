"""From a least-squares fit in orthonormal coordinates to a posterior, by any of the rules."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import fdtr

from simstudy.regression.posterior import Canonical, Posterior, RatioPrior, log_noise_density, posterior, widening
from simstudy.regression.ties import count_copies, group_means
from simstudy.validation import Array, InputError

Rule = Literal["bayes", "isotonic", "deaton", "none"]


class LeastSquares(NamedTuple):
    """Coordinates z, of which the last len(d) are shrunk; and each row's y, residual, weight and group of ties."""

    z: Array
    d: Array
    y: Array
    residuals: Array
    weights: Array
    groups: Array
    log_odds_of_sharing: float


class ShrunkFit(NamedTuple):
    """`design_effect` is the noise variance of a coordinate over a row's. It exceeds 1 if tied rows share errors."""

    posterior: Posterior
    design_effect: float = 1.0
    shared_errors: bool = False

    def with_more_noise(self, variance: float) -> "ShrunkFit":
        """For a part of each row's noise that was fitted by the constant alone."""
        own, more = self.posterior, variance * self.design_effect
        variances, sigma = np.r_[own.variance[0] + more, own.variance[1:]], (own.sigma**2 + more) ** 0.5
        return self._replace(posterior=own._replace(variance=variances, noise_var=own.noise_var + more, sigma=sigma))

    def as_unsure_as(self, other: "ShrunkFit") -> "ShrunkFit":
        """The same estimate, with variances at least as large as another posterior's."""
        own, wary = self.posterior, other.posterior
        variance = np.maximum(own.variance, wary.variance)
        return self._replace(posterior=own._replace(variance=variance, noise_var=max(own.noise_var, wary.noise_var)))

    def allowing_for(self, doubt: "ShrunkFit") -> "ShrunkFit":
        """The same estimate, with the noise of a fit that took the tied rows to share errors, if that one did."""
        if self.shared_errors or not doubt.shared_errors:
            return self
        own, other = self.posterior, doubt.posterior
        variance = np.maximum(own.variance, own.weights * other.noise_var)
        return doubt._replace(posterior=own._replace(variance=variance, noise_var=other.noise_var, sigma=other.sigma))


def shrink(fit: LeastSquares, rule: Rule, prior: RatioPrior, sigma: float | None) -> ShrunkFit:
    free = len(fit.z) - len(fit.d)
    rss = float(fit.weights @ fit.residuals**2)
    data = Canonical(fit.z[free:], fit.d, rss, len(fit.residuals) - len(fit.z))
    if rule == "none":
        if sigma is None and data.residual_df == 0:
            raise InputError('with rule="none" this fit leaves nothing to estimate σ from; use fewer terms')
        noise_var = sigma**2 if sigma else data.rss / data.residual_df
        spread = noise_var if sigma else noise_var * widening(data.residual_df)
        return ShrunkFit(Posterior.plug_in(np.ones(len(fit.z)), spread, noise_var**0.5))

    data, design_effect, log_scatter = _without_shared_errors(fit, data, prior)
    if data.residual_df >= len(data.z):  # σ is then known apart from the terms, so all of them may well be signal.
        prior = prior._replace(strongest=max(prior.strongest, 1))
    result = posterior(data, prior, sigma and sigma * design_effect**0.5)
    result = result._replace(log_evidence=result.log_evidence + log_scatter)
    if rule != "bayes" and len(data.z):
        weights = _papers_weights(data, rule, result.sigma)
        result = result._replace(weights=weights, variance=weights * result.noise_var, shared=result.shared[:0])
    return ShrunkFit(result.after_unshrunk(free), design_effect, log_scatter != 0)


def _without_shared_errors(fit: LeastSquares, pooled: Canonical, prior: RatioPrior) -> tuple[Canonical, float, float]:
    """Copies of a row add weight but no degrees of freedom. Scatter within ties goes too, if it understates σ.

    Returns what is left, the design effect, and the log probability of the scatter that went.
    """
    rows, groups = len(fit.groups), int(fit.groups.max()) + 1
    within_df = min(rows - groups, pooled.residual_df)
    if not within_df:
        return pooled, 1.0, 0.0
    copies = min(count_copies(fit.y, fit.groups), within_df, pooled.df - 1)
    pooled, within_df = pooled._replace(residual_df=pooled.residual_df - copies), within_df - copies
    sound = pooled, rows / (rows - copies), 0.0
    if fit.log_odds_of_sharing == -np.inf or not 0 < within_df < pooled.df:
        return sound
    shared = group_means(fit.residuals, fit.weights, fit.groups)
    within = float(fit.weights @ (fit.residuals - shared) ** 2) / within_df + 1e-30
    rss = float(fit.weights @ shared**2)
    between = pooled._replace(rss=rss, residual_df=pooled.residual_df - within_df)
    # Signal only adds to this estimate of σ², so ties that do not fall below it are sound.
    last = between.z[3 * len(between.z) // 4 :]
    rough_df = between.residual_df + len(last)
    if fdtr(within_df, rough_df, within * rough_df / (between.rss + last @ last + 1e-60)) > 0.05:
        return sound
    prior = prior._replace(shares=(0.5, 0.5))  # The ordered prior could take any shared error for signal.
    apart = posterior(between, prior)
    log_scatter = float(log_noise_density(within * within_df, within_df)) + fit.log_odds_of_sharing
    # Means within 5 sd of the fit may well be a curve that is too fine to follow.
    if 25 * within * rows / groups > apart.sigma**2:
        log_scatter -= 4
    if within > apart.sigma**2 or apart.log_evidence + log_scatter < posterior(pooled, prior).log_evidence:
        return sound
    return between, rows / (groups + (rows - copies - groups) * within / apart.sigma**2), log_scatter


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
