"""The balanced one-way random-effects model of Section 2.3: k groups of n, yᵢⱼ = μ + aᵢ + eᵢⱼ.

The aᵢ are N(0, σₐ²), and the eᵢⱼ are N(0, σ²). Given the ratio r = σₐ²/σ², each prior leaves σ² inverse gamma. So a
posterior is a one-dimensional mixture, integrated by the trapezoid rule in log r.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from simstudy.validation import Array, InputError, NonNegative, Positive, Range, checked, finite_array

__all__ = [
    "ImproperPosteriorError",
    "OneWay",
    "OneWayPosterior",
    "VariancePosterior",
    "anova",
    "posterior",
    "probability_negative",
    "reml",
]

Prior = Literal["eq8", "eq9", "eq10", "eq11", "eq12", "eq13", "half_cauchy"]
AtLeastTwo = Annotated[int, Range(2, 1e7)]

# log p(σₐ², σ²) as the paper prints it, without eq. 11's exponential factor. Each is homogeneous.
LOG_PRIORS: dict[str, Callable[[Array, float], Array]] = {
    "eq8": lambda between, within: -2 * np.log(between + within),
    "eq9": lambda between, within: -np.log(within) - np.log(between + within),
    "eq10": lambda between, within: -0.5 * np.log(within) - 1.5 * np.log(between + within),
    "eq11": lambda between, within: -np.log(within) - 2 * np.log(between),
    "eq12": lambda between, within: -np.log(within) - np.log(between),
    "eq13": lambda between, within: np.log(1 / within * (1 / (within + between))),
    # σₐ ~ C⁺(0, σ), with Jeffreys' prior on σ².
    "half_cauchy": lambda between, within: -0.5 * np.log(within * between) - np.log(between + within),
}


class ImproperPosteriorError(InputError):
    """The prior and the likelihood have an infinite integral.

    Examples
    --------
    >>> try:
    ...     posterior(OneWay(6, 5, 58830, 56357.5), "eq12")
    ... except ImproperPosteriorError as error:
    ...     print(error)
    the posterior is improper under prior eq12: its integral diverges as σₐ² tends to 0
    """


class OneWay(NamedTuple):
    """The sufficient statistics of a balanced table.

    Attributes
    ----------
    groups : int
        The number of groups, k.
    per_group : int
        The number of observations in each, n.
    ss_within : float
        S₁ = ΣΣ (yᵢⱼ − ȳᵢ)².
    ss_between : float
        S₂ = n·Σ (ȳᵢ − ȳ)².

    Examples
    --------
    >>> OneWay.from_table([[1, 2, 3], [5, 6, 7]])
    OneWay(groups=2, per_group=3, ss_within=4.0, ss_between=24.0)
    """

    groups: int
    per_group: int
    ss_within: float
    ss_between: float

    @classmethod
    def from_table(cls, table: ArrayLike) -> "OneWay":
        """Compute them from the observations.

        Parameters
        ----------
        table : array of shape (groups, per_group)
            A row for each group.

        Returns
        -------
        OneWay
            Its sums of squares.
        """
        table = finite_array("table", table)
        if table.ndim != 2:
            raise InputError("table must have one row for each group, all of the same length")
        means = table.mean(axis=1)
        groups, per_group = table.shape
        within = ((table - means[:, None]) ** 2).sum()
        between = per_group * ((means - means.mean()) ** 2).sum()
        return cls(groups, per_group, float(within), float(between))


def _checked(data: OneWay) -> OneWay:
    rules = (AtLeastTwo, AtLeastTwo, NonNegative, NonNegative)
    return OneWay(*(checked(name, value, rule) for name, value, rule in zip(OneWay._fields, data, rules)))


def anova(data: OneWay) -> tuple[float, float]:
    """The unbiased estimates σ̂² = S₁/(k(n − 1)) and σ̂ₐ² = (S₂/(k − 1) − σ̂²)/n.

    Parameters
    ----------
    data : OneWay
        The sums of squares.

    Returns
    -------
    (float, float)
        σ̂² and σ̂ₐ². The second may be negative.

    Examples
    --------
    >>> data = OneWay(groups=6, per_group=5, ss_within=358.7, ss_between=41.7)
    >>> np.round(anova(data), 2)
    array([14.95, -1.32])
    """
    k, n, ss_within, ss_between = _checked(data)
    within = ss_within / (k * (n - 1))
    return within, (ss_between / (k - 1) - within) / n


def reml(data: OneWay) -> tuple[float, float]:
    """The restricted maximum-likelihood estimates.

    They are those of `anova`, unless its σ̂ₐ² is negative. Then σ̂ₐ² = 0 and σ̂² = (S₁ + S₂)/(kn − 1).

    Parameters
    ----------
    data : OneWay
        The sums of squares.

    Returns
    -------
    (float, float)
        σ̂² and σ̂ₐ².

    Examples
    --------
    >>> data = OneWay(groups=6, per_group=5, ss_within=358.7, ss_between=41.7)
    >>> np.round(reml(data), 2)
    array([13.81,  0.  ])
    """
    within, between = anova(data)
    if between >= 0:
        return within, between
    return (data.ss_within + data.ss_between) / (data.groups * data.per_group - 1), 0.0


def probability_negative(groups: int, per_group: int, ratio: float) -> float:
    """The chance that `anova`'s σ̂ₐ² is negative: P(F < 1/(1 + n·ratio)) on k − 1 and k(n − 1) degrees of freedom.

    Parameters
    ----------
    groups : int
        The number of groups, k.
    per_group : int
        The number of observations in each, n.
    ratio : float
        The true σₐ²/σ².

    Returns
    -------
    float
        The probability.

    Examples
    --------
    >>> round(probability_negative(groups=6, per_group=5, ratio=0.1), 3)
    0.348
    """
    k, n, _, _ = _checked(OneWay(groups, per_group, 0, 0))
    return float(special.fdtr(k - 1, k * (n - 1), 1 / (1 + n * checked("ratio", ratio, NonNegative))))


@dataclass(frozen=True)
class VariancePosterior:
    """The posterior of one variance: a mixture of inverse gamma laws with a common shape.

    Attributes
    ----------
    masses, scales : array of shape (nodes,)
        The probability and the scale of each law.
    shape : float
        Their shape.

    Examples
    --------
    >>> data = OneWay(groups=6, per_group=5, ss_within=58830, ss_between=56357.5)
    >>> within = posterior(data).within
    >>> round(within.mean), round(within.quantile(0.975))
    (2684, 4700)
    >>> within.cdf([0, 2000, 4000]).round(3)
    array([0.   , 0.195, 0.93 ])
    """

    masses: Array
    shape: float
    scales: Array

    @property
    def mean(self) -> float:
        """The posterior mean. It is infinite where the posterior's tail is too heavy, as with few groups."""
        terms = self.masses * self.scales
        return float(terms.sum() / (self.shape - 1)) if _dies_off(terms) and self.shape > 1 else np.inf

    def cdf(self, x: ArrayLike) -> Array:
        """The distribution function.

        Parameters
        ----------
        x : float or array
            Values of the variance.

        Returns
        -------
        array
            P(variance ≤ x), shaped like x.
        """
        x = np.asarray(x)
        above_zero = np.where(x <= 0, 1.0, x)
        below = (self.masses * special.gammaincc(self.shape, self.scales / above_zero[..., None])).sum(axis=-1)
        return below * (x > 0)

    def pdf(self, x: ArrayLike) -> Array:
        """The density.

        Parameters
        ----------
        x : float or array
            Values of the variance.

        Returns
        -------
        array
            Shaped like x.
        """
        x = np.asarray(x)
        above_zero = np.where(x <= 0, 1.0, x)
        gamma = self.scales / above_zero[..., None]
        log_density = self.shape * np.log(gamma) - gamma - special.gammaln(self.shape)
        return (self.masses * np.exp(log_density)).sum(axis=-1) / above_zero * (x > 0)

    def quantile(self, probability: float) -> float:
        """The inverse of `cdf`.

        Parameters
        ----------
        probability : float
            Between 0 and 1.

        Returns
        -------
        float
            The variance below which the posterior has that probability.
        """
        from scipy.optimize import brentq

        probability = checked("probability", probability, Annotated[float, Range(1e-9, 1 - 1e-9)])
        ends = np.log([self.scales.min(), self.scales.max()]) + np.array([-50, 50])
        return float(np.exp(brentq(lambda log_x: self.cdf(np.exp(log_x)) - probability, *ends, xtol=1e-13)))


