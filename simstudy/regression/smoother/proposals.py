"""Atoms that a model's residuals suggest. These are guesses only: the marginal likelihood judges them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import BEND, DRIFT, LEVEL, Atom, Atoms, Shape, columns_of, fixed_cost
from simstudy.regression.smoother.evidence import AtomModel
from simstudy.validation import Array

_STIFFENINGS = (1.0, 300.0, np.inf)  # A trend that follows a feature hides it, so stiffer ones are looked at too.
_SCALES = 2  # How many widths of window make proposals.
_STEPS_PER_CYCLE = 8  # Of the periodogram's frequencies.
_MOST_GRID = 2**17


class Allowed(NamedTuple):
    shapes: bool
    seasons: bool
    may_be_outlier: Array  # For each cell.


def proposals(model: AtomModel, allowed: Allowed) -> list[Atoms]:
    """Each proposal is one atom, or several that gain only together."""
    u, precisions = model.problem.u, model.problem.basis.precisions
    residuals = [model.residuals(stiffening) for stiffening in _STIFFENINGS]
    found: list[Atoms] = []
    if allowed.shapes:
        found.append((Atom(BEND),))
        found += [(Atom(shape),) for values in residuals for shape in _shapes(u, values, precisions)]
    for values in residuals[:2]:
        found += _outliers(model, values, allowed.may_be_outlier)
    if allowed.seasons:
        for values in residuals:
            found += _new_seasons(u, values, precisions)
    if waves := _waves_by_clarity(model):
        found += [*_extensions(waves, u), *_changes(waves, u, residuals[1], precisions)]
    return _without_known(found, model.atoms)


def _without_known(found: list[Atoms], known: Atoms) -> list[Atoms]:
    new = (tuple(atom for atom in atoms if atom not in known) for atoms in found)
    return [atoms for atoms in dict.fromkeys(new) if atoms]


def _outliers(model: AtomModel, residuals: Array, may_be_outlier: Array) -> list[Atoms]:
    """The worst cell, and the lone ones that could each pay their cost."""
    u, squares = model.problem.u, model.problem.basis.precisions * residuals**2 / model.noise_variance
    is_lone = squares > 9 * np.maximum(np.roll(squares, 1), np.roll(squares, -1))
    # A cell beside a step, as at an end of the data, may be the start of a steep curve.
    after = np.searchsorted(u, [atom.shape.at for atom in model.atoms if atom.shape.kind == "step"])
    squares[after] = squares[after - 1] = squares[~may_be_outlier] = 0
    if not squares.any():
        return []
    cost = fixed_cost([Atom(Shape("outlier"))], len(u))
    lone = np.flatnonzero(is_lone & (squares - np.log1p(squares) > 2 * cost + 1))
    lone = lone[np.argsort(-squares[lone])[: prior.MOST_COLUMNS // 4]]
    return [tuple(Atom(Shape("outlier", u[cell])) for cell in cells) for cells in ([squares.argmax()], lone)]


def _shapes(u: Array, residuals: Array, precisions: Array) -> Iterator[Shape]:
    """Bumps and kinks where a window's mean stands out, and steps and rises where two windows differ."""
    count, least_weight = len(u), precisions.min()
    sums, weights = (np.concatenate([[0], np.cumsum(values)]) for values in (precisions * residuals, precisions))
    peaks, edges = [], []
    for size in (2**power for power in range(int(np.log2(count)))):
        middle = np.arange(1, count, max(size // 16, 1))
        first, end = np.maximum(middle - size, 0), np.minimum(middle + size, count)
        left, left_weight = sums[middle] - sums[first], np.maximum(weights[middle] - weights[first], least_weight)
        right, right_weight = sums[end] - sums[middle], np.maximum(weights[end] - weights[middle], least_weight)
        heights = np.abs(left) ** 2 / left_weight
        at = heights.argmax()
        peaks.append((heights[at], u[first[at]], u[middle[at] - 1]))
        differences = np.abs(right / right_weight - left / left_weight) ** 2 / (1 / left_weight + 1 / right_weight)
        at = differences.argmax()
        edges.append((differences[at], middle[at], u[end[at] - 1] - u[first[at]]))

    for _, low, high in sorted(peaks)[-_SCALES:]:
        centre = (low + high) / 2
        yield Shape("bump", centre, (high - low) / 2.5).seen_at(u)
        yield Shape("kink", centre, min(centre, 1 - centre)).seen_at(u)
    for _, after, span in sorted(edges)[-_SCALES:]:
        step = _step_before(u, after)
        yield step
        yield Shape("rise", step.at, span / 8).seen_at(u)


def _step_before(u: Array, cell: int) -> Shape:
    return Shape("step", (u[cell - 1] + u[cell]) / 2, (u[cell] - u[cell - 1]) / 2)


def _most_cycles(u: Array) -> float:
    """A wave spans two of the shorter steps between cells, or a little less, since months differ in length."""
    return float(min(0.51 / np.quantile(np.diff(u), 0.25), 2 * len(u)))


def _harmonics(cycles: float, count: int, u: Array) -> Atoms:
    return tuple(Atom(LEVEL, cycles, k) for k in range(1, min(count, int(_most_cycles(u) / cycles)) + 1))


def _new_seasons(u: Array, residuals: Array, precisions: Array) -> list[Atoms]:
    """The highest peak of the periodogram, and the season whose harmonics hold the most together."""
    highest = _most_cycles(u)
    precisions = np.minimum(precisions, np.quantile(precisions, 0.9))  # A few heavy cells show no period.
    size = min(fft.next_fast_len(int(8 * highest), real=True), _MOST_GRID)
    gridded = np.bincount(np.rint(u * size).astype(int), precisions * residuals).astype(np.float32)
    spectrum = fft.rfft(gridded, _STEPS_PER_CYCLE * size)[: int(_STEPS_PER_CYCLE * highest) + 1]
    power = np.abs(spectrum) ** 2 / (precisions.sum() * np.mean(precisions * residuals**2) + 1e-300)
    lowest = int(np.ceil(_STEPS_PER_CYCLE * prior.FEWEST_CYCLES))
    if len(power) <= lowest:
        return []

    found: list[Atoms] = [(Atom(LEVEL, float(lowest + power[lowest:].argmax()) / _STEPS_PER_CYCLE),)]
    gains = power - 2  # Noise has the power 1.
    totals, best = gains[lowest:], (-np.inf, 0.0, 0)
    for count in range(2, min(prior.MOST_HARMONICS, (len(power) - 1) // lowest) + 1):
        harmonic = gains[count * lowest :: count]
        totals = totals[: len(harmonic)] + harmonic
        best = max(best, (totals.max(), float(lowest + totals.argmax()) / _STEPS_PER_CYCLE, count))
    if best[2]:
        found += [_harmonics(best[1], best[2], u), _harmonics(_in_whole_steps(best[1], u), prior.MOST_HARMONICS, u)]
    return found


def _in_whole_steps(cycles: float, u: Array) -> float:
    """A pointed season shows only at its exact period, which is most often a whole number of steps."""
    steps = np.diff(u)
    step = steps[steps < 1.5 * np.quantile(steps, 0.25)].mean()
    return max(float(1 / (step * max(round(1 / (cycles * step)), 2))), prior.FEWEST_CYCLES)


def _waves_by_clarity(model: AtomModel) -> list[Atom]:
    atoms = [model.atoms[index] for index in np.argsort(-model.clarity)]
    return list(dict.fromkeys(atom._replace(shape=LEVEL) for atom in atoms if atom.cycles))


def _extensions(waves: list[Atom], u: Array) -> Iterator[Atoms]:
    """More harmonics for every season, and a drift for every wave."""
    for cycles in dict.fromkeys(wave.cycles for wave in waves):
        last = max(wave.harmonic for wave in waves if wave.cycles == cycles)
        harmonics = _harmonics(cycles, min(last + 3, prior.MOST_HARMONICS), u)
        yield harmonics
        yield from ((atom,) for atom in harmonics)
    yield from ((wave._replace(shape=DRIFT),) for wave in waves)


def _changes(waves: list[Atom], u: Array, residuals: Array, precisions: Array) -> Iterator[Atoms]:
    """A step or a slow bump in the size and phase of the first wave, or of its whole season."""
    first = waves[0]
    cosine, sine = columns_of([first], u)
    for shape in _shapes(u, residuals * (cosine + 1j * sine), precisions):
        if shape.kind == "step" or (shape.kind == "bump" and shape.width * first.cycles > 0.5):
            yield (first._replace(shape=shape),)
            yield tuple(wave._replace(shape=shape) for wave in waves if wave.cycles == first.cycles)
