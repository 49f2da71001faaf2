"""The posterior of effects θᵢ = μ + uᵢ, where uᵢ is normal given its variance, and that variance is on a grid.

Given a row's variance, μ is taken to be normal, with its exact posterior mean and variance. So the posterior of θᵢ is
a mixture of normals, whose own mean and variance are exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from simstudy.estimators.normal_mixture import Mixture, joined
from simstudy.validation import Array

Rows = slice | Array

_AT_ONCE = 2048  # Rows. Their arrays then stay in the processor's cache.
_NEGLIGIBLE = 1e-6  # A part with less posterior probability is left out.


class GivenLevel(NamedTuple):
    """For each row and level of variance: its posterior probability, and what holds given it.

    All fields broadcast to (rows, levels).
    """

    chance: Array
    variance: Array  # Of uᵢ.
    centre_mean: Array | float
    centre_variance: Array | float

    def mixture(self, y: Array, noise_var: Array) -> Mixture:
        """The posterior of θᵢ. `y` and `noise_var` are columns."""
        variance = self.variance
        precision = 1 / (variance + noise_var)
        kept, removed = variance * precision, noise_var * precision
        sd = np.sqrt(removed * (variance + removed * self.centre_variance))
        return Mixture(self.chance, kept * y + removed * self.centre_mean, sd)


class PosteriorPart(Protocol):
    """The posterior under one of the priors that are averaged."""

    @property
    def centre(self) -> Mixture:
        """That of μ, as one law."""

    def given_level(self, rows: Rows) -> GivenLevel: ...


class RowSummaries(NamedTuple):
    """Each row's posterior mean and sd, its equal-tailed interval, and its local false sign rate."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array
    lfsr: Array


@dataclass(frozen=True)
class EffectsPosterior:
    """An average of `parts` with the posterior `chances`. `features` gives those of a few traits of the prior."""

    y: Array
    noise_var: Array
    parts: list[PosteriorPart]
    chances: Array
    log_evidence: float  # The log density of y.
    features: dict[str, float]

    def centre(self) -> Mixture:
        return joined([part.centre._replace(mass=chance * part.centre.mass) for chance, part in self._likely_parts()])

    def mixture(self, rows: Rows) -> Mixture:
        """The posteriors of these rows' θᵢ."""
        mixtures = []
        for chance, part in self._likely_parts():
            own = part.given_level(rows).mixture(self.y[rows, None], self.noise_var[rows, None])
            mixtures.append(own._replace(mass=chance * own.mass))
        return joined(mixtures)

    def moments(self) -> tuple[Array, Array]:
        """The posterior mean and variance of every θᵢ."""
        mean, variance = np.hstack([mean_and_variance(self.mixture(rows)) for rows in self.pieces()])
        return mean, variance

    def summaries(self, rows: slice, tail: float) -> RowSummaries:
        """The interval leaves `tail` on each side."""
        mixture = self.mixture(rows)
        mean, variance = mean_and_variance(mixture)
        wrong_side = np.minimum(*mixture.tails(np.zeros(len(mean))))
        return RowSummaries(mean, np.sqrt(variance), *mixture.limits(tail), wrong_side)

    def pieces(self) -> list[slice]:
        return pieces(len(self.y))

    def _likely_parts(self) -> Iterator[tuple[float, PosteriorPart]]:
        likely = np.flatnonzero(self.chances > _NEGLIGIBLE)
        for i in likely:
            yield self.chances[i] / self.chances[likely].sum(), self.parts[i]


def pieces(count: int, length: int = _AT_ONCE) -> list[slice]:
    """Stretches of rows that are short enough to work on at once."""
    return [slice(start, start + length) for start in range(0, count, length)]


def mean_and_variance(mixture: Mixture) -> tuple[Array, Array]:
    # Taken about the first component, since a row's sd may be far below its distance from 0.
    offsets = mixture.mean - mixture.mean[:, :1]
    mean = mixture.mean[:, 0] + np.einsum("ik,ik->i", mixture.mass, offsets)
    return mean, np.einsum("ik,ik->i", mixture.mass, (mixture.mean - mean[:, None]) ** 2 + mixture.sd**2)


def over_centres(joint: Array, centres: Array) -> tuple[Array, Array, Array]:
    """The probability of each event, and μ's mean and variance given it. `joint` has a first axis for the centres."""
    centres = centres.reshape(-1, *[1] * (joint.ndim - 1))
    chance = joint.sum(axis=0)
    weights = joint / np.where(chance > 0, chance, 1)
    terms = weights * centres
    mean = np.sum(terms + terms[::-1], axis=0) / 2  # Added from both ends, a symmetric law has a mean of exactly 0.
    return chance, mean, np.sum(weights * (centres - mean) ** 2, axis=0)
