import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import PPoly, make_smoothing_spline

from simstudy.data.fit import plot as fit_plot
from simstudy.regression import SeriesRegressor, SpectralRegressor, spline

seeds = st.integers(0, 2**32)
few = settings(max_examples=20)


def peak(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def fits(x, truth, count, noise=1):
    for y in np.random.default_rng(0).normal(truth, noise, (count, len(x))):
        yield SeriesRegressor().fit(x[:, None], y)


def hits(model, x, truth):
    mean, sd = model.predict(x[:, None], return_std=True, include_noise=False)
    return abs(mean - truth) < 1.96 * sd


@few
@given(seeds)
def test_cubic_pieces_are_scipys(seed):
    rng = np.random.default_rng(seed)
    breaks = np.sort(rng.random(rng.integers(2, 30)))
    pieces, x = rng.standard_normal((4, len(breaks) - 1)), np.r_[rng.uniform(-1, 2, 50), breaks]
    assert_allclose(spline._cubic(pieces, breaks, x), PPoly(pieces, breaks)(x), atol=1e-12)


@few
@given(seeds, st.integers(4, 20))
def test_a_jump_leaves_two_smoothing_splines(seed, jump):
    rng = np.random.default_rng(seed)
    x, y, weights = np.cumsum(np.r_[0, rng.uniform(0.01, 0.06, 25)]), rng.standard_normal(26), rng.uniform(1, 3, 26)
    splines = spline.Splines(x, y, weights, x, np.array([jump]))
    ours = splines.function(np.r_[np.ones(4), splines.d**2 / (splines.d**2 + 1e-4)] * splines.z)
    for side in np.s_[: jump + 1], np.s_[jump + 1 :]:
        grid = np.linspace(*x[side][[0, -1]])
        assert_allclose(ours(grid), make_smoothing_spline(x[side], y[side], weights[side], 1e-4)(grid), atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "jumps"),
    [
        (lambda x: 20.0 * ((x >= 20) & (x <= 24)), [19.5, 24.5]),
        (lambda x: 8 * np.sin(x / 12) - 100 * (x > 35), [35.5]),
        (lambda x: 60 * (x >= 30) * np.exp((30 - x) / 4), [29.5]),
        (lambda x: 25 * peak(x, 20, 1.3), []),
    ],
)
def test_sigma_survives_a_sharp_feature(shape, jumps):
    x = np.arange(60.0)
    models = list(fits(x, truth := shape(x), 8))
    assert all(0.5 < model.sigma_ < 1.5 for model in models)
    assert sum(model.jumps_.tolist() == jumps for model in models) >= 7
    assert np.mean([hits(model, x, truth) for model in models]) > 0.88


def test_a_jump_may_be_anywhere_between_its_rows():
    x = np.arange(40.0)
    model, between = next(fits(x, 50 * (x > 20), 1)), np.linspace(20, 21, 101)
    assert np.mean([hits(model, between, 50 * (between > at)) for at in between[:-1]]) > 0.92


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential", "lognormal"])
def test_noise_makes_no_jumps(law):
    rng = np.random.default_rng(0)
    for x in rng.random((15, 80)):
        assert not len(SeriesRegressor().fit(x[:, None], 5 * np.sin(6 * x) + getattr(rng, law)(size=80)).jumps_)


def test_a_season_does_not_hide_a_jump_and_keeps_its_own():
    x = np.arange(180.0)
    assert next(fits(x, 15 * np.sin(x * np.pi / 6) + 6 * np.cos(x * np.pi / 2) - 12 * (x > 120), 1)).jumps_ == [120.5]
    square = next(fits(x, 10 * (x % 18 < 9), 1))
    assert_allclose(square.predict([[184], [193]]), [10, 0], atol=2)


@pytest.mark.parametrize("after", [0, -1, 3])
def test_a_season_that_stops_or_changes(after):
    x = np.arange(264.0)
    truth = 5 * np.sin(x * np.pi / 6) * np.where(x < 130, 1, after)
    for model in fits(x[:240], truth[:240], 2):
        assert_allclose(model.periods_, 12, rtol=0.02)
        assert_allclose(model.jumps_, [129.5], atol=3)
        assert np.std(model.predict(x[240:, None]) - truth[240:]) < 0.7


