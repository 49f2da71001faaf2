"""Lower bounds for classes whose nonzero θᵢ may be anywhere, at λ = 1 and R = τ².

Every prior that is tried lives on the class. So the optimiser decides only how good a bound is, and not that it holds.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from simstudy.theory.discrete_priors import bayes_risk, one_spike_risk
from simstudy.theory.tabulated import one_mean
from simstudy.validation import Array

# A spike's law has a first atom, a gap between atoms, and a ratio between their masses.
_LIMITS = [(0.05, 9), (1, 4.5), (1e-4, 1)]


def sparse(p: int, s: int, tau: float) -> float:
    """For at most s nonzero θᵢ, each in [−τ, τ]."""
    known_places = s * float(one_mean(tau))
    if s == p:
        return known_places
    size, longer = divmod(p, s)
    blocks = (s - longer) * _one_spike(size, tau)
    if longer:
        blocks += longer * _one_spike(size + 1, tau)
    return max(known_places, blocks, _independent_spikes(p, s, tau))


def ball(p: int, q: float, radius: float) -> float:
    """For Σ |θᵢ|^q ≤ radius^q, which holds every θ with s entries no larger than radius·s^(−1/q)."""

    def roughly(s: int) -> float:
        tau = radius * s ** (-1 / q)
        spike = np.array([min(tau, _hardest_spike(p / s))])
        return s * max(float(one_mean(tau)), one_spike_risk(p // s, spike, np.ones(1)))

    best = max(np.unique(np.geomspace(1, p, 24).round()).astype(int).tolist(), key=roughly)
    nearby = np.unique(np.clip(best * np.geomspace(1 / p ** (1 / 23), p ** (1 / 23), 21).round(9), 1, p).round())
    best = max(nearby.astype(int).tolist(), key=roughly)
    return sparse(p, best, radius * best ** (-1 / q))


def _hardest_spike(size: float) -> float:
    """Roughly, the size of one spike among so many that is costliest to estimate."""
    return math.sqrt(1.5 + 1.6 * math.log(size))


def _spike_law(first: float, gap: float, ratio: float, count: int, tau: float) -> tuple[Array, Array]:
    masses = ratio ** np.arange(count)
    return np.minimum(tau, first + gap * np.arange(count)), masses / masses.sum()


def _largest(risk: Callable[..., float], start: list[float], limits: list[tuple[float, float]]) -> float:
    unit = risk(*start)
    if unit <= 0:
        return 0.0
    options = {"xatol": 0.02, "fatol": 2e-4, "maxfev": 150}
    found = optimize.minimize(lambda x: -risk(*x) / unit, start, method="Nelder-Mead", bounds=limits, options=options)
    return float(-found.fun * unit)


def _one_spike(size: int, tau: float) -> float:
    """A block of coordinates with one spike. Independent blocks make a member of the class, and their risks add."""
    if size == 1:
        return float(one_mean(tau))

    def risk(first: float, gap: float, ratio: float) -> float:
        return one_spike_risk(size, *_spike_law(first, gap, ratio, 3, tau))

    return _largest(risk, [_hardest_spike(size), 2.3, min(0.5, 1 / math.sqrt(size) + 0.01)], _LIMITS)


def _independent_spikes(p: int, s: int, tau: float) -> float:
    """Each θᵢ is a spike with probability ε, given that there are at most s spikes.

    Tell the statistician every other θⱼ, which can only lower the risk at θᵢ. If under s of them are spikes, the
    condition says nothing of θᵢ, and what is left is the Bayes risk of one mean.
    """

    def risk(first: float, gap: float, ratio: float, fill: float) -> float:
        share = fill * s / p
        atoms, masses = _spike_law(first, gap, ratio, 6, tau)
        others_leave_room = special.betaincc(s, p - s, share) / special.betaincc(s + 1, p - s, share)
        return float(p * others_leave_room * bayes_risk(np.append(0, atoms), np.append(1 - share, share * masses)))

    start = [_hardest_spike(p / s), 2.3, min(0.7, math.sqrt(s / p) + 0.01), 1 / (1 + 1 / math.sqrt(s))]
    return _largest(risk, start, [*_LIMITS, (0.05, 1)])
