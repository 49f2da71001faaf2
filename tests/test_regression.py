from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import fft, linalg
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from simstudy.regression import SeriesRegressor, SpectralRegressor
from tests.helpers import falling

seeds = st.integers(0, 2**32)
BASES = ["cosine", "polynomial"]


def linear_data(seed, n, p, condition=10):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) @ (np.geomspace(1, 1 / condition, p)[:, None] * rng.standard_normal((p, p))) + 3
    return X, 5 + X @ rng.standard_normal(p) + 0.5 * rng.standard_normal(n)


def reference_weights(z, rss, df):
    trailing = max(0, int(np.ceil((len(z) + df) / 4)) - df)
    kept = len(z) - trailing
    fitted = falling(
        np.r_[z[:kept] ** 2, (rss + np.sum(z[kept:] ** 2)) / (df + trailing)], np.r_[np.ones(kept), df + trailing]
    )
    return np.r_[1 - fitted[-1] / fitted[:-1], np.zeros(trailing)], np.sqrt(fitted[-1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(SpectralRegressor())
    for basis in BASES:
        results = check_estimator(SeriesRegressor(basis), on_fail=None)
        assert sum(result["status"] == "passed" for result in results) >= 15
        for result in results:
            if result["status"] == "failed":
                error = result["exception"]
                assert "takes one predictor" in f"{error} {error.__cause__}", result["check_name"]


@given(seeds, st.sampled_from([(60, 5), (12, 10), (20, 19), (20, 50)]), st.sampled_from([10, 1e6]))
def test_spectral_against_the_plain_svd(seed, shape, condition):
    X, y = linear_data(seed, *shape, condition)
    left = linalg.svd(StandardScaler().fit_transform(X), full_matrices=False)[0][:, : min(shape[0] - 1, shape[1])]
    z = left.T @ (y - y.mean())
    weights, sigma = reference_weights(z, np.sum((y - y.mean() - left @ z) ** 2), len(y) - 1 - len(z))
    model = SpectralRegressor().fit(X, y)
    mean, sd = model.predict(X, return_std=True)
    assert_allclose(mean, y.mean() + left @ (weights * z), atol=1e-6)
    assert_allclose(mean, X @ model.coef_ + model.intercept_, atol=1e-6)
    assert_allclose(sd, sigma * np.sqrt(1 + 1 / len(y) + left**2 @ weights), rtol=1e-6)
    assert model.effective_df_ == pytest.approx(1 + weights.sum())


@given(seeds, st.sampled_from(["tall", "wide", "orthogonal"]))
def test_spectral_ignores_units_and_constant_columns(seed, kind):
    X, y = linear_data(seed, *{"tall": (50, 6), "wide": (15, 40), "orthogonal": (16, 13)}[kind])
    X = linalg.hadamard(16)[:, 1:14] * 1.0 if kind == "orthogonal" else X
    units = 10.0 ** np.random.default_rng(seed).uniform(-170, 170, X.shape[1])
    changed = np.c_[(X + 100) * units, np.full(len(X), 0.1), np.zeros(len(X))]
    model = SpectralRegressor().fit(changed, 1e-30 * y)
    assert_allclose(1e30 * model.predict(changed), SpectralRegressor().fit(X, y).predict(X), atol=1e-6)
    assert not model.coef_[-2:].any()


@pytest.mark.parametrize("condition", [10, 1e7])
def test_spectral_with_dependent_columns(condition):
    X, y = linear_data(0, 80, 5, condition)
    X = np.c_[X, X[:, 0], X[:, 1] + X[:, 2] + 1e4]
    model = SpectralRegressor().fit(X, y)
    assert model.rank_ == 5
    assert model.coef_[0] == pytest.approx(model.coef_[5], rel=1e-4)
    assert_allclose(SpectralRegressor().fit(np.ones((80, 2)), y).predict([[1, 2]]), y.mean())


def test_spectral_keeps_a_direction_that_the_gram_matrix_loses():
    x, tiny = np.random.default_rng(0).standard_normal((2, 200))
    X = np.c_[x, x + 1e-9 * tiny]
    assert_allclose(SpectralRegressor(sigma=1e-6).fit(X, tiny).predict(X), tiny, atol=1e-5)


def test_in_a_pipeline_and_close_to_ridge_on_real_data():
    X, y = load_diabetes(return_X_y=True)
    ours = cross_val_score(make_pipeline(StandardScaler(), SpectralRegressor()), X, y).mean()
    assert ours == pytest.approx(cross_val_score(RidgeCV(), X, y).mean(), abs=0.02)
    assert cross_val_score(make_pipeline(StandardScaler(), SeriesRegressor()), X[:, [2]], y).mean() > 0.28


def test_series_on_an_even_grid_is_the_shrunk_dct_or_better():
    x = np.arange(600.0)
    y = np.cos(np.pi * 400 * (x + 0.5) / 600) + 0.05 * np.random.default_rng(0).standard_normal(600)
    z = fft.dct(y, norm="ortho")
    weights, sigma = reference_weights(z[1:], 0, 0)
    model = SeriesRegressor().fit(x[:, None], y)
    mean, sd = model.predict(x[:, None], return_std=True, include_noise=False)
    assert model.axis_ == "rank"
    assert_allclose(mean, fft.idct(np.r_[1, weights] * z, norm="ortho"), atol=1e-10)
    assert_allclose(sd, sigma * np.sqrt(np.r_[1, weights] @ fft.dct(np.eye(600), norm="ortho", axis=0) ** 2))


def exact_rss(x, y, degree):
    """Gram-Schmidt in rational arithmetic."""
    x, residual = np.array([Fraction(each) for each in x]), np.array([Fraction(each) for each in y])
    done = []
    for power in range(degree + 1):
        column = x**power
        for earlier in done:
            column = column - earlier * (column @ earlier) / (earlier @ earlier)
        done.append(column)
        residual = residual - column * (residual @ column) / (column @ column)
    return float(residual @ residual)


@pytest.mark.parametrize(
    ("x", "degree"),
    [(np.linspace(-8.8, -3.1, 40).round(2), 10), (np.tile(np.arange(1, 16) * 1.5e5, 2), 2), (1.5 ** np.arange(25), 12)],
)
def test_least_squares_to_ten_digits(x, degree):
    y = np.tanh(x / np.abs(x).max()) + 1e-3 * np.random.default_rng(0).standard_normal(len(x))
    model = SeriesRegressor("polynomial", rule="none", degree=degree).fit(x[:, None], y)
    assert model.rss_ == pytest.approx(exact_rss(x, y, degree), rel=1e-10)
    assert np.sum((y - model.predict(x[:, None])) ** 2) == pytest.approx(model.rss_, rel=1e-10)


def test_between_well_spread_points_the_series_itself_is_used():
    x, new = np.linspace(2, 5, 30), np.linspace(2, 5, 77)
    model = SeriesRegressor("polynomial", rule="none", degree=3).fit(x[:, None], x**3)
    assert_allclose(model.predict(new[:, None]), new**3)


@given(seeds, st.sampled_from(BASES), st.sampled_from(["isotonic", "deaton"]))
def test_series_ignores_row_order_and_units(seed, basis, rule):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 40, 70) / 4
    y, order, new = np.sin(x) + 0.3 * rng.standard_normal(70), rng.permutation(70), rng.uniform(-1, 11, (20, 1))
    plain = SeriesRegressor(basis, rule=rule).fit(x[:, None], y).predict(new, return_std=True)
    moved = SeriesRegressor(basis, rule=rule).fit(1e-40 * (x[order, None] + 1000), -1e90 * y[order])
    assert_allclose(
        np.array(moved.predict(1e-40 * (new + 1000), return_std=True)) / [[-1e90], [1e90]], plain, atol=1e-6
    )


@given(
    seeds,
    st.sampled_from(BASES),
    st.sampled_from(["isotonic", "deaton"]),
    st.sampled_from(["skewed", "gappy"]),
    st.integers(20, 400),
)
def test_predictions_between_points_are_safe(seed, basis, rule, kind, n):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, n) if kind == "skewed" else rng.choice([0, 10, 11, 50], n) + rng.random(n)
    y = np.sin(np.log(x + 0.1)) + 0.3 * rng.standard_normal(n)
    new = np.r_[np.linspace(-5, 2 * x.max(), 500), x * (1 + 1e-9), np.quantile(x, np.linspace(0, 1, 500))]
    mean, sd = SeriesRegressor(basis, rule=rule).fit(x[:, None], y).predict(new[:, None], return_std=True)
    assert np.abs(mean).max() < np.abs(y).max() + 2
    assert np.all(sd < 3)


