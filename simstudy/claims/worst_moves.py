"""Guesses at a θ with a higher risk than a given one. The search measures each, so a poor guess costs only time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from simstudy.claims.worst_regions import Region
from simstudy.engine.probing import Probe
from simstudy.validation import Array


class Position(NamedTuple):
    """A member of the region, and what so many replicates showed there."""

    region: Region
    theta: Array
    probe: Probe
    replicates: int

    @property
    def support(self) -> Array:
        """The coordinates that are not all but zero, or else the first."""
        sizes = np.abs(self.theta)
        return np.flatnonzero(sizes > 0.05 * min(self.region.sd, sizes.max())) if sizes.any() else np.zeros(1, int)

    @property
    def free(self) -> Array:
        return np.setdiff1d(np.arange(self.region.p), self.support, assume_unique=True)

    @property
    def gradient(self) -> Array:
        """Of the risk in θ.

        The effect of θᵢ on its own error is measured well. Its effect on the other errors is noisy, and is zero for
        a rule that treats each coordinate alone, so it is shrunk by James and Stein's factor.
        """
        probe, support = self.probe, self.support
        on_others = probe.total_change - probe.own_change
        seen, noise = np.sum(on_others[support] ** 2), np.sum(probe.total_change_variance[support]) / self.replicates
        trust = 1 - noise / seen if seen > noise else 0.0
        return probe.own_change - 2 * probe.error + trust * on_others


Move = Callable[[Position, np.random.Generator], Array]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _factor(rng: np.random.Generator, most: float = 2.0) -> float:
    """A factor above or below 1, which is as likely to be slight as large."""
    return math.exp(rng.choice([-1, 1]) * _log_uniform(rng, 0.02, math.log(most)))


def _step(at: Position, direction: Array, rng: np.random.Generator) -> Array:
    typical = math.sqrt(np.mean(direction[at.support] ** 2))
    if not 0 < typical < math.inf:
        return at.theta
    size = math.sqrt(np.mean(at.theta[at.support] ** 2)) or at.region.sd
    return at.theta + _log_uniform(rng, 0.03 * min(size, at.region.sd), size) / typical * direction


def ascend(at: Position, rng: np.random.Generator) -> Array:
    return _step(at, at.gradient, rng)


def ascend_smoothly(at: Position, rng: np.random.Generator) -> Array:
    """Along the gradient of the sizes |θᵢ|, averaged over neighbours in the support."""
    support, direction = at.support, np.zeros_like(at.theta)
    signs = np.where(at.theta[support] < 0, -1.0, 1.0)
    width = _log_uniform(rng, 0.7, min(50, 1 + len(support) / 4))
    direction[support] = signs * gaussian_filter1d(signs * at.gradient[support], width, mode="nearest")
    return _step(at, direction, rng)


def rescale(at: Position, rng: np.random.Generator) -> Array:
    return at.theta * _factor(rng)


def _stretch_of(support: Array, rng: np.random.Generator) -> Array:
    """Some neighbours in the support: the first, the last, or any."""
    size = int(_log_uniform(rng, 1, len(support) + 1))
    room = len(support) - size
    start = rng.choice([0, room, int(rng.integers(room + 1))])
    return support[start : start + size]


def rescale_part(at: Position, rng: np.random.Generator) -> Array:
    theta = at.theta.copy()
    theta[_stretch_of(at.support, rng)] *= _factor(rng, most=5)
    return theta


def relevel_part(at: Position, rng: np.random.Generator) -> Array:
    """Some coordinates go to any level between the noise and the largest that is allowed."""
    theta, part = at.theta.copy(), _stretch_of(at.support, rng)
    theta[part] = np.copysign(rng.choice(at.region.levels), theta[part])
    return theta


def move_edge(at: Position, rng: np.random.Generator) -> Array:
    """Where θ steps from one level to another, one of the two spreads over its neighbours."""
    theta, support = at.theta.copy(), at.support
    steps = np.abs(np.diff(theta[support]))
    if steps.any():
        after = 1 + rng.choice(len(steps), p=steps / steps.sum())
        length = int(_log_uniform(rng, 1, 2 + len(support) / 2))
        if rng.random() < 0.5:
            theta[support[after : after + length]] = theta[support[after - 1]]
        else:
            theta[support[max(0, after - length) : after]] = theta[support[after]]
    return theta


def flip_part(at: Position, rng: np.random.Generator) -> Array:
    theta = at.theta.copy()
    theta[_stretch_of(at.support, rng)[:: rng.choice([1, 2])]] *= -1
    return theta


def imitate(at: Position, rng: np.random.Generator) -> Array:
    """Coordinates with a low risk take the typical value of those with a high one."""
    by_risk = at.support[np.argsort(-at.probe.square[at.support])]
    leaders = by_risk[: int(_log_uniform(rng, 1, len(by_risk) / 2 + 1))]
    theta = at.theta.copy()
    theta[by_risk[rng.integers(len(by_risk)) :]] = np.sort(theta[leaders])[len(leaders) // 2]
    return theta


def _as_large(at: Position, theta: Array) -> Array:
    """θ, on the boundary if the present θ is."""
    return at.region.to_boundary(theta) if at.region.gauge(at.theta) > 0.999 else theta


def resize(at: Position, rng: np.random.Generator) -> Array:
    """The same profile on more coordinates or on fewer."""
    region, support = at.region, at.support
    change = (_factor(rng) - 1) * len(support)
    size = int(np.clip(len(support) + math.copysign(math.ceil(abs(change)), change), 1, region.most_nonzero))
    free = np.roll(at.free, -np.searchsorted(at.free, support[-1]))  # Those after the support come first.
    positions = np.concatenate([support, free])[:size]
    theta = np.zeros(region.p)
    theta[positions] = at.theta[support[np.linspace(0, len(support) - 1, size).round().astype(int)]]
    return _as_large(at, theta)


def shift(at: Position, rng: np.random.Generator) -> Array:
    """The same values, some places to the left or to the right."""
    distance = int(_log_uniform(rng, 1, at.region.p / 2 + 1))
    return _as_large(at, np.roll(at.theta, rng.choice([-1, 1]) * distance))


def prune(at: Position, rng: np.random.Generator) -> Array:
    """Small entries become zero, which leaves more of the radius to the others."""
    sizes = np.abs(at.theta)
    cut = _log_uniform(rng, 0.05, 0.6) * min(sizes.max(), 3 * at.region.sd)
    return _as_large(at, np.where(sizes < cut, 0, at.theta))


def _exposure(at: Position) -> Array:
    """For each coordinate, the bias of a linear rule with the measured slopes, if θᵢ were as large as it can be."""
    return np.abs(1 - at.probe.slope) * at.region.reach


def relocate(at: Position, rng: np.random.Generator) -> Array:
    """The values with the lowest risk move to the empty coordinates that the rule follows least."""
    free, support = at.free, at.support
    count = min(len(free), int(_log_uniform(rng, 1, 2 * len(support))), len(support))
    sources = support[np.argsort(at.probe.square[support])[:count]]
    targets = free[np.argsort(-_exposure(at)[free], kind="stable")[:count]]
    theta = at.theta.copy()
    theta[sources], theta[targets] = 0, at.theta[sources]
    return theta


def concentrate(at: Position, rng: np.random.Generator) -> Array:
    """All that the region allows goes to the most exposed coordinates, as is worst for a linear rule."""
    region = at.region
    count = rng.choice([1, region.most_nonzero, int(_log_uniform(rng, 1, region.most_nonzero + 1))])
    theta = np.zeros(region.p)
    theta[np.argsort(-_exposure(at), kind="stable")[:count]] = 1
    return region.to_boundary(theta)


def jump(at: Position, rng: np.random.Generator) -> Array:
    return at.region.random_member(rng)


def graft(at: Position, rng: np.random.Generator) -> Array:
    """Another member takes over the coordinates at which it is larger."""
    other = at.region.random_member(rng)
    return np.where(np.abs(other) > np.abs(at.theta), other, at.theta)


_MOVES: dict[Move, int] = {
    ascend: 5,
    ascend_smoothly: 4,
    rescale: 3,
    rescale_part: 4,
    relevel_part: 2,
    move_edge: 3,
    resize: 3,
    imitate: 2,
    relocate: 2,
    concentrate: 2,
    shift: 2,
    prune: 2,
    flip_part: 1,
    graft: 3,
    jump: 1,
}  # How often each is tried.


def propose(at: Position, count: int, rng: np.random.Generator) -> list[Array]:
    """Up to `count` different members of the region, none of which is the present θ."""
    moves, weights = list(_MOVES), np.array(list(_MOVES.values()))
    found = {at.theta.tobytes(): at.theta}
    for index in rng.choice(len(moves), 4 * count, p=weights / weights.sum()):
        theta = at.region.project(moves[index](at, rng))
        if np.abs(theta - at.theta).max() > 1e-6 * np.abs(at.theta).max():
            found.setdefault(theta.tobytes(), theta)
        if len(found) > count:
            break
    return list(found.values())[1:]
