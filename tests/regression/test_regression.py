import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from simstudy.regression import SeriesRegressor, SpectralRegressor, ties
from tests.regression.samples import BASES, RULES, few, seeds, wave


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(SpectralRegressor())
    for basis in BASES[:2]:
        results = check_estimator(SeriesRegressor(basis), on_fail=None)
        assert sum(result["status"] == "passed" for result in results) >= 15
        for result in results:
            if result["status"] == "failed":
                error = result["exception"]
                assert "takes one predictor" in f"{error} {error.__context__}", result["check_name"]


@pytest.mark.parametrize("model", [SpectralRegressor(rule="none"), SeriesRegressor(rule="none", degree=1)])
def test_weighted_least_squares_gives_students_intervals(model):
    rng = np.random.default_rng(0)
    x, y, weights = rng.random(9), rng.standard_normal(9), np.r_[0, rng.uniform(1, 30, 8)]
    design, new = np.c_[np.ones(9), x], np.array([[1, 0.3], [1, 4]])
    inverse = np.linalg.inv(design.T * weights @ design)
    beta = inverse @ (design.T @ (weights * y))
    sigma = np.sqrt(weights @ (y - design @ beta) ** 2 / 6)
    mean, sd = model.fit(x[:, None], y, weights).predict(new[:, 1:], return_std=True, sample_weight=[2, 7])
    assert model.sigma_ == pytest.approx(sigma)
    assert_allclose(mean, new @ beta)
    half_width = stats.t.ppf(0.975, 6) * sigma * np.sqrt(np.diag(new @ inverse @ new.T) + 1 / np.array([2, 7]))
    assert_allclose(stats.norm.ppf(0.975) * sd, half_width)


def test_in_a_pipeline_and_close_to_ridge_on_real_data():
    X, y = load_diabetes(return_X_y=True)
    ours = cross_val_score(make_pipeline(StandardScaler(), SpectralRegressor()), X, y).mean()
    assert ours == pytest.approx(cross_val_score(RidgeCV(), X, y).mean(), abs=0.02)
    assert cross_val_score(make_pipeline(StandardScaler(), SeriesRegressor()), X[:, [2]], y).mean() > 0.28


@few
@given(seeds, st.sampled_from(BASES), st.sampled_from(RULES))
def test_series_ignores_row_order_and_units(seed, basis, rule):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 40, 70) / 4
    y, order, new = np.sin(x) + 0.3 * rng.standard_normal(70), rng.permutation(70), rng.uniform(-1, 11, (20, 1))
    plain = SeriesRegressor(basis, rule=rule).fit(x[:, None], y).predict(new, return_std=True)
    moved = SeriesRegressor(basis, rule=rule).fit(1e-40 * (x[order, None] + 1000), -1e90 * y[order])
    assert_allclose(
        np.array(moved.predict(1e-40 * (new + 1000), return_std=True)) / [[-1e90], [1e90]], plain, atol=1e-6
    )


@few
@given(
    seeds, st.sampled_from(BASES), st.sampled_from(RULES), st.sampled_from(["skewed", "gappy"]), st.integers(20, 200)
)
def test_predictions_between_points_are_safe(seed, basis, rule, kind, n):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, n) if kind == "skewed" else rng.choice([0, 10, 11, 50], n) + rng.random(n)
    y = np.sin(np.log(x + 0.1)) + 0.3 * rng.standard_normal(n)
    new = np.r_[x * (1 + 1e-9), np.quantile(x, np.linspace(0.05, 0.9, 500))]
    mean, sd = SeriesRegressor(basis, rule=rule).fit(x[:, None], y).predict(new[:, None], return_std=True)
    assert np.all(np.abs(mean) < np.abs(y).max() + 3 * sd)
    assert np.median(sd) < 1


