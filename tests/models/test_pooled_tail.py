import numpy as np
import pytest
from scipy import stats

import simstudy
from simstudy.models.pooled import chi_square
from simstudy.study import results_of
from simstudy.theory import exact
from tests.helpers import assert_agrees, only_row

METRICS = ("posterior_trace", "effective_df", "interval_length", "posterior_distance")
CLONED = ("estimator=cloned_eb", "estimator.bins=true_scale")


@pytest.mark.parametrize(
    "overrides",
    [
        *(
            [f"estimator={name}"]
            for name in ("isotonic_eb", "james_stein", "global_eb", "cp_truncation", "oracle", "mle")
        ),
        ["estimator.margin=0.2", "signal.shape=spike"],
        ["estimator=crossfit_eb", "estimator.fill=interpolate"],
        [*CLONED, "signal.shape=spike"],
        [*CLONED, "estimator.split=printed", "signal.shape=linear", "signal.R=5"],
    ],
    ids=" ".join,
)
def test_it_has_the_law_of_the_full_draw(overrides):
    common = ["p=60", "signal.s=3", "signal.R=1", "noise.n=2", "replicates=20000", f"metrics={','.join(METRICS)}"]
    study = simstudy.run(*common, *overrides, "tail=full,pooled")
    for name in ("loss", *METRICS):
        full, pooled = (results_of(study).values(record, name).round(9) for record in results_of(study).records)
        if name == "interval_length" and "estimator=cp_truncation" in overrides:  # It has no posterior.
            assert np.isnan([full, pooled]).all()
        else:
            assert stats.ks_2samp(full, pooled).pvalue > 1e-4, name


@pytest.mark.parametrize("p", [100, 10**4, 10**9, 10**15])
def test_exact_null_values(p):
    row = only_row(f"p={p}", "tail=pooled", "signal.shape=zero", "metrics=posterior_trace", "replicates=40000")
    assert_agrees(row, exact.isotonic_null_risk(p))
    assert_agrees(row, exact.isotonic_null_trace(p), "posterior_trace")


@pytest.mark.parametrize("tail", ["full", "pooled"])
@pytest.mark.parametrize(("split", "risk"), [("printed", 2.8487), ("corrected", 5.2749)])
def test_cloned_null_values(tail, split, risk):
    cell = "p=100", "signal.shape=zero", "signal.R=1", "replicates=60000"
    assert_agrees(only_row(*cell, *CLONED, f"estimator.split={split}", f"tail={tail}"), risk)


@pytest.mark.parametrize("df", [3, 9e8, 1e15])
def test_chi_square_is_right_at_any_size(df):
    values = chi_square(np.random.default_rng(0), np.full(10**6, float(df)))
    assert np.var((values - df) / np.sqrt(2 * df)) == pytest.approx(1, abs=4 * np.sqrt((2 + 12 / df) / 1e6))


def test_no_tail_at_all():
    assert_agrees(only_row("p=10", "tail=pooled", "estimator=mle"), 10)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("noise=laplace", "iid Gaussian"),
        ("noise=spectral", "iid Gaussian"),
        ("signal=xu p=1e12", "no zero tail"),
        ("signal=sobolev signal.shape=polynomial p=1e12", "no zero tail"),
        ("order=shuffled", "zeros must come last"),
        ("estimator=horseshoe", "single coordinates"),
        ("estimator=cloned_eb", "bins=true_scale"),
        ("estimator=crossfit_eb estimator.s=11", "reaches into the pooled tail"),
        ("metrics=coverage", "single coordinates"),
        ("p=1e12 signal.s=1e9", "limit"),
    ],
)
def test_what_is_not_exact_is_refused(overrides, reason):
    with pytest.raises(ValueError, match=reason):
        simstudy.run("tail=pooled", *overrides.split())
