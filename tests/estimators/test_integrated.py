"""`ordered_bayes`, `global_local` and their forms for unknown σ: against brute force, and what they are for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import simstudy
from benchmarks.plain import priors_without_order
from simstudy import estimators
from simstudy._numerics import chain
from simstudy.estimators import unknown_sigma, unordered
from tests.numerics.test_chain import enumerated, ordered_prior, profiles

NAMES = ["ordered_bayes", "global_local", "ordered_bayes_unknown_sigma", "global_local_unknown_sigma"]


def without_order(z, dense=True):
    """The log evidence, and the posterior mean and variance, with no table and no interpolation."""
    masses, probability = priors_without_order(len(z), dense)
    centre, v = unordered.CENTRES[:, None], unordered.VARIANCES[:, None]
    density, w = stats.norm.pdf(z, centre, np.sqrt(1 + v)), v / (1 + v)
    marginal, given = masses @ density, centre + w * (z - centre)
    log_joint = np.log(probability) + np.log(marginal).sum(axis=1)
    mean, square = (special.softmax(log_joint) @ (masses @ (density * x) / marginal) for x in (given, w + given**2))
    return special.logsumexp(log_joint), mean, square - mean**2


def averaged(log_evidence, means, variances):
    chance = special.softmax(log_evidence)
    mean = chance @ np.array(means)
    return mean, chance @ (np.array(variances) + (np.array(means) - mean) ** 2)


@pytest.mark.parametrize("z", [[5, -2, 0.3, 1], [0.2, 0.1, -6, 0], [300, 0.5], [1.5]], ids=str)
def test_against_every_profile(z):
    z, sd = np.array(z), np.linspace(2, 3, len(z))
    parts = enumerated(z, 1.0, *ordered_prior(len(z))), without_order(z)
    for noise_sd in (3.0, sd):
        fit = estimators.ordered_bayes(noise_sd * z, noise_sd**2)
        assert_allclose(fit.mean / noise_sd, parts[0][1], rtol=1e-9)
        assert_allclose(fit.variance / noise_sd**2, parts[0][2], rtol=1e-9)
        fit, (mean, variance) = estimators.global_local(noise_sd * z, noise_sd**2), averaged(*zip(*parts))
        assert_allclose(fit.mean / noise_sd, mean, atol=2e-4)
        assert_allclose(fit.variance / noise_sd**2, variance, atol=1e-3)
        assert fit.ordered_probability == pytest.approx(special.expit(parts[0][0] - parts[1][0]), abs=3e-4)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(("p", "s", "size"), [(30, 3, 4), (255, 2, 5), (400, 400, 1), (5000, 5, 5), (50, 10, 500)])
def test_the_tables_of_the_priors_without_order(p, s, size, dense):
    z = np.random.default_rng(p).standard_normal(p) + size * (np.arange(p) < s)
    masses, probability = priors_without_order(p, dense)
    assert_allclose(np.append(masses.sum(axis=1), probability.sum()), 1)
    fit, _ = unordered.unordered_posterior(z[None], np.array([-np.inf]), dense)
    log_evidence, mean, variance = without_order(z, dense)
    assert_allclose(fit.log_evidence, log_evidence, atol=0.01)
    assert_allclose(z + fit.shift[0], mean, atol=2e-3)
    assert_allclose(fit.variance[0], variance, atol=1e-2)


@pytest.mark.parametrize("both", [False, True], ids=["ordered", "global_local"])
@pytest.mark.parametrize(
    ("y", "rss", "df"), [([6, -1], 9.0, 12), ([0.5, 20], 2.0, 3), ([30, 4, 0.7], None, 0)], ids=str
)
def test_unknown_sigma_against_a_fine_grid(y, rss, df, both):
    y = np.array(y, dtype=float)
    v, log_prior = ordered_prior(2, lambda prior: (chain.levels_at(unknown_sigma.NODES, prior), prior))
    if df:
        levels = chain.levels_at(unknown_sigma.NODES, unknown_sigma.LASTING)
        paths, log_lasting = profiles(np.arange(1, 3), levels.mass, unknown_sigma.LASTING)
        v = np.vstack([v, levels.variances[paths]])
        log_prior = np.r_[log_prior, log_lasting + np.log(3 / df)] - np.log(1 + 3 / df)
    v, shrinking, cases = *(np.pad(v, [(0, 0), (0, len(y) - 2)], mode) for mode in ("constant", "edge")), []
    for noise_var in np.exp(np.arange(-6, 16, 0.1)):
        sd = np.sqrt(noise_var)
        rest = -len(y) * np.log(sd) + (stats.chi2.logpdf(rss, df, scale=noise_var) if df else 0)
        parts = [enumerated(y / sd, 1.0, v, log_prior, shrinking), *([without_order(y / sd, df > 0)] if both else [])]
        cases += [(log_evidence + rest, mean * sd, variance * noise_var) for log_evidence, mean, variance in parts]
    mean, variance = averaged(*zip(*cases))
    rule = estimators.global_local_unknown_sigma if both else estimators.ordered_bayes_unknown_sigma
    fit = rule(y, rss=rss, residual_df=df, n=1)
    assert_allclose(fit.mean, mean, rtol=2e-3, atol=1e-3)
    assert_allclose(fit.variance, variance, rtol=1e-2)


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize(("p", "df"), [(20, 10**7), (100_000, 0), (100_000, 3)])
def test_with_much_noise_to_see_an_unknown_sigma_is_as_good_as_known(name, p, df):
    """At large p the peak at the true σ is narrow, and lies at the edge of a plateau."""
    y = 3 * (np.random.default_rng(p).standard_normal(p) + 6 * (np.arange(p) < 8))
    fit = getattr(estimators, f"{name}_unknown_sigma")(y, rss=9.0 * df if df else None, residual_df=df, n=1)
    assert fit.fitted_noise_var == pytest.approx(9, rel=0.02)
    # The risk is about 70. On few degrees of freedom the prior has one more chain.
    assert np.sum((fit.mean - getattr(estimators, name)(y, 9.0).mean) ** 2) < (1 if df == 3 else 0.3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [1e3, 1e9, 1e70])
@pytest.mark.parametrize("place", [0, 150])
def test_a_huge_value_is_kept_wherever_it_is(name, size, place):
    y = np.random.default_rng(0).standard_normal(200)
    y[place] = size
    fit = getattr(estimators, name)(y, 1.0)
    assert fit.mean[place] == pytest.approx(size, rel=1e-14, abs=0.3)
    assert 0.4 < fit.variance[place] < 2.5


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "y",
    [0.5 ** np.arange(400), 1e80 * 0.9 ** np.arange(3000), np.r_[3, 2, np.zeros(98)], np.ones(50), np.full(9, 1e-160)],
    ids=["halving", "vast", "zeros", "constant", "tiny"],
)
def test_data_without_noise(name, y):
    fit = getattr(estimators, name)(y, 1e-120)
    assert np.all((np.abs(fit.mean) <= 2 * y.max() + 1e-70) & (fit.variance >= 0) & np.isfinite(fit.variance))
    if y[1] < y[0]:
        assert_allclose(fit.mean[:2], y[:2], rtol=1e-2)


@pytest.mark.parametrize("name", NAMES[2:])
@pytest.mark.parametrize("p", [3, 30, 200])
def test_the_coordinates_that_stand_in_for_noise_are_not_taken_as_known(name, p):
    y = np.random.default_rng(p).normal(30 / np.arange(1, p + 1))
    fit = getattr(estimators, name)(y)
    assert fit.variance[-1] > 1e-3 * fit.fitted_noise_var


@pytest.mark.parametrize("name", NAMES[2:])
def test_rounded_data_that_end_in_zero_are_still_shrunk(name):
    y = np.r_[20, -15, np.random.default_rng(0).normal(0, 2, 27).round(), 0]
    assert 2 < getattr(estimators, name)(y).fitted_noise_var < 6


def test_the_longest_grid_with_a_drop_at_every_level():
    noise_var, y = np.geomspace(1, 1e-40, 3000), np.geomspace(1e30, 1e-19, 3000)
    fit = estimators.ordered_bayes(y, noise_var, prior_on="theta")
    assert_allclose(fit.mean[:1000], y[:1000], rtol=1e-6)


def test_a_prior_on_theta_itself():
    """Noise that has nothing to do with the order, and spans eight powers of ten."""
    rng = np.random.default_rng(0)
    noise_var, prior_var = 10 ** rng.uniform(-4, 4, 300), 100 / np.arange(1, 301) ** 2
    theta = np.sqrt(prior_var) * rng.standard_normal((200, 300))
    y = rng.normal(theta, np.sqrt(noise_var))
    fit = estimators.ordered_bayes(y, noise_var, prior_on="theta")
    oracle = prior_var / (prior_var + noise_var) * y
    assert np.sum((fit.mean - theta)[:, 10:] ** 2) < 1.25 * np.sum((oracle - theta)[:, 10:] ** 2)
    assert np.mean(np.abs(fit.mean - theta) < 1.96 * np.sqrt(fit.variance)) > 0.92
    assert_array_equal(fit.mean[7], estimators.ordered_bayes(y[7], noise_var, prior_on="theta").mean)


@pytest.mark.parametrize("s", [1, 700])
def test_the_quick_loss_is_the_loss(s):
    y, head = np.random.default_rng(0).standard_normal((3, 2000)) * 2, np.ones((1, s))
    fit = estimators.ordered_bayes.core(y, 1.5)
    assert_allclose(fit.loss(head), np.sum((fit.mean - np.pad(head, [(0, 0), (0, 2000 - s)])) ** 2, axis=1))


@pytest.mark.parametrize(
    ("cell", "ours", "rival", "most"),
    [
        ("signal=ordered_sparse", "ordered_bayes", "isotonic_eb", 0.7),
        ("signal=xu noise.n=10000", "ordered_bayes", "isotonic_eb", 1.03),
        ("signal.s=481 signal.R=1e4", "ordered_bayes", "isotonic_eb", 1.03),
        ("order=shuffled", "ordered_bayes", "isotonic_eb", 1.03),
        ("order=shuffled replicates=100", "global_local", "npmle", 1.1),
        ("order=shuffled p=200 signal.s=50 signal.R=25 replicates=100", "global_local", "spike_and_slab", 0.8),
        ("signal=xu noise.n=10000 order=shuffled", "global_local", "horseshoe", 1.1),
        ("signal=deaton p=20 noise.n=200", "global_local", "block_james_stein", 1.1),
    ],
)
def test_risk_beside_a_rival(cell, ours, rival, most):
    risk = simstudy.run(*cell.split(), f"estimator={ours},{rival}", jobs=1).summary.set_index("estimator").risk
    assert risk[ours] <= most * risk[rival]


def test_risk_and_trace_do_not_grow_with_p():
    """A block's sum of squares is all that the rule reads, so χ² draws stand for 10¹² coordinates."""
    rng, values = np.random.default_rng(0), []
    head = 3 + rng.standard_normal((1000, 5))
    for p in (10**3, 10**12):
        ends = chain.block_ends(p)
        sizes = np.diff(ends, prepend=0)
        energies = np.hstack([head**2, rng.chisquare(sizes[5:], (1000, len(ends) - 5))])
        _, w, spread = chain.ordered_blocks(energies, ends)
        risk = np.sum((w[:, :5] * head - 3) ** 2) + np.sum((w**2 * energies)[:, 5:])
        values.append([risk / 1000, np.sum(w * sizes + spread * energies) / 1000])
    assert np.all(np.array(values[1]) < 1.5 * np.array(values[0]))


