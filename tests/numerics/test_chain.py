"""The chain's posterior against a sum over every nonincreasing profile."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from simstudy._numerics import chain, power_laws


def profiles(ends, mass, prior):
    """Every nonincreasing sequence of levels, and its log prior probability."""
    paths = np.array(list(itertools.combinations_with_replacement(range(len(mass) - 1, -1, -1), len(ends))))
    drop = np.tril(np.tile(np.r_[prior.ending, mass[1:]], (len(mass), 1)), -1) + prior.holding * np.eye(len(mass))
    drop[0, 0] = 1
    drop /= drop.sum(axis=1, keepdims=True)
    log_prior = np.log(mass[paths[:, 0]])
    for block, (start, end) in enumerate(zip([0, *ends], ends[:-1])):
        stay = ((prior.delay + start) / (prior.delay + end)) ** prior.rate
        log_prior += np.log((stay * np.eye(len(mass)) + (1 - stay) * drop)[paths[:, block], paths[:, block + 1]])
    return paths, log_prior


def power_law_prior(p):
    """Each profile (m/i)ᵃ, for so few coordinates that each is a step of its own, and its log prior probability."""
    decays, log_meetings = power_laws.DECAYS, np.arange(1, np.log(p) + 1.1, 0.4)
    by_decay = np.gradient(decays) / decays**2
    by_meeting = [integrate.quad(lambda t: 3 / (2 + t) ** 2, low, low + 0.4)[0] for low in log_meetings]
    variances = [(m / np.arange(1, p + 1)) ** a for m in np.exp(log_meetings) for a in decays]
    return np.array(variances), np.log(np.outer(by_meeting, by_decay / by_decay.sum())).ravel()


def ordered_prior(p, levels_of=lambda prior: (chain.levels_at(chain.NODES, prior), prior)):
    """Every profile of the chains and the power laws, for p single coordinates, and its log prior probability."""
    laws, log_mass = power_law_prior(p)
    variances, log_priors = [laws], [log_mass]
    for prior in chain.chains(p):
        levels, prior = levels_of(prior)
        paths, log_prior = profiles(np.arange(1, p + 1), levels.mass, prior)
        variances.append(levels.variances[paths])
        log_priors.append(log_prior + np.log(prior.odds))
    return np.vstack(variances), np.concatenate(log_priors) - np.log(1 + sum(each.odds for each in chain.chains(p)))


def enumerated(y, noise_var, v, log_prior, shrinking=None):
    """The log evidence, and the posterior mean and variance, when θ is N(0, v) for one of the rows of v."""
    log_joint = log_prior + stats.norm.logpdf(y, scale=np.sqrt(v + noise_var)).sum(axis=1)
    v = v if shrinking is None else shrinking
    chance, w = special.softmax(log_joint), v / (v + noise_var)
    mean = chance @ w * y
    return special.logsumexp(log_joint), mean, chance @ (w * noise_var + (w * y - mean) ** 2)


def posterior(y, noise_var):
    """The log evidence, the weights and the variances, with the prior on θ itself."""
    p, unit = y.shape[1], np.median(noise_var)
    ends = chain.block_ends(p)
    if np.ndim(noise_var):
        fit = chain.ordered_coordinates(y * y / unit, noise_var / unit)
    else:
        fit = chain.ordered_blocks(np.add.reduceat(y * y / unit, np.r_[0, ends[:-1]], axis=1), ends).by_coordinate(ends)
    return fit.log_evidence - p / 2 * np.log(unit), fit.weights, fit.variance(y, noise_var)


@pytest.mark.parametrize("seed", range(40))
def test_any_blocks_and_levels(seed):
    """Long blocks in a wrong order give likelihoods far past the range of floats, and make levels hopeless."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rng.choice([3, 300]), 1 + seed % 6)
    levels = chain.Levels(np.r_[0, np.sort(np.exp(rng.uniform(-3, 8, 6)))], rng.dirichlet(np.ones(7)))
    scales = np.sqrt(1 + rng.choice(levels.variances, len(sizes)))
    y = np.repeat(np.sort(scales)[::-1] if seed % 4 else scales, sizes) * rng.standard_normal(sizes.sum())
    ends, prior = np.cumsum(sizes), chain.ABRUPT if seed % 5 == 0 else chain.FADING
    paths, log_prior = profiles(ends, levels.mass, prior)
    assert np.exp(log_prior).sum() == pytest.approx(1)
    fit = chain.block_posterior(np.add.reduceat(y * y, ends - sizes)[None], ends, levels, prior)
    log_evidence, mean, variance = enumerated(y, 1.0, np.repeat(levels.variances[paths], sizes, axis=1), log_prior)
    weights, spread = np.repeat([fit.weights[0], fit.spread[0]], sizes, axis=1)
    assert_allclose(fit.log_evidence, log_evidence, rtol=1e-11)
    assert_allclose(weights * y, mean, atol=1e-9)
    assert_allclose(weights + spread * y * y, variance, atol=1e-9)


