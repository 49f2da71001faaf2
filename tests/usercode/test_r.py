"""Estimators in R."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from tests.helpers import assert_agrees, losses, only_row

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
SMALL = "p=20", "replicates=40"
MINE = """
shrink <- function(y, noise_var, weight = 1 / 2, flip = FALSE, name = "é", cut = sqrt(length(y))) {
  stopifnot(name == "é", noise_var == 1)
  print("chatter")
  (if (flip) 1 - weight else weight) * y
}
noisy <- function(y) y + rnorm(length(y))
picky <- function(y) if (y[1] > 5) stop("too large") else list(mean = y, variance = 1, lfdr = y * 0)
fatal <- function(y) if (y[1] < 2.2) quit(status = 3) else y
ols <- function(X, y) solve(crossprod(X), crossprod(X, y))
model <- function(p) { theta <- rnorm(p); list(theta = theta, y = theta + rnorm(p), noise_var = 1) }
count <- 0
counting <- function(y) { count <<- count + 1; y / count }
"""


@pytest.fixture(autouse=True)
def mine(write):
    write("mine.R", MINE)


def ridge_losses(weight):
    return losses(*SMALL, "estimator=ridge", f"estimator.penalty={1 / weight - 1}")


@needs_r
def test_a_file_that_r_finds_by_a_computed_name(write):
    write("mine.R", "f <- function(y) y * if (y[1] > 2 && y[1] < 2.45) read.csv(paste0('w', '.', 'csv'))$w else 1")
    series = []
    for weight in (0.5, 0.5, 0.2):
        write("w.csv", f"w\n{weight}\n")
        series.append(only_row(*SMALL, "estimator=mine.R:f", out="out", jobs=1)["series"])
    assert series[0] == series[1] != series[2]


@needs_r
def test_keys_come_from_the_defaults_and_edits_are_noticed(write):
    study = simstudy.run(
        *SMALL, "estimator=mine.R:shrink", "estimator.weight=0.5,0.2", "estimator.flip=true", out="out"
    )
    assert list(study.summary["label"]) == ["mine.R:shrink(flip=true)", "mine.R:shrink(weight=0.2, flip=true)"]
    assert_allclose(study.replicates["loss"], np.r_[ridge_losses(0.5), ridge_losses(0.8)])
    series = only_row(*SMALL, "estimator=mine.R:shrink", out="out")["series"]
    write("mine.R", f"# A comment\n{MINE}\nother <- function(y) y")
    assert only_row(*SMALL, "estimator=mine.R:shrink", out="out")["series"] == series
    write("mine.R", "source('helper.R')\nshrink <- function(y) y * if (y[1] > 2 && y[1] < 2.45) W else 1")
    risks = set()
    for weight in (0.5, 0.2):
        write("helper.R", f"W <- {weight}")
        risks.add(only_row(*SMALL, "estimator=mine.R:shrink", out="out")["risk"])
    assert len(risks) == 2


@needs_r
def test_rs_generator_is_seeded_for_each_replicate():
    many = simstudy.run("p=20", "replicates=1000", "estimator=mine.R:noisy,mine.R:counting", jobs=2)
    assert_array_equal(many.values(many.records[0])[:40], losses(*SMALL, "estimator=mine.R:noisy", jobs=1))
    assert_agrees(many.rows[0], 40)
    assert many.summary["repeatable"].tolist() == [True, False]


@needs_r
def test_errors_and_exits_are_failures():
    first = np.array([simstudy.replicate(i, *SMALL).y[0] for i in range(40)])
    metrics = {"zero": lambda lfdr: lfdr.sum()}
    study = simstudy.run(*SMALL, "estimator=mine.R:picky,mine.R:fatal", "metrics=interval_length", metrics=metrics)
    picky, fatal = map(study.errors, study.records)
    assert picky == dict.fromkeys(np.flatnonzero(first > 5).tolist(), "R error: too large")
    assert list(fatal) == np.flatnonzero(first < 2.2).tolist() != []
    assert (study.rows[0]["interval_length"], study.rows[0]["zero"]) == (pytest.approx(2 * 1.959964), 0)


@needs_r
def test_a_design_and_a_model_in_r():
    study = simstudy.run("model=regression", "model.rows=30", *SMALL, "estimator=mine.R:ols,mle")
    assert study.compare("mine.R:ols", "mle")["ratio"].item() == pytest.approx(1)
    assert_agrees(only_row("model=mine.R:model", "p=10", "estimator=ridge"), 5)


@needs_r
def test_a_race_with_ashr(write):
    write("ash.R", "ash <- function(y, noise_var) ashr::get_pm(ashr::ash(y, sqrt(noise_var), mixcompdist = 'normal'))")
    study = simstudy.run("p=200", "replicates=10", "estimator=ash.R:ash,adaptive_shrinkage", jobs=1)
    if "no package called" in str(study.failure_rows):
        pytest.skip("R's ashr is not installed")
    assert study.compare("ash.R:ash", "adaptive_shrinkage")["ratio"].item() == pytest.approx(1, abs=0.01)


@needs_r
@pytest.mark.parametrize(("source", "message"), [("f <- function(", "R error"), ("g <- 1", "no function f")])
def test_a_script_that_does_not_load(cli, write, source, message):
    write("bad.R", source)
    assert message in cli("run", "estimator=bad.R:f").err


def test_without_r(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("run", "estimator=mine.R:shrink")
    assert result.code == 2
    assert "no Rscript on the PATH" in result.err
