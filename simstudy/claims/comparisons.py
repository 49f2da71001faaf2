"""Verdicts on claims whose constants are explicit."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

from simstudy.claims.findings import Finding, Verdict, overall
from simstudy.results.text import plus_minus

_FAMILY_ERROR_RATE = 1e-3
_WRONG_FACTORS = (1.001, 1.01, 1.1, 1.25, 2, 4, 10)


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
    finding = Finding(verdict, f"{lead} {worst}. {remark}".strip(), sides=_sides(comparisons))
    if verdict == "contradicted":
        finding.counterexample = worst.command
    elif verdict == "supported" and (factor := _least_wrong_factor(comparisons)):
        finding.power = f"A constant that is wrong by a factor {factor:g} is contradicted."
    elif verdict == "supported":
        finding.verdict = "inconclusive"
        finding.power = f"None: a constant that is wrong by a factor {_WRONG_FACTORS[-1]} passes too."
    return finding


def _sides(comparisons: Sequence[Comparison]) -> list[tuple[float, float, float, Verdict]]:
    return [
        (each.left, each.right, each.se, found) for each, found in zip(comparisons, comparison_verdicts(comparisons))
    ]


def _least_wrong_factor(comparisons: Sequence[Comparison]) -> float | None:
    """By how much the right sides must be cut for each kind to fail: identities and bounds, exact and simulated."""
    comparisons = [each for each in comparisons if each.left]  # An event that never happened meets any bound.
    kinds = [(each.relation == "=", each.se > 0) for each in comparisons]
    for factor in _WRONG_FACTORS:
        wrong = [each._replace(right=each.right - abs(each.right) * (1 - 1 / factor)) for each in comparisons]
        if kinds and {kind for kind, found in zip(kinds, comparison_verdicts(wrong)) if found == "contradicted"} == set(
            kinds
        ):
            return factor
    return None


def hypothesis(requirements: list[Comparison]) -> Finding:
    """Vacuous if a requirement fails even where it is easiest to meet."""
    sides = _sides(requirements)
    failed = [each for each, side in zip(requirements, sides) if side[-1] == "contradicted"]
    if not failed:
        return Finding("inconclusive", "The hypotheses can be met; the conclusion is untested.", sides=sides)
    evidence = "; ".join(f"it needs {each.name}, which reads {each.left:.4g} ≤ {each.right:.4g}" for each in failed)
    return Finding("vacuous", f"The hypotheses cannot be met: {evidence}.", sides=sides)
