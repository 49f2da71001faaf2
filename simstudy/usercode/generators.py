"""The generators that a user's function can draw from without asking: NumPy's (and so SciPy's), Python's, numba's."""

# ruff: noqa: NPY002
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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


def own_randomness(values: Iterable[Any]) -> Callable[[], Any]:
    """A function whose value changes when a generator among `values`, or a new unseeded one, is drawn from."""
    readers: list[Callable[[], Any]] = []
    for value in {id(each): each for each in values}.values():
        if isinstance(value, np.random.Generator):
            readers.append(lambda bits=value.bit_generator: str(bits.state))  # type: ignore[misc]
        elif isinstance(value, np.random.RandomState) and value is not np.random.normal.__self__:  # type: ignore[attr-defined]
            readers.append(lambda state=value: state.get_state()[2:])  # type: ignore[misc]
        elif type(value) is random.Random and value is not random.random.__self__:  # type: ignore[attr-defined]
            readers.append(value.getstate)
    return (lambda: (_entropy_draws[0], [read() for read in readers])) if readers else (lambda: _entropy_draws[0])
