"""Noise laws. Each has variance λ = σ²/n, and is drawn with variance 1 and then scaled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator

from simstudy._numerics.compiled import kernel
from simstudy.models.ziggurat import normal
from simstudy.validation import Array, Count, Range

_Scale = Annotated[float, Range(1e-25, 1e25)]
Sigma = _Scale | list[_Scale]  # One for all coordinates, or one for each.
Shape = tuple[int, int]


def gaussian_excess(k: Any) -> Any:
    from scipy.special import ndtr

    return np.exp(-k * k / 2) / math.sqrt(2 * math.pi) - k * ndtr(-k)


@dataclass(frozen=True)
class Noise:
    """`law` keys the random stream of `standardised`, which fills a (rows, p) array row by row.

    `excess(k)` is E(z − k)₊ for one standardised coordinate z, whose law is symmetric. `squares_have_variance` says
    whether E z⁴ is finite. If it is not, a squared error has no variance and its mean no standard error.
    """

    sigma: Any
    n: int
    law: str = "gaussian"
    standardised: Callable[[Generator, Shape], Array] = normal
    singular_values: Callable[[int], Array] | None = None
    excess: Callable[[Array], Array] = gaussian_excess
    independent: bool = True
    squares_have_variance: bool = True

    @property
    def variance(self) -> float:
        """λ, or its mean over the coordinates."""
        return float(np.mean(np.square(self.sigma)) if isinstance(self.sigma, list) else self.sigma**2) / self.n

    def variances(self, p: int) -> Any:
        """λ, or an array if the coordinates have their own."""
        variances = np.square(self.sigma) / self.n if isinstance(self.sigma, list) else self.variance
        return variances if self.singular_values is None else variances / self.singular_values(p) ** 2

    @property
    def iid_gaussian(self) -> bool:
        return self.law == "gaussian" and self.singular_values is None and not isinstance(self.sigma, list)


def gaussian(*, sigma: Sigma = 1.0, n: Count = 1) -> Noise:
    """Independent N(0, σ²/n), eq. 16."""
    return Noise(sigma, n)


def student_t(*, sigma: Sigma = 1.0, n: Count = 1, df: Annotated[float, Range(2, 1e6, open_low=True)] = 5.0) -> Noise:
    """Independent Student's t, scaled to variance σ²/n. With df ≤ 4 the loss has no finite variance."""
    scale = math.sqrt(1 - 2 / df)

    def excess(k: Array) -> Array:
        from scipy.special import poch, stdtr

        t = k / scale
        density = poch(df / 2, 0.5) / math.sqrt(df * math.pi) * np.exp(-(df + 1) / 2 * np.log1p(t * t / df))
        return scale * (df + t * t) / (df - 1) * density - k * stdtr(df, -t)

    def standardised(rng: Generator, shape: Shape) -> Array:
        return rng.standard_t(df, shape) * scale

    return Noise(sigma, n, f"student_t({df!r})", standardised, excess=excess, squares_have_variance=df > 4)


def laplace(*, sigma: Sigma = 1.0, n: Count = 1) -> Noise:
    """Independent Laplace, of variance σ²/n."""
    scale = math.sqrt(0.5)

    def excess(k: Array) -> Array:
        return scale / 2 * np.exp(-np.abs(k) / scale) - np.minimum(k, 0)

    return Noise(sigma, n, "laplace", lambda rng, shape: rng.laplace(0, scale, shape), excess=excess)


@kernel
def _autoregress(z: Array, rho: float) -> Array:
    innovation = math.sqrt(1 - rho * rho)
    for row in range(z.shape[0]):
        for i in range(1, z.shape[1]):
            z[row, i] = rho * z[row, i - 1] + innovation * z[row, i]
    return z


def ar1(*, sigma: Sigma = 1.0, n: Count = 1, rho: Annotated[float, Range(-1, 1, True, True)] = 0.5) -> Noise:
    """Stationary Gaussian AR(1) along the coordinates, of variance σ²/n."""
    if rho == 0:
        return gaussian(sigma=sigma, n=n)
    return Noise(sigma, n, f"ar1({rho!r})", lambda rng, shape: _autoregress(normal(rng, shape), rho), independent=False)


def spectral(*, sigma: Sigma = 1.0, n: Count = 1, decay: Annotated[float, Range(0, 4)] = 0.5) -> Noise:
    """Independent N(0, λ/dᵢ²) with singular values dᵢ = i^−decay (Section 3.1)."""
    return Noise(sigma, n, singular_values=lambda p: np.arange(1.0, p + 1) ** -decay)
