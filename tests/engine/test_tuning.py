"""Tuning, and the designs and the loss of a regression study."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag, toeplitz
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

import simstudy
from simstudy.engine import tuning
from simstudy.engine.drawn import Drawn
from simstudy.models.designs import Layout
from tests.helpers import assert_agrees, losses, only_row, records_of, values_by_row

THRESHOLDS = "estimator=soft_threshold", "estimator.threshold=0.5,1,1.5,2,3"
SMALL = "p=30", "replicates=40"


def test_the_oracle_takes_the_least_loss_of_each_replicate():
    fixed = np.array(values_by_row(simstudy.run(*SMALL, *THRESHOLDS)))
    study = simstudy.run(*SMALL, *THRESHOLDS, "tune=threshold", "tune_by=oracle")
    assert_allclose(values_by_row(study)[0], fixed.min(axis=0))
    assert_array_equal(values_by_row(study, "chosen_threshold")[0], np.take([0.5, 1, 1.5, 2, 3], fixed.argmin(axis=0)))
    assert study.rows[0]["told"] == "theta"


def test_thinning_nears_the_best_fixed_value_and_refits_on_all_the_data():
    request = "p=500", "signal.s=25", "signal.R=150", "replicates=100", "metrics=power", "noise.sigma=3", *THRESHOLDS
    fixed, study = simstudy.run(*request), simstudy.run(*request, "tune=threshold")
    assert study.rows[0]["risk"] < 1.1 * fixed.summary["risk"].min()
    assert not study.rows[0]["told"]
    chosen = np.searchsorted([0.5, 1, 1.5, 2, 3], values_by_row(study, "chosen_threshold")[0])
    for name in ("loss", "power"):
        assert_allclose(values_by_row(study, name)[0], np.choose(chosen, values_by_row(fixed, name)))


def test_thinning_does_not_favour_a_rule_that_follows_the_noise():
    request = "p=200", "signal.s=0", "replicates=30", "estimator=pcr", "estimator.components=200,0"
    assert only_row(*request, "tune=components")["risk"] == 0


def test_the_two_copies_of_thinning_are_independent_under_unequal_variances():
    count, noise_var = 20_000, np.array([1.0, 9.0])
    y = np.random.default_rng(0).normal(0, np.sqrt(noise_var), (count, 2))
    drawn = Drawn(0, count, (2,), np.zeros((1, 2)), (0,), {"noise_var": noise_var}, {"y": y})
    for training, responses, _ in tuning._thinned(drawn, 2048):
        first = training.stacked["y"] / np.sqrt(training.shared["noise_var"])
        second = responses / np.sqrt(5 * noise_var)
        assert_allclose(np.cov(np.c_[first, second].T), np.eye(4), atol=5 * np.sqrt(2 / count))


def test_cross_validation_does_not_take_a_logistic_model_for_a_linear_one():
    def logistic(rng):
        X, beta = rng.standard_normal((60, 2)), np.array([2.0, -2.0])
        return {"theta": beta, "X": X, "y": 1.0 * (rng.random(60) < 1 / (1 + np.exp(-X @ beta)))}

    def with_predictions(X, y, C=1.0):
        fit = LogisticRegression(C=C).fit(X, y)
        return {"mean": fit.coef_[0], "predict": lambda rows: fit.predict_proba(rows)[:, 1]}

    request = {"model": logistic, "estimator__C": [0.001, 10], "tune": "C", "replicates": 2}
    with pytest.raises(simstudy.InputError, match="return noise_var"):
        simstudy.run(estimator=lambda X, y, C=1.0: with_predictions(X, y, C)["mean"], **request)
    assert only_row(estimator=with_predictions, **request)["chosen_C"] == 10

    request |= {"estimator__C": [0.01, 1, 100], "replicates": 12}
    assert_allclose(losses(estimator=LogisticRegression, **request), losses(estimator=with_predictions, **request))


def soft(y, noise_var, cut=1.0):
    return np.sign(y) * np.maximum(np.abs(y) - cut * np.sqrt(noise_var), 0)


def test_a_users_rule_is_tuned_as_ours_is_however_the_run_is_cut(write):
    expected = losses(*SMALL, *THRESHOLDS, "tune=threshold")
    grid = {"estimator__cut": [0.5, 1, 1.5, 2, 3], "tune": "cut"}
    simstudy.run("p=30", "replicates=17", estimator=soft, **grid, out="out")
    assert_allclose(losses(*SMALL, estimator=soft, **grid, out="out", jobs=2), expected)
    if shutil.which("Rscript"):
        write("mine.R", "soft <- function(y, noise_var, cut = 1) sign(y) * pmax(abs(y) - cut * sqrt(noise_var), 0)")
        assert_allclose(losses(*SMALL, estimator="mine.R:soft", **grid, jobs=1), expected)


@pytest.mark.parametrize("design", ["gaussian", "spectral"])
def test_cross_validation_agrees_with_scikit_learn(design):
    request = "model=regression", f"model.design={design}", "model.rows=25", "p=12", "signal.R=0.3", "replicates=6"
    grid = [0.1, 3, 10, 30, 100]
    folds = PredefinedSplit(np.arange(25) % 5)
    search = GridSearchCV(Ridge(fit_intercept=False), {"alpha": grid}, cv=folds, scoring="neg_mean_squared_error")
    expected = losses(*request, estimator=search)
    study = simstudy.run(*request, "estimator=ridge", "tune=penalty", estimator__penalty=grid)
    assert_allclose(values_by_row(study)[0], expected)
    assert len(set(values_by_row(study, "chosen_penalty")[0])) > 1
    assert_allclose(
        losses(*request, estimator=Ridge(fit_intercept=False), estimator__alpha=grid, tune="alpha"), expected
    )


def test_two_keys_text_values_other_sweeps_and_the_time():
    def rule(y, kind="keep", weight=1.0, pause=0.0):
        import time

        time.sleep(pause)
        return weight * y if kind == "keep" else -y

    keys = {"kind": ["flip", "keep"], "weight": [0.2, 1.0], "pause": [0.0, 0.002]}
    request = "p=10", "signal.R=400", "replicates=3", "tune=kind,weight", "metrics=seconds"
    study = simstudy.run(*request, estimator=[rule, "mle"], **{f"estimator__{key}": keys[key] for key in keys})
    quick, slow, mle = study.rows
    assert (quick["chosen_weight"], quick["chosen_kind_keep"], quick["risk"]) == (1, 1, pytest.approx(mle["risk"]))
    assert slow["seconds"] > (5 * 4 + 1) * 0.002


def test_a_tuned_row_is_selected_by_its_own_overrides():
    study = simstudy.run(*SMALL, *THRESHOLDS, "tune=threshold")
    assert_array_equal(losses(*records_of(study)[0].overrides(), "replicates=40"), values_by_row(study)[0])


def test_a_candidate_that_fails_fails_the_replicate():
    row = only_row(*SMALL, estimator=lambda y, k=1: y * (1 / k), estimator__k=[1, 0], tune="k")
    assert row["failures"] == 40


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tune=threshold noise=laplace", "needs independent Gaussian noise"),
        ("tune=threshold noise=ar1", "needs independent Gaussian noise"),
        ("tune=threshold tune_by=cv", "needs a design X"),
        ("tune=cut", "nothing to choose from"),
        ("tune_by=oracle", "no effect without tune"),
        ("loss=test_error", "needs model=regression"),
        ("model=regression model.design=equicorrelated model.rho=-0.5", "at least −1/29"),
        ("model=regression model.snr=2 signal.R=4", "signal.R would have no effect"),
        ("model=regression model.snr=2 signal.s=0", "not zero"),
        ("model=regression model.block_size=3", "only to model.design=block"),
    ],
)
def test_what_is_not_valid_is_refused(words, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run(*SMALL, *THRESHOLDS, *words.split())


def covariance(design, rho, p, block_size):
    if design == "gaussian":
        return toeplitz(rho ** np.arange(p))
    size = block_size if design == "block" else p
    block = np.full((size, size), rho) + (1 - rho) * np.eye(size)
    return block_diag(*[block] * p)[:p, :p]


@given(st.sampled_from(["gaussian", "equicorrelated", "block"]), st.floats(-0.1, 0.95), st.integers(1, 8))
def test_each_design_has_its_covariance(design, rho, p):
    layout, expected = Layout(20_000, design, rho, block_size=3), covariance(design, rho, p, 3)
    X = layout.random_design(p, 0, 0).matrix
    assert_allclose(X.T @ X / len(X), expected, atol=5 * np.sqrt(2 / len(X)))
    slopes = np.random.default_rng(p).standard_normal((2, p))
    assert_allclose(
        layout.mean_square(slopes, np.array([0.0, 2]), None), np.diag(slopes @ expected @ slopes.T) + np.array([0, 4])
    )


@pytest.mark.parametrize("design", ["gaussian", "equicorrelated", "block"])
def test_least_squares_has_its_exact_test_error(design):
    request = "model=regression", f"model.design={design}", "model.rho=0.6", "model.rows=30", "p=12", "noise.sigma=2"
    assert_agrees(
        only_row(*request, "loss=test_error", "estimator=mle", "replicates=400"), 4 * (1 + 12 / (30 - 12 - 1))
    )


@pytest.mark.parametrize("design", ["block", "spectral"])
def test_the_null_fit_has_the_error_that_the_snr_implies(design):
    request = "model=regression", f"model.design={design}", "p=15", "model.snr=3", "noise.sigma=2", "order=shuffled"
    null = losses(*request, "loss=test_error", "replicates=5", "estimator=pcr", "estimator.components=0")
    assert_allclose(null, 4 * (1 + 3))
