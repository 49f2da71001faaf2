"""Control variates for a black-box estimator: functions of a replicate's draw whose mean is exactly zero.

A pilot shows how each coordinate's loss depends on its own standardised noise z. That curve is
piecewise linear plus a multiple of z², so its mean follows from the law's E(z − k)₊. Coordinates with
a similar signal and position share a curve. The means are zero given θ, whatever the pilot found.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.models.draws import Model
from simstudy.models.noise import gaussian_excess
from simstudy.validation import Array

_STEP, _KNOT_COUNT = 0.25, 49
_KNOTS = _STEP * (np.arange(_KNOT_COUNT) - _KNOT_COUNT // 2)
_WIDTH = _KNOT_COUNT + 1  # A curve is its value at each knot, and then a multiple of z².
_SLOPES = np.diff(np.eye(_KNOT_COUNT, _WIDTH), axis=0) / _STEP
_BENDS = np.diff(_SLOPES, axis=0)
_STRENGTHS = 40  # Classes of |θ|/σ: steps of ½ up to 6, then three to an octave.
_BANDS = 4  # Strong signal, weak signal, zeros next to the signal, and the other zeros.
_WILD = 1e15  # An error of more σ than this is cut, so that the curves stay finite.
_STRONG, _FAINT, _NEAR = 2.25, 0.25, 8
_GOLDEN = 0.618034  # Its multiples spread evenly over [0, 1).


class Pilot(NamedTuple):
    """A batch of pilot replicates: θ with one row or all, y, and the estimate."""

    theta: Array
    y: Array
    estimate: Array


class Curves(NamedTuple):
    """What a pilot found. Group g uses of_noise[slots[g]], and the signal is not seen beyond coordinate `end`."""

    end: int
    slots: Any
    of_noise: Array
    of_size: Array


@dataclass(frozen=True, eq=False)
class Controls:
    """The controls of a model under the loss Σ |dᵢ(θ̂ᵢ − θᵢ)|^power."""

    model: Model
    power: int = 2
    d: float | Array = 1.0

    @property
    def _p(self) -> int:
        return self.model.key.p

    @cached_property
    def _sd(self) -> Array:
        return np.sqrt(self.model.facts["noise_var"]) * np.ones(self._p)

    @cached_property
    def _scale(self) -> Array:
        """What an error of one σ costs at each coordinate."""
        return (self.d * self._sd) ** self.power

    @cached_property
    def _excess(self) -> Array:
        """E(z − k)₊ at each knot k."""
        return self.model.noise.excess(_KNOTS)

    @property
    def _has_sizes(self) -> bool:
        """Whether each θᵢ is random with a known law, so that its size gets a curve too."""
        return self.model.random and not self.model.shuffled

    def fit(self, pilot: Iterable[Pilot]) -> Curves | None:
        """None if the pilot is empty."""
        batches = iter(pilot)
        if (first := next(batches, None)) is None:
            return None
        visible = np.flatnonzero(np.mean((first.theta / self._sd) ** 2, axis=0) > _FAINT**2)
        end = int(visible[-1]) + 1 if len(visible) and not self.model.shuffled else 0
        places = _places(self._p, end)
        shape = (places[-1] + 1, _WIDTH, _WIDTH + 1)
        of_noise, of_size = np.zeros((_STRENGTHS, *shape)), np.zeros((1, *shape))
        for theta, y, estimate in itertools.chain([first], batches):
            z, _, groups = self._standardised(theta, y, places)
            losses = (np.fmin(np.abs(estimate - theta), _WILD * self._sd) / self._sd) ** self.power
            _accumulate(z, groups, losses, of_noise.reshape(-1, *shape[1:]))
            if self._has_sizes:
                _accumulate(self._sizes(theta, places), places[None], losses, of_size[0])
        curves, slots = _fit(of_noise, self.power)
        sizes = np.empty((0, _WIDTH))
        if self._has_sizes:
            sd, (sizes, chosen) = self._size_sd(places)[:, None], _fit(of_size, self.power)
            excess = 2 * sd * gaussian_excess(np.maximum(_KNOTS, 0) / sd) - np.minimum(_KNOTS, 0)
            sizes = _centred(sizes[chosen], excess, 2 * sd * gaussian_excess(0.0), sd**2)
        return Curves(end, slots, _centred(curves, self._excess), sizes)

    def values(self, curves: Curves, theta: Array, y: Array) -> Array:
        """The (32, rows) controls of a batch. Those that help most often come first."""
        model, places = self.model, _places(self._p, curves.end)
        z, strengths, groups = self._standardised(theta, y, places)
        bands = self._bands(strengths, curves.end)
        # z², but linear in a heavy tail; and (|z| − 3)₊ with its power, since a pilot sees little of the tails.
        beyond, curved = np.maximum(np.abs(_KNOTS) - 3, 0), self.power - 1
        fixed = [[*_KNOTS**2, 0], [*beyond, 0], [*beyond**self.power - curved * _KNOTS**2, curved]]
        common = _centred(np.array(fixed), self._excess)
        sums = _band_sums(z, strengths, curves.slots[groups], bands, self._scale, curves.of_noise, common)
        fitted, linear, square, energy, own_square, neighbours, fitted_by_neighbours = sums
        tails = [_curve_sums(z, np.full(self._p, curve), self._scale, common) for curve in (1, 2)]
        of_signal = np.zeros((2, len(z)))
        if model.random:
            of_signal[0] = np.sum(theta**2, axis=1) - np.sum(model.amplitudes**2)
        if self._has_sizes:
            scale = np.where(model.amplitudes[0] > 0, self._scale, 0.0)
            of_signal[1] = _curve_sums(self._sizes(theta, places), places, scale, curves.of_size)
        # Each term of these is a product over two different coordinates, so they need independent noise.
        first, second = np.triu_indices(_BANDS)
        products = energy[first] * energy[second]
        products[first == second] -= own_square
        pairs = np.vstack([neighbours, fitted_by_neighbours[::2] + fitted_by_neighbours[1::2], products])
        if not model.noise.independent:
            pairs[:] = 0
        return np.vstack([fitted, tails, of_signal, linear[:2], square, energy[:2], pairs])

    def _bands(self, strengths: Array, end: int) -> Array:
        of_signal = np.where(strengths < _STRONG, 1, 0)
        of_zeros = np.where(np.arange(self._p) < end + _NEAR, 2, 3)
        return np.where(strengths > _FAINT, of_signal, of_zeros)

    def strained(self, theta: Array, y: Array, numbers: Iterable[int], rarities: Sequence[float]) -> Array:
        """y with rare noise, downward if the row's number is even.

        It moves one strong coordinate and one other, and the mean and the length of y, on which tests rest.
        """
        from scipy.special import ndtri

        levels = np.r_[np.linspace(0, 8, 161), np.geomspace(8.1, 1e4, 200)]
        chances = -np.diff(self.model.noise.excess(levels)) / np.diff(levels)  # Of exceeding the midpoints.
        y = y / self._sd
        for number, truth, row in zip(numbers, theta / self._sd, y):
            rarity, sign, signal = rarities[number % len(rarities)], 1 if number % 2 else -1, np.sum(truth**2)
            z = -sign * ndtri(rarity)
            row += z / np.sqrt(self._p) - np.mean(row - truth)
            strong = np.abs(truth) >= _STRONG
            for band in filter(len, (np.flatnonzero(strong), np.flatnonzero(~strong))):
                i = band[int(number * _GOLDEN % 1 * len(band))]
                depth = np.interp(-rarity / len(band), -chances, (levels[1:] + levels[:-1]) / 2)
                row[i] = truth[i] + sign * np.copysign(depth, truth[i])
            spread = np.sqrt(2 * self._p + 4 * signal) / (self._p + signal) / 3  # Of a χ²'s cube root, which is normal.
            factor = np.sqrt((self._p + signal) * max(0, 1 - spread**2 + z * spread) ** 3 / np.sum(row**2))
            row *= max(factor, 1) if sign > 0 else min(factor, 1)
        return y * self._sd

    def _standardised(self, theta: Array, y: Array, places: Any) -> tuple[Array, Array, Any]:
        """For each coordinate: its noise over σ in the direction of θ, |θ|/σ, and its group."""
        strengths = np.abs(theta) / self._sd
        classes = np.rint(2 * np.minimum(strengths, 6) + 3 * np.log2(np.maximum(strengths / 6, 1)))
        groups = np.minimum(classes, _STRENGTHS - 1).astype(np.int64) * (places[-1] + 1) + places
        return (y - theta) * (np.where(theta < 0, -1, 1) / self._sd), strengths, groups

    def _size_sd(self, places: Any) -> Array:
        return np.clip(np.bincount(places, self.model.amplitudes[0] / self._sd) / np.bincount(places) / 2, 1e-3, 5)

    def _sizes(self, theta: Array, places: Any) -> Array:
        """A random θᵢ gets a curve too, in a multiple of |θᵢ| that has the same law throughout its place."""
        prior_sd = self.model.amplitudes[0]
        return np.abs(theta) / np.where(prior_sd > 0, prior_sd, 1) * self._size_sd(places)[places]


def _places(p: int, end: int) -> Any:
    """Number the coordinates in runs that lengthen with distance from the start, and from the signal's `end`."""
    steps = (2 ** np.arange(0, np.log2(p) + 0.5, 0.5)).astype(np.int64)
    edges = np.unique(np.r_[steps[steps < end], end - steps[::2], end, end + steps])
    return np.searchsorted(edges[edges > 0], np.arange(p), side="right")


