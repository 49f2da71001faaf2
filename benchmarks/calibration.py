"""Calibrate `simstudy check` on pairs whose truth is known: python -m benchmarks.calibration [SEEDS]."""

import sys
from collections import Counter

from benchmarks.known_claims import PAIRS
from simstudy.checking import check_all
from simstudy.formulas import formula


def outcome(pair, finding):
    if finding.verdict == "inconclusive":
        return "inconclusive"
    if (finding.verdict == "supported") != pair.true:
        return f"falsely {finding.verdict}"
    return "right" if pair.true or diverges(pair, finding.ray) else "wrong ray cited"


def diverges(pair, ray):
    """By calculation, between t = 10²⁰ and 10⁴⁰."""
    order, rate = (formula(text, ray.symbols)(ray.symbols)[-2:] for text in (pair.order, pair.claim["rate"]))
    return rate[1] <= 0 or order[1] / rate[1] > 1.2 * order[0] / rate[0]


def outcomes(pairs, seed, quick, **options):
    """One check for all, so that pairs on one estimator share their measurements."""
    results = check_all([*(pair.claim for pair in pairs), f"seed={seed}", "budget=3000"], quick, **options)
    return [(pair, one.finding, outcome(pair, one.finding)) for pair, one in zip(pairs, results, strict=True)]


def main(seeds):
    counts = {}
    for seed in seeds:
        for quick in (True, False):
            for pair, finding, result in outcomes(PAIRS, seed, quick, jobs=1):
                counts.setdefault(("held out" if pair.held_out else "shaping", quick), Counter())[result] += 1
                if result != "right":
                    print(f"seed {seed}, {quick=}, {result}: {pair.claim} {finding.evidence}", flush=True)
            for (group, was_quick), found in sorted(counts.items()):
                print(f"up to seed {seed}, {group}, {'--quick' if was_quick else 'full'}: {dict(found)}", flush=True)


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or range(1, 6))
