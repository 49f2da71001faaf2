"""The figures of docs/worst-methods.md.

python -m benchmarks.worst_cases search | estimators | ordered CLASS | others | sweep
"""

import sys
import time
from dataclasses import replace

import numpy as np
from scipy import optimize, special
from scipy.stats import norm

import simstudy
from benchmarks.harness import side_by_side
from simstudy.results.text import plus_minus
from simstudy.theory import lower_bounds, minimax, pinsker
from simstudy.theory.least_favourable import hard_chain
from simstudy.theory.level_chains import LevelChain, posterior

P = 1000
INDEX = np.arange(1.0, P + 1)
UNIVERSAL = np.sqrt(2 * np.log(P))
ESTIMATORS = (
    "mle,james_stein,block_james_stein,soft_threshold,hard_threshold,garotte,cp_truncation,pinsker,global_eb,"
    "isotonic_eb,cloned_eb,crossfit_eb,ordered_bayes,global_local,spike_and_slab,horseshoe,adaptive_shrinkage,npmle"
)
CELLS = (
    "class=ordered_sparse p=128 s=16 R=100",
    "class=sparse p=128 s=4 R=100",
    "class=sobolev p=200 beta=1 radius=30",
)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def hard(cut):
    def risk(theta):
        above, below = cut - theta, -cut - theta
        killed = norm.cdf(above) - norm.cdf(below)
        return theta**2 * killed + 1 - killed + above * norm.pdf(above) - below * norm.pdf(below)

    return lambda y: np.where(np.abs(y) > cut, y, 0), risk


def soft(cut):
    def risk(theta):
        killed = norm.cdf(cut - theta) - norm.cdf(-cut - theta)
        edges = (cut - theta) * norm.pdf(cut + theta) + (cut + theta) * norm.pdf(cut - theta)
        return 1 + cut**2 + (theta**2 - cut**2 - 1) * killed - edges

    return lambda y: y - np.clip(y, -cut, cut), risk


def linear(weights):
    return lambda y: weights * y, lambda theta: weights**2 + ((1 - weights) * theta) ** 2


def supremum(risk, name, symbols):
    """For a rule that treats each coordinate alone. On a ball or an ellipsoid it is Lagrange's upper bound."""
    if name == "sobolev":
        reach = symbols["radius"] / INDEX ** symbols["beta"]
    elif name == "weak_lp":
        reach = symbols["radius"] / INDEX ** (1 / symbols["q"])
    else:
        reach = np.full(P, symbols.get("radius") or np.sqrt(symbols["R"]))
    grid = np.union1d(np.linspace(0, 10, 1001), np.linspace(0, reach.max(), 200))
    theta = np.minimum(grid[:, None], reach)
    risks = risk(theta)
    if name == "weak_lp":
        return risks.max(axis=0).sum()
    if "s" in symbols:
        return risks[0].sum() + np.sort(risks.max(axis=0) - risks[0])[-symbols["s"] :].sum()
    cost = (theta / reach) ** symbols.get("q", 2)

    def dual(log_price):
        return np.exp(log_price) + (risks - np.exp(log_price) * cost).max(axis=0).sum()

    return optimize.minimize_scalar(dual, bounds=(-10, 15)).fun


def search():
    """The exact risk at the θ that is found, over the supremum, with the default effort."""
    cases = [
        (hard(UNIVERSAL), "sparse", {"s": 10, "R": 100}),
        (hard(2), "ordered_sparse", {"s": 200, "R": 1e4}),
        (linear(np.where(INDEX % 197 == 13, 0.2, 1)), "sparse", {"s": 5, "R": 400}),
        (hard(UNIVERSAL), "sobolev", {"beta": 1, "radius": 300}),
        (hard(1.5), "sobolev", {"beta": 2, "radius": 3000}),
        (soft(UNIVERSAL), "sobolev", {"beta": 1, "radius": 30}),
        (soft(2), "sobolev", {"beta": 0.6, "radius": 100}),
        (linear(np.where(INDEX <= 37, 1, 0)), "sobolev", {"beta": 1, "radius": 500}),
        (linear(1 / (1 + (INDEX / 23) ** 4)), "sobolev", {"beta": 1, "radius": 500}),
        (hard(UNIVERSAL), "lp_ball", {"q": 1, "radius": 100}),
        (soft(UNIVERSAL), "lp_ball", {"q": 0.5, "radius": 2000}),
        (hard(UNIVERSAL), "weak_lp", {"q": 1, "radius": 100}),
    ]
    for (rule, risk), name, symbols in cases:
        began = time.perf_counter()
        theta = simstudy.worst(class_=name, estimator=rule, p=P, budget=600, **symbols)["theta"][0]
        seconds = time.perf_counter() - began
        line(name, symbols, f"{risk(theta).sum() / supremum(risk, name, symbols):.2%}", f"{seconds:.1f} s")


def estimators():
    for name in ESTIMATORS.split(","):
        ratios = []
        for cell in CELLS:
            if name == "pinsker" and "sobolev" not in cell:
                ratios.append("")
                continue
            (row,) = simstudy.worst(*cell.split(), estimator=name, calls=30_000, budget=1e4).itertuples()
            ratios.append(plus_minus(row.ratio, row.ratio_se))
        line(f"`{name}`", row.told, *ratios)


