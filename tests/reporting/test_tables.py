import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.results.results import Results
from simstudy.study import Study, results_of
from tests.made_up import SIGNALS, made_up

SIX = ["isotonic_eb", "james_stein", "soft_threshold", "block_james_stein", "spike_and_slab", "horseshoe"]
TWELVE = {"signal.s": [5, 20, 50], "p": [100, 300, 1000, 3000]}


def entries(table):
    return list(csv.DictReader(io.StringIO(table.to_csv())))


def bold(table):
    return [entry["label"] for entry in entries(table) if entry["bold"] == "True"]


def test_methods_go_down_the_side_and_settings_across_the_top():
    study = simstudy.run("signal.s=2,5", "p=40,20", "estimator=mle,james_stein", "replicates=50", jobs=1)
    table = study.table()
    assert table.layout.columns == [(f"$s$ = {s}", p) for s in (2, 5) for p in ("20", "40")]
    assert [row.label for row in table.layout.rows] == ["MLE", "James-Stein"]
    for row in study.rows:
        line = table.to_markdown().splitlines()[2 + (row["label"] != "mle")].replace("*", "").split(" | ")
        text = line[1 + 2 * (row["signal.s"] == 5) + (row["p"] == 40)].removesuffix(" |")
        places = len(text.rpartition(".")[2])
        assert text == f"{row['risk']:.{places}f} ± {row['risk_se']:.{places}f}"
        assert text.replace(" ± ", r" \pm ") in re.sub(r"\\mathbf\{(.*?)\}", r"\1", table.to_latex())
        assert text in re.sub("<.*?>", "", table.to_html()).replace("&nbsp;", " ")
    assert "± one Monte Carlo standard error, from 50 replicates" in table.to_markdown()
    ratios = [entry for entry in entries(study.table(baseline="mle")) if entry["label"] == "james_stein"]
    expected = study.compare("james_stein", "mle")
    assert [(float(e["value"]), float(e["se"])) for e in ratios] == list(zip(expected["ratio"], expected["ratio_se"]))


def test_choosing_columns_estimators_and_settings():
    study = made_up(SIX, TWELVE)
    layout = study.table(columns="p", estimators=["horseshoe", "james_stein"], where={"s": [5, 50]}).layout
    assert [row[:2] for row in layout.rows] == [
        (f"$s$ = {s}", m) for s in (5, 50) for m in ("Horseshoe", "James-Stein")
    ]
    assert study.table(columns=["p", "signal.s"]).layout.columns[1] == ("$p$ = 100", "20")
    turned = study.table(columns="estimator").layout
    assert (turned.columns[0], turned.rows[1].label) == (("Isotonic EB",), "$s$ = 5, $p$ = 300")
    assert "Risk at $p$ = 1000," in study.table(where={"p": 1e3}).notes[0]
    assert made_up(SIX[:2], {"p": range(1, 100)}).table().layout.names == ["Isotonic EB", "James-Stein"]


def test_bold_agrees_with_paired_t_statistics():
    """The shared noise is large, so an unpaired comparison would separate nothing."""
    shared, losses = np.random.default_rng(1).normal(100, 20, 200), {}

    def values(method, cell, rng):
        return losses.setdefault((cell["p"], method), shared + rng.normal(0.1 * SIX.index(method), 1, 200))

    found = entries(made_up(SIX, {"p": range(30)}, values).table())
    for entry in found:
        best = min((losses[int(entry["p"]), method] for method in SIX), key=np.mean)
        mine = losses[int(entry["p"]), entry["label"]]
        assert (entry["bold"] == "True") == (mine is best or stats.ttest_rel(mine, best).statistic <= 2)
    assert 40 < sum(entry["bold"] == "True" for entry in found) < 120


def test_what_is_best_depends_on_the_metric():
    means = {"low": 0.8, "under": 0.9451, "over": 0.955, "high": 0.99}

    def values(method, cell, rng):
        noise = 0.01 * np.tile([-1, 1, 0.5, -0.5], 25)
        return dict.fromkeys(("loss", "coverage", "mine"), means[method] + noise)

    study = made_up(list(means), values=values)
    assert bold(study.table()) == bold(study.table(baseline="high")) == ["low"]
    assert bold(study.table("coverage")) == ["under", "over"]
    assert bold(study.table("mine")) == []
    assert bold(study.table("mine", best="highest")) == ["high"]


