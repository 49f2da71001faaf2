"""How far the standard errors that are called usable can be believed: `python -m benchmarks.standard_errors`.

Each case has a known risk and runs over 200 seeds. A row misleads if it is called usable and ±1.96 standard errors
miss the risk. A flag is wrong in a case whose losses have a variance and whose intervals cover 0.92 or more.
"""

import math
import warnings
from unittest import mock

import numpy as np
from scipy import stats

import simstudy
from simstudy.results import adjustment, reliability, statistics
from simstudy.results.results import Results
from simstudy.study import results_of

SEEDS = 200
SOUND = 0.92  # Two standard errors below 0.95.


def hard_threshold_risk(theta, cut):
    low, high = -cut - theta, cut - theta
    zeroed = stats.norm.cdf(high) - stats.norm.cdf(low)
    return 1 + (theta**2 - 1) * zeroed + high * stats.norm.pdf(high) - low * stats.norm.pdf(low)


def jump(p, s, height, cut):
    request = f"estimator=hard_threshold estimator.threshold={cut} p={p} signal.s={s} signal.R={height**2}"
    return request, s * hard_threshold_risk(height, cut) + (p - s) * hard_threshold_risk(0, cut)


def mle(p, noise=""):
    return f"estimator=mle p={p} signal.s=1 {noise}", p


def long_run(request):
    """Its own error is a fourteenth of a row's."""
    return request, simstudy.run(*request.split(), "replicates=200000", f"seed={SEEDS}", jobs=1).rows[0]["risk"]


def cases():
    """The kind, the request with its risk, and the numbers of replicates."""
    yield "bounded rare jump", jump(1, 1, 13, 10), (1000, 10_000, 200_000)
    yield "bounded rare jump", jump(1, 1, 6, 3.7), (300, 3000)
    yield "bounded rare jump", jump(10, 1, 1, 3.3), (300, 3000)
    for df in (2.5, 3, 4):
        yield "infinite variance", mle(10, f"noise=student_t noise.df={df}"), (100, 1000, 10_000)
    for df in (5, 8):
        yield "heavy tails", mle(10, f"noise=student_t noise.df={df}"), (100, 1000, 10_000)
    yield "ordinary", mle(1), (100, 1000)
    yield "ordinary", mle(10, "noise=laplace"), (100, 1000)
    for rule in ("isotonic_eb", "james_stein", "soft_threshold", "hard_threshold", "cp_truncation"):
        yield "ordinary", long_run(f"estimator={rule} p=100 signal.s=5"), (100, 1000)


def share(flags):
    if not len(flags):
        return "none"
    return f"{np.mean(flags):.3f} ± {math.sqrt(np.var(flags) / len(flags)):.3f}"


def run(request, replicates, *more):
    return results_of(simstudy.run(*request.split(), f"replicates={replicates}", f"seed=range({SEEDS})", *more, jobs=1))


def covers(estimates, truth):
    values, errors = np.array(estimates).T
    return np.abs(values - truth) <= statistics.NORMAL_975 * errors


def doubted(results, record):
    return results.doubt(record)


def without_the_law(results, record):
    return reliability.doubt(results.values(record))


def without(name, value):
    """The tests that the values alone allow, with one of them switched off."""

    def rule(results, record):
        with mock.patch.object(reliability, name, return_value=value):
            return without_the_law(results, record)

    return rule


RULES = {
    "all": doubted,
    "not the noise law's": without_the_law,
    "nor the Pareto fit": without("tail_shape", 0.0),
    "nor any of the tails": without("_rests_on_a_few", False),
    "none": lambda results, record: False,
}


def means():
    """Each case, and then each kind with the tests taken away in turn."""
    kinds = {}
    for kind, (request, risk), counts in cases():
        for replicates in counts:
            results = run(request, replicates)
            covered = covers([results.estimate(record) for record in results.records], risk)
            sound = np.full(SEEDS, covered.mean() >= SOUND and kind != "infinite variance")
            for name, rule in RULES.items():
                flagged = np.array([bool(rule(results, record)) for record in results.records])
                kinds.setdefault((kind, name), []).append([covered, flagged, sound])
            flagged = kinds[kind, "all"][-1][1]
            figures = f"all cover {share(covered)}, flagged {share(flagged)}, usable cover {share(covered[~flagged])}"
            print(f"{request} replicates={replicates}: {figures}", flush=True)
    print("\n| losses | tests | called usable | coverage of those | misleading | wrongly flagged |")
    for (kind, name), found in kinds.items():
        covered, flagged, sound = np.hstack(found)
        columns = ~flagged, covered[~flagged], ~flagged & ~covered, flagged[sound]
        print(f"| {kind} | {name} | {' | '.join(map(share, columns))} |")


def strain():
    """`controls=true` with its allowance for rare noise, and without."""
    for (request, risk), replicates in [(jump(20, 10, 8, 4), 500), (jump(100, 10, 4, 3), 200)]:
        results = run(request, replicates, "controls=true")
        with mock.patch.object(adjustment, "_unmet", return_value=0.0):
            unstrained = Results(results.request, results.held)
            without = covers([unstrained.estimate(record) for record in results.records], risk)
        covered = covers([results.estimate(record) for record in results.records], risk)
        print(f"{request}: covers {share(covered)} with the strain, and {share(without)} without", flush=True)


def medians_and_roots(seeds=1000):
    """On (θ + z)² and (θ + z′)²/2 with θ = 1, where z and z′ have a correlation of 0.9."""
    law, rng = stats.ncx2(1, 1), np.random.default_rng(0)
    median, root = law.median(), math.sqrt(law.mean())
    for replicates in (30, 100, 1000):
        noise = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], (seeds, replicates))
        pairs = list(zip((1 + noise[..., 0]) ** 2, (1 + noise[..., 1]) ** 2 / 2))
        medians, roots = ([pairing(*pair) for pair in pairs] for pairing in PAIRINGS)
        found = {
            "median": covers([statistics.median_and_se(first) for first, _ in pairs], median),
            "difference of medians": covers([pair.difference for pair in medians], median / 2),
            "ratio of medians": covers([pair.ratio for pair in medians], 2),
            "rmse": covers([statistics.root(statistics.mean_and_se(first)) for first, _ in pairs], root),
            "difference of rmse": covers([pair.difference for pair in roots], root * (1 - math.sqrt(0.5))),
            "ratio of rmse": covers([pair.ratio for pair in roots], math.sqrt(2)),
        }
        print(f"{replicates} replicates:", "; ".join(f"{name} {share(covered)}" for name, covered in found.items()))


PAIRINGS = statistics.paired_medians, statistics.paired_roots

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    means()
    strain()
    medians_and_roots()
