import itertools
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.interpolate import make_smoothing_spline
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import PoissonRegressor, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from simstudy.regression import SeriesRegressor, SpectralRegressor, seasons, ties
from simstudy.regression import posterior as core
from simstudy.regression.differences import squared_differences
from simstudy.regression.knots import with_fine_features
from simstudy.regression.spline import SMOOTH, Splines
from simstudy.regression.waves import lasting, waves
from tests.helpers import falling

seeds = st.integers(0, 2**32)
BASES = ["spline", "cosine", "polynomial"]
RULES = ["bayes", "isotonic", "deaton"]
few = settings(max_examples=20)


def linear_data(seed, n, p, condition=10):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) @ (np.geomspace(1, 1 / condition, p)[:, None] * rng.standard_normal((p, p))) + 3
    return X, 5 + X @ rng.standard_normal(p) + 0.5 * rng.standard_normal(n)


def wave(seed, n=100, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x[:, None], np.sin(6 * x) + noise * rng.standard_normal(n)


def covered(model, X, truth, noise, **options):
    """The exact chance that the intervals hold a new observation, and whether they hold the function."""
    mean, sd = model.predict(X, return_std=True, **options)
    own = model.predict(X, return_std=True, include_noise=False)[1]
    chance = stats.norm.cdf(mean + 1.96 * sd, truth, noise) - stats.norm.cdf(mean - 1.96 * sd, truth, noise)
    return chance, abs(mean - truth) < 1.96 * own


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


def test_the_power_law_against_quadrature_over_sigma():
    data = core.Canonical(np.array([4.0, -2.5, 0.3, 1.0]), np.array([3, 2, 1, 0.2]), 40.0, 45)
    prior = SMOOTH._replace(shares=(1,))
    log_ratios, log_mass = core._profiles(data.d, prior, 12, 0.5)
    ratios, (log_variances, step) = np.exp(log_ratios), np.linspace(-3, 3, 301, retstep=True)
    variances = np.exp(log_variances)[:, None]
    joint = stats.norm.pdf(data.z, 0, np.sqrt(variances[..., None] * (1 + ratios))).prod(axis=2) * np.exp(log_mass)
    joint *= step * (2 * np.pi) ** 2 * variances**-22.5 * np.exp(-20 / variances)
    chance, kept = joint / joint.sum(), ratios / (1 + ratios)
    weights = chance.sum(axis=0) @ kept
    moves = (kept - weights) * data.z
    covariance = np.diag((variances * chance).sum(axis=0) @ kept) + moves.T * chance.sum(axis=0) @ moves
    fit = core.posterior(data, prior)
    assert fit.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-3)
    assert_allclose(fit.weights, weights, atol=1e-4)
    assert_allclose(np.diag(fit.variance) + fit.shared.T @ fit.shared, covariance, rtol=0.01, atol=1e-5)


def test_the_heavy_tailed_prior_against_enumeration():
    data = core.Canonical(np.array([0.5, 5.0, -1.0]), np.array([2, 1.5, 1]), 0.0, 0)
    levels = np.arange(-12, 7)
    combinations = np.array(list(itertools.product(range(len(levels)), repeat=3)))
    ratios, edges = np.r_[0, np.exp(levels[1:])][combinations], np.r_[-np.inf, levels[1:] - 0.5, np.inf]
    joint = 0
    for centres, log_mass in zip(*core._profiles(data.d, SMOOTH._replace(powers={2: 1}), 7, 1)):
        centres = np.minimum(np.rint(centres), 6)
        local = expit(edges[combinations + 1] - centres) - expit(edges[combinations] - centres)
        joint += np.exp(log_mass) * np.prod(local * stats.norm.pdf(data.z, 0, np.sqrt(1 + ratios)), axis=1)
    log_evidence, weights, _ = core._heavy(data, data.z[None] ** 2, SMOOTH, 7)
    assert log_evidence[0] == pytest.approx(np.log(joint.sum() * (2 * np.pi) ** 1.5))
    assert_allclose(weights[0], joint @ (ratios / (1 + ratios)) / joint.sum())


