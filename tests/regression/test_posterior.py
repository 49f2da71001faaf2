import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from simstudy.regression import posterior as core
from simstudy.regression.orthogonal.fitting import SMOOTH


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
