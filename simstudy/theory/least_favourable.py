"""Makes bayes_risks.csv, the table behind `minimax`. Each entry is the Bayes risk of a hard prior, from below.

    python -m simstudy.theory.least_favourable > bayes_risks.csv

An entry depends only on its class, s and τ = √(R/λ), so any one can be computed again alone.
"""

import math
from collections.abc import Iterator
from decimal import ROUND_FLOOR, Context

import numpy as np

from simstudy.theory.discrete_priors import bayes_risk, least_favourable_for_one_mean
from simstudy.theory.level_chains import LevelChain, bayes_risk_from_below, made_harder
from simstudy.validation import Array

_FROM_TWO = (2, 2.25, 2.5, 2.75, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 12, 14, 16)
_BELOW_TWO = (0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.4, 1.6, 1.8)
_FEW = (2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
# A class, values of s, and values of τ. A long `monotone` θ with a small τ is a short one with ties.
_GRIDS = (
    ("ordered_sparse", _FEW, (1.5, 1.75, *_FROM_TWO)),
    ("monotone", _FEW, (*_BELOW_TWO, *_FROM_TWO)),
    ("ordered_sparse", (30, 50, 100), (2, 3, 4, 5, 7, 10, 16)),
    ("monotone", (25, 32, 50, 70, 100), _FROM_TWO),
)


def hard_chain(name: str, s: int, tau: float, rng: np.random.Generator) -> LevelChain:
    """A prior on `ordered_sparse` or `monotone` that is close to the least favourable one."""
    signed = name == "ordered_sparse"
    chain = LevelChain.sticky(_signed_levels(tau) if signed else _monotone_levels(s, tau), s, signed)
    # The pace falls to zero, so that the noise of the last rounds leaves no mark.
    for left in np.linspace(1, 0, 80, endpoint=False):
        chain = made_harder(chain, rng, rows=1280 if s <= 20 else 640, pace=2.5 * left**2)
    return chain


def _signed_levels(tau: float) -> Array:
    """Finer near 1.25, where a sign is costliest to guess."""
    near = np.arange(0, min(tau, 2) - 0.1, 0.25)
    return np.concatenate([near, np.linspace(tau, 2, 1 + max(0, math.ceil((tau - 2) / 0.5)))[::-1]])


def _monotone_levels(s: int, tau: float) -> Array:
    """A hard θ falls in steps of about 2·(τ/s)^(1/3). Three levels to a step are enough."""
    return np.linspace(0, tau, 1 + int(np.clip(tau / (0.7 * (tau / s) ** (1 / 3)), 8, 40)))


def entry(name: str, s: int, tau: float) -> float:
    """A lower bound on the minimax risk at λ = 1 and R = τ², rounded down to five digits."""
    if name == "one_mean":
        risk = max(bayes_risk(*least_favourable_for_one_mean(tau)), bayes_risk(np.array([tau]), np.ones(1)))
    else:
        rng = np.random.default_rng([len(name), s, round(100 * tau)])
        risk = bayes_risk_from_below(hard_chain(name, s, tau, rng), rng, rows=int(400_000 / math.sqrt(s)))
    return float(Context(prec=5, rounding=ROUND_FLOOR).create_decimal(risk))


def _places() -> Iterator[tuple[str, int, float]]:
    for power in range(-4 * 64, 4 * 64 + 1):
        yield "one_mean", 1, round(2 ** (power / 64), 5)
    for name, sizes, taus in _GRIDS:
        yield from ((name, s, tau) for s in sizes for tau in taus)


if __name__ == "__main__":
    print("class,s,tau,risk")
    for place in _places():
        print(*place, entry(*place), sep=",", flush=True)
