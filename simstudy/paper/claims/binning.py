"""Assumptions 1 and 2, and what rests on them."""

import math

import numpy as np

from simstudy.claims.comparisons import Comparison, direct, hypothesis
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator
from simstudy.claims.signal_class import CellSettings
from simstudy.estimators.theorems import dyadic_weights
from simstudy.results.records import as_overrides
from simstudy.results.text import plus_minus


def binning_probability(simulator: Simulator, *, cells: list[CellSettings], splits: list[str], above: float) -> Finding:
    """Whether P(B1) exceeds `above` in each cell."""
    common = {"estimator": "cloned_eb", "metrics": "binning_event"}
    cases = [cell | {"estimator.split": split} for cell in cells for split in splits]
    comparisons, found = [], []
    for case, outcome in zip(cases, simulator.measure([common | case for case in cases])):
        probability, se = outcome.mean("binning_event")
        where = " ".join(as_overrides(case))
        comparisons.append(
            Comparison(f"P(not B1) at {where}", 1 - probability, "<", 1 - above, se, command=outcome.command)
        )
        found.append(f"{plus_minus(probability, se)} at {where}")
    return direct(comparisons, f"P(B1) is {'; '.join(found)}.")


def margin_hypotheses(simulator: Simulator, *, smallest_kappa: float, with_scaling: bool) -> Finding:
    """Assumption 2 over a class, which always holds a θ with a zero coordinate; and the scaling κ²ν/(R + ν) ≥ log p."""
    nu = 2.0
    zero = np.zeros(1)
    threshold = nu / dyadic_weights(zero, np.inf, nu)
    margin = np.minimum((zero + nu) / threshold - 1, 1 - (zero + nu) / (2 * threshold)).item()
    requirements = [Comparison("κ ≤ the margin of a coordinate with θᵢ = 0", smallest_kappa, "≤", margin)]
    if with_scaling:
        kappa, R = np.meshgrid(np.linspace(0, 0.25, 26), np.geomspace(1e-12, 1e3, 31))
        largest = float(np.max(kappa**2 * nu / (R + nu)))
        requirements.append(Comparison("log p ≤ κ²ν/(R + ν) for some p ≥ 3, κ ≤ 1/4 and R", math.log(3), "≤", largest))
    return hypothesis(requirements)
