"""Noise laws. Each has variance λ = σ²/n, and is drawn with variance 1 and then scaled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator

from simstudy.checks import Array, Count, Range
from simstudy.compiled import kernel
from simstudy.models.ziggurat import normal

_Scale = Annotated[float, Range(1e-25, 1e25)]
Sigma = _Scale | list[_Scale]  # One for all coordinates, or one for each.
Shape = tuple[int, int]


@dataclass(frozen=True)
class Noise:
    """`law` keys the random stream of `standardised`, which fills a (rows, p) array row by row."""

    sigma: Any
    n: int
    law: str = "gaussian"
    standardised: Callable[[Generator, Shape], Array] = normal
    singular_values: Callable[[int], Array] | None = None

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
    return Noise(sigma, n, f"student_t({df!r})", lambda rng, shape: rng.standard_t(df, shape) * math.sqrt(1 - 2 / df))


def laplace(*, sigma: Sigma = 1.0, n: Count = 1) -> Noise:
    """Independent Laplace, of variance σ²/n."""
    return Noise(sigma, n, "laplace", lambda rng, shape: rng.laplace(0, math.sqrt(0.5), shape))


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
    return Noise(sigma, n, f"ar1({rho!r})", lambda rng, shape: _autoregress(normal(rng, shape), rho))


def spectral(*, sigma: Sigma = 1.0, n: Count = 1, decay: Annotated[float, Range(0, 4)] = 0.5) -> Noise:
    """Independent N(0, λ/dᵢ²) with singular values dᵢ = i^−decay (Section 3.1)."""
    return Noise(sigma, n, singular_values=lambda p: np.arange(1.0, p + 1) ** -decay)
