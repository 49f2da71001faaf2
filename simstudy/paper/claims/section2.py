"""Section 2: collapse, variance components, evidence, Stein's rule and the least concave majorant."""

import numpy as np
from scipy import integrate, optimize

from simstudy import estimators
from simstudy.claims.comparisons import Comparison, direct
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Simulator
from simstudy.isotonic import least_concave_majorant
from simstudy.theory import exact
from simstudy.theory import variance_components as one_way
from simstudy.validation import Array

OPTIMISER = 1e-4  # The relative accuracy asked of a numerical optimum.


def log_evidence(prior_var: float | Array, squares: Array) -> float:
    """Of unit-variance data with these squares, up to a constant."""
    return -0.5 * float(np.sum(np.log1p(prior_var) + squares / (1 + prior_var)))


def most_evident(squares: Array) -> float:
    """The prior variance that maximises the evidence, found numerically."""
    bounds, options = (0, squares.max() + 1), {"xatol": 1e-12}
    return optimize.minimize_scalar(lambda v: -log_evidence(v, squares), bounds=bounds, options=options).x


def theorem1(simulator: Simulator, *, dimensions: list[int], levels: list[float]) -> Finding:
    rng, comparisons = simulator.rng("theorem1"), []
    for p in dimensions:
        for y in rng.standard_normal((10, p)) * rng.uniform(0.7, 2, (10, 1)):
            closed_form = 1 + estimators.global_eb(y, 1.0).tau2
            comparisons.append(Comparison("1 + τ̂²", 1 + most_evident(y**2), "=", closed_form, tolerance=OPTIMISER))
    cases = [(p, level) for p in dimensions for level in levels]
    common = {"signal": "fixed", "estimator": "global_eb", "metrics": "collapse"}
    outcomes = simulator.measure([common | {"p": p, "signal.theta": [level**0.5]} for p, level in cases])
    for (p, level), outcome in zip(cases, outcomes):
        rate, se = outcome.mean("collapse")
        name = f"P(collapse) at p = {p}, ‖θ‖² = {level:g}"
        comparisons.append(
            Comparison(name, rate, "=", exact.collapse_probability(p, level), se, command=outcome.command)
        )
    return direct(comparisons)


def remark2(simulator: Simulator, *, p: int, trials: int) -> Finding:
    rng, comparisons = simulator.rng("remark2"), []
    for y in rng.standard_normal((trials, p)) * np.linspace(3, 1, p):
        excess = y**2 - 1
        min_max = [min(max(excess[h : j + 1].mean() for j in range(i, p)) for h in range(i + 1)) for i in range(p)]
        slopes = np.diff(least_concave_majorant(np.cumsum(excess)), prepend=0)
        comparisons += [Comparison("1 + the majorant's slope", 1 + a, "=", 1 + b) for a, b in zip(slopes, min_max)]
        # A nonincreasing nonnegative profile is a reversed cumulative sum of nonnegative drops.
        search = optimize.minimize(
            lambda drops, y=y: -log_evidence(np.cumsum(drops[::-1])[::-1], y**2), np.ones(p), bounds=[(0, None)] * p
        )
        attained = log_evidence(np.maximum(slopes, 0), y**2)
        comparisons.append(Comparison("−log evidence, against an optimiser's", -attained, "≤", search.fun))
    return direct(comparisons)


def section2_3(simulator: Simulator, *, groups: int, per_group: int, ratios: list[float]) -> Finding:
    common = {"signal": "random_effects", "p": groups, "noise.n": per_group, "estimator": "random_effects"}
    common |= {"estimator.prior": "anova", "metrics": ["between_variance_negative", "between_variance"]}
    comparisons = []
    for ratio, outcome in zip(ratios, simulator.measure([common | {"signal.variance": ratio} for ratio in ratios])):
        negative, se = outcome.mean("between_variance_negative")
        average, average_se = outcome.mean("between_variance")
        expected = one_way.probability_negative(groups, per_group, ratio)
        comparisons.append(Comparison(f"P(σ̂ₐ² < 0) at σₐ² = {ratio:g}", negative, "=", expected, se))
        comparisons.append(Comparison(f"E σ̂ₐ² at σₐ² = {ratio:g}", average, "=", ratio, average_se))
    table = simulator.rng("section2_3").standard_normal((groups, per_group))
    on_priors, improper = _priors_of_section2_3(one_way.OneWay.from_table(table))
    return direct([*comparisons, *on_priors], f"Improper posterior: {', '.join(improper) or 'none'}.")