class OneWayPosterior(NamedTuple):
    """What `posterior` returns.

    Attributes
    ----------
    within, between : VariancePosterior
        The posteriors of σ² and of σₐ².
    ratios, masses : array of shape (nodes,)
        A grid of ratios σₐ²/σ², and the posterior probability of each.

    Examples
    --------
    >>> data = OneWay(groups=6, per_group=5, ss_within=58830, ss_between=56357.5)
    >>> fit = posterior(data)
    >>> correlations = fit.ratios / (1 + fit.ratios)
    >>> round(float(fit.masses @ correlations), 2)
    0.44
    """

    within: VariancePosterior
    between: VariancePosterior
    ratios: Array
    masses: Array


def _dies_off(terms: Array) -> bool:
    """Whether an integrand has vanished at both ends of the grid, as it must for a finite integral."""
    return bool(max(terms[0], terms[-1]) <= 1e-9 * terms.max())


def _require_proper(prior: str, log_mass: Array, step: float) -> None:
    """An integrand that levels off has an infinite integral, however low its level."""
    falls = {"0": log_mass[1] - log_mass[0], "infinity": log_mass[-2] - log_mass[-1]}
    for end, fall in falls.items():
        if fall / step < 0.1:
            raise ImproperPosteriorError(
                f"the posterior is improper under prior {prior}: its integral diverges as σₐ² tends to {end}"
            )