@pytest.mark.parametrize(("p", "n", "decay"), [(2000, 300, 1.25), (5000, 100, 1.6), (500, 10_000, 2.2)])
def test_the_trace_is_near_the_risk_where_theta_is_random(p, n, decay):
    rng = np.random.default_rng(0)
    theta = rng.normal(0, np.sqrt(n / np.arange(1, p + 1) ** decay), (200, p))
    fit = estimators.ordered_bayes(rng.normal(theta), 1.0)
    assert fit.variance.sum() == pytest.approx(np.sum((fit.mean - theta) ** 2), rel=0.15)


def test_a_pooled_tail_is_refused():
    with pytest.raises(ValueError, match="not exact"):
        simstudy.run("tail=pooled", "estimator=ordered_bayes")


@pytest.mark.parametrize(("head", "floor", "p"), [(50, 1, 100), (50, 0.5, 300), (1, 0, 10)])
def test_a_strong_head_on_a_floor_costs_no_more_than_the_papers_rule(head, floor, p):
    theta = np.where(np.arange(p) < head, 4, floor)
    y = np.random.default_rng(0).normal(theta, 1, (1000, p))
    ours, papers = (
        np.sum((rule(y, 1.0).mean - theta) ** 2) for rule in (estimators.ordered_bayes, estimators.isotonic_eb)
    )
    assert ours < 1.03 * papers