@pytest.mark.parametrize("offsets", [(-0.001, 0.001), (-0.02, 0.02), (0, 0.02), (0, -0.04), (0.03, 0.032)])
def test_bold_is_lost_only_where_the_data_show_which_is_nearer_to_the_target(offsets):
    """Each value has the standard error 0.005. Their difference is all but known, so only their sum is in doubt."""

    def values(method, cell, rng):
        common = np.random.default_rng(cell["p"]).normal(0.9, 0.05, 100)
        return dict.fromkeys(("loss", "coverage"), common + offsets[method == "b"] + rng.normal(0, 0.001, 100))

    table = made_up(["a", "b"], {"p": range(400)}, values, level=0.9).table("coverage")
    chance = stats.t.cdf(2 - abs(sum(offsets)) / 0.01, 99)
    assert stats.binomtest(bold(table).count("b"), 400, chance).pvalue > 0.001
    assert "mirror image" in " ".join(table.notes)


def test_coverage_is_best_at_its_level():
    def values(method, cell, rng):
        return dict.fromkeys(("loss", "coverage"), rng.normal(float(method), 0.01, 50))

    assert bold(made_up(["0.8", "0.95"], values=values, level=0.8).table("coverage")) == ["0.8"]


def test_a_method_that_was_told_the_truth_is_marked_and_does_not_compete():
    study = made_up(["knows", "hinted", "a", "b"], {"p": [1, 2]}, told={"knows": ["theta"], "hinted": ["s", "R"]})
    assert study.summary["told"][:4].fillna("").tolist() == ["theta", "s,R", "", ""]
    for table in (study.table(), study.table(baseline="knows"), study.table(baseline="best")):
        assert [row.entries[0].marks for row in table.layout.rows] == ["⋄", "⋄", "", ""]
        assert bold(table) == ["a", "a"]
        assert "θ to knows; s and R to hinted" in repr(table)
    assert study.table(baseline="best").layout.rows[2].entries[0].value == 1
    assert bold(study.table(estimators=["hinted", "knows"])) == ["knows", "knows"]
    assert "knows ⋄" in [text.get_text() for text in study.plot().legends[0].texts]


def test_each_methods_worst_ratio_to_the_best():
    def values(method, cell, rng):
        return dict.fromkeys(("loss", "power"), rng.uniform(1, 9) + rng.random(40))

    study = made_up(SIX[:3], {"signal.s": [1, 2], "p": [1, 2, 3]}, values)
    risks = study.summary.pivot(index=["signal.s", "p"], columns="label", values="risk")[SIX[:3]]
    worst = pytest.approx(risks.div(risks.min(axis=1), axis=0).max().tolist())
    for columns in (None, "p"):
        assert [
            row.entries[-1].value for row in study.table(baseline="best", columns=columns).layout.rows[-3:]
        ] == worst
    assert [entry.value for entry in study.table(baseline="best", columns="estimator").layout.rows[-1].entries] == worst
    least = [row.entries[-1].value for row in study.table("power", baseline="best").layout.rows]
    assert least == pytest.approx(risks.div(risks.max(axis=1), axis=0).min().tolist())
    with pytest.raises(simstudy.InputError, match="lowest or highest"):
        study.table(baseline="best", best=1)


def test_a_best_value_of_zero_makes_the_others_infinitely_worse_and_has_no_boxes():
    def values(method, cell, rng):
        return (1 + rng.random(40)) * (np.arange(40) > 30 if (method, cell["p"]) == ("b", 1) else 1 + (method == "b"))

    study = made_up(["a", "b"], {"p": [1, 2]}, values)
    table = study.table(summary="median", baseline="best")
    assert [row.entries[-1].value for row in table.layout.rows] == [np.inf, pytest.approx(2, rel=0.2)]
    assert ("∞‡" in table.to_markdown(), r"\infty" in table.to_latex()) == (True, True)
    assert "".join(study.table(baseline="best").notes).count("‡") == 1
    figure = study.plot(kind="box", baseline="best")
    assert [len(axes.collections) for axes in figure.axes] == [0, 2]
    assert "Blank: 1 setting where the baseline is 0" in figure.texts[0].get_text()


