"""Users' models, designs and R functions beside their own loops, and what the guards around them cost."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
from joblib import Parallel, cpu_count, delayed

from benchmarks import scripts, users_estimator
from benchmarks.commands import command, once
from benchmarks.harness import race, row, side_by_side
from benchmarks.study import PATH, run

FILE = Path(users_estimator.__file__)
R_RULES = """
soft <- function(y, noise_var) sign(y) * pmax(abs(y) - sqrt(2 * log(length(y)) * noise_var), 0)
monotone <- function(y, noise_var) pmax(1 - noise_var / -isoreg(-y^2)$yf, 0) * y
"""
R_LOOP = """
source("rules.R")
theta <- c(rep(4, 10), rep(0, {p} - 10))
one <- function(i) sum(({name}(theta + rnorm({p}), 1) - theta)^2)
loop <- function() mean(unlist(parallel::mclapply(seq_len({count}), one, mc.cores = {cores})))
commands <- file("stdin", "r")
while (length(readLines(commands, 1))) cat(loop(), "\\n")
"""


def _own_losses(p, replicates, seed):
    rng, losses = np.random.default_rng(seed), np.empty(replicates)
    for i in range(replicates):
        data = users_estimator.unequal(p, rng)
        losses[i] = np.sum((users_estimator.moments(data["y"], data["noise_var"]) - data["theta"]) ** 2)
    return losses


def _refitted_losses(X, beta, replicates, seed):
    rng, losses = np.random.default_rng(seed), np.empty(replicates)
    for i in range(replicates):
        left, d, right = np.linalg.svd(X, full_matrices=False)
        z = left.T @ (X @ beta + rng.standard_normal(len(X)))
        losses[i] = np.sum((right.T @ (scripts.isotonic_eb(z, rng) / d) - beta) ** 2)
    return losses


def on_all_cores(function, *arguments, count):
    cores = cpu_count()
    return lambda: Parallel(cores)(delayed(function)(*arguments, count // cores, seed) for seed in range(cores))


def unguarded(function):
    """Without the repeated replicates and the test of the standard errors. The watch on inputs stays."""

    def go():
        with ExitStack() as stack:
            stack.enter_context(mock.patch("simstudy.engine.recheck.Rechecker.check_repeatable"))
            stack.enter_context(mock.patch("simstudy.results.reliability.doubt", return_value=None))
            function()

    return go


def rows():
    for p, count in ((100, 100_000), (1000, 40_000), (10_000, 6000)):
        ours = run(count, f"p={p}", f"model={FILE}:unequal", f"estimator={FILE}:moments")
        theirs = on_all_cores(_own_losses, p, count=count)
        yield race(
            PATH, f"a user's model and estimator, p = {p:,}", ours, "own joblib loop", theirs, 1, per=(count, count)
        )

    X = np.random.default_rng(0).standard_normal((500, 100))
    ours = run(40_000, "model=regression", model__design=X)
    theirs = on_all_cores(_refitted_losses, X, np.r_[np.full(10, 4.0), np.zeros(90)], count=400)
    yield race(PATH, "fixed 500 × 100 design", ours, "script that refits", theirs, 10, per=(40_000, 400))

    for case, study in [
        ("built-in estimators", run(20_000, "p=1000,3000,10000", "estimator=isotonic_eb,james_stein", store=True)),
        ("a user's estimator", run(20_000, "p=1000,3000,10000", f"estimator={FILE}:taper", store=True)),
    ]:
        yield race(PATH, f"with the guards, {case}", study, "without", unguarded(study), 1 / 1.05, rounds=7)

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for case, estimator in (("built-in estimators", "isotonic_eb,mle"), ("a user's estimator", f"{FILE}:taper")):
            stored = command(f"run p=100,1000,10000 replicates=20000 estimator={estimator} --out stored", fresh=False)
            times = side_by_side(stored, command("run p=20 replicates=10"), rounds=5)
            yield row("`run`", f"all stored, {case}", times[0], "tiny run", times[1])
        for count in (10**5, 10**6):
            time_taken, peak = once(
                command(f"run model={FILE}:unequal estimator={FILE}:moments p=100 replicates={count}")
            )
            yield row("`run`", f"a user's model, {count:,} replicates", time_taken, peak=peak)
        yield from in_r() if shutil.which("Rscript") else ()


def in_r():
    """Both sides keep their R session from one round to the next."""
    Path("rules.R").write_text(R_RULES)
    for name, p, count in (("soft", 100, 60_000), ("soft", 1000, 20_000), ("monotone", 1000, 8000)):
        Path("loop.R").write_text(R_LOOP.format(name=name, p=p, count=count, cores=cpu_count()))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["Rscript", "loop.R"], text=True, bufsize=1, **pipes) as session:

            def loop(session=session):
                session.stdin.write("\n")
                float(session.stdout.readline())

            ours = run(count, f"p={p}", f"estimator=rules.R:{name}")
            yield race(
                PATH, f"`{name}` in R, p = {p:,}", ours, "loop in R", loop, 1 if p >= 1000 else None, per=(count, count)
            )
