import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.claims.worst_report import BudgetWarning
from simstudy.theory import minimax

SMALL = ("class=ordered_sparse", "p=12", "s=3", "R=25", "calls=1500", "replicates=400")


def test_the_command_writes_a_theta_whose_printed_study_repeats_its_risk(cli):
    Path("mine.py").write_text("def rule(y, s, R, rng):\n    y[s:] = 0\n    return y * rng.uniform(R / (1 + R), 1)\n")
    result = cli("worst", "estimator=isotonic_eb,mine.py:rule", *SMALL, "lam=0.25", "--out", "my results")
    table = pd.read_csv("my results/worst.csv")
    assert (result.code, list(table["label"])) == (0, ["isotonic_eb", "mine.py:rule"])
    np.testing.assert_allclose(table["minimax_bound"], minimax("ordered_sparse", s=3, R=25, lam=0.25))
    np.testing.assert_allclose(table["ratio"], table["risk"] / table["minimax_bound"])
    assert (table["ratio"] > 1).all()
    for number, row in enumerate(table.itertuples(), 1):
        assert row.command in result.out
        assert cli(*shlex.split(row.command)[1:], "--out", f"again{number}").code == 0
        again = pd.read_csv(f"again{number}/summary.csv")
        assert (again["risk"][0], again["risk_se"][0]) == pytest.approx((row.risk, row.risk_se), rel=1e-13)
        assert pd.read_csv(f"my results/theta{number}.csv")["risk"].sum() == pytest.approx(row.risk)
        assert Path(f"my results/theta{number}.png").read_bytes().startswith(b"\x89PNG")


def test_a_linear_rule_on_an_ellipsoid_reaches_its_exact_supremum():
    index = np.arange(1, 41)
    weights = 1 / (1 + (index / 9) ** 3)
    table = simstudy.worst(class_="sobolev", estimator=lambda y: weights * y, p=40, beta=1, radius=[20, 60], calls=5000)
    for row in table.itertuples():
        supremum = np.sum(weights**2) + np.max(((1 - weights) * row.radius / index) ** 2)
        assert np.sum(weights**2 + ((1 - weights) * row.theta) ** 2) > 0.99 * supremum
        assert row.risk == pytest.approx(supremum, abs=4 * row.risk_se + 0.01 * supremum)


def test_the_winner_is_measured_without_the_bias_of_its_selection():
    table = simstudy.worst(*SMALL, "R=1,2,3,4,5,6", "calls=300", estimator="mle", seed=3)
    assert table["risk"].nunique() == 1  # The draws are the same for each R, whatever θ has won.
    assert table["risk"][0] == pytest.approx(12, abs=4 * table["risk_se"][0])


@pytest.mark.parametrize(
    ("symbols", "squared_length"),
    [
        ("class=monotone p=9 s=2 R=400", 800),
        ("class=lp_ball p=9 q=1 radius=20", 400),
        ("class=weak_lp p=3 q=1 radius=6", 36 + 9 + 4),
        ("class=regression n=16 p=6 s=2 R=400", 800 / 16),
        ("class=sparse_regression n=6 p=9 s=2 R=400", 800),
    ],
)
def test_the_zero_rule_does_worst_at_the_longest_member(symbols, squared_length):
    (row,) = simstudy.worst(*symbols.split(), estimator=lambda y, p: np.zeros(p), calls=1000).itertuples()
    assert row.risk == pytest.approx(squared_length, rel=0.01)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_an_estimator_in_r():
    Path("rule.R").write_text("half <- function(y) y / 2\n")
    table = simstudy.worst(*SMALL, "estimator=rule.R:half", "calls=300")
    np.testing.assert_allclose(table["theta"][0], [5] * 3 + [0] * 9)


def test_one_estimators_failure_leaves_the_others(cli):
    Path("mine.py").write_text("def rule(y):\n    assert y.max() < 5, 'too large'\n    return y\n")
    result = cli("worst", "estimator=mine.py:rule,mle", *SMALL, "--out", "out")
    table = pd.read_csv("out/worst.csv")
    assert (result.code, list(table["risk"].isna())) == (1, [True, False])
    assert "too large" in result.err
    assert "too large" in table["caveat"][0]


def test_a_slow_estimator_gets_fewer_calls_and_a_caveat():
    def slow(y):
        time.sleep(0.002)
        return y / 2

    with pytest.warns(BudgetWarning, match="budget=1 "):
        table = simstudy.worst("class=sparse", "p=12", "s=3", "R=100", estimator=slow, budget=1)
    assert table["calls"][0] < 600
    assert "budget" in table["caveat"][0]


def test_a_slow_start_does_not_hurry_the_search():
    calls = []

    def rule(y):
        calls.append(y)
        if len(calls) == 2:
            time.sleep(0.4)
        return y

    table = simstudy.worst(*SMALL, "calls=4000", estimator=rule, budget=40)
    assert table["caveat"][0] == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("class=sparse p=9 s=2 R=4", "name the estimator"),
        ("estimator=mle p=9 s=2 R=4", "name the class"),
        ("estimator=mle class=sparce p=9 s=2 R=4", "Did you mean sparse"),
        ("estimator=mle class=sparse p=9 R=4", "needs a value for s"),
        ("estimator=mle class=sparse p=9 s=10 R=4", "s <= p"),
        ("estimator=mle class=sparse p=9 s=2 R=4 beta=1", "no symbol beta"),
        ("estimator=mle class=sparse p=9 signal.s=2 R=4", "write s="),
        ("estimator=mle class=sparse p=9 s=2 R=4 noise.sigma=2", "lam"),
        ("estimator=mle class=sparse p=9 s=2 R=4 seed=1,2", "one value"),
        ("estimator=mle class=sparse p=1000000 s=2 R=4", "too large"),
        ("estimator=mle class=sparse p=9 s=2 R=1e30", "rounding"),
    ],
)
def test_bad_input(cli, words, message):
    result = cli("worst", *words.split())
    assert (result.code, message in result.err) == (2, True), result.err
    assert not Path("results").exists()
