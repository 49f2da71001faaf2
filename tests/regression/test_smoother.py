"""What the default curve does with the kinds of data that users bring."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import make_smoothing_spline
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import PoissonRegressor

from simstudy.regression import SeriesRegressor
from tests.regression.samples import covered, fits, hits, peak, seeds, wave


def overshoot(x, y):
    """How far the curve leaves the range of y, as a share of that range."""
    mean = SeriesRegressor().fit(x[:, None], y).predict(np.linspace(x.min(), x.max(), 3000)[:, None])
    return max(mean.max() - y.max(), y.min() - mean.min()) / np.ptp(y)


def test_rows_that_share_an_offset_at_skewed_x_get_a_calm_curve():
    rng = np.random.default_rng(37)
    sites = np.exp(rng.normal(6.4, 1.1, 250))
    k = rng.choice(250, 400, p=rng.dirichlet(np.full(250, 0.8)))
    x, truth = sites[k], 95 - 9 * np.log(sites[k])
    model = SeriesRegressor().fit(x[:, None], truth + 6 * rng.standard_normal(250)[k] + 3 * rng.standard_t(3, 400))
    assert model.effective_df_ < 20
    assert np.std(model.predict(x[:, None]) - truth) < 2


def test_a_curve_within_clusters_is_not_continued_through_the_gaps():
    rng = np.random.default_rng(0)
    for x in rng.choice([0, 10, 11, 50], (4, 80)) + rng.random((4, 80)):
        assert overshoot(x, rng.normal(np.sin(5 * x), 0.1)) < 0.44  # Without the help of the bound.


def test_a_peak_that_no_row_shows_is_bounded_but_stays_in_the_band():
    x = np.r_[np.linspace(-1, -0.8, 20), np.linspace(0.8, 1, 20)]
    y = np.random.default_rng(0).normal(1 - x**2, 0.002)
    assert overshoot(x, y) == pytest.approx(0.45)
    assert hits(SeriesRegressor().fit(x[:, None], y), np.zeros(1), 1)


@pytest.mark.parametrize("times", [[0, 0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24], range(24)])
def test_a_steep_start_is_not_taken_for_noise(times):
    x = np.array(times, float)
    truth = 10 * (np.exp(-0.1 * x) - np.exp(-2 * x))
    for y in np.random.default_rng(1).normal(1, 0.07, (3, len(x))) * truth:
        assert_allclose(SeriesRegressor().fit(x[:, None], y).predict(x[:, None]), truth, atol=1.5)


def test_a_crash_in_the_last_two_rows_is_not_taken_for_noise():
    x = np.arange(30.0)
    truth = 100 * 3 ** (x / 30) * np.r_[np.ones(28), 0.3, 0.5]
    model = SeriesRegressor().fit(x[:, None], np.random.default_rng(1).normal(1, 0.02, 30) * truth)
    assert_allclose(model.predict(x[:, None]), truth, rtol=0.2)
    assert hits(model, x, truth)[-2:].all()


def test_growth_that_slows_is_not_overshot():
    x = np.arange(19.0)
    truth = 300 * expit((x - 14) / 3.2)
    for y in np.random.default_rng(0).normal(1, 0.003, (4, 19)) * truth:
        assert SeriesRegressor().fit(x[:-1, None], y[:-1]).predict([[18]]) == pytest.approx(truth[-1], rel=0.03)


@settings(max_examples=4)
@given(seeds, st.sampled_from([12, 1000]), st.integers(2, 3))
def test_a_table_given_several_times_gets_the_same_fit(seed, levels, times):
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(30, 1)) / levels
    y, new = rng.poisson(np.exp(1 + 2 * X[:, 0])), np.linspace(-0.2, 1.2, 15)[:, None]
    once, again = SeriesRegressor().fit(X, y), SeriesRegressor().fit(np.tile(X, (times, 1)), np.tile(y, times))
    assert_allclose(again.predict(new, True), once.predict(new, True))
    assert again.rss_ == pytest.approx(times * once.rss_)


@pytest.mark.parametrize("degree", [None, 1, 5])
def test_the_coefficients_belong_to_orthonormal_terms(degree):
    X, y = wave(0)
    model = SeriesRegressor(degree=degree, heteroscedastic=False, seasonal=False).fit(X, y)
    assert len(model.coef_) == (degree or 99)
    assert model.intercept_ == pytest.approx(y.mean())
    assert model.canonical_coef_[0] == pytest.approx(np.polyfit(X[:, 0], y, 1)[0] * X.std() * 10)
    assert model.coef_ @ model.coef_ == pytest.approx(np.sum((model.predict(X) - y.mean()) ** 2), rel=0.02)
    assert model.effective_df_ == pytest.approx(1 + model.weights_.sum())


def test_a_known_sigma_is_used():
    X, y = wave(0, 30)
    model = SeriesRegressor(sigma=0.7, degree=1).fit(X, y)
    assert model.sigma_ == pytest.approx(0.7)
    assert model.predict([X.mean(axis=0)], return_std=True)[1] == pytest.approx(0.7 * np.sqrt(1 + 1 / 30))


def test_a_noisy_trend_stays_nearly_straight():
    X, y = load_diabetes(return_X_y=True)
    model = SeriesRegressor().fit(X[:, [2]], y)
    line = np.polyval(np.polyfit(X[:, 2], y, 1), X[:, 2])
    assert np.std(model.predict(X[:, [2]]) - line) < model.sigma_ / np.sqrt(len(y))  # The noise in one term.
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[:, [2]], True), model.predict(X[:, [2]], True))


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


def test_x_that_differ_only_by_rounding():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.integers(30, size=100) + 1e-10 * rng.random(100))
        truth = 20 * np.sin(np.arange(100)) * (x < 15) + 50 * (x > 22)
        assert abs(next(fits(x, truth, 1)).predict(np.linspace(0, 29)[:, None])).max() < 150


@pytest.mark.parametrize(
    ("x", "half"),
    [
        (np.r_[np.logspace(-6, -1, 20), np.linspace(1, 100, 60)], 1e-4),
        (np.r_[-1, np.logspace(-4, 3, 60)], 0.01),
        (-np.logspace(-6, 6, 60), -1e-3),
        (np.repeat([0, 1, 10, 100.0], 4), 3),
    ],
)
def test_values_that_crowd_anywhere_natural_get_log_x(x, half):
    def truth(x):
        return 100 - 100 / (1 + np.maximum(x / half, 0))

    between = np.convolve(np.unique(x), [0.5, 0.5], "valid")
    for model in fits(x, truth(x), 3, noise=2):
        assert model.axis_ == "log x"
        assert_allclose(model.predict(between[:, None]), truth(between), atol=10)


def test_three_doses_do_not_swing():
    x = np.repeat([0, 1, 100.0], 6)
    assert next(fits(x, 100 * x / (x + 1), 1)).predict(np.linspace(0, 100)[:, None]).max() < 125


@pytest.mark.parametrize("control", [[], [0]])
def test_a_dilution_series_is_followed_between_its_doses(control):
    x, new = np.repeat([*control, *10.0 ** np.arange(-3, 4)], 3), np.array([0.003, 0.3, 3, 30, 500])
    for y in np.random.default_rng(0).normal(1, 0.05, (4, len(x))) * (5 + 100 / (1 + x)):
        model = SeriesRegressor().fit(x[:, None], y)
        assert model.axis_ == "log x"
        assert_allclose(model.predict(new[:, None]), 5 + 100 / (1 + new), rtol=0.2, atol=3)
    assert SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(x)).axis_ == "x"


@pytest.mark.parametrize("levels", [[0, 3, 1, 4, 4, 0], 5.0 * (np.arange(80) % 23 == 7)])
def test_true_replicates_are_believed(levels):
    x, truth = np.repeat(np.arange(len(levels)), 8)[:, None], np.repeat(levels, 8)
    model = SeriesRegressor().fit(x, truth + 0.1 * np.random.default_rng(0).standard_normal(len(x)))
    assert model.sigma_ == pytest.approx(0.1, rel=0.25)
    assert_allclose(model.predict(x), truth, atol=0.15)


def test_one_raised_level_does_not_discredit_the_replicates():
    x = np.repeat(np.arange(15.0), 3)
    for y in np.random.default_rng(0).normal(20 * (x == 7), 1, (4, 45)):
        assert SeriesRegressor().fit(x[:, None], y).sigma_ < 1.5


def test_a_steep_smooth_curve_does_not_discredit_planned_replicates():
    x = np.repeat(np.linspace(0, 1, 9), 4)
    for y in np.random.default_rng(0).normal(1000 * np.exp(-8 * x), 0.5, (5, len(x))):
        assert SeriesRegressor().fit(x[:, None], y).sigma_ < 1


def test_a_narrow_bump_leaves_the_rest_smooth():
    x = np.linspace(0, 1, 200)
    truth = np.exp(-2000 * (x - 0.2) ** 2)
    y = truth + 0.05 * np.random.default_rng(0).standard_normal(200)
    best = min(np.std(make_smoothing_spline(x, y, lam=lam)(x) - truth) for lam in np.geomspace(1e-8, 1e-4, 9))
    assert np.std(SeriesRegressor().fit(x[:, None], y).predict(x[:, None]) - truth) < 0.75 * best


@pytest.mark.parametrize(("height", "width"), [(10, 1), (-8, 1.5)])
def test_a_lone_weak_peak_is_found(height, width):
    x = np.arange(2000.0)
    for model in fits(x, height * peak(x, 666, width), 2):
        assert model.predict([[666]]) == pytest.approx(height, abs=3)


def test_a_peak_three_rows_wide_is_no_outlier():
    x = np.arange(900.0)
    for y in np.random.default_rng(0).normal(100 * np.exp(-(((x - 90) / 0.85) ** 2)), 1, (1, 900)):
        assert SeriesRegressor().fit(x[:, None], y).predict([[90]]) == pytest.approx(100, rel=0.05)


def test_peaks_between_the_usual_knots_keep_their_height():
    x, centres, heights = np.arange(4000.0), np.array([[605], [2222], [3017]]), np.array([100, -30, 60])
    truth = heights @ np.exp(-(((x - centres) / 3) ** 2))
    model = SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(truth, 0.5))
    assert_allclose(model.predict(centres), heights, rtol=0.05)


@pytest.mark.parametrize("size", [4, 15])
def test_a_lone_outlier_is_noise_and_no_peak(size):
    errors = []
    for seed in range(4):
        X, y = wave(seed, 80)
        y[np.argsort(X[:, 0])[5 + 19 * seed]] += size
        model, truth = SeriesRegressor().fit(X, y), np.sin(6 * X[:, 0])
        assert model.sigma_ == pytest.approx(np.std(y - truth), rel=0.15)
        errors.append(model.predict(X) - truth - np.mean(y - truth))
    assert np.std(errors) < 0.1


@pytest.mark.parametrize(
    ("shape", "jumps"),
    [
        (lambda x: 20.0 * ((x >= 20) & (x <= 34)), [19.5, 34.5]),
        (lambda x: 8 * np.sin(x / 12) - 100 * (x > 35), [35.5]),
        (lambda x: 60 * (x >= 30) * np.exp((30 - x) / 4), [29.5]),
        (lambda x: 25 * peak(x, 20, 1.3), []),
    ],
)
def test_sigma_survives_a_sharp_feature(shape, jumps):
    x = np.arange(60.0)
    models = list(fits(x, truth := shape(x), 4))
    assert all(0.5 < model.sigma_ < 1.5 for model in models)
    assert sum(model.jumps_.tolist() == jumps for model in models) >= 3
    assert np.mean([hits(model, x, truth) for model in models]) > 0.88


def test_a_jump_may_be_anywhere_between_its_rows():
    x = np.arange(40.0)
    model, between = next(fits(x, 50 * (x > 20), 1)), np.linspace(20, 21, 101)
    assert np.mean([hits(model, between, 50 * (between > at)) for at in between[:-1]]) > 0.92


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential", "lognormal"])
def test_noise_makes_no_jumps(law):
    rng = np.random.default_rng(0)
    for x in rng.random((5, 80)):
        assert not len(SeriesRegressor().fit(x[:, None], 5 * np.sin(6 * x) + getattr(rng, law)(size=80)).jumps_)


def test_a_season_does_not_hide_a_jump_and_keeps_its_own():
    x = np.arange(180.0)
    assert next(fits(x, 15 * np.sin(x * np.pi / 6) + 6 * np.cos(x * np.pi / 2) - 12 * (x > 120), 1)).jumps_ == [120.5]
    square = next(fits(x, 10 * (x % 18 < 9), 1))
    assert_allclose(square.predict([[184], [193]]), [10, 0], atol=2)


@pytest.mark.parametrize("design", ["monthly", "haphazard", "with a gap", "many"])
def test_a_season_is_found_and_continued(design):
    rng = np.random.default_rng(0)
    x = {
        "monthly": np.arange(120) / 12,
        "haphazard": rng.uniform(0, 10, 120),
        "with a gap": rng.choice([0, 6], 120) + rng.uniform(0, 4, 120),
        "many": rng.uniform(0, 10, 50_000),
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
        ([0] * 5 + [-3] * 2, np.arange(3000)),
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


def test_daily_data_show_their_week_and_their_year():
    x = np.arange(1500.0)
    truth = 3 * np.sin(2 * np.pi * x / 365) + np.resize([0, 0, 0, 0, 0, -2, -3], 1500)
    assert_allclose(next(fits(x, truth, 1)).periods_[:2], [365, 7], rtol=0.01)


def test_two_close_periods_are_no_change():
    x = np.arange(240.0)
    model = next(fits(x, 4 * np.sin(x * np.pi / 6) + 3 * np.sin(x * np.pi / 7), 1))
    assert_allclose(model.periods_, [14, 12], rtol=0.02)
    assert not len(model.jumps_)


def test_a_season_that_grows_with_the_level():
    x = np.arange(64.0)
    truth = np.exp(x / 20) * np.resize([1.3, 0.9, 0.6, 1.2], 64)
    model = SeriesRegressor().fit(x[:60, None], np.random.default_rng(0).normal(truth, 0.04 * truth)[:60])
    assert_allclose(model.periods_, [4, 2], rtol=0.01)
    assert_allclose(model.predict(x[:60, None]), truth[:60], rtol=0.08)
    assert_allclose(model.predict(x[60:, None]), truth[60:], rtol=0.2)


def test_seasons_cover_and_are_not_found_in_noise():
    rng, new, results = np.random.default_rng(0), np.linspace(0, 1.1, 100), []
    for x in rng.random((10, 60)):
        model = SeriesRegressor().fit(x[:, None], np.sin(50 * x) + x + 0.3 * rng.standard_normal(60))
        results.append(covered(model, new[:, None], np.sin(50 * new) + new, 0.3))
        assert not len(SeriesRegressor().fit(x[:, None], x + rng.standard_normal(60)).periods_)
    new_y, function = np.mean(results, axis=(0, 2))
    assert 0.92 < new_y < 0.98
    assert function > 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_that_grow_are_near_a_poisson_regression(sign):
    X, new = np.linspace(0, 1, 80)[:, None], np.linspace(0, 1.1, 12)[:, None]
    y = np.random.default_rng(0).poisson(np.exp(1 + 6 * X[:, 0]))
    model, glm = SeriesRegressor().fit(X, sign * y), PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, y)
    mean, sd = pickle.loads(pickle.dumps(model)).predict(new, return_std=True, include_noise=False)
    assert model.link_ == "log"
    assert np.abs((sign * mean - glm.predict(new)) / sd).max() < 1
    dispersion = np.sum((y - glm.predict(X)) ** 2 / glm.predict(X)) / 78
    assert_allclose(model.noise_std(new) ** 2, dispersion * glm.predict(new), rtol=0.5)  # The power is estimated.


def test_a_line_with_errors_in_percent_stays_a_line():
    x = np.linspace(1, 50, 100)
    model = SeriesRegressor().fit(x[:, None], np.random.default_rng(0).normal(x, 0.1 * x))
    assert model.link_ == "identity"
    assert model.predict([[100]]) == pytest.approx(100, rel=0.15)


def test_a_doubtful_last_slope_does_not_grow_exponentially():
    x = np.arange(150.0)
    y = np.random.default_rng(0).poisson(np.exp(3 + 2 * np.sin(0.0012 * x**2 - 2)))
    model = SeriesRegressor().fit(x[:, None], y)
    assert model.link_ == "log"
    assert y[-3:].mean() > y[-6:-3].mean()
    assert model.predict([[200]]) < 10 * y.max()


def test_the_band_of_a_rough_log_curve_stays_near_the_data():
    x, rng = np.arange(150.0)[:, None], np.random.default_rng(0)
    y = np.exp(np.convolve(rng.standard_normal(153), [0.3, 0.6, 0.6, 0.3], "valid"))
    model = SeriesRegressor().fit(x, y)
    assert model.link_ == "log"
    assert model.predict([[160]], return_std=True)[1] < 3 * y.max()


def test_precise_growth_with_a_missing_row_keeps_its_top():
    x = np.delete(np.linspace(0, 1, 19), 13)
    y = np.exp(25 * x / (0.7 + x) - 8).round(4)
    assert SeriesRegressor().fit(x[:, None], y).predict([[1.0]]) == pytest.approx(y[-1], rel=0.01)


def test_rates_with_many_zeros_are_covered():
    rng, x, hits = np.random.default_rng(0), np.arange(60.0), []
    truth = 5e-4 * np.exp(x / 10)
    for exposures in rng.lognormal(5, 1.5, (10, 60)):
        model = SeriesRegressor().fit(x[:, None], rng.poisson(truth * exposures) / exposures, exposures)
        mean, sd = model.predict(x[:, None], return_std=True, include_noise=False)
        hits.append(np.mean(abs(mean - truth) < 1.96 * sd))
    assert np.median(hits) > 0.9  # One data set misses at many x together, so ten say little of the mean.


def test_weights_that_are_no_precisions_do_not_roughen_the_curve():
    x = np.arange(100.0)
    for y in np.random.default_rng(0).normal(5 * np.sin(x / 10), 1, (2, 100)):
        assert SeriesRegressor().fit(x[:, None], y, 0.9 ** (99 - x)).effective_df_ < 20


def test_intervals_follow_the_noise_only_where_it_changes():
    new, results, false_alarms = np.linspace(0, 1, 100), [], 0
    for seed in range(8):
        X, y = wave(seed, 150, noise=1)
        false_alarms += SeriesRegressor(degree=30).fit(X, y).heteroscedastic_
        truth = np.sin(6 * X[:, 0])
        model = SeriesRegressor(degree=30).fit(X, truth + (y - truth) * (0.05 + X[:, 0]))
        chance = covered(model, new[:, None], np.sin(6 * new), 0.05 + new)[0]
        results.append([chance, model.noise_std(new[:, None]) / (0.05 + new)])
    by_fifth, noise_ratio = np.reshape(results, (8, 2, 5, 20)).mean(axis=(0, 3))
    assert_allclose(by_fifth, 0.95, atol=0.03)
    assert_allclose(noise_ratio, 1, atol=0.3)  # The noise rises fivefold within the first fifth.
    assert false_alarms <= 1


@pytest.mark.parametrize(("n", "replicates"), [(5, 100), (20, 30)])
def test_intervals_cover_with_few_rows(n, replicates):
    rng, new, results = np.random.default_rng(0), np.linspace(0, 1, 20), []
    for x in rng.random((replicates, n)):
        model = SeriesRegressor().fit(x[:, None], 5 * x + rng.standard_normal(n))
        results.append(np.mean(covered(model, new[:, None], 5 * new, 1), axis=1))
    new_y, function = np.transpose(results)
    assert new_y.mean() == pytest.approx(0.95, abs=3 * stats.sem(new_y))
    assert function.mean() > 0.9


def test_intervals_cover_between_the_steps_of_a_random_walk():
    rng, x, inside = np.random.default_rng(0), np.arange(120.0)[:, None], []
    for y in rng.standard_normal((4, 120)).cumsum(axis=1):
        seen = np.arange(120) % 5 != 2
        mean, sd = SeriesRegressor().fit(x[seen], y[seen]).predict(x[~seen], return_std=True)
        inside.append(abs(mean - y[~seen]) < 1.96 * sd)
    assert 0.88 < np.mean(inside) < 0.995


@pytest.mark.parametrize("law", ["binomial", "poisson"])
def test_rare_events_get_the_noise_that_they_have_and_make_no_peaks(law):
    grid, covered = np.linspace(20, 68, 100)[:, None], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.uniform(18, 70, (2000, 1))
        y = rng.binomial(1, 0.01, 2000) if law == "binomial" else rng.poisson(0.01, 2000)
        model = SeriesRegressor().fit(x, y)
        mean, sd = model.predict(grid, return_std=True, include_noise=False)
        assert model.sigma_ == pytest.approx(y.std(), rel=0.1)
        assert np.median(sd) < 3 * y.std() / 2000**0.5  # A line alone has 1.3 times the standard error of the mean.
        assert model.predict(x).max() < 0.1
        covered.append(np.abs(mean - 0.01) < 1.96 * sd)
    assert np.mean(covered) > 0.85
