"""`simstudy shrink`, its Python call, and the two priors behind it."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import simstudy
from benchmarks.shrink_coverage import EFFECTS, SIGNED, measure, our_signs, selection, signs_of_ashr, tables_about_zero
from simstudy import InputError
from simstudy._numerics import chain
from simstudy.cli import main
from simstudy.estimators import hierarchical, hierarchy, ordered_centre
from simstudy.estimators.ordered_centre import lasting_chain
from tests.numerics.test_chain import enumerated, profiles

RESULTS = ["mean", "sd", "lower", "upper", "lfsr"]
# Rubin's (1981) eight schools.
Y, SE = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = pd.DataFrame({"school": list("ABCDEFGH"), "effect": Y, "se": SE})


def command(text, *options, columns=("effect", "se")):
    Path("in.csv").write_text(text, "utf-8")
    return main(["shrink", "in.csv", "--estimate", columns[0], "--se", columns[1], "--out", "out", *options])


def by_quadrature(y, se, points):
    """Under the manual's prior, by midpoint rules: the mean, the sd, P(θ ≤ points) and the log evidence."""
    unit, middles = np.median(se**2), (np.arange(30) + 0.5) / 30
    ratios = np.clip(se, *np.sort(se)[[1, -2]])[:, None] / unit**0.5
    shares = 0.4 ** np.arange(1, 7)
    shapes = [(0.75, 1, 1), *((0.25 * w / shares.sum() / 7, w, c) for w in shares for c in 2.0 ** np.arange(-5, 2))]
    centres = np.median(y) + np.linspace(-8, 8, 81)[:, None, None] * unit**0.5
    log_masses, moments = [], []
    for (mass, w, c), u, (a, odds) in itertools.product(shapes, middles, [(0, 2 / 3), (0.5, 1 / 6), (1, 1 / 6)]):
        variances = np.array([(u**-2 - 1) / w, c]) * unit * ratios ** (2 * a)
        total = variances + se[:, None] ** 2
        joint = [w, 1 - w] * np.exp(-0.5 * (y[:, None] - centres) ** 2 / total) / np.sqrt(total) + 1e-300
        mean, variance = centres + variances / total * (y[:, None] - centres), variances / total * se[:, None] ** 2
        below = special.ndtr((points[:, None, :, None] - mean) / np.sqrt(variance))
        log_masses.append(np.log(mass * odds) + np.log(joint.sum(axis=2)).sum(axis=1))
        moments.append((np.array([mean, mean**2 + variance, *below]) * joint).sum(axis=3) / joint.sum(axis=2))
    mean, square, *below = np.einsum("hc,hmci->mi", special.softmax(log_masses), moments)
    cell = 0.2 * unit**0.5 / 30 / (2 * np.pi) ** (len(y) / 2)
    return mean, np.sqrt(square - mean**2), below, special.logsumexp(log_masses) + np.log(cell)


@pytest.mark.parametrize("y", [Y, 3 * Y, np.r_[90, Y[1:]]], ids=["schools", "spread", "outlier"])
def test_the_default_is_its_posterior(y):
    fit, estimate = simstudy.shrink(y, SE), hierarchical(y, SE**2)
    mean, sd, below, log_evidence = by_quadrature(y, SE, np.array([fit["lower"], fit["upper"], 0 * y]))
    assert estimate.log_evidence == pytest.approx(log_evidence, abs=0.05)
    assert np.abs((fit["mean"] - mean) / sd).max() < 0.02
    assert_allclose(fit["sd"], sd, rtol=0.02)
    assert_allclose([below[0], 1 - below[1]], 0.025, atol=0.003)
    assert_allclose(estimate.false_sign_rate(), np.minimum(below[2], 1 - below[2]), atol=0.01)
    assert_allclose(estimate.interval(), [fit["lower"], fit["upper"]])


def test_the_default_is_its_posterior_where_the_standard_errors_differ_widely():
    y, se = np.array([0.1, 0.3, -0.2, 1.9, 0.25, 0.5]), np.array([0.1, 0.2, 0.15, 0.4, 0.05, 0.6])
    mean, sd, *_ = by_quadrature(y, se, np.zeros((1, 6)))
    assert np.abs((simstudy.shrink(y, se)["mean"] - mean) / sd).max() < 0.02


