import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import simstudy
from simstudy.theory import least_favourable, minimax, pinsker, sparse_bounds, tabulated
from simstudy.theory.discrete_priors import bayes_risk, one_spike_risk
from simstudy.theory.level_chains import LevelChain, bayes_risk_from_below, posterior

# The minimax risk of one mean in [−τ, τ], with half a unit of its last digit.
ONE_MEAN = {0.5: (0.199, 5e-4), 1: (0.4496, 5e-5), 2: (0.6448, 5e-5), 3: (0.7505, 5e-5), 4: (0.815, 5e-4)}


def two_point_risk(tau):
    return integrate.quad(lambda z: (tau * np.tanh(tau * (tau + z)) - tau) ** 2 * stats.norm.pdf(z), -12, 12)[0]


def simulated_bayes_risk(thetas, masses, count=40_000):
    """By brute force, for a prior on the rows of `thetas`. It returns the mean and its standard error."""
    rng = np.random.default_rng(0)
    y = thetas[rng.choice(len(thetas), count, p=masses)] + rng.standard_normal((count, thetas.shape[1]))
    weights = special.softmax(y @ thetas.T - (thetas**2).sum(axis=1) / 2 + np.log(masses), axis=1)
    variances = weights @ (thetas**2).sum(axis=1) - ((weights @ thetas) ** 2).sum(axis=1)
    return variances.mean(), stats.sem(variances)


@pytest.mark.parametrize("tau", ONE_MEAN)
def test_one_mean_is_just_under_the_known_minimax_risk(tau):
    known, rounding = ONE_MEAN[tau]
    for name, p in (("ordered_sparse", 50), ("sparse", 1)):
        assert 0.998 * known < minimax(name, p=p, s=1, R=3 * tau**2, lam=3) / 3 <= known + rounding
    assert 0.998 * known < minimax("monotone", s=1, R=4 * tau**2) <= known + rounding
    assert 0.998 * known < minimax("sobolev", p=1, beta=2, radius=tau) <= known + rounding


@pytest.mark.parametrize(("s", "R"), [(1, 1e-8), (7, 0.013), (10, 1), (100, 0.77), (10**9, 0.5)])
def test_a_weak_signal_has_the_two_point_risk(s, R):
    assert 0.999 < minimax("ordered_sparse", s=s, R=R) / (s * two_point_risk(np.sqrt(R))) <= 1


def test_the_bound_beats_product_priors():
    products = {(1, 16): 0.814, (10, 16): 5.12, (10, 100): 5.32, (100, 16): 48.2}
    assert all(minimax("ordered_sparse", s=s, R=R) > value for (s, R), value in products.items())
    assert minimax("sparse", p=1000, s=10, R=16) > 48


def test_no_bound_exceeds_the_risk_of_a_known_rule():
    rng = np.random.default_rng(0)
    for _ in range(150):
        s, tau = int(10 ** rng.uniform(0, 4)), 10 ** rng.uniform(-2, 3)
        linear = s * tau**2 / (1 + tau**2)
        assert 0 < minimax("monotone", s=s, R=tau**2) <= minimax("ordered_sparse", s=s, R=tau**2) <= linear
        p, beta = int(10 ** rng.uniform(0, 4)), rng.uniform(0.6, 4)
        assert 0.795 < minimax("sobolev", p=p, beta=beta, radius=tau) / pinsker.minimax_risk(p, beta, tau, 1.0) <= 1


@pytest.mark.parametrize(("p", "s"), [(3, 2), (50, 7), (1000, 100), (10**9, 1), (10**12, 10**6)])
def test_the_sparse_bound_lies_under_the_best_soft_threshold_and_near_it(p, s):
    cut = np.linspace(0, 8, 801)
    at_zero = 2 * ((1 + cut**2) * stats.norm.sf(cut) - cut * stats.norm.pdf(cut))
    assert 0.7 < minimax("sparse", p=p, s=s, R=1e4) / np.min((p - s) * at_zero + s * (1 + cut**2)) < 1


def test_the_balls_lie_between_what_they_hold_and_what_holds_them():
    assert 0.8 < minimax("lp_ball", p=500, q=2, radius=30) / (500 * 900 / 1400) < 1
    ball = minimax("lp_ball", p=500, q=1, radius=40)
    assert 0.97 * minimax("sparse", p=500, s=20, R=4) < ball <= minimax("weak_lp", p=500, q=1, radius=40) < 500