@pytest.mark.parametrize("noise_var", [2.0, np.array([3, 0.5, 40])], ids=["equal", "unequal"])
@pytest.mark.parametrize("y", [[5, -2, 0.3], [0, 0, 0], [0.1, 0.2, 900], [1e9, 3, -1]], ids=str)
def test_the_posterior(y, noise_var):
    y, unit = np.array(y, dtype=float), np.median(noise_var)
    span = np.log(np.min(noise_var) / unit), np.log(np.max(noise_var) / unit)
    v, log_prior = ordered_prior(3, lambda prior: chain.stretched(prior, *span))
    found_evidence, weights, variances = posterior(y[None], noise_var)
    log_evidence, mean, variance = enumerated(y, noise_var, unit * v, log_prior)
    assert_allclose(found_evidence, log_evidence, rtol=1e-11)
    assert_allclose(weights[0] * y, mean, rtol=1e-10)
    assert_allclose(variances[0], variance, rtol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_skipping_hopeless_levels_changes_nothing(seed):
    """Variances that differ in their last digit take the path that skips no level."""
    rng = np.random.default_rng(seed)
    theta = 10 ** rng.uniform(0, 6) * np.arange(1, 3001) ** -rng.uniform(0.3, 4) * rng.standard_normal(3000)
    theta[rng.integers(3000)] += seed % 3 * 10
    y = theta + rng.standard_normal((2, 3000))
    for skipping, full in zip(posterior(y, 1.0), posterior(y, np.r_[np.ones(2999), 1 + 1e-15])):
        assert_allclose(skipping, full, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("p", [9, 70, 700])
def test_power_laws_on_steps_of_several_blocks(p):
    rng, ends = np.random.default_rng(p), chain.block_ends(p)
    y, sizes = rng.normal(0, np.sqrt(1 + 50 / np.arange(1, p + 1) ** 1.5)), np.diff(ends, prepend=0)
    steps, variances, log_mass = power_laws.profiles(ends)
    v, noise = np.repeat(variances[steps].T, sizes, axis=1), rng.uniform(0.2, 5, p)
    assert np.all(np.diff(v) <= 0)
    by_block = chain.Shrinkage(*power_laws.by_block(np.add.reduceat(y * y, ends - sizes)[None], ends))
    by_coordinate = chain.Shrinkage(*power_laws.by_coordinate(y[None] ** 2, noise, ends))
    for fit, noise_var in [(by_block.by_coordinate(ends), 1.0), (by_coordinate, noise)]:
        log_evidence, mean, variance = enumerated(y, noise_var, v, log_mass)
        assert_allclose(fit.log_evidence, log_evidence)
        assert_allclose([fit.weights[0] * y, fit.variance(y, noise_var)[0]], [mean, variance], atol=1e-7)
