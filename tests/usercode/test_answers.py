"""What a function returns: batches, labels, intervals, selections, warnings and fitted models."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import simstudy
from simstudy.usercode.aligning import aligned
from tests.helpers import assert_agrees, losses, only_row, records_of, values_by_row

SMALL = "p=20", "replicates=30"


def varying_noise(rng):
    return {"theta": np.ones(4), "y": rng.normal(1, 1, 4), "noise_var": rng.uniform(1, 2)}


@pytest.mark.parametrize(
    "keywords",
    [
        {"estimator": lambda y: y * (1 - 1 / len(y))},
        {"estimator": lambda y: y * (1 - 18 / np.sum(y**2))},
        {"estimator": lambda y: y * max(0, 1 - len(y) / np.sum(y**2, axis=-1))},
        {"estimator": lambda y: y * (np.abs(y) >= np.sort(np.abs(y), axis=-1)[-5])},
        {"estimator": lambda y: y - y[:, -1:].mean(), "signal__R": 1e12},
        {"estimator": lambda y: y / (1 + 1 / np.median(np.abs(y)))},
        {"estimator": lambda y, rng: y / len(y) + rng.normal(size=y.shape) * rng.random(y.shape)},
        {"estimator": lambda y: y * (abs(y).max() > 3), "p": 20, "signal__s": 1, "signal__R": 25, "replicates": 1000},
        {"estimator": lambda y: y - y.mean(axis=0)},
        {"estimator": lambda y, rng: y / np.abs(y).max() + rng.random(y.shape)},
        {"estimator": lambda y: {"mean": y, "variance": y.var()}, "metrics": "coverage"},
        {"estimator": lambda y, noise_var: y / len(y), "model": varying_noise},
        {"estimator": lambda y: y / len(y), "p": 300_000, "replicates": 2},
        {"loss": lambda estimate, theta: ((estimate - theta) ** 2).sum(axis=1) / len(theta)},
    ],
)
def test_a_batch_that_mixes_replicates_is_refused(keywords):
    for key in keywords.keys() & {"estimator", "loss"}:
        simstudy.batched(keywords[key])
    with pytest.raises(simstudy.InputError, match="is @batched, but"):
        simstudy.run(**{"replicates": 10} | keywords, out="out")
    assert simstudy.load("out").replicates.empty


def test_a_sound_batch_passes_in_single_precision_and_with_draws():
    smoother = np.random.default_rng(0).random((20, 20))
    rules = {
        "single": simstudy.batched(lambda y: y.astype("f4") @ smoother.astype("f4")),
        "rows": simstudy.batched(lambda y, rng: rng.normal(y) * rng.binomial(1, 0.5, y.shape) + rng.random()),
        "drawing": simstudy.batched(lambda y, rng: y + rng.poisson(y**2) + rng.standard_normal((3, *y.shape)).mean(0)),
    }
    assert not simstudy.run(*SMALL, estimators=rules).summary["failures"].any()


@given(st.permutations(range(12)), st.sampled_from([int, "X{:02}".format]), st.sampled_from([0, 1]))
def test_any_order_of_numbered_labels_is_undone(order, label, first):
    labelled = pd.Series(np.array(order, float), [label(first + index) for index in order])
    assert_array_equal(aligned(labelled, []), np.arange(12))


@pytest.mark.parametrize("prefix", ["site", ""])
def test_numbers_in_the_order_of_their_text_could_mean_either_order(prefix):
    labels = [f"{prefix}{number}" for number in range(1, 13)]
    assert_array_equal(aligned(pd.Series(range(12), labels), []), np.arange(12))
    with pytest.raises(ValueError, match="do not tell θ's order"):
        aligned(pd.Series(range(12), sorted(labels)), [])


def test_a_labelled_estimate_is_read_by_its_labels():
    def shuffled_table(y):
        return pd.DataFrame({"mean": y, "lower": y - 1, "upper": y + np.arange(20)}).sample(frac=1, random_state=0)

    rules = {
        "plain": lambda y: {"mean": y, "lower": y - 1, "upper": y + np.arange(20)},
        "table": shuffled_table,
        "series": lambda y: pd.Series(y).sort_values(),
        "batch": simstudy.batched(lambda y: pd.DataFrame(y).iloc[::-1, ::-1]),
        "named": lambda y: pd.Series(y, list("abcdefghijklmnopqrst")),
    }
    study = simstudy.run(*SMALL, "estimator=mle", "metrics=coverage", estimators=rules)
    assert_allclose(study.summary["risk"][:5], study.rows[0]["risk"])
    assert study.rows[1]["coverage"] == study.rows[2]["coverage"]
    assert study.rows[5]["failures"] == 30
    assert "to_numpy" in study.failures["error"][0]


@pytest.mark.parametrize("labelled_theta", [True, False])
def test_labels_follow_those_of_a_users_model(labelled_theta):
    def groups(rng):
        theta = pd.Series([30.0, 10.0, 20.0], ["c", "a", "b"])
        y = theta + rng.standard_normal(3)
        if labelled_theta:
            return {"theta": theta, "y": y.sort_index(), "noise_var": 1.0}
        return {"theta": theta.to_numpy(), "y": y, "noise_var": 1.0}

    ours, mine = simstudy.run(model=groups, replicates=50, estimator=["mle", lambda y: y.sort_values()]).rows
    assert ours["risk"] == pytest.approx(mine["risk"])
    assert ours["risk"] < 5


def test_an_estimators_own_limits_are_its_intervals():
    def narrow(y):
        return {"mean": y, "variance": 1 + 0 * y, "lower": y - 1, "upper": y + 1}

    study = simstudy.run("p=20", "keep=1", "metrics=coverage,interval_length", estimator=[narrow, "soft_threshold"])
    mine, soft = study.rows
    assert_agrees(mine, 2 * stats.norm.cdf(1) - 1, "coverage")
    assert mine["interval_length"] == pytest.approx(2)
    assert_agrees(study.performance.iloc[0], 2 * stats.norm.cdf(1) - 1, "coverage")
    assert (soft["coverage"], soft["interval_length"], soft["failures"]) == (None, None, 0)


def test_level_sets_every_interval():
    def named(y, level=0.95):
        half = stats.norm.ppf((1 + level) / 2)
        return {"mean": y, "lower": y - half, "upper": y + half}

    rules = {"named": named, "variance": lambda y: simstudy.Estimate(y, 1.0)}
    metrics = "metrics=coverage,interval_length,ball_coverage"
    rows = simstudy.run("p=20", "replicates=500", "level=0.8,0.9", "estimator=mle", metrics, estimators=rules).rows
    assert len(rows) == 6
    for row in rows:
        assert_agrees(row, row["level"], "coverage")
        assert row["interval_length"] == pytest.approx(2 * stats.norm.ppf((1 + row["level"]) / 2))
    assert_agrees(rows[0], 0.8, "ball_coverage")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda y: {"mean": pd.Series(y).sort_values(), "variance": y**2}, "variance without any"),
        (lambda y: {"mean": y, "lower": y}, "only one of lower and upper"),
        (lambda y: {"mean": y, "lower": y + 1, "upper": y}, "above its upper"),
        (lambda y: {"mean": y, "selected": np.flatnonzero(y > 2)}, "true or false for each"),
        (lambda y: {"mean": y, "selected": np.argsort(y)}, "true or false for each"),
        (lambda y: {"mean": y, "variance": -1}, "negative variance"),
        (lambda y: {"mean": y, "variance": np.inf}, "infinity as variance"),
        (lambda y: {"mean": y, "variance": y[:3] ** 2}, "variance of shape (3,)"),
        (lambda y: {"mean": y, "lower": y, "upper": np.nan}, "NaN as upper"),
        (lambda y: {"mean": y, "select": y > 2}, "returned select and no selected"),
        (lambda y: simstudy.Estimate(y, Selection=y > 2), "returned Selection and no selected"),
        (lambda y: {"mean": y, "variance": 1, "lower_ci": y - 1, "upper_ci": y + 1}, "lower_ci and no lower"),
    ],
)
def test_limits_and_selections_that_make_no_sense_are_failures(answer, cause):
    assert cause in simstudy.run(*SMALL, "metrics=coverage,fdr", estimator=answer).failures["error"][0]


def test_each_replicate_is_measured_by_the_entries_that_it_gave():
    def moody(y):
        return [
            {"mean": y},
            {"mean": y, "variance": 4},
            {"mean": y, "variance": 4, "lower": y - 1, "upper": np.inf, "selected": 1 * (y > 1)},
            {"mean": y, "variance": -y * y},
        ][int(abs(y[-1]) * 1000) % 4]

    request = "p=20", "signal.R=4", "replicates=40"
    expected = {"coverage": [], "power": []}
    for index in range(40):
        replicate = simstudy.replicate(index, *request)
        y, errors = replicate.y, replicate.y - replicate.theta
        kind = int(abs(y[-1]) * 1000) % 4
        expected["coverage"].append([np.nan, np.mean(abs(errors) <= 2 * 1.959964), np.mean(errors <= 1), np.nan][kind])
        expected["power"].append([1, 1, np.mean(y[:10] > 1), np.nan][kind])
    study = simstudy.run(*request, "metrics=coverage,power", estimator=moody)
    for name, values in expected.items():
        assert_allclose(values_by_row(study, name)[0], values)
    assert 0 < study.rows[0]["failures"] == np.isnan(expected["power"]).sum()


@pytest.mark.parametrize("form", [dict, simstudy.Estimate])
@pytest.mark.parametrize("name", ["intercept", "intercept_"])
def test_an_intercept_counts_under_either_name(form, name):
    def least_squares(X, y):
        fit = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]
        return form(mean=fit[1:], **{name: fit[0]})

    request = "model=regression", "model.rows=30", "p=3", "signal.s=2", "loss=test_error", "replicates=5"
    assert_allclose(losses(*request, estimator=least_squares), losses(*request, estimator=LinearRegression))


def test_limits_for_the_coordinates_of_an_svd_are_not_replaced_in_silence():
    def narrow(y, noise_var):
        return {"mean": y, "variance": noise_var, "lower": y - 0.1, "upper": y + 0.1}

    request = "model=regression", "p=3", "signal.s=2", "replicates=3"
    assert "a parameter X" in simstudy.run(*request, "metrics=coverage", estimator=narrow).failures["error"][0]
    assert_allclose(losses(*request, "metrics=power", estimator=narrow), losses(*request, "estimator=mle"))


def test_benjamini_and_hochberg_have_their_exact_rate():
    def step_up(y, q=0.2):
        return {"mean": y, "selected": stats.false_discovery_control(2 * stats.norm.sf(np.abs(y))) <= q}

    rows = simstudy.run("p=20", "signal.s=0,5", "signal.R=9", "replicates=3000", "metrics=fdr", estimator=step_up).rows
    for row in rows:
        assert_agrees(row, 0.2 * (20 - row["signal.s"]) / 20, "fdr")


def test_a_threshold_has_its_exact_power_and_size():
    request = "p=10", "signal.amplitude=3", "estimator=hard_threshold", "estimator.threshold=2", "replicates=5000"
    null, mixed, full = simstudy.run(*request, "signal.s=0,4,10", "metrics=power,type1").rows
    assert_agrees(mixed, stats.norm.sf(-1) + stats.norm.cdf(-5), "power")
    assert_agrees(mixed, 2 * stats.norm.sf(2), "type1")
    assert (null["power"], full["type1"], null["failures"], full["failures"]) == (None, None, 0, 0)


def test_a_metric_may_say_that_it_does_not_apply():
    metrics = {
        "single": lambda y: y[0] if y[0] > 4 else None,
        "batch": simstudy.batched(lambda y: np.ma.masked_less_equal(y[:, 0], 4)),
        "always": lambda y: y[0],
    }
    study = simstudy.run(*SMALL, metrics=metrics)
    (first,), (row,) = values_by_row(study, "always"), study.rows
    assert row["single"] == row["batch"] == pytest.approx(first[first > 4].mean())
    assert study.failures.empty


def test_warnings_are_counted_and_are_no_failures():
    def fussy(y):
        if y[0] > 4:
            warnings.warn("did not converge", stacklevel=1)
        return y

    study = simstudy.run(*SMALL, estimator=[fussy, "mle"], metrics={"first": lambda y: y[0]})
    expected = int((values_by_row(study, "first")[0] > 4).sum())
    assert 0 < expected < 30
    assert (study.summary["warnings"].tolist(), study.failures.empty) == ([expected, 0], True)


REGRESSION = "model=regression", "model.rows=30", "p=6", "signal.s=2", "replicates=4", "metrics=fdr,power"


def test_a_pipeline_and_a_search_run_as_they_are():
    def by_hand(X, y):
        scaler = StandardScaler().fit(X)
        lasso = Lasso(0.5).fit(scaler.transform(X), y)
        slopes = lasso.coef_ / scaler.scale_
        return {"mean": slopes, "intercept_": lasso.intercept_ - scaler.mean_ @ slopes}

    pipeline = make_pipeline(StandardScaler(), Lasso(0.5))
    rules = {
        "pipeline": pipeline,
        "search": GridSearchCV(pipeline, {"lasso__alpha": [0.5, 1000]}, cv=2),
        "returned": lambda X, y: pipeline.fit(X, y),
    }
    table = simstudy.run(*REGRESSION, "loss=test_error", estimator=by_hand, estimators=rules).summary
    assert table["fdr"][0] < 0.5
    for name in ("risk", "fdr", "power"):
        assert_allclose(table[name], table[name][0])
    swept = losses(*REGRESSION, estimator=pipeline, estimator__lasso__alpha=1000)
    assert_allclose(swept, 32)


def test_a_models_own_intercept_is_the_truth_for_the_fitted_one():
    def raised(rng):
        X = rng.standard_normal((20, 2))
        return {"theta": np.ones(2), "X": X, "y": 5 + X.sum(axis=1) + rng.standard_normal(20), "intercept": 5.0}

    assert_agrees(only_row(model=raised, estimator=LinearRegression(), loss="prediction", replicates=400), 3 / 20)


def test_a_fit_that_is_not_linear_has_a_test_error_and_no_estimate():
    class Bent(LinearRegression):
        def predict(self, X):
            return np.abs(X[:, 0])

    request = *REGRESSION, "signal.s=1", "signal.amplitude=1", "replicates=40"
    # E(|x| − x)² = 2, and the noise adds 1.
    assert_agrees(only_row(*request, "loss=test_error", estimator=Bent()), 3)
    tree = only_row(*request, "loss=test_error", estimator=DecisionTreeRegressor(max_depth=1))
    assert (tree["failures"], tree["power"]) == (0, None)
    assert "loss=test_error" in simstudy.run(*REGRESSION, estimator=DecisionTreeRegressor()).failures["error"][0]


def test_a_classifier_in_a_pipeline_has_the_coefficients_of_its_log_odds():
    def logistic(rng):
        X, theta = 3 * rng.standard_normal((60, 2)), np.array([0.5, -0.5])
        return {"theta": theta, "X": X, "y": rng.binomial(1, stats.logistic.cdf(X @ theta))}

    def by_hand(X, y):
        return LogisticRegression().fit(StandardScaler().fit_transform(X), y).coef_[0] / X.std(axis=0)

    rules = {"pipeline": make_pipeline(StandardScaler(), LogisticRegression()), "by_hand": by_hand}
    assert_allclose(*values_by_row(simstudy.run(model=logistic, replicates=4, estimators=rules)))


def test_one_and_one_point_zero_stay_apart_for_scikit_learn():
    request = "model=regression", "p=4", "signal.s=2", "loss=test_error", "replicates=2"
    request += "estimator=sklearn.ensemble.RandomForestRegressor", "estimator.n_estimators=2"
    (count,), (share,) = (records_of(simstudy.run(*request, f"estimator.max_features={one}")) for one in ("1", "1.0"))
    assert "max_features=1" in count.label
    assert "max_features" not in share.label
    assert "estimator.max_features=1.0" in share.overrides()
    with pytest.raises(simstudy.InputError, match=r"both max_features=1 and max_features=1\.0"):
        simstudy.run(*request, "estimator.max_features=1,0.5,1.0")
