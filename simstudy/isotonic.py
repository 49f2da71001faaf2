"""Nonincreasing least-squares fits, by pooling adjacent violators.

A row is read in tiles that fit the first-level cache. Branch-free passes pool each rising run of a
tile for as long as that shrinks it by a fixed fraction, and a stack finishes the job. Both steps
take linear time. Each block keeps its own sum, so a huge entry never swamps a small one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array, InputError, finite_array, real_array

__all__ = ["antitonic", "least_concave_majorant"]

Indices = NDArray[np.int64]
_TILE = 1024
_CHUNK = 32
_FEW = 6
_ONE, _TWO = np.uint64(1), np.uint64(2)  # Unsigned indices spare numba its test for negative ones.


class Steps(NamedTuple):
    """The constant blocks of a batch of fits. Row r owns the blocks starts[r]:starts[r + 1]."""

    levels: Array
    ends: Indices
    starts: Indices
    width: int

    def per_block(self, values: float | Array) -> float | Array:
        """Repeat each row's value for each of its blocks."""
        return np.repeat(values, np.diff(self.starts)) if isinstance(values, np.ndarray) else values

    def expand(self, values: Array, rest: float = 0.0, times: Array | None = None) -> Array:
        """One value for each block, and `rest` after a row's last, as a (rows, width) array, times `times`."""
        out = np.empty((len(self.starts) - 1, self.width))
        _expand(values, self.ends, self.starts, rest, times, out)
        return out


