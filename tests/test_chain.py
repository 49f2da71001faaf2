"""The chain's posterior against a sum over every nonincreasing profile."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from simstudy import chain


def profiles(ends, mass):
    """Every nonincreasing sequence of levels, and its log prior probability."""
    paths = np.array(list(itertools.combinations_with_replacement(range(len(mass) - 1, -1, -1), len(ends))))
    log_prior = np.log(mass[paths[:, 0]])
    for block, (start, end) in enumerate(zip([0, *ends], ends[:-1])):
        stay = ((start + 1) / (end + 1)) ** chain.DROP_RATE
        here, after = paths[:, block], paths[:, block + 1]
        drop = (1 - stay) * mass[after] / np.cumsum(mass)[np.maximum(here - 1, 0)]
        log_prior += np.log(np.where(here == 0, 1, np.where(here == after, stay, drop)))
    return paths, log_prior


def enumerated(y, noise_var, variances, mass):
    """The log evidence, and the posterior mean and variance."""
    ends = chain.block_ends(len(y))
    paths, log_prior = profiles(ends, mass)
    v = np.repeat(variances[paths], np.diff(ends, prepend=0), axis=1)
    log_joint = log_prior + stats.norm.logpdf(y, scale=np.sqrt(v + noise_var)).sum(axis=1)
    chance, w = special.softmax(log_joint), v / (v + noise_var)
    mean = chance @ w * y
    return special.logsumexp(log_joint), mean, chance @ (w * noise_var + (w * y - mean) ** 2)


@pytest.mark.parametrize("size", [1, 30, 1e4])
@pytest.mark.parametrize("seed", range(5))
def test_smoothing_any_likelihood(seed, size):
    rng = np.random.default_rng(seed)
    ends, mass = np.cumsum(rng.integers(1, 50, seed + 1)), rng.dirichlet(np.ones(7))
    table = size * rng.standard_normal((len(ends), 7))
    paths, log_prior = profiles(ends, mass)
    assert np.exp(log_prior).sum() == pytest.approx(1)
    log_joint = log_prior + table[np.arange(len(ends)), paths].sum(axis=1)
    log_evidence, probabilities = chain.smooth(table, ends, mass)
    assert log_evidence == pytest.approx(special.logsumexp(log_joint), abs=1e-9)
    expected = np.tensordot(special.softmax(log_joint), paths[:, :, None] == np.arange(7), 1)
    assert_allclose(probabilities, expected, atol=1e-10)


@pytest.mark.parametrize("noise_var", [2.0, np.array([3, 0.5, 40])], ids=["equal", "unequal"])
@pytest.mark.parametrize("y", [[5, -2, 0.3], [0, 0, 0], [0.1, 0.2, 900], [1e9, 3, -1]], ids=str)
def test_the_posterior(y, noise_var):
    y = np.array(y, dtype=float)
    fit = chain.posterior(y[None], noise_var)
    log_evidence, mean, variance = enumerated(
        y, noise_var, np.min(noise_var) * chain.LEVELS.variances, chain.LEVELS.mass
    )
    assert_allclose(fit.log_evidence, log_evidence, rtol=1e-11)
    assert_allclose(fit.weights[0] * y, mean, rtol=1e-10)
    assert_allclose(fit.variance[0], variance, rtol=1e-9)
