"""The hard members of each class, as signals. They run in the engine, so `simstudy run` can repeat a finding."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from simstudy.models import signals
from simstudy.models.signals import Fraction, Signal, Smoothness
from simstudy.validation import Array, Count, InputError, Positive

Signs = Literal["positive", "negative", "alternating"]
Place = Literal["first", "last", "spread"]

_INSIDE = 1 - 1e-12  # So that rounding cannot put a θ on the boundary outside its class.


def sparse(
    p: int,
    noise_var: float,
    *,
    s: Count,
    R: Positive,
    shape: Any = "flat",
    height: Fraction = 1.0,
    ratio: Fraction = 0.5,
    signs: Signs = "positive",
    place: Place = "first",
) -> Signal:
    """`ordered_sparse` with other signs, or with its s entries in other places."""
    ordered = signals.ordered_sparse(p, noise_var, s=s, R=R, shape=shape, height=height, ratio=ratio)
    return _arranged(ordered, p, signs, place)


def sparse_steps(
    p: int,
    *,
    s: Count,
    R: Positive,
    heights: list[Fraction],
    counts: list[Count],
    signs: Signs = "positive",
    place: Place = "first",
) -> Signal:
    """For each k, counts[k] entries with θᵢ² = heights[k]·R."""
    if len(heights) != len(counts) or not sum(counts) <= s <= p:
        raise InputError(f"signal.counts needs a count for each height, with a sum of at most s = {s} ≤ p = {p}")
    sizes = np.sqrt(np.array(heights) * R) * _INSIDE
    return _arranged(Signal(sum(counts), lambda: np.repeat(sizes, counts), facts={"s": s, "R": R}), p, signs, place)


def sparse_spike(p: int, *, s: Count, R: Positive, position: Count) -> Signal:
    """One entry with θᵢ² = R, at this position."""
    spike = Signal(position, lambda: np.eye(1, position, position - 1)[0] * math.sqrt(R) * _INSIDE)
    return _arranged(replace(spike, facts={"s": s, "R": R}), p, "positive", "first")


def negative_sobolev(p: int, noise_var: float, *, beta: Smoothness, radius: Positive) -> Signal:
    """Minus Pinsker's least favourable θ."""
    return _arranged(signals.sobolev(p, noise_var, beta=beta, radius=radius), p, "negative", "first")


def sobolev_block(
    p: int, noise_var: float, *, beta: Smoothness, radius: Positive, count: Count, signs: Signs = "positive"
) -> Signal:
    """The first `count` coordinates are equal in size, and as large as the ellipsoid allows."""

    def amplitudes() -> Array:
        cost = np.sum(np.arange(1.0, count + 1) ** (2 * beta))
        return np.full(count, _INSIDE * radius / math.sqrt(cost))

    spike = signals.sobolev(p, noise_var, beta=beta, radius=radius, shape="spike")
    return _arranged(replace(spike, support=count, amplitudes=amplitudes), p, signs, "first")


def lp_steps(
    p: int,
    *,
    q: Positive,
    radius: Positive,
    counts: list[Count],
    signs: Signs = "positive",
    place: Place = "first",
) -> Signal:
    """Groups of equal entries on the boundary of Σ |θᵢ|^q ≤ radius^q. Each group has the same share of the sum."""
    sizes = _INSIDE * radius * (len(counts) * np.array(counts, dtype=float)) ** (-1 / q)
    leading = Signal(sum(counts), lambda: np.repeat(sizes, counts), facts=_ball_facts(radius))
    return _arranged(leading, p, signs, place)


def weak_lp_envelope(
    p: int,
    *,
    q: Positive,
    radius: Positive,
    count: Count,
    height: Fraction = 1.0,
    signs: Signs = "positive",
    place: Place = "first",
) -> Signal:
    """`count` entries, of which the kth has the size radius·k^(−1/q), cut off where θᵢ² = height·radius²."""

    def amplitudes() -> Array:
        return _INSIDE * radius * np.minimum(np.arange(1.0, count + 1) ** (-1 / q), math.sqrt(height))

    return _arranged(Signal(count, amplitudes, facts=_ball_facts(radius)), p, signs, place)


def _ball_facts(radius: float) -> dict[str, float]:
    return {"R": radius**2, "radius": radius}


def _arranged(leading: Signal, p: int, signs: Signs, place: Place) -> Signal:
    """The leading entries of a signal, with these signs and in this place. `spread` spaces them evenly."""
    count = leading.support
    if count > p:
        raise InputError(f"the signal has {count} entries, which is more than p={p}")

    def signed() -> Array:
        entries = np.array(leading.amplitudes())
        if signs == "negative":
            entries *= -1
        elif signs == "alternating":
            entries[::2] *= -1
        return entries

    def placed() -> Array:
        spacing = p // count if place == "spread" else 1
        theta = np.zeros(p)
        theta[p - 1 - (count - 1) * spacing :: spacing] = signed()
        return theta

    if place == "first":
        return replace(leading, amplitudes=signed)
    return Signal(p, placed, zero_tail=False, facts=leading.facts)
