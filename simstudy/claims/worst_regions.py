"""A class at one value of its symbols, as a set of θ: who belongs, how to get back inside, and where to start."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from simstudy.theory import pinsker, rates
from simstudy.validation import Array

# A θ on a curved boundary is kept this far inside it, so that no way of summing can put it outside.
_INSIDE = 1 - 1e-12
_PLACES = ("first", "comb", "last", "middle", "scattered")
_SIGNS = ("positive", "negative", "alternating")


@dataclass(frozen=True)
class Region(ABC):
    """A set of θ in p coordinates. `sd` is the noise's standard deviation in one of them."""

    p: int
    sd: float

    @property
    @abstractmethod
    def facts(self) -> dict[str, float]:
        """What an estimator is told, if it asks."""

    @property
    @abstractmethod
    def reach(self) -> Array:
        """For each coordinate, the largest |θᵢ| of any member."""

    @abstractmethod
    def gauge(self, theta: Array) -> float:
        """The factor by which θ is too large: 1 on the boundary, and less inside."""

    @abstractmethod
    def project(self, theta: Array) -> Array:
        """A member close to θ, which is θ if that is a member."""

    @property
    def most_nonzero(self) -> int:
        return self.p

    @property
    def places(self) -> tuple[str, ...]:
        """Where a block of nonzero coordinates may lie."""
        return _PLACES

    def contains(self, theta: Array) -> bool:
        return len(theta) == self.p and self.gauge(theta) <= 1 and int(np.count_nonzero(theta)) <= self.most_nonzero

    def to_boundary(self, theta: Array) -> Array:
        """The largest member that is a multiple of θ, if its pattern of zeros and signs is allowed."""
        gauge = self.gauge(theta)
        return self.project(theta * (_INSIDE / gauge) if gauge > 0 else theta)

    def starts(self, count: int = 256) -> list[Array]:
        """Up to `count` members of many kinds. The most useful come first, and the last are drawn at random."""
        rng, found = np.random.default_rng(0), dict[bytes, Array]()
        drawn = (self.random_member(rng) for _ in range(2 * count))
        for theta in itertools.chain(self._plain_starts(rng), drawn):
            found.setdefault(theta.tobytes(), theta)
            if len(found) == count:
                break
        return list(found.values())

    def random_member(self, rng: np.random.Generator) -> Array:
        """A block that is flat, has two levels, decays or falls in steps, in any place and with any signs."""
        size = self.most_nonzero if rng.random() < 0.4 else _log_uniform_count(rng, self.most_nonzero)
        low, high = np.sort(rng.choice(self.levels, 2))
        form = rng.choice(["flat", "two levels", "decaying", "stairs"], p=[0.15, 0.35, 0.15, 0.35])
        magnitudes = np.full(size, high)
        if form == "decaying":
            magnitudes = np.geomspace(high, low, size)
        elif form == "stairs":
            magnitudes = _stairs(self.levels[-1] if rng.random() < 0.5 else high, low, size, rng)
        elif form == "two levels":
            few = _log_uniform_count(rng, size)
            magnitudes[rng.choice([few, -few]) :] = low
        signs = rng.choice(_SIGNS, p=[0.6, 0.2, 0.2])
        return self.project(self._placed(magnitudes, rng.choice(self.places), signs, rng))

    def _plain_starts(self, rng: np.random.Generator) -> Iterator[Array]:
        def block(size: int, place: str, signs: str = "positive") -> Array:
            return self._placed(np.ones(size), place, signs, rng)

        yield self.to_boundary(block(self.most_nonzero, "first"))
        yield np.zeros(self.p)
        yield self.to_boundary(self._placed(np.arange(self.most_nonzero, 0.0, -1), "first", "positive", rng))
        for size, level in itertools.zip_longest(_coarse_to_fine(self._sizes), _coarse_to_fine(self.levels)):
            if size is not None:
                yield self.to_boundary(block(size, "first"))
            if level is not None:
                yield self.project(level * block(self._room_at(level), "first"))
        for level in _coarse_to_fine(self.levels[::-2]):
            for place in self.places[1:3]:
                yield self.project(level * block(self._room_at(level), place))
            for signs in _SIGNS[1:]:
                yield self.project(level * block(self._room_at(level), "first", signs))
            size = self._room_at(level)
            for high in (1, size // 2, size - 1):
                two_levels = np.where(np.arange(size) < high, self.levels[-1], level)
                yield self.project(self._placed(two_levels, "first", "positive", rng))

    @cached_property
    def levels(self) -> list[float]:
        """Values of |θᵢ| to try: finely spaced near the noise, where rules change course, then up to the largest."""
        top = float(self.reach.max())
        near = self.sd * np.geomspace(0.4, 8, 15)
        far = np.geomspace(8 * self.sd, top, 10)[1:-1] if top > 12 * self.sd else np.zeros(0)
        return [*(float(level) for level in (*near, *far) if level < 0.97 * top), top]

    @cached_property
    def _sizes(self) -> list[int]:
        return np.unique(np.geomspace(1, self.most_nonzero, 24).round().astype(int)).tolist()

    def _room_at(self, level: float) -> int:
        """How many leading coordinates can have this size together, and at least 1."""
        fits, too_many = 1, self.most_nonzero + 1
        while too_many - fits > 1:
            middle = (fits + too_many) // 2
            if self.gauge(np.where(np.arange(self.p) < middle, level, 0.0)) <= 1:
                fits = middle
            else:
                too_many = middle
        return fits

    def _placed(self, magnitudes: Array, place: str, signs: str, rng: np.random.Generator) -> Array:
        size, p = len(magnitudes), self.p
        if place == "scattered":
            positions = rng.choice(p, size, replace=False)
        elif place == "comb":
            positions = p - 1 - np.arange(size)[::-1] * (p // size)
        else:
            offsets = {"first": 0, "last": p - size, "middle": int(rng.integers(p - size + 1))}
            positions = offsets[place] + np.arange(size)
        theta = np.zeros(p)
        theta[positions] = -magnitudes if signs == "negative" else magnitudes
        if signs == "alternating":
            theta[positions[1::2]] *= -1
        return theta


@dataclass(frozen=True)
class SparseRegion(Region):
    """At most s nonzero θᵢ, with θᵢ² ≤ R. If `ordered`, |θᵢ| never rises. Unless `signed`, no θᵢ is negative."""

    s: int
    R: float
    ordered: bool = False
    signed: bool = True

    @property
    def facts(self) -> dict[str, float]:
        return {"s": self.s, "R": self.R}

    @cached_property
    def _largest(self) -> float:
        root = math.sqrt(self.R)
        return root if root * root <= self.R else math.nextafter(root, 0)

    @property
    def reach(self) -> Array:
        return np.where(np.arange(self.p) < (self.s if self.ordered else self.p), self._largest, 0.0)

    @property
    def most_nonzero(self) -> int:
        return self.s

    @property
    def places(self) -> tuple[str, ...]:
        return ("first",) if self.ordered else _PLACES

    def gauge(self, theta: Array) -> float:
        return float(np.abs(theta).max() / self._largest)

    def to_boundary(self, theta: Array) -> Array:
        return self.project(theta / (self.gauge(theta) or 1))

    def contains(self, theta: Array) -> bool:
        if self.ordered and (np.diff(np.abs(theta)) > 0).any():
            return False
        return super().contains(theta) and (self.signed or not (theta < 0).any())

    def project(self, theta: Array) -> Array:
        magnitudes = np.abs(theta) if self.signed else np.maximum(theta, 0)
        kept = np.zeros(self.p)
        if self.ordered:
            fitted = isotonic_regression(magnitudes[: self.s], increasing=False).x
            kept[: self.s] = np.minimum.accumulate(fitted)
        else:
            largest = np.argsort(-magnitudes, kind="stable")[: self.s]
            kept[largest] = magnitudes[largest]
        kept = np.minimum(kept, self._largest)
        return np.where((theta < 0) & (kept > 0), -kept, kept) if self.signed else kept


@dataclass(frozen=True)
class EllipsoidRegion(Region):
    """Σ i^(2β)·θᵢ² ≤ radius²."""

    beta: float
    radius: float

    @property
    def facts(self) -> dict[str, float]:
        dimension = math.ceil(rates.sobolev_dimension(self.beta, self.radius, self.sd**2) * (1 - 1e-12))
        return {"s": dimension, "R": self.radius**2, "beta": self.beta, "radius": self.radius}

    @cached_property
    def reach(self) -> Array:
        return self.radius / np.arange(1.0, self.p + 1) ** self.beta

    def gauge(self, theta: Array) -> float:
        return math.sqrt(np.sum((theta / self.reach) ** 2))

    def project(self, theta: Array) -> Array:
        cost = (self.reach[0] / self.reach) ** 2
        return _shrunk_until_inside(self, theta, lambda strength: theta / (1 + strength * cost))

    def _plain_starts(self, rng: np.random.Generator) -> Iterator[Array]:
        least_favourable = pinsker.least_favourable(self.p, self.beta, self.radius, self.sd**2)
        yield self.to_boundary(self._placed(least_favourable, "first", "positive", rng))
        spikes = (self.to_boundary(np.eye(1, self.p, position - 1)[0]) for position in _coarse_to_fine(self._sizes))
        for pair in itertools.zip_longest(super()._plain_starts(rng), spikes):
            yield from (theta for theta in pair if theta is not None)


@dataclass(frozen=True)
class _Ball(Region):
    q: float
    radius: float

    @property
    def facts(self) -> dict[str, float]:
        return {"R": self.radius**2, "radius": self.radius}

    @property
    def reach(self) -> Array:
        return np.full(self.p, self.radius)


@dataclass(frozen=True)
class LpRegion(_Ball):
    """Σ |θᵢ|^q ≤ radius^q."""

    def gauge(self, theta: Array) -> float:
        largest = float(np.abs(theta).max())
        if largest == 0:
            return 0.0
        return largest / self.radius * float(np.sum(np.abs(theta[theta != 0] / largest) ** self.q)) ** (1 / self.q)

    def project(self, theta: Array) -> Array:
        """It steps back along the boundary's normal. For q = 1 that is the nearest member."""
        if not theta.any():
            return theta
        magnitudes, normal = np.abs(theta), np.zeros(self.p)
        normal[theta != 0] = magnitudes.max() * (magnitudes[theta != 0] / magnitudes.max()) ** (self.q - 1)
        return _shrunk_until_inside(
            self, theta, lambda strength: np.sign(theta) * np.maximum(magnitudes - strength * normal, 0)
        )


@dataclass(frozen=True)
class WeakLpRegion(_Ball):
    """The kth largest |θᵢ| is at most radius·k^(−1/q)."""

    @cached_property
    def _envelope(self) -> Array:
        return self.radius * np.arange(1.0, self.p + 1) ** (-1 / self.q)

    def gauge(self, theta: Array) -> float:
        return float(np.max(np.sort(np.abs(theta))[::-1] / self._envelope))

    def project(self, theta: Array) -> Array:
        limits = np.empty(self.p)
        limits[np.argsort(-np.abs(theta), kind="stable")] = self._envelope * _INSIDE
        return theta if self.gauge(theta) <= 1 else np.clip(theta, -limits, limits)

    def _plain_starts(self, rng: np.random.Generator) -> Iterator[Array]:
        yield self._envelope * _INSIDE
        yield from super()._plain_starts(rng)

    def _room_at(self, level: float) -> int:
        """A block at any level may fill all coordinates, since `project` cuts it down to the envelope."""
        return self.p


def _shrunk_until_inside(region: Region, theta: Array, shrunk: Callable[[float], Array]) -> Array:
    """`shrunk(strength)` falls from θ as the strength grows. This is the first that is a member."""
    if region.gauge(theta) <= 1:
        return theta
    too_weak, enough = -120.0, 60.0  # Logarithms of the strength.
    for _ in range(16):
        middle = (too_weak + enough) / 2
        if region.gauge(shrunk(math.exp(middle))) > 1:
            too_weak = middle
        else:
            enough = middle
    just_outside = shrunk(math.exp(too_weak))
    return just_outside * (_INSIDE / region.gauge(just_outside))


def _stairs(high: float, low: float, size: int, rng: np.random.Generator) -> Array:
    """Equal steps down from `high` to `low`, at random places in a leading part."""
    steps = rng.integers(2, 8)
    places = np.sort(rng.uniform(0, size * rng.uniform(0.2, 1.2), steps))
    return high - (high - low) * places.searchsorted(np.arange(size)) / steps


def _log_uniform_count(rng: np.random.Generator, most: int) -> int:
    return min(most, int((most + 1) ** rng.random()))


def _coarse_to_fine(values: list[Any]) -> list[Any]:
    """The same values, in an order in which the first few already span them all."""
    order = [index for stride in (8, 4, 2, 1) for index in range(0, len(values), stride)]
    return [values[index] for index in dict.fromkeys(order)]
