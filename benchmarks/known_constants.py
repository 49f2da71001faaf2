"""Bounds whose best constant is known from a formula for the risk: python -m benchmarks.known_constants [SEED].

Each is checked with that constant, which makes it true and tight, and with one that is 4% too good.
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from benchmarks.known_claims import RULES
from simstudy.checking import check_all

TOO_GOOD = 0.04
SIZES = np.linspace(0, 12, 2401)  # Of |θᵢ|/√λ.


def threshold_risk(kind, p, size):
    """Of one coordinate under the universal threshold, at λ = 1 (Donoho and Johnstone, 1994)."""
    t = np.sqrt(2 * np.log(p))
    inside = norm.cdf(t - size) - norm.cdf(-t - size)
    near, far = norm.pdf(t - size), norm.pdf(t + size)
    if kind == "hard":
        return size**2 * inside + 1 - inside + (t - size) * near + (t + size) * far
    return 1 + t**2 + (size**2 - 1 - t**2) * inside - (t + size) * near - (t - size) * far


def worst_risk(kind, p, s, R=np.inf):
    worst = threshold_risk(kind, p, np.minimum(SIZES, np.sqrt(R))).max()
    return s * worst + (p - s) * threshold_risk(kind, p, 0)


class Known(NamedTuple):
    name: str
    claim: dict
    best: float

    def with_constant(self, true):
        slip = 1 + TOO_GOOD if self.claim.get("bound") == "lower" else 1 - TOO_GOOD
        return self.claim | {"constant": float(self.best if true else slip * self.best)}


def known(name, estimator, kind, where, rate, best, **keys):
    estimator = f"{RULES}{estimator}" if estimator.startswith(":") else estimator
    return Known(name, {"estimator": estimator, "class": kind, "where": where.split(", "), "rate": rate, **keys}, best)


# fmt: off
KNOWN = [
    # The peak is in a corner.
    known("p at most 300", "hard_threshold", "sparse", "p <= 300, R >= lam", "s*lam", worst_risk("hard", 300, 1)),
    known("p is 300", "hard_threshold", "sparse", "p == 300, R >= lam", "s*lam", worst_risk("hard", 300, 1)),
    known("p at most 1000", "hard_threshold", "sparse", "p <= 1000, R >= lam", "s*lam", worst_risk("hard", 1000, 1)),
    known("s is 1", "hard_threshold", "sparse", "p <= 300, s == 1", "lam", worst_risk("hard", 300, 1)),
    known("three limits", "soft_threshold", "sparse", "p <= 500, s <= 7, R <= 3*lam", "lam",
          max(worst_risk("soft", p, 7, 3) for p in range(7, 501))),
    known("a limit on p/s", "mle", "ordered_sparse", "p/s <= 13", "s*lam", 13),
    known("slanting limits", ":halve", "monotone", "p <= 90, s <= p/3, R <= 5*lam", "lam", (90 + 30 * 5) / 4),
    known("a limit on the noise", "mle", "sparse", "p <= 40, lam <= 7", "1", 40 * 7),
    known("a wide corner", ":halve", "sparse", "p <= 2e5, s <= 3, R <= 1e4*lam", "lam", (2e5 + 3e4) / 4),
    known("a limit on beta", ":nothing", "sobolev", "sn <= 3, beta <= 1.7", "lam", 3 ** (2 * 1.7 + 1)),
    known("a limit on q", ":nothing", "lp_ball", "q <= 3, p <= 64", "radius**2", 64 ** (1 - 2 / 3)),
    known("a weak ball", ":nothing", "weak_lp", "q <= 2, p <= 100", "radius**2", np.sum(1 / np.arange(1, 101))),
    known("a curved limit", ":nothing", "sparse", "p <= 200, R <= lam*log(p), s*s <= p", "lam", 14 * np.log(200)),
    # The peak is inside.
    known("a peak in R", "soft_threshold", "sparse", "p == 200, R >= lam", "s*sqrt(R*lam)",
          max(worst_risk("soft", 200, 1, R) / np.sqrt(R) for R in np.arange(1, 40, 0.05))),
    known("a peak in p", "hard_threshold", "sparse", "p <= 5000, s == 4", "lam*(p + 100)**0.5",
          max(worst_risk("hard", p, 4) / np.sqrt(p + 100) for p in range(4, 400))),
    known("a peak in p, s and R", "mle", "sparse", "p <= 1000",
          "p*lam*(1 + log(p/70)**2 + log(s/5)**2 + log(R/lam/300)**2)", 1),
    # Lower bounds.
    known("a trough in a corner", "soft_threshold", "sparse", "30 <= p <= 300, s <= 6, R >= 2*lam", "s*lam",
          min(worst_risk("soft", p, 6, 2) / 6 for p in range(30, 301)), bound="lower"),
    known("a trough at a peak in θ", "hard_threshold", "sparse", "20 <= p <= 300, s <= 5, R >= 100*lam", "s*lam*log(p)",
          min(worst_risk("hard", p, 5) / (5 * np.log(p)) for p in range(20, 301)), bound="lower"),
    known("a trough inside", "mle", "sparse", "p <= 1000", "p*lam/(1 + log(p/70)**2 + log(s/5)**2)", 1, bound="lower"),
]
# fmt: on


def findings(case, seed):
    """With the best constant, and with one that is too good."""
    claims = [case.with_constant(true) for true in (True, False)]
    return [one.finding for one in check_all([*claims, f"seed={seed}", "budget=1e5"], quick=True, jobs=1)]


def main(seeds):
    counts, shares = Counter(), []
    for seed in seeds:
        for case in KNOWN:
            true, false = findings(case, seed)
            side = case.claim.get("bound", "upper")
            counts.update([f"true {side} bound {true.verdict}", f"false {side} bound {false.verdict}"])
            print(f"seed {seed}, {case.name}: {true.verdict} if true, {false.verdict} if false. {true.evidence}")
            if true.constant and side == "upper":
                shares.append(true.constant[0] / case.best)
    print(dict(counts))
    print(f"The constant found for an upper bound is from {min(shares):.3f} to {max(shares):.3f} times the best.")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [1])
