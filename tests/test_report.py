import base64
import re
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from simstudy.plots.latex import escape
from simstudy.plots.risk import risk_plots
from simstudy.results.text import plus_minus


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


def test_the_report(cli):
    study = simstudy.run("p=20,40,80", "noise.n=1,9", "estimator=isotonic_eb,cloned_eb", "metrics=coverage", out="out")
    assert cli("report", "out").code == 0
    page, table = Path("out/report.html").read_text("utf-8"), Path("out/table.tex").read_text("utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 2
    assert all(b"<svg" in base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in sources)
    ratio = study.compare("cloned_eb", "isotonic_eb").iloc[0]
    assert plus_minus(ratio["ratio"], ratio["ratio_se"]) in page
    assert "cloned_eb [repaired]" in page
    assert "source hash" in page
    assert sorted(path.name for path in Path("out").glob("*.pdf")) == ["risk_vs_noise_n.pdf", "risk_vs_p.pdf"]
    for row in study.rows:
        assert plus_minus(row["risk"], row["risk_se"]).replace(" ± ", r"\ (") in table
    simstudy.run("p=20", out="out")
    cli("report", "out")
    assert [path.name for path in Path("out").glob("*.pdf")] == ["risk_vs_estimator.pdf"]


def test_a_plot_shows_the_summarys_numbers_even_for_tied_keys():
    study = simstudy.run("p=20,40,80", "noise.n=${p}", "replicates=20")
    (axes,) = next(risk_plots(study)).figure.axes
    lines = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert lines["isotonic_eb"] == list(study.summary["risk"])
    assert lines["minimax lower bound"] == list(study.summary["lower_bound"])


def test_users_text_stays_text(cli):
    name = r"=<script>$\input{x}$ & 5%"

    def fails(y, noise_var):
        raise ValueError("<b>bold</b>")

    simstudy.run("p=20,30", "replicates=5", estimators={name: lambda y, v: y, "fails": fails}, out="out", jobs=1)
    assert cli("report", "out").code == 0
    page = Path("out/report.html").read_text("utf-8")
    assert "<script>" not in page
    assert "&lt;b&gt;bold" in page
    assert r"\$\textbackslash{}input\{x\}\$ \& 5\%" in Path("out/table.tex").read_text("utf-8")
    assert pd.read_csv("out/summary.csv")["label"][1] == f"'{name}"
    assert escape("θ é 中\n") == r"$\theta$ é {[}U+4E2D{]} "


def test_a_theorems_experiment_draws_its_plots(cli):
    result = cli("run", "experiment=theorem7", "replicates=10")
    assert "[printed]" in result.out
    assert "[repaired]" in result.out
    drawn = {path.stem for path in Path("results/theorem7").glob("*.pdf")}
    assert drawn == {f"risk_vs_{key}" for key in ("signal_s", "p", "noise_n", "signal_R")}


def test_a_renamed_plot_survives_the_next_report(cli):
    simstudy.run("p=20,40", "replicates=5", out="out")
    cli("report", "out")
    kept = Path("out/risk_vs_p.pdf").rename("out/risk_vs_p_final.pdf")
    cli("report", "out")
    assert kept.exists()
