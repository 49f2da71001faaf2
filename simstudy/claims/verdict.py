"""The rules that turn measurements into verdicts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from simstudy.results.text import plus_minus

Verdict = Literal["supported", "contradicted", "inconclusive", "vacuous"]

_STANDARD_ERRORS = 3.0
_MATERIAL_RISE = 1.1
_STEEP_RISE = 1.5
_SLOWING = 0.9
_FAMILY_ERROR_RATE = 1e-3


class Curve(NamedTuple):
    """A ratio along a ray whose parameter t > 1 grows. The errors are independent."""

    name: str
    t: Sequence[float]
    ratio: Sequence[float]
    se: Sequence[float]


def growth_verdict(curve: Curve) -> Verdict:
    """Is the ratio bounded?

    Take its first, middle and last values, and its slopes against log log t before and after the
    middle. On that scale the slope rises under logarithmic or power growth, and falls for a ratio
    that converges, even as slowly as 1/log t. Each comparison must hold by three standard errors.
    """
    anchors = [0, len(curve.t) // 2, -1]
    ratio, se = np.array(curve.ratio)[anchors], np.array(curve.se)[anchors]
    steps = np.diff(np.log(np.log(np.array(curve.t, dtype=float)[anchors])))
    first, middle, last = np.eye(3)
    early, late = (middle - first) / steps[0], (last - middle) / steps[1]

    def positive(contrast: np.ndarray) -> bool:
        return bool(contrast @ ratio > _STANDARD_ERRORS * np.linalg.norm(contrast * se) + 1e-12 * ratio.max())

    accelerating = positive(late) and positive(late - early)
    steady = accelerating and positive(early)
    if (steady and positive(last - _MATERIAL_RISE * middle)) or (
        accelerating and positive(last - _STEEP_RISE * middle)
    ):
        return "contradicted"
    level = not steady and (positive(_MATERIAL_RISE * middle - last) or not ratio[1:].any())
    return "supported" if level or (positive(early) and positive(_SLOWING * early - late)) else "inconclusive"


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """One failure contradicts a claim, and one doubt leaves it open."""
    found = set(verdicts)
    return "contradicted" if "contradicted" in found else "supported" if found == {"supported"} else "inconclusive"


class Comparison(NamedTuple):
    """`left relation right`, where `se` is the standard error of their difference."""

    name: str
    left: float
    relation: Literal["=", "≤", "<"]
    right: float
    se: float = 0.0
    tolerance: float = 1e-9  # Relative, for rounding and for numerical optimisers.
    command: str = ""

    @property
    def excess(self) -> float:
        return abs(self.left - self.right) if self.relation == "=" else self.left - self.right

    def verdict(self, standard_errors: float) -> Verdict:
        size = max(abs(self.left), abs(self.right))
        allowance = standard_errors * self.se + self.tolerance * (size + 1e-3)
        if not math.isfinite(self.excess + allowance):
            return "inconclusive"
        if self.excess > allowance:
            return "contradicted"
        # Agreement within errors of half the size of the numbers shows nothing.
        sharp = self.relation != "<" and standard_errors * self.se <= 0.5 * size
        return "supported" if sharp or self.excess < -allowance else "inconclusive"

    def __str__(self) -> str:
        if not self.se:
            return f"{self.name}: {self.left:.6g} against {self.right:.6g}"
        difference = plus_minus(self.left - self.right, self.se)
        return f"{self.name}: {self.left:.4g} against {self.right:.4g}, a difference of {difference}"


@dataclass
class Finding:
    verdict: Verdict
    evidence: str
    counterexample: str = ""
    curves: list[Curve] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    ratio_name: str = ""
    estimator: str = ""
    constant: tuple[float, float] | None = None
    worst_theta: str = ""
    exponents: str = ""


def comparison_verdicts(comparisons: Sequence[Comparison]) -> list[Verdict]:
    """With Bonferroni's allowance, so that a true claim is contradicted at most once in a thousand checks."""
    random = max(1, sum(comparison.se > 0 for comparison in comparisons))
    standard_errors = NormalDist().inv_cdf(1 - _FAMILY_ERROR_RATE / (2 * random))
    return [comparison.verdict(standard_errors) for comparison in comparisons]


def direct(comparisons: list[Comparison], remark: str = "") -> Finding:
    """The finding for a claim whose constants are explicit."""
    verdicts = comparison_verdicts(comparisons)
    verdict = overall(verdicts)
    deciding = [comparison for comparison, each in zip(comparisons, verdicts) if each == verdict]
    worst = max(deciding, key=lambda each: (each.se > 0, each.excess / (max(abs(each.left), abs(each.right)) or 1)))
    lead = {
        "supported": f"All {len(comparisons)} comparisons hold. The closest call is",
        "contradicted": f"{len(deciding)} of {len(comparisons)} comparisons fail. The worst is",
        "inconclusive": f"{len(deciding)} of {len(comparisons)} comparisons are undecided, such as",
    }[verdict]
    counterexample = worst.command if verdict == "contradicted" else ""
    return Finding(verdict, f"{lead} {worst}. {remark}".strip(), counterexample, comparisons=comparisons)


def hypothesis(requirements: list[Comparison]) -> Finding:
    """Vacuous if a requirement fails even where it is easiest to meet."""
    failed = [
        each for each, verdict in zip(requirements, comparison_verdicts(requirements)) if verdict == "contradicted"
    ]
    if not failed:
        return Finding(
            "inconclusive", "The hypotheses can be met; the conclusion is untested.", comparisons=requirements
        )
    evidence = "; ".join(f"it needs {each.name}, which reads {each.left:.4g} ≤ {each.right:.4g}" for each in failed)
    return Finding("vacuous", f"The hypotheses cannot be met: {evidence}.", comparisons=requirements)