def test_metrics_side_by_side_are_those_of_their_own_tables():
    def values(method, cell, rng):
        columns = {"loss": rng.random(40) + SIX.index(method), "fdr": rng.random(40) / (1 + SIX.index(method)) ** 2}
        return columns | ({"power": rng.random(40)} if cell["signal.s"] else {})

    study = made_up(SIX[:2], {"signal.s": [0, 5]}, values)
    table, alone = study.table("risk,fdr,power", summary="rmse"), study.table(summary="rmse")
    assert [column[0] for column in table.layout.columns] == 3 * ["$s$ = 0"] + 3 * ["$s$ = 5"]
    for row, risks, fdrs in zip(table.layout.rows, alone.layout.rows, study.table("fdr").layout.rows):
        assert (row.entries[0::3], row.entries[1::3]) == (risks.entries, fdrs.entries)
        assert (row.entries[2], row.entries[5].marks) == (None, "")
    assert [entry["metric"] for entry in entries(table)] == 4 * ["risk"] + 4 * ["fdr"] + 2 * ["power"]
    with pytest.raises(simstudy.InputError, match="one for each metric"):
        study.table("risk,fdr,power", summary="mean,median")


def test_a_column_has_one_number_of_decimals():
    study = made_up(SIX, TWELVE, lambda method, cell, rng: rng.uniform(1, 30) * rng.chisquare(9, 100))
    for table in (study.table(), study.table(baseline="best")):
        rows = [re.findall("<td>(.*?)</td>", row) for row in table.to_html().split("<tr>") if "<td>" in row]
        for column in zip(*rows):
            assert len({len(digits) for digits in re.findall(r"\d+\.?(\d*)", " ".join(column))}) == 1
            assert not re.search(r"nbsp;0\.?0*<", " ".join(column))


def test_one_rule_computed_in_two_ways_ties():
    losses = np.linspace(1, 2, 50)
    assert bold(made_up(["a", "b"], values=lambda m, *_: losses * (1 + 1e-15 * (m == "a"))).table()) == ["a", "b"]


def test_an_estimator_that_fails_on_the_hard_cases_does_not_win_by_it():
    hard = np.arange(100) % 2 * 50.0 + np.linspace(1, 2, 100)
    study = made_up(["a", "b"], values=lambda m, cell, rng: hard if m == "a" else np.where(hard > 9, np.nan, hard + 1))
    assert bold(study.table()) == ["a"]


@pytest.mark.parametrize(
    ("values", "fields", "sign", "words"),
    [
        ([np.nan, *range(49)], {}, "†", "failed"),
        ([0] * 49 + [1], {}, "‡", "not usable"),
        (range(50), {"unrepeatable": {"loss": "mine.py:f"}}, "§", "mine.py:f gave other numbers"),
        (range(50), {"replicates": 80}, "¶", "50 of 80"),
    ],
)
def test_each_caveat_is_marked_everywhere(values, fields, sign, words):
    def losses(method, cell, rng):
        return np.array(values, dtype=float) if method == "a" else rng.normal(9, 1, 50)

    study = made_up(["a", "b"], {"p": [1, 2]}, losses, **fields)
    for table in (study.table(), study.table(baseline="a", estimators="b")):
        assert all(sign in entry.marks for entry in table.layout.rows[0].entries)
        assert all(words in text for text in (table.to_latex(), table.to_markdown(), table.to_html(), table.to_csv()))
    for figure in (study.plot(), study.plot(kind="nested"), study.plot("estimator")):
        assert sign in [text.get_text() for text in figure.axes[0].texts]
        assert words in " ".join(text.get_text() for text in figure.texts).replace("\n", " ")


def test_control_variates_are_noted():
    study = simstudy.run("p=20,30", "estimator=mle,isotonic_eb", "controls=true", "replicates=100", jobs=1)
    assert [float(entry["se"]) for entry in entries(study.table())] == list(
        study.summary.sort_values("label", ascending=False, kind="stable")["risk_se"]
    )
    assert "control variates" in study.table().to_latex()
    assert "⋆" not in study.table().to_markdown()
    assert "control variates" in study.plot().texts[0].get_text()


def test_a_ratio_claims_control_variates_only_if_it_used_them():
    def flaky(y, noise_var):
        return y / 2 if y[0] < 5 else None

    study = simstudy.run(p=20, estimator=["mle", "ridge", flaky], controls=True, replicates=100, jobs=1)
    noted = {e["label"]: "control variates" in e["caveats"] for e in entries(study.table(baseline="mle"))}
    assert noted == {"mle": True, "ridge": True, "flaky": False}


