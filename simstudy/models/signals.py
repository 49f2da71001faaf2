"""The signal classes. Each function checks its settings and describes θ without yet building it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np

from simstudy.theory import lower_bounds, pinsker, rates
from simstudy.validation import Array, Count, InputError, Natural, NonNegative, Positive, Range, Real

Fraction = Annotated[float, Range(0, 1)]
Decay = Annotated[float, Range(0, 20)]
Smoothness = Annotated[float, Range(0.5, 10, open_low=True)]

_DEFAULT_R = 16.0


@dataclass(frozen=True)
class Signal:
    """θ is zero after its first `support` coordinates, and `amplitudes()` gives those.

    If `random`, they are the standard deviations of a θ that is redrawn in each replicate.
    `facts` are what an estimator may ask for by name, and `bounds` hold under iid Gaussian noise.
    """

    support: int
    amplitudes: Callable[[], Array]
    random: bool = False
    zero_tail: bool = True
    facts: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, float | None] = field(default_factory=dict)


def ordered_sparse(
    p: int,
    noise_var: float,
    *,
    s: Natural = 10,
    R: Positive | None = _DEFAULT_R,
    amplitude: Annotated[float, Range(-1e25, 1e25)] | None = None,
    shape: Literal["flat", "linear", "geometric", "spike", "zero"] = "flat",
    height: Fraction = 1.0,
    ratio: Fraction = 0.5,
) -> Signal:
    """A member of Θ↓(s, R), Definition 6, with θ₁² = height·R. `geometric` has θᵢ₊₁² = ratio·θᵢ².

    `amplitude` gives θ₁ itself, and R is then its square. With s = 0, θ is 0: the global null.
    """
    if s > p:
        raise InputError(f"signal.s={s} is not allowed: it must be a whole number in [0, p], and p={p}")
    first, R = _first_entry_and_bound(R, amplitude, height)
    profiles = {
        "flat": lambda: np.ones(s),
        "linear": lambda: np.arange(s, 0, -1) / s,
        "geometric": lambda: math.sqrt(ratio) ** np.arange(s),
        "spike": lambda: np.eye(1, s)[0],
        "zero": lambda: np.zeros(s),
    }
    if s == 0 or R == 0:  # The class holds only θ = 0, of which the rates say nothing.
        return Signal(s, profiles["zero"], facts={"s": s, "R": R})
    return Signal(
        s,
        lambda: first * profiles[shape](),
        facts={"s": s, "R": R},
        bounds={
            "rate": rates.theorem7(p, s, R, noise_var),
            "rate_theorem23": rates.theorem23(p, s, R, noise_var),
            "lower_bound": rates.lemma21(s, R, noise_var),
            "minimax_bound": lower_bounds.ordered_sparse(s, R, noise_var),
        },
    )


def _first_entry_and_bound(R: float | None, amplitude: float | None, height: float) -> tuple[float, float]:
    """θ₁ and R, from whichever of them is given."""
    if amplitude is None:
        if R is None:
            raise InputError("signal=ordered_sparse needs signal.R or signal.amplitude")
        return _root_at_most(height * R), R
    if R not in (None, _DEFAULT_R):
        raise InputError("give signal.R or signal.amplitude, not both: R is the amplitude's square")
    if height != 1:
        raise InputError("signal.height scales signal.R, and signal.amplitude is θ₁ itself: give only one of the two")
    return amplitude, amplitude * amplitude


def _root_at_most(square: float) -> float:
    """√square, rounded so that its square does not leave the class."""
    root = math.sqrt(square)
    return root if root * root <= square else math.nextafter(root, 0)


def sobolev(
    p: int,
    noise_var: float,
    *,
    beta: Smoothness = 1.0,
    radius: Annotated[float, Range(1e-25, 1e25)] = 10.0,
    shape: Literal["least_favourable", "polynomial", "spike"] = "least_favourable",
    position: Count = 1,
) -> Signal:
    """A point on the boundary of W(β, radius), eq. 38. `polynomial` has θᵢ ∝ i^−(β+1); `spike` sits at `position`."""
    if shape == "spike" and position > p:
        raise InputError(f"signal.position={position} is not allowed: it must be a whole number in [1, p], and p={p}")

    def amplitudes() -> Array:
        if shape == "least_favourable":
            return pinsker.least_favourable(p, beta, radius, noise_var)
        if shape == "spike":
            return np.eye(1, position, position - 1)[0] * radius / position**beta
        index = np.arange(1.0, p + 1)
        return radius / math.sqrt(np.sum(index**-2)) * index ** -(beta + 1)

    if shape == "polynomial":
        support = p
    elif shape == "spike":
        support = position
    else:
        support = len(amplitudes())
    dimension = math.ceil(rates.sobolev_dimension(beta, radius, noise_var) * (1 - 1e-12))
    return Signal(
        support,
        amplitudes,
        zero_tail=shape != "polynomial",
        facts={"s": dimension, "R": radius**2, "beta": beta, "radius": radius},
        bounds={
            "rate": rates.corollary26(p, beta, radius, noise_var),
            "minimax_bound": lower_bounds.sobolev(p, beta, radius, noise_var),
        },
    )


def _padded(key: str, values: list[float], p: int, **facts: Any) -> Signal:
    if len(values) > p:
        raise InputError(f"{key} has {len(values)} entries, which is more than p={p}")
    return Signal(len(values), lambda: np.array(values, dtype=np.float64), facts=facts)


def fixed(p: int, *, theta: list[Real]) -> Signal:
    """The given θ, padded with zeros."""
    return _padded("signal.theta", theta, p)


def deaton(p: int, n: int, *, coefficients: list[Real]) -> Signal:
    """Coefficients of p orthonormal polynomials on n > p points, with a residual sum of squares (Section 2.6)."""
    if n <= p:
        raise InputError(f"noise.n={n} is not allowed with signal=deaton: it must be more than p={p}")
    return _padded("signal.coefficients", coefficients, p, residual_df=n - p)


def xu(p: int, *, decay: Decay = 2.0) -> Signal:
    """θᵢ ~ N(0, i^−decay), redrawn in each replicate (Section 2.6.1)."""
    return Signal(p, lambda: np.arange(1.0, p + 1) ** (-decay / 2), random=True, zero_tail=False)


def random_effects(p: int, n: int, *, variance: NonNegative = 1.0) -> Signal:
    """The means of p groups of n, with effects θᵢ ~ N(0, variance) and a within-group sum of squares (Section 2.3)."""
    if min(p, n) < 2:
        raise InputError(f"signal=random_effects needs p ≥ 2 groups of noise.n ≥ 2, not p={p} and noise.n={n}")
    return Signal(
        p,
        lambda: np.full(p, math.sqrt(variance)),
        random=True,
        zero_tail=False,
        facts={"residual_df": p * (n - 1), "per_group": n},
    )
