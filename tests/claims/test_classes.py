"""The classes: their rays, and the θ that are tried in them."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy import InputError
from simstudy.claims.classes import CLASSES
from simstudy.claims.measuring import open_simulator
from simstudy.claims.rays import find_rays
from simstudy.claims.signals import sparse

NAMES = ("p", "s", "R", "lam")


@settings(max_examples=3)
@given(st.sampled_from([0.25, 0.4, 0.75]), st.sampled_from([-0.5, 0.3, 1]))
def test_rays_stay_within_the_hypotheses_and_reach_their_edges(a, b):
    rays = find_rays(CLASSES["sparse"], (f"s <= p**{a}", f"R >= lam*p**{b}"))
    edges = set()
    for ray in rays:
        p, s, R, lam = (ray.symbols[name] for name in NAMES)
        assert (s <= p**a * 1.00001)[ray.usable].all() and (lam * p**b * 0.9999 <= R)[ray.usable].all()
        if p[-1] > 1e30:
            edges.add(tuple(round(math.log(each[-1] / each[-2], p[-1] / p[-2]), 2) for each in (s, R / lam)))
    assert {(0, b), (a, b)} <= edges
    assert {1, -1} <= {ray.speeds[-1] for ray in rays}


def test_a_ray_follows_a_logarithmic_edge():
    ray = find_rays(CLASSES["sparse"], ("R >= 3*lam*log(p)",))[0]
    np.testing.assert_allclose(ray.symbols["R"], 3 * np.log(ray.symbols["p"]), rtol=1e-5)


@given(st.integers(1, 20), st.integers(0, 50), st.sampled_from(["first", "last", "spread"]))
def test_the_searched_signals_are_in_their_class(s, zeros, place):
    theta = sparse(s + zeros, 1.0, s=s, R=5, shape="linear", signs="alternating", place=place).amplitudes()
    assert np.count_nonzero(theta) == s and (theta**2).max() <= 5 and theta.min() < 0 and theta[-1] != 0


POINTS = {
    "ordered_sparse": {"p": 50, "s": 7, "R": 900, "lam": 2},
    "monotone": {"p": 7, "s": 7, "R": 3, "lam": 0.5},
    "sparse": {"p": 50, "s": 7, "R": 900, "lam": 2},
    "sobolev": {"p": 40, "beta": 1.5, "radius": 300, "lam": 2},
    "lp_ball": {"p": 60, "q": 0.7, "radius": 90, "lam": 2},
    "weak_lp": {"p": 60, "q": 1.3, "radius": 20, "lam": 2},
    "sparse_regression": {"n": 12, "p": 20, "s": 3, "R": 50, "lam": 2},
}


def members(name, shapes):
    kind = CLASSES[name]
    point = kind.point(POINTS[name])
    with open_simulator([], None, 1, None, None, seed=0, replicates=2) as simulator:
        outcomes = simulator.measure([kind.cell(point, shape) | {"estimator": "mle"} for shape in shapes])
        return [simulator.theta(outcome) for outcome in outcomes]


@pytest.mark.parametrize("name", POINTS)
def test_every_shape_is_a_member_and_most_are_on_the_boundary(name):
    kind = CLASSES[name]
    point = kind.point(POINTS[name])
    region, rng = kind.region(point), np.random.default_rng(0)
    shapes = [*kind.shapes, *(near for shape in kind.shapes for near in kind.neighbours(point, shape))]
    shapes += [shape for _ in range(10) for shape in kind.shapes_like(point, region.random_member(rng))]
    thetas = members(name, shapes)
    assert all(region.contains(theta * (1 - 1e-9)) for theta in thetas)
    assert sum(region.gauge(theta) > 0.999 for theta in thetas) >= 5


def test_a_shape_that_is_read_off_a_theta_gives_it_back():
    theta = np.zeros(50)
    theta[:7] = -np.sqrt([900, 900, 24, 24, 24, 2, 2])
    shapes = CLASSES["sparse"].shapes_like(POINTS["sparse"], theta)
    np.testing.assert_allclose(members("sparse", shapes)[0], theta, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sparse", {"s": 51}, "it needs s <= p"),
        ("sparse", {"R": -1}, "R"),
        ("sparse_regression", {"p": 12}, "it needs n < p"),
        ("lp_ball", {"s": 3}, "unknown symbol s"),
    ],
)
def test_a_point_with_no_members_is_refused(name, change, message):
    with pytest.raises(InputError, match=message):
        CLASSES[name].point(POINTS[name] | change)


@pytest.mark.parametrize(
    ("where", "tried"),
    [("q >= 1", {1, 1.5, 2, 4}), ("q <= 2", {0.5, 1, 1.5, 2}), ("q < 2", {0.5, 1, 1.5}), ("q > 2", {3, 4})],
)
def test_an_exponent_is_tried_over_its_range_but_not_at_an_open_end(where, tried):
    assert {ray.point(0)["q"] for ray in find_rays(CLASSES["weak_lp"], (where,))} == tried


@pytest.mark.parametrize(
    ("name", "where"), [("sparse_regression", "R <= lam*log(p)/n"), ("sparse", "s + 60 <= log(p)")]
)
def test_a_hypothesis_that_a_ray_meets_only_far_out(name, where):
    assert find_rays(CLASSES[name], (where,))
