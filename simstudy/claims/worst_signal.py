"""The signal of a search: one given θ, with what its class tells an estimator."""

import numpy as np

from simstudy.models.signals import Signal
from simstudy.validation import Count, InputError, Positive, Real


def member(
    p: int,
    *,
    theta: list[Real],
    s: Count | None = None,
    R: Positive | None = None,
    beta: Positive | None = None,
    radius: Positive | None = None,
) -> Signal:
    """The given θ, padded with zeros. An estimator that asks for s, R, beta or radius gets those given here."""
    if len(theta) > p:
        raise InputError(f"signal.theta has {len(theta)} entries, which is more than p={p}")
    facts = {"s": s, "R": R, "beta": beta, "radius": radius}
    told = {name: value for name, value in facts.items() if value is not None}
    return Signal(len(theta), lambda: np.array(theta, dtype=np.float64), facts=told)
