"""What a check finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from simstudy.claims.growth import RatioCurve
from simstudy.claims.rays import Ray

Verdict = Literal["supported", "contradicted", "inconclusive", "vacuous"]


class Sides(NamedTuple):
    """The two sides of one comparison, and the standard error of their difference."""

    left: float
    right: float
    se: float
    verdict: Verdict


@dataclass
class Finding:
    verdict: Verdict
    evidence: str
    power: str = ""
    counterexample: str = ""
    sides: list[Sides] = field(default_factory=list)
    # The rest is for rates.
    curves: list[tuple[RatioCurve, Verdict]] = field(default_factory=list)  # The deciding one is first.
    ray: Ray | None = None
    ratio_name: str = ""
    limit: float | None = None  # Of the curves, if the constant is stated.
    estimator: str = ""
    constant: tuple[float, float] | None = None  # The largest ratio to the rate, with its standard error.
    sharpest_rate: str = ""
    reach: str = ""
    not_followed: str = ""
    worst_theta: str = ""  # As the keys of a study.
    theta_in_words: str = ""


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """One failure contradicts a claim, and one doubt leaves it open."""
    found = set(verdicts)
    return "contradicted" if "contradicted" in found else "supported" if found == {"supported"} else "inconclusive"
