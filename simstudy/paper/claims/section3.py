"""Section 3: ridge regression in canonical coordinates, and Table 1."""

import numpy as np

from simstudy import estimators
from simstudy.claims.comparisons import Comparison, direct
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator
from simstudy.paper.claims.instruments import diabetes_design
from simstudy.paper.claims.section2 import OPTIMISER, most_evident
from simstudy.theory import exact, table1


def equation15(simulator: Simulator, *, rows: int, trials: int) -> Finding:
    rng, comparisons = simulator.rng("equation15"), []
    design, left, d, right = diabetes_design(rows)
    for _ in range(trials):
        y, prior_var = rng.standard_normal(rows), rng.lognormal(0, 2, len(d))
        precision = design.T @ design + right.T @ np.diag(1 / prior_var) @ right
        by_matrices = right @ np.linalg.solve(precision, design.T @ y)
        by_formula = estimators.ridge(left.T @ y / d, d**-2, penalty=1 / prior_var, d=d).mean
        comparisons += [
            Comparison("|posterior mean|", abs(a), "=", np.sign(a) * b) for a, b in zip(by_matrices, by_formula)
        ]
    return direct(comparisons)


def remark3(simulator: Simulator, *, d_squared: float, p: int, penalty: float, coefficients: list[float]) -> Finding:
    d = np.sqrt(np.array(d_squared))
    comparisons = [
        Comparison(
            f"ridge's risk over that of least squares at d² = {d_squared:g}, k = {penalty:g}, α = {alpha:g}",
            float(exact.ridge_risk(np.array(alpha), d, penalty) * d_squared),
            "≤",
            1.0,
            # With n = d², this is one canonical coordinate, and the penalty is k/d².
            command=f"simstudy run signal=fixed signal.theta={alpha:g} p=1 noise.n={d_squared:g} estimator=ridge,mle "
            f"estimator.penalty={penalty / d_squared:g} replicates=1e6",
        )
        for alpha in coefficients
    ]
    return direct(
        comparisons, f"With p = {p} the remark's condition holds for every c below {2 * d_squared**2 / p - 4:g}."
    )


def section3_1_1(simulator: Simulator, *, trials: int) -> Finding:
    rng, comparisons = simulator.rng("section3_1_1"), []
    for z, d in zip(2 * rng.standard_normal(trials), rng.lognormal(size=trials)):
        printed = d**2 / (z**2 - 1) if z**2 > 1 else np.inf
        best = most_evident(np.array([z**2]))  # This is d²/k.
        comparisons.append(Comparison("1 + d²/k̂", 1 + best, "=", 1 + d**2 / printed, tolerance=OPTIMISER))
        kept = estimators.garotte([z], 1.0).weights[0]
        comparisons.append(Comparison("the garotte's weight", kept, "=", d**2 / (d**2 + printed)))
    return direct(comparisons)


def table1_weights(simulator: Simulator, *, t_values: list[float]) -> Finding:
    """Each weight against the procedure that defines it."""
    t2 = np.array(t_values, dtype=float) ** 2
    iterates = [np.ones_like(t2)]
    for _ in range(2000):  # Hoerl and Kennard's iteration: k = σ²/α̂², with the last estimate for α̂.
        iterates.append(t2 * iterates[-1] ** 2 / (1 + t2 * iterates[-1] ** 2))

    def minimiser_of_cp(options: np.ndarray) -> np.ndarray:
        return options[np.argmin((1 - options[:, None]) ** 2 * t2 + 2 * options[:, None], axis=0)]

    defined = {
        "grn": iterates[1],
        "gri1": iterates[2],
        "gri": iterates[-1],
        "grp": minimiser_of_cp(np.array([0.0, 1.0])),
        "grc": minimiser_of_cp(np.linspace(0, 1, 200_001)),
    }
    return direct(
        [
            Comparison(f"{name.upper()} at t = {t:g}", by_formula, "=", by_definition, tolerance=OPTIMISER)
            for name, weight in table1.WEIGHTS.items()
            for t, by_formula, by_definition in zip(t_values, weight(t2), defined[name])
        ]
    )
