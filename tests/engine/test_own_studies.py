"""A statistician's own study: model, noise, design, loss and measures."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge

import simstudy
from simstudy.study import results_of
from tests.helpers import assert_agrees, falling, losses, only_row, values_by_row

MINE = """
import numpy as np

def unequal(p, rng, spread=1.0):
    noise_var = rng.uniform(0.1, spread, p)
    theta = rng.standard_normal(p)
    return {"theta": theta, "y": rng.normal(theta, noise_var**0.5), "noise_var": noise_var}

def bayes(y, noise_var):
    return y / (1 + noise_var)

def picky(y):
    return y if y[0] < 2 else None

def sample(rng, n=10):
    return {"theta": 2.0, "y": rng.normal(2, 3, n)}

def average(y):
    return {"mean": y.mean(), "variance": y.var(ddof=1) / len(y)}

def linear(rng, rows=12):
    X, theta = rng.standard_normal((rows, 3)), np.array([1.0, 0, -2])
    return {"theta": theta, "X": X, "y": X @ theta + rng.standard_normal(rows), "noise_var": 1.0}

def ols(X, y):
    return np.linalg.lstsq(X, y)[0]

def grouped(y, groups):
    return y

def no_theta(rng): return {"y": np.ones(3), "z": 1}
def uneven(rng): return {"theta": np.ones(3), "y": np.ones(4), "noise_var": 1.0}
def uniform(p, rng, width=3**0.5): return rng.uniform(-width, width, p)
"""


@pytest.fixture(autouse=True)
def mine(write):
    write("mine.py", MINE)


def test_a_model_with_unequal_variances():
    request = "model=mine.py:unequal", "model.spread=1,2", "p=5", "estimator=mle,mine.py:bayes,isotonic_eb"
    study = simstudy.run(*request, "replicates=1500", "metrics=coverage", out="out")
    for spread, (mle, bayes, _) in zip((1, 2), (study.rows[:3], study.rows[3:])):
        assert_agrees(mle, 5 * (0.1 + spread) / 2)
        assert_agrees(mle, 0.95, "coverage")
        assert_agrees(bayes, 5 * (1 - np.log((1 + spread) / 1.1) / (spread - 0.1)))
        assert mle["oracle_risk"] is mle["rate"] is None
    assert (study.compare("mine.py:bayes", "mle")["ratio"] < 1).all()
    alone = losses("model=mine.py:unequal", "p=5", "replicates=30", jobs=1)
    assert_array_equal(alone, values_by_row(study)[2][:30])
    draw = simstudy.replicate(29, "model=mine.py:unequal", "p=5")
    estimate = np.maximum(1 - 1 / falling(draw.y**2 / draw.noise_var), 0) * draw.y
    assert alone[29] == pytest.approx(np.sum((estimate - draw.theta) ** 2))
    assert only_row(*request[:1], "p=5", "replicates=50", "precision=0.05", out="out")["precision_met"]


def test_a_failure_on_a_users_model_can_be_rebuilt(cli):
    result = cli("run", "model=mine.py:unequal", "p=3", "estimator=mine.py:picky", "replicates=60")
    assert eval(re.search(r"simstudy\.replicate\(.*", result.err)[0]).y[0] >= 2


def test_the_performance_of_a_sample_mean():
    study = simstudy.run("model=mine.py:sample", "estimator=mine.py:average", "keep=1", "replicates=4000")
    (row,) = study.performance.to_dict("records")
    assert abs(row["bias"]) < 4 * row["bias_se"]
    for name, exact in [("empirical_se", 0.9**0.5), ("model_se", 0.9**0.5), ("mse", 0.9)]:
        assert_agrees(row, exact, name)
    assert_agrees(row, 2 * stats.t.cdf(1.96, 9) - 1, "coverage")
    assert row["empirical_se_se"] == pytest.approx(row["empirical_se"] / np.sqrt(2 * 3999), rel=0.1)
    assert row["coverage_se"] == pytest.approx(np.sqrt(row["coverage"] * (1 - row["coverage"]) / 4000), rel=1e-3)
    assert "p" not in study.summary


def test_the_performance_of_a_linear_rule_is_stored():
    simstudy.run("p=20", "estimator=ridge", "keep=[1,11]", "replicates=4000", out="out")
    first, null = simstudy.load("out").performance.to_dict("records")
    assert_agrees(first, -2, "bias")
    assert_agrees(null, 0.5, "empirical_se")
    assert null["model_se"] == pytest.approx(0.5**0.5)
    with pytest.raises(ValueError, match="20 coordinates"):
        simstudy.run("p=20", "keep=21")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model=mine.py:no_theta", "no theta; it offers y, z"),
        ("model=mine.py:uneven estimator=mle", "offers theta (3,), p, y (4,), noise_var"),
        ("model=mine.py:uneven estimator=mine.py:bayes", "offers theta (3,), p, y (4,), noise_var"),
        ("model=mine.py:unequal estimator=mine.py:grouped", "needs groups"),
        ("model=mine.py:unequal estimator=cloned_eb estimator.R=1", "same noise variance"),
        ("estimator=mine.py:ols", "needs X"),
        ("model=mine.py:sample p=5", "p has no effect"),
        ("model=mine.py:unequal noise.sigma=2", "noise.sigma has no effect"),
        ("model=mine.py:unequal model.spred=2", "Did you mean model.spread"),
        ("noise=mine.py:uniform noise.width=1", "variance 1"),
        ("noise.sigma=[1,2] p=10", "2 entries"),
        ("model=regression model.design=absent.csv", "no file absent.csv"),
        ("model=regression tail=pooled", "not exact"),
        ("loss=absolut", "Did you mean absolute"),
    ],
)
def test_bad_input_is_refused_before_the_study(cli, tmp_path, words, message):
    result = cli("run", *words.split())
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "results").exists()


def test_own_noise_and_a_sigma_for_each_coordinate():
    request = "signal=fixed", "p=3", "estimator=mle", "noise.sigma=[1,2,3]", "noise.n=2", "replicates=4000"
    assert_agrees(only_row(*request), 7)
    assert_agrees(only_row(*request, "noise=mine.py:uniform", "loss=absolute"), 6 / 2**0.5 * 3**0.5 / 2)
    assert_agrees(row := only_row(*request, "estimator=oracle"), row["oracle_risk"])
    assert only_row("noise=mine.py:uniform", "p=20", "replicates=5")["rate"] is None


def test_least_squares_has_its_exact_risk():
    request = "model=regression", "model.rows=30", "p=10", "noise.sigma=2", "estimator=mle", "replicates=1500"
    squared, prediction = simstudy.run(*request, "loss=squared,prediction", "metrics=coverage,ball_coverage").rows
    assert_agrees(squared, 4 * 10 / (30 - 10 - 1))
    assert_agrees(prediction, 4 * 10 / 30)
    assert_agrees(squared, 0.95, "coverage")
    assert_agrees(squared, 0.95, "ball_coverage")
    correlation = 0.6 ** np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    assert_agrees(only_row(*request, "model.rho=0.6"), 4 * np.trace(np.linalg.inv(correlation)) / 19)


@pytest.mark.parametrize(("rows", "p"), [(25, 12), (8, 12)])
def test_ridge_has_its_closed_form_on_a_users_design(rows, p):
    X = np.random.default_rng(0).standard_normal((rows, p))
    pd.DataFrame(X).add_prefix("x").to_csv("design.csv", index=False)
    hat, beta = np.linalg.solve(X.T @ X + 3 * np.eye(p), X.T), np.r_[np.full(10, 4.0), 0, 0]
    request = (
        "model=regression",
        "estimator=ridge",
        "estimator.penalty=3",
        "metrics=squared_bias,variance",
        "replicates=4000",
    )
    row = only_row(*request, "model.design=design.csv")
    assert_agrees(row, np.sum((hat @ X @ beta - beta) ** 2), "squared_bias")
    assert_agrees(row, np.sum(hat**2), "variance")
    assert row["risk"] == pytest.approx(row["squared_bias"] + row["variance"])
    assert (row["p"], row["model.rows"]) == (p, rows)
    assert only_row(*request, model__design=X)["risk"] == pytest.approx(row["risk"])


@pytest.mark.parametrize("design", ["gaussian", "spectral"])
def test_every_route_to_ridge_agrees(design):
    estimators = {"object": Ridge(2.0, fit_intercept=False), "rule": lambda y, d: y * d**2 / (d**2 + 2)}
    request = "model=regression", f"model.design={design}", "model.rows=15", "p=20", "replicates=20"
    keys = "estimator.penalty=2", "estimator.alpha=2", "estimator.fit_intercept=false"
    found = losses(*request, "estimator=ridge,sklearn.linear_model.Ridge", *keys, estimators=estimators, jobs=1)
    assert_allclose(found.reshape(4, 20), np.tile(found[:20], (4, 1)))
    assert_array_equal(found[:7], losses(*request, "estimator=ridge", keys[0], "replicates=7"))


def test_the_spectral_design_and_the_singular_basis():
    request = (
        "model=regression",
        "model.design=spectral",
        "model.decay=1",
        "model.rows=16",
        "p=12",
        "model.basis=singular",
    )
    draw = simstudy.replicate(3, *request)
    _, d, right = np.linalg.svd(draw.entries["X"])
    assert_allclose(d, 4 / np.arange(1, 13))
    assert_allclose(np.abs(right @ draw.theta), [4] * 10 + [0, 0], atol=1e-9)
    assert np.sum(simstudy.replicate(0, *request, "model.rows=5").theta ** 2) == pytest.approx(160)
    study = simstudy.run(*request, "estimator=glob(*)", "replicates=4")
    assert {skip["label"] for skip in results_of(study).request.skipped} == {"pinsker", "random_effects"}
    assert not study.summary["failures"].any()
    row = only_row(
        *request, "estimator=isotonic_eb_unknown_sigma", "model.rows=400", "noise.sigma=3", "metrics=noise_var_ratio"
    )
    assert row["noise_var_ratio"] == pytest.approx(1, abs=0.03)


def test_our_rules_and_regressor_on_a_users_design():
    study = simstudy.run(
        "model=mine.py:linear", "estimator=mle,mine.py:ols,simstudy.regression.SpectralRegressor", "replicates=20"
    )
    assert study.compare("mle", "mine.py:ols")["ratio"].item() == pytest.approx(1)
    assert not study.summary["failures"].any()


def test_the_loss_decides_the_risk_the_precision_and_the_comparison():
    def largest(estimate, theta, power=1):
        return np.abs(estimate - theta).max() ** power

    request = {"p": 1, "signal__s": 1, "estimator": ["mle", "ridge"], "precision": 0.02}
    study = simstudy.run(**request, loss=["absolute", largest])
    assert_agrees(study.rows[0], np.sqrt(2 / np.pi))
    assert study.rows[0]["precision_met"]
    assert study.rows[0]["oracle_risk"] is None
    assert_allclose(*study.compare("ridge", "mle")["ratio"])
    assert only_row(p=1, signal__s=1, loss=largest, loss__power=2)["risk"] == pytest.approx(
        only_row(p=1, signal__s=1)["risk"]
    )
    assert "asks for lfdr" in simstudy.run(p=20, replicates=3, loss=lambda lfdr: 1).failures["error"][0]


def test_the_squared_bias_of_an_unbiased_rule_is_not_biased_up():
    summary = simstudy.run("p=200", "estimator=mle", "replicates=10", "seed=range(200)", "metrics=squared_bias").summary
    assert abs(summary["squared_bias"].mean()) < 4 * stats.sem(summary["squared_bias"]) < 2


@pytest.mark.parametrize("p", [20, 52_000, 300_000])  # Blocks of 2,048, 5 and 1 replicates.
def test_pairs_do_not_depend_on_where_a_run_stopped(p):
    request = f"p={p}", "estimator=ridge", "metrics=variance"
    simstudy.run(*request, "replicates=7", out="out")
    pd.testing.assert_frame_equal(
        simstudy.run(*request, "replicates=12", out="out").replicates,
        simstudy.run(*request, "replicates=12").replicates,
    )
    assert simstudy.load("out").replicates["variance"].count() == 6


def test_seconds_are_apart_from_the_numbers_that_repeat(write):
    write("slow.py", "import time\ndef f(y):\n    time.sleep(0.01)\n    return y")
    request = "p=20", "replicates=10", "estimator=slow.py:f,mle"
    study = simstudy.run(*request, "metrics=seconds", out="out")
    assert values_by_row(study, "seconds")[0].min() >= 0.01
    assert study.rows[1]["seconds"] > 0
    assert study.summary["repeatable"].all()
    assert_array_equal(study.replicates["loss"], losses(*request))


def test_the_prediction_loss_counts_an_intercept():
    X = np.random.default_rng(0).normal(10, 1, (50, 3))
    rivals = [LinearRegression, PLSRegression(3)]
    request = "model=regression", "signal.s=2", "loss=prediction", "replicates=300"
    for row in simstudy.run(*request, model__design=X, estimator=rivals, jobs=1).rows:
        assert_agrees(row, 4 / 50)


def test_no_measure_of_a_regression_rests_on_a_coincidence_or_a_null_space():
    request = "model=regression", "p=12", "model.rows=6,12", "metrics=coverage,effective_df", "replicates=5"
    summary = simstudy.run(*request, estimator=["ridge", Ridge], jobs=1).summary.set_index(["estimator", "model.rows"])
    assert summary["coverage"]["ridge"].notna().to_dict() == {6: False, 12: True}
    assert summary["effective_df"]["Ridge"].isna().all()


def test_designs_of_different_shapes_are_a_sweep_and_keys_of_other_designs_are_not():
    X, request = np.random.default_rng(0).standard_normal((20, 10)), ("model=regression", "replicates=2")
    assert simstudy.run(*request, model__design=[X, X[:15]]).summary["model.rows"].tolist() == [20, 15]
    assert len(simstudy.run(*request, "model.design=gaussian,spectral", "model.rho=0,0.5").rows) == 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": lambda x, y: np.sum((x - y) ** 2)}, "ambiguous"),
        ({"noise": lambda p, rng: rng.exponential(size=p)}, "has mean 1"),
        ({"noise": lambda p, rng: rng.standard_normal(p) + 0.2}, "has mean 0.2"),
        ({"noise": lambda p, rng: rng.standard_t(5, p)}, "mean square 1.[67]"),
        ({"model": "regression", "model__decay": 1}, "only to model.design=spectral"),
        ({"model": "regression", "model__design": np.vander(np.linspace(0, 100, 40), 8), "p": 8}, "rescale"),
    ],
)
def test_what_would_mislead_is_refused(keywords, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.run("signal.s=2", **{"p": 6} | keywords)


def test_the_time_of_a_batch_has_an_error_only_from_several_timings():
    rivals = {"whole": simstudy.batched(lambda y: y)}
    ours, theirs = simstudy.run("p=20", "replicates=64", "metrics=seconds", estimators=rivals).rows
    assert ours["seconds_se"] > 0
    assert theirs["seconds_se"] is None or theirs["seconds_se"] > 0


def test_a_metric_reads_the_models_own_intercept():
    def counts(rng):
        return {"theta": np.zeros(2), "X": rng.standard_normal((30, 2)), "y": rng.poisson(5, 30)}

    metrics = {"gap": lambda intercept_, X, y: abs(intercept_ - PoissonRegressor().fit(X, y).intercept_)}
    row = only_row("replicates=3", model=counts, estimator=PoissonRegressor, metrics=metrics, jobs=1)
    assert row["gap"] == pytest.approx(0, abs=1e-9)
