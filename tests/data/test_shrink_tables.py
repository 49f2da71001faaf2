"""The tables that people bring to `simstudy shrink`, the textbook answer, and the plots."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import simstudy
from benchmarks.summary_rows import share_refused, studies
from simstudy import InputError
from simstudy.data.shrink.limits import Intervals, require_usable_limits
from simstudy.data.shrink.pooled import pool
from simstudy.notices import DataWarning
from simstudy.reporting.plots import style

RESULTS = ["mean", "sd", "lower", "upper", "lfsr"]
Y, SE = np.array([-0.9, -1.6, -0.2, 0.05, -0.5, 0.4]), np.array([0.55, 0.45, 0.22, 0.06, 0.24, 0.7])
Z90, Z95 = stats.norm.ppf([0.95, 0.975])
TRIALS = pd.DataFrame(
    {"trial": list("abcdef"), "yi": Y, "sei": SE, "vi": SE**2, "lb90": Y - Z90 * SE, "ub90": Y + Z90 * SE}
    | {"rr": np.exp(Y), "lo": np.exp(Y - Z95 * SE), "hi": np.exp(Y + Z95 * SE)}
)


@pytest.fixture
def shrink(cli):
    """The command on this table, with the results that it wrote."""

    def run(table, words):
        Path("in.csv").write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        finished = cli("shrink", "in.csv", *words.split(), "--out", "out")
        return finished, pd.read_csv("out/shrunk.csv") if finished.code == 0 else None

    return run


@pytest.fixture
def figures(monkeypatch):
    """Those that are drawn, without the cost of rendering them."""
    drawn = []
    monkeypatch.setattr(style, "rendered", lambda figure, *names: drawn.append(figure) or dict.fromkeys(names, b""))
    return drawn


@pytest.mark.parametrize(
    ("words", "level"),
    [
        ("--variance vi", 0.95),
        ("--lower lb90 --upper ub90 --level 0.9", 0.9),
        ("--lower lb90 --upper ub90 --input-level 0.9", 0.95),
    ],
)
def test_variances_and_limits_give_what_standard_errors_give(shrink, figures, words, level):
    _, written = shrink(TRIALS, f"--estimate yi {words}")
    assert_allclose(written[RESULTS], simstudy.shrink(Y, SE, level=level)[RESULTS], rtol=1e-6)


@pytest.mark.parametrize("words", ["--lower lo --upper hi", "--se sei", "--variance vi"])
def test_ratios_are_shrunk_as_logarithms_and_returned_as_ratios(shrink, figures, words):
    finished, written = shrink(TRIALS, f"--estimate rr {words} --scale log")
    logs = simstudy.shrink(Y, SE)
    assert_allclose(np.log(written[["mean", "lower", "upper"]]), logs[["mean", "lower", "upper"]], rtol=1e-6)
    assert_allclose(written[["sd", "lfsr"]], logs[["sd", "lfsr"]], rtol=1e-6)
    assert f"pooled mean   {np.exp(logs.attrs['pooled']):.5f} (95% interval" in finished.out
    assert figures[0].axes[0].get_xscale() == "log"


def test_vectors_of_limits():
    fit = simstudy.shrink(TRIALS["rr"], lower=TRIALS["lo"], upper=TRIALS["hi"], scale="log")
    assert list(fit) == ["estimate", "lower_input", "upper_input", *RESULTS]
    assert_allclose(np.log(fit["mean"]), simstudy.shrink(Y, variance=SE**2)["mean"], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "words", "cause"),
    [
        ({}, "yi --se vi", "give --variance vi"),
        ({}, "yi --variance sei", "give --se sei"),
        ({}, "yi", "in one way"),
        ({}, "yi --lower lb90", "in one way"),
        ({}, "yi --se sei --variance vi", "not as se and variance"),
        ({}, "yi --se sei --level 95", "level=95"),
        ({}, "rr --lower lo --upper hi --scale linear", "The log scale fits: give --scale log"),
        ({}, "rr --se sei", "holds ratios, so give --scale log"),
        ({"logHR": SE}, "logHR --se sei --scale log", "holds logarithms already"),
        ({"t": SE}, "yi --se t", "a test's statistic"),
        ({}, "yi --lower lb90 --upper ub90", "--input-level 0.9"),
        (
            {"lo": np.exp(Y) * 0.85, "hi": np.exp(Y) / 0.85},
            "rr --lower lo --upper hi --scale linear",
            "give --scale log",
        ),
        ({"lo": np.exp(Y) * 0.3, "hi": np.exp(Y) * 1.7}, "rr --lower lo --upper hi --scale log", "leave out --scale"),
        (
            {"ub90": Y + Z90 * SE * [1, 1, 3, 1, 1, 1]},
            "yi --lower lb90 --upper ub90 --level 0.9",
            "in row 4, and the log scale",
        ),
        ({}, "yi --lower ub90 --upper lb90 --level 0.9", "lower limit is above its estimate in rows 2, 3, 4, 5, 6, 7"),
        (
            {"ub90": [9, 9, 9, 0, 9, 9]},
            "yi --lower lb90 --upper ub90 --level 0.9",
            "upper limit is below its estimate in row 5",
        ),
        ({}, "yi --se sei --scale log", "not above 0 in rows 2, 3, 4, 6"),
        ({"vi": -(SE**2)}, "yi --variance vi", "(vi) is negative"),
        ({"sei": np.nan}, "yi --se sei", "(sei) is missing in rows 2, 3, 4, 5, 6, 7. So no row is usable"),
        ({"yi": [f"{y}%" for y in Y]}, "yi --variance vi", "unit of a variance"),
    ],
)
def test_what_is_refused(shrink, change, words, cause):
    finished, _ = shrink(TRIALS.assign(**change), f"--estimate {words}")
    assert finished.code == 2
    assert cause in finished.err
    assert not Path("out").exists()


def test_which_names_say_variance():
    for name in ("v", "Var", "var.d", "sampling variance", "logVar", "se^2", "SE²", "se_squared"):
        with pytest.raises(InputError, match="give --variance"):
            simstudy.shrink(pd.DataFrame({"y": Y, name: SE}), "y", name)
    for name in ("V2", "var3", "sqrt(vi)", "se_var", "lfcSE", "Std. Error", "variety"):
        assert simstudy.shrink(pd.DataFrame({"y": Y, name: SE}), "y", name, estimator="normal").attrs["rows_used"] == 6


@given(st.floats(-1.5, 5), st.floats(0.001, 1), st.sampled_from([".2f", ".2g", ".3g"]), st.booleans())
def test_rounding_never_makes_limits_lopsided(middle, half_length, form, are_ratios):
    exact = middle + half_length * np.array([0, -1, 1])
    typed = Intervals(*(np.array([float(format(value, form))]) for value in (np.exp(exact) if are_ratios else exact)))
    if typed.lower < typed.upper:
        require_usable_limits(typed, "log" if are_ratios else "linear", pd.Index([1]))


@pytest.mark.parametrize("order", ["", "--order lag"])
def test_rows_with_a_missing_value_pass_through(shrink, figures, order):
    table = TRIALS.assign(lag=[3, 1, 2, 6, 5, 4])
    _, complete = shrink(table, f"--estimate yi --se sei {order}")
    gaps = pd.DataFrame({"trial": ["x", "y", "z"], "yi": [np.nan, 1, np.nan], "sei": [np.nan, np.nan, 0]})
    finished, written = shrink(pd.concat([gaps[:1], table, gaps[1:]]), f"--estimate yi --se sei {order}")
    assert list(written["trial"]) == list("xabcdefyz")
    assert_allclose(written[RESULTS][1:7], complete[RESULTS])
    assert written[RESULTS].iloc[[0, 7, 8]].isna().all(axis=None)
    assert "9: 6 used, 3 with a missing value" in finished.out
    assert "missing in rows 2, 9, 10" in finished.err


def test_python_warns_of_missing_values():
    table = pd.DataFrame({"y": [1, None, "NA", 4], "se": pd.array([1, 1, 1, 2], "Int64")}, index=list("aabb"))
    with pytest.warns(DataWarning, match="rows a, b"):
        assert list(simstudy.shrink(table, "y", "se")["mean"].isna()) == [False, True, True, False]
    assert simstudy.shrink(np.ma.masked_less(Y, -1), SE).attrs["rows_used"] == 5


@pytest.mark.parametrize("mark", ["-999", -999, [-999.0]])
def test_one_mark_of_a_missing_value_needs_no_list(mark):
    table = pd.DataFrame({"y": [1, -999, 3, 5], "se": [9, 1, 2, 2]})
    table.to_csv("in.csv", index=False)
    for data in (table, "in.csv"):
        fit = simstudy.shrink(data, "y", "se", missing=mark, estimator="normal")
        assert fit["mean"].isna().to_dict() == {0: False, 1: True, 2: False, 3: False}


def test_a_table_copied_from_a_journal(shrink, figures):
    rows = ["a,1·00,1·00,1·00", "b,1·01,1·00,1·01", "c,Not estimable,,", "d,1·10,1·00,1·20", "e,1·04,1·01,1·07"]
    finished, written = shrink("\n".join(["study,HR,l,u", *rows]), "--estimate HR --lower l --upper u --scale log")
    assert list(written["mean"].notna()) == [False, True, False, True, True]
    assert "in row 3 the limits differ by one or two in their last digit" in finished.out
    assert "Pooled mean (REML; 3 of 5 rows)" in [text.get_text() for text in figures[0].texts]
    assert list(shrink("b,se\n–0·62,0·3\n0·2,0·1", "--estimate b --se se")[1]["b"]) == [-0.62, 0.2]


@pytest.mark.parametrize(
    ("lower", "upper"),
    [("lower .95", "upper .95"), ("2.5 %", "97.5 %"), ("l_0.95", "u_0.95"), ("[0.025", "0.975]"), ("lo.95", "hi.95")],
)
def test_a_level_in_the_names_of_the_limits(lower, upper):
    table = pd.DataFrame({"y": Y, lower: Y - Z95 * SE, upper: Y + Z95 * SE})
    with pytest.raises(InputError, match=r"--input-level 0\.95"):
        simstudy.shrink(table, "y", lower=lower, upper=upper, level=0.9)
    assert simstudy.shrink(table, "y", lower=lower, upper=upper).attrs["tau"] == pytest.approx(
        pool(Y, SE**2).tau2 ** 0.5
    )


@pytest.mark.parametrize(
    ("label", "place"),
    [
        *((label, 2) for label in ("Subgroup, DL (I2 = 69%)", "Random effects model", "Total (95% CI)", "Overall, IV")),
        *((label, 5) for label in ("Pooled", "Overall effect", "All studies", "Overall (I-squared = 5%, p = 0.3)")),
    ],
)
def test_a_frames_pooled_rows_are_refused(label, place):
    table = TRIALS.replace({"trial": {"abcdef"[place]: label}})
    for data in (table, table.set_index("trial")):
        with pytest.raises(InputError, match="marks a summary of other rows"):
            simstudy.shrink(data, "yi", "sei")


def test_labels_that_only_look_like_pooled_rows():
    for labels in (["Random effects model"] * 6, ["single", "combined"] * 3, [*"ab", "Overall", *"def"]):
        assert simstudy.shrink(TRIALS.assign(trial=labels), "yi", "sei", estimator="normal").attrs["rows_used"] == 6


def test_a_table_from_esttab(shrink, figures):
    rows = [f'="x{i}",="{y}{"*" * (i % 4)}",="({se})"' for i, (y, se) in enumerate(zip(Y, SE))]
    notes = ['="N",="74",=""', '="Standard errors in parentheses"', '="* p<0.05, ** p<0.01, *** p<0.001"']
    _, written = shrink("\n".join(['="",="(1)",=""', '="",="b",="se"', *rows, *notes]), "--estimate b --se se")
    assert_allclose(written[RESULTS].dropna(), simstudy.shrink(Y, SE)[RESULTS])


def test_an_unlabelled_pooled_row_is_found_from_variances(shrink):
    weights = SE**-2
    last = f",{weights @ Y / weights.sum():.4f},{1 / weights.sum():.5f}"
    finished, _ = shrink(TRIALS[["trial", "yi", "vi"]].to_csv(index=False) + last, "--estimate yi --variance vi")
    assert "pooling the rows above in row 8" in finished.err


@pytest.mark.parametrize("label", ["IV", "theta", "Combined", ""])
def test_a_pooled_row_of_the_eight_schools_needs_no_label(shrink, label):
    content = "school,y,se\nA,28,15\nB,8,10\nC,-3,16\nD,7,11\nE,-1,9\nF,1,11\nG,18,10\nH,12,18\n"
    assert "pooling the rows above in row 10" in shrink(f"{content}{label},7.69,4.07", "--estimate y --se se")[0].err


_POOLED_BY_METAFOR = """
rows <- metafor::escalc("RR", ai = tpos, bi = tneg, ci = cpos, di = cneg, data = metadat::dat.bcg)
part <- function(rows, kind) data.frame(kind = kind, y = as.numeric(rows$yi), se = sqrt(rows$vi))
pooled <- function(rows, kind) with(metafor::rma(rows$yi, rows$vi, method = "%s"), data.frame(kind, y = b[1], se))
groups <- lapply(split(rows, rows$alloc), function(rows) rbind(part(rows, "study"), pooled(rows, "subgroup")))
write.csv(rbind(do.call(rbind, groups), pooled(rows, "all")), row.names = FALSE)
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize("method", ["EE", "DL", "REML"])
def test_metafors_pooled_rows_are_known_by_their_numbers(method):
    Path("fit.R").write_text(_POOLED_BY_METAFOR % method)
    printed = subprocess.run(["Rscript", "fit.R"], check=True, capture_output=True, text=True).stdout
    exact = pd.read_csv(io.StringIO(printed))
    kind, y, se = exact.pop("kind"), exact["y"], exact["se"]
    ratios = np.exp(pd.DataFrame({"y": y, "lo": y - Z95 * se, "hi": y + Z95 * se}))
    forms = [
        (exact, {"se": "se"}),
        (exact.round(3), {"se": "se"}),
        (exact.assign(v=se**2).round({"y": 3, "v": 5}), {"variance": "v"}),
        (ratios.round(2), {"lower": "lo", "upper": "hi", "scale": "log"}),
    ]
    for table, options in forms:
        with pytest.raises(InputError, match=r"pooling the rows above in rows 2, 10, 15, 16\."):
            simstudy.shrink(table, "y", **options)
        with pytest.raises(InputError, match=r"pooling the rows above in row 16\."):
            simstudy.shrink(table[kind != "subgroup"], "y", **options)
        assert simstudy.shrink(table[kind == "study"], "y", estimator="normal", **options).attrs["rows_used"] == 13


