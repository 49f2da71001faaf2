"""Bayes risks of discrete priors that are symmetric about 0, by quadrature. The noise has variance 1."""

import math

import numpy as np

from simstudy.validation import Array

_QUADRATURE_ERROR = 1e-5


def bayes_risk(atoms: Array, masses: Array) -> float:
    """From below, the Bayes risk for one mean that is ±atoms[k] with probability masses[k].

    It is the integral of g(y) = Σ_{j<k} wⱼ(y)·wₖ(y)·(θⱼ − θₖ)² / Σ wⱼ(y), where wⱼ(y) is the mass of θⱼ times
    φ(y − θⱼ). With every |θⱼ| ≤ τ and a = min(1, π/3τ), g is analytic for |Im y| ≤ a, and there |g| is at most
    2·exp(a²/2) times its value on the real line. So the trapezoid rule with the step 2πa/14 has a relative error below
    4·exp(1/2)/(e¹⁴ − 1) < 10⁻⁵, which is taken off. The nodes that are left out would only add to the sum.
    """
    largest = float(atoms.max())
    step = 2 * math.pi / 14 * min(1, math.pi / (3 * largest))
    y = np.arange(step / 2, largest + 8, step)[:, None]  # The integrand is even.
    theta = np.concatenate([-atoms, atoms])
    weights = np.tile(masses / 2, 2) * np.exp(-0.5 * (y - theta) ** 2) / math.sqrt(2 * math.pi)
    mean = (weights * theta).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-300)
    return float(2 * step * np.sum(weights * (theta - mean) ** 2)) * (1 - _QUADRATURE_ERROR)


def least_favourable_for_one_mean(largest: float, rounds: int = 1500) -> tuple[Array, Array]:
    """Atoms in [0, largest] and their masses. Each round moves mass to where the Bayes rule's risk is highest."""
    atoms = np.linspace(0, largest, 1 + math.ceil(largest / 0.2))
    masses = np.cos(math.pi / 2 * atoms / (largest + 1.5)) ** 2
    y = np.arange(-largest - 6, largest + 6, 0.2)[:, None]
    density, mirrored = (np.exp(-0.5 * (y - sign * atoms) ** 2) for sign in (1, -1))
    marginal, moment, weights = density + mirrored, atoms * (density - mirrored), density / density.sum(axis=0)
    pace = 1.5 / min(1, largest**2)
    for _ in range(rounds):
        rule = (moment @ masses) / (marginal @ masses)
        risks = rule**2 @ weights - 2 * atoms * (rule @ weights) + atoms**2
        masses = masses * np.exp(pace * (risks - risks.max()))
        masses /= masses.sum()
    return atoms, masses


def one_spike_risk(size: int, atoms: Array, masses: Array) -> float:
    """From below, the Bayes risk for `size` means of which one, at random, is ±atoms[k] with probability masses[k].

    Let B(y) and A(y) be the prior means of L and θ·L, where L = exp(θy − θ²/2). The posterior mean of θᵢ is
    A(yᵢ)/Σ B(yⱼ). Since 1/x = ∫ exp(−tx) dt, the Bayes risk is

        E θ² − ∫ E[A(Z)²·exp(−t·B(Z))] · (E exp(−t·B(Z)))^(size − 1) dt,   for standard normal Z.

    In Z and log t the integrands are analytic, so the trapezoid rule converges geometrically. Its change from steps
    twice as long overstates its error. That is taken off, and so is 10⁻⁷·E θ² for the tails, which hold under 10⁻¹⁰.
    """
    fine, coarse = (_explained_by_the_data(size, atoms, masses, step) for step in (0.3, 0.6))
    return float(masses @ atoms**2) * (1 - 1e-7) - fine - abs(fine - coarse)


def _explained_by_the_data(size: int, atoms: Array, masses: Array, step: float) -> float:
    """The integral over t in `one_spike_risk`, with this step in log t."""
    largest = float(atoms.max())
    z_step = step / max(1, largest)
    z = np.arange(z_step / 2, largest + 7.5, z_step)  # The integrands are even.
    normal = 2 * z_step * np.exp(-0.5 * z**2) / math.sqrt(2 * math.pi)
    plus, minus = (np.exp(sign * z[:, None] * atoms - atoms**2 / 2) for sign in (1, -1))
    b, a = (plus + minus) @ masses / 2, (plus - minus) @ (masses * atoms) / 2
    t = np.exp(np.arange(-26 - math.log(b[-1] * size), 4 - math.log(b[0]), step))
    lost = -np.expm1(-t[:, None] * b) @ normal  # 1 − E exp(−tB), which keeps its digits when it is tiny.
    others = np.exp((size - 1) * np.log1p(-np.minimum(lost, 1 - 1e-16)))
    return float(step * np.sum(t * others * (np.exp(-t[:, None] * b) @ (normal * a * a))))
