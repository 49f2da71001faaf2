"""The smoother's algebra, against dense formulas and general optimisers."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from simstudy.regression.axes import linear_axis
from simstudy.regression.smoother import atoms as features
from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import DRIFT, LEVEL, Atom, Shape, columns_of
from simstudy.regression.smoother.cells import cells_of
from simstudy.regression.smoother.curve import curve_of
from simstudy.regression.smoother.evidence import AtomModel, Ridges
from simstudy.regression.smoother.forms import Form, Weighting, Wishes, settled
from simstudy.regression.smoother.noise import fit_noise
from simstudy.regression.smoother.trend import Trends, knots_for
from tests.regression.samples import few, seeds


def plain_fit(x, y, weights, knot_count=100):
    form = Form(cells_of(x, y, weights), Wishes(0.2, None, False, False), linear_axis(x), knots_for(x, knot_count))
    return settled(form, Weighting())


def one_trend(problem, atoms, ratios, trend):
    return AtomModel(atoms, Ridges(problem, problem.columns(atoms), ratios, problem.trends.take(np.array([trend]))))


@settings(max_examples=10)
@given(seeds)
def test_evidence_mean_and_variance_are_those_of_universal_kriging(seed):
    rng = np.random.default_rng(seed)
    x, weights = np.linspace(0, 1, 25) ** 1.5, rng.uniform(0.5, 2, 25)
    y = rng.normal(np.sin(5 * x), 0.2)
    fit = plain_fit(x, y, weights)
    problem, new = fit.models[0].problem, np.r_[rng.uniform(0, 0.4, 5), rng.uniform(0.6, 1.5, 10), -0.3]
    trend = rng.choice(np.flatnonzero(problem.trends.strength < 1e4))
    atoms, ratios = (Atom(Shape("step", 0.5, 0.01)), Atom(DRIFT)), rng.uniform(1, 20, 2)
    model = one_trend(problem, atoms, ratios, trend)
    kernel, strength = problem.basis.knots.kernels[problem.trends.kernel[trend]], problem.trends.strength[trend]

    def covariance(first, second):
        return 0.04 * (
            strength * kernel(first, second) + columns_of(atoms, first).T * ratios @ columns_of(atoms, second)
        )

    total, line = covariance(x, x) + np.diag(0.04 / weights), np.vander(x, 2)
    right = np.vstack([covariance(x, new), np.vander(new, 2).T])
    solution = np.linalg.solve(np.block([[total, line], [line.T, np.zeros((2, 2))]]), right)
    curve, variance = curve_of(fit, model), np.diag(covariance(new, new)) - np.sum(solution * right, axis=0)
    inside = (new > 0) & (new < 1)
    assert_allclose(curve.variance(new)[inside], variance[inside], rtol=0.03)
    assert np.all(curve.variance(new) > 0.97 * variance)
    assert_allclose((curve.mean(new) - y @ solution[:25]) / np.sqrt(variance), 0, atol=0.01)

    contrasts = linalg.null_space(line.T)
    among = contrasts.T @ total @ contrasts
    restricted = np.linalg.slogdet(among)[1] + np.linalg.slogdet(line.T @ line)[1]
    restricted += y @ contrasts @ np.linalg.solve(among, contrasts.T @ y)
    trends = model.regression.trends
    log_prior = trends.log_weight - np.log(trends.removed).sum() / 2
    log_prior -= np.log1p(0.04 * strength / (prior.LARGEST_TREND * np.ptp(y)) ** 2)
    assert model.regression.log_joint - log_prior == pytest.approx(-restricted / 2, abs=1e-6)

    smoother = np.linalg.solve(
        np.block([[total, line], [line.T, np.zeros((2, 2))]]), np.vstack([covariance(x, x), line.T])
    )
    assert_allclose(model.leverages, np.diag(smoother[:25]), atol=1e-7)


def test_fewer_knots_than_cells_give_nearly_the_same_curve():
    rng = np.random.default_rng(0)
    x = np.sort(np.r_[0, rng.uniform(0, 0.3, 60), rng.uniform(0.6, 1, 60), 1])
    y, new = rng.normal(np.sin(7 * x), 0.2), np.linspace(0, 1, 50)

    def curve_with(knot_count):
        fit = plain_fit(x, y, np.ones(len(x)), knot_count)
        problem = fit.models[0].problem
        kernel = [(kernel.name, kernel.length) for kernel in problem.basis.knots.kernels].index(
            ("matern", prior.LONGEST_LENGTH)
        )
        trends = Trends(
            np.array([kernel]), np.array([1e4]), 1 / (1 + 1e4 * problem.basis.variances[[kernel]]), np.zeros(1)
        )
        return curve_of(fit, AtomModel((), Ridges(problem, problem.columns(()), np.empty(0), trends)))

    exact, quick = curve_with(122), curve_with(50)
    assert_allclose((quick.mean(new) - exact.mean(new)) / np.sqrt(exact.variance(new)), 0, atol=0.02)
    assert_allclose(quick.variance(new), exact.variance(new), rtol=0.02)


@few
@given(seeds)
def test_waves_and_their_tangents(seed):
    rng = np.random.default_rng(seed)
    u, cycles, coefficients = rng.uniform(-1, 2, 30), float(rng.uniform(2, 50)), rng.standard_normal(4)
    atoms, angles = (Atom(LEVEL, cycles, 3), Atom(LEVEL, cycles)), 2 * np.pi * cycles * np.outer([3, 1], u - 0.5)
    assert_allclose(columns_of(atoms, u), [f(angle) for angle in angles for f in (np.cos, np.sin)], atol=1e-10)
    slopes = [f(angle) * angle / cycles for angle in angles for f in (lambda t: -np.sin(t), np.cos)]
    tangent = features.tangents(atoms, coefficients, features.parameters_of(atoms), u)
    assert_allclose(tangent[0], coefficients @ slopes / 4, atol=0.02)  # A unit is a quarter of a cycle.


def test_the_noise_is_the_mode_of_its_posterior():
    u, df = np.linspace(0, 1, 60), np.full(60, 4.0)
    squares = df * np.exp(3 * u + 0.3 * np.sin(40 * u))
    cosines = np.cos(np.pi * np.outer(u, np.arange(7)))

    def loss(beta):
        return (
            df @ cosines @ beta
            + squares @ np.exp(-cosines @ beta)
            + np.sum((np.arange(7) * beta / prior.NOISE_SD) ** 2)
        )

    assert_allclose(fit_noise(u, squares, df, None).mean, optimize.minimize(loss, np.zeros(7)).x, atol=1e-3)


@pytest.mark.parametrize(("cycles", "cell_count"), [(3, 14_286), (20_000, 100_000)])
def test_neighbours_are_pooled_only_where_no_detail_is_lost(cycles, cell_count):
    x = np.linspace(0, 1, 100_000)
    y = np.random.default_rng(0).normal(np.sin(2 * np.pi * cycles * x))
    assert len(cells_of(x, y, np.ones(len(x))).x) == cell_count
