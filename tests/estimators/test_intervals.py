"""Equal-tailed intervals against quadrature and against sums over every prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

from benchmarks.plain import priors_without_order
from simstudy import estimators
from simstudy._numerics import chain
from simstudy.estimators import Estimate, unknown_sigma, unordered
from simstudy.estimators.normal_mixture import Mixture
from simstudy.theory import variance_components
from tests.numerics.test_chain import ordered_prior, profiles


def assert_equal_tailed(interval, cdf, level, tolerance):
    """`cdf(x)` is P(θᵢ ≤ xᵢ). It may jump at a limit, so it is read just below and just above."""
    for limit, probability in zip(interval, [(1 - level) / 2, (1 + level) / 2]):
        nudge = 1e-9 * np.abs(limit) + 1e-30
        assert np.all(cdf(limit - nudge) < probability + tolerance)
        assert np.all(cdf(limit + nudge) > probability - tolerance)


def normal_cdf(x, mean, variance):
    with np.errstate(divide="ignore"):
        return special.ndtr((x - mean) / np.sqrt(variance))


def over_profiles(y, noise_var, v, log_prior, shrinking=None):
    """The log evidence and the distribution function, when θ is N(0, v) for one of the rows of v."""
    log_joint = log_prior + stats.norm.logpdf(y, scale=np.sqrt(v + noise_var)).sum(axis=1)
    v = v if shrinking is None else shrinking
    chance, w = special.softmax(log_joint), v / (v + noise_var)
    return special.logsumexp(log_joint), lambda x: chance @ normal_cdf(x, w * y, w * noise_var)


def without_order(z, dense=True):
    masses, probability = priors_without_order(len(z), dense)
    centre, v = unordered.CENTRES[:, None], unordered.VARIANCES[:, None]
    density, w = stats.norm.pdf(z, centre, np.sqrt(1 + v)), v / (1 + v)
    marginal = masses @ density
    log_joint = np.log(probability) + np.log(marginal).sum(axis=1)
    posterior = density * (masses.T @ (special.softmax(log_joint)[:, None] / marginal))
    return special.logsumexp(log_joint), lambda x: np.sum(posterior * normal_cdf(x, centre + w * (z - centre), w), 0)


def averaged(parts):
    chances = special.softmax([log_evidence for log_evidence, _ in parts])
    return lambda x: sum(chance * cdf(x) for chance, (_, cdf) in zip(chances, parts) if chance > 1e-9)


def test_a_users_own_limits_and_selection_come_first():
    mean = np.array([3.0, 0.0, 0.1])
    own = Estimate(mean, np.ones(3), lower=mean - 1, upper=mean + 2, selected=[0, 1, 0])
    assert_array_equal(own.interval(0.5), [mean - 1, mean + 2])
    assert own.covers([4.5, -1.5, 0]).tolist() == [True, False, True]
    assert own.selection().tolist() == [False, True, False]
    assert_allclose(Estimate(mean, 4.0).interval(0.9), stats.norm.interval(0.9, mean, 2))
    assert Estimate(mean, 4.0).selection().tolist() == [True, False, True]
    assert Estimate(mean).interval() is None


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_a_level_is_a_probability(level):
    with pytest.raises(ValueError, match="level"):
        estimators.mle([1.0], 1.0).interval(level)


@pytest.mark.parametrize("level", [0.01, 0.8, 1 - 1e-6])
def test_any_mixture_of_normals_and_atoms(level):
    rng = np.random.default_rng(0)
    mass = rng.dirichlet(np.full(6, 0.3), 3000)
    mean = rng.normal(0, 10 ** rng.uniform(-3, 2, mass.shape)) * (rng.random(mass.shape) < 0.8)
    sd = 10 ** rng.uniform(-6, 2, mass.shape) * (rng.random(mass.shape) < 0.7)
    limits = Mixture(mass, mean, sd).limits((1 - level) / 2)
    assert_equal_tailed(
        limits, lambda x: np.sum(mass * normal_cdf(x[:, None], mean, sd**2), 1), level, 1e-5 * (1 - level)
    )


@pytest.mark.parametrize("tau", [1e-4, 0.05, 3.0])
def test_the_horseshoe(tau):
    """Its prior density has a closed form, which is integrated over θ."""
    y, sd = np.array([0.0, 1.3, -7.0, 9.5, 40.0]), 2.0

    def cdf(x, y):
        def density(log_size, sign):
            theta = sign * np.exp(log_size)
            u = (theta / (tau * sd)) ** 2 / 2
            prior = np.exp(u) * special.exp1(u) if u < 500 else (1 - 1 / u + 2 / u**2) / u
            return abs(theta) * prior * np.exp(-((y - theta) ** 2) / (2 * sd**2))

        def beyond(size, sign):
            return integrate.quad(density, np.log(size), 4.5, (sign,), points=np.log([1, 10, 30, 50]), limit=200)[0]

        further_out = beyond(abs(x), np.sign(x)) / (beyond(1e-16, 1) + beyond(1e-16, -1))
        return 1 - further_out if x > 0 else further_out

    assert_equal_tailed(
        estimators.horseshoe(y, sd**2, tau=tau).interval(0.9), lambda x: np.vectorize(cdf)(x, y), 0.9, 1e-5
    )


@pytest.mark.parametrize("options", [{}, {"summary": "median", "rate": 2}, {"rate": "mmle", "unit": "common"}], ids=str)
def test_the_spike_and_slab(options):
    y, sd = np.array([0.1, -0.3, 0.6, 0, 2.5, -4.0, 9.0, 0.2]), np.linspace(0.5, 1.5, 8)
    fit = estimators.spike_and_slab(y, sd**2, **options)
    scale = (sd.mean() if options else sd) / fit.rate

    def cdf(x, y, sd, scale):
        def up_to(end):
            def density(t):
                return np.exp(-abs(t) / scale - ((y - t) / sd) ** 2 / 2) / (2 * scale)

            slab = integrate.quad(density, -30, end, points=[min(0, end), min(y, end)])[0]
            return fit.slab_weight * slab + (1 - fit.slab_weight) * np.exp(-((y / sd) ** 2) / 2) * (end >= 0)

        return up_to(x) / up_to(30)

    assert_equal_tailed(fit.interval(0.8), lambda x: np.vectorize(cdf)(x, y, sd, scale), 0.8, 1e-7)


@pytest.mark.parametrize("z", [[5, -2, 0.3], [0.2, -6, 0], [3e7, 0.5], [1.5]], ids=str)
def test_the_integrated_rules_against_every_profile(z):
    z = np.array(z)
    ordered = over_profiles(z, 1.0, *ordered_prior(len(z)))
    for sd in (3.0, np.linspace(2, 3, len(z))):
        assert_equal_tailed(np.divide(estimators.ordered_bayes(sd * z, sd**2).interval(), sd), ordered[1], 0.95, 1e-6)
        if z.max() < unordered.UNSHRUNK:
            both = averaged([ordered, without_order(z)])
            assert_equal_tailed(np.divide(estimators.global_local(sd * z, sd**2).interval(), sd), both, 0.95, 1e-4)


def test_the_ordered_prior_on_theta_itself():
    y, noise_var = np.array([7, -2, 0.3]), np.array([3, 0.5, 40])
    v, log_prior = ordered_prior(3, lambda prior: chain.stretched(prior, np.log(0.5 / 3), np.log(40 / 3)))
    interval = estimators.ordered_bayes(y, noise_var, prior_on="theta").interval()
    assert_equal_tailed(interval, over_profiles(y, noise_var, 3 * v, log_prior)[1], 0.95, 1e-6)


@pytest.mark.parametrize("both", [False, True], ids=["ordered", "global_local"])
@pytest.mark.parametrize(("y", "rss", "df"), [([6, -1], 9.0, 12), ([30, 4, 0.7], None, 0)], ids=str)
def test_unknown_sigma_against_a_fine_grid(y, rss, df, both):
    y = np.array(y, dtype=float)
    v, log_prior = ordered_prior(2, lambda prior: (chain.levels_at(unknown_sigma.NODES, prior), prior))
    if df:
        levels = chain.levels_at(unknown_sigma.NODES, unknown_sigma.LASTING)
        paths, log_lasting = profiles(np.arange(1, 3), levels.mass, unknown_sigma.LASTING)
        v = np.vstack([v, levels.variances[paths]])
        log_prior = np.r_[log_prior, log_lasting + np.log(3 / df)] - np.log(1 + 3 / df)
    v, shrinking = (np.pad(v, [(0, 0), (0, len(y) - 2)], mode) for mode in ("constant", "edge"))
    parts = []
    for sd in np.exp(np.arange(-3, 8, 0.1)):
        rest = -len(y) * np.log(sd) + (stats.chi2.logpdf(rss, df, scale=sd**2) if df else 0)
        given = [
            over_profiles(y / sd, 1.0, v, log_prior, shrinking),
            *([without_order(y / sd, df > 0)] if both else []),
        ]
        parts += [(log_evidence + rest, lambda x, cdf=cdf, sd=sd: cdf(x / sd)) for log_evidence, cdf in given]
    rule = estimators.global_local_unknown_sigma if both else estimators.ordered_bayes_unknown_sigma
    assert_equal_tailed(rule(y, rss=rss, residual_df=df, n=1).interval(), averaged(parts), 0.95, 3e-4)


@pytest.mark.parametrize("name", ["npmle", "adaptive_shrinkage"])
def test_the_quantiles_of_a_fitted_prior_integrate_to_its_posterior_moments(name):
    rng = np.random.default_rng(0)
    noise_var = rng.uniform(0.5, 2, 30)
    fit = getattr(estimators, name)(rng.normal(rng.choice([0, 0, 2, -4], 30), np.sqrt(noise_var)), noise_var)
    quantiles = np.vstack([fit.interval(level) for level in np.arange(0.5, 200) / 200])
    assert_allclose(quantiles.mean(axis=0), fit.mean, atol=0.02)
    assert_allclose(quantiles.var(axis=0), fit.variance, atol=0.06)


@pytest.mark.parametrize(("groups", "per_group"), [(4, 2), (30, 5)])
def test_group_means_against_a_grid_of_both_variances(groups, per_group):
    y, rss = np.random.default_rng(0).normal(3, 1, groups), 1.3 * groups * (per_group - 1)
    within, between = np.exp(np.mgrid[-5:9:0.08, -22:14:0.15]).reshape(2, -1, 1)
    total = between + within / per_group
    log_joint = variance_components.LOG_PRIORS["eq8"](between, within) + np.log(within * between)
    log_joint += stats.chi2.logpdf(rss, groups * (per_group - 1), scale=within)
    log_joint += stats.chi2.logpdf(groups * y.var(), groups - 1, scale=total)
    chance, w = special.softmax(log_joint[:, 0]), between / total
    mean, variance = y.mean() + w * (y - y.mean()), w * within / per_group + (1 - w) ** 2 * total / groups
    interval = estimators.random_effects(y, rss=rss, per_group=per_group).interval()
    assert_equal_tailed(interval, lambda x: chance @ normal_cdf(x, mean, variance), 0.95, 1e-5)
    assert estimators.random_effects(y, rss=rss, per_group=per_group, prior="reml").interval() is None


SKEWED = ["horseshoe", "spike_and_slab", "adaptive_shrinkage", "npmle", "ordered_bayes", "global_local"]
SKEWED += ["ordered_bayes_unknown_sigma", "global_local_unknown_sigma", "global_local_npmle"]


@pytest.mark.parametrize("name", SKEWED)
@pytest.mark.parametrize("p", [12, 300])
def test_the_shortcuts_of_selection_change_nothing(name, p):
    rng = np.random.default_rng(p)
    rows = 6 if "unknown" in name else 30
    theta = rng.uniform(0, 5, (rows, 1)) * (np.arange(p) < p * rng.random((rows, 1)) ** 2)
    theta[::2] = rng.permuted(theta[::2], axis=1)
    theta[::3] *= rng.choice([-1, 1], p)
    fit = getattr(estimators, name)(rng.normal(theta), 1.0)
    false_sign_rate = fit.false_sign_rate()
    for level in (0.1, 0.8, 0.95, 0.999):
        assert_array_equal(fit.selection(level), false_sign_rate < (1 - level) / 2)


@pytest.mark.parametrize("name", [name for name in SKEWED if "npmle" not in name])
@pytest.mark.parametrize("size", [1e3, -1e9, 1e70])
def test_a_huge_value_has_the_usual_interval(name, size):
    y = np.r_[size, np.random.default_rng(0).standard_normal(199)]
    fit = getattr(estimators, name)(y, 1.0)
    lower, upper = fit.interval()
    assert np.isfinite([lower, upper]).all()
    assert_allclose([lower[0], upper[0]], [size - 1.96, size + 1.96], rtol=1e-14, atol=0.6)
    assert fit.selection()[0]


@pytest.mark.parametrize("name", ["isotonic_eb", "james_stein", "ordered_bayes", "horseshoe"])
def test_selection_does_not_compute_the_variances(name):
    fit = getattr(estimators, name).core(np.array([[9.0, 4.0, 0.1]]), 1.0)
    assert fit.selection()[0, 0]
    assert callable(fit._fields["variance"])


def test_the_median_selects_its_nonzero_entries():
    fit = estimators.spike_and_slab(np.linspace(-4, 4, 50) ** 3 / 16, 1.0, summary="median")
    assert_array_equal(fit.selection(), fit.mean != 0)
    assert 0 < np.sum(fit.false_sign_rate() < 0.025) < fit.selection().sum() < 50


@pytest.mark.parametrize(("s", "size"), [(0, 0), (3, 5), (100, 7), (200, 1), (5, 200)])
def test_the_fitted_rate_against_a_search_over_threshold_and_rate(s, size):
    """The method that EbayesThresh documents for `a = NA`, with the weight found from the median's threshold."""
    y = np.random.default_rng(s).standard_normal(200) + size * (np.arange(200) < s)

    def log_sides(x, rate):
        """The slab's joint density with θ > 0, and with θ < 0."""
        return [np.log(rate / 2) + rate**2 / 2 - rate * t + stats.norm.logcdf(t - rate) for t in (x, -x)]

    def weight_at(threshold, rate):
        positive, negative = np.exp(log_sides(threshold, rate))
        return 1 / (1 + (positive - negative) / stats.norm.pdf(threshold))

    def log_likelihood(weight, rate):
        parts = [stats.norm.logpdf(y), np.logaddexp(*log_sides(y, rate))]
        return special.logsumexp(parts, axis=0, b=[[1 - weight], [weight]]).sum()

    bounds = (0, np.sqrt(2 * np.log(200))), (0.04, 3)
    best = min(
        optimize.minimize(lambda x: -log_likelihood(weight_at(*x), x[1]), start, bounds=bounds).fun
        for start in [(1, 0.1), (3, 0.5), (1, 2.5)]
    )
    fit = estimators.spike_and_slab(y, 1.0, rate="mmle", summary="median")
    assert log_likelihood(fit.slab_weight, fit.rate) == pytest.approx(-best, abs=1e-4)
    assert fit.slab_weight >= weight_at(bounds[0][1], fit.rate) * (1 - 1e-9)