@pytest.mark.parametrize("shares", [(1,), (1e-300, 1), (1e-300, 1e-300, 1)])
def test_each_prior_finds_sigma_without_residuals(shares):
    d = np.arange(1.0, 301) ** -2
    z = np.random.default_rng(0).standard_normal(300) * np.sqrt(1e6 * d**2 + 1) * 1e-3
    assert core.posterior(core.Canonical(z, d, 0.0, 0), SMOOTH._replace(shares=shares)).sigma == pytest.approx(
        1e-3, 0.15
    )


def test_the_spline_basis_diagonalises_scipys_smoothing_spline():
    rng = np.random.default_rng(0)
    x, y, weights = np.r_[0, np.sort(rng.random(30)), 1], rng.standard_normal(32), rng.uniform(0.2, 5, 32)
    basis, new = Splines(x, y, weights, x), np.linspace(0, 1, 200)
    kept = np.r_[1, 1, basis.d**2 / (basis.d**2 + 1e-4)]
    curve = basis.curve(core.Posterior.plug_in(kept, 1.0, 1.0))
    assert_allclose(curve.mean(new), make_smoothing_spline(x, y, weights, lam=1e-4)(new), atol=1e-8)
    leverages = [make_smoothing_spline(x, unit, weights, lam=1e-4)(at) for at, unit in zip(x, np.eye(32))]
    assert_allclose(curve.variance(x) * weights, leverages, rtol=1e-6)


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


def test_in_a_pipeline_and_close_to_ridge_on_real_data():
    X, y = load_diabetes(return_X_y=True)
    ours = cross_val_score(make_pipeline(StandardScaler(), SpectralRegressor()), X, y).mean()
    assert ours == pytest.approx(cross_val_score(RidgeCV(), X, y).mean(), abs=0.02)
    assert cross_val_score(make_pipeline(StandardScaler(), SeriesRegressor()), X[:, [2]], y).mean() > 0.28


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


def test_each_axis_wins_where_it_should():
    rng = np.random.default_rng(0)
    holes, skewed = np.sort(rng.choice(np.linspace(0, 1, 900), 600, replace=False)), rng.lognormal(0, 2, 600)
    for x, truth, axis in ((holes, np.cos(50 * np.pi * holes), "x"), (skewed, np.sin(3 * np.log(skewed)), "rank")):
        model = SeriesRegressor("cosine").fit(x[::2, None], truth[::2] + 0.1 * rng.standard_normal(300))
        assert model.axis_ == axis
        assert np.median(np.abs(model.predict(x[1::2, None]) - truth[1::2])) < 0.06


@pytest.mark.parametrize(("basis", "rule"), [("spline", "bayes"), ("cosine", "isotonic"), ("polynomial", "deaton")])
@pytest.mark.parametrize("kind", ["twice", "some twice", "resampled", "nearly equal y", "nearly equal x and y"])
def test_repeated_rows_leave_the_curve_and_sigma(basis, rule, kind):
    (X, y), rng = wave(1), np.random.default_rng(2)
    rows = rng.integers(100, size=100) if kind == "resampled" else np.arange(120 if "some" in kind else 200) % 100
    jitter = rng.standard_normal((2, len(rows))) * [[1e-7 * ("x" in kind)], [0.02 * ("nearly" in kind)]]
    model = SeriesRegressor(basis, rule=rule).fit(X[rows] + jitter[0][:, None], y[rows] + jitter[1])
    assert model.sigma_ == pytest.approx(0.3, rel=0.25)
    assert np.std(model.predict(X) - np.sin(6 * X[:, 0])) < 0.17


def test_chance_neighbours_do_not_hide_ties_that_share_their_errors():
    for seed in range(12):
        X, y = wave(seed, 30)
        repeated = np.r_[y, y] + 0.02 * np.random.default_rng(seed).standard_normal(60)
        once, twice = SeriesRegressor().fit(X, y), SeriesRegressor().fit(np.r_[X, X], repeated)
        assert twice.sigma_ == pytest.approx(once.sigma_, rel=0.2)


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
    assert model.coef_std_[0] * (200 / len(rows)) ** 0.5 == pytest.approx(y.std(), rel=0.1)


