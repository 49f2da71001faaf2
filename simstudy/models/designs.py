"""How a signal is observed: directly, or through a design matrix (Section 3)."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal
from weakref import WeakValueDictionary

import numpy as np

from simstudy.models.draws import stream
from simstudy.models.noise import ar1, normal
from simstudy.validation import Array, Count, InputError, Range


class Design:
    """A matrix X = U·diag(d)·Vᵀ. The SVD is computed on first use, and keeps the directions of nonzero d."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.ascontiguousarray(matrix, dtype=np.float64)

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        began = time.perf_counter()
        left, d, right = np.linalg.svd(self.matrix, full_matrices=False)
        self.svd_seconds = time.perf_counter() - began
        rank = np.count_nonzero(d > d[0] * max(self.matrix.shape) * np.finfo(float).eps)
        if 0 < rank < len(d):
            columns = self.matrix[:, self.matrix.any(axis=0)]
            sizes = np.abs(columns).max(axis=0)
            if sizes.max() > 1e3 * sizes.min() and np.linalg.matrix_rank(columns / sizes) > rank:
                raise InputError("the design's columns differ so much in scale that rounding loses some; rescale them")
        # LAPACK's signs are arbitrary, and a signal along the singular vectors must not depend on them.
        signs = np.sign(right[np.arange(rank), np.abs(right[:rank]).argmax(axis=1)])
        return left[:, :rank] * signs, d[:rank], right[:rank] * signs[:, None]

    def along_singular_vectors(self, coefficients: Array) -> Array:
        """β with these coordinates along V, continued into the null space if they outnumber the rank."""
        basis = self.svd[2]
        if coefficients[:, len(basis) :].any():
            basis = np.vstack([basis, np.linalg.qr(basis.T, mode="complete")[0].T[len(basis) :]])
        return times(coefficients[:, : len(basis)], basis)


# A check holds thousands of plans at once, on a few hundred designs.
_spectral_in_use: WeakValueDictionary[tuple[int, int, float], Design] = WeakValueDictionary()


def times(vectors: Array, matrix: Array) -> Array:
    """Each row times the matrix. One product for each row keeps its bits from depending on the other rows."""
    return (np.ascontiguousarray(vectors)[:, None] @ matrix)[:, 0]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Layout:
    """Without `rows` there is no design."""

    rows: int = 0
    design: str = ""
    rho: float = 0.0
    decay: float = 0.0
    singular_basis: bool = False

    def gaussian_design(self, p: int, seed: int, replicate: int) -> Design:
        rng = stream("design", seed, self.rows, p, replicate)
        return Design(ar1(rho=self.rho).standardised(rng, (self.rows, p)))

    def spectral_design(self, p: int) -> Design:
        """Singular values √rows·i^−decay between random rotations, which are the same under every seed."""
        if (known := _spectral_in_use.get(key := (self.rows, p, self.decay))) is not None:
            return known
        rank, rng = min(self.rows, p), stream("spectral design", self.rows, p)
        factors = (np.linalg.qr(normal(rng, (size, rank))) for size in (self.rows, p))
        left, right = (q * np.sign(r.diagonal()) for q, r in factors)
        design = Design(left * np.sqrt(self.rows) * np.arange(1.0, rank + 1) ** -self.decay @ right.T)
        return _spectral_in_use.setdefault(key, design)


def sequence() -> Layout:
    """Signal plus noise: y = θ + ε."""
    return Layout()


def regression(
    *,
    rows: Count = 200,
    design: str = "gaussian",
    rho: Annotated[float, Range(-1, 1, True, True)] = 0.0,
    decay: Annotated[float, Range(0, 4)] = 0.5,
    basis: Literal["columns", "singular"] = "columns",
) -> Layout:
    """y = Xβ + ε with the signal as β. `design` is gaussian (redrawn), spectral (fixed) or a file."""
    return Layout(rows, design, rho, decay, basis == "singular")
