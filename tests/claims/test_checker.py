"""The general checker: formulas, rays, the growth rule, and users' own claims."""

import functools
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from benchmarks.calibration import outcomes
from benchmarks.known_claims import PAIRS
from simstudy.claims.classes import CLASSES
from simstudy.claims.components import sparse
from simstudy.claims.growth import Curve
from simstudy.claims.judging import judge, verdict_of
from simstudy.claims.rays import find_rays
from simstudy.claims.search import Quantity, Trace, Worst
from simstudy.formulas import formula

NAMES = ("p", "s", "R", "lam")
# Few rays, for tests that are not about rays.
SMALL = {"class": "ordered_sparse", "where": ["p == 2*s", "R == lam"], "rate": "s*lam"}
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
    curve = Curve("control", t, ratio, error * ratio)
    return "bounded" if curve.is_bounded(0) else "grows" if curve.grows(0) else "undecided"


@pytest.mark.parametrize("control", CONTROLS)
def test_the_rule_on_exact_curves_and_noisy_ones(control):
    shape, expected = CONTROLS[control]
    assert course(shape, 0, 0) == expected
    for error in (0.02, 0.1) if expected != "undecided" else ():
        assert np.mean([course(shape, seed, error) not in (expected, "undecided") for seed in range(200)]) <= 0.02


@pytest.mark.parametrize("end", [(10, 10, 10), (12, 11, 13), (10, 4.7, 5)])
def test_a_vague_end_decides_nothing(end):
    t, errors = 1e7 ** np.array([0.16, 0.32, 0.45, 0.55, 0.67, 0.85, 1]), np.array([2, 2, 4, 12, 30, 45, 45]) / 100
    ratio = np.array([4.4, 7.3, 9.4, 12, *end])
    curve = Curve("rises while it is precise", t, ratio, errors * ratio)
    assert not curve.is_bounded(0) and not curve.grows(0)


@pytest.mark.parametrize(
    ("factor", "diverges"),
    [*((f"log(p)/({delay} + log(p))", False) for delay in (3, 10, 14)), ("sqrt(log(p))", True)],
)
def test_a_short_ray_does_not_pass_a_climb_off_as_growth(factor, diverges):
    traces = []
    for ray in find_rays(CLASSES["ordered_sparse"], ("R >= lam",)):
        last = np.flatnonzero(ray.usable & (ray.symbols["s"] < 5000))[-1]
        risk = formula(f"s*lam*{factor}", NAMES)(ray.symbols)
        steps = [round((last + 4) * share) - 4 for share in (1 / 4, 1 / 2, 2 / 3, 5 / 6, 1)]
        traces.append(Trace(ray, Quantity(["risk"]), worst=[Worst(i, None, None, risk[i], 0) for i in steps]))
    assert (verdict_of(judge(traces, formula("s*lam", NAMES))) == "contradicted") == diverges


@given(st.floats(1, 1e6), st.floats(1, 1e6), st.floats(1e-6, 1e6))
def test_a_formula_is_its_arithmetic(s, ratio, lam):
    value = formula("s·λ*log(e*p/s)^2 + min(R, lam, 3)/sqrt(p) - 2**-1*lam", NAMES)(
        {"p": s * ratio, "s": s, "R": 2, "lam": lam}
    )
    expected = s * lam * (1 + math.log(ratio)) ** 2 + min(2, lam) / math.sqrt(s * ratio) - lam / 2
    assert value == pytest.approx(expected)


def test_the_parts_of_a_formula():
    found = {(part, str(rest)) for part, rest in formula("2*lam*(s + sqrt(p))/R", NAMES).without_each_part()}
    assert found == {
        ("lam", "2*(s + sqrt(p))/R"),
        ("s + sqrt(p)", "2*lam/R"),
        ("s", "2*lam*sqrt(p)/R"),
        ("sqrt(p)", "2*lam*s/R"),
    }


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


@pytest.mark.parametrize("name", ["james_stein", "pinsker"])
def test_calibration(name):
    pairs = [pair for pair in PAIRS if pair.claim["estimator"].endswith(name)]
    assert [result for *_, result in outcomes(pairs, 0, quick=True, jobs=1)] == ["right"] * len(pairs)


def test_a_file_is_checked_from_any_folder(cli, write):
    write(
        "there/mine.py",
        """
        import numpy as np
        def block(p, noise_var, k, height): return height * noise_var**0.5 * (np.arange(p) < k)
        def nothing(y, noise_var): return 0 * y
        """,
    )
    write(
        "there/mine.yaml",
        """
        statement: Zero costs <b>k</b>
        estimator: mine.py:nothing
        class: {signal: mine.py:block, grow: [k], search: {height: [1, 3, 2]}}
        where: [k <= min(p, p**2), p <= 2*k]
        rate: k * λ * log(e*p)
        """,
    )
    result = cli("check", "there/mine.yaml", "replicates=1000", "--jobs", 1)
    (row,) = pd.read_csv("results/check-there-mine/claims.csv").itertuples()
    assert (row.claim, row.verdict, row.sharpest_rate) == ("mine", "supported", "k*lam")
    assert "signal.height=3" in row.worst_theta
    assert "Not needed: log(e*p)" in result.out and "to 1e+07, k" in result.out
    assert "&lt;b&gt;k" in Path("results/check-there-mine/report.html").read_text("utf-8")