def test_repeated_rows_of_a_wide_design():
    X, y = linear_data(0, 25, 60, 1e6)
    once, twice = SpectralRegressor().fit(X, y), SpectralRegressor().fit(np.r_[X, X], np.r_[y, y])
    assert_allclose(twice.predict(X + 1, return_std=True), once.predict(X + 1, return_std=True), rtol=1e-4)


@pytest.mark.parametrize("levels", [[0, 3, 1, 4, 4, 0], 5.0 * (np.arange(80) % 23 == 7)])
def test_true_replicates_are_believed(levels):
    x, truth = np.repeat(np.arange(len(levels)), 8)[:, None], np.repeat(levels, 8)
    model = SeriesRegressor().fit(x, truth + 0.1 * np.random.default_rng(0).standard_normal(len(x)))
    assert model.sigma_ == pytest.approx(0.1, rel=0.25)
    assert_allclose(model.predict(x), truth, atol=0.15)


@pytest.mark.parametrize("kind", ["pairs", "cluster", "outlier", "lognormal"])
def test_x_on_very_unequal_scales(kind):
    rng = np.random.default_rng(0)
    u = rng.random(150)
    x = {
        "pairs": np.tile(u[:75], 2) + 1e-13 * u,
        "cluster": np.where(u < 0.4, 1e-10 * u, u),
        "outlier": np.r_[1e9, u[1:]],
        "lognormal": rng.lognormal(0, 2, 150),
    }[kind]
    truth = np.sin(np.log(x) if kind == "lognormal" else 6 * x)
    model = SeriesRegressor().fit(x[:, None], truth + 0.1 * rng.standard_normal(150))
    assert np.std(model.predict(x[:, None]) - truth) < 0.05


def test_a_narrow_bump_leaves_the_rest_smooth():
    x = np.linspace(0, 1, 200)
    truth = np.exp(-2000 * (x - 0.2) ** 2)
    y = truth + 0.05 * np.random.default_rng(0).standard_normal(200)
    best = min(np.std(make_smoothing_spline(x, y, lam=lam)(x) - truth) for lam in np.geomspace(1e-8, 1e-4, 9))
    assert np.std(SeriesRegressor().fit(x[:, None], y).predict(x[:, None]) - truth) < 0.75 * best


@pytest.mark.parametrize("kind", ["0 or 1", "rare counts"])
def test_runs_of_equal_responses_are_not_free_of_noise(kind):
    rng, hits = np.random.default_rng(0), []
    for x in rng.random((10, 150)):
        truth = expit(15 * (x - 0.5)) if kind == "0 or 1" else np.exp(8 * x - 8)
        model = SeriesRegressor().fit(x[:, None], rng.binomial(1, truth) if kind == "0 or 1" else rng.poisson(truth))
        assert model.effective_df_ < 15
        assert np.std(model.predict(x[:, None]) - truth) < 0.7 * truth.std() + 0.1
        hits.append(covered(model, x[:, None], truth, 1)[1])
    assert np.mean(hits) > 0.85


def test_an_outlier_beside_another_row_does_not_throw_the_curve():
    for seed in range(30):
        X, y = wave(seed, 15)
        y[3] += 10
        assert np.abs(SeriesRegressor().fit(X, y).predict(np.linspace(X.min(0), X.max(0), 200))).max() < 16


@pytest.mark.parametrize("model", [SpectralRegressor(sigma=1e-9), SeriesRegressor(sigma=1e-9)])
def test_a_far_too_small_sigma_keeps_each_term_once(model):
    for seed in range(5):
        assert_allclose(model.fit(*wave(seed, 40)).weights_, 1)


