"""Section 5 and Appendix D: posterior mass, prediction norm, and credible sets."""

import numpy as np

from simstudy._numerics.sums import energy
from simstudy.claims.comparisons import Comparison, direct
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator, mean
from simstudy.claims.signal_class import CellSettings
from simstudy.estimators import isotonic_eb
from simstudy.paper.claims.instruments import diabetes_design
from simstudy.results.records import as_overrides
from simstudy.results.text import plus_minus
from simstudy.validation import Array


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


def second_moment_contraction(simulator: Simulator, *, cells: list[CellSettings], multiples: list[float]) -> Finding:
    """The implication: a posterior with second moment ε² has little mass beyond Mε."""
    metrics = ["posterior_trace", "posterior_distance"]
    comparisons = []
    for cell, outcome in zip(
        cells, simulator.measure([cell | {"metrics": metrics, "tail": "pooled"} for cell in cells])
    ):
        second_moments = outcome["loss"] + outcome["posterior_trace"]
        comparisons += _markov(" ".join(as_overrides(cell)), outcome["posterior_distance"], second_moments, multiples)
    return direct(comparisons)


def prediction_norm_identity(
    simulator: Simulator, *, rows: list[int], theta: list[float], multiples: list[float]
) -> Finding:
    """On the diabetes design, where `theta` are the first canonical means DVᵀβ₀."""
    rng, comparisons = simulator.rng("corollary30"), []
    for n in rows:
        design, left, d, right = diabetes_design(n)
        truth = np.pad(np.array(theta, dtype=float), (0, len(d) - len(theta)))
        beta = truth / d @ right
        fit = isotonic_eb(rng.normal(design @ beta, size=(simulator.replicates // 8, n)) @ left, 1.0)
        draw = rng.normal(fit.mean, np.sqrt(fit.variance))
        prediction, canonical = energy((draw / d @ right - beta) @ design.T), energy(draw - truth)
        furthest = np.argmax(np.abs(prediction - canonical))
        comparisons.append(Comparison(f"eq. 54 at n = {n}", prediction[furthest], "=", canonical[furthest]))
        comparisons += _markov(f"n = {n}", prediction, energy(fit.mean - truth) + fit.variance.sum(axis=1), multiples)
    return direct(comparisons)


def credible_sets(simulator: Simulator, *, cells: list[CellSettings]) -> Finding:
    kinds = {"signal_coverage": "95% intervals on the nonzero θᵢ", "ball_coverage": "the 95% ball"}
    outcomes = simulator.measure([cell | {"metrics": list(kinds)} for cell in cells])
    comparisons, ranges = [], []
    for metric, kind in kinds.items():
        measured = [outcome.mean(metric) for outcome in outcomes]
        for cell, outcome, (value, se) in zip(cells, outcomes, measured):
            name = f"the miss rate of {kind} at {' '.join(as_overrides(cell))}"
            comparisons.append(Comparison(name, 1 - value, "≤", 0.05, se, command=outcome.command))
        ranges.append(f"of {kind} from {plus_minus(*min(measured))} to {plus_minus(*max(measured))}")
    return direct(comparisons, f"Coverage runs {', and '.join(ranges)}.")