def test_two_close_periods_are_no_change():
    x = np.arange(240.0)
    model = next(fits(x, 4 * np.sin(x * np.pi / 6) + 3 * np.sin(x * np.pi / 7), 1))
    assert_allclose(model.periods_, [14, 12], rtol=0.02)
    assert not len(model.jumps_)


@pytest.mark.parametrize(("height", "width"), [(10, 1), (-8, 1.5)])
def test_a_lone_weak_peak_is_found(height, width):
    x = np.arange(2000.0)
    for model in fits(x, height * peak(x, 666, width), 2):
        assert model.predict([[666]]) == pytest.approx(height, abs=3)


def test_the_band_allows_for_detail_too_fine_to_follow():
    x = np.arange(4000.0)
    truth = 0.9 * np.sin(x / 3 + x * x / 2e4)
    model = SeriesRegressor(seasonal=False).fit(x[:, None], np.random.default_rng(0).normal(truth))
    assert hits(model, x, truth).mean() > 0.9
    assert model.predict(x[:, None], return_std=True)[1].mean() == pytest.approx(np.sqrt(1 + truth.var()), rel=0.1)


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


@pytest.mark.parametrize(
    ("x", "scale"), [([0.01, 1, 100], "log"), ([0, 0.01, 1, 100], "symlog"), ([1000.01, 1001, 1100], "linear")]
)
def test_the_plot_of_log_x(x, scale):
    x = np.array(x)
    assert fit_plot.draw(x, x, ("x", "y"), None, x, "spline", fit_plot.knee_of(x)).axes[0].get_xscale() == scale


@pytest.mark.parametrize("regressor", [SeriesRegressor, SpectralRegressor])
def test_a_tiny_weight_is_as_good_as_none(regressor):
    rng = np.random.default_rng(0)
    X, used = rng.random((100, 1)), rng.random(100) < 0.3
    y = rng.normal(3 * X[:, 0], 0.3)
    tiny, none = (regressor().fit(X, y, pd.Series(used + each)) for each in (1e-8, 0))
    assert tiny.sigma_ == pytest.approx(none.sigma_)
    assert_allclose(tiny.predict(X, return_std=True), none.predict(X, return_std=True), rtol=1e-5)


def test_the_summary_names_the_rows_around_a_jump(cli):
    days = pd.date_range("2024-02-10", periods=40)
    y = np.random.default_rng(0).normal(30 * (days.month == 3))
    pd.DataFrame({"day": days, "y": y}).to_csv("data.csv", index=False)
    assert "between 2024-02-29 and 2024-03-01" in cli("fit", "data.csv", "--y", "y").out


def test_the_plot_reaches_the_top_of_a_narrow_peak(cli, monkeypatch):
    x, drawn, draw = np.arange(3000.0), [], fit_plot.draw
    monkeypatch.setattr(fit_plot, "draw", lambda *given: drawn.append(given[3]["fitted"]) or draw(*given))
    pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(50 * peak(x, 1234, 1.5))}).to_csv("a.csv", index=False)
    assert cli("fit", "a.csv", "--y", "y").code == 0
    assert drawn[0].max() == pytest.approx(pd.read_csv("results/fit/fitted.csv")["fitted"].max())


def test_a_shift_in_the_last_two_rows_is_no_noise():
    x = np.arange(60.0)
    assert all(model.predict([[59]]) > 15 for model in fits(x, 20 * (x >= 58), 12))


@pytest.mark.parametrize("lasting", [lambda x: x < 180, lambda x: x > 164, lambda x: abs(x - 100) > 25])
def test_a_late_change_or_a_pause_leaves_the_forecast_right(lasting):
    x = np.arange(212.0)
    truth = 20 + 8 * np.sin(x * np.pi / 6) * lasting(x)
    for model in fits(x[:200], truth[:200], 2):
        assert_allclose(model.predict(x[200:, None]), truth[200:], atol=2.5)


def test_three_doses_do_not_swing():
    x = np.repeat([0, 1, 100.0], 6)
    assert next(fits(x, 100 * x / (x + 1), 1)).predict(np.linspace(0, 100)[:, None]).max() < 125


