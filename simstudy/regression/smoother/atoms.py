"""The features of a curve. An atom is a shape, or a shape times a wave. u is x, scaled to run from 0 to 1."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import huber

from simstudy.regression.smoother import prior
from simstudy.validation import Array

Kind = Literal["level", "drift", "bend", "step", "outlier", "kink", "rise", "bump"]
Atoms = tuple["Atom", ...]
_FREE_PARAMETERS = {"kink": ("at",), "rise": ("at", "width"), "bump": ("at", "width")}
_SMALL_MOVE = 1e-4


class Shape(NamedTuple):
    """A step runs straight across the gap from `at` − `width` to `at` + `width`.

    A bend lets a curve turn slowly while the trend, which has one length only, follows quicker swings.
    """

    kind: Kind
    at: float = 0.5
    width: float = 0.5

    def __call__(self, u: Array) -> Array:
        t = (u - self.at) / self.width
        match self.kind:
            case "level":
                return np.ones(len(u))
            case "drift":
                return t
            case "bend":  # A parabola, which goes on along its tangents.
                return huber(1, t) * 2
            case "step":
                return np.clip(t, -1, 1) / 2
            case "outlier":
                return np.where(u == self.at, 1.0, 0.0)
            case "kink":
                return np.abs(t) / 2
            case "rise":
                return np.tanh(t) / 2
            case "bump":
                return np.exp(-np.minimum(t * t, 200) / 2)

    def seen_at(self, u: Array) -> "Shape":
        """The nearest shape that lies among the rising u, and is wide enough for them to show it."""
        at = float(np.clip(self.at, u[0], u[-1]))
        after = np.clip(np.searchsorted(u, at), 1, len(u) - 1)
        nearest = max(min(u[after] - at, at - u[after - 1]), (u[after] - u[after - 1]) / 5)
        return Shape(self.kind, at, float(np.clip(self.width, prior.NARROWEST_BUMP * nearest, 1)))


LEVEL, DRIFT, BEND = Shape("level"), Shape("drift"), Shape("bend")


class Atom(NamedTuple):
    """With `cycles` over the range of x, the shape multiplies the cosine and the sine of that season's `harmonic`."""

    shape: Shape
    cycles: float = 0.0
    harmonic: int = 1

    @property
    def column_count(self) -> int:
        return 2 if self.cycles else 1


def columns_of(atoms: Sequence[Atom], u: Array) -> Array:
    """A row for each column of the atoms."""
    rows = np.empty((sum(atom.column_count for atom in atoms), len(u)))
    harmonics: dict[float, list[Array]] = {}
    first = 0
    for atom in atoms:
        if atom.cycles:
            if atom.cycles not in harmonics:
                harmonics[atom.cycles] = [np.exp(2j * np.pi * atom.cycles * (u - 0.5))]
            waves = harmonics[atom.cycles]
            while len(waves) < atom.harmonic:  # A product is far quicker than a sine.
                waves.append(waves[-1] * waves[0])
            wave = waves[atom.harmonic - 1] if atom.shape == LEVEL else waves[atom.harmonic - 1] * atom.shape(u)
            rows[first], rows[first + 1] = wave.real, wave.imag
        else:
            rows[first] = atom.shape(u)
        first += atom.column_count
    return rows


def owners(atoms: Sequence[Atom]) -> Array:
    """The index of the atom that each column belongs to."""
    return np.repeat(np.arange(len(atoms)), [atom.column_count for atom in atoms])


def parts_of(atoms: Sequence[Atom]) -> dict[Shape | float, list[int]]:
    """The shapes and seasons that had to be chosen, each with the indices of the atoms that share it."""
    parts: dict[Shape | float, list[int]] = {}
    for index, atom in enumerate(atoms):
        if atom.shape not in (LEVEL, DRIFT, BEND):
            parts.setdefault(atom.shape, []).append(index)
        if atom.cycles:
            parts.setdefault(atom.cycles, []).append(index)
    return parts


def fixed_cost(atoms: Sequence[Atom], cell_count: int) -> float:
    """−log of the prior odds of these atoms against none."""
    parts = parts_of(atoms)
    total = prior.COST_OF_ATOM * (len(atoms) + _skipped_harmonics(atoms))
    if any(isinstance(part, Shape) and part.kind != "outlier" for part in parts):
        total += prior.COST_OF_ANY_SHAPE
    return total + sum(cost_of(part, cell_count) for part in parts)


def _skipped_harmonics(atoms: Sequence[Atom]) -> int:
    harmonics: dict[float, set[int]] = {}
    for atom in atoms:
        harmonics.setdefault(atom.cycles, set()).add(atom.harmonic)
    return sum(max(present) - len(present) for present in harmonics.values())


def parameter_names(part: Shape | float) -> tuple[str, ...]:
    return _FREE_PARAMETERS.get(part.kind, ()) if isinstance(part, Shape) else ("cycles",)


def cost_of(part: Shape | float, cell_count: int) -> float:
    """−log of its prior odds, shared among all the places or periods that it could have had."""
    if not isinstance(part, Shape):
        return prior.COST_OF_SEASON + np.log(cell_count)
    if part.kind == "outlier":
        return prior.COST_OF_OUTLIER + np.log(cell_count)
    if part.kind == "step":
        return prior.COST_OF_SHAPE + np.log(cell_count)
    return prior.COST_OF_SHAPE + np.log1p(1 / (3 * part.width))


class AtomParameter(NamedTuple):
    """A place, a width or a frequency. One unit of it is about as far as its effect on the curve stays linear."""

    part: Shape | float
    name: str


def parameters_of(atoms: Sequence[Atom]) -> list[AtomParameter]:
    return [AtomParameter(part, name) for part in parts_of(atoms) for name in parameter_names(part)]


def moved(atom: Atom, moves: dict[AtomParameter, float]) -> Atom:
    shape, cycles = atom.shape, atom.cycles
    at = shape.at + shape.width * moves.get(AtomParameter(shape, "at"), 0)
    width = shape.width * np.exp(moves.get(AtomParameter(shape, "width"), 0) / 2)
    cycles += float(moves.get(AtomParameter(cycles, "cycles"), 0)) / 4
    return Atom(Shape(shape.kind, at, width), cycles, atom.harmonic)


def tangents(atoms: Atoms, coefficients: Array, parameters: Sequence[AtomParameter], u: Array) -> Array:
    """A row for each parameter: how one unit of it changes the sum of the atoms."""
    rows, owner, parts = np.zeros((len(parameters), len(u))), owners(atoms), parts_of(atoms)
    for row, parameter in zip(rows, parameters):
        affected = [atoms[index] for index in parts[parameter.part]]
        factors = coefficients[np.isin(owner, parts[parameter.part])] / _SMALL_MOVE
        row += factors @ columns_of([moved(atom, {parameter: _SMALL_MOVE}) for atom in affected], u)
        row -= factors @ columns_of(affected, u)
    return rows
