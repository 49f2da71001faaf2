"""How replicates are drawn.

Replicates come in blocks whose length is a fixed function of p. Each random ingredient of a block
has its own stream, read row by row, so a replicate never depends on how many others are asked for.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import SFC64, Generator

from simstudy._numerics.compiled import kernel
from simstudy.models.noise import Noise, normal
from simstudy.models.pooled import chi_square, tail_blocks
from simstudy.models.signals import Signal
from simstudy.validation import Array

_BLOCK_COORDINATES = 2**18
_LONGEST_BLOCK = 2048
_POOLED_TAIL_WIDTH = 64


def stream(*key: Any) -> Generator:
    """A generator that depends on `key` and on nothing else."""
    digest = hashlib.blake2b(repr(key).encode(), digest_size=16).digest()
    return Generator(SFC64(np.frombuffer(digest, "<u4")))


class NoiseKey(NamedTuple):
    """All that standardised noise depends on. Cells with the same key share it."""

    seed: int
    law: str
    p: int
    head: int | None  # The coordinates drawn one by one, if the rest are pooled.

    @property
    def width(self) -> int:
        """About how many numbers make a replicate."""
        return self.p if self.head is None else self.head + _POOLED_TAIL_WIDTH

    @property
    def block_length(self) -> int:
        return max(1, min(_LONGEST_BLOCK, _BLOCK_COORDINATES // self.width))


class StandardNoise(NamedTuple):
    values: Array
    counts: Array | None


class Draw(NamedTuple):
    """A batch of replicates. `head` is θ without its trailing zeros, with one row or one for each replicate."""

    y: Array
    head: Array
    counts: Array | None = None
    rss: Array | None = None


def padded(head: Array, width: int) -> Array:
    """θ with its trailing zeros."""
    if head.shape[1] == width:
        return head
    theta = np.zeros((len(head), width))
    theta[:, : head.shape[1]] = head
    return theta


def pooled_head(signal: Signal, p: int) -> int:
    """How many coordinates a pooled draw keeps one by one."""
    return min(p, max(signal.support, signal.facts.get("s", 0)))


@dataclass(eq=False)
class Model:
    """A signal observed in noise."""

    signal: Signal
    noise: Noise
    key: NoiseKey
    shuffled: bool = False

    @property
    def random(self) -> bool:
        return self.signal.random

    @cached_property
    def amplitudes(self) -> Array:
        """The signal's, as one row."""
        return np.ascontiguousarray(self.signal.amplitudes(), dtype=np.float64)[None]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What an estimator may ask for by name."""
        facts = {"n": self.noise.n, "noise_var": self.noise.variances(self.key.p), **self.signal.facts}
        if self.noise.singular_values is not None:
            facts["d"] = self.noise.singular_values(self.key.p)
        if self.random and not self.shuffled:
            facts["prior_var"] = self.amplitudes[0] ** 2
        return facts

    @cached_property
    def is_plain(self) -> bool:
        """Whether replicates differ only by iid Gaussian noise that is drawn in full."""
        varies = self.random or self.shuffled or "residual_df" in self.signal.facts
        return self.noise.iid_gaussian and self.key.head is None and not varies

    @cached_property
    def _noise_sd(self) -> Any:
        return np.sqrt(self.facts["noise_var"])

    def oracle_risk(self) -> float | None:
        """Σ λθᵢ²/(θᵢ² + λ), with τᵢ² for θᵢ² when θ is random."""
        unequal = np.ndim(self._noise_sd) > 0
        if self.shuffled and (self.random or unequal):
            return None
        squares = self.amplitudes[0] ** 2
        noise_var = self._noise_sd[: len(squares)] ** 2 if unequal else self.noise.variance
        return float(np.sum(noise_var * squares / (squares + noise_var)))

    def standard_noise(self, block: int, rows: int) -> StandardNoise:
        """Unit-variance noise for the first `rows` replicates of a block."""
        key = self.key
        rng = stream("noise", *key, block)
        if key.head is None:
            return StandardNoise(self.noise.standardised(rng, (rows, key.p)), None)
        # The tail is drawn column by column, so it is drawn for the whole block.
        tail, counts = tail_blocks(stream("tail", *key, block), key.block_length, key.p - key.head)
        head = normal(rng, (rows, key.head))
        return StandardNoise(np.hstack([head, tail[:rows]]), np.hstack([np.ones_like(head), counts[:rows]]))

    def heads(self, block: int, rows: int, head: Array | None = None) -> Array:
        """θ for the first `rows` replicates of a block, as in a Draw. `head` replaces the signal."""
        seed, _, p, _ = self.key
        if head is None:
            head = self.amplitudes
            if self.random:
                head = normal(stream("theta", seed, p, block), (rows, p))
                head *= self.amplitudes
        if self.shuffled:
            head = np.array(np.broadcast_to(padded(head, p), (rows, p)), order="C")
            stream("order", seed, p, block).permuted(head, axis=1, out=head)
        return head

    def draw(self, block: int, rows: int, noise: StandardNoise | None = None, head: Array | None = None) -> Draw:
        """The first `rows` replicates from a block on, which if `is_plain` may span several. `noise` is theirs."""
        head, (_, _, p, pooled) = self.heads(block, rows, head), self.key
        if noise is None and pooled is None and self.noise.iid_gaussian:  # The same numbers, in one pass.
            y, counts, length = np.empty((rows, p)), None, self.key.block_length
            for number, start in enumerate(range(0, rows, length), block):
                normal(stream("noise", *self.key, number), (), self._noise_sd, y[start : start + length])
        else:
            values, counts = noise or self.standard_noise(block, rows)
            y = values * self._noise_sd
        _add_head(y, head)
        return Draw(y, head, counts, self._residual_sum_of_squares(block, rows))

    def _residual_sum_of_squares(self, block: int, rows: int) -> Array | None:
        df = self.facts.get("residual_df")
        if df is None:
            return None
        rng = stream("rss", *self.key, df, block)
        if self.noise.law == "gaussian":
            return self.noise.sigma**2 * chi_square(rng, np.full(rows, float(df)))
        return self.noise.sigma**2 * np.array([np.sum(self.noise.standardised(rng, (1, df)) ** 2) for _ in range(rows)])


@kernel
def _add_head(y: Array, head: Array) -> None:
    for row in range(len(y)):
        for i in range(head.shape[1]):
            y[row, i] += head[min(row, len(head) - 1), i]
