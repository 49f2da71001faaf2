"""What a check finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from simstudy.claims.growth import Curve
from simstudy.claims.rays import Ray

Verdict = Literal["supported", "contradicted", "inconclusive", "vacuous"]


@dataclass
class Finding:
    verdict: Verdict
    evidence: str
    power: str = ""
    counterexample: str = ""
    sides: list[tuple[float, float, float, Verdict]] = field(default_factory=list)  # Left, right, standard error.
    # The rest is for rates.
    curves: list[tuple[Curve, Verdict]] = field(default_factory=list)  # The deciding one is first.
    ray: Ray | None = None
    ratio_name: str = ""
    estimator: str = ""
    constant: tuple[float, float] | None = None
    sharpest_rate: str = ""
    reach: str = ""
    not_followed: str = ""
    worst_theta: str = ""


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """One failure contradicts a claim, and one doubt leaves it open."""
    found = set(verdicts)
    return "contradicted" if "contradicted" in found else "supported" if found == {"supported"} else "inconclusive"