def test_each_axis_wins_where_it_should():
    rng = np.random.default_rng(0)
    holes, skewed = np.sort(rng.choice(np.linspace(0, 1, 900), 600, replace=False)), rng.lognormal(0, 2, 600)
    for x, truth, axis in ((holes, np.cos(70 * np.pi * holes), "x"), (skewed, np.sin(3 * np.log(skewed)), "rank")):
        model = SeriesRegressor().fit(x[::2, None], truth[::2] + 0.1 * rng.standard_normal(300))
        assert model.axis_ == axis
        assert np.median(np.abs(model.predict(x[1::2, None]) - truth[1::2])) < 0.06


@pytest.mark.parametrize(
    "model", [SpectralRegressor(), SeriesRegressor(), SeriesRegressor("polynomial", rule="deaton")]
)
def test_prediction_intervals_cover(model):
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.uniform(size=(600, 1))
        y = 3 * x[:, 0] + rng.standard_normal(600)
        mean, sd = model.fit(x[:300], y[:300]).predict(x[300:], return_std=True)
        hits.append(np.mean(np.abs(y[300:] - mean) < 1.96 * sd))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("model", [SpectralRegressor(), SeriesRegressor(), SeriesRegressor(rule="deaton")])
@pytest.mark.parametrize(
    ("x", "y"), [([1, 1, 1, 1], [1, 2, 3, 2]), ([1, 2, 3], [2, 2, 2]), ([1, 1, 2, 2], [1, 3, 3, 1])]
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


@pytest.mark.parametrize("basis", BASES)
def test_a_precise_trend_survives_any_held_out_point(basis):
    x = np.tile(np.arange(20.0), 2)
    y = x + x**2 / 2000 + 1e-3 * np.random.default_rng(0).standard_normal(40)
    for held_out in range(20):
        model = SeriesRegressor(basis).fit(x[x != held_out, None], y[x != held_out])
        assert model.predict([[held_out]]) == pytest.approx(y[held_out], abs=0.01)
    assert model.predict([[1e300]]) == model.predict([[30]])