@pytest.mark.parametrize(("levels", "even"), [(12, False), (20, True)])
def test_ties_at_few_x_do_not_collapse_sigma(levels, even):
    rng, results = np.random.default_rng(0), []
    for _ in range(30):
        X = np.tile(np.linspace(0, 1, levels) if even else rng.random(levels), 2)[:, None]
        truth, scatter, shared = np.sin(6 * X[:, 0]), rng.normal(0, 0.02, len(X)), rng.normal(0, 0.3, levels)
        y, new = truth + np.tile(shared, 2) + scatter, rng.uniform(X.min(), X.max(), 50)
        model, once = SeriesRegressor().fit(X, y), SeriesRegressor().fit(X[:levels], y[:levels])
        coverage = covered(model, new[:, None], np.sin(6 * new), 0.3)[0].mean()
        precise = SeriesRegressor().fit(X, truth + scatter)
        results.append([model.sigma_ < once.sigma_ / 2, coverage, precise.sigma_ > 0.04])
    collapsed, coverage, doubted = np.mean(results, axis=0)
    assert collapsed < 0.1  # Some sets of means look just like a precise curve.
    assert coverage > 0.9
    assert not doubted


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


@pytest.mark.parametrize("size", [4, 15])
def test_a_lone_outlier_is_noise_and_no_peak(size):
    errors = []
    for seed in range(8):
        X, y = wave(seed, 80)
        y[np.argsort(X[:, 0])[5 + 9 * seed]] += size
        model, truth = SeriesRegressor().fit(X, y), np.sin(6 * X[:, 0])
        assert model.sigma_ == pytest.approx(np.std(y - truth), rel=0.15)
        errors.append(model.predict(X) - truth - np.mean(y - truth))
    assert np.std(errors) < 0.1


@few
@given(seeds)
def test_the_waves_are_cosines_and_sines(seed):
    rng = np.random.default_rng(seed)
    x, cycles = rng.uniform(-3, 3, 50), rng.uniform(0, 100, 2)
    phase = 2 * np.pi * np.outer(x - 0.5, cycles)
    columns = np.stack([np.cos(phase), np.sin(phase)], axis=2)
    expected = np.concatenate([columns, columns * (x - 0.5)[:, None, None]], axis=2)
    assert_allclose(waves(x, lasting(cycles)), expected.reshape(50, 8), atol=1e-11)
    assert_allclose(
        waves(x, lasting(cycles, 0, 1)), expected.reshape(50, 8) * (abs(x - 0.5) < 0.5)[:, None], atol=1e-11
    )


def test_the_seasons_against_a_gaussian_process():
    rng = np.random.default_rng(0)
    x, weights, cycles = np.r_[0, np.sort(rng.random(38)), 1], rng.uniform(0.5, 2, 40), lasting([5.0, 9.5])
    splines = Splines(x, y := np.sin(10 * np.pi * x) + rng.normal(x * x, 0.1), weights, x)
    ratios = np.r_[1e8, 1e8, 300 * splines.d**2]
    kept, terms, columns = ratios / (1 + ratios), splines.terms(x, 40), waves(x, cycles)
    fit = seasons.WaveDesign(splines, cycles).given(kept, 0.01)
    trend = splines.but(y=y - columns @ fit.beta)
    curve = fit.added_to(trend.curve(core.Posterior.plug_in(kept, 0.01, 0.1)), trend, kept)
    prior = 0.01 * terms * ratios @ terms.T + columns * fit.prior_var @ columns.T
    gain = np.linalg.solve(prior + np.diag(0.01 / weights), prior).T
    assert_allclose(curve.mean(x), gain @ y, atol=1e-5)
    assert_allclose(curve.variance(x), np.diag(gain) * 0.01 / weights, rtol=1e-4)


@pytest.mark.parametrize("design", ["monthly", "haphazard", "with a gap", "many"])
def test_a_season_is_found_and_continued(design):
    rng = np.random.default_rng(0)
    x = {
        "monthly": np.arange(120) / 12,
        "haphazard": rng.uniform(0, 10, 120),
        "with a gap": rng.choice([0, 6], 120) + rng.uniform(0, 4, 120),
        "many": rng.uniform(0, 10, 20_000),
    }[design]

    def truth(x):
        return np.sin(2 * np.pi * x) + 0.5 * np.cos(4 * np.pi * x + 1) + np.sqrt(x + 3)

    X, y, new = x[:, None], truth(x) + 0.2 * rng.standard_normal(len(x)), np.linspace(0, 11, 500)
    model = SeriesRegressor(degree=60).fit(X, y)
    assert_allclose(model.periods_, [1, 0.5], rtol=0.01)
    assert model.sigma_ == pytest.approx(0.2, rel=0.15)
    assert np.std(model.predict(new[:, None]) - truth(new)) < 0.1
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X, True), model.predict(X, True))
    assert not len(SeriesRegressor(degree=60, seasonal=False).fit(X, y).periods_)


