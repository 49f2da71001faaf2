"""Calibrate `simstudy check` on pairs whose truth is known: python -m benchmarks.calibration [GROUP ...] [SEED ...]."""

import sys
from collections import Counter

from benchmarks.known_claims import CALCULATED
from benchmarks.known_theorems import HELD_OUT, SHAPING
from simstudy.checking import check_all
from simstudy.formulas import formula

GROUPS = {"calculated": CALCULATED, "shaping": SHAPING, "held_out": HELD_OUT}


def outcome(pair, finding):
    if finding.verdict == "inconclusive":
        return "inconclusive"
    if (finding.verdict == "supported") != pair.true:
        return f"falsely {finding.verdict}"
    if pair.order and not pair.true and not diverges(pair, finding.ray):
        return "wrong ray cited"
    return "right"


def diverges(pair, ray):
    """By calculation, between t = 10²⁰ and 10⁴⁰."""
    order, rate = (formula(text, ray.far)(ray.far) for text in (pair.order, pair.claim["rate"]))
    return rate[1] <= 0 or order[1] / rate[1] > 1.2 * order[0] / rate[0]


def outcomes(pairs, seed):
    """One check for all, so that pairs on one estimator share their measurements. The clock plays no part."""
    results = check_all([*(pair.claim for pair in pairs), f"seed={seed}", "budget=1e5"], quick=True, jobs=1)
    return [(pair, one.finding, outcome(pair, one.finding)) for pair, one in zip(pairs, results, strict=True)]


def main(groups, seeds):
    for group in groups:
        counts = Counter()
        for seed in seeds:
            for pair, finding, result in outcomes(GROUPS[group], seed):
                counts[result] += 1
                if result != "right":
                    print(f"seed {seed}, {result}: {pair.claim} {finding.evidence}")
            print(f"{group}, up to seed {seed}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    words = sys.argv[1:]
    main(
        [word for word in words if not word.isdigit()] or GROUPS, [int(word) for word in words if word.isdigit()] or [1]
    )
