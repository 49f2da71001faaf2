"""Risks, bounds and statistics, through `simstudy.run`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simstudy
from simstudy.results.statistics import paired_means, shared
from simstudy.study import results_of
from simstudy.theory import exact, pinsker
from tests.helpers import assert_agrees, falling, losses, only_row, values_by_row


def test_the_loss_is_that_of_the_plain_formula():
    cell = "p=300", "signal.shape=linear", "signal.s=37", "noise.n=3"
    found = losses(*cell, "replicates=900")
    for index in (0, 1, 872, 873, 899):  # The second block starts at 873.
        draw = simstudy.replicate(index, *cell)
        estimate = np.maximum(1 - draw.noise_var / falling(draw.y**2), 0) * draw.y
        assert found[index] == pytest.approx(np.sum((estimate - draw.theta) ** 2), rel=1e-12)


@pytest.mark.parametrize("cell", ["signal=deaton", "signal=sobolev p=40", "signal=xu p=40 noise=spectral"])
def test_every_fast_loss_is_the_distance_of_the_mean(cell):
    def distance(estimate, theta):
        return np.sum((estimate - theta) ** 2)

    table = simstudy.run(
        *cell.split(), "estimator=glob(*)", "replicates=30", metrics={"distance": distance}, jobs=1
    ).replicates
    assert_allclose(table["loss"], table["distance"], rtol=1e-11)


@pytest.mark.parametrize(
    "cell", ["signal=ordered_sparse", "signal=xu noise.n=100", "signal=sobolev", "noise=spectral", "noise=ar1"]
)
def test_the_oracle_attains_the_oracle_risk(cell):
    row = only_row(*cell.split(), "p=50", "estimator=oracle", "replicates=20000")
    assert_agrees(row, row["oracle_risk"])


def test_exact_risks():
    assert_agrees(only_row("p=100", "signal.shape=zero", "replicates=40000"), 3.1352)
    row = only_row("p=50", "estimator=mle", "noise.sigma=3", "noise.n=2", "replicates=20000")
    assert_agrees(row, 225)
    assert row["risk_se"] == pytest.approx(4.5 * np.sqrt(2 * 50 / 20000), rel=0.03)
    row = only_row("signal=sobolev", "estimator=pinsker", "p=50", "replicates=20000")
    assert_agrees(row, pinsker.minimax_risk(50, 1, 10, 1.0))


def test_metrics():
    names = "coverage,signal_coverage,ball_coverage,interval_length,effective_df,posterior_trace,posterior_distance"
    row = only_row("p=20", "estimator=mle", "noise.n=4", f"metrics={names}", "replicates=20000")
    for name in ("coverage", "signal_coverage", "ball_coverage"):
        assert_agrees(row, 0.95, name)
    assert_agrees(row, 10, "posterior_distance")
    assert [row["interval_length"], row["effective_df"], row["posterior_trace"]] == pytest.approx([1.959964, 20, 5])
    # Where θ is drawn from the oracle's prior, its credible sets are calibrated.
    row = only_row("signal=xu", "p=20", "noise.n=30", "estimator=oracle", "metrics=ball_coverage", "replicates=20000")
    assert_agrees(row, 0.95, "ball_coverage")
    row = only_row(
        "signal=fixed", "signal.theta=1,1", "p=10", "estimator=global_eb", "metrics=collapse", "replicates=20000"
    )
    assert_agrees(row, exact.collapse_probability(10, 2), "collapse")


@pytest.mark.parametrize(("split", "level"), [("printed", 2), ("corrected", 1.5)])
def test_the_binning_event_has_sparre_andersens_probability(split, level):
    k = np.arange(1, 500)
    cell = "p=500", "signal.shape=zero", "estimator=cloned_eb", f"estimator.split={split}", "replicates=20000"
    assert_agrees(
        only_row(*cell, "metrics=binning_event"), np.exp(-np.sum(stats.chi2.sf(level * k, k) / k)), "binning_event"
    )


def test_bounds_are_empty_where_their_hypotheses_fail():
    def present(*overrides):
        row = only_row("replicates=2", *overrides)
        return [name for name in ("rate", "rate_theorem23", "lower_bound") if row[name] is not None]

    assert present() == ["rate", "rate_theorem23", "lower_bound"]
    assert present("p=10", "signal.R=0.5") == present("signal=sobolev") == ["rate"]
    for override in ("noise=laplace", "noise=ar1", "noise=spectral", "order=shuffled", "signal=xu", "signal=fixed"):
        assert present(override) == []
    row = only_row("signal.shape=zero", "signal.s=5", "noise.n=4", "replicates=9")
    assert row["rate"] == pytest.approx(5 / 4 * np.log(np.e * 200) * np.log(65))
    assert row["risk_over_rate"] == row["risk"] / row["rate"]


@pytest.mark.parametrize(
    "cell", ["p=700", "p=700 signal=xu estimator.R=1", "p=1e9 tail=pooled estimator.bins=true_scale"]
)
def test_a_replicate_depends_on_nothing_else(cell):
    def values(*overrides, **options):
        study = simstudy.run(*cell.split(), "metrics=posterior_distance", "replicates=2500", *overrides, **options)
        table = study.replicates.query("`noise.n` == 1 and estimator != 'mle'").sort_values(["label", "replicate"])
        return table[table["replicate"] < 1100][["loss", "posterior_distance"]].to_numpy()

    alone = values("estimator=isotonic_eb,cloned_eb", jobs=1)
    assert len(alone) == 2200
    assert_array_equal(alone, values("estimator=cloned_eb,mle,isotonic_eb", "noise.n=7,1", jobs=3))
    assert_array_equal(alone, values("estimator=isotonic_eb,cloned_eb", "replicates=1100", jobs=2))
    assert not np.any(alone[:, 1] == values("estimator=isotonic_eb,cloned_eb", "seed=1")[:, 1])


def test_cells_share_their_noise_and_blocks_do_not():
    table = simstudy.run("estimator=mle", "signal.R=1,100", "noise.n=1,4").replicates
    scaled = (table["loss"] * table["noise.n"]).to_numpy().reshape(4, 1000)
    assert_allclose(scaled, np.tile(scaled[0], (4, 1)))
    assert len(np.unique(scaled[0])) == 1000


def test_paired_comparison():
    study = simstudy.run("p=50,60", "estimator=james_stein,mle")
    table = study.compare("james_stein", "mle")
    first, second = values_by_row(study)[:2]
    assert list(table["p"]) == [50, 60]
    assert table.loc[0, ["difference", "difference_se"]].tolist() == pytest.approx(
        [np.mean(first - second), stats.sem(first - second)]
    )
    assert table.loc[0, "ratio"] == pytest.approx(first.mean() / second.mean())
    resampled = np.random.default_rng(0).integers(1000, size=(2000, 1000))
    assert table.loc[0, "ratio_se"] == pytest.approx(
        np.std(first[resampled].mean(1) / second[resampled].mean(1)), rel=0.08
    )
    with pytest.raises(ValueError, match="Did you mean mle"):
        study.compare("mlee", "james_stein")


def test_pairs_use_only_shared_successes():
    first, second = shared(np.array([1, np.nan, 5, 7, 100]), np.array([2, 50, np.nan, 4]))
    pair = paired_means(first, second)
    assert (len(first), pair.difference.value, pair.ratio.value) == (2, 1, 8 / 6)


def test_precision_doubles_until_it_is_met_whatever_is_stored():
    request = "p=50", "estimator=isotonic_eb,mle", "replicates=100", "precision=0.01"
    fresh = simstudy.run(*request)
    for row, values in zip(fresh.rows, values_by_row(fresh)):
        half = values[: row["replicates"] // 2]
        assert row["precision_met"]
        assert row["risk_se"] <= 0.01 * row["risk"]
        assert stats.sem(half) > 0.01 * half.mean()
        assert np.log2(row["replicates"] / 100).is_integer()
    simstudy.run(*request[:2], "replicates=20000", out="out")
    pd.testing.assert_frame_equal(simstudy.run(*request, out="out").summary, fresh.summary)
    pd.testing.assert_frame_equal(simstudy.load("out").summary, fresh.summary)
    assert fresh.compare("mle", "isotonic_eb")["replicates"].item() == fresh.summary["replicates"].min()


@pytest.mark.parametrize("theta", [0, 1])
def test_rare_losses_do_not_stop_early(theta):
    cell = "signal=fixed", f"signal.theta={theta}", "p=2", "estimator=hard_threshold", "estimator.threshold=5.5"
    row = only_row(*cell, "replicates=50", "precision=0.1", "max_replicates=3000")
    assert (row["replicates"], row["precision_met"]) == (3000, False)


def test_the_anova_experiment_compares_priors():
    study = simstudy.run("experiment=anova", "replicates=30", "signal.variance=1")
    assert len(study.rows) == 8
    assert "improper" in results_of(study).request.skipped[0]["reason"]


def test_a_squared_error_does_not_write_out_the_estimate(monkeypatch):
    monkeypatch.delattr("simstudy.isotonic.Steps.expand")
    assert simstudy.run("p=100", "replicates=50", jobs=1).rows[0]["failures"] == 0


def test_blocks_that_go_together_give_each_replicates_own_draw(monkeypatch):
    monkeypatch.setattr("simstudy.engine.measure._QUICK_BLOCK_SECONDS", np.inf)
    found = simstudy.run("p=40000", "replicates=100", "estimator=mle", jobs=1).replicates["loss"]
    for index in (5, 6, 13, 31, 99):
        draw = simstudy.replicate(index, "p=40000")
        assert found[index] == pytest.approx(np.sum((draw.y - draw.theta) ** 2), rel=1e-12)
