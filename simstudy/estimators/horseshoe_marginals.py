"""The horseshoe's marginal posteriors. With the trapezoid rule in the log scale, each is a mixture of normals."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simstudy.estimators.exact_marginals import MixtureMarginals, of_columns
from simstudy.estimators.marginals import critical_value
from simstudy.estimators.normal_mixture import Mixture, given_prior
from simstudy.validation import Array

_STEP = 0.35  # Of the log scale. It gives about six digits.
_BELOW_TAU, _ABOVE_DATA = 15, 8  # Log scales further out hold under 10⁻⁶ of the posterior.
_CUT_STEP = 1 / 64  # Of log τ.


@dataclass(frozen=True, eq=False)
class HorseshoeMarginals(MixtureMarginals):
    noise_var: float | Array
    log_tau: Array

    def laws(self, rows: Array, columns: Array) -> Mixture:
        return _posterior(self.y[rows, columns], of_columns(self.noise_var, columns), self.log_tau[rows])

    def zero_outside(self, tail: float) -> Array:
        # θᵢ is selected where |z| passes a cut, which falls as τ rises. Only between two cuts is there any doubt.
        units, steps = np.divmod(np.floor(self.log_tau / _CUT_STEP).astype(int), round(1 / _CUT_STEP))
        cuts = [_selection_cuts(unit, tail)[step : step + 2] for unit, step in zip(units.tolist(), steps.tolist())]
        higher, lower = np.transpose(cuts)[..., None] * np.sqrt(self.noise_var)
        size = np.abs(self.y)
        outside = size > higher
        in_doubt = ~outside & (size > lower)
        outside[in_doubt] = self.lesser_tails(np.broadcast_to(0.0, size.shape), in_doubt) < tail
        return outside


def _posterior(y: Array, noise_var: Array, log_tau: Array) -> Mixture:
    log_size = 0.5 * np.log1p(y * y / noise_var)
    highest = np.maximum(log_size - log_tau, 0) + _ABOVE_DATA
    log_ratios = _STEP * np.arange(-math.ceil(_BELOW_TAU / _STEP), highest.max() / _STEP + 1)
    mass = np.where(log_ratios <= highest[:, None], 1 / np.cosh(log_ratios), 0.0)
    variances = (noise_var * np.exp(2 * log_tau))[:, None] * np.exp(2 * log_ratios)
    return given_prior(mass, y, noise_var, 0.0, variances)


@lru_cache(maxsize=256)
def _selection_cuts(unit: int, tail: float) -> Array:
    """The z at which P(θ ≤ 0 | z) falls to `tail`, on the grid of log τ from `unit` to `unit` + 1."""
    log_tau = unit + np.arange(0, 1 + _CUT_STEP, _CUT_STEP)
    low = np.full(len(log_tau), critical_value(tail))
    high = low + 12
    for _ in range(26):
        middle = (low + high) / 2
        selected = _posterior(middle, np.ones(len(middle)), log_tau).tails(np.zeros(len(middle)))[0] < tail
        low, high = np.where(selected, low, middle), np.where(selected, middle, high)
    return (low + high) / 2
