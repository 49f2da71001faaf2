"""The numbers of Figure 2: four horseshoe posteriors of θ₁, by quadrature.

Each is a mixture of normals over the noise level e and the prior scale a·e of θ₁. The mixture's
weights are sums over grids in log e, log τ and log a.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import ndtr

from simstudy.theory.horseshoe import STEP, density_given_scale, half_cauchy_masses, log_scales
from simstudy.validation import Array, InputError, Range

Moderate = Annotated[float, Range(1e-2, 1e2)]
Location = Annotated[float, Range(-1e3, 1e3)]
_LOG_TAU = np.arange(-25, 40, STEP)  # Of the prior scale relative to the noise level.
_LOG_SCALE = log_scales(_LOG_TAU, 1.0)
_JEFFREYS = np.arange(-20, 20, STEP)  # Jeffreys' prior is flat in log σ.


@dataclass
class _Observations:
    """θ₁ is seen once, as `first`, with noise level e. The rest of the data weighs on e and τ."""

    first: float
    other_mean: float | None
    residual: float | None

    def joint(self, log_e: Array, log_tau: Array, prior: Array) -> Array:
        """The unnormalised posterior by (log e, log a). `prior` is that of log τ, with a row for each e."""
        e = np.exp(log_e)
        scales = half_cauchy_masses(_LOG_SCALE, log_tau)
        if self.other_mean is not None:
            prior = prior * (density_given_scale(self.other_mean / e, _LOG_SCALE) @ scales.T)
        else:
            prior = prior * np.exp(-0.5 * (self.residual / e) ** 2)[:, None]
        return density_given_scale(self.first / e, _LOG_SCALE) * (prior @ scales) / e[:, None] ** 2

    def at(self, log_e: Array, log_tau: Array) -> Array:
        """The same when each e has one value of τ."""
        return self.joint(log_e, log_tau, np.eye(len(log_e)))


class _Mixture(NamedTuple):
    """One panel's posterior. `weights` has a row for each noise level, and a column for each prior scale."""

    title: str
    data: _Observations
    log_e: Array
    weights: Array


def _two_means(y: list[float], sigma: float, tau: float) -> Iterator[_Mixture]:
    data, fixed = _Observations(y[0], y[1], None), np.log([sigma])
    yield _Mixture(rf"$\sigma = {sigma:g}$, $\tau = {tau:g}$ plugged in", data, fixed, data.at(fixed, np.log([tau])))
    weights = data.joint(_JEFFREYS, np.log([tau]), np.ones((len(_JEFFREYS), 1)))
    yield _Mixture(rf"$\tau = {tau:g}$, Jeffreys on $\sigma^2$", data, _JEFFREYS, weights)
    yield from _half_cauchy_panels(data, absolute=np.zeros_like(_JEFFREYS), relative=_JEFFREYS)


def _one_mean(y: list[float]) -> Iterator[_Mixture]:
    """θ ~ N(0, τ²λ²) seen twice. The average has e = σ/√2, and τ/e plays the part of τ."""
    data = _Observations((y[0] + y[1]) / 2, None, (y[0] - y[1]) / 2)
    if min(abs(data.first), abs(y[0] - y[1])) < 1e-3:
        raise InputError(f"y={y} is not allowed with model=one_mean: the values must differ, and not average 0")
    start = np.log(np.abs([y[0] - y[1], data.first]))

    def plugged_in(logs: Array) -> Array:
        return data.at(logs[:1], logs[1:] - logs[0])

    def with_jeffreys(logs: Array) -> Array:
        return data.at(_JEFFREYS, logs[0] - _JEFFREYS)

    options = {"method": "Nelder-Mead", "options": {"xatol": 1e-7, "fatol": 1e-12}}
    both = minimize(lambda logs: -np.log(plugged_in(logs).sum() + 1e-300), start, **options).x
    yield _Mixture(r"$\sigma$ and $\tau$ by marginal likelihood", data, both[:1], plugged_in(both))
    alone = minimize(lambda logs: -np.log(with_jeffreys(logs).sum()), start[1:], **options).x
    yield _Mixture(r"$\tau$ by marginal likelihood, Jeffreys on $\sigma^2$", data, _JEFFREYS, with_jeffreys(alone))
    yield from _half_cauchy_panels(data, absolute=-_JEFFREYS, relative=np.full_like(_JEFFREYS, np.log(2) / 2))


def _half_cauchy_panels(data: _Observations, absolute: Array, relative: Array) -> Iterator[_Mixture]:
    for scale, log_scale in (("1", absolute), (r"\sigma", relative)):
        weights = data.joint(_JEFFREYS, _LOG_TAU, half_cauchy_masses(_LOG_TAU, log_scale))
        yield _Mixture(rf"$\tau \sim C^+(0, {scale})$, Jeffreys on $\sigma^2$", data, _JEFFREYS, weights)


def posteriors(
    y: list[Location],
    model: Literal["two_means", "one_mean"],
    sigma: Moderate,
    tau: Moderate,
    low: Location,
    high: Location,
    bins: Annotated[int, Range(4, 2000)],
    near_zero: Moderate,
) -> pd.DataFrame:
    """Bin masses, since each density has a pole at 0; with the posterior mean and P(|θ₁| < near_zero)."""
    if len(y) != 2 or min(map(abs, y)) < 1e-2:
        raise InputError(f"y={y} is not allowed: it must be two numbers, each at least 0.01 in size")
    if low >= high:
        raise InputError(f"low={low:g} is not allowed: it must be below high={high:g}")
    edges = np.linspace(low, high, bins + 1)
    mixtures = _two_means(y, sigma, tau) if model == "two_means" else _one_mean(y)
    tables = [_panel_table(panel, mixture, edges, near_zero) for panel, mixture in enumerate(mixtures, start=1)]
    return pd.concat(tables, ignore_index=True)


def _panel_table(panel: int, mixture: _Mixture, edges: Array, near_zero: float) -> pd.DataFrame:
    weights = mixture.weights
    rows, columns = np.nonzero(weights > 1e-15 * weights.max())
    masses = weights[rows, columns] / weights.sum()
    kept = 1 / (1 + np.exp(-2 * _LOG_SCALE[columns]))
    means, sds = kept * mixture.data.first, np.sqrt(kept) * np.exp(mixture.log_e[rows])

    def below(x: float) -> np.float64:
        return masses @ ndtr((x - means) / sds)

    return pd.DataFrame(
        {
            "panel": panel,
            "title": mixture.title,
            "left": edges[:-1],
            "right": edges[1:],
            "mass": np.diff([below(edge) for edge in edges]).round(12),
            "posterior_mean": masses @ means,
            "near_zero": near_zero,
            "probability_near_zero": round(below(near_zero) - below(-near_zero), 12),
        }
    )
