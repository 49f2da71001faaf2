"""Users' own claims, from the statement to the verdict."""

import functools
import shlex
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from benchmarks.calibration import outcomes
from benchmarks.known_claims import CALCULATED

# Few rays, for tests that are not about rays.
SMALL = {"class": "ordered_sparse", "where": ["p == 2*s", "R == lam"], "rate": "s*lam"}


@pytest.mark.parametrize("name", ["james_stein", "pinsker"])
def test_calibration(name):
    pairs = [pair for pair in CALCULATED if pair.claim["estimator"] == name][:4]
    assert [result for *_, result in outcomes(pairs, 0)] == ["right"] * len(pairs)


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
    assert "still holds if the rate loses log(e*p)" in row.power and "to 1e+07, k" in row.reach
    assert "The constant C is free" in result.out
    assert "&lt;b&gt;k" in Path("results/check-there-mine/report.html").read_text("utf-8")


def test_slips_of_scale_and_leaks_are_caught():
    def slip(y, noise_var, s):
        return y * ((np.arange(len(y)) < s) | (np.abs(y) > noise_var * np.sqrt(2 * np.log(len(y)))))

    def leak(y, noise_var, s):
        return y * np.where(np.arange(len(y)) < s, 1, 1e-6)

    claim = {"class": "ordered_sparse", "where": ["s == 4", "R == lam"], "rate": "lam*log(p)"}
    slipped, leaked = simstudy.check(claim, estimator=[slip, leak], replicates=1000, jobs=1).itertuples()
    assert slipped.verdict == leaked.verdict == "contradicted"
    assert "λ fall" in slipped.evidence and "where θᵢ = 0" in leaked.evidence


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
    assert check("estimator.bins=pilot")["estimator"].item() == "cloned_eb"


def test_no_verdict_rests_on_nothing():
    def exact(y, noise_var, theta):
        return theta

    def breaks(y, noise_var):
        return y if len(y) < 1000 else 1 / 0

    perfect, broken = simstudy.check(SMALL, estimator=[exact, breaks], replicates=1000, jobs=1).itertuples()
    assert perfect.verdict == broken.verdict == "inconclusive"
    assert "no power" in perfect.evidence
    assert "ZeroDivisionError" in broken.evidence and "p and s grow" in broken.not_followed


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
        ({"where": ["R > lam", "R < lam/2"]}, "no member of the class meets R > lam and R < lam/2 together"),
        ({"where": ["R >= lam", "s > p"]}, "no member of the class meets the hypothesis s > p.* has 1 <= s <= p"),
        ({"class": {"signal": "fixed", "search": {"theta": []}}}, "no members, because"),
        ({"class": "lp_ball"}, "unknown symbol s"),
        ({"rate": "min(theta**2, lam)"}, "must stand inside sum"),
        ({"rate": "p > s"}, "may hold only"),
        ({"where": ["sum(theta**2) <= R"]}, "depends on θ"),
        ({"constant": 0}, "must be a positive number"),
        ({"constant": "log(p)"}, "depends on p"),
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


def test_a_check_leaves_the_output_of_another_alone(cli):
    for words in ("lemma13 seed=1", "lemma19", "lemma19", "lemma13 --out results/check-lemma19"):
        assert cli("check", *words.split()).code == 0
    found = {path.parent.as_posix(): pd.read_csv(path)["claim"].item() for path in Path("results").rglob("claims.csv")}
    assert found == {
        "results/check-lemma13": "lemma13",
        "results/check-lemma19": "lemma13",
        "results/check-lemma19/earlier/claims-1": "lemma19",
    }


@pytest.mark.parametrize(("constant", "verdict"), [(2, "supported"), (1.95, "contradicted")])
def test_a_stated_constant_is_held_to(constant, verdict):
    """The risk of the data themselves is pλ = 2sλ."""
    (row,) = simstudy.check(SMALL | {"estimator": "mle", "constant": constant}, replicates=2000, jobs=1).itertuples()
    assert (row.verdict, row.stated_constant) == (verdict, constant)
    if verdict == "supported":
        assert row.constant == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("metric", ["power", "signal_coverage", "type1"])
def test_a_theta_at_which_a_metric_has_no_value_does_not_count(metric):
    """The first two have none at θ = 0, and the last has none if no θᵢ is 0."""
    claim = {"estimator": "mle", "class": "ordered_sparse", "where": ["p <= 8", "lam == 1"], "metric": metric}
    (row,) = simstudy.check(claim | {"rate": 1, "constant": 1}, replicates=1000, jobs=1).itertuples()
    assert row.verdict == "supported"
    exact = {"power": 1, "signal_coverage": 0.95, "type1": 0.05}[metric]
    assert row.constant == pytest.approx(exact, abs=4 * row.constant_se + 1e-9)


def test_a_bound_that_depends_on_theta_is_tried_at_each_theta():
    """Halving the data has the risk (pλ + ‖θ‖²)/4. Without the first term it fails at θ = 0 alone."""
    claim = {"class": "sparse", "where": ["p <= 64", "s == 2", "lam == 1"], "estimator": "g_prior", "estimator.g": 1}
    rates = ["p*lam + sum(theta**2)", "p*sum(theta**2)"]
    claims = [claim | {"rate": rate, "constant": 0.25} for rate in rates]
    right, wrong = simstudy.check(*claims, replicates=2000, jobs=1).itertuples()
    assert (right.verdict, wrong.verdict) == ("supported", "contradicted")
    assert "signal.shape=zero" in shlex.split(wrong.counterexample)


def test_a_shape_that_no_list_has_is_learnt_and_followed():
    def gives_up(y, noise_var, s, R):
        """It returns 0 if the nonzero entries seem to be all negative, and to have two levels, both near the top."""
        head = y[:s] / R**0.5
        fails = head.max() < -0.02 and head[0] < 2 * head[-1]
        return y * (np.arange(len(y)) < s) * (0 if fails else 1)

    claim = {"class": "ordered_sparse", "where": ["s == 8", "p == 16", "lam == 1"], "rate": "s*lam"}
    (row,) = simstudy.check(claim, estimator=gives_up, quick=True, jobs=1).itertuples()
    assert row.verdict == "contradicted" and "signal.signs=negative" in row.counterexample


def test_a_rate_that_is_off_by_one_place_is_contradicted(cli, write):
    write("mine.py", "def keep(y, s):\n    y[s:] = 0\n    return y")
    where = "where: [s == 3, p == 40, lam == 1]"
    write("off.yaml", f"estimator: mine.py:keep\nclass: sparse\n{where}\nrate: s*lam + sum(theta**2*(i > s + 1))")
    text = " ".join(cli("check", "off.yaml", "replicates=1000", "--jobs", 1).out.split())
    assert "CONTRADICTED" in text and "Its one nonzero entry is 1e+08, at coordinate 4." in text


def test_a_stated_constant_is_tried_where_the_hypotheses_end():
    claim = {"estimator": "mle", "class": "ordered_sparse", "where": ["p <= 100", "s == 1", "lam == 1"], "rate": "lam"}
    (row,) = simstudy.check(claim | {"constant": 80}, replicates=1000, jobs=1).itertuples()
    assert row.verdict == "contradicted" and "At p = 100," in row.evidence
