"""The estimators that Theorems 7 and 23 analyse, as printed and as repaired."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from simstudy._numerics.compiled import kernel
from simstudy._numerics.sums import energy
from simstudy.estimators.contract import Estimate, dimension, distinct_rows, estimator
from simstudy.estimators.marginals import NORMAL
from simstudy.estimators.ordered import Stepwise
from simstudy.isotonic import antitonic, energy_above
from simstudy.models.pooled import chi_square
from simstudy.models.ziggurat import normal
from simstudy.validation import Array, Natural, NonNegative

_PIECE = 2**16


def dyadic_weights(profile: Array, R: float, nu: float) -> Array:
    """Lemma 20's weight ν/t_m for each V, where t_m = 2^m·ν ≤ min(V, R) + ν < t_{m+1}."""
    return np.ldexp(2.0, -np.frexp(1 + np.minimum(profile, R) / nu)[1])


@kernel
def _add_clones(
    y: Array, z: Array, noise_sd: float, fold_scale: float, clone: Array, first: Array, second: Array
) -> None:
    for i in range(len(y)):
        cloning, splitting = noise_sd * z[2 * i], math.sqrt(2.0) * noise_sd * z[2 * i + 1]
        clone[i] = y[i] - cloning
        first[i] = fold_scale * (y[i] + cloning + splitting)
        second[i] = fold_scale * (y[i] + cloning - splitting)


def _clone_and_split(rng: Generator, y: Array, noise_sd: float, fold_scale: float) -> list[Array]:
    """Y⁻ and the two folds. The noise is drawn in pieces that stay in the processor's cache."""
    flat, results = y.reshape(-1), [np.empty(y.size) for _ in range(3)]
    for start in range(0, y.size, _PIECE):
        piece = slice(start, start + _PIECE)
        z = normal(rng, (2 * len(flat[piece]),))
        _add_clones(flat[piece], z, noise_sd, fold_scale, *(result[piece] for result in results))
    return [result.reshape(y.shape) for result in results]


def _theta_is_missing(arguments: Mapping[str, Any]) -> str | None:
    if arguments["bins"] == "true_scale" and arguments["theta"] is None:
        return "needs theta for bins=true_scale"
    return None


def _pilot_is_not_pooled(arguments: Mapping[str, Any]) -> str | None:
    if arguments["bins"] == "pilot":
        return "its pilot fold reads single coordinates; use estimator.bins=true_scale"
    return None


@estimator(
    equal_variances=True,
    form=lambda arguments: "printed" if arguments["split"] == "printed" else "repaired",
    unmet=_theta_is_missing,
    not_pooled=_pilot_is_not_pooled,
)
def cloned_eb(
    y: Array,
    noise_var: float,
    *,
    R: NonNegative,
    split: Literal["corrected", "printed"] = "corrected",
    bins: Literal["pilot", "true_scale"] = "pilot",
    rng: Generator | int | None = None,
    theta: Array | None = None,
    counts: Array | None = None,
) -> Estimate:
    """Theorem 7's estimator (eq. 18 with Lemma 20): θ̂ = V̂/(V̂ + ν)·Y⁻, with ν = 2λ.

    Adding fresh noise to y, and subtracting it, gives two independent clones Y⁺ and Y⁻ of variance ν. Y⁺ is split in
    two folds in the same way. A pilot fit to the first puts each θᵢ² + ν in a bin between two powers of 2. V̂ is the
    antitonic fit to the second, weighted by those bins and kept within [0, R].

    The result's `profile` is V̂, its `clone` is Y⁻, and its `bin_weights` are the weights of that fit. Its `weights`
    are V̂/(V̂ + ν), and its `variance` is ν times them.

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float
        Their variance λ.
    R : float
        The bound on each θᵢ².
    split : {"corrected", "printed"}
        The `printed` folds (Y⁺ ± Z)/√2 have mean θ/√2. `corrected` omits the √2.
    bins : {"pilot", "true_scale"}
        `true_scale` takes the bins from θ. That gives the estimator's law given B1, the event that the pilot fit
        finds every true bin.
    rng : Generator or int, optional
        The source of the added noise.
    theta : array like y, optional
        The true means, for `bins="true_scale"`.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> cloned_eb([5.1, -3.2, 0.4, 0.9], 1.0, R=25, rng=0).mean.round(2)
    array([ 4.61, -2.4 ,  0.  , -0.  ])
    """
    rng = np.random.default_rng(rng)
    nu = 2 * noise_var
    fold_scale, fold_var = (math.sqrt(0.5), nu) if split == "printed" else (1.0, 2 * nu)
    clone, first, second = _clone_and_split(rng, y, math.sqrt(noise_var), fold_scale)
    if bins == "pilot":
        pilot = energy_above(first, fold_var)
        bin_weights = pilot.expand(dyadic_weights(pilot.levels, R, nu), rest=1.0)
    else:
        assert theta is not None
        bin_weights = dyadic_weights(distinct_rows(theta) ** 2, R, nu)
        if counts is not None:
            # Where θ = 0 the fold has the law of the data, rescaled, and the clone is independent of it.
            null = (theta == 0) & (counts > 0)
            second[null] = y[null] * math.sqrt(fold_var / noise_var)
            clone[null] = np.sqrt(nu * chi_square(rng, counts[null]) / counts[null])
    steps = energy_above(second, fold_var, bin_weights if counts is None else bin_weights * counts)
    profile = np.minimum(steps.levels, R)
    return Stepwise(
        clone,
        steps,
        profile / (profile + nu),
        nu,
        clone=clone,
        profile=lambda: steps.expand(profile),
        bin_weights=lambda: np.broadcast_to(bin_weights, clone.shape),
    )


