"""The parameter classes: a point names one class, and its candidates are the θ that a search tries in it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from simstudy.theory import rates

Theta = dict[str, Any]


class Point(NamedTuple):
    """With σ = 1. A class ignores the fields that are not its own."""

    p: int
    n: int = 1
    s: int = 1
    R: float = 1.0
    beta: float = 1.0
    radius: float = 1.0

    @property
    def noise_var(self) -> float:
        return 1 / self.n

    @property
    def dimension(self) -> float:
        return rates.sobolev_dimension(self.beta, self.radius, self.noise_var)


class Family(NamedTuple):
    settings: Callable[[Point], Theta]
    candidates: Callable[[Point], list[Theta]]
    neighbours: Callable[[Point, Theta], list[Theta]]
    head: Callable[[Point], float]

    def cell(self, point: Point) -> Theta:
        """The settings that all θ of this class have in common."""
        return {**self.settings(point), "p": point.p, "noise.n": point.n}


def _tidy(value: float) -> float:
    return float(f"{value:.6g}")


def _sparse(point: Point, shape: str, level: float) -> Theta:
    """The shape with θ₁² = level·λ, or R if that is less. `geometric` falls from there to 5λ."""
    height = _tidy(min(1, level * point.noise_var / point.R))
    theta: Theta = {"signal.shape": shape, "signal.height": height}
    if shape == "geometric":
        fall = min(1, 5 * point.noise_var / (height * point.R))
        theta["signal.ratio"] = _tidy(fall ** (1 / max(point.s - 1, 1)))
    return theta


def _sparse_candidates(point: Point) -> list[Theta]:
    # V + ν reaches the threshold 2^m·ν at V = 2(2^m − 1)λ.
    top = max(1, int(math.log2(1 + point.R / (2 * point.noise_var))))
    under_thresholds = [1.998 * (2**m - 1) for m in (1, 2, 3, top)]
    levels = {
        "flat": [0.5, 1, 4, 6, 10, 16, 40, *under_thresholds, math.inf],
        "spike": [1, 4, 16, math.inf],
        "linear": [16, 100, math.inf],
        "geometric": [16, 100, math.inf],
    }
    return [{"signal.shape": "zero"}, *(_sparse(point, shape, level) for shape in levels for level in levels[shape])]


def _sparse_neighbours(point: Point, theta: Theta) -> list[Theta]:
    if theta["signal.shape"] == "zero":
        return [_sparse(point, shape, 0.1) for shape in ("flat", "spike")]
    level = theta["signal.height"] * point.R / point.noise_var
    return [_sparse(point, theta["signal.shape"], level * factor) for factor in (0.6, 0.8, 1.25, 1.6)]


def _spikes(point: Point, positions: list[float]) -> list[Theta]:
    return [{"signal.shape": "spike", "signal.position": min(point.p, max(1, round(at)))} for at in positions]


def _sobolev_candidates(point: Point) -> list[Theta]:
    dense = [{"signal.shape": "polynomial", "tail": "full"}] if point.p <= 10_000 else []
    spikes = _spikes(point, [1, 2, 3, *(point.dimension * share for share in (0.25, 0.5, 1, 2))])
    return [{"signal.shape": "least_favourable"}, *dense, *spikes]


def _sparse_settings(signal: str) -> Callable[[Point], Theta]:
    return lambda point: {"signal": signal, "signal.s": point.s, "signal.R": point.R}


FAMILIES = {
    "ordered_sparse": Family(
        _sparse_settings("ordered_sparse"), _sparse_candidates, _sparse_neighbours, lambda at: at.s
    ),
    "sobolev": Family(
        lambda point: {"signal": "sobolev", "signal.beta": point.beta, "signal.radius": point.radius},
        _sobolev_candidates,
        lambda point, theta: _spikes(point, [theta.get("signal.position", 1) * step for step in (0.7, 0.85, 1.2, 1.4)]),
        lambda point: 2 * point.dimension,
    ),
    "rising": Family(
        _sparse_settings("simstudy.claims.devices.sawtooth"),
        lambda point: [{"signal.period": max(1, point.s // teeth)} for teeth in (1, 2, 4, 16)],
        lambda point, theta: [{"signal.period": max(1, round(theta["signal.period"] * step))} for step in (0.7, 1.4)],
        lambda point: point.s,
    ),
}