def posterior(data: OneWay, prior: Prior = "eq8", *, beta: float = 1.0) -> OneWayPosterior:
    """The posteriors of σ² and σₐ², with a flat prior on μ.

    The priors are named for the paper's equations. Their densities in (σₐ², σ²) are proportional to:

    - `eq8`: 1/(σₐ² + σ²)².
    - `eq9`, and `eq13`, which is the same: 1/(σ²(σₐ² + σ²)).
    - `eq10`: 1/(σ(σₐ² + σ²)^(3/2)).
    - `eq11`: exp(−1/(βσₐ²))/(σ²σₐ⁴).
    - `eq12`: 1/(σ²σₐ²). Its posterior is always improper.
    - `half_cauchy`: 1/(σσₐ(σₐ² + σ²)). That is σₐ ~ C⁺(0, σ), with Jeffreys' prior on σ².

    Parameters
    ----------
    data : OneWay
        The sums of squares.
    prior : str
        One of the names above.
    beta : float
        The β of `eq11`.

    Returns
    -------
    OneWayPosterior
        Its `within` is the posterior of σ², and its `between` is that of σₐ².

    Raises
    ------
    ImproperPosteriorError
        If the posterior does not integrate.

    Examples
    --------
    >>> data = OneWay(groups=6, per_group=5, ss_within=58830, ss_between=56357.5)
    >>> round(posterior(data, "half_cauchy").between.quantile(0.5))
    1801
    """
    k, n, ss_within, ss_between = _checked(data)
    log_prior = LOG_PRIORS[checked("prior", prior, Prior)]
    barrier = 1 / checked("beta", beta, Positive) if prior == "eq11" else 0.0
    if ss_within == 0:
        raise ImproperPosteriorError("the posterior is improper: there is no variation within groups")

    # Scaling both variances by c scales the prior by c^(−degree), which sets the shape of the inverse gamma laws.
    degree = float((log_prior(np.array(1.0), 1.0) - log_prior(np.array(np.e), np.e)).round(6))
    shape = (k * n - 1) / 2 + degree - 2
    landmarks = np.log([1 / n, 1.0, *(size / ss_within for size in (ss_between, barrier) if size > 0)])
    reach = 70 + np.log(k * n)
    log_ratio = np.arange(landmarks.min() - reach, landmarks.max() + reach, min(0.2, 0.7 / np.sqrt(shape)))
    ratio = np.exp(log_ratio)
    scale = (ss_within + ss_between / (1 + n * ratio)) / 2 + barrier / ratio
    log_mass = log_ratio + log_prior(ratio, 1.0) - (k - 1) / 2 * np.log1p(n * ratio) - shape * np.log(scale)
    _require_proper(prior, log_mass, step=log_ratio[1] - log_ratio[0])
    masses = np.exp(log_mass - log_mass.max())
    masses /= masses.sum()
    return OneWayPosterior(
        VariancePosterior(masses, shape, scale), VariancePosterior(masses, shape, ratio * scale), ratio, masses
    )