def test_studies_are_seldom_taken_for_pooled_rows():
    assert share_refused(studies, "2 decimals", 200) <= 0.02
    for y in ([1, 3, 2], *np.random.default_rng(0).normal(0, 2, (100, 5))):
        assert len(simstudy.shrink(y, np.ones(len(y)), estimator="normal").attrs["notes"]) == 1  # That of normal.


def test_a_match_of_few_digits_gets_a_note_unless_its_label_sets_the_row_apart():
    table = pd.DataFrame({"y": [0.21, 0.26, 0.19, 0.24, 0.22], "se": [0.05, 0.09, 0.06, 0.08, 0.03]})
    notes = simstudy.shrink(table.assign(study=list("abcde")), "y", "se").attrs["notes"]
    assert "in row 4 the estimate and its error are those of pooling the rows above, perhaps by chance" in notes[0]
    for label in (None, "Combined"):
        with pytest.raises(InputError, match="pooling the rows above in row 4"):
            simstudy.shrink(table.assign(study=[*"abcd", label]), "y", "se")


_METAFOR = """
tables <- read.csv("tables.csv")
fits <- lapply(split(tables, tables$table), function(rows) {
  fit <- metafor::rma(rows$y, rows$v, level = 90, control = list(threshold = 1e-9, stepadj = 0.5, maxiter = 1000))
  cbind(as.data.frame(metafor::blup(fit)), fit$b[1], fit$ci.lb, fit$ci.ub, sqrt(fit$tau2), fit$I2 / 100)
})
write.csv(do.call(rbind, fits), row.names = FALSE)
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_normal_is_metafors_rma_and_blup():
    rng, tables, ours = np.random.default_rng(0), [], []
    for number in range(30):
        se = rng.lognormal(-1, 0.7, rng.choice([2, 3, 8, 40]))
        y = rng.normal(rng.choice([0, 0.3, 2]) * rng.standard_t(3, len(se)), se)
        tables.append(pd.DataFrame({"table": number, "y": y, "v": se**2}))
        fit = simstudy.shrink(y, se, estimator="normal", level=0.9)
        whole = [fit.attrs["pooled"], *fit.attrs["pooled_interval"], fit.attrs["tau"], fit.attrs["i2"]]
        ours += [[*row, *whole] for row in fit[RESULTS[:4]].to_numpy()]
    pd.concat(tables).to_csv("tables.csv")
    Path("fit.R").write_text(_METAFOR)
    printed = subprocess.run(["Rscript", "fit.R"], check=True, capture_output=True, text=True).stdout
    assert_allclose(ours, pd.read_csv(io.StringIO(printed)), atol=1e-5)


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_no_tau_has_a_higher_restricted_likelihood(seed, p):
    rng = np.random.default_rng(seed)
    v = rng.lognormal(0, 4, p)
    y = rng.normal(rng.standard_cauchy(p), v**0.5)
    weights = 1 / (v + np.r_[pool(y, v).tau2, 0, np.geomspace(1e-8, 1e10, 2000)][:, None])
    residuals = y - np.average(y * np.ones_like(weights), axis=1, weights=weights, keepdims=True)
    deviances = np.sum(weights * residuals**2 - np.log(weights), axis=1) + np.log(weights.sum(axis=1))
    assert deviances[0] <= deviances.min() + 1e-8


def test_a_centre_far_from_the_pooled_mean_is_explained():
    y = np.r_[np.sin(np.arange(24)), np.full(6, 9)]
    found = simstudy.shrink(y, np.ones(30)).attrs
    assert found["pooled"] == pytest.approx(y.mean())
    assert found["centre_interval"][0] < 0 < found["centre_interval"][1] < found["pooled"]
    assert "follows the bulk of the rows" in found["notes"][0]
    assert simstudy.shrink(y[:24], np.ones(24)).attrs["notes"] == []


def test_a_built_in_rule_gives_its_own_intervals_or_none(figures):
    fit, own = simstudy.shrink(Y, SE, estimator="horseshoe", level=0.8), simstudy.estimators.horseshoe(Y, SE**2)
    assert_allclose(fit[["lower", "upper", "lfsr"]].T, [*own.interval(0.8), own.false_sign_rate()])
    assert fit.attrs["pooled"] == simstudy.shrink(Y, SE).attrs["pooled"]
    fit = simstudy.shrink(Y, SE, estimator="soft_threshold", out="out")
    assert fit["mean"].notna().all() and fit[RESULTS[1:]].isna().all(axis=None)


def test_a_forest_plot_names_its_rows_and_prints_their_numbers(figures):
    table = TRIALS[["rr", "lo", "hi"]].assign(
        number=range(6), author=["Li", "Li", "$x$", *"def"], year=range(1990, 1996)
    )
    fit = simstudy.shrink(table, "rr", lower="lo", upper="hi", scale="log", out="out")
    texts = [text.get_text() for text in figures[0].texts]
    assert texts[:4] == ["author, year", "Li, 1990", "Li, 1991", r"\$x\$, 1992"]
    assert "0.41 [0.14, 1.19]" in texts
    assert "{mean:.2f} [{lower:.2f}, {upper:.2f}]".format(**fit.loc[0]) in texts


def test_a_forest_plot_is_also_a_pdf_which_a_long_table_removes():
    simstudy.shrink(Y, SE, out="out")
    assert Path("out/shrunk.pdf").read_bytes().startswith(b"%PDF")
    simstudy.shrink(np.sin(np.arange(51)), np.ones(51), out="out")
    assert not Path("out/shrunk.pdf").exists()


@pytest.mark.parametrize(("p", "wild", "vague"), [(8, 1e4, 1), (8, 0, 1e4), (1000, 1e4, 1), (1000, -1e4, 1)])
def test_one_row_neither_flattens_the_plot_nor_vanishes_from_it(figures, p, wild, vague):
    y, se = np.r_[wild, np.random.default_rng(0).normal(0, 2, p - 1)], np.r_[vague, np.ones(p - 1)]
    simstudy.shrink(y, se, out="out")
    (axes,) = figures[0].axes
    left, right = axes.get_xlim()
    assert -30 < left < y[1:].min() and y[1:].max() < right < 30
    assert ("<" if wild < 0 else ">") in [line.get_marker() for line in axes.lines]


def test_a_row_that_pools_the_rounded_numbers_themselves_is_refused():
    y, se = np.array([0.21, 0.55, -0.13, 0.34, 0.82, 0.10]), np.array([0.12, 0.20, 0.25, 0.15, 0.30, 0.10])
    pooled = np.round([np.average(y, weights=se**-2), np.sum(se**-2) ** -0.5], 4)
    table = pd.DataFrame({"name": [*"abcdef", "IVW"], "y": [*y, pooled[0]], "se": [*se, pooled[1]]})
    with pytest.raises(simstudy.InputError, match="pooling the rows above"):
        simstudy.shrink(table, "y", "se")
