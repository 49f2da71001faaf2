"""Rows that tie in x: true replicates, copies of one row, or measurements that share a part of their error."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from simstudy.validation import Array

# Log odds that tied rows share errors. Planned replicates are believed, since a rough curve looks the same.
PLANNED, _HAPHAZARD = -12.0, -1.0
_ROUNDING, _MOST_COPIES = 0.015, 8  # The share of a column's range by which copies may differ, and their number.


def group_means(values: Array, weights: Array, groups: Array) -> Array:
    return (np.bincount(groups, weights * values) / np.bincount(groups, weights))[groups]


def pooled(starts: Array, weights: Array, *columns: Array) -> tuple[Array, ...]:
    """For the runs of rows that begin at `starts`: their total weights, then their means of each column."""
    totals = np.add.reduceat(weights, starts)
    return totals, *(np.add.reduceat(weights * column, starts) / totals for column in columns)


def starts_of_ties(x: Array, share: float = 0.1) -> Array:
    """Whether each of the rising x is clear of the one before: by this `share` of the wide steps on either side."""
    starts = np.r_[True, x[1:] > x[:-1]]
    if len(steps := np.diff(x[starts])):
        widest = sliding_window_view(np.pad(steps, 4), len(steps) + 5).max(axis=0)
        starts[starts] = np.r_[True, steps >= share * np.minimum(widest[:-5], widest[5:])]
    return starts


def groups_of_rows(X: Array, scale: Array) -> Array:
    """A number for each row, shared by its copies. Unlike BLAS, einsum rounds every row alike."""
    mixture = np.einsum("ij,j->i", X, scale * np.random.default_rng(0).uniform(1, 2, len(scale)))
    return np.unique(mixture, return_inverse=True)[1]


def with_copies_aligned(X: Array, y: Array) -> Array:
    """Where a finely measured y repeats in rows whose X differ by little more than rounding, they get the same X."""
    gaps = np.diff(np.sort(y))
    # If y often rises by its least step, it is coarse, and repeats by chance.
    if gaps.all() or not gaps.any() or np.mean(gaps[gaps > 0] < 1.5 * gaps[gaps > 0].min()) > 0.5:
        return X
    _, first, value, counts = np.unique(y, return_index=True, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(((counts > 1) & (counts <= _MOST_COPIES))[value])
    rows = rows[np.lexsort((X[rows, 0], y[rows]))]
    pairs = np.c_[rows[:-1], rows[1:]][np.diff(y[rows]) == 0]
    if len(pairs) < max(5, len(y) / 20):  # So few do no harm.
        return X
    ranges = np.maximum(X.max(axis=0) / 2 - X.min(axis=0) / 2, 1e-300)

    def are_near(pairs: Array) -> Array:
        return np.mean(((X[pairs[:, 0]] / 2 - X[pairs[:, 1]] / 2) / ranges) ** 2, axis=1) <= _ROUNDING**2

    def share_near(pairs: Array) -> float:
        return float(are_near(pairs[:: 1 + len(pairs) // 200]).mean())

    # Rows with the same y may be near only because y follows X closely. Then so are those whose y is next in size.
    if share_near(pairs) < 0.6 or share_near(np.c_[first[:-1], first[1:]]) > 0.2:
        return X
    near = pairs[are_near(pairs)]
    aligned = X.copy()
    for _ in range(_MOST_COPIES - 1):
        aligned[near[:, 1]] = aligned[near[:, 0]]
    return aligned


def count_copies(y: Array, groups: Array) -> int:
    """Rows that repeat another's x and y, if the rounding of y cannot explain them. Its commonest value is exempt."""
    if np.diff(np.sort(y)).all():
        return 0
    order = np.lexsort((y, groups))
    tied = np.diff(groups[order]) == 0
    gaps, values = np.diff(y[order])[tied], y[order][1:][tied]
    if not gaps.any():
        return len(gaps)
    sizes, repeats = np.bincount(groups), np.unique(values[gaps == 0], return_counts=True)[1]
    by_chance = sizes @ (sizes - 1) / 7 * gaps[gaps > 0].min() / gaps[gaps > 0].mean()  # Each pair: about δ/(2√π·σ).
    copies = int(repeats.sum() - repeats.max(initial=0))
    return copies if copies > 2 * by_chance else 0


def log_odds_of_rows(X: Array, groups: Array) -> float:
    """A planned design has few levels in each column. Among few such rows, an interaction looks like a shared error."""
    planned = PLANNED if (count := groups.max() + 1) > X.shape[1] + 12 else -np.inf
    if not 6 < count < len(X) / 1.2:
        return planned
    some = X[np.unique(groups, return_index=True)[1][:200], :200]
    levels = 1 + np.count_nonzero(np.diff(np.sort(some, axis=0), axis=0), axis=0)
    return _HAPHAZARD if X.shape[1] > 2 and np.median(levels) > min(count, 200) / 2 else planned
