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
from benchmarks.study import PATH, run, sparse

FILE = Path(users_estimator.__file__)
R_RULES = """
soft <- function(y, noise_var) sign(y) * pmax(abs(y) - sqrt(2 * log(length(y)) * noise_var), 0)
monotone <- function(y, noise_var) pmax(1 - noise_var / -isoreg(-y^2)$yf, 0) * y
listed <- function(y, noise_var) list(mean = soft(y, noise_var), selected = abs(y) > 3)
needles <- function(p) {
  theta <- 4 * (runif(p) < 0.1)
  list(theta = theta, y = theta + rnorm(p), noise_var = 1)
}
"""
R_LOOP = """
source("rules.R")
theta <- c(rep(4, 10), rep(0, {p} - 10))
one <- function(i) {{ {body} }}
loop <- function() mean(unlist(parallel::mclapply(seq_len({count}), one, mc.cores = {cores})))
commands <- file("stdin", "r")
while (length(readLines(commands, 1))) cat(loop(), "\\n")
"""
# The case, the overrides, and what the loop does for one replicate.
R_CASES = {
    "a soft threshold": (["estimator=rules.R:soft"], "sum((soft(theta + rnorm(length(theta)), 1) - theta)^2)"),
    "an isotonic rule": (["estimator=rules.R:monotone"], "sum((monotone(theta + rnorm(length(theta)), 1) - theta)^2)"),
    "a list with selections": (
        ["estimator=rules.R:listed", "metrics=fdr"],
        "fit <- listed(theta + rnorm(length(theta)), 1); "
        "c(sum((fit$mean - theta)^2), sum(fit$selected & theta == 0) / max(sum(fit$selected), 1))",
    ),
    "a model and a rule": (
        ["model=rules.R:needles", "estimator=rules.R:soft"],
        "data <- needles(length(theta)); sum((soft(data$y, data$noise_var) - data$theta)^2)",
    ),
}


def _own_losses(p, replicates, seed):
    rng, losses = np.random.default_rng(seed), np.empty(replicates)
    for i in range(replicates):
        data = users_estimator.unequal(p, rng)
        losses[i] = np.sum((users_estimator.moments(data["y"], data["noise_var"]) - data["theta"]) ** 2)
    return losses


def _limits_and_selections(theta, replicates, seed):
    rng, values = np.random.default_rng(seed), np.empty((replicates, 4))
    signal = theta != 0
    for i in range(replicates):
        fit = users_estimator.with_limits(theta + rng.standard_normal(len(theta)), 1.0)
        selections, true = np.count_nonzero(fit["selected"]), np.count_nonzero(fit["selected"] & signal)
        covered = np.mean((fit["lower"] <= theta) & (theta <= fit["upper"]))
        values[i] = np.sum((fit["mean"] - theta) ** 2), covered, 1 - true / max(selections, 1), true / 10
    return values


def _redrawn_losses(rows, beta, replicates, seed):
    rng, losses = np.random.default_rng(seed), np.empty(replicates)
    for i in range(replicates):
        X = rng.standard_normal((rows, len(beta)))
        left, d, right = np.linalg.svd(X, full_matrices=False)
        z = left.T @ (X @ beta + rng.standard_normal(rows)) / d
        losses[i] = np.sum((right.T @ users_estimator.soft(z, 1 / d**2) - beta) ** 2)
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

    for p, count in ((100, 200_000), (10_000, 15_000)):
        ours = run(count, f"p={p}", f"estimator={FILE}:with_limits", "metrics=coverage,fdr,power")
        theirs = on_all_cores(_limits_and_selections, sparse(p), count=count)
        case = f"a user's limits and selections, p = {p:,}"
        yield race(PATH, case, ours, "own joblib loop", theirs, 1, per=(count, count))

    for size, p, count in ((50, 20, 20_000), (500, 100, 800)):
        ours = run(count, "model=regression", f"model.rows={size}", f"p={p}", f"estimator={FILE}:soft")
        theirs = on_all_cores(_redrawn_losses, size, sparse(p), count=count)
        case = f"a user's rule on a redrawn {size} × {p} design"
        yield race(PATH, case, ours, "own joblib loop", theirs, 1, per=(count, count))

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
    sizes = [("a soft threshold", 100, 60_000), ("a soft threshold", 10_000, 3000)]
    for case, p, count in [*sizes, *((case, 1000, 20_000) for case in R_CASES)]:
        overrides, body = R_CASES[case]
        Path("loop.R").write_text(R_LOOP.format(body=body, p=p, count=count, cores=cpu_count()))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["Rscript", "loop.R"], text=True, bufsize=1, **pipes) as session:

            def loop(session=session):
                session.stdin.write("\n")
                float(session.stdout.readline())

            ours, target = run(count, f"p={p}", *overrides), 1 if p >= 1000 else None
            yield race(PATH, f"{case} in R, p = {p:,}", ours, "loop in R", loop, target, per=(count, count))
