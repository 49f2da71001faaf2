import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.mathtext import MathTextParser

import simstudy
from simstudy.reporting import maths
from simstudy.reporting.labels import DEFAULTS, Labels
from simstudy.reporting.markup import to_figure, to_html, to_latex, to_markdown
from tests.made_up import made_up

CONF = Path(__file__).parents[2] / "conf"
PIECES = [*"${}^_\\%&#~<>|*`[]' x1é–θ\n", r"\hat", r"\frac", r"\input", r"\theta", r"\mathrm", r"\sqrt", "<b>", "^^5c"]
LABELS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)
LABELS = LABELS | LABELS.map("${}$".format)


def test_every_built_in_has_a_label():
    named = {"estimator": DEFAULTS["estimators"], "metric": DEFAULTS["metrics"]}
    for path in CONF.glob("*/*.yaml"):
        group, name = path.parent.name, path.stem
        assert name in named[group] if group in named else f"{group}={name}" in DEFAULTS["values"], path
    assert all(
        maths.plain(formula)
        for names in DEFAULTS.values()
        for formula in re.findall(r"\$(.+?)\$", str(names).replace("\\\\", "\\"))
    )


def test_default_labels():
    labels = Labels({})
    keys = ["signal.s", "noise.sigma", "model.rho", "model.noise_level", "noise.df"]
    assert list(map(labels.key, keys)) == ["$s$", r"$\sigma$", r"$\rho$", "noise level", r"$\nu$"]
    numbers = [100, 0.5, -2, 10**12, 3e-7, 1234567]
    assert [labels.value("p", n) for n in numbers] == ["100", "0.5", "−2", "$10^{12}$", r"$3\times10^{-7}$", "1234567"]
    methods = ["james_stein", "a.py:my_rule", "a.R:ash", "sklearn.linear_model.RidgeCV", "a.py:f", "b.py:f", "v1.2"]
    shown = [row.label for row in made_up(methods).table().layout.rows]
    assert shown == ["James-Stein", "my rule", "ash", "RidgeCV", "a.py:f", "b.py:f", "v1.2"]


def test_labels_follow_an_estimators_keys_and_can_be_replaced():
    study = simstudy.run("p=20", "replicates=5", "estimator=james_stein,cloned_eb", "estimator.t=1,2", jobs=1)
    assert [row.label for row in study.table().layout.rows] == [
        "James-Stein ($t$ = 1)",
        "James-Stein ($t$ = 2)",
        "Cloned EB (repaired)",
    ]
    rows = study.table(labels={"james_stein": "JS", "estimator.t": "$c$", "cloned_eb": "Ours"}).layout.rows
    assert [row.label for row in rows] == ["JS ($c$ = 1)", "JS ($c$ = 2)", "Ours"]
    assert study.table(labels={"james_stein(t=2)": "Double"}).layout.rows[1].label == "Double"


def test_the_default_variant_shows_the_key_that_its_fellows_show():
    study = simstudy.run("p=20", "replicates=5", "estimator=soft_threshold", "estimator.threshold=universal,2", jobs=1)
    assert [row.label for row in study.table().layout.rows] == [
        f"Soft threshold (threshold = {value})" for value in ("universal", 2)
    ]


def test_a_name_may_be_given_as_it_is_printed():
    keys = {"signal.s": [1, 2], "signal.shape": ["flat", "spike"]}
    study = made_up(
        ["mine.py:taper", "b"], keys, lambda m, at, rng: dict.fromkeys(("loss", "mine.py:gap"), rng.random(30))
    )
    labels = {"s": "$k$", "s=2": "Two", "flat": "Level", "taper": "Ours", "gap": "Gap"}
    table = study.table("gap", estimators="taper", labels=labels)
    assert table.layout.names == ["$k$ = 1, Level", "$k$ = 1, Spike", "Two, Level", "Two, Spike"]
    assert ([row.label for row in table.layout.rows], table.notes[0][:4]) == (["Ours"], "Gap,")


@pytest.mark.parametrize(
    ("label", "latex"),
    [
        ("James–Stein", "James--Stein"),
        ("Šidák", r"\v{S}id\'{a}k"),
        (r"$\hat\theta$ and θ", r"$\hat\theta$ and \ensuremath{\theta}"),
        ("$σ^2 ≤ 1$", r"$\sigma^2\leq1$"),
        ("$5 or $10", r"\$5 or \$10"),
        ("a--b", "a-{}-b"),
        ("中", "{[}U+4E2D{]}"),
        (r"$\input{x}$", r"\$\textbackslash{}input\{x\}\$"),
        ("$x^^5c$", r"\$x\textasciicircum{}\textasciicircum{}5c\$"),
        ("$x^1^2$", r"\$x\textasciicircum{}1\textasciicircum{}2\$"),
        ("$x}{$", r"\$x\}\{\$"),
    ],
)
def test_latex(label, latex):
    assert to_latex(label) == latex


def test_no_command_shows_its_backslash_in_a_page():
    names = [*maths.SYMBOLS.values(), *(f"\\{name}" for name in maths.OPERATORS)]
    assert [name for name in names if "\\" in to_html(f"${name} x$")] == []


@given(LABELS)
def test_any_label_is_safe_in_a_page_in_markdown_and_in_a_figure(label):
    mathml = "math|m(row|i|o|n|sub|sup|subsup|over|frac|sqrt|text|space)|span"
    assert all(re.fullmatch(mathml, tag) for tag in re.findall(r"</?([^ >]*)", to_html(label)))
    cell = MarkdownIt().enable("table").render(f"| a | b |\n|-|-|\n| x{to_markdown(label)} | y |")
    assert set(re.findall(r"<(\w+)", cell)) <= {"table", "thead", "tbody", "tr", "th", "td", "em"}
    assert "<td>y</td>" in cell
    if re.search(r"(?<!\\)\$", to_figure(label)):
        MathTextParser("path").parse(to_figure(label))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_any_label_compiles_and_accents_dashes_and_greek_print():
    labels = [
        *maths.SYMBOLS,
        *map(chr, range(0x20, 0x180)),
        *map(chr, range(0x370, 0x3D7)),
        *map(chr, range(0x2000, 0x20B0)),
    ]
    labels.append("θ̂ λ² x₁ ễ ßa ™")

    @given(LABELS)
    def collect(label):
        labels.append(label)

    collect()
    text = "\n\n".join(map(to_latex, ["Erdős–Rényi α", *labels]))
    Path("a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a"], capture_output=True, errors="replace")
    assert done.returncode == 0, re.findall(r"^!.*\n.*", done.stdout, re.MULTILINE)
    assert "Missing character" not in Path("a.log").read_text("latin-1")
