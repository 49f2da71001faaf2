"""`controls=true`: the calls and the time that it saves. `python -m benchmarks.controls` measures its coverage."""

import math
from itertools import pairwise

import numpy as np
from scipy import integrate, stats

import simstudy
from benchmarks import scripts
from benchmarks.harness import race
from benchmarks.study import sparse
from benchmarks.users_estimator import mixture

PATH, PRECISION = "`controls=true`", 0.003
FILE = "benchmarks/users_estimator.py"
ESTIMATORS = f"isotonic_eb,horseshoe,spike_and_slab,{FILE}:taper,ordered_bayes,block_james_stein,garotte,cp_truncation"
SIGNALS = {
    "s = 10": [],
    "s = 50, θᵢ = 3": ["signal.s=50", "signal.R=9"],
    "s = 500, θᵢ = 5": ["signal.s=500", "signal.R=25"],
    "`sobolev`": ["signal=sobolev", "noise.n=1000"],
    "`xu`": ["signal=xu", "noise.n=100"],
    "linear, p = 300": ["signal.shape=linear", "signal.s=25", "signal.R=36", "p=300"],
    "`donoho_johnstone`": ["signal=donoho_johnstone", "p=1024"],
}


def counted(case, savings, target=""):
    """A row for a saving in calls of the estimator, with the pilot counted."""
    spread = f"{np.median(savings):.3g} ({min(savings):.2g} to {max(savings):.2g})"
    return [PATH, case, "", "calls of a plain run", "", spread, target, ""]


def rows():
    savings = []
    for case, overrides in SIGNALS.items():
        request = f"estimator={ESTIMATORS}", f"precision={PRECISION}", *overrides
        plain, ours = simstudy.run(*request).summary, simstudy.run(*request, "controls=true").summary
        savings.append(plain.replicates / (ours.replicates + ours.pilot))
        yield counted(case, savings[-1])
    yield counted("all of those", np.ravel(savings), "≥ 10 MISSED" if np.median(savings) < 10 else "≥ 10")

    def ours():
        return simstudy.run(f"estimator={FILE}:mixture", f"precision={PRECISION}", "controls=true").rows[0]

    # The loop is told how many replicates are just enough, and is timed on a tenth of them.
    row = ours()
    needed = row["replicates"] * row["variance_ratio"] * (row["risk_se"] / row["risk"] / PRECISION) ** 2
    tenth = 2 * int(needed / 20)

    def loop():
        return scripts.study(lambda y, rng: mixture(y, 1.0), sparse(1000), tenth)

    yield race(PATH, "a user's mixture rule, to 0.3%", ours, "own joblib loop", loop, 8, per=(1, tenth / needed))


LAWS = {
    "gaussian": stats.norm(),
    "ar1": stats.norm(),
    "laplace": stats.laplace(scale=math.sqrt(0.5)),
    "student_t": stats.t(5, scale=math.sqrt(3 / 5)),
}


def threshold_risk(hard, theta, p, law, power):
    """The exact risk of universal thresholding, by quadrature."""
    cut = math.sqrt(2 * math.log(p))

    def one(mean):
        def loss(y):
            return abs((abs(y) > cut) * (y if hard else y - math.copysign(cut, y)) - mean) ** power * law.pdf(y - mean)

        edges = [-np.inf, *sorted({-cut, cut, mean, mean + cut}), np.inf]
        return sum(integrate.quad(loss, low, high)[0] for low, high in pairwise(edges))

    return len(theta) * one(theta[0]) + (p - len(theta)) * one(0.0)


def coverage(seeds=300, p=100):
    for rule, noise, loss in [
        *(("soft", noise, "squared") for noise in LAWS),
        *(("hard", "gaussian", "squared"), ("hard", "laplace", "absolute")),
    ]:
        exact = threshold_risk(rule == "hard", [4.0] * 10, p, LAWS[noise], 2 if loss == "squared" else 1)
        for effort in ("replicates=200", "replicates=1000", "precision=0.01"):
            request = f"estimator={rule}_threshold", f"noise={noise}", f"loss={loss}", f"p={p}", effort
            found = simstudy.run(*request, "controls=true", f"seed=range({seeds})").summary
            errors = found.risk - exact
            bias, covered = errors.mean() / errors.sem(), np.mean(abs(errors) < 1.96 * found.risk_se)
            used = f"variance ratio {found.variance_ratio.median():.1f}, {found.replicates.median():.0f} replicates"
            print(*request, f"covers {covered:.3f}, bias {bias:+.1f} of its standard error, {used}", flush=True)


if __name__ == "__main__":
    coverage()
