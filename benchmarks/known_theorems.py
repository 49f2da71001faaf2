"""Bounds from the literature, and near misses of them, for calibrating `simstudy check`.

The verdict rule was shaped on SHAPING.
"""

from benchmarks.known_claims import RULES, STRONG, Pair

IDEAL = "sum(min(theta**2, lam))"
DENSE = "sum(theta**2)*p*lam/(sum(theta**2) + p*lam)"
SPARSE_BALL = ["1 <= sn <= p"]
ENOUGH_ROWS = ["n >= 6*s*log(p)"]


def pair(true, estimator, kind, rate, where, reason, **keys):
    """An estimator whose name starts with a colon is in known_rules.py."""
    estimator = f"{RULES}{estimator}" if estimator.startswith(":") else estimator
    return Pair({"estimator": estimator, "class": kind, "rate": rate, "where": where, **keys}, true, reason)


# fmt: off
SHAPING = [
    pair(True, "mle", "sparse", "lam*(p + sqrt(p)*log(e*p)**2.5)", STRONG, "The risk is pλ."),
    pair(True, "mle", "sparse", "lam*(p + 50*p**0.75)", STRONG, "The risk is pλ."),
    pair(True, "mle", "sparse", "lam*(p + s*log(e*p)**3)", STRONG, "The risk is pλ."),
    pair(False, "mle", "sparse", "lam*(p/log(e*p) + 50*p**0.75)", STRONG, "The risk is pλ."),
    pair(False, "mle", "sparse", "lam*(s + p**0.9)", STRONG, "The risk is pλ."),
    pair(True, "block_james_stein", "sparse", "s*lam*log(e*p)", STRONG,
         "Cai's block oracle inequality: a block with a signal costs at most a multiple of λ·log p."),
    pair(False, "block_james_stein", "sparse", "s*lam*log(e*p/s)", STRONG,
         "With one θᵢ² = λ·log p in each block, all are dropped, and p/s = log p."),
    pair(False, ":relative_cut", "sparse", "s*lam*log(e*p)", STRONG, "An entry with θᵢ² = R/10⁷ is dropped."),
    pair(True, ":sure_threshold", "sparse", "lam*(s*log(e*p/s) + sqrt(p)*log(e*p)**2.5)", STRONG,
         "Donoho and Johnstone's SureShrink: the best threshold's risk, plus the largest error of its estimate."),
    pair(False, ":sure_threshold", "sparse", "lam*(s + sqrt(p))", STRONG,
         "The minimax risk is of the order sλ·log(p/s), and s = √p."),
    pair(True, "soft_threshold", "sobolev", "sn*lam*log(p)**(2*beta/(2*beta + 1))", SPARSE_BALL,
         "The risk is of the order Σ min(θᵢ², λ·log p), which a flat block maximises."),
    pair(False, "soft_threshold", "sobolev", "sn*lam", SPARSE_BALL, "It lacks (log p)^(2β/(2β + 1))."),
    pair(False, "hard_threshold", "sobolev", "sn*lam*log(p)**0.2", SPARSE_BALL, "The power of log p is 2β/(2β + 1)."),
    pair(True, "soft_threshold", "sparse", f"(2*log(p) + 1)*(lam + {IDEAL})", [],
         "Donoho and Johnstone's oracle inequality.", constant=1),
    pair(False, "soft_threshold", "sparse", f"(2*log(p) + 1)*(lam + {IDEAL})", [],
         "A large θᵢ costs (2·log p + 1)λ.", constant=0.9),
    pair(False, "soft_threshold", "sparse", f"lam + {IDEAL}", [], "A large θᵢ costs (2·log p + 1)λ."),
    pair(False, "soft_threshold", "sparse", "s*lam*log(e*p)", STRONG, "A large θᵢ costs more.", constant=0.01),
    pair(True, "james_stein", "sparse", f"2*lam + {DENSE}", [], "The James-Stein oracle inequality.", constant=1),
    pair(False, "james_stein", "sparse", f"lam/2 + {DENSE}", [], "The risk at θ = 0 is at least λ.", constant=1),
    pair(True, "soft_threshold", "lp_ball", "radius**q*(lam*log(p))**(1 - q/2)", SPARSE_BALL,
         "min(θᵢ², t²) ≤ |θᵢ|^q·t^(2 − q), at the threshold t."),
    pair(False, "soft_threshold", "lp_ball", "radius**q*(lam*log(e*p/sn))**(1 - q/2)", SPARSE_BALL,
         "That is the minimax rate, which needs a lower threshold when p/sn is small."),
    pair(True, "hard_threshold", "weak_lp", "radius**q*(lam*log(p))**(1 - q/2)", SPARSE_BALL,
         "Σ min(θᵢ², t²) ≤ 2/(2 − q)·radius^q·t^(2 − q) on a weak ball."),
    pair(True, ":nothing", "lp_ball", "radius**2", ["q == 2"], "The risk is ‖θ‖².", constant=1),
    pair(False, ":nothing", "weak_lp", "radius**2", ["q == 2"], "‖θ‖² reaches radius²·(1 + 1/2 + … + 1/p)."),
    pair(True, ":lasso", "sparse_regression", "s*lam*log(p)/n", ENOUGH_ROWS,
         "Bickel, Ritov and Tsybakov, with the restricted eigenvalues of a Gaussian design.", quantile=0.5),
    pair(False, ":lasso", "sparse_regression", "s*lam/n", ENOUGH_ROWS,
         "A large coefficient is shrunk by about the penalty.", quantile=0.5),
]
# fmt: on
