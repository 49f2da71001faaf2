"""Group effects in the one-way random-effects model (Section 2.3)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simstudy.estimators.contract import Estimate, estimator
from simstudy.estimators.exact_marginals import MixtureMarginals, RowByRowMarginals
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.estimators.normal_mixture import Mixture
from simstudy.theory import variance_components as one_way
from simstudy.validation import Array, InputError, Positive

_NEGLIGIBLE = 1e-11  # A posterior probability.


def _no_posterior(arguments: Mapping[str, Any]) -> str | None:
    try:  # Propriety depends on the design and the prior, not on the data.
        data = one_way.OneWay(arguments["p"], arguments["per_group"], 1.0, 1.0)
        if arguments["prior"] in one_way.LOG_PRIORS:
            one_way.posterior(data, arguments["prior"])
    except InputError as error:
        return f"has no estimate: {error}"
    return None


@estimator(equal_variances=True, unmet=_no_posterior)
def random_effects(
    y: Array,
    noise_var: float | None = None,
    *,
    rss: Array,
    per_group: one_way.AtLeastTwo,
    prior: Literal["anova", "reml"] | one_way.Prior = "eq8",
    scale: Positive = 1.0,
) -> Estimate:
    """Shrink the group means y toward their average, given the within-group sum of squares `rss`.

    θ̂ᵢ = ȳ + w·(yᵢ − ȳ), where w is the posterior mean of σₐ²/(σₐ² + σ²/per_group) (Section 2.3).
    `prior` is one of eq. 8-13 (`scale` is eq. 11's β) or the half-Cauchy, or a classical estimate to plug in.
    The result's `between_var` and `within_var` are the estimates, or posterior means, of σₐ² and σ².

    Parameters
    ----------
    y : array of shape (groups,) or (replicates, groups)
        The group means.
    noise_var : float, optional
        Ignored.
    rss : float or array of shape (replicates,)
        The sum of squares within groups.
    per_group : int
        The number of observations in each group.
    prior : str
        `eq8` to `eq13` and `half_cauchy` are the priors of `theory.variance_components.posterior`. `eq12` is refused,
        since its posterior is improper. `anova` and `reml` plug in those estimates, and give no interval.
    scale : float
        The scale of the prior "eq11".

    Returns
    -------
    Estimate
        With `mean` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> random_effects([5.1, -3.2, 0.4, 0.9], rss=24, per_group=3).mean.round(2)
    array([ 4.37, -2.52,  0.47,  0.88])
    """
    groups = y.shape[1]
    grand_mean = y.mean(axis=1, keepdims=True)
    deviations = y - grand_mean
    fits = np.empty((len(y), 3))
    for row, ss_between in enumerate(per_group * (deviations**2).sum(axis=1)):
        data = one_way.OneWay(groups, per_group, rss[row], ss_between)
        if prior == "anova" or prior == "reml":
            within, between = one_way.anova(data) if prior == "anova" else one_way.reml(data)
            kept = between / (between + within / per_group) if between > 0 else 0.0
        else:
            posterior = one_way.posterior(data, prior, beta=scale)
            within, between = posterior.within.mean, posterior.between.mean
            kept = np.sum(posterior.masses * posterior.ratios / (posterior.ratios + 1 / per_group))
        fits[row] = within, between, kept
    marginals = (
        NO_POSTERIOR if prior == "anova" or prior == "reml" else _GroupMarginals(y, rss, per_group, prior, scale)
    )
    mean = grand_mean + fits[:, 2:] * deviations
    return Estimate(mean, marginals=marginals, within_var=fits[:, 0], between_var=fits[:, 1])


@dataclass(frozen=True, eq=False)
class _GroupMarginals(RowByRowMarginals):
    """Given σ² and the kept fraction w, a group's true mean is N(ȳ + w·(yᵢ − ȳ), (w + (1 − w)/groups)·σ²/per_group)."""

    rss: Array
    per_group: int
    prior: one_way.Prior
    scale: float

    def of_row(self, row: int) -> "_OneTable":
        y = self.y[row]
        data = one_way.OneWay(len(y), self.per_group, self.rss[row], self.per_group * np.sum((y - y.mean()) ** 2))
        posterior = one_way.posterior(data, self.prior, beta=self.scale)
        gammas, gamma_masses = _gamma_nodes(posterior.within.shape)
        mass = np.outer(posterior.masses, gamma_masses)
        ratio, gamma = np.nonzero(mass > _NEGLIGIBLE)
        kept = posterior.ratios[ratio] / (posterior.ratios[ratio] + 1 / self.per_group)
        within = posterior.within.scales[ratio] / gammas[gamma]
        sd = np.sqrt((kept + (1 - kept) / len(y)) * within / self.per_group)
        return _OneTable(y[None], mass[ratio, gamma], kept, sd, at_once=128)


def _gamma_nodes(shape: float) -> tuple[Array, Array]:
    """The trapezoid rule for a gamma law, in its logarithm."""
    reach = 8 / math.sqrt(shape)
    logs = np.arange(-reach - 25 / shape, reach, min(0.5, 0.9 / math.sqrt(shape)))
    masses = np.exp(shape * (logs - np.expm1(logs)))
    return shape * np.exp(logs), masses / masses.sum()


@dataclass(frozen=True, eq=False)
class _OneTable(MixtureMarginals):
    """All groups share the masses, kept fractions and standard deviations of their components."""

    mass: Array
    kept: Array
    sd: Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        grand_mean = self.y.mean()
        means = grand_mean + self.kept * (self.y[rows, columns, None] - grand_mean)
        return Mixture(*np.broadcast_arrays(self.mass, means, self.sd))
