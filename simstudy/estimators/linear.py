"""Rules whose weights do not depend on the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.estimators.contract import Estimate, NoiseVar, distinct_rows, estimator, shrunk
from simstudy.estimators.marginals import NO_POSTERIOR
from simstudy.models.signals import Smoothness
from simstudy.theory import pinsker as pinsker_theory
from simstudy.validation import Array, Count, Natural, NonNegative, Positive


@estimator()
def mle(y: Array, noise_var: NoiseVar, *, counts: Array | None = None) -> Estimate:
    """No shrinkage: θ̂ = y."""
    return shrunk(y, 1.0, noise_var)


@estimator()
def oracle(
    y: Array, noise_var: NoiseVar, *, theta: Array, prior_var: Array | None = None, counts: Array | None = None
) -> Estimate:
    """The best linear rule given the truth: θ²/(θ² + λ)·y, with `prior_var` for θ² when θ is random."""
    if prior_var is None:
        prior_var = distinct_rows(theta) ** 2
    return shrunk(y, prior_var / (prior_var + noise_var), noise_var)


def _wrong_number_of_penalties(arguments: Mapping[str, Any]) -> str | None:
    penalty, p = arguments["penalty"], arguments["p"]
    if isinstance(penalty, list) and len(penalty) != p:
        return f"has {len(penalty)} penalties for p={p:g} coordinates"
    return None


@estimator(unmet=_wrong_number_of_penalties)
def ridge(
    y: Array, noise_var: NoiseVar, *, penalty: NonNegative | list[NonNegative] = 1.0, d: Array | None = None
) -> Estimate:
    """Ridge regression in canonical coordinates (eq. 15): dᵢ²/(dᵢ² + kᵢ)·y, with one penalty k or one for each.

    `d` are the singular values, 1 by default.
    """
    squares = 1.0 if d is None else d**2
    return shrunk(y, squares / (squares + np.asarray(penalty)), noise_var)


@estimator()
def pcr(y: Array, noise_var: NoiseVar, *, components: Natural = 10, d: Array | None = None) -> Estimate:
    """Principal components regression: keep the `components` coordinates of largest singular value `d`.

    Without `d` the coordinates are taken to be in that order. Ties go to the earlier one.
    """
    weights = np.zeros(y.shape[1])
    weights[slice(components) if d is None else np.argsort(-d, kind="stable")[:components]] = 1
    return shrunk(y, weights, noise_var, NO_POSTERIOR)


@estimator()
def g_prior(
    y: Array, noise_var: NoiseVar, *, g: NonNegative | None = None, n: Count = 1, counts: Array | None = None
) -> Estimate:
    """Zellner's g-prior: g/(1 + g)·y. By default g = n, the unit-information prior."""
    g = n if g is None else g
    return shrunk(y, g / (1 + g), noise_var)


@estimator()
def pinsker(y: Array, noise_var: NoiseVar, *, beta: Smoothness, radius: Positive) -> Estimate:
    """The linear minimax rule (1 − i^β/μ)₊·y for the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².

    The result's `minimax_risk` is the exact linear minimax risk.
    """
    rows, p = y.shape
    weights = np.zeros(p)
    kept = pinsker_theory.weights(p, beta, radius, noise_var)
    weights[: len(kept)] = kept
    return shrunk(
        y,
        weights,
        noise_var,
        minimax_risk=lambda: np.full(rows, pinsker_theory.minimax_risk(p, beta, radius, noise_var)),
    )
