import numpy as np
import pytest
from scipy import optimize
from scipy.stats import norm

from simstudy.claims.worst_regions import EllipsoidRegion, LpRegion, SparseRegion, WeakLpRegion
from simstudy.claims.worst_search import SearchFailedError, find_worst
from simstudy.usercode.catalogue import Catalogue

P = 60
INDEX = np.arange(1, P + 1)


def ordered(theta):
    return (np.diff(np.abs(theta)) <= 0).all()


def sparse(theta, s, R):
    return np.count_nonzero(theta) <= s and (theta**2 <= R).all()


# Each region, with its definition written out afresh.
REGIONS = [
    (SparseRegion(P, 1, 7, 50), lambda x: sparse(x, 7, 50)),
    (SparseRegion(P, 0.1, P, 1e-5), lambda x: sparse(x, P, 1e-5)),
    (SparseRegion(P, 1, 7, 3e8, ordered=True), lambda x: sparse(x, 7, 3e8) and ordered(x)),
    (SparseRegion(P, 2, 7, 50, ordered=True, signed=False), lambda x: sparse(x, 7, 50) and ordered(x) and min(x) >= 0),
    (EllipsoidRegion(P, 1, 1, 30), lambda x: np.sum((INDEX * x) ** 2) <= 900),
    (EllipsoidRegion(P, 1e-3, 9, 1e4), lambda x: np.sum((INDEX**9.0 * x) ** 2) <= 1e8),
    (LpRegion(P, 1, 0.3, 900), lambda x: np.sum(np.abs(x) ** 0.3) <= 900**0.3),
    (LpRegion(P, 1, 4, 3), lambda x: np.sum(x**4) <= 81),
    (WeakLpRegion(P, 1, 1, 20), lambda x: (np.sort(np.abs(x))[::-1] <= 20 / INDEX).all()),
]


def search(region, function, replicates=6000, **options):
    catalogue = Catalogue()
    catalogue.add("estimator", "rule", function)
    cell = {"estimator": "rule", "p": region.p, "noise.sigma": region.sd}
    return find_worst(region, cell, catalogue, **{"seed": 0, "replicates": replicates} | options)


def hard_risk(theta, cut):
    above, below = cut - theta, -cut - theta
    killed = norm.cdf(above) - norm.cdf(below)
    return theta**2 * killed + 1 - killed + above * norm.pdf(above) - below * norm.pdf(below)


@pytest.mark.parametrize(("region", "belongs"), REGIONS)
def test_starts_and_projections_are_members_and_members_stay_put(region, belongs):
    rng = np.random.default_rng(0)
    anywhere = [rng.standard_cauchy(P) * region.reach[0] * 10.0**power for power in range(-6, 4)]
    for theta in [*region.starts(80), *map(region.project, anywhere), *map(region.to_boundary, anywhere)]:
        assert belongs(theta)
        assert region.contains(theta)
        np.testing.assert_allclose(region.project(theta), theta, rtol=1e-11)
    assert [region.contains(theta) for theta in anywhere] == [belongs(theta) for theta in anywhere]


def test_the_search_reaches_a_threshold_rules_supremum_on_an_ellipsoid():
    # Lagrange's dual bounds the supremum from above, whatever the multiplier.
    grid = np.linspace(0, 8, 800)
    risks, costs = hard_risk(grid, 3), (INDEX[:, None] * grid / 100) ** 2
    dual = optimize.minimize_scalar(lambda price: price + (risks - price * costs).max(axis=1).sum(), bounds=(0, 100))
    found = search(EllipsoidRegion(P, 1, 1, 100), lambda y: y * (np.abs(y) > 3))
    assert 0.98 < hard_risk(found.theta, 3).sum() / dual.fun <= 1


def test_the_search_finds_the_few_coordinates_at_which_a_linear_rule_is_weak():
    weights = np.where(np.isin(INDEX, [8, 31, 44]), 0.3, 1)
    found = search(SparseRegion(P, 0.5, 3, 100), lambda y: weights * y)
    np.testing.assert_allclose(np.abs(found.theta), 10 * (weights < 1))


def test_the_search_finds_a_failure_that_needs_two_levels():
    def fails_on_two_levels(y):
        size = np.abs(y)
        return y * ((size < 50) | ~((size > 4) & (size < 10)).any())

    found = search(SparseRegion(P, 1, 8, 1e4, ordered=True), fails_on_two_levels)
    np.testing.assert_allclose(np.abs(found.theta[:7]), 100, rtol=0.01)
    assert 5 < abs(found.theta[7]) < 9


@pytest.mark.parametrize("index", [0, 3, 4, 6, 8])
def test_the_estimator_meets_no_theta_outside_the_class(index):
    region = REGIONS[index][0]

    def suspicious(y, theta):
        assert region.contains(theta)
        return y * (np.abs(y) > 2)

    assert search(region, suspicious, 2500).calls > 1500


def test_a_bound_that_depends_on_theta_changes_the_winner():
    region = SparseRegion(P, 1, 4, 400)
    assert np.sum(search(region, lambda y: y / 2).theta ** 2) == pytest.approx(1600)
    assert not search(region, lambda y: y / 2, bound=lambda theta: 1 + theta @ theta).theta.any()


def test_a_seed_fixes_the_search():
    region, rule = EllipsoidRegion(P, 1, 1, 50), lambda y: y * (np.abs(y) > 2)
    first, again, other = (search(region, rule, 2500, seed=seed).theta for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_failure_anywhere_stops_the_search():
    with pytest.raises(SearchFailedError, match=r"rule failed at a member.*θ\[\d+\] = -.*NaN"):
        search(SparseRegion(P, 1, 4, 400), lambda y: np.where(y < -10, np.nan, y))