def _tail_is_missing(arguments: Mapping[str, Any]) -> str | None:
    if arguments["s"] >= arguments["p"]:
        return f"needs s < p to estimate the noise, and s={arguments['s']}, p={arguments['p']:g}"
    return None


@estimator(
    equal_variances=True,
    form=lambda arguments: "repaired" if arguments["fill"] == "left" else "printed",
    unmet=_tail_is_missing,
    not_pooled=lambda arguments: "its s reaches into the pooled tail" if arguments["s"] > arguments["head"] else None,
)
def crossfit_eb(
    y: Array,
    noise_var: float | None = None,
    *,
    s: Natural,
    fill: Literal["left", "interpolate", "right"] = "left",
    counts: Array | None = None,
) -> Estimate:
    """Theorem 23's estimator (eq. 31-33). It ignores `noise_var`, and gives λ̂ as `fitted_noise_var`.

    λ̂ is the mean square after coordinate s. Odd coordinates are shrunk by the antitonic fit to the
    even ones, and conversely. Eq. 32 leaves a held-out value open: `left` takes the fit at the index
    before (coordinate 1 is not shrunk), `right` the one after (0 at the end), and `interpolate`
    their midpoint (constant at the ends, and 0 if s = 1).

    Parameters
    ----------
    y : array of shape (p,) or (replicates, p)
        The observations.
    noise_var : float, optional
        Ignored.
    s : int
        How many leading θᵢ may be nonzero.
    fill : {"left", "interpolate", "right"}
        Which fitted value a held-out coordinate gets.
    counts : array like y, optional
        For a pooled tail, how many coordinates each entry stands for.

    Returns
    -------
    Estimate
        With `mean`, `variance` and `weights` shaped like y, and a posterior `interval`.

    Examples
    --------
    >>> crossfit_eb([5.1, -3.2, 0.4, 0.9], s=2).mean.round(2)
    array([ 5.1 , -3.14,  0.  ,  0.  ])
    """
    shape = y.shape
    fitted_var = energy(y, counts, start=s) / (dimension(y, counts) - s)
    noise = fitted_var[:, None]
    own_fold = np.zeros((len(y), s + 2))  # Column i is coordinate i's fitted value in its own fold.
    for fold in range(min(2, s)):
        own_fold[:, 1 + fold : s + 1 : 2] = antitonic(y[:, fold:s:2] ** 2) - noise
    if fill == "interpolate" and s > 1:
        own_fold[:, 0], own_fold[:, -1] = own_fold[:, 2], own_fold[:, -3]
    before, after = own_fold[:, :-2], own_fold[:, 2:]
    profile = np.maximum({"left": before, "right": after, "interpolate": (before + after) / 2}[fill], 0)
    weights = profile / np.where(profile > 0, profile + noise, 1)
    if fill == "left":
        weights[:, :1] = 1

    def padded(head: Array) -> Array:
        whole = np.zeros(shape)
        whole[:, :s] = head
        return whole

    return Estimate(
        padded(weights * y[:, :s]),
        lambda: padded(weights * noise),
        lambda: padded(weights),
        marginals=NORMAL,
        fitted_noise_var=fitted_var,
    )
