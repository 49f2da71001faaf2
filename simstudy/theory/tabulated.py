"""Lower bounds from the entries of bayes_risks.csv, at λ = 1 and R = τ².

Write M(s, τ) for the minimax risk of an ordered class. These rules carry an entry's prior to other s and τ.

1. Growth. A class with a larger s or τ holds the prior as it is.
2. Scaling. M(s, τ) ≥ (τ/τ₀)²·M(s, τ₀) for τ ≤ τ₀. The right side is the minimax risk at τ under less noise, and a
   statistician who has less noise can add some.
3. Deletion. Keep the s of the s₀ coordinates whose Bayes risks are largest. They are still in order, and the loss of
   the other data cannot lower their risks. So they keep at least the share s/s₀ of the Bayes risk.
4. Stacking. Independent priors for consecutive runs of coordinates, whose ranges of |θᵢ| do not overlap, make an
   ordered θ, and their Bayes risks add. Adding a constant to every θᵢ of a run does not change its risk.
5. Ties. n equal coordinates have a sufficient mean of variance 1/n, and n times its loss. So they act as one coordinate
   whose range is √n times as wide.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from simstudy.theory.discrete_priors import bayes_risk
from simstudy.validation import Array

TABLE = Path(__file__).with_name("bayes_risks.csv")
# A mean of ±1.23 with a fair sign has this Bayes risk or more. No other size has more than 0.4796.
SIGN_LEVEL, SIGN_RISK = 1.23, 0.4795
_LARGEST_S, _LARGEST_TAU = 100, 16  # In the table.


class RiskEntries(NamedTuple):
    s: Array
    tau: Array
    risk: Array


@cache
def entries(name: str) -> RiskEntries:
    lines = (line.split(",") for line in TABLE.read_text("ascii").splitlines())
    return RiskEntries(*np.array([numbers for its_name, *numbers in lines if its_name == name], dtype=float).T.copy())


def one_mean(tau: ArrayLike) -> Array:
    """For one mean in [−τ, τ], by rules 1 and 2 from the entries on either side.

    Past the table, van Trees' inequality for the prior cos²(πθ/2τ), whose information is π²/τ², is the better bound.
    """
    _, taus, risks = entries("one_mean")
    tau = np.asarray(tau, dtype=float)
    above = np.minimum(taus.searchsorted(tau), len(taus) - 1)
    scaled = risks[above] * np.minimum(1, tau / taus[above]) ** 2
    grown = np.where(above > 0, risks[above - 1], 0)
    return np.maximum(np.maximum(scaled, grown), tau**2 / (tau**2 + np.pi**2 * (1 + 1e-9)))


def stretch_for_nonlinear_risk(squares: Array) -> Array:
    """The factor that takes each τ² to where `one_mean` has the slope in τ² that the linear risk τ²/(1 + τ²) had.

    The hardest box in an ellipsoid sets these slopes by one Lagrange multiplier, whichever risk is used.
    """
    return np.interp(squares, *_equal_slopes())


@cache
def _equal_slopes() -> tuple[Array, Array]:
    _, taus, risks = entries("one_mean")
    squares = taus[::8] ** 2
    linear = (np.diff(risks[::8]) / np.diff(squares)) ** -0.5 - 1
    return linear, np.sqrt(squares[1:] * squares[:-1]) / linear


def ordered_sparse(s: int, tau: float) -> float:
    """For |θ₁| ≥ … ≥ |θₛ| with |θ₁| ≤ τ and any signs."""
    if s == 1 and tau > 1:
        return float(one_mean(tau))
    if tau <= SIGN_LEVEL:  # Every θᵢ is ±τ, which is least favourable for τ ≤ 1.05.
        return s * min(SIGN_RISK, bayes_risk(np.array([tau]), np.ones(1)))
    table = entries("ordered_sparse")
    chains = table.risk * np.minimum(1, s / table.s) * np.minimum(1, tau / table.tau) ** 2
    bounds = [chains.max(), s * SIGN_RISK]
    if s > _LARGEST_S or tau > _LARGEST_TAU:
        bounds += [_signs_below_intervals(s, tau), _chains_below_intervals(table, s, tau), monotone(s, tau)]
    return float(max(bounds))


def _signs_below_intervals(s: int, tau: float) -> float:
    """Most coordinates have one size and a fair sign each. A few lie above them, in intervals about 5 wide."""
    room = tau - SIGN_LEVEL
    count = np.clip([room // 5, room // 5 + 1], 1, s)
    return s * SIGN_RISK + float(np.max(count * (one_mean(room / count / 2) - SIGN_RISK)))


def _chains_below_intervals(table: RiskEntries, s: int, tau: float) -> float:
    """Each entry, with the coordinates and the range that it leaves shared out among intervals about 2 wide."""
    room = tau - table.tau
    count = np.minimum(s - table.s, np.ceil(room / 2))
    fits = count >= 1
    return float(np.max(table.risk[fits] + count[fits] * one_mean(room[fits] / count[fits] / 2), initial=0))


def monotone(s: int, tau: float) -> float:
    """For τ ≥ θ₁ ≥ … ≥ θₛ ≥ 0: copies of an entry on top of each other, each with ties."""
    chains, single = entries("monotone"), entries("one_mean")
    sizes, taus, risks = np.hstack([chains, single._replace(tau=2 * single.tau)])
    # With this many copies the coordinates and the range run out together.
    balanced = np.minimum((s / sizes) ** (1 / 3) * (tau / taus) ** (2 / 3), s / sizes)
    copies = np.maximum(1, [np.floor(balanced), np.ceil(balanced)])
    ties = np.maximum(1, s // (copies * sizes))
    kept = np.minimum(1, s / (copies * sizes))
    scaled = np.minimum(1, tau / copies * np.sqrt(ties) / taus) ** 2
    intervals = s * float(one_mean(tau / s / 2))
    return max(float(np.max(copies * risks * kept * scaled)), intervals)