@pytest.mark.parametrize("sign", [1, -1])
def test_spread_out_effects_of_one_sign_beat_the_raw_data(sign):
    rng = np.random.default_rng(0)
    for theta in sign * np.array([rng.uniform(0, 12, (10, 500)), rng.exponential(3, (10, 500))]):
        y = rng.normal(theta)
        assert np.sum((estimators.global_local(y, 1.0).mean - theta) ** 2) < np.sum((y - theta) ** 2)


def test_values_rounded_to_zero_do_not_pass_for_a_spike_without_noise():
    y = np.random.default_rng(0).normal(np.r_[9, 7, 4, np.zeros(297)], 1, (3, 300)).round()
    assert_allclose(estimators.global_local_unknown_sigma(y).fitted_noise_var, 1 + 1 / 12, rtol=0.25)


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize(("p", "df"), [(40, 5), (200, 10)])
def test_a_strong_flat_signal_does_not_overrule_a_small_rss(name, p, df):
    rng = np.random.default_rng(0)
    y = rng.normal(theta := rng.normal(0, 5, (40, p)))
    fit = getattr(estimators, f"{name}_unknown_sigma")(y, rss=rng.chisquare(df, 40), residual_df=df, n=1)
    assert np.sum((fit.mean - theta) ** 2) < 1.5 * np.sum((y - theta) ** 2)