@pytest.mark.parametrize(
    ("pattern", "x"),
    [
        ([3, -1, 2, -4], np.delete(np.arange(40), [10, 25])),
        ([0] * 11 + [5], np.arange(60)),
        ([0] * 5 + [-3] * 2, np.random.default_rng(0).choice(600, 150, replace=False)),
        ([0] * 5 + [-3] * 2, np.arange(20_000)),
    ],
    ids=["missing quarters", "December", "scattered days", "many weeks"],
)
def test_a_season_of_any_shape_is_near_a_factor_for_its_known_period(pattern, x):
    truth, weights = np.take(pattern, x, mode="wrap") + x / x.max(), np.r_[1000, np.ones(len(x) - 1)]
    y = np.random.default_rng(0).normal(truth, 0.3 / np.sqrt(weights))
    model = SeriesRegressor(degree=min(len(x) - 1, 60)).fit(x[:, None], y, weights)
    assert model.periods_[0] == pytest.approx(len(pattern), rel=0.01)
    assert model.sigma_ == pytest.approx(np.std((y - truth) * np.sqrt(weights)), rel=0.2)
    assert np.sum((model.predict(x[:, None]) - truth) ** 2) < 3 * 0.3**2 * (len(pattern) + 3)


@pytest.mark.parametrize("shape", ["decay", "saturation", "peak"])
@pytest.mark.parametrize("n", [20, 100])
def test_a_steep_precise_signal_is_not_taken_for_noise(shape, n):
    x = np.arange(1.0 * n)
    truth = {"decay": np.exp(-1.5 * x), "saturation": x / (x + 0.3), "peak": np.exp(-((x - 9) ** 2) / 2)}[shape]
    for y in np.random.default_rng(0).normal(truth, 0.002, (3, n)):
        assert_allclose(SeriesRegressor().fit(x[:, None], y).predict(x[:, None]), truth, atol=0.02)


@pytest.mark.parametrize("kind", ["epidemic", "counts that decay", "growth"])
def test_noise_that_rises_with_the_level_is_not_taken_for_signal(kind):
    rng, x, hits = np.random.default_rng(0), np.arange(50.0), []
    truth = {"epidemic": 100 * np.exp(-(((x - 25) / 6) ** 2)), "growth": np.exp(x / 5)}.get(kind, 1e4 * np.exp(-x / 4))
    for y, new in rng.normal(truth, truth / 10, (12, 2, 50)) if kind == "growth" else rng.poisson(truth, (12, 2, 50)):
        mean, sd = SeriesRegressor().fit(x[:, None], y).predict(x[:, None], return_std=True)
        hits.append((abs(new - mean) < 1.96 * sd)[truth > truth.max() / 20])
    assert np.mean(hits) > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_that_grow_are_near_a_poisson_regression(sign):
    X, new = np.linspace(0, 1, 80)[:, None], np.linspace(0, 1.1, 12)[:, None]
    y = np.random.default_rng(0).poisson(np.exp(1 + 6 * X[:, 0]))
    model, glm = SeriesRegressor().fit(X, sign * y), PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, y)
    mean, sd = pickle.loads(pickle.dumps(model)).predict(new, return_std=True, include_noise=False)
    assert model.link_ == "log"
    assert np.abs((sign * mean - glm.predict(new)) / sd).max() < 1
    dispersion = np.sum((y - glm.predict(X)) ** 2 / glm.predict(X)) / 78
    assert_allclose(model.noise_std(new) ** 2, dispersion * glm.predict(new), rtol=0.2)


