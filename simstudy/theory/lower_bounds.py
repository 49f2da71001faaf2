"""A lower bound on the minimax risk of a class, at finite p."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from simstudy.theory import pinsker, tabulated
from simstudy.validation import Count, InputError, Positive, Range, checked, unknown

_MOST_COORDINATES = 2**20  # Of a box. The later ones are set to 0.
_RULES: dict[str, Any] = {
    "p": Count,
    "s": Count,
    "R": Positive,
    "beta": Annotated[float, Range(0, 10, open_low=True)],
    "q": Annotated[float, Range(0.05, 100)],
    "radius": Positive,
}


def minimax(
    name: str,
    *,
    p: int | None = None,
    s: int | None = None,
    R: float | None = None,
    beta: float | None = None,
    q: float | None = None,
    radius: float | None = None,
    lam: float = 1.0,
) -> float:
    """A risk that every estimator reaches at some θ of a class, under y = θ + N(0, lam·I) and squared error.

    Parameters
    ----------
    name : str
        `ordered_sparse`, `monotone`, `sparse`, `sobolev`, `lp_ball` or `weak_lp`.
    p : int
        The number of coordinates. The first two classes do not need it.
    s : int
        In the first three classes, at most s of the θᵢ are nonzero.
    R : float
        In the first three classes, every θᵢ² is at most R.
    beta : float
        `sobolev` is Σ i^(2β)·θᵢ² ≤ radius².
    q : float
        `lp_ball` is Σ |θᵢ|^q ≤ radius^q. In `weak_lp` the kth largest |θᵢ| is at most radius·k^(−1/q).
    radius : float
        The size of the last three classes.
    lam : float
        The noise variance λ.

    Returns
    -------
    float
        A number that is at most the minimax risk.

    Notes
    -----
    Let π be a prior on the class. For any estimator, the largest risk over the class is at least the mean risk under
    π. That is at least the mean risk of the posterior mean, which is the Bayes risk of π. The priors are these:

    - The ordered classes: Markov chains on descending levels, from a table (`least_favourable`, `tabulated`).
    - `sparse`: one spike in each of s blocks, or independent spikes of which at most s occur (`sparse_bounds`).
      The two balls contain sparse classes.
    - `sobolev`: independent θᵢ in [−τᵢ, τᵢ], where τ is a member near Pinsker's least favourable θ.

    Numerical error lowers the result. A quadrature has its error taken off. A chain's Bayes risk is simulated, and the
    table holds a lower confidence limit that fails with probability under 10⁻⁹.

    Examples
    --------
    >>> round(minimax("ordered_sparse", s=10, R=1), 3)
    4.496
    """
    if name not in _CLASSES:
        raise unknown("class", str(name), _CLASSES)
    bound, needed = _CLASSES[name]
    given = {"p": p, "s": s, "R": R, "beta": beta, "q": q, "radius": radius}
    values = {key: checked(key, value, _RULES[key]) for key, value in given.items() if value is not None}
    if missing := [key for key in needed if key not in values]:
        raise InputError(f"class {name} needs {' and '.join(missing)}")
    if unused := [key for key in values if key not in (*needed, "p")]:
        raise InputError(f"class {name} has no {unused[0]}; it has {', '.join(needed)} and lam")
    if values.get("s", 1) > values.get("p", math.inf):
        raise InputError(f"s={s} is not allowed: it must be a whole number in [1, p], and p={p}")
    return bound(*(values[key] for key in needed), checked("lam", lam, Annotated[float, Range(1e-120, 1e120)]))


@lru_cache(4096)
def ordered_sparse(s: int, R: float, lam: float) -> float:
    return lam * tabulated.ordered_sparse(s, math.sqrt(R / lam))


def monotone(s: int, R: float, lam: float) -> float:
    return lam * tabulated.monotone(s, math.sqrt(R / lam))


@lru_cache(4096)
def sparse(p: int, s: int, R: float, lam: float) -> float:
    from simstudy.theory import sparse_bounds  # It loads SciPy's optimisers, which a study does not need.

    return lam * sparse_bounds.sparse(p, s, math.sqrt(R / lam))


@lru_cache(4096)
def sobolev(p: int, beta: float, radius: float, lam: float) -> float:
    corner = pinsker.least_favourable(min(p, _MOST_COORDINATES), beta, radius / math.sqrt(lam), 1.0)
    cost = (np.arange(1.0, len(corner) + 1) ** beta * corner) ** 2
    stretch = tabulated.stretch_for_nonlinear_risk(corner**2)
    stretch *= cost.sum() / (cost * stretch).sum()  # The stretched corner is on the ellipsoid too.
    return lam * float(tabulated.one_mean([corner, corner * np.sqrt(stretch)]).sum(axis=1).max())


@lru_cache(4096)
def lp_ball(p: int, q: float, radius: float, lam: float) -> float:
    from simstudy.theory import sparse_bounds

    return lam * sparse_bounds.ball(p, q, radius / math.sqrt(lam))


def weak_lp(p: int, q: float, radius: float, lam: float) -> float:
    """The class holds the ℓq ball, and the box with the half-widths radius·i^(−1/q)."""
    corner = radius / math.sqrt(lam) * np.arange(1.0, min(p, _MOST_COORDINATES) + 1) ** (-1 / q)
    return max(lp_ball(p, q, radius, lam), lam * float(tabulated.one_mean(corner).sum()))


_CLASSES: dict[str, tuple[Callable[..., float], tuple[str, ...]]] = {
    "ordered_sparse": (ordered_sparse, ("s", "R")),
    "monotone": (monotone, ("s", "R")),
    "sparse": (sparse, ("p", "s", "R")),
    "sobolev": (sobolev, ("p", "beta", "radius")),
    "lp_ball": (lp_ball, ("p", "q", "radius")),
    "weak_lp": (weak_lp, ("p", "q", "radius")),
}
CLASSES_WITH_A_BOUND = tuple(_CLASSES)
