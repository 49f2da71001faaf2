"""The paper's claims. The rate claims are sampled here; `make check` runs them all."""

import itertools
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.claims.comparisons import Comparison, direct, hypothesis
from simstudy.claims.statements import read_bound
from simstudy.paper.claims.catalogue import paper_claims, paper_names
from simstudy.theory import exact

CLAIMS = [claim for name in paper_names() for claim in paper_claims(name)]
DIRECT = [name for name in paper_names() if all(claim.target for claim in paper_claims(name))]
NOT_SUPPORTED = {
    **dict.fromkeys(("lemma25", "remark3", "section2_4", "assumption1_probability"), "contradicted"),
    **dict.fromkeys(("assumption2", "proposition15"), "vacuous"),
    **dict.fromkeys(("lemma27", "corollary30"), "follows"),
    "open_coverage": "no",
}


def test_every_numbered_statement_has_a_claim_that_parses():
    numbered = {
        "theorem": (1, 7, 10, 23, 28, 29),
        "lemma": (13, 14, 16, 17, 18, 19, 20, 21, 24, 25, 27),
        "corollary": (9, 12, 26, 30),
        "proposition": (15,),
        "assumption": (1, 2),
        "remark": (2, 3, 11, 22),
    }
    assert {f"{kind}{n}" for kind in numbered for n in numbered[kind]} <= set(paper_names())
    assert all(read_bound(claim.keys).rays() for claim in CLAIMS if not claim.target)


def test_direct_comparisons_allow_for_their_number():
    borderline = Comparison("x", 1.036, "=", 1, 0.01)
    assert direct([borderline]).verdict == "contradicted"
    assert direct([borderline, *[Comparison("y", 1, "=", 1, 0.01)] * 99]).verdict == "supported"
    assert direct([Comparison("exact", 1 + 1e-6, "≤", 1)]).verdict == "contradicted"
    assert direct([Comparison("vague", 1, "=", 1, 0.5)]).verdict == "inconclusive"
    assert direct([Comparison("undefined", np.nan, "=", 1)]).verdict == "inconclusive"
    assert [hypothesis([Comparison("κ", 1, "≤", room)]).verdict for room in (0, 2)] == ["vacuous", "inconclusive"]


def test_a_direct_comparison_must_catch_a_wrong_constant():
    assert "factor 1.1 " in direct([Comparison("x", 1, "=", 1, 0.01)]).power
    assert "factor 4 " in direct([Comparison("x", 1, "≤", 3)]).power
    assert direct([Comparison("slack", 1, "≤", 1000)]).verdict == "inconclusive"
    assert direct([Comparison("sharp", 1, "=", 1), Comparison("slack", 1, "≤", 1000)]).verdict == "inconclusive"
    assert direct([Comparison("never seen", 0, "≤", 1)]).verdict == "inconclusive"


def test_the_claims_with_explicit_constants(cli):
    result = cli("check", *DIRECT, "--quick", "--out", "out")
    table = pd.read_csv("out/claims.csv")
    for claim, form, verdict, power in table[["claim", "form", "verdict", "power"]].to_numpy():
        assert verdict == ("supported" if form == "repaired" else NOT_SUPPORTED.get(claim, "supported")), claim
        assert verdict != "supported" or "is contradicted" in power
    assert "not counted: 3." in result.out
    assert Path("out/report.html").read_text("utf-8").count("<img") == len(DIRECT)

    for claim, command in table.query("verdict == 'contradicted'")[["claim", "counterexample"]].to_numpy():
        program, *words = shlex.split(command)
        if program == "python":
            assert float(subprocess.check_output([sys.executable, *words]).split()[0]) > 0
        else:
            assert cli(*words, "--out", claim).code == 0


def test_theorem7_fails_as_printed_and_holds_as_repaired(cli):
    result = cli("check", "theorem7", "--quick", "--out", "out")
    printed, repaired = pd.read_csv("out/claims.csv").itertuples()
    assert [(row.form, row.verdict) for row in (printed, repaired)] == [
        ("printed", "contradicted"),
        ("repaired", "supported"),
    ]
    assert printed.evidence.startswith("As p grows and R falls, the risk is ")
    assert repaired.sharpest_rate == "s*lam*log(e*p/s)"
    assert "Repair: The same bound holds once R ≥ λ" in result.out and "[printed]" not in result.out

    assert cli(*shlex.split(printed.counterexample)[1:], "--out", "again").code == 0
    again = pd.read_csv("again/summary.csv").iloc[0]
    p, s, R = again[["p", "signal.s", "signal.R"]]
    assert R < 1 and again["risk"] > 100 * s * np.log(np.e * p / s) * np.log1p(R)


def test_theorem23_and_its_counterexample(cli):
    assert cli("check", "theorem23", "--quick", "--out", "out").code == 0
    printed, repaired = pd.read_csv("out/claims.csv").itertuples()
    assert (printed.verdict, repaired.verdict) == ("contradicted", "supported")
    assert "log(1 + R/lam)" not in repaired.sharpest_rate
    assert cli(*shlex.split(printed.counterexample)[1:], "--out", "again").code == 0
    again = pd.read_csv("again/summary.csv").iloc[0]
    assert again["risk"] > 0.1 * again["signal.R"] > 1000
    assert again["risk"] in set(pd.read_csv("out/summary.csv")["risk"])


def test_the_constant_lies_between_exact_bounds_however_slow_the_machine(monkeypatch):
    monkeypatch.setattr("simstudy.claims.budget.time", SimpleNamespace(monotonic=itertools.count(0, 10**4).__next__))
    (row,) = simstudy.check("open_practical_rate", quick=True).itertuples()
    assert (row.form, row.verdict) == ("open", "yes")
    # The worst case is at least the null risk, and at most 4s + 2H.
    assert exact.isotonic_null_risk(10**12) / (1 + np.log(1e12)) < (row.constant + 4 * row.constant_se) * np.log(2) < 4
    assert "p 4 to 1e+12" in row.reach


def test_contraction_in_a_regression():
    """In the prediction norm, a draw from the posterior of least squares lies 2λχ²ₚ/n from the truth."""
    keys = paper_claims("corollary12")[0].keys | {"estimator": "mle", "where": ["s == 1", "p == 4", "R == lam"]}
    printed, right = simstudy.check(keys, keys | {"rate": "lam/n"}, replicates=4000, jobs=1).itertuples()
    assert (printed.verdict, right.verdict) == ("contradicted", "supported")
    assert printed.evidence.startswith("As n grows")
    assert right.constant == pytest.approx(2 * stats.chi2.ppf(0.9, 4), abs=4 * right.constant_se)


def test_the_margin_needs_a_signal_above_the_noise():
    (claim,) = [claim.keys for claim in paper_claims("theorem29") if claim.form == "repaired"]
    table = simstudy.check(claim, claim | {"where": []}, quick=True)
    assert list(table["verdict"]) == ["supported", "contradicted"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("theorem8", "unknown claim"),
        ("lemma13 estimator=mle", "cannot judge"),
        ("theorem7 sed=1", "Did you mean seed"),
        ("theorem7 estimator=deaton", "residual sum of squares"),
        ("nowhere.yaml", "no file nowhere.yaml"),
    ],
)
def test_bad_input(cli, words, message):
    result = cli("check", *words.split())
    assert result.code == 2
    assert message in result.err
    assert not Path("results").exists()
