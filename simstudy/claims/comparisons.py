"""Verdicts on claims whose constants are explicit."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

from simstudy.claims.findings import Finding, Sides, Verdict, overall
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

    @property
    def relative_excess(self) -> float:
        return self.excess / (max(abs(self.left), abs(self.right)) or 1)

    @property
    def kind(self) -> tuple[bool, bool]:
        """Whether it is an identity, and whether it is simulated."""
        return self.relation == "=", self.se > 0

    def tightened(self, factor: float) -> "Comparison":
        return self._replace(right=self.right - abs(self.right) * (1 - 1 / factor))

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
    deciding = [comparison for comparison, found in zip(comparisons, verdicts) if found == verdict]
    worst = max(deciding, key=lambda comparison: (comparison.se > 0, comparison.relative_excess))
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


def _sides(comparisons: Sequence[Comparison]) -> list[Sides]:
    verdicts = comparison_verdicts(comparisons)
    return [Sides(one.left, one.right, one.se, verdict) for one, verdict in zip(comparisons, verdicts)]


def _least_wrong_factor(comparisons: Sequence[Comparison]) -> float | None:
    """By how much the right sides must be cut for each kind to fail: identities and bounds, exact and simulated."""
    telling = [comparison for comparison in comparisons if comparison.left]  # What never happened meets any bound.
    if not telling:
        return None
    for factor in _WRONG_FACTORS:
        verdicts = comparison_verdicts([comparison.tightened(factor) for comparison in telling])
        failing = {comparison.kind for comparison, verdict in zip(telling, verdicts) if verdict == "contradicted"}
        if failing == {comparison.kind for comparison in telling}:
            return factor
    return None


def hypothesis(requirements: list[Comparison]) -> Finding:
    """Vacuous if a requirement fails even where it is easiest to meet."""
    sides = _sides(requirements)
    needs = [
        f"it needs {requirement.name}, which reads {side.left:.4g} ≤ {side.right:.4g}"
        for requirement, side in zip(requirements, sides)
        if side.verdict == "contradicted"
    ]
    if not needs:
        return Finding("inconclusive", "The hypotheses can be met; the conclusion is untested.", sides=sides)
    return Finding("vacuous", f"The hypotheses cannot be met: {'; '.join(needs)}.", sides=sides)
