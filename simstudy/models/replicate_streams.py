"""A random stream for each replicate, for users' models. Making a generator would cost as much as a small model."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstudy.models.draws import stream
from simstudy.models.ziggurat import fill_from
from simstudy.validation import Array

_STATES_AT_ONCE = 256
_FEWEST = 200  # Below this, NumPy's own loop is as fast.


class _Seeds(ISpawnableSeedSequence):
    """The seeds of the present replicate, for `rng.spawn`."""

    state: Array = np.zeros(4, np.uint64)
    children = 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return SeedSequence(self.state.tolist()).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        self.children += n_children
        return SeedSequence(self.state.tolist()).spawn(self.children)[self.children - n_children :]


class _Generator(Generator):
    """NumPy's numbers, with the normal ones from our faster loop."""

    words: Array | None = None  # The bit generator's own state, in place.

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if not _is_many(size) or self.words is None or dtype is not np.float64 or out is not None:
            return Generator.standard_normal(self, size, dtype, out)
        values = np.empty(size)
        rest = values.reshape(-1)
        Generator.standard_normal(self, out=rest[fill_from(self.words, rest) :])
        return values

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        # NumPy is slow on arrays of means or scales, however short they are.
        if type(loc) is np.ndarray:
            shape = loc.shape
        elif type(scale) is np.ndarray:
            shape = scale.shape
        elif _is_many(size):
            shape = (size,) if type(size) is int else size
        else:
            return Generator.normal(self, loc, scale, size)
        if not _are_plain(loc, scale, size, shape):
            return Generator.normal(self, loc, scale, size)
        values = self.standard_normal(shape[0] if len(shape) == 1 else shape)
        values *= scale
        values += loc
        return values


def _is_many(size: Any) -> bool:
    if type(size) is int:
        return size >= _FEWEST
    return type(size) is tuple and all(type(length) is int for length in size) and math.prod(size) >= _FEWEST


def _are_plain(loc: Any, scale: Any, size: Any, shape: tuple[int, ...]) -> bool:
    """Whether they give draws of this shape with nothing for NumPy to convert, broadcast or refuse."""
    if not shape or 0 in shape:
        return False
    if size is not None and shape != (size if type(size) is tuple else (size,)):
        return False
    for value in (loc, scale):
        if type(value) is np.ndarray:
            if value.dtype != np.float64 or value.shape != shape:
                return False
        elif type(value) not in (float, int, np.float64):
            return False
    least_scale = scale.item(scale.argmin()) if type(scale) is np.ndarray else scale  # Quicker than min().
    return bool(least_scale > 0)


def replicate_streams(*key: Any) -> Callable[[int], Generator]:
    """One generator, which each call sets to the start of that replicate's stream."""
    seeds, tables = _Seeds(), {}
    rng = _Generator(SFC64(seeds))  # type: ignore[arg-type]
    # Its state is four words and a buffered half word. Should that change, it is set the slow way.
    state: Any = rng.bit_generator.state
    memory = np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(rng.bit_generator.ctypes.state_address))
    if np.array_equal(memory, [*state["state"]["state"], np.uint64(0)]):
        rng.words = memory[:4]

    def at(replicate: int) -> Generator:
        page, row = divmod(replicate, _STATES_AT_ONCE)
        if page not in tables:
            tables[page] = np.zeros((_STATES_AT_ONCE, 5), np.uint64)
            tables[page][:, :4] = stream(*key, "states", page).bit_generator.random_raw((_STATES_AT_ONCE, 4))
        seeds.state, seeds.children = tables[page][row], 0
        if rng.words is None:
            state["state"]["state"] = seeds.state[:4]
            rng.bit_generator.state = state
        else:
            memory[:] = seeds.state
        return rng

    return at
