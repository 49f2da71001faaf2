"""The lemmas of Appendices A and B whose constants are explicit."""

import itertools
import math

import numpy as np
from scipy import integrate, optimize

from simstudy.claims.comparisons import Comparison, direct
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator, mean
from simstudy.claims.signal_class import CellSettings
from simstudy.isotonic import antitonic
from simstudy.results.records import as_overrides
from simstudy.theory import exact, rates


def lemma13(simulator: Simulator, *, trials: int) -> Finding:
    x, y, noise_var = simulator.rng("lemma13").lognormal(0, 3, (3, trials))
    gaps = np.abs(x / (x + noise_var) - y / (y + noise_var))
    return direct([Comparison("|g(x) − g(y)|", a, "≤", b) for a, b in zip(gaps, np.abs(x - y) / noise_var)])


def lemma14(simulator: Simulator, *, cells: list[CellSettings]) -> Finding:
    gap = "simstudy.paper.claims.instruments.oracle_gap"
    outcomes = simulator.measure(
        [cell | {"estimator": "cloned_eb", "metrics": [gap, "profile_loss"]} for cell in cells]
    )
    return direct(
        [
            Comparison(
                f"E‖θ̂ − θ^or‖² at {' '.join(as_overrides(cell))}",
                outcome.mean(gap)[0],
                "≤",
                outcome.mean("profile_loss")[0],
                mean(outcome[gap] - outcome["profile_loss"])[1],
                command=outcome.command,
            )
            for cell, outcome in zip(cells, outcomes)
        ]
    )


def lemma17(simulator: Simulator, *, lengths: list[int], laws: list[str]) -> Finding:
    """The projection's mean square is the harmonic number for any iid noise, so the lemma holds with c₀ = 1."""
    common = {"signal": "fixed", "signal.theta": [0], "estimator": "simstudy.paper.claims.instruments.projection"}
    cases = list(itertools.product(lengths, laws))
    comparisons = []
    for (m, law), outcome in zip(cases, simulator.measure([common | {"p": m, "noise": law} for m, law in cases])):
        value, se = outcome.mean()
        name = f"E‖Π(ε)‖² at m = {m}, {law} noise,"
        comparisons.append(Comparison(f"{name} and the harmonic number", value, "=", exact.harmonic(m), se))
        comparisons.append(Comparison(f"{name} and log(em)", value, "≤", 1 + math.log(m), se, command=outcome.command))
    return direct(comparisons)


def lemma18(simulator: Simulator, *, p: int, trials: int) -> Finding:
    rng, comparisons = simulator.rng("lemma18"), []
    generators = np.triu(np.ones((p, p)))  # The cone is their nonnegative span.
    for _ in range(trials):
        x, weights = rng.standard_normal(p) + np.linspace(2, -1, p), rng.lognormal(size=p)
        root = np.sqrt(weights)
        projected = generators @ optimize.nnls(root[:, None] * generators, root * x)[0]
        fit = np.maximum(antitonic(x, weights), 0)
        comparisons += [Comparison("the weighted fit", a, "=", b) for a, b in zip(fit, projected)]
    return direct(comparisons)


def lemma19(simulator: Simulator, *, p: int) -> Finding:
    """Every pair of partitions of 1..p into intervals, each given by its set of cuts."""
    most: dict[tuple[int, int], int] = {}
    for jumps, cuts in itertools.product(range(2 ** (p - 1)), repeat=2):
        size = jumps.bit_count(), cuts.bit_count() + 1
        most[size] = max(most.get(size, 0), (jumps | cuts).bit_count() + 1)
    return direct(
        [Comparison(f"sub-blocks at s = {s}, M = {M}", count, "≤", (s + 1) * M) for (s, M), count in most.items()]
    )


def lemma21(simulator: Simulator, *, s: int, p: int, estimators: list[str]) -> Finding:
    """The Bayes risk of the proof's prior is a lower bound on the minimax risk, so it settles the claim."""
    bayes = integrate.quad(lambda z: (np.tanh(z + 1) - 1) ** 2 * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), -12, 12)[0]
    comparisons = [Comparison("the printed constant and the Bayes risk", rates.LEMMA21_CONSTANT, "≤", bayes)]
    cells = [{"signal.s": s, "signal.R": 1, "p": p, "estimator": name} for name in estimators]
    for name, outcome in zip(estimators, simulator.measure(cells)):
        risk, se = outcome.mean()
        comparisons.append(Comparison(f"the Bayes risk and that of {name} at θᵢ² = λ", bayes * s, "≤", risk, se))
    remark = f"The printed constant is {rates.LEMMA21_CONSTANT:.4f}; the Bayes risk of its ±1 prior gives {bayes:.4f}."
    return direct(comparisons, remark)


def lemma24(simulator: Simulator, *, s: int, dimensions: list[int]) -> Finding:
    common = {"signal.s": s, "estimator": "crossfit_eb", "metrics": "noise_var_ratio", "tail": "pooled"}
    comparisons = []
    for p, outcome in zip(dimensions, simulator.measure([common | {"p": p} for p in dimensions])):
        ratio = outcome["noise_var_ratio"]
        for name, values, stated in (("E σ̂²/σ²", ratio, 1), ("E(σ̂²/σ² − 1)²", (ratio - 1) ** 2, 2 / (p - s))):
            value, se = mean(values)
            comparisons.append(Comparison(f"{name} at p − s = {p - s}", value, "=", stated, se, 1e-15, outcome.command))
    return direct(comparisons)


def lemma25(simulator: Simulator, *, variances: list[float], estimates: list[float], clipped: bool) -> Finding:
    """With σ₀² = 1 and n = 1. The gap between the two weights is largest at x = σ̂σ."""
    comparisons = []
    for variance, raw in itertools.product(variances, estimates):
        estimate = max(raw, 1) if clipped else raw
        x = np.append(np.geomspace(1e-4, 1e4, 400), math.sqrt(variance * estimate))
        gaps = np.abs(x / (x + estimate) - x / (x + variance))
        code = (
            f"x = {x[gaps.argmax()]:.4g}; print(abs(x/(x+{estimate}) - x/(x+{variance})), abs({estimate}-{variance})/4)"
        )
        name = f"the largest gap at σ² = {variance:g}, σ̂² = {estimate:g}, σ₀² = 1"
        comparisons.append(
            Comparison(name, gaps.max(), "≤", abs(estimate - variance) / 4, command=f'python -c "{code}"')
        )
    return direct(comparisons)