@pytest.mark.parametrize("kind", ["overdispersed", "lognormal", "among zeros"])
def test_a_peak_with_skewed_noise_is_covered(kind):
    rng, x, hits, errors = np.random.default_rng(0), np.linspace(0, 1, 100), [], []
    truth = (
        300 * np.exp(-(((x - 0.4) / 0.025) ** 2)) if kind == "among zeros" else 1 + 300 * np.exp(-70 * (x - 0.4) ** 2)
    )
    for _ in range(10):
        counts = rng.poisson(truth * rng.gamma(3, 1 / 3, 100) if kind == "overdispersed" else truth)
        y = truth * rng.lognormal(-0.125, 0.5, 100) if kind == "lognormal" else counts
        mean, sd = SeriesRegressor().fit(x[:, None], y).predict(x[:, None], return_std=True, include_noise=False)
        hits.append((abs(mean - truth) < 1.96 * sd)[truth > 1])
        errors.append(np.sum((mean - truth) ** 2) / np.sum((y - truth) ** 2))
    assert np.mean(hits) > 0.85
    assert np.mean(errors) < 1


@pytest.mark.parametrize(("n", "share"), [(60, 0.2), (200, 0.1)])
def test_amounts_that_are_mostly_zero_keep_their_mean(n, share):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(12):
        X, y = rng.random((n, 1)), rng.exponential(1, n) * (rng.random(n) < share)
        ratios.append(SeriesRegressor().fit(X, y).predict(X).mean() / y.mean())
    assert np.mean(ratios) > 0.93


def test_rates_with_many_zeros_are_covered():
    rng, x, hits = np.random.default_rng(0), np.arange(60.0), []
    truth = 5e-4 * np.exp(x / 10)
    for exposures in rng.lognormal(5, 1.5, (10, 60)):
        model = SeriesRegressor().fit(x[:, None], rng.poisson(truth * exposures) / exposures, exposures)
        mean, sd = model.predict(x[:, None], return_std=True, include_noise=False)
        assert mean.min() > 0
        hits.append(abs(mean - truth) < 1.96 * sd)
    assert np.mean(hits) > 0.9


def test_a_doubtful_last_slope_does_not_grow_exponentially():
    x = np.arange(150.0)
    y = np.random.default_rng(0).poisson(np.exp(3 + 2 * np.sin(0.0012 * x**2 - 2)))
    model = SeriesRegressor().fit(x[:, None], y)
    assert model.link_ == "log"
    assert y[-3:].mean() > y[-6:-3].mean()
    assert model.predict([[200]]) < 10 * y.max()


@pytest.mark.parametrize("control", [[], [0]])
def test_a_dilution_series_is_followed_between_its_doses(control):
    x, new = np.repeat([*control, *10.0 ** np.arange(-3, 4)], 3), np.array([0.003, 0.3, 3, 30, 500])
    for y in np.random.default_rng(0).normal(1, 0.05, (4, len(x))) * (5 + 100 / (1 + x)):
        model = SeriesRegressor().fit(x[:, None], y)
        assert model.axis_ == "log x"
        assert_allclose(model.predict(new[:, None]), 5 + 100 / (1 + new), rtol=0.35)
    assert SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(x)).axis_ == "x"


def test_a_peak_three_rows_wide_is_no_outlier():
    x = np.arange(900.0)
    for y in np.random.default_rng(0).normal(100 * np.exp(-(((x - 90) / 0.85) ** 2)), 1, (3, 900)):
        assert SeriesRegressor().fit(x[:, None], y).predict([[90]]) == pytest.approx(100, rel=0.05)


def test_a_line_with_errors_in_percent_stays_a_line():
    x = np.linspace(1, 50, 100)
    model = SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(x, 0.1 * x))
    assert model.link_ == "identity"
    assert model.predict([[100]]) == pytest.approx(100, rel=0.15)


def test_peaks_between_the_usual_knots_keep_their_height():
    x, centres, heights = np.arange(4000.0), np.array([[605], [2222], [3017]]), np.array([100, -30, 60])
    truth = heights @ np.exp(-(((x - centres) / 3) ** 2))
    model = SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(truth, 0.5))
    assert_allclose(model.predict(centres), heights, rtol=0.05)


