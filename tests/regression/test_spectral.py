import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from simstudy.regression import SpectralRegressor
from tests.helpers import falling
from tests.regression.samples import RULES, covered, few, linear_data, seeds


@few
@given(seeds, st.sampled_from([(60, 5), (12, 10), (20, 19), (20, 50)]), st.sampled_from([10, 1e6]))
def test_the_papers_rule_against_the_plain_svd(seed, shape, condition):
    X, y = linear_data(seed, *shape, condition)
    left = linalg.svd(StandardScaler().fit_transform(X), full_matrices=False)[0][:, : min(shape[0] - 1, shape[1])]
    z = left.T @ (y - y.mean())
    weights = np.maximum(1 - 0.25 / falling(z**2), 0)
    model = SpectralRegressor(rule="isotonic", sigma=0.5).fit(X, y)
    mean, sd = model.predict(X, return_std=True)
    assert_allclose(mean, y.mean() + left @ (weights * z), atol=1e-6)
    assert_allclose(mean, X @ model.coef_ + model.intercept_, atol=1e-6)
    assert_allclose(sd, 0.5 * np.sqrt(1 + 1 / len(y) + left**2 @ weights), rtol=1e-6)
    assert model.effective_df_ == pytest.approx(1 + weights.sum())


@few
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


def test_repeated_rows_of_a_wide_design():
    X, y = linear_data(0, 25, 60, 1e6)
    once, twice = SpectralRegressor().fit(X, y), SpectralRegressor().fit(np.r_[X, X], np.r_[y, y])
    assert_allclose(twice.predict(X + 1, return_std=True), once.predict(X + 1, return_std=True), rtol=1e-4)


@pytest.mark.parametrize("kind", ["nearly equal y", "rounded X"])
def test_near_copies_in_a_wide_design(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 120)) / np.arange(1, 121)
    y = X @ rng.standard_normal(120) + 0.3 * rng.standard_normal(50)
    again = (X.round(3), y) if kind == "rounded X" else (X, y + 0.01 * rng.standard_normal(50))
    once = SpectralRegressor(standardize=False).fit(X, y)
    twice = SpectralRegressor(standardize=False).fit(np.r_[X, again[0]], np.r_[y, again[1]])
    assert twice.sigma_ == pytest.approx(once.sigma_, rel=0.1)
    assert_allclose(twice.predict(X), once.predict(X), atol=0.05)


@pytest.mark.parametrize("n", [42, 45, 54])
@pytest.mark.parametrize("rule", RULES)
def test_a_near_square_design(n, rule):
    rng = np.random.default_rng(n)
    X, beta = rng.standard_normal((n, 40)), rng.standard_normal(40)
    assert_allclose(SpectralRegressor(rule=rule).fit(X, X @ beta).coef_, beta, atol=1e-9)
    responses = X @ beta + 0.1 * rng.standard_normal((20, n))
    models = SpectralRegressor(rule=rule), RidgeCV()
    ours, ridge = (np.linalg.norm([model.fit(X, y).coef_ - beta for y in responses]) for model in models)
    assert ours < (1.15 if rule == "bayes" else 1.5) * ridge


@pytest.mark.parametrize(("n", "beta", "least"), [(30, None, 0.9), (100, [0.3, 0, 0, 0, 0], 0.85)])
def test_linear_intervals_cover(n, beta, least):
    rng, results = np.random.default_rng(0), []
    for _ in range(150):
        truth = rng.standard_normal(90) if beta is None else np.array(beta)
        X = rng.standard_normal((n + 50, len(truth)))
        model = SpectralRegressor().fit(X[:n], X[:n] @ truth + rng.standard_normal(n))
        hits = abs(model.coef_ - truth) < 1.96 * model.coef_std_
        results.append([*np.mean(covered(model, X[n:], X[n:] @ truth, 1), axis=1), hits[truth != 0].mean()])
    new, function, coefficients = np.mean(results, axis=0)
    assert 0.92 < new < 0.98
    assert function > 0.9
    assert coefficients > least


def test_intervals_cover_with_no_residual_to_show_the_noise():
    rng, chances = np.random.default_rng(0), []
    for X in rng.standard_normal((200, 60, 10)):
        truth = X @ rng.standard_normal(10)
        model = SpectralRegressor().fit(X[:10], rng.normal(truth[:10]))
        chances.append(covered(model, X[10:], truth[10:], 1)[0])
    assert 0.92 < np.mean(chances) < 0.98


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_single_precision_rounding_is_not_a_predictor(kind):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 200).astype(np.float32)
    X = np.c_[shares, shares.sum(axis=1), 5e6 + rng.integers(2, size=200)].astype(np.float32).astype(kind)
    model = SpectralRegressor().fit(X, shares[:, 0] + (X[:, 4] > 5e6) + 0.01 * rng.standard_normal(200))
    assert np.ptp(X[:, 3]) > 0
    assert model.rank_ == 3
    assert_allclose(model.coef_[3:], [0, 1], atol=0.01)


def test_an_interaction_is_no_shared_error():
    X = np.repeat([[-1, -1], [-1, 1], [1, -1], [1, 1.0]], 10, axis=0)
    y = np.random.default_rng(0).normal(X @ [3, 2] + 1.5 * X.prod(axis=1), 0.2)
    ours, least_squares = SpectralRegressor().fit(X, y), SpectralRegressor(rule="none").fit(X, y)
    assert_allclose([ours.coef_, ours.coef_std_], [least_squares.coef_, least_squares.coef_std_], rtol=0.05)