def robust_bayes(name, s, tau):
    """The posterior mean under the hard prior, mixed with a vague one that covers the θ to which it gives little."""
    chain = hard_chain(name, s, tau, np.random.default_rng(0))
    jump = 2.5 if chain.signed else 2.2 * (tau / s) ** (1 / 3)
    vague = LevelChain.sticky(chain.levels, s, chain.signed, drops=max(2, tau / jump))
    vague.steps[0, -1] = (vague.steps[0, -1] + np.eye(len(chain.levels))[-1]) / 2  # Half of it starts at the top.
    chains = [replace(chain, steps=0.85 * chain.steps + 0.15 * vague.steps), vague]

    def rule(y):
        fits = [posterior(chain, y.T) for chain in chains]
        # The evidence of a level is its likelihood, which the chains share, over the predictive density.
        log_marginals = np.array([-np.log(fit.evidence[:, :, 0]).sum(axis=0) for fit in fits])
        weights = special.softmax(log_marginals, axis=0)
        return sum(weight * fit.mean for weight, fit in zip(weights, fits)).T

    return rule


def good_rule(name, s, tau):
    """A mean of that rule and isotonic least squares, which do worst at different θ."""
    bayes = robust_bayes(name, s, tau)

    def falling(y):
        return np.clip([optimize.isotonic_regression(row, increasing=False).x for row in y], 0, tau)

    def monotone(y):
        return (bayes(y) + falling(y)) / 2

    def signed(y):
        sizes = falling(np.abs(y))
        return 0.6 * bayes(y) + 0.4 * sizes * np.tanh(0.7 * sizes * y)

    return simstudy.batched(signed if name == "ordered_sparse" else monotone)


def ordered(name):
    """The bound, and the worst risk that the search finds for a good rule that knows the class."""
    options = {"calls": 60_000, "replicates": 10_000, "budget": 1e4, "jobs": 1}
    for s in (2, 7, 10, 40, 100):
        cells = []
        for R in (3, 16, 50, 100):
            rule = good_rule(name, s, np.sqrt(R))
            (row,) = simstudy.worst(class_=name, estimator=rule, p=s, s=s, R=R, **options).itertuples()
            cells.append(f"{row.minimax_bound:.3g}, {plus_minus(row.risk, row.risk_se)} ({row.ratio:.2f})")
        line(f"`{name}`", s, *cells)


def sparse_upper(p, s, tau):
    """The exact worst risk of the best rule δ(yᵢ) that was found: the Bayes rule for a least favourable law of θᵢ."""
    theta = np.linspace(0, tau, 201)
    y = np.arange(-tau - 8, tau + 8, 0.05)[:, None]
    density, mirrored = norm.pdf(y - theta), norm.pdf(y + theta)
    masses, best = np.exp(-theta), np.inf
    for _ in range(3000):
        prior = np.concatenate([[1 - s / p], s / p * masses[1:] / masses[1:].sum()])
        rule = (density - mirrored) @ (prior * theta) / ((density + mirrored) @ prior)
        risks = 0.05 * (rule**2 @ density - 2 * theta * (rule @ density)) + theta**2
        best = min(best, (p - s) * risks[0] + s * risks.max())
        masses = prior * np.exp(0.3 * (risks / risks.max() - 1)) + 1e-200
    return best


def others():
    """The bound beside an exact worst risk, for `sparse` at p = 1,000 and for `sobolev`."""
    for s in (1, 10, 100):
        pairs = [(minimax("sparse", p=P, s=s, R=R), sparse_upper(P, s, np.sqrt(R))) for R in (3, 16, 50, 100)]
        line("`sparse`", s, *(f"{lower:.3g}, {upper:.3g} ({upper / lower:.2f})" for lower, upper in pairs))
    for beta in (1, 2):
        radii = (3, 30, 300, 3000)
        pairs = [(minimax("sobolev", p=P, beta=beta, radius=r), pinsker.minimax_risk(P, beta, r, 1.0)) for r in radii]
        line("`sobolev`", beta, *(f"{lower:.3g}, {upper:.3g} ({upper / lower:.2f})" for lower, upper in pairs))


def sweep():
    """The time of 1,000 different bounds, beside that of the sweep that has them."""
    sizes, strengths = range(1, 11), np.linspace(0.5, 100, 100).tolist()

    def bounds():
        lower_bounds.ordered_sparse.cache_clear()
        return [lower_bounds.ordered_sparse(s, R, 1.0) for s in sizes for R in strengths]

    def study():
        lower_bounds.ordered_sparse.cache_clear()
        simstudy.run(signal__s=sizes, signal__R=strengths, p=20, estimator="isotonic_eb", replicates=100)

    ours, whole = side_by_side(bounds, study)
    print(f"{ours:.3f} s for the bounds and {whole:.2f} s for the sweep: {ours / whole:.1%}")


if __name__ == "__main__":
    {job.__name__: job for job in (search, estimators, ordered, others, sweep)}[sys.argv[1]](*sys.argv[2:])