@pytest.mark.parametrize("kind", ["heavy tails", "correlated", "a fine season"])
def test_noise_and_seasons_get_few_more_knots(kind):
    rng, x, knots = np.random.default_rng(0), np.linspace(0, 1, 8000), np.arange(0, 8001, 20).clip(max=7999)
    noise = rng.standard_t(2 if kind == "heavy tails" else 100, 8000)
    y = (
        lfilter([1], [1, -0.9], noise)
        if kind == "correlated"
        else noise + (kind == "a fine season") * 9 * np.sin(3e3 * x)
    )
    assert len(with_fine_features(knots, x, y, np.ones(8000), np.arange(8000))) < 1.1 * len(knots)


def test_a_season_that_grows_with_the_level():
    x = np.arange(64.0)
    truth = np.exp(x / 20) * np.resize([1.3, 0.9, 0.6, 1.2], 64)
    model = SeriesRegressor().fit(x[:60, None], np.random.default_rng(0).normal(truth, 0.04 * truth)[:60])
    assert_allclose(model.periods_, [4, 2], rtol=0.01)
    assert_allclose(model.predict(x[:60, None]), truth[:60], rtol=0.08)
    assert_allclose(model.predict(x[60:, None]), truth[60:], rtol=0.2)


@pytest.mark.parametrize("levels", [9, 14])
def test_a_steep_smooth_curve_does_not_discredit_the_replicates(levels):
    x = np.repeat(np.linspace(0, 1, levels), 4)
    for y in np.random.default_rng(0).normal(1000 * np.exp(-8 * x), 0.5, (5, len(x))):
        assert SeriesRegressor().fit(x[:, None], y).sigma_ < 1


def test_precise_growth_with_a_missing_row_keeps_its_top():
    x = np.delete(np.linspace(0, 1, 19), 13)
    y = np.exp(25 * x / (0.7 + x) - 8).round(4)
    assert SeriesRegressor().fit(x[:, None], y).predict([[1.0]]) == pytest.approx(y[-1], rel=0.01)


@few
@given(seeds, st.integers(1, 4))
def test_differences_ignore_polynomials_and_estimate_the_noise(seed, order):
    rng = np.random.default_rng(seed)
    x, weights = np.sort(rng.random(4000)), rng.uniform(0.2, 5, 4000)
    noise, polynomial = rng.normal(0, 2 / np.sqrt(weights)), np.polyval(100 * rng.random(order), x)
    squares = squared_differences(x, polynomial + noise, weights, order)
    assert_allclose(squares, squared_differences(x, noise, weights, order), atol=1e-8)
    assert squares.mean() == pytest.approx(4, rel=0.2)


def test_one_raised_level_does_not_discredit_the_replicates():
    x = np.repeat(np.arange(15.0), 3)
    for y in np.random.default_rng(0).normal(20 * (x == 7), 1, (10, 45)):
        assert SeriesRegressor().fit(x[:, None], y).sigma_ < 1.5


def test_outliers_side_by_side_do_not_throw_the_curve():
    for seed in range(10):
        X, y = wave(seed)
        y[np.argsort(X[:, 0])[[10, 12, 40, 41, 80]]] += 10
        assert np.std(SeriesRegressor().fit(X, y).predict(X) - np.sin(6 * X[:, 0])) < 0.2


def test_seasons_cover_and_are_not_found_in_noise():
    rng, new, results = np.random.default_rng(0), np.linspace(0, 1.1, 100), []
    for x in rng.random((25, 60)):
        model = SeriesRegressor().fit(x[:, None], np.sin(50 * x) + x + 0.3 * rng.standard_normal(60))
        results.append(covered(model, new[:, None], np.sin(50 * new) + new, 0.3))
        assert not len(SeriesRegressor().fit(x[:, None], x + rng.standard_normal(60)).periods_)
    new_y, function = np.mean(results, axis=(0, 2))
    assert 0.92 < new_y < 0.98
    assert function > 0.9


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


@pytest.mark.parametrize(("n", "replicates"), [(5, 400), (20, 60)])
def test_intervals_cover_with_few_rows(n, replicates):
    rng, new, results = np.random.default_rng(0), np.linspace(0, 1, 20), []
    for x in rng.random((replicates, n)):
        model = SeriesRegressor().fit(x[:, None], 5 * x + rng.standard_normal(n))
        results.append(covered(model, new[:, None], 5 * new, 1))
    new_y, function = np.mean(results, axis=(0, 2))
    assert 0.92 < new_y < 0.98
    assert function > 0.9


