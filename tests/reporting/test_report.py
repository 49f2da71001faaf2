import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jupyter_client.manager import run_kernel

import simstudy
from simstudy.reporting.report import text_files
from simstudy.reporting.winners import judged, verdicts
from simstudy.results.text import plus_minus
from simstudy.study import results_of
from tests.made_up import SIGNALS, made_up


def stems(folder, suffix="pdf"):
    return {path.stem for path in Path(folder).glob(f"*.{suffix}")}


def read(path):
    return Path(path).read_text("utf-8")


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [
        (15.4712, 0.1523, "15.47 ± 0.15"),
        (0.99996, 0.0996, "1.00 ± 0.10"),
        (11354.2, 131, "11350 ± 130"),
        (-0.0001, 0.5, "0.00 ± 0.50"),
        (1.1523e9, 1.4e7, "(1.152 ± 0.014)e9"),
        (3e-7, 2e-9, "(3.000 ± 0.020)e-7"),
        (20.0, 0.0, "20 ± 0"),
        (1.23456, None, "1.235"),
    ],
)
def test_rounding_to_the_standard_error(value, se, text):
    assert plus_minus(value, se) == text


def test_the_report_opens_with_the_answer_and_shows_every_metric(cli):
    study = simstudy.run(
        "p=20,400", "estimator=isotonic_eb,mle", "metrics=coverage", "replicates=50", out="out", jobs=1
    )
    assert cli("report", "out").code == 0
    page = read("out/report.html")
    order = ["<strong>Isotonic EB</strong> is best in all 2 settings", "<table", "<img", "<h2>Coverage", "Provenance"]
    assert sorted(order, key=page.index) == order
    assert all(source.startswith("data:image/png") for source in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert stems("out") == stems("out", "png") == {"risk_vs_p", "risk_ratio_vs_p", "coverage_vs_p"}
    assert stems("out", "tex") == stems("out", "md") == {"methods", "table", "table_risk_ratio", "table_coverage"}
    assert read("out/table.tex") == study.table().to_latex()

    kept = Path("out/risk_vs_p.pdf").rename("out/risk_vs_p_final.pdf")
    words = ["--metric", "coverage", "--estimators", "mle", "--where", "p=20", "--labels", "mle=Raw $y$, a=b"]
    assert cli("report", "out", *words).code == 0
    assert stems("out") == {kept.stem, "risk_vs_estimator", "coverage_vs_estimator"}
    table = study.table("coverage", estimators="mle", where={"p": 20}, labels={"mle": "Raw $y$, a=b"})
    assert read("out/table.md") == table.to_markdown()
    assert "Known: 20, 400" in cli("report", "out", "--where", "p=7", "--where", "p=20").err
    result = cli("report", "out", "--columns", "pp")
    assert (result.code, "Did you mean p?" in result.err) == (2, True)
    assert read("out/table.md") == table.to_markdown()


@given(st.lists(st.booleans(), min_size=12, max_size=12))
def test_the_answer_names_exactly_the_settings_won(wins):
    keys, noise = {"i": [1, 2], "j": [1, 2], "k": [1, 2, 3]}, np.linspace(0, 1, 20)
    won = np.reshape(wins, (2, 2, 3))
    study = made_up(
        ["a", "b"], keys, lambda m, at, _: noise + (won[at["i"] - 1, at["j"] - 1, at["k"] - 1] == (m == "b"))
    )
    for name, verdict in verdicts(*study._views()):
        covered = np.zeros_like(won)
        for condition in verdict.rstrip(".").partition(": ")[2].split("; "):
            chosen = dict(re.findall(r"\$(\w)\$ = ([\d or]+)", condition.replace("1 to 3", "1 or 2 or 3")))
            covered[np.ix_(*(np.array(chosen[k].split("or") if k in chosen else keys[k], int) - 1 for k in keys))] = (
                True
            )
        assert "more" in verdict or np.array_equal(covered, won == (name == "a")), verdict


@given(st.lists(st.sampled_from("ab-"), min_size=10, max_size=10))
def test_the_answer_is_exact_where_keys_come_with_a_signal_or_a_rival_is_missing(winners):
    places = [signal | {"p": p} for signal in SIGNALS for p in (10, 20)]

    def values(method, cell, rng):
        winner = winners[places.index(cell)]
        return None if (winner, method) == ("-", "b") else np.linspace(0, 1, 20) + (method != winner)

    (view,) = made_up(["a", "b"], {"cell": places}, values)._views()

    def holds(term, at):
        key, _, choices = term.rpartition(" = ")
        mine = [view.labels.value(k, v) for k, v in at.items() if view.labels.key(k) == (key or "Signal")]
        return bool(set(mine) & set(choices.split(" or ")))

    for name, verdict in verdicts(view):
        conditions = [each.split(" with ") for each in verdict.rstrip(".").partition(": ")[2].split("; ") if each]
        covered = [not conditions or any(all(holds(term, at) for term in each) for each in conditions) for at in places]
        assert covered == [winner == name for winner in winners], verdict
    assert ("two methods" in judged(view)) == ("-" in winners)


def test_the_answer_marks_the_right_method_and_names_those_not_met():
    losses = np.linspace(1, 2, 50)
    rows = {("a", 1): np.append(losses[:-1], np.nan), ("b", 1): losses, ("c", 1): losses + 1}
    rows |= {("b", 2): losses + 1, ("c", 2): losses}
    assert verdicts(*made_up(list("abc"), {"p": [1, 2]}, lambda m, at, _: rows.get((m, at["p"])))._views()) == [
        ("a† and b", "cannot be separated at the top in 1 of 2 settings: $p$ = 1."),
        ("c", "is best in 1 of 2 settings: $p$ = 2. a has no value there."),
    ]


def test_an_experiment_holds_choices_and_labels_and_changing_one_recomputes_nothing(cli, write):
    text = "p: [20, 40]\nreplicates: 9\nestimator: [mle, ridge]\nreport: {baseline: mle, x: p}\nlabels: {ridge: %s}"
    assert cli("run", f"experiment={write('e.yaml', text % 'First')}", "--jobs", 1).code == 0
    assert "| First |" in read("results/e/table.md")
    assert "relative to MLE" in read("results/e/table.md")
    values = {path: path.read_bytes() for path in Path("results/e/replicates").iterdir()}
    result = cli("run", f"experiment={write('e.yaml', text % 'Second')}", "estimator=ridge", "p=20", "--jobs", 1)
    assert (result.code, "unknown estimator mle" in result.err) == (0, True)
    assert "| Second |" in read("results/e/table.md")
    assert values == {path: path.read_bytes() for path in Path("results/e/replicates").iterdir()}


def test_users_text_stays_text(cli):
    name = r"=<script>$\input{x}$ & 5%"

    def fails(y, noise_var):
        raise ValueError("<b>bold</b>")

    simstudy.run("p=20,30", "replicates=5", estimators={name: lambda y, v: y, "fails": fails}, out="out", jobs=1)
    assert cli("report", "out").code == 0
    assert "<script>" not in read("out/report.html")
    assert "&lt;b&gt;bold" in read("out/report.html")
    assert r"\input{" not in read("out/table.tex")
    assert pd.read_csv("out/summary.csv")["label"][1] == f"'{name}"


@pytest.mark.parametrize("losses", [[], [np.nan] * 3])
def test_a_report_with_no_numbers_says_why(losses):
    page = read(made_up(["a", "b"], {"p": [1, 2]}, lambda *_: np.array(losses), replicates=3).report("out"))
    assert ("3 failed" if losses else "This run has not finished") in page


def test_a_theorems_experiment_draws_its_plots(cli):
    result = cli("run", "experiment=theorem7", "replicates=10", "--jobs", 1)
    assert "[printed]" in result.out
    assert "[repaired]" in result.out
    assert stems("results/theorem7") >= {f"risk_vs_{key}" for key in ("signal_s", "p", "noise_n", "signal_R")}


def test_a_report_on_ones_own_model_loss_and_kept_coordinates():
    def unequal(p, rng, spread=1.0):
        noise_var, theta = rng.uniform(0.1, spread, p), rng.standard_normal(p)
        return {"theta": theta, "y": rng.normal(theta, noise_var**0.5), "noise_var": noise_var}

    keys = {"model__spread": [1, 2], "loss": ["squared", "absolute"], "keep": [3], "metrics": ["squared_bias"]}
    study = simstudy.run(model=unequal, p=20, estimator=["isotonic_eb", "mle"], replicates=40, jobs=1, **keys)
    headings = {heading for name in study.table().layout.names for heading in name.split(", ")}
    assert headings == {"spread = 1", "spread = 2", "Squared error", "Absolute error"}
    assert study.plot(where={"loss": "absolute"}).axes[0].get_ylabel() == "Risk (Absolute error)"
    page = read(study.report("out", where={"loss": "absolute"}))
    assert stems("out") == {"zip_3", *(f"{name}_vs_model_spread" for name in ("risk", "risk_ratio", "squared_bias"))}
    row = study.performance.iloc[-1]
    assert any(f"{row['bias']:.{places}f} ± {row['bias_se']:.{places}f}" in page for places in (1, 2, 3))


def test_the_referees_choices_on_the_command_line(cli):
    study = simstudy.run("p=20,40", "estimator=mle,ridge", "metrics=effective_df", "replicates=30", out="out", jobs=1)
    words = "--metric risk,effective_df --summary median --baseline best --kind box"
    assert cli("report", "out", *words.split()).code == 0
    assert read("out/table.tex") == study.table(["risk", "effective_df"], summary="median", baseline="best").to_latex()
    assert "For the loss we report the median" in read("out/methods.md")
    assert stems("out") == {"risk_median_ratio_box", "risk_median_box", "effective_df_median_box"}


def test_the_tables_can_be_made_again_from_the_stored_choices():
    study = made_up(["a", "b"], {"p": [1, 2, 3]})
    study.report("out", where={"p": np.array([1, 3])}, baseline="b", estimators=("b", "a"))
    texts = text_files(results_of(study), **json.loads(read("out/report.json")))
    tables = {name: content for name, content in texts.items() if name.startswith("table")}
    assert tables == {path.name: path.read_bytes() for path in Path("out").glob("table*")}


def test_the_papers_rate_stands_only_beside_its_estimators(cli):
    printed = cli("run", "p=40", "estimator=isotonic_eb,mle", "replicates=20", "--out", "out", "--jobs", 1).out
    rates = pd.read_csv("out/summary.csv")["rate"]
    assert rates[0] == rates[1]
    assert [f"{rates[0]:.4g}" in line.split() for line in printed.splitlines()[2:]] == [True, False]
    assert "rate" not in cli("run", "p=40", "estimator=mle", "replicates=20", "--out", "out", "--jobs", 1).out


def test_a_table_loads_nothing_heavy():
    simstudy.run("p=20", "replicates=5", out="out", jobs=1)
    code = "import sys, simstudy; repr(simstudy.load('out')); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"matplotlib", "hydra", "numba", "simstudy.estimators"}.isdisjoint(loaded)


def test_in_a_real_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))  # So that the kernel is this Python's.
    printed = []
    with run_kernel() as kernel:

        def cell(code):
            messages = []
            reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply["content"]
            printed.extend(message["content"].get("text", "") for message in messages)
            return [message["content"]["data"] for message in messages if "data" in message["content"]]

        cell("import matplotlib, simstudy; before = dict(matplotlib.rcParams.copy())")
        shown = cell("study = simstudy.run('p=20,40', 'estimator=mle,james_stein', 'replicates=50', jobs=1); study")
        assert "James-Stein</th>" in shown[-1]["text/html"]
        assert re.search(r"\[[# ]{20}\] \d+%", "".join(printed)), "no progress bar"
        assert "<table>" in cell("study.table(baseline='mle')")[0]["text/html"]
        assert ["image/png" in data for data in cell("study.plot()")] == [True]
        cell("assert dict(matplotlib.rcParams.copy()) == before")
        assert ["image/png" in data for data in cell("%matplotlib inline\nstudy.plot()")] == [True]