def _priors_of_section2_3(data: one_way.OneWay) -> tuple[list[Comparison], list[str]]:
    """What the section says of its priors, and those whose posterior is improper."""
    comparisons = []
    medians = {}
    for prior in one_way.LOG_PRIORS:
        try:
            medians[prior] = one_way.posterior(data, prior).between.quantile(0.5)  # type: ignore[arg-type]
        except one_way.ImproperPosteriorError:
            continue
    improper = [prior for prior in one_way.LOG_PRIORS if prior not in medians]
    for prior in one_way.LOG_PRIORS:
        comparisons.append(Comparison(f"whether {prior} is improper", prior in improper, "=", prior == "eq12"))
    comparisons.append(Comparison("the medians under eq9 and eq13", medians["eq9"], "=", medians["eq13"]))
    for rho in (0.1, 0.5, 0.9):  # With σ² = 1, dσₐ²/dρ = (1 − ρ)⁻².
        density = np.exp(one_way.LOG_PRIORS["eq8"](np.array(rho / (1 - rho)), 1.0)) / (1 - rho) ** 2
        comparisons.append(Comparison(f"eq8's density at ρ = {rho}", float(density), "=", 1.0))
    return comparisons, improper


def section2_4(simulator: Simulator, *, k: int, energies: list[float], factor: float) -> Finding:
    """An orthonormal design with σ = 1. The energies are `factor` times the sums of squares."""
    comparisons = []
    for energy in energies:

        def imbalance(alpha: float, energy: float = energy) -> float:
            weight_energy, hessian = factor * energy / (1 + alpha) ** 2, 2 * factor * (alpha + 1)
            return 2 * alpha * weight_energy - (k - alpha * k / hessian)

        solution = optimize.brentq(imbalance, 1e-9, 1)
        peak = 1 / most_evident(np.full(k, energy / k))
        code = f"from simstudy.estimators import mackay; print(mackay([{energy / k:g} ** 0.5] * {k}, 1).alpha)"
        name = f"the equation's α against the evidence's peak at k = {k}, ‖y‖² = {energy:g}"
        comparisons.append(Comparison(name, solution, "=", peak, tolerance=OPTIMISER, command=f'python -c "{code}"'))
    return direct(comparisons)


def section2_5(simulator: Simulator, *, p: int, t_values: list[float], scales: list[float]) -> Finding:
    rng, comparisons, gaps = simulator.rng("section2_5"), [], []
    for t in t_values:
        for y in rng.standard_normal((len(scales), p)) * np.array(scales)[:, None]:
            a = 1 - t * (p - 2) / p

            def minus_log_joint(x: Array, y: Array = y, a: float = a) -> float:
                kappa, theta = x[0], np.sqrt(1 - x[0]) * x[1:]  # This scaling keeps κ → 1 well conditioned.
                log_prior = p / 2 * np.log(1 - kappa) - p * a / 2 * np.log(kappa)
                log_theta = p / 2 * np.log(kappa / (1 - kappa)) - kappa / (1 - kappa) * theta @ theta / 2
                return (y - theta) @ (y - theta) / 2 - log_theta - log_prior

            bounds = [(1e-6, 1 - 1e-12), *[(None, None)] * p]
            options = {"ftol": 1e-15, "gtol": 1e-9}
            mode = optimize.minimize(minus_log_joint, [0.5, *y], jac="3-point", bounds=bounds, options=options).x
            rule = estimators.james_stein(y, 1.0, t=t)
            found, stated = (np.linalg.norm(y - point) for point in (np.sqrt(1 - mode[0]) * mode[1:], rule.mean))
            comparisons.append(
                Comparison(f"‖y − mode‖ at t = {t:g}", float(found), "=", float(stated), tolerance=OPTIMISER)
            )
            gaps.append(abs(_marginal_mode(y @ y, t * (p - 2)) - rule.weights[0]))
    remark = (
        f"This is the joint mode of (θ, κ); the marginal mode of θ has a weight that differs by up to {max(gaps):.2f}."
    )
    return direct(comparisons, remark)


def _marginal_mode(energy: float, exponent: float) -> float:
    """The weight c at which the posterior of θ = c·y peaks once κ is integrated out."""
    c, kappa = np.linspace(0, 1, 501), np.linspace(0, 1, 2001)[1:-1, None]
    mixture = integrate.trapezoid(kappa ** (exponent / 2) * np.exp(-kappa / (1 - kappa) * c**2 * energy / 2), axis=0)
    return float(c[np.argmax(np.log(mixture) - (1 - c) ** 2 * energy / 2)])
