"""Each feature from the command line and from Python, at a usual size and at ten times that size.

The baseline of the larger size is the smaller one, so a speed-up of 0.1 is time in proportion to the work.
Words after `python -m benchmarks.features` keep only the features whose names have one of them.
"""

import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import simstudy
from benchmarks import users_estimator
from benchmarks.commands import command, once
from benchmarks.harness import row, seconds
from simstudy.regression import SeriesRegressor, SpectralRegressor

R_CODE = """
model <- function(p) {
  signal <- runif(p) < 0.1
  theta <- 4 * signal
  list(theta = theta, y = theta + rnorm(p), noise_var = 1, group = factor(signal))
}
soft <- function(y, noise_var) list(mean = sign(y) * pmax(abs(y) - 2, 0), selected = abs(y) > 2)
by_group <- function(y, group) ave(y, group)
"""
CLAIM = """
estimator: mine.py:universal
class: sparse
rate: (2*log(p) + 1) * (lam + sum(min(theta**2, lam)))
constant: 1
"""
RULES = "estimator=isotonic_eb,james_stein,soft_threshold,mine.py:soft"
LASSO = "model=regression model.rows=80 p=30 estimator=sklearn.linear_model.Lasso estimator.alpha=0.05,0.1,0.2"


class Feature(NamedTuple):
    """`prepare` writes the input for a size, and `call` does in Python what the command `line` does."""

    name: str
    size: int
    unit: str
    line: str
    call: Callable[[list[str]], object] | None
    prepare: Callable[[int], object] = lambda size: None


def study(name, size, unit, overrides):
    return Feature(name, size, unit, f"run {overrides}", lambda words: simstudy.run(*words[1:]).summary)


def search(name, size, overrides):
    return Feature(name, size, "coordinates", f"worst p={{size}} {overrides}", lambda words: simstudy.worst(*words[1:]))


def stored_study(cells):
    shutil.rmtree("stored", ignore_errors=True)
    sweep = "signal.s=3,11,29", f"p=range(60,{60 + 7 * cells // 3},7)"
    simstudy.run(*sweep, RULES, "metrics=fdr,power", "replicates=500", out="stored")


def archived_study(cells):
    stored_study(cells)
    Path("study.zip").unlink(missing_ok=True)
    command("archive stored --out study.zip")()


def presentation(name, line, call):
    return Feature(name, 30, "cells", line, lambda words: call(simstudy.load("stored")), stored_study)


def estimates(count):
    rng = np.random.default_rng(count)
    se = rng.uniform(0.05, 0.6, count)
    effect = rng.normal(0.3 * rng.standard_t(4, count) * (rng.random(count) < 0.3), se)
    ratios = {"rr": np.exp(effect), "low": np.exp(effect - 1.96 * se), "high": np.exp(effect + 1.96 * se)}
    table = pd.DataFrame({"name": [f"unit {i}" for i in range(count)], "effect": effect, "se": se, **ratios})
    table.to_csv("table.csv", index=False, float_format="%.6g")


def shrinking(name, size, **keys):
    line = "shrink table.csv " + " ".join(f"--{key} {value}" for key, value in keys.items())
    return Feature(name, size, "rows", line, lambda words: simstudy.shrink("table.csv", **keys), estimates)


def fitting(name, size, columns, regressor):
    def prepare(count):
        rng = np.random.default_rng(count)
        X = rng.uniform(0, 10, (count, columns))
        y = np.sin(X[:, 0]) + (X[:, 0] > 6) + 0.4 * rng.standard_normal(count)
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data.csv", index=False, float_format="%.6g")

    def call(words):
        X = pd.read_csv("data.csv")
        y = X.pop("y")
        return regressor().fit(X, y).predict(X, return_std=True)

    return Feature(name, size, "rows", "fit data.csv --y y", call, prepare)


def of_replicates(name, size, overrides):
    return study(name, size, "replicates", f"{overrides} replicates={{size}}")


