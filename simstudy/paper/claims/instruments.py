"""Signals, estimators and metrics that only the paper's claims use. They run in the engine like any other."""

import numpy as np
from numpy.random import Generator

from simstudy._numerics.sums import energy
from simstudy.estimators import Estimate, batched
from simstudy.estimators.contract import NoiseVar, estimator
from simstudy.isotonic import antitonic
from simstudy.models.signals import Signal
from simstudy.validation import Array, Count, Positive, Real


@estimator()
def projection(y: Array, noise_var: NoiseVar, *, floor: Real | None = None) -> Estimate:
    """The projection on the monotone cone (Lemma 17), or with floor=0 on its nonnegative part (Lemma 16)."""
    return Estimate(antitonic(y) if floor is None else np.maximum(antitonic(y), floor))


@batched
def oracle_gap(estimate: Array, clone: Array, theta: Array, noise_var: float) -> Array:
    """‖θ̂ − θ^or‖² for `cloned_eb` (Lemma 14)."""
    return energy(estimate - theta**2 / (theta**2 + 2 * noise_var) * clone)


@batched
def prediction_distance(estimate: Array, theta: Array, X: Array, principal_variance: Array, rng: Generator) -> Array:
    """‖X(β′ − β₀)‖²/n for one posterior draw β′, whose coordinates along V are independent (Corollary 30)."""
    squares, vectors = np.linalg.eigh(X.T @ X / len(X))
    errors = np.einsum("rj,jk->rk", estimate - theta, vectors[:, ::-1])
    return energy(rng.normal(errors, np.sqrt(np.asarray(principal_variance))) * np.sqrt(squares[::-1]))


def nearly_ordered(p: int, noise_var: float, *, s: Count, rise: Positive, teeth: Count = 1) -> Signal:
    """θᵢ² never rises by more than δ = rise·λ (Appendix E).

    It climbs in `teeth` ramps on the first s coordinates, and then alternates between δ and 0.
    """

    def amplitudes() -> Array:
        steps = np.arange(p) % 2
        steps[:s] = np.arange(min(s, p)) % max(1, s // teeth) + 1
        return np.sqrt(steps * (rise * noise_var))

    return Signal(p, amplitudes, zero_tail=False, facts={"s": s})


def diabetes_design(rows: int) -> tuple[Array, Array, Array, Array]:
    """X, U, d and Vᵀ for the first rows of scikit-learn's diabetes data."""
    from sklearn.datasets import load_diabetes

    design = load_diabetes().data[:rows]
    return design, *np.linalg.svd(design, full_matrices=False)
