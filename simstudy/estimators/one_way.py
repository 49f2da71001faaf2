"""Group effects in the one-way random-effects model (Section 2.3)."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from simstudy.estimators.contract import Estimate, estimator
from simstudy.theory import variance_components as one_way
from simstudy.validation import Array, InputError, Positive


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

    `prior` is one of eq. 8-13 (`scale` is eq. 11's β) or the half-Cauchy, or a classical estimate to plug in.
    The result's `between_var` and `within_var` are the estimates, or posterior means, of σₐ² and σ².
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
    return Estimate(grand_mean + fits[:, 2:] * deviations, within_var=fits[:, 0], between_var=fits[:, 1])