FEATURES = [
    of_replicates("your limits and selections", 4000, "p=700 estimator=mine.py:with_limits metrics=coverage,fdr,power"),
    of_replicates("your model", 20_000, "p=300 model=mine.py:unequal estimator=mine.py:moments"),
    of_replicates("a list from R", 4000, "p=700 estimator=mine.R:soft metrics=fdr"),
    of_replicates("a factor from R to R", 2000, "p=300 model=mine.R:model estimator=mine.R:by_group"),
    study("a sweep of cells", 700, "cells", "p=50 seed=range({size}) replicates=200"),
    of_replicates("`fdr` and `power`", 4000, "p=700 estimator=horseshoe,ordered_bayes metrics=fdr,power,type1"),
    of_replicates("tuning by thinning", 1000, "p=700 estimator=mine.py:soft estimator.cut=1,2,3 tune=cut"),
    of_replicates("tuning by `cv`, with `test_error`", 50, f"{LASSO} tune=alpha tune_by=cv loss=test_error"),
    of_replicates("`rate=mmle`", 300, "p=700 estimator=spike_and_slab estimator.rate=mmle"),
    of_replicates("`global_local_npmle`", 100, "p=700 estimator=global_local_npmle"),
    study("`minimax_bound`", 30, "cells", "p=4000 signal.s=range(1,{size}) replicates=20"),
    search("`worst` of `isotonic_eb`", 300, "estimator=isotonic_eb class=ordered_sparse s=20 R=50"),
    search("`worst` of your rule", 300, "estimator=mine.py:soft class=sobolev beta=1.5 radius=40"),
    Feature("`check --quick`", 0, "", "check mine.yaml --quick", lambda words: simstudy.check("mine.yaml", quick=True)),
    presentation("`report`", "report stored", lambda stored: stored.report("page")),
    presentation(
        "`report` of medians and boxes",
        "report stored --summary median --kind box --baseline best",
        lambda stored: stored.report("page", summary="median", kind="box", baseline="best"),
    ),
    presentation("`compare`", "compare stored isotonic_eb", lambda stored: stored.compare("isotonic_eb")),
    Feature("`archive`", 30, "cells", "archive stored --out results/study.zip", None, stored_study),
    Feature("`verify --run-code`", 30, "cells", "verify study.zip --run-code", None, archived_study),
    shrinking("`shrink`", 30_000, estimate="effect", se="se"),
    shrinking("`shrink` of ratios", 30_000, estimate="rr", lower="low", upper="high", scale="log", estimator="normal"),
    fitting("`fit` of a curve", 30_000, 1, SeriesRegressor),
    fitting("`fit` of 30 columns", 30_000, 30, SpectralRegressor),
]


def timed(feature, size):
    """Seconds and megabytes of the command, and seconds in Python. Kernels are compiled by then."""
    feature.prepare(size)
    line = feature.line.format(size=size)
    in_python = seconds(lambda: feature.call(line.split())) if feature.call else None
    return *once(command(line)), in_python


def rows(features=FEATURES):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        os.chdir(folder)
        shutil.copy(users_estimator.__file__, "mine.py")
        Path("mine.R").write_text(R_CODE)
        Path("mine.yaml").write_text(CLAIM)
        for feature in features:
            if "mine.R" in feature.line and not shutil.which("Rscript"):
                continue
            timed(feature, feature.size)  # To warm up.
            small, case = timed(feature, feature.size), f"{feature.size:,} {feature.unit}" if feature.size else ""
            yield row(f"{feature.name}, command", case, small[0], peak=small[1])
            if feature.call:
                yield row(f"{feature.name}, Python", case, small[2])
            if not feature.size:
                continue
            large, case = timed(feature, 10 * feature.size), f"{10 * feature.size:,} {feature.unit}"
            yield row(f"{feature.name}, command", case, large[0], "a tenth", small[0], peak=large[1])
            if feature.call:
                yield row(f"{feature.name}, Python", case, large[2], "a tenth", small[2])


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    for cells in rows([feature for feature in FEATURES if any(word in feature.name for word in words)]):
        print(" | ".join(cells), flush=True)
