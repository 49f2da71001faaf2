"""How a signal is observed: directly, or through a design matrix (Section 3)."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal
from weakref import WeakValueDictionary

import numpy as np
from numpy.random import Generator

from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import energy
from simstudy.models.draws import stream
from simstudy.models.noise import ar1, normal
from simstudy.validation import Array, Count, InputError, Positive, Range

RANDOM_DESIGNS = ("gaussian", "equicorrelated", "block")  # These are redrawn in each replicate.
NEW_ROWS = 1000


class Design:
    """A matrix X = U·diag(d)·Vᵀ. The SVD is computed on first use, and keeps the directions of nonzero d."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        self.factors: tuple[Array, Array, Array] | None = None
        self.svd_seconds = 0.0

    @property
    def svd(self) -> tuple[Array, Array, Array]:
        if self.factors is None:
            decompose([self])
        assert self.factors is not None
        return self.factors

    def along_singular_vectors(self, coefficients: Array) -> Array:
        """β with these coordinates along V, continued into the null space if they outnumber the rank."""
        basis = self.svd[2]
        if coefficients[:, len(basis) :].any():
            basis = np.vstack([basis, np.linalg.qr(basis.T, mode="complete")[0].T[len(basis) :]])
        return times(coefficients[:, : len(basis)], basis)


def decompose(designs: Iterable[Design]) -> None:
    """Give each design its SVD. Those of one shape go together, since a small SVD costs little more than its call."""
    by_shape = defaultdict(list)
    for design in dict.fromkeys(designs):
        if design.factors is None:
            by_shape[design.matrix.shape].append(design)
    for shape, alike in by_shape.items():
        began = time.perf_counter()
        lefts, values, rights = np.linalg.svd(stacked([design.matrix for design in alike]), full_matrices=False)
        seconds = (time.perf_counter() - began) / len(alike)
        # LAPACK's signs are arbitrary, and a signal along the singular vectors must not depend on them.
        signs = np.sign(np.take_along_axis(rights, np.abs(rights).argmax(axis=2, keepdims=True), axis=2))
        lefts *= signs.mT
        rights *= signs
        ranks = np.count_nonzero(values > values[:, :1] * max(shape) * np.finfo(float).eps, axis=1)
        for design, left, d, right, rank in zip(alike, lefts, values, rights, ranks.tolist()):
            if rank < len(d):
                _require_true_rank(design.matrix, rank)
                left, d, right = left[:, :rank].copy(), d[:rank], right[:rank]
            design.svd_seconds, design.factors = seconds, (left, d, right)


def _require_true_rank(matrix: Array, rank: int) -> None:
    if rank:
        columns = matrix[:, matrix.any(axis=0)]
        sizes = np.abs(columns).max(axis=0)
        if sizes.max() > 1e3 * sizes.min() and np.linalg.matrix_rank(columns / sizes) > rank:
            raise InputError("the design's columns differ so much in scale that rounding loses some; rescale them")


def stacked(arrays: Sequence[Array]) -> Array:
    """Along a new first axis. A single one, which may be large, is not copied."""
    return arrays[0][None] if len(arrays) == 1 else np.array(arrays)


# A check holds thousands of plans at once, on a few hundred designs.
_spectral_in_use: WeakValueDictionary[tuple[int, int, float], Design] = WeakValueDictionary()


def times(vectors: Array, matrix: Array) -> Array:
    """Each row times the matrix, or times its own matrix of a stack.

    One product for each row keeps its bits from depending on the other rows.
    """
    return (np.ascontiguousarray(vectors)[:, None] @ matrix)[:, 0]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Layout:
    """Without `rows` there is no design. The rows of a random design are N(0, Σ), with unit variances."""

    rows: int = 0
    design: str = ""
    rho: float = 0.0
    decay: float = 0.0
    singular_basis: bool = False
    block_size: int = 0
    snr: float | None = None

    def random_design(self, p: int, seed: int, replicate: int) -> Design:
        return Design(self._random_rows(stream("design", seed, self.rows, p, replicate), self.rows, p))

    def new_rows(self, p: int, seed: int, replicate: int) -> Array:
        """Fresh rows, on which a fit that is not linear is tested."""
        return self._random_rows(stream("new rows", seed, p, replicate), NEW_ROWS, p)

    def _blocks(self, p: int) -> tuple[Array, Array]:
        """The first column and the size of each block. Equicorrelated columns are one block."""
        starts = np.arange(0, p, self.block_size if self.design == "block" else p)
        return starts, np.diff(starts, append=p)

    def require_valid_correlation(self, p: int) -> None:
        size = self._blocks(p)[1].max()
        if self.design != "gaussian" and 1 + (size - 1) * self.rho < 0:
            raise InputError(
                f"model.rho={self.rho:g} is not allowed: the correlation of {size} columns is at least −1/{size - 1}"
            )

    def _random_rows(self, rng: Generator, rows: int, p: int) -> Array:
        if self.design == "gaussian":
            return ar1(rho=self.rho).standardised(rng, (rows, p))
        # In a block of m columns, Σ has the eigenvalue 1 + (m − 1)ρ along (1, …, 1), and 1 − ρ across it.
        z, (starts, sizes) = normal(rng, (rows, p)), self._blocks(p)
        along, across = np.sqrt(1 + (sizes - 1) * self.rho), np.sqrt(1 - self.rho)
        means = np.add.reduceat(z, starts, axis=1) / sizes
        return across * z + np.repeat((along - across) * means, sizes, axis=1)  # type: ignore[no-any-return]

    def mean_square(self, slopes: Array, intercepts: Array, fixed: Design | None) -> Array:
        """E(xᵀb + a)² for each row b of `slopes`, where x is a new row, or one of a `fixed` design's at random."""
        if fixed is not None:
            return energy(times(slopes, fixed.matrix.T) + intercepts[:, None]) / len(fixed.matrix)
        if self.design == "gaussian":
            return _autoregressive_form(np.ascontiguousarray(slopes), self.rho) + intercepts**2  # type: ignore[no-any-return]
        sums = np.add.reduceat(slopes, self._blocks(slopes.shape[1])[0], axis=1)
        return (1 - self.rho) * energy(slopes) + self.rho * energy(sums) + intercepts**2

    def spectral_design(self, p: int) -> Design:
        """Singular values √rows·i^−decay between random rotations, which are the same under every seed."""
        if (known := _spectral_in_use.get(key := (self.rows, p, self.decay))) is not None:
            return known
        rank, rng = min(self.rows, p), stream("spectral design", self.rows, p)
        factors = (np.linalg.qr(normal(rng, (size, rank))) for size in (self.rows, p))
        left, right = (q * np.sign(r.diagonal()) for q, r in factors)
        design = Design(left * np.sqrt(self.rows) * np.arange(1.0, rank + 1) ** -self.decay @ right.T)
        return _spectral_in_use.setdefault(key, design)


@kernel
def _autoregressive_form(slopes: Array, rho: float) -> Array:
    """Σᵢⱼ ρ^|i − j|·bᵢbⱼ for each row b."""
    forms = np.zeros(len(slopes))
    for row in range(len(slopes)):
        earlier = 0.0  # Σ ρ^(i − j)·bⱼ over j < i.
        for slope in slopes[row]:
            forms[row] += slope * (slope + 2 * earlier)
            earlier = rho * (earlier + slope)
    return forms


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
    block_size: Count = 10,
    snr: Positive | None = None,
) -> Layout:
    """y = Xβ + ε with the signal as β. `design` is gaussian, equicorrelated, block, spectral or a file."""
    return Layout(rows, design, rho, decay, basis == "singular", block_size, snr)
