"""Each estimator against a value found another way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from sklearn.linear_model import Ridge

from simstudy import estimators as rules
from simstudy.theory import table1
from tests.helpers import falling

RNG = np.random.default_rng(3)
Y = np.r_[6.0, -4, 3, 3, -2, np.zeros(25)] + RNG.standard_normal(30)
seeds = st.integers(0, 2**32)


def sample(seed, p=25):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(p) * (1 + 4 * rng.random() * np.exp(-np.arange(p) / 4))


def best(objective, low, high):
    """The maximiser: the best of a grid, polished."""
    grid = np.linspace(low, high, 60)
    peak = int(np.argmax([objective(x) for x in grid]))
    bounds = grid[max(peak - 1, 0)], grid[min(peak + 1, 59)]
    return optimize.minimize_scalar(lambda x: -objective(x), bounds=bounds, options={"xatol": 1e-11}).x


@given(seeds, st.sampled_from([0, 0.25, 1]))
def test_isotonic_eb(seed, margin):
    y = sample(seed)
    fitted = falling(y**2)
    weights = np.where(fitted > 0.8 * (1 + margin), 1 - 0.8 / fitted, 0)
    estimate = rules.isotonic_eb(y, 0.8, margin=margin)
    assert_allclose([estimate.mean, estimate.variance], [weights * y, 0.8 * weights], atol=1e-12)


@given(seeds, st.integers(0, 30))
def test_unknown_sigma(seed, df):
    y, rss = sample(seed), 50.0 * df
    trailing = max(0, int(np.ceil((25 + df) / 4)) - df)
    noise = (rss / (25 + df) + np.sum(y[25 - trailing :] ** 2)) / (df + trailing)
    fitted = falling(np.r_[y[: 25 - trailing] ** 2, noise], np.r_[np.ones(25 - trailing), df + trailing])
    estimate = rules.isotonic_eb_unknown_sigma(y, **({"rss": rss, "residual_df": df} if df else {}))
    assert_allclose(estimate.weights, np.r_[1 - fitted[-1] / fitted[:-1], np.zeros(trailing)], atol=1e-12)
    assert_allclose(estimate.fitted_noise_var, fitted[-1])


def test_deaton_maximises_equation_14():
    n, gamma, beta, rss = 20, 2, 5, 9.0
    coefficients = np.array([5, -6, 2, 0.3, 1.5, -0.2])
    powers, squares = np.r_[np.full(6, 2 * gamma - 1), n - 6 + 2 * (gamma - 1)], np.r_[coefficients**2, rss + 2 / beta]

    def minus_log_likelihood(rises):
        return -np.sum(powers * np.log(np.cumsum(rises)) - np.cumsum(rises) * squares) / 2

    bounds, options = [(1e-9, None), *[(0, None)] * 6], {"ftol": 1e-15, "gtol": 1e-10}
    kappa = np.cumsum(optimize.minimize(minus_log_likelihood, np.full(7, 0.1), bounds=bounds, options=options).x)
    estimate = rules.deaton(coefficients / np.sqrt(n), rss=rss, residual_df=n - 6)
    assert_allclose(estimate.mean * np.sqrt(n), (1 - kappa[:-1] / kappa[-1]) * coefficients, atol=1e-4)
    assert_allclose(estimate.fitted_noise_var * n, 1 / kappa[-1], rtol=1e-4)


@pytest.mark.parametrize("split", ["printed", "corrected"])
@pytest.mark.parametrize("bins", ["pilot", "true_scale"])
def test_cloned_eb_follows_lemma_20(split, bins):
    noise_var, nu, R, theta = 0.5, 1.0, 20.0, np.r_[4.4, 4, 3, 2, 1, np.zeros(25)]
    cloning, splitting = np.random.default_rng(7).standard_normal((30, 2)).T * np.sqrt([[noise_var], [nu]])
    folds = [Y + cloning + splitting, Y + cloning - splitting]
    first, second = [fold**2 / 2 - nu if split == "printed" else fold**2 - 2 * nu for fold in folds]
    scale = np.clip(falling(first), 0, R) if bins == "pilot" else theta**2
    profile = np.clip(falling(second, 1 / 2 ** np.floor(np.log2((scale + nu) / nu))), 0, R)
    estimate = rules.cloned_eb(Y, noise_var, R=R, split=split, bins=bins, theta=theta, rng=7)
    assert_allclose(estimate.mean, profile / (profile + nu) * (Y - cloning), atol=1e-12)


@given(seeds, st.integers(1, 9), st.sampled_from(["left", "interpolate", "right"]))
def test_crossfit_eb(seed, s, fill):
    y = sample(seed)
    noise, expected = np.mean(y[s:] ** 2), np.zeros(25)
    for i in range(s):
        others = np.arange(1 - i % 2, s, 2)
        fitted = dict(zip(others, falling(y[others] ** 2 - noise))) if len(others) else {}
        near = [fitted[j] for j in (i - 1, i + 1) if j in fitted] or [0]
        value = {"left": fitted.get(i - 1, 1e300), "right": fitted.get(i + 1, 0), "interpolate": np.mean(near)}[fill]
        expected[i] = max(value, 0) / (max(value, 0) + noise) * y[i]
    assert_allclose(rules.crossfit_eb(y, s=s, fill=fill).mean, expected, atol=1e-12)


def test_closed_forms():
    theta = np.linspace(3, 0, 30)
    assert_allclose(rules.mle(Y, 2).mean, Y)
    assert_allclose(rules.oracle(Y, 2, theta=theta).mean, theta**2 / (theta**2 + 2) * Y)
    assert_allclose(rules.g_prior(Y, 2, g=3).mean, 0.75 * Y)
    assert_allclose(rules.g_prior(Y, 2, n=9).mean, 0.9 * Y)
    assert_allclose(rules.james_stein(Y, 2, t=0.5).mean, (1 - 0.5 * 28 * 2 / (Y @ Y)) * Y)
    assert_allclose(rules.james_stein([0.1, 0.1], 1).mean, [0.1, 0.1])
    assert not rules.james_stein(Y, 100).mean.any()
    assert_allclose(rules.pcr([1, 2, 3], 1, components=2).mean, [1, 2, 0])
    assert_allclose(rules.pcr([1, 2, 3], 1, components=2, d=[2, 1, 3]).mean, [1, 0, 3])
    assert_allclose(rules.hard_threshold([3, -2, 1], 1).mean, [3, -2, 0])
    assert_allclose(rules.soft_threshold([3, -2, 1], 4, threshold=0.75).mean, [1.5, -0.5, 0])
    assert_allclose(
        rules.soft_threshold([3, -2, 1], 1).mean, np.array([3, -2, 0]) - np.sqrt(2 * np.log(3)) * np.array([1, -1, 0])
    )
    blocks = rules.block_james_stein([3, 4, 0.5, 0.5, 6], 1, length=2, threshold=4.5).mean
    assert_allclose(blocks, [3 * 16 / 25, 4 * 16 / 25, 0, 0, 6 * (1 - 4.5 / 36)])


@pytest.mark.parametrize("penalty", [0.7, np.linspace(0.1, 5, 30)])
def test_ridge_is_scikit_learns(penalty):
    d = np.geomspace(3, 0.2, 30)
    expected = Ridge(1.0, fit_intercept=False).fit(np.diag(d / np.sqrt(penalty)), d * Y).coef_ / np.sqrt(penalty)
    assert_allclose(rules.ridge(Y, d**-2, penalty=penalty, d=d).mean, expected)


def test_garotte_solves_breimans_problem():
    factors = [best(lambda c, y=y: -((y - c * y) ** 2) / 2 - 1.5 * 2 * c, 0, 1) for y in Y]
    assert_allclose(rules.garotte(Y, 2, penalty=1.5).weights, factors, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "printed", "null_risk"),
    [
        ("grn", lambda t: 1 / (1 + t**-2), 0.4670),
        ("gri1", lambda t: 1 / (1 + (1 + t**-2) ** 2 / t**2), 0.3160),
        ("gri", lambda t: 2 / ((1 - np.sqrt(1 - 4 * t**-2)) * t**2) if t**2 > 4 else 0, 0.1529),
        ("grp", lambda t: t**2 > 2, stats.chi2.sf(2, 3)),
        ("grc", lambda t: max(1 - t**-2, 0), 0.3333),
    ],
)
def test_table1(name, printed, null_risk):
    assert_allclose(getattr(rules, name)(2 * Y, 4).mean, [2 * y * printed(y) for y in Y], atol=1e-12)
    assert table1.risk(table1.WEIGHTS[name], 0) == pytest.approx(null_risk, abs=6e-5)
    loss = (getattr(rules, name)(2.3 + np.random.default_rng(0).standard_normal(10**5), 1).mean - 2.3) ** 2
    assert table1.risk(table1.WEIGHTS[name], 2.3) == pytest.approx(loss.mean(), abs=4 * stats.sem(loss))


@given(seeds)
def test_cp_truncation_and_sure_by_brute_force(seed):
    y = sample(seed)
    k = np.argmin([np.sum(y[k:] ** 2) + 2 * k for k in range(26)])
    assert_allclose(rules.cp_truncation(y, 1).mean, y * (np.arange(25) < k))
    candidates = [0, *np.abs(y)[y**2 <= 2 * np.log(25)]]
    cut = min(candidates, key=lambda t: 25 - 2 * np.sum(np.abs(y) <= t) + np.sum(np.minimum(y**2, t**2)))
    assert_allclose(
        rules.soft_threshold(y, 1, threshold="sure").mean, np.sign(y) * np.maximum(np.abs(y) - cut, 0), atol=1e-12
    )


@pytest.mark.parametrize("noise_var", [0.3, np.linspace(0.1, 1, 30)])
def test_pinsker_is_linear_minimax(noise_var):
    axes = np.arange(1, 31) ** 1.5

    def worst_risk(weights):
        return np.sum(noise_var * weights**2) + 100 * np.max((1 - weights) ** 2 / axes**2)

    # For a given largest bias, the least variance comes from weights of this form.
    mu = best(lambda mu: -worst_risk(np.maximum(1 - axes / mu, 0)), 1, 100)
    estimate = rules.pinsker(Y, noise_var, beta=1.5, radius=10)
    assert_allclose(estimate.weights, np.maximum(1 - axes / mu, 0), atol=1e-6)
    assert estimate.minimax_risk == pytest.approx(worst_risk(estimate.weights))


def weak_signal():
    y = np.random.default_rng(5).standard_normal(100_000)
    return y * np.sqrt(1.03 / np.mean(y**2))


def test_global_fits_find_a_weak_signal():
    assert rules.global_eb(weak_signal(), 1).tau2 == pytest.approx(0.03)
    assert rules.mackay(weak_signal(), 1).alpha == pytest.approx(1 / 0.03)


@pytest.mark.parametrize(
    ("y", "noise_var"),
    [
        (Y, np.geomspace(0.1, 10, 30)),
        (weak_signal(), np.linspace(0.99, 1.01, 100_000)),
        (np.r_[np.full(4, 0.03), np.full(6, 40)], np.r_[np.full(4, 1e-4), np.full(6, 50)]),  # Two peaks.
    ],
)
def test_mackay_maximises_the_evidence(y, noise_var):
    log_variance = best(lambda x: stats.norm.logpdf(y, scale=np.sqrt(np.exp(x) + noise_var)).sum(), -12, 12)
    estimate = rules.mackay(y, noise_var)
    assert 1 / estimate.alpha == pytest.approx(np.exp(log_variance), rel=1e-4)
    assert estimate.alpha * np.sum(estimate.mean**2) == pytest.approx(estimate.gamma)


def horseshoe_by_quadrature(z, tau):
    def moment(function):
        def integrand(u):
            removed = 1 / (1 + np.exp(2 * u))
            return (
                function(removed, 1 / (1 + np.exp(-2 * u)))
                * np.sqrt(removed)
                * np.exp(-removed * z * z / 2)
                / np.cosh(u - np.log(tau))
            )

        return sum(integrate.quad(integrand, low, low + 4, epsabs=0, epsrel=1e-10)[0] for low in range(-56, 44, 4))

    total = moment(lambda removed, kept: 1)
    kept, removed = moment(lambda removed, kept: kept) / total, moment(lambda removed, kept: removed) / total
    spread = moment(lambda r, k: (k - kept) ** 2 if kept < 0.5 else (r - removed) ** 2) / total
    return kept * z, kept + z * z * spread


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("tau", [1e-8, 1e-3, 1, 1e4])
def test_horseshoe_moments(tau):
    z = np.array([0, 0.013, 1, 4.1, 6.37, 6.9, 12, 555, 1e6])
    estimate = rules.horseshoe(z, 1, tau=tau)
    assert_allclose(
        np.c_[estimate.mean, estimate.variance], [horseshoe_by_quadrature(each, tau) for each in z], rtol=1e-6
    )


def test_horseshoe_published_values_and_huge_data():
    assert_allclose(rules.horseshoe([1, 3, 5], 1, tau=0.1).mean, [0.06901557, 1.11477071, 4.52199171], atol=2e-8)
    estimate = rules.horseshoe([1e30, 0.5], 1)
    assert_allclose([estimate.mean[0], estimate.variance[0]], [1e30, 1])


@pytest.mark.parametrize("y", [Y, 10 * Y, 0.1 * Y, weak_signal()])
def test_horseshoe_tau_maximises_the_marginal_likelihood(y):
    nodes, masses = np.polynomial.legendre.leggauss(700)
    scales = np.exp(30 * nodes - 15)
    grid = np.linspace(0, np.abs(y).max(), 6000)
    densities = stats.norm.pdf(grid[:, None], scale=np.hypot(1, scales))

    def log_likelihood(log_tau):
        marginal = densities @ (masses * scales * stats.halfcauchy.pdf(scales, scale=np.exp(log_tau)))
        return np.interp(np.abs(y), grid, np.log(marginal)).sum()

    expected = np.exp(best(log_likelihood, -np.log(len(y)), 0))
    estimate = rules.horseshoe(y, 1)
    assert estimate.tau == pytest.approx(expected, rel=1e-3)
    assert_allclose(estimate.mean, rules.horseshoe(y, 1, tau=float(estimate.tau)).mean, rtol=1e-6)


@pytest.mark.parametrize("y", [Y, 0.3 * Y, np.r_[Y, 60], Y + 9, weak_signal()])
def test_spike_and_slab(y):
    def slab_density(z):
        return (
            0.25 * np.exp(0.125) * (np.exp(-z / 2) * stats.norm.cdf(z - 0.5) + np.exp(z / 2) * stats.norm.sf(z + 0.5))
        )

    spike, slab = stats.norm.pdf(y), slab_density(y)
    weight = best(lambda w: np.log((1 - w) * spike + w * slab).sum(), 1e-14, 1)
    estimate = rules.spike_and_slab(y, 1)
    assert estimate.slab_weight == pytest.approx(weight, abs=1e-6)
    for i in (0, 1, 7, -1):

        def moment(power, z=y[i]):
            def integrand(t):
                return t**power * stats.laplace.pdf(t, scale=2) * stats.norm.pdf(z - t)

            return integrate.quad(integrand, z - 12, z + 12, points=[0] if abs(z) < 12 else None, epsabs=0)[0]

        total = (1 - weight) * spike[i] + weight * moment(0)
        mean, square = weight * moment(1) / total, weight * moment(2) / total
        assert_allclose([estimate.mean[i], estimate.variance[i]], [mean, square - mean**2], atol=2e-5)


def test_random_effects_plugs_in_the_anova_estimate():
    means = np.array([1505, 1528, 1564, 1498, 1600, 1470])  # Dyestuff.
    estimate = rules.random_effects(means, rss=58830, per_group=5, prior="anova")
    assert_allclose([estimate.within_var, estimate.between_var], [2451.25, 1764.05])
    assert_allclose(estimate.mean - 1527.5, (means - 1527.5) * 1764.05 / (1764.05 + 2451.25 / 5))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rules.isotonic_eb(Y, 1, margin=-1), r"margin=-1 .* \[0"),
        (lambda: rules.isotonic_eb(Y), "noise_var"),
        (lambda: rules.cloned_eb(Y, 1), "needs R"),
        (lambda: rules.cloned_eb(Y, 1, R=1, bins="true_scale"), "needs theta"),
        (lambda: rules.crossfit_eb(Y, s=2, fill="middle"), "left or interpolate or right"),
        (lambda: rules.ridge(Y, 1, penalty=[1, 2]), "2 penalties"),
        (lambda: rules.oracle(Y, 1, theta=[1, 2]), "shape"),
        (lambda: rules.isotonic_eb_unknown_sigma(Y, rss=3), "together"),
        (lambda: rules.random_effects(Y, rss=3, per_group=4, prior="eq12"), "improper"),
    ],
)
def test_bad_options(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
