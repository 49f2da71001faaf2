"""The rule for growth, on curves whose limits are known."""

import numpy as np
import pytest

from simstudy.claims.classes import CLASSES
from simstudy.claims.growth import RatioCurve
from simstudy.claims.judging import judge, verdict_of
from simstudy.claims.rays import find_rays
from simstudy.claims.search import FollowedRay, WorstAtPoint
from simstudy.formulas import formula

NAMES = ("p", "s", "R", "lam")
CONTROLS = {
    "constant": (lambda t: 3 + 0 * t, "bounded"),
    "falling": (lambda t: 1 / np.log(t), "bounded"),
    "climbs quickly to a limit": (lambda t: 5 * t / (t + 2000), "bounded"),
    "climbs to a limit like 1/log t": (lambda t: 11.5 * (1 - 3 / np.log(t)), "bounded"),
    "logarithmic": (np.log, "grows"),
    "logarithmic with an offset": (lambda t: 20 + np.log(t), "grows"),
    "root of a logarithm": (lambda t: np.sqrt(np.log(t)), "grows"),
    "small power": (lambda t: t**0.05, "grows"),
    "dips and then soars": (lambda t: 1e4 / t + t**0.1, "grows"),
    "a late leak": (lambda t: 1 + t / 1e11, "grows"),
    "too slow to tell": (lambda t: np.log(np.log(t)), "undecided"),
}


def course(shape, seed, error):
    t = 1e12 ** np.array([1 / 4, 1 / 2, 2 / 3, 5 / 6, 1])
    ratio = shape(t) * (1 + error * np.random.default_rng(seed).standard_normal(5))
    curve = RatioCurve("control", t, ratio, error * ratio)
    return "bounded" if curve.levels_off else "grows" if curve.grows else "undecided"


@pytest.mark.parametrize("control", CONTROLS)
def test_the_rule_on_exact_curves_and_noisy_ones(control):
    shape, expected = CONTROLS[control]
    assert course(shape, 0, 0) == expected
    if expected == "undecided":
        return
    for error in (0.005, 0.02, 0.1):
        found = np.array([course(shape, seed, error) for seed in range(200)])
        assert np.mean((found != expected) & (found != "undecided")) <= 0.02
        if error == 0.005:  # A doubtful ray gets 64 times the replicates, which takes a typical error of 4% to this.
            assert np.mean(found == expected) >= 0.9


@pytest.mark.parametrize("control", ["constant", "falling", "logarithmic", "small power", "a late leak"])
def test_plain_cases_are_decided_without_more_replicates(control):
    shape, expected = CONTROLS[control]
    assert np.mean([course(shape, seed, 0.03) == expected for seed in range(200)]) >= 0.9


@pytest.mark.parametrize("end", [(10, 10, 10), (12, 11, 13), (10, 4.7, 5)])
def test_a_vague_end_decides_nothing(end):
    t, errors = 1e7 ** np.array([0.16, 0.32, 0.45, 0.55, 0.67, 0.85, 1]), np.array([2, 2, 4, 12, 30, 45, 45]) / 100
    ratio = np.array([4.4, 7.3, 9.4, 12, *end])
    curve = RatioCurve("rises while it is precise", t, ratio, errors * ratio)
    assert not curve.levels_off and not curve.grows


def test_erratic_means_are_no_counterexample():
    ratio = np.array([5.5e3, 2e3, 3.7e4, 4e5, 6.3e6])
    assert not RatioCurve("", 10.0 ** np.array([4, 8, 11, 13, 16]), ratio, 0.9 * ratio).grows


def verdict_on_exact_risks(risk, rate):
    rays = []
    for ray in find_rays(CLASSES["ordered_sparse"], ("R >= lam",)):
        last = np.flatnonzero(ray.usable & (ray.symbols["s"] < 5000))[-1]
        values = formula(risk, NAMES)(ray.symbols)
        steps = [round((last + 4) * share) - 4 for share in (1 / 4, 1 / 2, 2 / 3, 5 / 6, 1)]
        rays.append(FollowedRay(ray, cases=[WorstAtPoint(step, None, None, values[step], 0, np.nan) for step in steps]))
    return verdict_of(judge(rays, formula(rate, NAMES)))


@pytest.mark.parametrize("delay", [3, 10, 14])
def test_a_short_ray_does_not_pass_a_climb_off_as_growth(delay):
    assert verdict_on_exact_risks(f"s*lam*log(p)/({delay} + log(p))", "s*lam") != "contradicted"


def test_the_root_of_a_logarithm_is_growth():
    assert verdict_on_exact_risks("s*lam*sqrt(log(p))", "s*lam") == "contradicted"


@pytest.mark.parametrize(
    "rate",
    ["lam*(p + sqrt(p)*log(e*p)**2.5)", "lam*(p + 50*p**0.75)", "lam*max(p, 1000*p**0.9)", "lam*(p + s*log(e*p)**3)"],
)
def test_a_lesser_term_that_fades_slowly_is_not_growth(rate):
    assert verdict_on_exact_risks("p*lam", rate) == "supported"
    assert verdict_on_exact_risks("p*lam*log(p)", rate) == "contradicted"


def test_a_steep_start_does_not_make_steady_growth_level_off():
    t = 3e3 ** np.array([1 / 4, 1 / 2, 2 / 3, 5 / 6, 1])
    ratio = np.sqrt(1 + np.log(t)) * np.array([0.6, 1, 1, 1, 1])
    assert not RatioCurve("", t, ratio, 0.03 * ratio).levels_off
