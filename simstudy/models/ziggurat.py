"""NumPy's normal numbers, bit for bit, from one loop that keeps the generator's state in registers.

NumPy passes the bits of SFC64 through a ziggurat (Marsaglia and Tsang, 2000): 256 layers of equal
area that cover the density. Eight bits choose a layer, one the sign, and 52 a point across it.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.random import SFC64, Generator

from simstudy._numerics.compiled import kernel
from simstudy.validation import Array

_LAYERS = 256
_POINTS = 2**52
# Our tables match NumPy's to a unit in the last place. A decision closer than this is left to NumPy.
_CLOSE_POINTS, _CLOSE_HEIGHTS = 8, 1e-14
_UNROLLED = 8
_FEWEST = 512  # Below this, reading and writing the state costs more than it saves.


def normal(rng: Generator, shape: tuple[int, ...], sd: float = 1.0, out: Array | None = None) -> Array:
    """The numbers of `sd * rng.standard_normal(shape)`, which leave `rng` as that would."""
    out = np.empty(shape) if out is None else out
    rest = out.reshape(-1)
    if out.size >= _FEWEST and type(rng.bit_generator) is SFC64:
        state = rng.bit_generator.state
        rest = rest[fill_from(state["state"]["state"], rest, sd) :]
        rng.bit_generator.state = state
    rng.standard_normal(out=rest)
    rest *= sd
    return out


def fill_from(state: Array, out: Array, sd: float = 1.0) -> int:
    """Advance an SFC64 state through the first normals of `out`, and return how many. NumPy must draw the rest."""
    return _fill(state, *tables, float(sd), out) if (tables := _tables()) else 0


def _starting_with(bits: int, rng: Generator) -> Generator:
    """Set an SFC64 generator so that its next word is `bits`."""
    state: Any = rng.bit_generator.state
    state["state"]["state"][:] = bits, 0, 0, 0
    rng.bit_generator.state = state
    return rng


@cache
def _tables() -> tuple[Array, Array, Array] | None:
    """For each layer: the step between its points, how many lie wholly under the density, and its height.

    The steps are read off NumPy's generator, by making it draw each layer's first point. If the
    result does not reproduce that generator, its method has changed, and there are no tables.
    """
    rng = Generator(SFC64(0))
    steps = np.array([_starting_with(2 * _LAYERS + layer, rng).standard_normal() for layer in range(_LAYERS)])
    edges = steps * _POINTS
    inside = np.roll(edges, 1) / steps - _CLOSE_POINTS / 2
    heights = np.exp(-0.5 * edges**2)
    inside[1], heights[0] = 0, 1  # Layer 1 is the top, and layer 0 the base with the tail.
    tables = np.r_[steps, -steps], np.tile(inside, 2).astype(np.int64), heights
    ours, rng = np.empty(2**15), Generator(SFC64(0))
    done = _fill(rng.bit_generator.state["state"]["state"], *tables, 1.0, ours)
    return tables if done and np.array_equal(ours[:done], rng.standard_normal(done)) else None


@kernel
def _next(a: Any, b: Any, c: Any, count: Any) -> tuple[Any, Any, Any, Any, Any]:
    """SFC64's next word, and its new state."""
    u = np.uint64
    bits = a + b + count
    return bits, b ^ (b >> u(11)), c + (c << u(3)), ((c << u(24)) | (c >> u(40))) + bits, count + u(1)


@kernel
def _uniform(bits: Any) -> Any:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def _fill(state: Array, steps: Array, inside: Array, heights: Array, sd: float, out: Array) -> int:
    """Fill all but the last few of `out`, advance `state`, and return how many. A close call undoes it all."""
    u = np.uint64  # Unsigned indices spare numba its test for negative ones.
    a, b, c, count = state[0], state[1], state[2], state[3]
    i = u(0)
    while i + u(_UNROLLED) <= u(len(out)):
        for _ in range(_UNROLLED):
            bits, a, b, c, count = _next(a, b, c, count)
            signed_layer, point = bits & u(2 * _LAYERS - 1), np.int64((bits >> u(9)) & u(_POINTS - 1))
            x = point * steps[signed_layer]
            out[i] = sd * x
            if point >= inside[signed_layer]:  # One draw in 67.
                break
            i += u(1)
        else:
            continue
        if point < inside[signed_layer] + _CLOSE_POINTS:
            return 0
        layer = bits & u(_LAYERS - 1)
        if layer:
            bits, a, b, c, count = _next(a, b, c, count)
            height = (heights[layer - u(1)] - heights[layer]) * _uniform(bits) + heights[layer]
            above = height - math.exp(-0.5 * x * x)
            if abs(above) < _CLOSE_HEIGHTS:
                return 0
            i += u(above < 0)
            continue
        edge = steps[_LAYERS - 1] * _POINTS
        while True:  # The tail.
            bits, a, b, c, count = _next(a, b, c, count)
            beyond = -(1 / edge) * math.log1p(-_uniform(bits))
            bits, a, b, c, count = _next(a, b, c, count)
            if -2 * math.log1p(-_uniform(bits)) > beyond * beyond:
                break
        out[i] = sd * (-(edge + beyond) if point & 256 else edge + beyond)
        i += u(1)
    state[0], state[1], state[2], state[3] = a, b, c, count
    return int(np.int64(i))
