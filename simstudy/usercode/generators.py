"""The generators that a user's function can draw from without asking: NumPy's (and so SciPy's), Python's, numba's."""

# ruff: noqa: NPY002
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from simstudy._numerics.compiled import kernel
from simstudy.caching.fingerprints import digest

SENTINEL = 0x9E3779B97F4A7C15F39C  # The seed under which a function is watched for any use of them.


@kernel
def _seed_numba(first: int, second: int) -> None:
    np.random.seed(first)
    random.seed(second)


@kernel
def _draw_numba() -> tuple[float, float]:
    return np.random.random(), random.random()


def seed_for(*key: Any) -> int:
    return int(digest(*key), 16)


def seed_all(seed: int) -> None:
    np.random.seed([seed % 2**32, (seed >> 32) % 2**32])
    random.seed(seed)
    _seed_numba((seed >> 16) % 2**32, (seed >> 48) % 2**32)


def _next_draws() -> tuple[Any, ...]:
    return np.random.random(), random.random(), _draw_numba()


def state_with(rng: np.random.Generator) -> tuple[Any, ...]:
    """A value that tells how far the global generators and `rng` have come. It advances them."""
    return _next_draws(), rng.random(), _entropy_draws[0]


def used_since(seed: int) -> bool:
    """Whether anything drew from them, or seeded them, after `seed_all(seed)`."""
    return _next_draws() != _first_draws(seed)


@lru_cache(maxsize=8)
def _first_draws(seed: int) -> tuple[Any, ...]:
    seed_all(seed)
    return _next_draws()


@contextmanager
def restored() -> Iterator[None]:
    """For code that has to run in the caller's own process."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


_entropy_draws = [0]


@cache
def count_entropy_draws() -> None:
    """In a worker process, notice each NumPy generator that is made without a seed."""
    module: Any = np.random.bit_generator
    randbits = module.randbits

    def counted(bits: int) -> int:
        _entropy_draws[0] += 1
        return int(randbits(bits))

    module.randbits = counted


def own_randomness(function: Any) -> Callable[[], Any]:
    """A function whose value changes when a generator within reach, or a new unseeded one, is drawn from."""
    nearby = {id(value): value for value in _within_reach(function)}
    readers = [reader for value in nearby.values() if (reader := _state_reader(value))]
    if not readers:
        return lambda: _entropy_draws[0]
    return lambda: (_entropy_draws[0], [read() for read in readers])


def _within_reach(function: Any) -> list[Any]:
    """The values of its closure, defaults, globals and attributes."""
    function = getattr(function, "func", function)
    values = list(getattr(function, "__defaults__", None) or ())
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The cell is empty.
            values.append(cell.cell_contents)
    for name in ("__globals__", "__kwdefaults__", "__dict__"):
        values += (getattr(function, name, None) or {}).values()
    return values


def _state_reader(value: Any) -> Callable[[], Any] | None:
    """For a generator other than the global ones, which are seeded."""
    if isinstance(value, np.random.Generator):
        return lambda: str(value.bit_generator.state)
    if isinstance(value, np.random.RandomState) and value is not np.random.normal.__self__:  # type: ignore[attr-defined]
        return lambda: value.get_state()[2:]  # type: ignore[index]
    if type(value) is random.Random and value is not random.random.__self__:  # type: ignore[attr-defined]
        return value.getstate
    return None