def antitonic(x: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """The nonincreasing v that minimises Σ wᵢ(xᵢ − vᵢ)², along the last axis.

    Parameters
    ----------
    x : array of shape (..., p)
        Finite numbers.
    weights : array, optional
        Positive weights that broadcast to the shape of `x`.

    Returns
    -------
    array
        The fit, with the shape of `x`.

    Examples
    --------
    >>> antitonic([3, 1, 2]).tolist()
    [3.0, 1.5, 1.5]
    """
    x = real_array("x", x)
    if x.ndim == 0:
        raise InputError("x must be a vector or a batch of vectors, not a single number")
    rows = np.ascontiguousarray(x.reshape(-1, x.shape[-1]))
    levels, masses, ends, starts = _workspace(rows)
    if not _fit_rows(rows, None if weights is None else _weight_rows(weights, x.shape), levels, masses, ends, starts):
        raise InputError("x holds NaN or infinity")
    return Steps(levels, ends, starts, x.shape[-1]).expand(levels).reshape(x.shape)


def least_concave_majorant(cusum: ArrayLike) -> Array:
    """The least concave majorant of (0, 0), (1, cusum[0]), (2, cusum[1]), …, at 1, 2, …

    Parameters
    ----------
    cusum : array of shape (..., p)
        Finite cumulative sums.

    Returns
    -------
    array
        The majorant, with the shape of `cusum`.

    Examples
    --------
    >>> least_concave_majorant([3, 4, 6]).tolist()
    [3.0, 4.5, 6.0]
    """
    return np.cumsum(antitonic(np.diff(finite_array("cusum", cusum), prepend=0.0)), axis=-1)


def energy_above(y: Array, floor: float | Array, weights: Array | None = None) -> Steps:
    """The blocks of antitonic(y², weights) that lie above `floor`, with their excess over it as levels.

    This is the positive part of antitonic(y² − floor). Nothing is checked: `y` is a finite
    (rows, p) array, `floor` is one number or one for each row, and `weights` is nonnegative with
    shape (rows, p) or (1, p).
    """
    levels, masses, ends, starts = _workspace(y)
    _fit_energy_rows(np.ascontiguousarray(y), weights, np.full(len(y), floor), levels, masses, ends, starts)
    return Steps(levels[: starts[-1]], ends, starts, y.shape[1])


@kernel
def last_level(y: Array, final_sum: Array, final_mass: float) -> Array:
    """For each row, the last value of the fit to y² followed by one entry of the given sum and mass.

    By the min-max formula that is the smallest mean of a suffix.
    """
    lowest = final_sum / final_mass
    width = y.shape[1]
    totals = np.empty(width // 8 + 1)
    for row in range(y.shape[0]):
        values, level = y[row], lowest[row]
        # Suffixes are tried eight entries at a time, and then singly where one could still be lower.
        totals[0] = total = final_sum[row]
        for group in range(1, len(totals)):
            totals[group] = total = total + _energy_of_eight(values, np.uint64(width - 8 * group))
            mean = total / (final_mass + 8 * group)
            level = _lesser(mean, level)
        for group in range(len(totals)):
            if totals[group] < level * (final_mass + 8 * (group + 1)):
                total = totals[group]
                for taken in range(8 * group + 1, min(8 * group + 8, width + 1)):
                    total += values[width - taken] ** 2
                    level = min(level, total / (final_mass + taken))
        lowest[row] = level
    return lowest


def _workspace(rows: Array) -> tuple[Array, Array, Indices, Indices]:
    # Room for the worst case. Pages that no block reaches are never touched.
    return np.empty(rows.size), np.empty(rows.size), np.empty(rows.size, np.int64), np.zeros(len(rows) + 1, np.int64)


def _weight_rows(weights: ArrayLike, shape: tuple[int, ...]) -> Array:
    weights = real_array("weights", weights)
    if not (weights.min() > 0 and weights.max() < np.inf):
        raise InputError("weights must be positive and finite")
    if weights.max() > 1e290:  # Their sum must not overflow.
        weights = np.maximum(weights * 2.0**-64, 5e-324)
    try:
        weights = np.broadcast_to(weights, shape if weights.ndim > 1 else shape[-1:])
    except ValueError:
        raise InputError(f"weights of shape {weights.shape} do not match x of shape {shape}") from None
    return np.ascontiguousarray(weights.reshape(-1, shape[-1]))


@kernel
def _pool_rising_runs(sums: Array, masses: Array, ends: Indices, count: int) -> int:
    """Pool adjacent violators in place, with no branch on the data. Returns the number of blocks left."""
    while count > _FEW:
        kept = np.uint64(0)
        run_sum = last_sum = sums[0]
        run_mass = last_mass = masses[0]
        for i in range(_ONE, np.uint64(count)):
            block_sum, block_mass = sums[i], masses[i]
            sums[kept], masses[kept], ends[kept] = run_sum, run_mass, ends[i - _ONE]
            this, last = block_sum * last_mass, last_sum * block_mass
            # One test, written three ways: without AVX-512, a test that is used twice compiles to a branch.
            kept += np.uint64(this <= last)
            run_sum = (run_sum if this > last else 0.0) + block_sum
            run_mass = (run_mass if this - last >= 5e-324 else 0.0) + block_mass
            last_sum, last_mass = block_sum, block_mass
        sums[kept], masses[kept], ends[kept] = run_sum, run_mass, ends[count - 1]
        before, count = count, int(np.int64(kept)) + 1
        if 8 * count > 7 * before:
            break
    return count


@kernel
def _push(
    new_levels: Array,
    new_masses: Array,
    new_ends: Indices,
    count: int,
    levels: Array,
    masses: Array,
    ends: Indices,
    base: int,
    top: int,
) -> int:
    """Push `count` blocks on the stack base:top, pooling violators. Returns the new top."""
    for i in range(count):
        level, mass = new_levels[i], new_masses[i]
        while top > base and levels[top - 1] < level:
            top -= 1
            total = masses[top] + mass
            moment = levels[top] * masses[top] + level * mass
            if 1e-290 < abs(moment) < 1e290:
                level = moment / total
            else:  # The products left the range of floats; a convex combination cannot.
                level = min(level, levels[top] * (masses[top] / total) + level * (mass / total))
            mass = total
        levels[top], masses[top], ends[top] = level, mass, new_ends[i]
        top += 1
    return top


@kernel
def _fit_rows(x: Array, weights: Array | None, levels: Array, masses: Array, ends: Indices, starts: Indices) -> bool:
    tile, tile_masses, tile_ends = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE, np.int64)
    top = starts[0]  # With a literal 0, numba would compile _push twice.
    for row in range(x.shape[0]):
        for first in range(0, x.shape[1], _TILE):
            values = x[row, first : first + _TILE]
            count = len(values)
            moderate = True
            for i in range(count):
                tile[i], tile_masses[i], tile_ends[i] = values[i], 1.0, first + i + 1
                moderate &= abs(values[i]) < 1e150
            if weights is not None:
                given = weights[row % weights.shape[0], first : first + _TILE]
                for i in range(count):
                    tile_masses[i] = given[i]
                    moderate &= (given[i] > 1e-50) & (given[i] < 1e50) & ((abs(tile[i]) > 1e-150) | (tile[i] == 0))
            if moderate:  # The passes multiply sums by masses, so extreme tiles go straight to the stack.
                for i in range(count):
                    tile[i] *= tile_masses[i]
                count = _pool_rising_runs(tile, tile_masses, tile_ends, count)
                for i in range(count):
                    tile[i] /= tile_masses[i]
            else:
                for i in range(count):
                    if not abs(tile[i]) < np.inf:
                        return False
            top = _push(tile, tile_masses, tile_ends, count, levels, masses, ends, starts[row], top)
        starts[row + 1] = top
    return True


@kernel
def _lesser(a: float, b: float) -> float:
    return a if a < b else b  # One instruction, unlike min(), which also looks for NaN.


@kernel
def _energy_of_eight(y: Array, i: Any) -> float:
    u = np.uint64
    return ((y[i] ** 2 + y[i + u(1)] ** 2) + (y[i + u(2)] ** 2 + y[i + u(3)] ** 2)) + (
        (y[i + u(4)] ** 2 + y[i + u(5)] ** 2) + (y[i + u(6)] ** 2 + y[i + u(7)] ** 2)
    )


@kernel
def _fit_energy_rows(
    y: Array, weights: Array | None, floors: Array, levels: Array, masses: Array, ends: Indices, starts: Indices
) -> None:
    # A block above the floor ends at a record of the running sum of y² − floor, so only the
    # stretches between records are pooled. The sum restarts at each record.
    room = _TILE + _CHUNK + 1
    tile, tile_masses, tile_ends = np.empty(room), np.empty(room), np.empty(room, np.int64)
    width = np.uint64(y.shape[1])
    top = starts[0]
    for row in range(y.shape[0]):
        values, floor = y[row], floors[row]
        deficit = 0.0
        first = np.uint64(0)
        done = 0
        while first < width:
            records = np.uint64(0)
            while first < width and records < _TILE:
                last = min(first + np.uint64(_CHUNK), width)
                if weights is None and deficit < -8 * floor and last - first == _CHUNK:
                    highest, change = -np.inf, 0.0
                    for j in range(0, _CHUNK, 8):
                        energy = _energy_of_eight(values, first + np.uint64(j))
                        highest = max(highest, change + energy)
                        change += energy - 8 * floor
                    if deficit + highest <= 0:  # Too little energy for a record anywhere in this chunk.
                        deficit += change
                        first = last
                        continue
                if weights is None and deficit == 0 and last - first == _CHUNK:
                    all_above = True
                    for j in range(np.uint64(_CHUNK)):
                        excess = values[first + j] ** 2 - floor
                        tile[records + j], tile_ends[records + j] = excess, first + j + _ONE
                        all_above &= excess > 0
                    if all_above:
                        records += np.uint64(_CHUNK)
                        first = last
                        continue
                for i in range(first, last, _TWO):  # Two entries a step, which halves the chain of dependent sums.
                    paired = i + _ONE < last
                    one, two = values[i] ** 2 - floor, values[i + _ONE] ** 2 - floor if paired else 0.0
                    if weights is not None:
                        one *= weights[min(row, len(weights) - 1), i]
                        two *= weights[min(row, len(weights) - 1), i + np.uint64(paired)]
                    excess = deficit + one
                    tile[records], tile_ends[records] = excess, i + _ONE
                    records += np.uint64(excess > 0)
                    excess = _lesser(excess, 0.0) + two
                    tile[records], tile_ends[records] = excess, i + _TWO
                    records += np.uint64(excess > 0)
                    deficit = _lesser(deficit + (one + two), _lesser(two, 0.0))
                first = last
            count = int(np.int64(records))
            for j in range(count):
                if weights is None:
                    tile_masses[j] = tile_ends[j] - done
                else:
                    mass = 0.0
                    for k in range(done, tile_ends[j]):
                        mass += weights[min(row, weights.shape[0] - 1), k]
                    tile_masses[j] = mass
                done = tile_ends[j]
            count = _pool_rising_runs(tile, tile_masses, tile_ends, count)
            for j in range(count):
                tile[j] /= tile_masses[j]
            top = _push(tile, tile_masses, tile_ends, count, levels, masses, ends, starts[row], top)
        starts[row + 1] = top


@kernel
def _expand(values: Array, ends: Indices, starts: Indices, rest: float, times: Array | None, out: Array) -> None:
    for row in range(out.shape[0]):
        first = np.uint64(0)
        for block in range(starts[row], starts[row + 1] + 1):
            inside = block < starts[row + 1]
            value = values[block] if inside else rest
            last = np.uint64(ends[block] if inside else out.shape[1])
            for i in range(first, last):
                out[row, i] = value if times is None else value * times[row, i]
            first = last
