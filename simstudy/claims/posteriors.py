"""Section 5 and Appendix D: posterior mass, prediction norm, and credible sets."""

import math

import numpy as np

from simstudy.checks import Array
from simstudy.claims.bounds import along_rays
from simstudy.claims.lab import CellSettings, Lab, Outcome, mean
from simstudy.claims.rays import steps, upper_decile
from simstudy.claims.verdict import Comparison, Curve, Finding, direct
from simstudy.results.records import as_overrides
from simstudy.results.text import plus_minus

_PREDICTION, _CANONICAL, _TRACE = (
    f"simstudy.claims.devices.{name}" for name in ("prediction_distance", "canonical_distance", "canonical_trace")
)


def _markov(where: str, distances: Array, second_moments: Array, multiples: list[float]) -> list[Comparison]:
    """The posterior mass beyond Mε against 1/M², where ε² is the measured risk + trace."""
    moment = float(second_moments.mean())
    comparisons = [
        Comparison(
            f"E‖θ′ − θ₀‖² and risk + trace at {where}",
            mean(distances)[0],
            "=",
            moment,
            mean(distances - second_moments)[1],
        )
    ]
    for multiple in multiples:
        mass, se = mean(distances > multiple**2 * moment)
        comparisons.append(Comparison(f"the mass beyond {multiple:g}ε at {where}", mass, "≤", multiple**-2, se))
    return comparisons


def second_moment_contraction(lab: Lab, *, cells: list[CellSettings], multiples: list[float]) -> Finding:
    """The implication: a posterior with second moment ε² has little mass beyond Mε."""
    metrics = ["posterior_trace", "posterior_distance"]
    comparisons = []
    for cell, outcome in zip(cells, lab.measure([cell | {"metrics": metrics, "tail": "pooled"} for cell in cells])):
        second_moments = outcome["loss"] + outcome["posterior_trace"]
        comparisons += _markov(" ".join(as_overrides(cell)), outcome["posterior_distance"], second_moments, multiples)
    return direct(comparisons)


def _on_diabetes(lab: Lab, rows: list[int], s: int) -> list[Outcome]:
    common = {"signal": "simstudy.claims.devices.regression_mean", "signal.s": s}
    common |= {"estimator": "simstudy.claims.devices.canonical_posterior", "metrics": [_PREDICTION, _CANONICAL, _TRACE]}
    return lab.measure([common | {"p": n} for n in rows])


def prediction_norm_identity(lab: Lab, *, rows: list[int], s: int, multiples: list[float]) -> Finding:
    comparisons = []
    for n, outcome in zip(rows, _on_diabetes(lab, rows, s)):
        prediction, canonical = outcome[_PREDICTION], outcome[_CANONICAL]
        furthest = np.argmax(np.abs(prediction - canonical))
        comparisons.append(Comparison(f"eq. 54 at n = {n}", prediction[furthest], "=", canonical[furthest]))
        comparisons += _markov(f"n = {n}", prediction, outcome["loss"] + outcome[_TRACE], multiples)
    return direct(comparisons)


def prediction_norm_rate(lab: Lab, *, rows: list[int], s: int, rank: int, per_observation: bool) -> Finding:
    """On ever more rows of the diabetes design. The repair divides the norm by n and adds √r to s."""
    sizes = [round(t) for t in steps(rows[0], rows[1], 3 if lab.quick else 5)]
    outcomes = _on_diabetes(lab, sizes, s)
    scales = [1 / (s + math.sqrt(rank)) if per_observation else n / s for n in sizes]
    ratio, se = np.array(
        [np.multiply(upper_decile(each[_PREDICTION]), scale) for each, scale in zip(outcomes, scales)]
    ).T
    curve = Curve("n = t rows of the diabetes design", sizes, list(ratio), list(se))
    finding = along_rays([curve], "squared radius of 90% posterior mass/rate")
    if finding.verdict == "contradicted":
        finding.counterexample = outcomes[-1].command
    return finding


def credible_sets(lab: Lab, *, cells: list[CellSettings]) -> Finding:
    kinds = {"signal_coverage": "95% intervals on the nonzero θᵢ", "ball_coverage": "the 95% ball"}
    outcomes = lab.measure([cell | {"metrics": list(kinds)} for cell in cells])
    comparisons, ranges = [], []
    for metric, kind in kinds.items():
        measured = [outcome.mean(metric) for outcome in outcomes]
        for cell, outcome, (value, se) in zip(cells, outcomes, measured):
            name = f"the miss rate of {kind} at {' '.join(as_overrides(cell))}"
            comparisons.append(Comparison(name, 1 - value, "≤", 0.05, se, command=outcome.command))
        ranges.append(f"of {kind} from {plus_minus(*min(measured))} to {plus_minus(*max(measured))}")
    return direct(comparisons, f"Coverage runs {', and '.join(ranges)}.")
