from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats

from simstudy import InputError
from simstudy.theory import exact, pinsker, rates, table1
from simstudy.theory import variance_components as one_way

DYESTUFF = one_way.OneWay(6, 5, 58830, 56357.5)
DYESTUFF2 = one_way.OneWay(6, 5, 358.70135, 41.68163)


def test_exact_null_values():
    assert [exact.isotonic_null_risk(p) for p in (100, 10**4)] == pytest.approx([3.1352, 7.4834], abs=6e-5)
    assert [exact.isotonic_null_trace(p) for p in (100, 10**4)] == pytest.approx([7.144, 104.31], rel=6e-5)
    assert exact.isotonic_null_trace(10**14) == pytest.approx(2 * np.sqrt(1e14 / np.pi), rel=1e-5)
    assert exact.collapse_probability(10) == pytest.approx(0.5595, abs=5e-5)
    assert exact.collapse_probability(7, 6, 2) == pytest.approx(stats.ncx2.cdf(7, 7, 3))
    assert exact.harmonic(4) == pytest.approx(25 / 12)


def test_rates_and_their_hypotheses():
    assert rates.theorem7(10**5, 1, 0.03, 1) == pytest.approx(0.37, abs=5e-4)
    assert rates.theorem23(100, 4, 9, 0.5) == pytest.approx(2 * np.log(25 * np.e) * np.log(19) + 0.5 + 36 / 96)
    assert rates.lemma21(10, 2, 2) == pytest.approx(stats.norm.cdf(-1) / 2 * 20)
    assert rates.corollary26(1000, 1, 2, 0.002) == pytest.approx(
        2 ** (2 / 3) * 0.002 ** (2 / 3) * np.log(1000 / 2000 ** (1 / 3))
    )
    unmet = (
        rates.theorem7(3, 10, 16, 1),
        rates.theorem7(3, 0, 16, 1),
        rates.theorem7(3, 1, 0, 1),
        rates.theorem23(5, 5, 1, 1),
        rates.theorem23(5, 6, 1, 1),
        rates.theorem23(5, 0, 1, 1),
        rates.lemma21(0, 2, 1),
        rates.corollary26(1000, 0.5, 2, 1),
        rates.lemma21(1, 0.9, 1),
        rates.corollary26(9, 1, 8, 1),
        rates.corollary26(9, 1, 0.5, 1),
    )
    assert set(unmet) == {None}


@pytest.mark.parametrize(
    ("function", "valid"),
    [
        *((rate, {"p": 9, "s": 2, "R": 4, "noise_var": 1}) for rate in (rates.theorem7, rates.theorem23)),
        (rates.lemma21, {"s": 2, "R": 4, "noise_var": 1}),
        *((f, {"beta": 1, "radius": 2, "noise_var": 1}) for f in (rates.sobolev_dimension, rates.sobolev_minimax)),
        *(
            (f, {"p": 9, "beta": 1, "radius": 2, "noise_var": 1})
            for f in (rates.corollary26, pinsker.weights, pinsker.least_favourable, pinsker.minimax_risk)
        ),
        (exact.collapse_probability, {"p": 9, "signal_energy": 1, "noise_var": 1}),
        *((f, {"p": 9, "margin": 0.1}) for f in (exact.isotonic_null_risk, exact.isotonic_null_trace)),
        (partial(exact.ridge_risk, [1, -2]), {"d": [2, 1], "penalty": 1, "sigma": 1}),
    ],
)
def test_an_impossible_argument_is_refused_by_name(function, valid):
    assert np.all(function(**valid) > 0)
    for name, bad in product(valid, (-1, np.nan, np.inf)):
        with pytest.raises(InputError, match=name):
            function(**valid | {name: bad})


def test_lists_and_names_serve_as_arguments():
    # With p = 1, μ − 1 = radius²/λ, so the risk is that of the best linear rule for |θ| ≤ 2.
    assert pinsker.minimax_risk(1, 1, 2, [3]) == pytest.approx(3 * 4 / (3 + 4))
    assert exact.ridge_risk([3, 0], [2, 1], [0, 1]) == pytest.approx([1 / 4, 1 / 4])
    assert table1.risk("grp", 0) == pytest.approx(stats.chi2.sf(2, 3))


def test_a_variance_is_never_below_zero():
    within = one_way.posterior(DYESTUFF).within
    assert within.cdf([-1, 0]).tolist() == within.pdf([-1, 0]).tolist() == [0, 0]


def test_published_variance_components():
    assert one_way.anova(DYESTUFF) == one_way.reml(DYESTUFF) == pytest.approx((2451.25, 1764.05))
    assert one_way.anova(DYESTUFF2)[1] == pytest.approx(-1.32191, abs=1e-5)
    assert one_way.reml(DYESTUFF2)[1] == 0
    assert one_way.OneWay.from_table([[1, 3], [5, 9]]) == (2, 2, 10, 25)


def test_probability_of_a_negative_estimate():
    rng = np.random.default_rng(0)
    tables = rng.normal(0, 0.5, (4000, 4, 1)) + rng.standard_normal((4000, 4, 3))
    negative = [one_way.anova(one_way.OneWay.from_table(table))[1] < 0 for table in tables]
    assert one_way.probability_negative(4, 3, 0.25) == pytest.approx(np.mean(negative), abs=4 * stats.sem(negative))


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("eq8", lambda a, e: (a + e) ** -2),
        ("eq9", lambda a, e: 1 / e / (a + e)),
        ("eq10", lambda a, e: e**-0.5 * (a + e) ** -1.5),
        ("eq11", lambda a, e: np.exp(-1 / (0.3 * a)) / e / a**2),
        ("eq13", lambda a, e: 1 / e / (a + e)),
        ("half_cauchy", lambda a, e: stats.halfcauchy.pdf(np.sqrt(a), scale=np.sqrt(e)) / np.sqrt(a) / e),
    ],
)
def test_posteriors_against_a_two_dimensional_grid(prior, density):
    k, n, s1, s2 = DYESTUFF2
    a, e = np.meshgrid(np.exp(np.arange(-30, 25, 0.02)), np.exp(np.arange(0, 6, 0.02)))
    joint = density(a, e) * a * e * e ** (-k * (n - 1) / 2) * (e + n * a) ** (-(k - 1) / 2)
    joint *= np.exp(-s1 / e / 2 - s2 / (e + n * a) / 2)
    joint /= joint.sum()
    posterior = one_way.posterior(DYESTUFF2, prior, beta=0.3)
    assert [posterior.between.mean, posterior.within.mean] == pytest.approx(
        [np.sum(joint * a), np.sum(joint * e)], rel=1e-5
    )
    median = posterior.between.quantile(0.5)
    assert joint[a < median].sum() == pytest.approx(0.5, abs=0.01)
    assert integrate.quad(posterior.between.pdf, median, 3 * median)[0] == pytest.approx(
        posterior.between.cdf(3 * median) - 0.5
    )


@pytest.mark.parametrize("data", [DYESTUFF, DYESTUFF2, one_way.OneWay(50, 20, 1, 1e9)])
def test_an_improper_posterior_is_an_error(data):
    with pytest.raises(ValueError, match="improper"):
        one_way.posterior(data, "eq12")


def test_a_heavy_tail_has_no_mean():
    assert one_way.posterior(one_way.OneWay(3, 5, 10, 10), "eq9").between.mean == np.inf
    assert np.isfinite(one_way.posterior(one_way.OneWay(4, 5, 10, 10), "eq9").between.mean)