@pytest.mark.parametrize("p", [10, 200])
def test_intervals_of_rows_and_of_the_centre_are_calibrated_on_tables_from_the_prior(p):
    rng, rows, centres = np.random.default_rng(0), [], []
    for _ in range(100):
        w = 1 if rng.random() < 0.75 else 0.4 ** min(rng.geometric(0.6), 6)
        variances = np.where(rng.random(p) < w, (rng.random() ** -2 - 1) / w, 2.0 ** rng.integers(-5, 2))
        theta = rng.normal(0, variances**0.5)
        fit = simstudy.shrink(rng.normal(theta), np.ones(p), level=0.6)
        rows.append([np.mean(theta < fit["lower"]), np.mean(theta > fit["upper"])])
        centres.append(np.prod(fit.attrs["centre_interval"]) < 0)
    assert_allclose(np.mean(rows, axis=0), 0.2, atol=3 * stats.sem(rows).max())
    assert np.mean(centres) == pytest.approx(0.6, abs=3 * stats.sem(centres))


@pytest.mark.parametrize(("name", "mean"), [("normal, sd 1", 0), ("normal, mean 1 and sd 1", 1)])
def test_without_zeros_the_lfsr_errs_on_the_safe_side_and_still_selects(name, mean):
    theta, y, se = tables_about_zero(SIGNED[name], 3000, 4)
    count, stated, (wrong, _) = selection(theta, *our_signs(y, se), cut=0.3)
    assert wrong < 1.1 * stated
    under_the_true_prior = stats.norm.sf(np.abs(y / se**2 + mean) / np.sqrt(1 / se**2 + 1))
    assert count > (under_the_true_prior < 0.3).sum(axis=1).mean() / 3


@pytest.mark.parametrize(
    "name", ["sparse: 10% normal with sd 3", "sparse: 20% Student", "sparse: 30% positive, gamma with mean 2"]
)
def test_the_lfsr_allows_for_effects_that_are_exactly_zero(name):
    theta, y, se = tables_about_zero(SIGNED[name], 5000, 4)
    _, stated, (wrong, _) = selection(theta, *our_signs(y, se), cut=0.2)
    assert wrong < 1.5 * stated


def test_the_lfsr_allows_for_exact_zeros_in_small_tables():
    theta, y, se = tables_about_zero(SIGNED["sparse: 50% normal with sd 2"], 50, 100)
    _, stated, (wrong, wrong_se) = selection(theta, *our_signs(y, se))
    assert wrong < stated + 2 * wrong_se


def test_with_an_order_the_zeros_late_in_it_do_not_discredit_the_early_rows():
    theta = np.where(np.arange(2000) < 100, 3.0, 0)
    y, se = np.random.default_rng(0).normal(theta), np.ones(2000)
    with_order, without = (simstudy.shrink(y, se, order=order)["lfsr"] < 0.05 for order in (range(2000), None))
    assert with_order[:100].sum() > 1.5 * without[:100].sum()
    assert with_order[100:].sum() <= 0.05 * with_order.sum()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_lfsr_of_a_sparse_table_is_near_ashrs():
    _, y, se = tables_about_zero(SIGNED["sparse: 10% normal with sd 3"], 3000, 1)
    ours, theirs = our_signs(y, se)[1], signs_of_ashr(y, se)[1]
    assert np.abs(ours - theirs)[theirs < 0.3].mean() < 0.02
    assert np.sum(ours < 0.05) == pytest.approx(np.sum(theirs < 0.05), rel=0.1)


def on_a_fine_grid(log_density, y, noise_var, tolerance=None):
    centres = y[noise_var.argsort()[:2]].mean() + noise_var.min() ** 0.5 * np.sinh(np.linspace(-10, 10, 301))
    log_density(centres)
    return centres, np.log(np.gradient(centres))


@pytest.mark.parametrize("order", [None, range(5)])
def test_two_precise_rows_that_disagree_give_the_centre_two_peaks(order, monkeypatch):
    y, se = [0, 0.1, 5, -3, 2], [0.02, 0.02, 5, 5, 5]
    fit = simstudy.shrink(y, se, order=order)
    for module in (hierarchy, ordered_centre):
        monkeypatch.setattr(module, "centre_grid", on_a_fine_grid)
    fine = simstudy.shrink(y, se, order=order)
    assert np.abs((fit["mean"] - fine["mean"]) / fine["sd"]).max() < 0.03
    assert_allclose(fit["sd"], fine["sd"], rtol=0.04)


@pytest.mark.parametrize("order", [None, [1]])
def test_one_row_is_left_as_it_is(order):
    fit = simstudy.shrink([3], [2], order=order)
    assert_allclose(fit.loc[0, ["mean", "sd"]], [3, 2], rtol=0.005)
    assert "one row cannot be pooled" in fit.attrs["notes"][-1]