def test_weights_that_are_no_precisions_do_not_roughen_the_curve():
    x = np.arange(100.0)
    for y in np.random.default_rng(0).normal(5 * np.sin(x / 10), 1, (4, 100)):
        assert SeriesRegressor().fit(x[:, None], y, 0.9 ** (99 - x)).effective_df_ < 20


def test_intervals_cover_between_the_steps_of_a_random_walk():
    rng, x, inside = np.random.default_rng(0), np.arange(200.0)[:, None], []
    for y in rng.standard_normal((12, 200)).cumsum(axis=1):
        seen = np.arange(200) % 5 != 2
        mean, sd = SeriesRegressor().fit(x[seen], y[seen]).predict(x[~seen], return_std=True)
        inside.append(abs(mean - y[~seen]) < 1.96 * sd)
    assert 0.9 < np.mean(inside) < 0.98


def test_an_interaction_is_no_shared_error():
    X = np.repeat([[-1, -1], [-1, 1], [1, -1], [1, 1.0]], 10, axis=0)
    y = np.random.default_rng(0).normal(X @ [3, 2] + 1.5 * X.prod(axis=1), 0.2)
    ours, least_squares = SpectralRegressor().fit(X, y), SpectralRegressor(rule="none").fit(X, y)
    assert_allclose([ours.coef_, ours.coef_std_], [least_squares.coef_, least_squares.coef_std_], rtol=0.05)


def test_a_late_shift_in_level_is_no_new_season():
    x = np.arange(78.0)
    truth = 50 + 5 * np.sin(x * np.pi / 6) + 12 * (x >= 68)
    for model in fits(x[:72], truth[:72], 8):
        mean, sd = model.predict(x[72:, None], return_std=True)
        assert np.all(abs(mean - truth[72:]) < 3 * sd)


@pytest.mark.parametrize("months", [30, 48])
def test_a_december_peak_over_a_few_years(months):
    days = pd.date_range("2020-01", periods=months + 12, freq="MS")
    x = (days - days[0]).days.to_numpy(float)
    truth = 70 + x / 100 + np.resize([-3, -4, 0, 0, 1, 1, 0, 1, 0, 1, 4, 17], len(x))
    models = list(fits(x[:months], truth[:months], 8))
    assert all(np.std(model.predict(x[months:, None]) - truth[months:]) < 2.5 for model in models)
    assert np.mean([model.sigma_ for model in models]) == pytest.approx(1, abs=0.25)


def test_the_band_of_a_rough_log_curve_stays_near_the_data():
    x, rng = np.arange(150.0)[:, None], np.random.default_rng(0)
    y = np.exp(np.convolve(rng.standard_normal(153), [0.3, 0.6, 0.6, 0.3], "valid"))
    model = SeriesRegressor().fit(x, y)
    assert model.link_ == "log"
    assert model.predict([[160]], return_std=True)[1] < 3 * y.max()


@pytest.mark.parametrize(("rows", "period", "shift"), [(12, 4, 0), (16, 4, 0), (24, 4, 12), (24, 12, 0)])
def test_a_few_cycles_are_fitted_nearly_as_by_a_factor(rows, period, shift):
    x = np.arange(float(rows))
    truth = x / 5 + np.resize(np.resize([8, 0, -3, -9, 5], period), rows) + shift * (x > 14)
    models = list(fits(x, truth, 20))
    errors = [np.sum((model.predict(x[:, None]) - truth) ** 2) for model in models]
    assert np.mean(errors) < 2 * (period + 1 + bool(shift))
    assert np.mean([hits(model, x, truth) for model in models]) > 0.88


def test_x_that_differ_only_by_rounding():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.integers(30, size=100) + 1e-10 * rng.random(100))
        truth = 20 * np.sin(np.arange(100)) * (x < 15) + 50 * (x > 22)
        assert abs(next(fits(x, truth, 1)).predict(np.linspace(0, 29)[:, None])).max() < 150


def test_two_years_of_a_smooth_season_with_a_month_missing():
    x = np.delete(np.arange(36.0), 7)
    truth = 5 * np.cos(x * np.pi / 6)
    assert all(np.std(model.predict(x[23:, None]) - truth[23:]) < 1.5 for model in fits(x[:23], truth[:23], 10))
