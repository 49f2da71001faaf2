import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.claims.check import check
from simstudy.claims.rays import steps
from simstudy.claims.verdict import Comparison, Curve, direct, growth_verdict, hypothesis
from simstudy.theory import exact

CONTROLS = {
    "constant": (lambda t: 3 + 0 * t, "supported"),
    "falling": (lambda t: 1 / np.log(t), "supported"),
    "climbs quickly to a limit": (lambda t: 5 * t / (t + 2000), "supported"),
    "climbs to a limit like 1/log t": (lambda t: 11.5 * (1 - 3 / np.log(t)), "supported"),
    "logarithmic": (np.log, "contradicted"),
    "logarithmic with an offset": (lambda t: 20 + np.log(t), "contradicted"),
    "root of a logarithm": (lambda t: np.sqrt(np.log(t)), "contradicted"),
    "small power": (lambda t: t**0.05, "contradicted"),
    "power": (np.sqrt, "contradicted"),
    "dips and then soars": (lambda t: 1e4 / t + t**0.1, "contradicted"),
    "too slow to tell": (lambda t: np.log(np.log(t)), "inconclusive"),
}
CONTRADICTED = {
    *(
        "theorem7",
        "theorem23",
        "theorem23_fill_right",
        "lemma20",
        "lemma25",
        "corollary12",
        "corollary26",
        "corollary30_rate",
    ),
    *("remark3", "remark11", "remark22", "section2_4", "assumption1_probability", "theorem28_contraction"),
    *("theorem29_contraction", "open_coverage", "open_margin_risk", "open_margin_trace"),
}
VACUOUS = {"assumption2", "proposition15", "theorem7_unconditional"}


def noisy(shape, seed, error):
    t = np.array(steps(1e3, 1e12, 5))
    return Curve(
        "control", t, shape(t) * (1 + error * np.random.default_rng(seed).standard_normal(5)), error * shape(t)
    )


@pytest.mark.parametrize("control", CONTROLS)
def test_the_rule_on_controls_over_five_seeds(control):
    shape, expected = CONTROLS[control]
    assert [growth_verdict(noisy(shape, seed, 0.005)) for seed in range(5)] == [expected] * 5


@pytest.mark.parametrize("control", list(CONTROLS)[:-1])
@pytest.mark.parametrize("error", [0.02, 0.1])
def test_noise_makes_the_rule_undecided_and_seldom_wrong(control, error):
    shape, expected = CONTROLS[control]
    wrong = [growth_verdict(noisy(shape, seed, error)) not in (expected, "inconclusive") for seed in range(300)]
    assert np.mean(wrong) <= 0.01


def test_direct_comparisons_allow_for_their_number():
    borderline = Comparison("x", 1.036, "=", 1, 0.01)
    assert direct([borderline]).verdict == "contradicted"
    assert direct([borderline, *[Comparison("y", 1, "=", 1, 0.01)] * 99]).verdict == "supported"
    assert direct([Comparison("exact", 1 + 1e-6, "≤", 1)]).verdict == "contradicted"
    assert direct([Comparison("vague", 1, "=", 1, 0.5)]).verdict == "inconclusive"
    assert direct([Comparison("undefined", np.nan, "=", 1)]).verdict == "inconclusive"
    assert [hypothesis([Comparison("κ", 1, "≤", room)]).verdict for room in (0, 2)] == ["vacuous", "inconclusive"]


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_theorems_over_five_seeds(seed):
    rows = check(["theorem7", "theorem23"], [f"seed={seed}"], quick=True)
    assert [row["verdict"] for row in rows] == ["contradicted", "supported"] * 2


def test_every_claim(cli):
    assert cli("check", "--quick", "--out", "out").code == 0
    table = pd.read_csv("out/claims.csv")
    for claim, form, verdict in table[["claim", "form", "verdict"]].to_numpy():
        printed = "contradicted" if claim in CONTRADICTED else "vacuous" if claim in VACUOUS else "supported"
        assert verdict == (printed if form == "printed" else "supported"), (claim, form)
    numbered = {
        "theorem": (1, 7, 10, 23, 28, 29),
        "lemma": (13, 14, 16, 17, 18, 19, 20, 21, 24, 25, 27),
        "corollary": (9, 12, 26, 30),
        "proposition": (15,),
        "assumption": (1, 2),
        "remark": (2, 3, 11, 22),
    }
    assert {f"{kind}{n}" for kind in numbered for n in numbered[kind]} <= set(table.query("form == 'printed'")["claim"])
    assert Path("out/report.html").read_text("utf-8").count("<img") == table["claim"].nunique()

    for claim, command in table.query("verdict == 'contradicted'")[["claim", "counterexample"]].to_numpy():
        program, *words = shlex.split(command)
        if program == "python":
            assert float(subprocess.check_output([sys.executable, *words]).split()[0]) > 0
            continue
        assert cli(*words, "--out", claim).code == 0
        if claim in ("theorem7", "theorem23"):
            assert pd.read_csv(f"{claim}/summary.csv")["risk_over_rate"].item() > 1000


def test_constants_and_exponents_match_exact_values():
    (row,) = check(["open_practical_rate"], [], quick=True)
    # The worst case is at least the null risk, and at most the bound 4s + 2H.
    rate = (1 + np.log(1e12)) * np.log(2)
    assert (
        exact.isotonic_null_risk(10**12) / rate
        < row["constant"] + 4 * row["constant_se"]
        < (4 + 2 * exact.harmonic(1e12)) / rate
    )
    low, high = map(float, re.search(r"λ: \S+ \[(\S+), (\S+)\]", row["exponents"]).groups())
    assert low - 0.005 < 1 < high + 0.005


def test_any_estimator(cli, write):
    write(
        "mine.py",
        """
        import numpy as np
        def knows_s(y, noise_var, s): return y * (np.arange(len(y)) < s)
        def halves(y, noise_var): return y / 2
        def breaks(y, noise_var): raise ValueError("broken")
        """,
    )
    names = "mle,isotonic_eb,mine.py:knows_s,mine.py:halves,mine.py:breaks"
    assert cli("check", "theorem7", f"estimator={names}", "--quick", "replicates=2000").code == 0
    table = pd.read_csv("results/claims/claims.csv")
    assert list(table["verdict"]) == ["contradicted", "supported", "supported", "contradicted", "inconclusive"]
    assert set(table["form"]) == {"repaired"}
    assert "broken" in table["evidence"].iloc[-1]
    assert len(simstudy.load("results/claims").rows) > 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("theorem8", "unknown claim"),
        ("lemma13 estimator=mle", "cannot judge"),
        ("theorem7 sed=1", "Did you mean seed"),
        ("theorem7 estimator=deaton", "residual sum of squares"),
    ],
)
def test_bad_input(cli, words, message):
    result = cli("check", *words.split())
    assert result.code == 2
    assert message in result.err


def test_a_rule_that_ignores_the_order_misses_the_sobolev_rate():
    (row,) = check(["corollary26"], ["estimator=james_stein", "replicates=1000"], quick=True)
    assert row["verdict"] == "contradicted"