def _fit(equations: Array, power: int) -> tuple[Array, Any]:
    """Smooth curves from the normal equations of each class and place, and which curve each of those uses.

    A place's curve is drawn toward that of its class. A class that the pilot never met has a flat one.
    """
    roughness = _BENDS.T @ _BENDS + 1e-6 * np.eye(_WIDTH)
    roughness[-1, -1] = 0.05 if power == 2 else 1e12
    curves, slots = [np.zeros(_WIDTH)], np.zeros(equations.shape[:2], np.int64)
    for places, chosen in zip(equations, slots):
        counts = np.trace(places[:, :-1, :-2], axis1=1, axis2=2)
        if len(seen := places[counts > 0]):
            gram, moment = seen[..., :-1], seen[..., -1:]
            common = np.linalg.solve(gram.sum(axis=0) + 0.05 * roughness, moment.sum(axis=0))
            prior = 10 * roughness + 2 * gram.sum(axis=0) / counts.sum()
            chosen[:] = len(curves) + np.where(counts > 0, np.cumsum(counts > 0), 0)
            curves += [common[:, 0], *(common + np.linalg.solve(gram + prior, moment - gram @ common))[..., 0]]
    return np.array(curves), slots.reshape(-1)


def _centred(curves: Array, excess: Array, mean: float | Array = 0.0, mean_square: float | Array = 1.0) -> Array:
    """The curves less their means, under the law with these moments and with E(x − knot)₊ = `excess`."""
    weights = np.eye(_WIDTH)[0] + (mean - _KNOTS[0]) * _SLOPES[0] + excess[..., 1:-1] @ _BENDS
    weights[..., -1:] = mean_square
    curves[..., :-1] -= np.sum(curves * weights, axis=-1, keepdims=True)
    return curves


