"""Signals, estimators and metrics that only the claims use. They run in the engine like any other."""

from functools import cache

import numpy as np
from numpy.random import Generator

from simstudy.checks import Array, Count, Positive, Real
from simstudy.estimators import Estimate, batched, isotonic_eb
from simstudy.estimators.contract import NoiseVar, estimator
from simstudy.isotonic import antitonic
from simstudy.models.signals import Signal
from simstudy.sums import energy


@estimator()
def projection(y: Array, noise_var: NoiseVar, *, floor: Real | None = None) -> Estimate:
    """The projection on the monotone cone (Lemma 17), or with floor=0 on its nonnegative part (Lemma 16)."""
    return Estimate(antitonic(y) if floor is None else np.maximum(antitonic(y), floor))


@batched
def oracle_gap(estimate: Array, clone: Array, theta: Array, noise_var: float) -> Array:
    """‖θ̂ − θ^or‖² for `cloned_eb` (Lemma 14)."""
    return energy(estimate - theta**2 / (theta**2 + 2 * noise_var) * clone)


def sawtooth(p: int, *, s: Count, R: Positive, period: Count = 1) -> Signal:
    """θᵢ² rises by δ = R/s at each step and starts again every `period`, on the first s coordinates (Appendix E)."""
    return Signal(s, lambda: np.sqrt((np.arange(s) % period + 1) * R / s), facts={"s": s, "R": R})


@cache
def diabetes_design(rows: int) -> tuple[Array, Array, Array, Array]:
    """X, U, d and Vᵀ for the first rows of scikit-learn's diabetes data."""
    from sklearn.datasets import load_diabetes

    design = load_diabetes().data[:rows]
    return design, *np.linalg.svd(design, full_matrices=False)


def regression_mean(p: int, *, s: Count = 3, R: Positive = 16.0) -> Signal:
    """Xβ₀ on the first p rows of the diabetes design, where DVᵀβ₀ is flat in Θ↓(s, R)."""
    return Signal(p, lambda: np.sqrt(R) * diabetes_design(p)[1][:, :s].sum(axis=1), zero_tail=False)


@estimator(equal_variances=True)
def canonical_posterior(y: Array, noise_var: float, *, theta: Array, rng: Generator) -> Estimate:
    """Corollary 30's posterior on that design, with the distances of one posterior draw from the truth."""
    design, left, d, right = diabetes_design(y.shape[1])
    fit = isotonic_eb(np.einsum("rn,nk->rk", y, left), noise_var)
    draw = fit.mean + np.sqrt(fit.variance) * rng.standard_normal(fit.mean.shape)
    truth = np.einsum("n,nk->k", theta[0], left)
    coefficient_error = np.einsum("rk,kj->rj", (draw - truth) / d, right)
    return Estimate(
        np.einsum("rk,nk->rn", fit.mean, left),
        in_prediction=energy(np.einsum("rj,nj->rn", coefficient_error, design)),
        in_canonical=energy(draw - truth),
        trace=fit.variance.sum(axis=1),
    )


@batched
def prediction_distance(in_prediction: Array) -> Array:
    """‖X(β′ − β₀)‖² for a posterior draw β′."""
    return in_prediction


@batched
def canonical_distance(in_canonical: Array) -> Array:
    """‖θ′ − θ₀‖² for the same draw."""
    return in_canonical


@batched
def canonical_trace(trace: Array) -> Array:
    """The trace of the canonical posterior."""
    return trace
