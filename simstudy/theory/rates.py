"""The paper's rates with constant 1, and its lower bound. Each is None where its hypotheses fail."""

import math

BOUNDS = ("oracle_risk", "rate", "rate_theorem23", "lower_bound", "minimax_bound")  # Columns of every summary.
LEMMA21_CONSTANT = math.erfc(1 / math.sqrt(2)) / 4  # Φ(−1)/2


def theorem7(p: int, s: int, R: float, noise_var: float) -> float:
    """sλ·log(ep/s)·log(1 + R/λ), eq. 20."""
    return s * noise_var * (1 + math.log(p / s)) * math.log1p(R / noise_var)


def theorem23(p: int, s: int, R: float, noise_var: float) -> float | None:
    """Theorem 7's rate + λ + sR/(p − s), for s < p."""
    return theorem7(p, s, R, noise_var) + noise_var + s * R / (p - s) if s < p else None


def lemma21(s: int, R: float, noise_var: float) -> float | None:
    """The minimax lower bound Φ(−1)/2·sλ, for R ≥ λ."""
    return LEMMA21_CONSTANT * s * noise_var if noise_var * (1 - 1e-12) <= R else None


def sobolev_dimension(beta: float, radius: float, noise_var: float) -> float:
    """sₙ = (R²/λ)^(1/(2β + 1))."""
    return (radius**2 / noise_var) ** (1 / (2 * beta + 1))


def sobolev_minimax(beta: float, radius: float, noise_var: float) -> float:
    """R^(2/(2β + 1))·λ^(2β/(2β + 1)), eq. 51, which is sₙλ."""
    return sobolev_dimension(beta, radius, noise_var) * noise_var


def corollary26(p: int, beta: float, radius: float, noise_var: float) -> float | None:
    """sₙλ·log(p/sₙ), for 1 ≤ sₙ ≤ p/e."""
    dimension = sobolev_dimension(beta, radius, noise_var)
    if not 1 - 1e-12 <= dimension <= p / math.e:
        return None
    return sobolev_minimax(beta, radius, noise_var) * math.log(p / dimension)
