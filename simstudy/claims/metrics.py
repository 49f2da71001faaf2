"""A metric for the search. It runs in the engine, so `simstudy run` can repeat a finding."""

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.estimators import batched
from simstudy.validation import Array


@batched
def null_loss(estimate: Array, theta: Array, counts: Array | None = None) -> Array:
    """The squared error on the coordinates where θᵢ = 0."""
    return energy(np.where(theta == 0, estimate, 0), counts)