def test_the_quadratures_against_brute_force():
    assert 1 - 2e-5 < bayes_risk(np.array([1.3]), np.ones(1)) / two_point_risk(1.3) < 1
    assert bayes_risk(np.array([tabulated.SIGN_LEVEL]), np.ones(1)) > tabulated.SIGN_RISK
    atoms, masses = np.array([1.7, 4.0]), np.array([0.7, 0.3])
    thetas = np.vstack([sign * atom * np.eye(5) for sign in (1, -1) for atom in atoms])
    risk, se = simulated_bayes_risk(thetas, np.repeat(np.tile(masses, 2), 5) / 10)
    assert one_spike_risk(5, atoms, masses) == pytest.approx(risk, abs=4 * se)


def test_telling_the_other_coordinates_lowers_the_risk_of_independent_spikes():
    # At τ = 1 every spike is ±1, and the bound is largest when the share of spikes is s/p.
    thetas = np.array([theta for theta in itertools.product((-1.0, 0.0, 1.0), repeat=4) if theta.count(0) >= 1])
    share = 3 / 4
    masses = np.prod(np.where(thetas == 0, 1 - share, share / 2), axis=1)
    risk, se = simulated_bayes_risk(thetas, masses / masses.sum())
    assert 0.7 * risk < sparse_bounds._independent_spikes(4, 3, 1.0) < risk + 4 * se


@pytest.mark.parametrize("signed", [True, False])
def test_a_chain_against_the_list_of_all_its_paths(signed):
    chain = LevelChain.sticky(np.array([0, 1.2, 2.5, 4]), 3, signed)
    thetas, masses = [], []
    for path in itertools.product(range(4), repeat=3):
        mass = np.prod([chain.steps[i, before, now] for i, (before, now) in enumerate(zip((3, *path), path))])
        for signs in itertools.product((1, -1) if signed else (1,), repeat=3):
            if mass > 0:
                thetas.append(chain.levels[list(path)] * signs)
                masses.append(mass / (8 if signed else 1))
    thetas, masses, rng = np.array(thetas), np.array(masses), np.random.default_rng(1)
    assert (np.diff(np.abs(thetas)) <= 0).all()

    y = chain.observe(rng, 5)
    weights = special.softmax(y.T @ thetas.T - (thetas**2).sum(axis=1) / 2 + np.log(masses), axis=1)
    np.testing.assert_allclose(posterior(chain, y).mean.T, weights @ thetas)
    risk, se = simulated_bayes_risk(thetas, masses)
    assert 0.96 * risk < bayes_risk_from_below(chain, rng, 40_000) < risk - se


@pytest.mark.parametrize(("name", "s", "tau"), [("one_mean", 1, 8.0), ("ordered_sparse", 2, 3), ("monotone", 3, 1.4)])
def test_the_table_holds_what_its_code_computes(name, s, tau):
    table = tabulated.entries(name)
    (stored,) = table.risk[(table.s == s) & (table.tau == tau)]
    assert least_favourable.entry(name, s, tau) == pytest.approx(stored, rel=2e-3)


@pytest.mark.parametrize(
    ("name", "symbols", "message"),
    [
        ("ordered", {"s": 1, "R": 1}, "unknown class"),
        ("sparse", {"s": 1, "R": 1}, "needs p"),
        ("sparse", {"p": 3, "s": 4, "R": 1}, "s=4"),
        ("monotone", {"s": 1, "R": -1}, "R=-1"),
        ("monotone", {"s": 1, "R": 1, "beta": 1}, "has no beta"),
        ("sobolev", {"p": 5, "beta": 1, "radius": 1, "lam": 0}, "lam=0"),
    ],
)
def test_bad_input(name, symbols, message):
    with pytest.raises(simstudy.InputError, match=message):
        minimax(name, **symbols)


def test_a_study_has_the_bound_of_its_class():
    def bound(*overrides):
        study = simstudy.run(*overrides, "p=50", "estimator=mle", "replicates=2", "noise.sigma=2")
        return study.summary["minimax_bound"][0]

    assert bound("signal.s=5", "signal.R=36") == minimax("ordered_sparse", s=5, R=36, lam=4)
    assert bound("signal=sobolev", "noise.n=4") == minimax("sobolev", p=50, beta=1, radius=10)
    assert pd.isna(bound("noise=laplace"))