@pytest.mark.parametrize(("basis", "rule"), [("spline", "bayes"), ("cosine", "isotonic"), ("polynomial", "deaton")])
@pytest.mark.parametrize("kind", ["twice", "some twice", "resampled", "nearly equal y", "nearly equal x and y"])
def test_repeated_rows_leave_the_curve_and_sigma(basis, rule, kind):
    (X, y), rng = wave(1), np.random.default_rng(2)
    rows = rng.integers(100, size=100) if kind == "resampled" else np.arange(120 if "some" in kind else 200) % 100
    jitter = rng.standard_normal((2, len(rows))) * [[1e-7 * ("x" in kind)], [0.02 * ("nearly" in kind)]]
    model = SeriesRegressor(basis, rule=rule).fit(X[rows] + jitter[0][:, None], y[rows] + jitter[1])
    assert model.sigma_ == pytest.approx(0.3, rel=0.25)
    assert np.std(model.predict(X) - np.sin(6 * X[:, 0])) < 0.17


@pytest.mark.parametrize("kind", ["counts", "mostly zero", "rounded, with copies"])
def test_equal_rows_count_as_copies_only_beyond_chance(kind):
    rng = np.random.default_rng(0)
    x = rng.integers(100 if "copies" in kind else 8, size=(200, 1))
    y = {
        "counts": rng.poisson(4, 200),
        "mostly zero": rng.exponential(size=200) * (rng.random(200) < 0.3),
        "rounded, with copies": rng.standard_normal(200).round(2),
    }[kind]
    rows = np.arange(400 if "copies" in kind else 200) % 200
    model = SeriesRegressor(heteroscedastic=False).fit(x[rows], y[rows])
    assert model.sigma_ == pytest.approx(y.std(), rel=0.05)
    assert model.coef_std_[0] == pytest.approx(y.std(), rel=0.1)


@pytest.mark.parametrize("digits", [2, 3])
def test_copies_whose_x_was_rounded(digits):
    X, y = wave(0)
    model = SeriesRegressor().fit(np.r_[X, X.round(digits)], np.r_[y, y])
    assert model.sigma_ == pytest.approx(SeriesRegressor().fit(X, y).sigma_, rel=0.05)


@few
@given(seeds, st.sampled_from([0, 0.02, 0.3, 3]), st.sampled_from([0.1, 1, 3]), st.integers(1, 3))
def test_rows_that_only_share_a_rounded_y_keep_their_x(seed, noise, skew, digits):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, skew, (300, 1))
    assert ties.with_copies_aligned(X, rng.normal(np.log(X[:, 0]), noise).round(digits)) is X


@pytest.mark.parametrize("regressor", [SeriesRegressor, SpectralRegressor])
def test_a_tiny_weight_is_as_good_as_none(regressor):
    rng = np.random.default_rng(0)
    X, used = rng.random((100, 1)), rng.random(100) < 0.3
    y = rng.normal(3 * X[:, 0], 0.3)
    tiny, none = (regressor().fit(X, y, pd.Series(used + each)) for each in (1e-8, 0))
    assert tiny.sigma_ == pytest.approx(none.sigma_)
    assert_allclose(tiny.predict(X, return_std=True), none.predict(X, return_std=True), rtol=1e-5)


@pytest.mark.parametrize("model", [SpectralRegressor(sigma=1e-9), SeriesRegressor("cosine", sigma=1e-9)])
def test_a_far_too_small_sigma_keeps_each_term_once(model):
    for seed in range(5):
        assert_allclose(model.fit(*wave(seed, 40)).weights_, 1)


@pytest.mark.parametrize("basis", BASES)
def test_intervals_widen_away_from_the_data(basis):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 50), rng.uniform(7, 10, 50)]
    model = SeriesRegressor(basis).fit(x[:, None], 2 * x + 0.5 * rng.standard_normal(100))
    mean, sd = model.predict([[1.5], [5], [30]], return_std=True, include_noise=False)
    assert np.all(abs(mean - [3, 10, 60]) < 2.5 * sd)
    assert sd[0] < sd[1] < sd[2]
    assert basis != "spline" or mean[2] == pytest.approx(60, abs=2)


