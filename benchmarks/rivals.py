"""The mixture priors beside R's ashr and mixsqp, timed inside R, and `simstudy shrink` on a large table."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import peak_megabytes, row, seconds, side_by_side
from simstudy.estimators import adaptive_shrinkage, npmle

PEERS = {
    adaptive_shrinkage: (
        "ashr",
        "ashr::ash(y, s, mixcompdist = 'normal', outputlevel = c('PosteriorMean', 'PosteriorSD'))",
    ),
    npmle: (
        "mixsqp, 100 atoms",
        "a <- seq(min(y), max(y), length = 100); L <- dnorm(outer(y, a, '-') / s); "
        "w <- mixsqp::mixsqp(L, control = list(verbose = FALSE))$x; L %*% (w * a) / L %*% w",
    ),
}


def sample(p, unequal):
    rng = np.random.default_rng(p)
    sd = rng.uniform(0.5, 1.5, p) if unequal else np.ones(p)
    return rng.normal(3 * rng.standard_normal(p) * (rng.random(p) < 0.1), sd), sd


def seconds_in_r(code, y, sd, rounds):
    """The median time, after a call on a few observations has loaded the package."""
    script = (
        f"d <- matrix(scan('stdin'), 2); f <- function(y, s) {{{code}}}; invisible(f(d[1, 1:500], d[2, 1:500])); "
        f"cat('', median(replicate({rounds}, system.time(f(d[1, ], d[2, ]))[['elapsed']])))"
    )
    data = " ".join(map(str, np.c_[y, sd].ravel()))
    result = subprocess.run(["Rscript", "-e", script], input=data, capture_output=True, text=True, check=True)
    return float(result.stdout.split()[-1])


def rows():
    if not shutil.which("Rscript"):
        print("R is not installed, so ashr and mixsqp are left out", file=sys.stderr)
    for rule, (peer, code) in PEERS.items() if shutil.which("Rscript") else ():
        for p, rounds in ((1000, 9), (100_000, 1)):
            for unequal in (False, True):
                y, sd = sample(p, unequal)
                (ours,) = side_by_side(partial(rule, y, sd**2), rounds=rounds)
                case = f"p = {p:,}, {'un' * unequal}equal variances"
                yield row(f"`{rule.__name__}`", case, ours, peer, seconds_in_r(code, y, sd, rounds), 5)

    with tempfile.TemporaryDirectory() as folder:
        y, sd = sample(10**6, True)
        table = pd.DataFrame({"name": [f"unit {i}" for i in range(len(y))], "y": y, "se": sd, "lag": range(len(y))})
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        for options in ([], ["--order", "lag"]):
            command = [sys.executable, "-m", "simstudy", "shrink", file, "--estimate", "y", "--se", "se", *options]
            run = partial(subprocess.run, [*command, "--out", folder], check=True, capture_output=True)
            peak = peak_megabytes(run, own=False)
            case = " ".join(["10⁶ rows", *options[:1]])
            yield row("`simstudy shrink`", case, seconds(run), target=30, peak=peak, most_megabytes=2000)