def test_null_is_a_value_like_any_other():
    study = made_up(["a", "b"], {"model.flag": [True, False], "model.cap": [None, 1]})
    assert study.table().layout.columns == [(f"flag = {f}", cap) for f in ("true", "false") for cap in ("1", "null")]
    assert bold(study.table()) == ["a"] * 4
    assert {entry["value"] for entry in entries(study.table(where={"cap": None}))} == {
        str(row["risk"]) for row in study.rows if row["model.cap"] is None
    }


def test_an_estimators_name_stands_for_its_variants():
    study = simstudy.run("p=20", "replicates=5", "estimator=james_stein,mle", "estimator.t=0.5,1,2", jobs=1)

    def shown(**choices):
        return [row.label.removeprefix("James-Stein ") for row in study.table(**choices).layout.rows]

    half, one, two = (f"($t$ = {t})" for t in (0.5, 1, 2))
    assert shown(estimators=["mle", "james_stein"]) == ["MLE", half, one, two]
    assert shown(where={"estimator": "james_stein"}) == [half, one, two]
    assert shown(estimators=["james_stein", "mle"], where={"t": [0.5, 2]}) == [half, two, "MLE"]
    assert shown(estimators="james_stein(t=1.0)") == [one]
    assert shown(estimators=["james_stein(t=2)", "james_stein"]) == [two, one]
    assert shown(labels={"james_stein(t=1)": "Stein"}) == [half, "Stein", two, "MLE"]
    assert study.table(baseline="james_stein(t=1)").to_csv() == study.table(baseline="james_stein").to_csv()
    with pytest.raises(simstudy.InputError, match=r"unknown estimator james_stein\(t=3"):
        study.table(estimators="james_stein(t=3)")


@pytest.mark.parametrize(
    ("centre", "spread", "usable"), [(0, 0, False), (0.1, 1, False), (-0.1, 1, False), (-1, 1, True)]
)
def test_a_ratio_to_a_baseline_that_may_be_zero_is_marked(centre, spread, usable):
    noise = np.linspace(-1, 1, 50)
    table = made_up(["a", "b"], values=lambda m, *_: 5 + noise if m == "a" else centre + spread * noise).table(
        baseline="b"
    )
    assert ("‡" not in table.layout.rows[0].entries[0].marks) == usable
    assert "from 50 paired replicates" in table.notes[0]
    assert ("before dividing" in table.to_markdown()) == (centre < 0)


def test_settings_without_the_baseline_are_counted():
    study = made_up(
        ["a", "b"], {"p": range(5)}, lambda m, at, rng: None if m == "b" and at["p"] > 2 else rng.random(30) + 1
    )
    note = "Left out: 2 settings where the baseline has no value."
    assert note in study.table(baseline="b").notes
    assert all(note in study.plot(baseline="b", kind=kind).texts[0].get_text() for kind in ("curves", "nested"))
    assert "Left out" not in study.table(baseline="a").to_markdown()


def test_a_metric_that_does_not_apply_is_not_shown_as_failed():
    losses = np.array([np.nan, *range(49)])
    columns = {"a": {"loss": losses, "coverage": losses / 50}, "b": losses, "c": losses * np.nan}
    table = made_up(list(columns), values=lambda method, *_: columns[method]).table("coverage")
    assert [row.label for row in table.layout.rows] == ["a", "c"]


def test_keys_that_go_together_share_their_headings():
    tied = made_up(["a"], {"signal.s": [1, 2], "p": [{"p": p, "noise.n": 2 * p} for p in (10, 20)]}).table(columns="p")
    assert (tied.layout.corner, tied.layout.columns) == ("$p$, $n$", [("10, 20",), ("20, 40",)])
    study = made_up(["a"], {"signal": SIGNALS})
    assert [column[1:] for column in study.table().layout.columns] == [
        *((f"$s$ = {s}",) for s in (2, 8)),
        *((rf"$\beta$ = {beta}",) for beta in (1, 3)),
        ("",),
    ]
    assert study.table(columns="signal").layout == study.table().layout