@pytest.mark.parametrize("half", [10, 16, 400])
def test_the_centre_is_in_a_cluster_when_the_median_is_between_two(half):
    theta, se = np.r_[np.zeros(half + 1), np.full(half, 10), 5], np.r_[np.full(2 * half + 1, 0.1), 10]
    fit = simstudy.shrink(theta + 0.05 * np.sin(np.arange(len(se))), se)
    assert abs(fit.attrs["centre"]) < 0.5
    assert fit["sd"][0] < 0.06


def test_the_ordered_prior_integrates_over_the_centre():
    y, centres = Y * [4, 3, 2, 1, 1, 1, 1, 1], np.linspace(-150, 150, 1501)[:, None]
    unit, unordered = np.median(SE**2), hierarchical(y, SE**2)
    noise = SE**2 / unit
    ordered = chain.coordinate_posterior((y - centres) ** 2 / unit, noise, np.arange(1, 9), *lasting_chain(noise))
    chances = special.softmax(np.append(ordered.log_evidence + np.log(0.2 / unit**4), unordered.log_evidence))
    means = np.vstack([centres + ordered.weights * (y - centres), unordered.mean])
    variances = np.vstack([ordered.variance(y - centres, SE**2), unordered.variance]) + (means - chances @ means) ** 2
    fit = simstudy.shrink(y, SE, order=range(8))
    assert 0.01 < chances[-1] < 0.9
    assert_allclose(fit["mean"], chances @ means, atol=0.02)
    assert_allclose(fit["sd"] ** 2, chances @ variances, rtol=0.01)


def test_the_chain_without_a_level_of_zero_against_every_profile():
    y, noise, ends = np.array([5, -0.2, 0.3]), np.array([3, 0.5, 1]), np.arange(1, 4)
    levels, prior = lasting_chain(noise)
    paths, log_prior = profiles(ends, levels.mass, prior)
    fit = chain.coordinate_posterior(y[None] ** 2, noise, ends, levels, prior)
    ours = fit.log_evidence[0], fit.weights[0] * y, fit.variance(y, noise)[0]
    assert_allclose(np.hstack(ours), np.hstack(enumerated(y, noise, levels.variances[paths], log_prior)), rtol=1e-9)


@pytest.mark.parametrize("effects", ["normal, sd 0.2", "normal, sd 3/√i"])
def test_with_an_order_small_effects_are_covered(effects):
    (coverage, _), (error, _) = measure(EFFECTS[effects], 500, 20, ordered=True)
    assert 0.92 <= coverage <= 0.99
    assert error < 0.1


def test_effects_and_errors_that_fall_together_over_many_powers_of_ten():
    se = np.geomspace(1, 1e-20, 3000)
    rng = np.random.default_rng(0)
    theta = rng.normal(0, se)
    fit = simstudy.shrink(y := rng.normal(theta, se), se, order=range(3000))
    assert np.sum(((fit["mean"] - theta) / se) ** 2) < 0.7 * np.sum(((y - theta) / se) ** 2)


def test_a_right_order_helps_and_a_wrong_one_costs_little():
    theta = 100 + 3.0 * (np.arange(200) < 20)
    y, se = np.random.default_rng(0).normal(theta), np.ones(200)
    plain, right, wrong = (simstudy.shrink(y, se, order=order)["mean"] for order in (None, range(200), -np.arange(200)))
    assert np.sum((right - theta) ** 2) < 0.6 * np.sum((plain - theta) ** 2)
    assert np.sum((wrong - theta) ** 2) < 1.05 * np.sum((plain - theta) ** 2)


@pytest.mark.parametrize("effects", ["normal, sd 1", "sparse: 10% normal with sd 3", "Student, 3 df"])
@pytest.mark.parametrize(("p", "replicates"), [(8, 40), (50, 40), (5000, 2)])
def test_intervals_cover_and_the_error_falls(effects, p, replicates):
    (coverage, _), (error, _) = measure(EFFECTS[effects], p, replicates)
    assert 0.92 <= coverage <= 0.99
    assert error < 1


def test_small_effects_beside_a_few_large_ones_are_covered():
    (coverage, _), _ = measure(EFFECTS["5% equal to 6, the rest with sd 0.2"], 5000, 3)
    assert coverage > 0.9  # It is 0.83 under a prior whose small effects are all exactly 0.