def test_zeros_beside_a_large_value_do_not_overrule_the_rss():
    fit = estimators.global_local_unknown_sigma(np.array([0, 0, 0, 1e4]), rss=10.0, residual_df=10, n=1)
    assert fit.fitted_noise_var == pytest.approx(1, rel=0.4)


def test_a_few_effects_of_the_other_sign_keep_it():
    rng = np.random.default_rng(0)
    theta = np.where(rng.random((20, 500)) < 0.05, -2, np.abs(rng.normal(0, 3, (20, 500))))
    fit = estimators.global_local(rng.normal(theta), 1.0)
    assert fit.mean[theta < 0].mean() < -1
    assert np.mean(np.abs(fit.mean - theta) < 1.96 * np.sqrt(fit.variance)) > 0.93


@pytest.mark.parametrize(("s", "best"), [(150, "npmle"), (2, "global_local")])
def test_the_fitted_prior_takes_over_only_where_it_is_better(s, best):
    rng = np.random.default_rng(s)
    theta = rng.permuted(np.tile(7.0 * (np.arange(300) < s), (40, 1)), axis=1)
    y, names = rng.normal(theta), ["npmle", "global_local", "global_local_npmle"]
    risk = {name: np.sum((getattr(estimators, name)(y, 1.0).mean - theta) ** 2) for name in names}
    assert risk["global_local_npmle"] < 1.2 * risk[best] < max(risk.values())


def test_the_fitted_priors_share_does_not_depend_on_the_unit():
    rng = np.random.default_rng(0)
    noise_var = rng.uniform(0.5, 2, 100)
    y = rng.normal(6 * (rng.random((10, 100)) < 0.15), np.sqrt(noise_var))
    chance = estimators.global_local_npmle(y, noise_var).npmle_probability
    assert np.any((chance > 0.05) & (chance < 0.95))
    assert_allclose(estimators.global_local_npmle(8 * y, 64 * noise_var).npmle_probability, chance, atol=1e-5)