@kernel
def _locate(x: float) -> tuple[Any, Any, float]:
    """The knots on either side of x, and how far it lies from one to the other. The end pieces go on for ever."""
    position = x / _STEP + _KNOT_COUNT // 2
    left = int(min(max(position, 0.0), _KNOT_COUNT - 2.0))
    return np.uint64(left), np.uint64(left + 1), position - left


@kernel
def _accumulate(x: Array, groups: Array, losses: Array, equations: Array) -> None:
    for row in range(x.shape[0]):
        for i in range(x.shape[1]):
            left, right, part = _locate(x[row, i])
            group = groups[min(row, len(groups) - 1), i]
            columns = left, right, np.uint64(_WIDTH - 1), np.uint64(_WIDTH)
            values = 1 - part, part, x[row, i] ** 2, losses[row, i]
            for a in range(3):
                for b in range(4):
                    equations[group, columns[a], columns[b]] += values[a] * values[b]


@kernel
def _curve_sums(x: Array, groups: Array, scale: Array, curves: Array) -> Array:
    sums = np.zeros(len(x))
    for row in range(x.shape[0]):
        for i in range(x.shape[1]):
            sums[row] += scale[i] * _height(curves, groups[i], x[row, i])
    return sums


@kernel
def _height(curves: Array, group: int, x: float) -> float:
    left, right, part = _locate(x)
    return (1 - part) * curves[group, left] + part * curves[group, right] + curves[group, _WIDTH - 1] * x * x


@kernel
def _band_sums(
    z: Array, strengths: Array, groups: Array, bands: Array, scale: Array, curves: Array, square: Array
) -> Array:
    sums, row_sums = np.empty((7, _BANDS, len(z))), np.empty((_BANDS, 7))
    for row in range(z.shape[0]):
        k = min(row, len(groups) - 1)
        row_sums[:] = 0.0
        unit1 = unit2 = fitted1 = fitted2 = 0.0  # Of the two coordinates before.
        for i in range(z.shape[1]):
            x, strength, band = z[row, i], strengths[k, i], np.uint64(bands[k, i])
            fitted, squared = scale[i] * _height(curves, groups[k, i], x), _height(square, 0, x)
            energy = squared + 2 * strength * x  # y²/λ less its mean.
            unit = energy / np.sqrt(1 + 2 * strength * strength)
            row_sums[band, 0] += fitted
            row_sums[band, 1] += x
            row_sums[band, 2] += squared
            row_sums[band, 3] += energy
            row_sums[band, 4] += energy * energy
            row_sums[band, 5] += unit * (unit1 + unit2)
            row_sums[band, 6] += fitted * (unit1 + unit2) + unit * (fitted1 + fitted2)
            unit1, unit2, fitted1, fitted2 = unit, unit1, fitted, fitted1
        for kind in range(7):
            for summed in range(_BANDS):
                sums[kind, summed, row] = row_sums[summed, kind]
    return sums
