"""Signals and a metric for the search. They run in the engine, so `simstudy run` can repeat a finding."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.estimators import batched
from simstudy.models import signals
from simstudy.models.signals import Fraction, Signal, Smoothness
from simstudy.validation import Array, Count, Positive


def sparse(
    p: int,
    noise_var: float,
    *,
    s: Count,
    R: Positive,
    shape: Any = "flat",
    height: Fraction = 1.0,
    ratio: Fraction = 0.5,
    signs: Literal["positive", "alternating"] = "positive",
    place: Literal["first", "last", "spread"] = "first",
) -> Signal:
    """`ordered_sparse` with other signs, or with its s entries in other places."""
    ordered = signals.ordered_sparse(p, noise_var, s=s, R=R, shape=shape, height=height, ratio=ratio)

    def amplitudes() -> Array:
        theta, step = np.zeros(s if place == "first" else p), p // s if place == "spread" else 1
        entries = theta[len(theta) - 1 - (s - 1) * step :: step]
        entries[:] = ordered.amplitudes()
        entries[::2] *= -1 if signs == "alternating" else 1
        return theta

    if place == "first":
        return replace(ordered, amplitudes=amplitudes)
    return Signal(p, amplitudes, zero_tail=False, facts=ordered.facts)


def negative_sobolev(p: int, noise_var: float, *, beta: Smoothness, radius: Positive) -> Signal:
    """Minus Pinsker's least favourable θ."""
    positive = signals.sobolev(p, noise_var, beta=beta, radius=radius)
    return replace(positive, amplitudes=lambda: -positive.amplitudes())


@batched
def null_loss(estimate: Array, theta: Array, counts: Array | None = None) -> Array:
    """The squared error on the coordinates where θᵢ = 0."""
    return energy(estimate * (theta == 0), counts)