def test_a_large_table_keeps_its_outlier_and_shrinks_the_rest():
    y = np.random.default_rng(0).normal(5, 1.25**0.5, 2000)
    y[0] = 1e6
    fit = simstudy.shrink(y, np.ones(2000))
    assert_allclose(fit.loc[0, ["mean", "sd"]], [1e6, 1], atol=0.01)
    assert np.sqrt(np.mean((fit["mean"] - (5 + 0.2 * (y - 5)))[1:] ** 2)) < 0.06


@pytest.mark.parametrize("order", [None, range(8)])
def test_a_nearly_exact_row_stays_and_a_useless_one_borrows(order):
    fit = simstudy.shrink(Y, SE * np.r_[1e-10, 1e10, np.ones(6)], order=order)
    assert_allclose(fit.loc[0, ["mean", "sd"]], [28, 15e-10], rtol=0.05)
    assert fit.loc[1, "sd"] < 1e8


def test_binning_a_large_table_changes_little(monkeypatch):
    rng = np.random.default_rng(0)
    se = rng.lognormal(0, 0.7, 6000)
    y = rng.normal(rng.standard_t(3, 6000), se)
    binned = hierarchical(y, se**2)
    monkeypatch.setattr(hierarchy, "_BINNED_ABOVE", 10**9)
    whole = hierarchical(y, se**2)
    assert np.abs((whole.mean - binned.mean) / np.sqrt(binned.variance)).max() < 0.02
    assert binned.log_evidence == pytest.approx(whole.log_evidence, abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(-3, 6), st.floats(0, 2), st.booleans())
def test_units_origin_and_row_order_do_not_matter(seed, p, log_spread, inequality, ordered):
    rng = np.random.default_rng(seed)
    se, order, mixed = rng.lognormal(0, inequality, p), rng.integers(0, 6, p), rng.permutation(p)
    y = rng.normal(10**log_spread * rng.standard_t(2, p), se)
    fit = simstudy.shrink(y, se, order=order if ordered else None)
    other = simstudy.shrink(7 - 1e-3 * y[mixed], 1e-3 * se[mixed], order=order[mixed] if ordered else None)
    assert fit["sd"].min() > 0
    assert_allclose((7 - other["mean"]) * 1e3, fit["mean"][mixed], atol=1e-3 * se.min())
    assert_allclose(other["sd"] * 1e3, fit["sd"][mixed], rtol=1e-3)


def test_the_command_and_the_call_agree(capsys):
    assert command(SCHOOLS.to_csv(index=False)) == 0
    written = pd.read_csv("out/shrunk.csv")
    assert list(written) == [*SCHOOLS, *RESULTS]
    assert "centre" in capsys.readouterr().out
    assert Path("out/shrunk.png").read_bytes().startswith(b"\x89PNG")
    for data in (SCHOOLS, "in.csv"):
        assert_allclose(simstudy.shrink(data, estimate="effect", se="se")[RESULTS], written[RESULTS])
    assert_allclose(simstudy.shrink(list(Y), se=SE)[RESULTS], written[RESULTS])
    assert list(SCHOOLS) == ["school", "effect", "se"]


def test_other_columns_stay_as_typed_and_stay_text():
    assert command("id;Mean;sd;$x^$\n007;1,5;0,5;=1+1\n008;-2,5;1;a,b\n009;0;2;\n", columns=("mean", "sd")) == 0
    written = pd.read_csv("out/shrunk.csv", dtype=str, keep_default_na=False)
    assert list(written) == ["id", "Mean", "sd_input", "$x^$", *RESULTS]
    assert written.iloc[:, :4].T.to_numpy().tolist() == [
        ["007", "008", "009"],
        ["1.5", "-2.5", "0"],
        ["0.5", "1", "2"],
        ["'=1+1", "a,b", ""],
    ]


def test_an_index_of_names_is_kept():
    table = SCHOOLS.set_index("school")
    assert simstudy.shrink(table["effect"], table["se"], out="out").index.equals(table.index)
    assert list(pd.read_csv("out/shrunk.csv")["school"]) == list(table.index)


def test_a_frame_may_hold_its_order_as_iso_text_or_as_dates():
    days = pd.date_range("2020-01-05", periods=8, freq="20D")[::-1]
    expected = simstudy.shrink(Y, SE, order=days)["mean"]
    for order in (days.strftime("%Y-%m-%d"), days.date):
        assert_allclose(simstudy.shrink(Y, SE, order=order)["mean"], expected)