def test_slips_of_scale_and_leaks_are_caught():
    def slip(y, noise_var, s):
        return y * ((np.arange(len(y)) < s) | (np.abs(y) > noise_var * np.sqrt(2 * np.log(len(y)))))

    def leak(y, noise_var, s):
        return y * np.where(np.arange(len(y)) < s, 1, 1e-6)

    claim = {"class": "ordered_sparse", "where": ["s == 4", "R == lam"], "rate": "lam*log(p)"}
    slipped, leaked = simstudy.check(claim, estimator=[slip, leak], replicates=1000, jobs=1).itertuples()
    assert slipped.verdict == leaked.verdict == "contradicted"
    assert "λ = 1/" in slipped.evidence and "where θᵢ = 0" in leaked.evidence


def test_what_the_user_bound_wins(write):
    """The claim's own `bins` reaches no estimator that is given in its place."""

    def rule(y, noise_var, bins=10):
        return y + 0 * bins

    write("mine.py", "def rule(y, noise_var, bins=10): return y + 0 * bins")
    write("mine.yaml", "{_target_: 'mine.py:rule', bins: 12}")
    claim = SMALL | {
        "estimator": "cloned_eb",
        "estimator.bins": "true_scale",
        "where": ["s == 4", "p == 8", "R == lam"],
    }
    check = functools.partial(simstudy.check, claim, replicates=1000, jobs=1)
    tables = [check(estimator=each) for each in ("mine.py:rule,mine.yaml", [rule, functools.partial(rule, bins=3)])]
    assert list(pd.concat(tables)["verdict"]) == ["supported"] * 4
    assert check("estimator.bins=pilot")["estimator"].item().startswith("cloned_eb [")


def test_no_verdict_rests_on_nothing():
    def exact(y, noise_var, theta):
        return theta

    def breaks(y, noise_var):
        return y if len(y) < 1000 else 1 / 0

    perfect, broken = simstudy.check(SMALL, estimator=[exact, breaks], replicates=1000, jobs=1).itertuples()
    assert perfect.verdict == broken.verdict == "inconclusive"
    assert "no power" in perfect.evidence
    assert "ZeroDivisionError" in broken.evidence and "s = t" in broken.not_followed


def test_no_verdict_rests_on_an_unrepeatable_estimator():
    def unseeded(y, noise_var):
        return y + noise_var**0.5 * np.random.default_rng().standard_normal(len(y))

    (row,) = simstudy.check(SMALL | {"rate": "lam"}, estimator=unseeded, replicates=1000, jobs=1).itertuples()
    assert row.verdict == "inconclusive" and "other numbers" in row.evidence


def test_a_slow_estimator_is_held_to_its_budget():
    def slow(y, noise_var):
        time.sleep(0.02)
        return y

    (row,) = simstudy.check(SMALL, estimator=slow, quick=True, budget=1, jobs=1).itertuples()
    assert row.verdict == "inconclusive" and "budget" in row.evidence


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rate": "s*lamb"}, "unknown symbol lamb. Did you mean lam"),
        ({"rate": "s*(lam"}, "cannot read"),
        ({"rate": "s*lambda"}, "lam is λ"),
        ({"rate": "__import__('os').getcwd()"}, "may hold only"),
        ({"rate": "log(p, s)"}, "may hold only"),
        ({"rate": "s.real"}, "may hold only"),
        ({"rate": "s+" * 500 + "s"}, "may have 500 characters"),
        ({"rate": "sqrt(s - p)"}, "undefined at"),
        ({"rate": None}, "needs `rate`"),
        ({"where": ["R"]}, "must compare"),
        ({"where": ["R > lam", "R < lam/2"]}, "no member of the class meets"),
        ({"where": ["p <= 100", "1 <= R <= 2", "lam == 1"]}, "let nothing grow"),
        ({"class": "spare"}, "Did you mean sparse"),
        ({"class": {"signal": "fixed", "grows": []}}, "Did you mean grow"),
        ({"_target_": "os.getcwd"}, "unknown key"),
        ({"metric": "trace"}, "unknown metric"),
        ({"estimator": None}, "needs `estimator`"),
    ],
)
def test_a_bad_claim_is_refused(keys, message):
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.check(SMALL | {"estimator": "mle"} | keys)


def saturating(y, noise_var, beta, radius):
    """A filter of order 2, which attains the Sobolev rate only up to β = 2."""
    return y / (1 + (np.arange(1, len(y) + 1) / (radius**2 / noise_var) ** (1 / (2 * beta + 1))) ** 2)


@pytest.mark.parametrize(
    "claim",
    [
        {"estimator": "mle", "rate": "s*R + (p - s)*lam", "where": ["p <= 100"]},
        {"estimator": "mle", "rate": "lam*p*log(p/s)", "where": ["s <= 20", "p <= 100"]},
        {"estimator": "mle", "rate": "p*R", "where": ["s == p", "p <= 100"]},
        {"estimator": saturating, "class": "sobolev", "rate": "sn*lam", "where": ["beta > 2", "1 <= sn", "p == 4*sn"]},
    ],
)
def test_a_failure_at_p_equal_to_s_or_at_a_high_beta_is_found(claim):
    assert simstudy.check({"class": "ordered_sparse"} | claim, quick=True, jobs=1)["verdict"].item() == "contradicted"


def test_erratic_means_are_no_counterexample():
    ratio = np.array([5.5e3, 2e3, 3.7e4, 4e5, 6.3e6])
    assert not Curve("", 10.0 ** np.array([4, 8, 11, 13, 16]), ratio, 0.9 * ratio).grows(0)


def test_a_check_leaves_the_output_of_another_alone(cli):
    for name in ("lemma13", "lemma19"):
        assert cli("check", name, "seed=1").code == 0
    assert [pd.read_csv(f"results/check-{name}/claims.csv")["claim"].item() for name in ("lemma13", "lemma19")] == [
        "lemma13",
        "lemma19",
    ]
