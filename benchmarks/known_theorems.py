"""Bounds from the literature, and near misses of them, for calibrating `simstudy check`.

The verdict rule was shaped on SHAPING and on known_claims.py. HELD_OUT was written after the rule was first fixed.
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
    pair(True, "soft_threshold", "lp_ball", "radius**q*(lam*log(p))**(1 - q/2)", [*SPARSE_BALL, "q <= 2"],
         "min(θᵢ², t²) ≤ |θᵢ|^q·t^(2 − q), at the threshold t."),
    pair(False, "soft_threshold", "lp_ball", "radius**q*(lam*log(e*p/sn))**(1 - q/2)", [*SPARSE_BALL, "q <= 2"],
         "That is the minimax rate, which needs a lower threshold when p/sn is small."),
    pair(True, "hard_threshold", "weak_lp", "radius**q*(lam*log(p))**(1 - q/2)", [*SPARSE_BALL, "q < 2"],
         "Σ min(θᵢ², t²) ≤ 2/(2 − q)·radius^q·t^(2 − q) on a weak ball."),
    pair(True, ":nothing", "lp_ball", "radius**2", ["q == 2"], "The risk is ‖θ‖².", constant=1),
    pair(False, ":nothing", "weak_lp", "radius**2", ["q == 2"], "‖θ‖² reaches radius²·(1 + 1/2 + … + 1/p)."),
    pair(True, ":lasso", "sparse_regression", "s*lam*log(p)/n", ENOUGH_ROWS,
         "Bickel, Ritov and Tsybakov, with the restricted eigenvalues of a Gaussian design.", quantile=0.5),
    pair(False, ":lasso", "sparse_regression", "s*lam/n", ENOUGH_ROWS,
         "A large coefficient is shrunk by about the penalty.", quantile=0.5),
    pair(False, ":nothing", "lp_ball", "radius**2", ["q >= 1"], "For q > 2 a flat θ has ‖θ‖² = radius²·p^(1 − 2/q)."),
    pair(True, ":nothing", "weak_lp", "radius**2", ["q < 2"], "Σ k^(−2/q) converges."),
]

HELD_OUT = [
    pair(True, ":false_discovery_cut", "sparse", "s*lam*log(e*p/s)", STRONG,
         "Abramovich, Benjamini, Donoho and Johnstone: the rule adapts to the minimax rate."),
    pair(False, ":false_discovery_cut", "sparse", "s*lam*sqrt(log(e*p/s))", STRONG,
         "The minimax risk is of the order sλ·log(p/s)."),
    pair(True, ":keep_largest", "sparse", "s*lam*log(e*p/s)", [],
         "The error of least squares over s-sparse vectors is at most 4 times the 2s largest εᵢ²."),
    pair(False, ":keep_largest", "sparse", "s*min(R, lam*log(e*p/s))", [], "At θ = 0 the risk does not fall with R."),
    pair(True, ":low_threshold", "sparse", "lam*(s*log(p) + sqrt(p*log(p)))", [],
         "A zero coordinate costs about λ·√(log p/p), and any other at most a multiple of λ·log p."),
    pair(False, ":low_threshold", "sparse", "lam*(s*log(p) + p**0.4)", [], "The zero coordinates cost λ·√(p·log p)."),
    pair(True, ":truncation", "sobolev", "sn*lam", ["sn >= 1"],
         "The variance is at most (sn + 1)λ, and the squared bias at most radius²/sn^(2β) = sn·λ.", constant=3),
    pair(False, ":truncation", "sobolev", "sn*lam", ["sn >= 1"],
         "A spike just past the cut makes the risk tend to 2·sn·λ.", constant=1.8),
    pair(False, ":truncation", "sobolev", "sn*lam", [], "As sn falls to 0, the first coordinate still costs λ."),
    pair(True, "james_stein", "lp_ball", "lam + min(p*lam, radius**2)", ["q <= 2"],
         "The James-Stein oracle inequality, where ‖θ‖² ≤ radius² for q ≤ 2."),
    pair(False, "james_stein", "lp_ball", "radius**q*(lam*log(e*p))**(1 - q/2)", [*SPARSE_BALL, "q <= 2"],
         "A spike costs about min(pλ, radius²): linear rules do not adapt to q < 2."),
    pair(True, "block_james_stein", "sobolev", "lam*(sn + log(p))", [],
         "Cai's block oracle inequality: the blocks up to sn cost λ for each coordinate, and the rest their energy."),
    pair(False, "soft_threshold", "weak_lp", "radius**q*lam**(1 - q/2)", [*SPARSE_BALL, "q < 2"],
         "A block at the threshold costs a further (log p)^(1 − q/2)."),
    pair(True, "soft_threshold", "weak_lp", "lam + sum(min(theta**2, lam*(1 + 2*log(p))))", [],
         "The risk of a coordinate is at most min(θᵢ², λ(1 + t²)) plus that at 0, which is below λ/p.", constant=1),
    pair(False, ":halve", "monotone", "p*lam + sum(theta**2)/log(e + R/lam)", [], "The risk is (pλ + ‖θ‖²)/4."),
    pair(True, "simstudy.paper.claims.instruments.projection", "monotone", "lam*(s + 1)*log(e*p/s)", [],
         "Bellec's oracle inequality for isotonic regression, where θ has at most s + 1 pieces.", constant=1),
]
# fmt: on
