"""The paper's rates with constant 1, and its lower bound. Each theorem gives None where its hypotheses fail."""

import math

from simstudy.validation import AnyNonNegative, AnyPositive, Count, Natural, checks_arguments

__all__ = ["corollary26", "lemma21", "sobolev_dimension", "sobolev_minimax", "theorem7", "theorem23"]

BOUNDS = ("oracle_risk", "rate", "rate_theorem23", "lower_bound", "minimax_bound")  # Columns of every summary.
LEMMA21_CONSTANT = math.erfc(1 / math.sqrt(2)) / 4  # Φ(−1)/2


@checks_arguments
def theorem7(p: Count, s: Natural, R: AnyNonNegative, noise_var: AnyPositive) -> float | None:
    """Theorem 7's rate on ordered sparse signals: sλ·log(ep/s)·log(1 + R/λ), eq. 20.

    Parameters
    ----------
    p : int
        The number of coordinates.
    s : int
        At most s of the θᵢ are nonzero.
    R : float
        The bound on each θᵢ².
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float or None
        The summary's `rate`. It is None unless 1 ≤ s ≤ p and R > 0.

    Examples
    --------
    >>> round(theorem7(p=200, s=10, R=16, noise_var=1), 1)
    113.2
    """
    if not 1 <= s <= p or R == 0:
        return None
    return s * noise_var * (1 + math.log(p / s)) * math.log1p(R / noise_var)


@checks_arguments
def theorem23(p: Count, s: Natural, R: AnyNonNegative, noise_var: AnyPositive) -> float | None:
    """Theorem 23's rate for an unknown λ: Theorem 7's rate + λ + sR/(p − s).

    Parameters
    ----------
    p : int
        The number of coordinates.
    s : int
        At most s of the θᵢ are nonzero.
    R : float
        The bound on each θᵢ².
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float or None
        The summary's `rate_theorem23`. It is None unless 1 ≤ s < p and R > 0.

    Examples
    --------
    >>> round(theorem23(p=200, s=10, R=16, noise_var=1), 1)
    115.0
    """
    rate = theorem7(p, s, R, noise_var)
    if rate is None or s == p:
        return None
    return rate + noise_var + s * R / (p - s)


@checks_arguments
def lemma21(s: Natural, R: AnyNonNegative, noise_var: AnyPositive) -> float | None:
    """Lemma 21's lower bound on the minimax risk of ordered sparse signals: Φ(−1)/2·sλ.

    Parameters
    ----------
    s : int
        At most s of the θᵢ are nonzero.
    R : float
        The bound on each θᵢ².
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float or None
        The summary's `lower_bound`. It is None unless s ≥ 1 and R ≥ λ.

    Examples
    --------
    >>> round(lemma21(s=10, R=16, noise_var=1), 4)
    0.7933
    """
    return LEMMA21_CONSTANT * s * noise_var if s >= 1 and noise_var * (1 - 1e-12) <= R else None


@checks_arguments
def sobolev_dimension(beta: AnyPositive, radius: AnyPositive, noise_var: AnyPositive) -> float:
    """The effective dimension of a Sobolev ellipsoid: sₙ = (radius²/λ)^(1/(2β + 1)).

    Parameters
    ----------
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float
        sₙ, which is not rounded.

    Examples
    --------
    >>> round(sobolev_dimension(beta=1, radius=1, noise_var=0.001), 2)
    10.0
    """
    return (radius**2 / noise_var) ** (1 / (2 * beta + 1))


def sobolev_minimax(beta: float, radius: float, noise_var: float) -> float:
    """The minimax rate of a Sobolev ellipsoid: radius^(2/(2β + 1))·λ^(2β/(2β + 1)), eq. 51.

    Parameters
    ----------
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float
        The rate, which equals sₙλ.

    Examples
    --------
    >>> round(sobolev_minimax(beta=1, radius=1, noise_var=0.001), 4)
    0.01
    """
    return sobolev_dimension(beta, radius, noise_var) * noise_var


@checks_arguments
def corollary26(p: Count, beta: AnyPositive, radius: AnyPositive, noise_var: AnyPositive) -> float | None:
    """Corollary 26's rate on a Sobolev ellipsoid: sₙλ·log(p/sₙ), where sₙ is `sobolev_dimension`.

    Parameters
    ----------
    p : int
        The number of coordinates.
    beta : float
        The smoothness β of the ellipsoid Σ i^(2β)·θᵢ² ≤ radius².
    radius : float
        The ellipsoid's radius.
    noise_var : float
        The noise variance λ.

    Returns
    -------
    float or None
        The summary's `rate`. It is None unless β > 1/2 and 1 ≤ sₙ ≤ p/e.

    Examples
    --------
    >>> round(corollary26(p=1000, beta=1, radius=1, noise_var=0.001), 4)
    0.0461
    """
    dimension = sobolev_dimension(beta, radius, noise_var)
    if beta <= 0.5 or not 1 - 1e-12 <= dimension <= p / math.e:
        return None
    return sobolev_minimax(beta, radius, noise_var) * math.log(p / dimension)
