"""Estimators in R."""

import contextlib
import shutil
import sys
import time

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.study import results_of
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
    many = results_of(simstudy.run("p=20", "replicates=1000", "estimator=mine.R:noisy,mine.R:counting", jobs=2))
    assert_array_equal(many.values(many.records[0])[:40], losses(*SMALL, "estimator=mine.R:noisy", jobs=1))
    assert_agrees(many.rows[0], 40)
    assert [row["repeatable"] for row in many.rows] == [True, False]


@needs_r
def test_errors_and_exits_are_failures():
    first = np.array([simstudy.replicate(i, *SMALL).y[0] for i in range(40)])
    metrics = {"zero": lambda lfdr: lfdr.sum()}
    study = simstudy.run(*SMALL, "estimator=mine.R:picky,mine.R:fatal", "metrics=interval_length", metrics=metrics)
    picky, fatal = map(results_of(study).errors, results_of(study).records)
    assert picky == dict.fromkeys(np.flatnonzero(first > 5).tolist(), "R error: too large")
    assert list(fatal) == np.flatnonzero(first < 2.2).tolist() != []
    assert (study.rows[0]["interval_length"], study.rows[0]["zero"]) == (pytest.approx(2 * 1.959964), 0)


@needs_r
def test_a_design_and_a_model_in_r():
    study = simstudy.run("model=regression", "model.rows=30", *SMALL, "estimator=mine.R:ols,mle")
    assert study.compare("mine.R:ols", "mle")["ratio"].item() == pytest.approx(1)
    assert_agrees(only_row("model=mine.R:model", "p=10", "estimator=ridge"), 5)


@needs_r
def test_a_long_script_as_windows_saves_it(tmp_path):
    lines = ["k <- 1; rule <- function(y) k * y", *["# " + "é" * 60] * 400, "k <- 0.5"]
    (tmp_path / "long.R").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert_allclose(losses(*SMALL, "estimator=long.R:rule"), ridge_losses(0.5))


@needs_r
def test_the_entries_of_a_model_in_r_reach_r_as_they_were(write):
    write(
        "entries.R",
        """
        model <- function(p) {
          signal <- seq_len(p) > p - 2
          X <- scale(matrix(rnorm(3 * p * p), 3 * p))
          list(theta = 3 * signal, y = X %*% (3 * signal), X = X, signal = signal, group = gl(2, p), n = 3L * p)
        }
        rule <- function(X, y, group, n) {
          stopifnot(is.factor(group), n == nrow(X), !is.null(attr(X, "scaled:scale")))
          list(mean = Matrix::solve(Matrix::Matrix(crossprod(X)), crossprod(X, y)), fit = lm(y ~ X))
        }
        on_signal <- function(estimate, signal, fit) sum(estimate[signal]) + df.residual(fit)
        """,
    )
    row = only_row(
        "model=entries.R:model", "estimator=entries.R:rule", "metrics=entries.R:on_signal", p=4, replicates=3
    )
    assert (row["risk"], row["entries.R:on_signal"]) == (pytest.approx(0), pytest.approx(6 + 7))


@needs_r
def test_a_model_in_r_with_estimators_in_python(write):
    write(
        "entries.R",
        """
        model <- function(p) {
          X <- scale(matrix(rnorm(3 * p * p), 3 * p, dimnames = list(NULL, letters[1:p])))
          theta <- setNames(seq_len(p), letters[1:p])
          list(theta = theta, y = X %*% theta, X = X, noise_var = c(v = 1), frame = data.frame(g = gl(2, 1)), f = sum)
        }
        backwards <- function(X, y) rev(coef(lm(y ~ . - 1, data.frame(X))))
        """,
    )

    def least_squares(X, y, noise_var, frame):
        assert list(frame["g"].cat.categories) == ["1", "2"]
        return np.linalg.lstsq(X, y * noise_var)[0]

    estimators = ["mle", "entries.R:backwards", least_squares, lambda y, f: y[:3]]
    study = simstudy.run("model=entries.R:model", estimator=estimators, p=3, replicates=3)
    assert study.summary["risk"][:3].tolist() == pytest.approx([0, 0, 0])
    assert "class function, which has no counterpart in Python" in study.failures["error"].item()


@needs_r
def test_warnings_are_counted_and_versions_recorded(write):
    write("warns.R", "f <- function(y) { if (y[1] > 4) warning('large'); as.vector(Matrix::Matrix(y)) }")
    study = simstudy.run(*SMALL, "estimator=warns.R:f")
    large = [simstudy.replicate(i, *SMALL).y[0] > 4 for i in range(40)]
    assert study.replicates["warning"].notna().tolist() == large
    assert {"R", "R package Matrix"} <= results_of(study).request.provenance["versions"].keys()


@needs_r
def test_the_kind_of_generator_is_reset_for_each_call(write):
    write("kinds.R", f"{MINE}\nother <- function(y) {{ RNGkind('Wich', 'Box'); y + rnorm(length(y)) }}")
    study = simstudy.run(*SMALL, "estimator=kinds.R:other,kinds.R:noisy", jobs=1)
    write("kinds.R", MINE)
    assert_array_equal(study.replicates["loss"][40:], losses(*SMALL, "estimator=kinds.R:noisy"))
    assert study.summary["repeatable"].all()


@needs_r
def test_a_default_of_na_is_left_to_r(write):
    write("na.R", "f <- function(y, a = NA) if (is.na(a)) y / 2 else y")
    assert_allclose(losses(*SMALL, "estimator=na.R:f"), ridge_losses(0.5))


@needs_r
@pytest.mark.skipif(sys.platform == "win32", reason="it needs process groups")
def test_a_hung_r_ends_with_its_worker(write, tmp_path):
    write("hang.R", "f <- function(y) { cat(Sys.getpid(), file = 'new'); file.rename('new', 'pid'); Sys.sleep(60) }")
    with psutil.Popen([sys.executable, "-m", "simstudy", "run", "estimator=hang.R:f", "--jobs", "1"]) as command:
        while not (tmp_path / "pid").exists() and command.poll() is None:
            time.sleep(0.05)
        hung, workers = psutil.Process(int((tmp_path / "pid").read_text())), command.children()
        command.suspend()  # So that it cannot clean up.
        for process in (*workers, command):
            process.kill()
    deadline = time.monotonic() + 5
    with contextlib.suppress(psutil.NoSuchProcess):
        while hung.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@needs_r
def test_a_race_with_ashr(write):
    write("ash.R", "ash <- function(y, noise_var) ashr::get_pm(ashr::ash(y, sqrt(noise_var), mixcompdist = 'normal'))")
    study = simstudy.run("p=200", "replicates=10", "estimator=ash.R:ash,adaptive_shrinkage", jobs=1)
    if "no package called" in str(study.failures["error"].tolist()):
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