def test_an_order_of_dates_and_a_named_estimator():
    table = SCHOOLS.assign(day=pd.date_range("2020-01-28", periods=8)[::-1])
    assert command(table.to_csv(index=False), "--order", "day", "--estimator", "isotonic_eb") == 0
    expected = simstudy.estimators.isotonic_eb(Y[::-1], SE[::-1] ** 2).mean[::-1]
    assert_allclose(pd.read_csv("out/shrunk.csv")["mean"], expected)
    assert_array_equal(simstudy.shrink(table, "effect", "se", order="day", estimator="isotonic_eb")["mean"], expected)


@pytest.mark.parametrize("name", ["james_stein", "efron_morris"])
def test_a_rule_that_ignores_the_order_takes_ties_and_its_intervals_get_a_note(name):
    tied, plain = (simstudy.shrink(3 * Y, SE, order=order, estimator=name) for order in ([2, 1] * 4, None))
    assert_allclose(tied["mean"], plain["mean"], atol=0.01)
    assert "less than 95%" in plain.attrs["notes"][0]


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ("c,3,0,3", [], "(se) is zero in row 4"),
        ("c,3,-1,3", [], "(se) is negative in row 4"),
        ("c,3,1e200,3", ["--order", "lag"], "outside 1e-50 to 1e50 in row 4"),
        ("c,3e40,1,3", ["--order", "lag"], "over 1e12 standard errors from 0 in row 4"),
        ("c,3,big,3", [], "row 4"),
        ("c,3,1,", ["--order", "lag"], "(lag) is missing in row 4"),
        ("c,3,1,3", ["--order", "effect"], "without looking"),
        ("c,3,1,3", ["--estimator", "npml"], "Did you mean npmle"),
        ("c,3,1,3", ["--estimator", "oracle"], "needs theta"),
        ("c,3,1,3", ["--estimator", "ordered_bayes_unknown_sigma"], "ignore the standard errors"),
        ("c,3,1,3", ["--estimator", "isotonic_eb_unknown_sigma"], "ignore the standard errors"),
        ("c,9,1,1", ["--order", "lag", "--estimator", "isotonic_eb"], "rows tie"),
    ],
)
def test_bad_input_is_named(row, options, cause, capsys):
    assert command(f"name,effect,se,lag\na,1,1,1\nb,2,1,2\n{row}\nd,5,1,4\n", *options) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((Y, SE[:5]), "one length"),
        ((Y,), "standard errors"),
        (([], []), "no rows"),
        ((SCHOOLS, "effect", "sd"), "unknown column sd"),
        ((SCHOOLS, Y, SE), "names of its columns"),
        ((SCHOOLS, "se", "se"), "both"),
        ((pd.Series(Y), pd.Series(SE)[::-1]), "different indexes"),
        (([1, "two", 3], SE[:3]), "not a finite number in row 1, but 'two'"),
        ((Y[:3], [1, np.inf, 1]), "not a finite number in row 1"),
        ((SCHOOLS.set_index("school").replace(11, 0), "effect", "se"), "zero in rows D, F"),
    ],
)
def test_bad_calls(arguments, cause):
    with pytest.raises(InputError, match=cause):
        simstudy.shrink(*arguments)


def test_the_input_is_never_overwritten():
    simstudy.shrink(SCHOOLS, "effect", "se", out=".")
    before = Path("shrunk.csv").read_bytes()
    with pytest.raises(InputError, match="overwrite"):
        simstudy.shrink("shrunk.csv", "mean", "sd", out=".")
    assert Path("shrunk.csv").read_bytes() == before


@pytest.mark.parametrize(("tables", "rows", "span", "power"), [(8, 400, 3, 2), (4, 600, 100, 0.5), (25, 20, 100, 1)])
def test_effects_that_are_larger_in_noisy_rows_are_covered(tables, rows, span, power):
    rng, covered = np.random.default_rng(0), []
    for se in span ** rng.uniform(-0.5, 0.5, (tables, rows)):
        theta = rng.normal(0, se**power / 2)
        covered.append(hierarchical(rng.normal(theta, se), se**2).covers(theta))
    assert np.mean(covered) > 0.9


def test_noisy_rows_borrow_from_precise_ones_that_they_outnumber():
    rng, se = np.random.default_rng(0), np.r_[np.ones(14), np.full(16, 30)]
    theta = rng.standard_normal((20, 30))
    errors = hierarchical(rng.normal(theta, se), se**2).mean - theta
    assert np.mean(errors[:, 14:] ** 2) < 9  # The prior variance is 1, and the noise variance 900.
