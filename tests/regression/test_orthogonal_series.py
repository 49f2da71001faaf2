from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import PPoly, make_smoothing_spline
from scipy.signal import lfilter

from simstudy.regression import SeriesRegressor
from simstudy.regression import pieces as cubics
from simstudy.regression import posterior as core
from simstudy.regression.orthogonal.differences import squared_differences
from simstudy.regression.orthogonal.knots import with_fine_features
from simstudy.regression.orthogonal.splines import splines_for
from tests.regression.samples import few, seeds, wave


def test_the_spline_basis_diagonalises_scipys_smoothing_spline():
    rng = np.random.default_rng(0)
    x, y, weights = np.r_[0, np.sort(rng.random(30)), 1], rng.standard_normal(32), rng.uniform(0.2, 5, 32)
    basis, new = splines_for(x, y, weights, x), np.linspace(0, 1, 200)
    kept = np.r_[1, 1, basis.d**2 / (basis.d**2 + 1e-4)]
    curve = basis.curve(core.Posterior.plug_in(kept, 1.0, 1.0))
    assert_allclose(curve.mean(new), make_smoothing_spline(x, y, weights, lam=1e-4)(new), atol=1e-8)
    leverages = [make_smoothing_spline(x, unit, weights, lam=1e-4)(at) for at, unit in zip(x, np.eye(32))]
    assert_allclose(curve.variance(x) * weights, leverages, rtol=1e-6)


@few
@given(seeds)
def test_cubic_pieces_are_scipys(seed):
    rng = np.random.default_rng(seed)
    breaks = np.sort(rng.random(rng.integers(2, 30)))
    pieces, x = rng.standard_normal((4, len(breaks) - 1)), np.r_[rng.uniform(-1, 2, 50), breaks]
    for points in (x, np.sort(np.r_[x, rng.random(3000)])):
        assert_allclose(cubics.cubic_at(pieces, breaks, points), PPoly(pieces, breaks)(points), atol=1e-12)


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


def test_each_axis_wins_where_it_should():
    rng = np.random.default_rng(0)
    holes, skewed = np.sort(rng.choice(np.linspace(0, 1, 900), 600, replace=False)), rng.lognormal(0, 2, 600)
    for x, truth, axis in ((holes, np.cos(50 * np.pi * holes), "x"), (skewed, np.sin(3 * np.log(skewed)), "rank")):
        model = SeriesRegressor("cosine").fit(x[::2, None], truth[::2] + 0.1 * rng.standard_normal(300))
        assert model.axis_ == axis
        assert np.median(np.abs(model.predict(x[1::2, None]) - truth[1::2])) < 0.06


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


@few
@given(seeds, st.integers(1, 4))
def test_differences_ignore_polynomials_and_estimate_the_noise(seed, order):
    rng = np.random.default_rng(seed)
    x, weights = np.sort(rng.random(4000)), rng.uniform(0.2, 5, 4000)
    noise, polynomial = rng.normal(0, 2 / np.sqrt(weights)), np.polyval(100 * rng.random(order), x)
    squares = squared_differences(x, polynomial + noise, weights, order)
    assert_allclose(squares, squared_differences(x, noise, weights, order), atol=1e-8)
    assert squares.mean() == pytest.approx(4, rel=0.2)


def test_cosines_follow_changing_noise_and_ignore_an_outlier():
    X, y = wave(0, 200, noise=1)
    truth, sd = np.sin(6 * X[:, 0]), 0.05 + X[:, 0]
    model = SeriesRegressor("cosine").fit(X, truth + (y - truth) * sd)
    assert model.heteroscedastic_
    assert np.median(np.abs(np.log(model.noise_std(X) / sd))) < 0.2
    X, y = wave(0)
    y[3] += 15
    assert np.std(SeriesRegressor("cosine").fit(X, y).predict(X) - np.sin(6 * X[:, 0])) < 0.15
