"""Rays through the space of classes, and the rates and quantities that are followed along them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from simstudy.checks import Array
from simstudy.claims.classes import Point
from simstudy.claims.lab import Outcome, mean
from simstudy.claims.search import Quantity
from simstudy.config.settings import CLAIMS, read_yaml
from simstudy.theory import rates

RATES: dict[str, Callable[[Point], Any]] = {
    "theorem7": lambda at: rates.theorem7(at.p, at.s, at.R, at.noise_var),
    "theorem23": lambda at: rates.theorem23(at.p, at.s, at.R, at.noise_var),
    "lemma20": lambda at: rates.theorem7(at.p, at.s, at.R, 2 * at.noise_var),
    "one_logarithm": lambda at: at.s * at.noise_var * (1 + math.log(at.p / at.s)),
    "sparse": lambda at: at.s * at.noise_var,
    "sparse_root_p": lambda at: (at.s + math.sqrt(at.p)) * at.noise_var,
    "appendix_e": lambda at: at.s * at.noise_var * math.log(at.p) + at.p * at.R / at.s,
    "corollary26": lambda at: rates.corollary26(at.p, at.beta, at.radius, at.noise_var),
    "sobolev": lambda at: rates.sobolev_minimax(at.beta, at.radius, at.noise_var),
    "sobolev_root_p": lambda at: (at.dimension + math.sqrt(at.p)) * at.noise_var,
}

FACTORS: dict[str, Callable[[Point], float]] = {
    "s": lambda at: at.s,
    "λ": lambda at: at.noise_var,
    "radius": lambda at: at.radius,
    "log(ep/s)": lambda at: 1 + math.log(at.p / at.s),
    "log(1 + R/λ)": lambda at: math.log1p(at.R / at.noise_var),
    "log(p/sₙ)": lambda at: math.log(at.p / at.dimension),
}


def upper_decile(distances: Array) -> tuple[float, float]:
    """The squared radius that leaves out a tenth of the expected posterior mass. Its error is from order statistics."""
    spread = 2 * math.sqrt(0.9 * 0.1 / len(distances))
    low, middle, high = np.quantile(distances, [0.9 - spread, 0.9, min(1, 0.9 + spread)])
    return float(middle), float(high - low) / 4


class Measure(NamedTuple):
    name: str
    metrics: list[str]
    of: Quantity


QUANTITIES = {
    "risk": Measure("risk", [], Outcome.mean),
    "profile_loss": Measure("loss of V̂", ["profile_loss"], lambda outcome: outcome.mean("profile_loss")),
    "trace": Measure("posterior trace", ["posterior_trace"], lambda outcome: outcome.mean("posterior_trace")),
    "second_moment": Measure(
        "(risk + trace)", ["posterior_trace"], lambda outcome: mean(outcome["loss"] + outcome["posterior_trace"])
    ),
    "posterior_radius": Measure(
        "squared radius of 90% posterior mass",
        ["posterior_distance"],
        lambda outcome: upper_decile(outcome["posterior_distance"]),
    ),
}


class Ray(NamedTuple):
    title: str
    t: list[float]
    points: list[Point]
    factor: str | None


def steps(first: float, last: float, count: int) -> list[float]:
    """Values evenly spaced in log log t, the scale of the verdict rule."""
    return [float(f"{t:.3g}") for t in np.exp(np.geomspace(math.log(first), math.log(last), count))]


@cache
def _definitions() -> dict[str, Any]:
    return read_yaml(CLAIMS / "shared" / "rays.yaml")


def ray(name: str, count: int, pooled: bool) -> Ray | None:
    """The ray with `count` points, or None if a full draw cannot go far enough along it."""
    definition = _definitions()[name]
    reach = definition["t"] if pooled else definition.get("t_full_draw", definition["t"])
    if reach is None:
        return None
    t = steps(reach[0], reach[1], count)
    points = []
    for value in t:
        moved = {key: definition["at"].get(key, 1) * value**power for key, power in definition["powers"].items()}
        fields = definition["at"] | moved
        tidy: dict[str, Any] = {
            key: round(x) if key in ("p", "n", "s") else float(f"{x:.6g}") for key, x in fields.items()
        }
        points.append(Point(**tidy))
    return Ray(definition["title"], t, points, definition.get("factor"))