@pytest.mark.parametrize("model", [SpectralRegressor(), SeriesRegressor()])
def test_dates_are_days_and_none_may_be_missing(model):
    days = np.arange(20000, 20030)
    dates, y = days.astype("datetime64[D]"), np.sqrt(days - 19990) + np.sin(days)
    expected = model.fit(days[:, None], y).predict(days[:, None])
    assert_allclose(model.fit(dates[:, None], y).predict(dates[:, None].astype("datetime64[ns]")), expected)
    frame = pd.DataFrame({"day": pd.to_datetime(dates).tz_localize("UTC").tz_convert("Asia/Tokyo")})
    assert_allclose(model.fit(frame, y).predict(frame), expected)
    for X in (dates.astype(object)[:, None], frame.astype(object), pd.DataFrame({"day": dates.astype(object)})):
        assert_allclose(model.fit(X, y).predict(X), expected)
    dates[3] = frame.loc[3, "day"] = None
    for X in (
        dates[:, None],
        dates.astype(object)[:, None],
        frame,
        dates[:, None] - dates[0],
        [[each] for each in dates],
    ):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[each, 1.0] for each in dates.astype("datetime64[ns]")], y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(days[:, None], dates)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, 1, -1, 1], "negative at index 2"), ([1, 1, np.nan, 1], "NaN"), ([1, 1], "4 rows"), ([1, 0, 0, 1], "are 2")],
)
def test_bad_weights(weights, cause):
    with pytest.raises(ValueError, match=cause):
        SeriesRegressor().fit(np.c_[range(4)], range(4), weights)


@pytest.mark.parametrize("model", [SpectralRegressor(), SeriesRegressor(), SeriesRegressor("cosine", rule="deaton")])
@pytest.mark.parametrize(
    ("x", "y"),
    [([1, 1, 1, 1], [1, 2, 3, 2]), ([1, 2, 3], [2, 2, 2]), (range(20), [2] * 20), ([1, 1, 2, 2], [1, 3, 3, 1])],
)
def test_degenerate_data(model, x, y):
    mean, sd = model.fit(np.c_[x], y).predict([[1.5]], return_std=True)
    assert mean == pytest.approx(2)
    assert np.isfinite(sd).all()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SeriesRegressor("fourier"), "cosine or polynomial"),
        (SeriesRegressor(rule="none"), "needs a degree"),
        (SeriesRegressor(degree=9), "at most 4"),
        (SpectralRegressor(sigma=-1), "sigma=-1"),
    ],
)
def test_bad_parameters(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(np.c_[range(5)], range(5))


@pytest.mark.parametrize("basis", ["spline", "polynomial"])
def test_a_precise_trend_survives_any_held_out_point(basis):
    x = np.tile(np.arange(20.0), 2)
    y = x + x**2 / 2000 + 1e-3 * np.random.default_rng(0).standard_normal(40)
    for held_out in range(20):
        model = SeriesRegressor(basis).fit(x[x != held_out, None], y[x != held_out])
        assert model.predict([[held_out]]) == pytest.approx(y[held_out], abs=0.01)
    assert np.isfinite(model.predict([[1e300]], return_std=True)).all()


@pytest.mark.parametrize("regressor", [SeriesRegressor, SpectralRegressor])
def test_copies_of_two_rows_are_refused(regressor):
    with pytest.raises(ValueError, match="3 different rows"):
        regressor().fit([[0.0], [1.0]] * 2, [0.3, 2.0] * 2)


@pytest.mark.parametrize("regressor, columns", [(SeriesRegressor, 1), (SpectralRegressor, 4)])
def test_a_prediction_does_not_depend_on_the_rows_beside_it(regressor, columns):
    rng = np.random.default_rng(8)
    X, new = rng.random((200, columns)), rng.uniform(-0.2, 1.2, (20_001, columns))
    model = regressor().fit(X, np.sin(6 * X[:, 0]) + 0.2 * rng.standard_normal(200))
    weights, some = rng.uniform(0.5, 2, len(new)), np.r_[rng.choice(len(new), 50), -1]
    together = np.array(model.predict(new, return_std=True, sample_weight=weights))
    assert_allclose(together[:, some], model.predict(new[some], return_std=True, sample_weight=weights[some]))