def test_intervals_follow_the_noise_only_where_it_changes():
    new, results, false_alarms = np.linspace(0, 1, 100), [], 0
    for seed in range(15):
        X, y = wave(seed, 150, noise=1)
        false_alarms += SeriesRegressor(degree=30).fit(X, y).heteroscedastic_
        truth = np.sin(6 * X[:, 0])
        model = SeriesRegressor(degree=30).fit(X, truth + (y - truth) * (0.05 + X[:, 0]))
        chance = covered(model, new[:, None], np.sin(6 * new), 0.05 + new)[0]
        results.append([chance, model.noise_std(new[:, None]) / (0.05 + new)])
    by_fifth, noise_ratio = np.reshape(results, (15, 2, 5, 20)).mean(axis=(0, 3))
    assert_allclose(by_fifth, 0.95, atol=0.03)
    assert_allclose(noise_ratio, 1, atol=0.2)
    assert false_alarms <= 1


@pytest.mark.parametrize("basis", BASES)
def test_intervals_widen_away_from_the_data(basis):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 50), rng.uniform(7, 10, 50)]
    model = SeriesRegressor(basis).fit(x[:, None], 2 * x + 0.5 * rng.standard_normal(100))
    mean, sd = model.predict([[1.5], [5], [30]], return_std=True, include_noise=False)
    assert np.all(abs(mean - [3, 10, 60]) < 2.5 * sd)
    assert sd[0] < sd[1] < sd[2]
    assert basis != "spline" or mean[2] == pytest.approx(60, abs=2)


def test_intervals_allow_for_a_bend_that_continues():
    x, new = np.linspace(0, 1, 80), np.array([-1, -0.1, 1.1, 2])
    model = SeriesRegressor().fit(x[:, None], x**2 + 0.003 * np.random.default_rng(0).standard_normal(80))
    mean, sd = model.predict(new[:, None], return_std=True, include_noise=False)
    assert_allclose(1.4 * abs(mean - new**2) / sd, 1, atol=0.7)  # The bend is allowed to be 1.4 times as strong.


def test_intervals_allow_for_the_slope_that_a_straight_end_loses():
    rng, x, new = np.random.default_rng(0), np.linspace(0, 1, 60), np.array([1.05, 1.1, 1.2])
    truth = np.polynomial.Polynomial.fromroots([0, 0.4, 0.9]) * 20
    models = [SeriesRegressor().fit(x[:, None], truth(x) + 0.3 * rng.standard_normal(60)) for _ in range(20)]
    assert np.mean([covered(model, new[:, None], truth(new), 0.3)[1] for model in models]) > 0.85


def test_a_clear_peak_among_few_replicated_levels_is_kept():
    x, truth = np.repeat(np.arange(5.0), 2)[:, None], np.repeat([0, 0.1, 1, 0.1, 0], 2)
    noise = 0.15 * np.random.default_rng(0).standard_normal((40, 10))
    errors = [SeriesRegressor().fit(x, truth + each).predict(x) - truth for each in noise]
    assert np.mean(np.square(errors)) < 1.5 * np.mean(noise.reshape(-1, 2).mean(axis=1) ** 2)  # The levels' means.


def test_a_noisy_trend_stays_nearly_straight():
    X, y = load_diabetes(return_X_y=True)
    model = SeriesRegressor().fit(X[:, [2]], y)
    assert model.effective_df_ < 3.5
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[:, [2]], True), model.predict(X[:, [2]], True))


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


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_single_precision_rounding_is_not_a_predictor(kind):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), 200).astype(np.float32)
    X = np.c_[shares, shares.sum(axis=1), 5e6 + rng.integers(2, size=200)].astype(np.float32).astype(kind)
    model = SpectralRegressor().fit(X, shares[:, 0] + (X[:, 4] > 5e6) + 0.01 * rng.standard_normal(200))
    assert np.ptp(X[:, 3]) > 0
    assert model.rank_ == 3
    assert_allclose(model.coef_[3:], [0, 1], atol=0.01)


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
