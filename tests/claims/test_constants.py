"""Stated constants, against bounds whose best constant is known."""

import itertools
import time

import numpy as np
import pytest
from scipy import integrate, stats

import simstudy
from benchmarks.known_constants import KNOWN, findings, threshold_risk
from simstudy.claims.allowed import AllowedPoints
from simstudy.claims.statements import read_bound

CASES = {case.name: case for case in KNOWN}


@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_the_risks_that_serve_as_truth_agree_with_quadrature(kind):
    cut, size = np.sqrt(2 * np.log(300)), 3.13

    def loss(y):
        estimate = y * (abs(y) > cut) if kind == "hard" else np.sign(y) * max(abs(y) - cut, 0)
        return (estimate - size) ** 2 * stats.norm.pdf(y - size)

    assert threshold_risk(kind, 300, size) == pytest.approx(integrate.quad(loss, -12, 16, points=[-cut, cut])[0])


@pytest.mark.parametrize("name", ["p at most 300", "a peak in p, s and R", "a limit on q"])
def test_the_best_constant_is_found_in_a_corner_or_inside(name):
    true, false = findings(CASES[name], seed=0)
    assert (true.verdict, false.verdict) == ("supported", "contradicted")
    assert true.constant[0] == pytest.approx(CASES[name].best, rel=0.03)


def test_a_lower_bound_that_fails_inside_is_not_supported():
    true, false = findings(CASES["a trough inside"], seed=0)
    assert (true.verdict, false.verdict) == ("supported", "inconclusive")
    assert "So the bound is 1.0" in false.evidence and "times the risk" in false.evidence


def test_a_tight_constant_is_not_tried_beside_its_equation():
    """The risk is pλ, so it would fail at p = 304, which is within 1% of the equation."""
    claim = {"estimator": "mle", "class": "sparse", "where": ["301 == p", "lam == 1"], "rate": "lam", "constant": 301}
    assert simstudy.check(claim, replicates=2000, jobs=1)["verdict"].item() == "supported"


def test_a_failure_of_the_estimator_in_a_corner_leaves_the_claim_open():
    def breaks(y, s):
        return 1 / 0 if (len(y), s) == (90, 7) else y

    claim = {"class": "sparse", "where": ["p <= 90", "s <= 7", "lam == 1"], "rate": "p*lam", "constant": 2}
    (row,) = simstudy.check(claim, estimator=breaks, replicates=1000, jobs=1).itertuples()
    assert row.verdict == "inconclusive" and "ZeroDivisionError" in row.evidence


def test_the_corners_are_those_of_the_region():
    bound = read_bound({"class": "sparse", "rate": "lam", "where": ["20 <= p < 300", "2 <= s <= 7", "R <= 3*lam*s"]})
    allowed = AllowedPoints(bound, lambda point: point["p"], 1e4, moves_noise=False)
    corners = allowed.corners(bound.start)
    found = {(point["p"], point["s"], round(point["R"] / point["lam"], 3)) for point in corners}
    assert found >= {(p, s, 3 * s) for p, s in itertools.product([20, 299], [2, 7])}
    for point in [*corners, *allowed.scattered(bound.start, 200, np.random.default_rng(0))]:
        assert 20 <= point["p"] < 300 and 2 <= point["s"] <= 7 and point["R"] <= 3 * point["lam"] * point["s"]


def test_a_slow_estimator_gets_less_work_where_no_direction_widens():
    def slow(y):
        time.sleep(0.001)
        return y

    claim = {"class": "ordered_sparse", "where": ["p <= 6", "s == 1", "lam == 1"], "rate": "lam", "constant": 3}
    (row,) = simstudy.check(claim, estimator=slow, quick=True, budget=20, jobs=1).itertuples()
    assert row.verdict == "contradicted" and "budget" not in row.not_followed