def test_keys_that_move_one_at_a_time_each_get_a_group():
    study = simstudy.run("experiment=theorem7", "replicates=3", jobs=1)
    layout = study.table().layout
    assert [(text, n) for text, _, n in layout.spans(0)] == [("$s$", 6), ("$R$", 8), ("$p$", 7), ("$n$", 5)]
    shown = {entry.value for row in layout.rows for entry in row.entries}
    assert shown == {row["risk"] for row in study.rows}


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"columns": "signal.z"}, "Did you mean signal.s"),
        ({"metric": "rsk"}, "Did you mean risk"),
        ({"baseline": "horsehoe"}, "Did you mean horseshoe"),
        ({"labels": {"james_stien": "JS"}}, "Did you mean james_stein"),
        ({"where": {"p": 3001}}, "Did you mean 300"),
        ({"labels": ["JS"]}, "labels must map"),
        ({"best": "higest"}, "Did you mean highest"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_one(choices, message):
    with pytest.raises(simstudy.InputError, match=message):
        made_up(SIX, TWELVE).table(**choices)


def test_text_stays_text_even_from_someone_elses_folder():
    name = r"=<script>$\input{x}$ & 5%|"
    study = made_up([name, "b"], presentation={"labels": {"b": f"@{name}", "risk": name}})
    table = study.table()
    assert "<script" not in table.to_html() + table.to_markdown().replace(r"\<", "")
    assert r"\input" not in table.to_latex()
    assert [entry["method"] for entry in entries(table)] == [f"'{name}", f"'@{name}"]


@given(st.randoms(use_true_random=False))
def test_any_design_shows_each_number_under_its_own_headings(random):
    """Cells are dropped at random, so that keys come to be tied, to move one at a time, or to have gaps."""
    full = made_up(SIX[:2], {"signal": ["xu", "sobolev"], "signal.s": [1, 2, 3], "p": [10, 20, 30], "noise.n": [1, 2]})
    full = results_of(full)
    records = random.sample(full.records, random.choice([1, 2, 3, 5, 8, 30]))
    study = Study(Results(replace(full.request, records=records), full.held))
    layout = study.table(columns=random.choice([None, None, "p", "estimator", []])).layout
    assert {entry.value for row in layout.rows for entry in row.entries if entry} == set(study.summary["risk"])
    assert len(set(layout.columns)) == len(set(layout.names)) == len(layout.columns)
    assert len({row[:2] for row in layout.rows}) == len(layout.rows)


def scattered(method, cell, rng):
    return rng.choice([-1, 1]) * 10.0 ** rng.integers(-9, 10) * rng.normal(1, 10.0 ** rng.integers(-4, 1), 20)


def typical(method, cell, rng):
    return cell["signal.s"] * (1 + 3 * SIX.index(method)) * rng.chisquare(20, 1000) / 20


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(("size", "in_float"), [(10, True), (12, False)])
def test_tables_of_any_shape_fit_the_page(size, in_float):
    long = [
        "A method with a very long name, " * 3,
        "W" * 70,
        r"$\hat\theta_{\mathrm{JS}}^{+}$ – Šidák θ 中文",
        "[a]",
        "*b",
    ]
    names = {"signal": [f"A long name for signal number {i}" for i in range(4)], "model.design": ["M" * 40, "$x$_%"]}
    six = made_up(SIX, TWELVE, typical)
    tables = [
        *(six.table(), six.table(baseline="horseshoe"), six.table(columns="estimator"), six.table(digits=3)),
        made_up(["mle"]).table(),
        made_up(SIX, TWELVE, scattered).table(),
        made_up(long, names, scattered).table(),
        made_up(long, names).table(columns="estimator"),
        made_up([f"rule {i}" for i in range(70)], {"p": range(14)}).table(),
        made_up(SIX[:3], {"signal.s": range(6), "p": range(7), "noise.n": range(9)}).table(),
        made_up(SIX[:2], {"p": range(100)}).table(),
        made_up(SIX[:2], {"p": range(100)}).table(columns="p"),
    ]
    assert tables[0].to_latex().count(r"\toprule") == 1
    caption = r"\caption{" + "A caption of two lines. " * 5 + "}"
    wrapper = rf"\begin{{table}}{caption}\input{{t%d}}\end{{table}}\clearpage" if in_float else r"\input{t%d}"
    for index, table in enumerate(tables):
        Path(f"t{index}.tex").write_text(table.to_latex(), "utf-8")
    Path("narrow.tex").write_text(six.table().to_latex(width=230), "utf-8")
    body = "\n".join(wrapper % index for index in range(len(tables))) + r"\par\parbox{230pt}{\input{narrow}}"
    preamble = rf"\documentclass[{size}pt]{{article}}\usepackage{{booktabs}}\parindent=0pt"
    Path("a.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a"], capture_output=True, errors="replace")
    assert re.findall(r"^(?:!|Overfull|.*Float too large).*", done.stdout, re.MULTILINE) == []
    assert done.returncode == 0
