import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.results import reliability, statistics
from simstudy.results.comparison import holm
from tests.made_up import made_up


def test_a_bounded_jump_is_usable_once_it_has_been_met_often():
    def losses(replicates):
        y = 13 + np.random.default_rng(0).standard_normal(replicates)
        return (np.where(y > 10, y, 0) - 13) ** 2

    assert reliability.doubt(losses(2000)) == reliability.HEAVY_TAILS
    assert reliability.doubt(losses(30_000)) is reliability.doubt(losses(200_000)) is None


def test_losses_with_no_variance_are_doubted_and_ordinary_ones_are_not():
    rng = np.random.default_rng(0)
    assert np.mean([bool(reliability.doubt(rng.standard_t(2.5, 2000) ** 2)) for _ in range(100)]) > 0.9
    assert np.mean([bool(reliability.doubt(rng.chisquare(1, 1000))) for _ in range(100)]) < 0.03


@pytest.mark.parametrize("count", [9, 10, 400])
def test_the_error_of_a_median_is_that_of_the_bayesian_bootstrap(count):
    rng = np.random.default_rng(count)
    values = np.sort(rng.exponential(size=count))
    resampled = values[np.argmax(rng.dirichlet(np.ones(count), 2_000_000 // count).cumsum(axis=1) >= 0.5, axis=1)]
    assert statistics.median_and_se(np.r_[np.nan, values]) == (np.median(values), pytest.approx(resampled.std(), 0.05))


@pytest.mark.parametrize("summary", ["median", "rmse"])
def test_errors_match_the_spread_between_studies(summary):
    pairing = {"median": statistics.paired_medians, "rmse": statistics.paired_roots}[summary]
    noise = np.random.default_rng(0).multivariate_normal([1, 1], [[1, 0.9], [0.9, 1]], (300, 400))
    pairs = [pairing(sample[:, 0] ** 2, sample[:, 1] ** 2 / 2) for sample in noise]
    for values, errors in (np.transpose([getattr(pair, name) for pair in pairs]) for name in ("difference", "ratio")):
        assert math.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.15)


def test_the_summaries_of_a_table_agree_with_exact_values():
    study = simstudy.run("estimator=mle", "p=10", "replicates=20000", jobs=1)
    law = stats.chi2(10)
    exact = {"median": (law.median(), 0.5 / law.pdf(law.median())), "rmse": (math.sqrt(10), math.sqrt(0.5))}
    for summary, (value, spread) in exact.items():
        entry = study.table(summary=summary).layout.rows[0].entries[0]
        assert entry.se == pytest.approx(spread / math.sqrt(20000), rel=0.25)
        assert abs(entry.value - value) < 4 * entry.se


def test_a_median_minds_no_tail_but_minds_ties():
    columns = {"wild": np.random.default_rng(0).standard_cauchy(200) ** 2, "tied": np.arange(200.0) % 2}
    study = made_up(list(columns), values=lambda method, *_: columns[method])
    assert [row.entries[0].marks for row in study.table().layout.rows] == ["‡", ""]
    assert [row.entries[0].marks for row in study.table(summary="median").layout.rows] == ["", "‡"]


def test_a_constant_loss_is_not_sent_for_more_replicates():
    caveat = made_up(["a"], values=lambda *_: np.full(50, 3.0)).summary["caveat"][0]
    assert ("the same value" in caveat, "more replicates" in caveat) == (True, False)


def test_rmse_is_refused_for_what_is_no_squared_error():
    with pytest.raises(simstudy.InputError, match="negative values"):
        made_up(["a"], values=lambda *_: np.linspace(-1, 2, 20)).table(summary="rmse")
    with pytest.raises(simstudy.InputError, match="loss=absolute"):
        made_up(["a"], {"loss": ["absolute"]}).table(summary="rmse")


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.999))
def test_holm_rejects_as_the_step_down_procedure_does(p_values, alpha):
    rejected = 0
    while rejected < len(p_values) and sorted(p_values)[rejected] * (len(p_values) - rejected) <= alpha:
        rejected += 1
    assert (
        sorted(p for p, adjusted in zip(p_values, holm(p_values)) if adjusted <= alpha) == sorted(p_values)[:rejected]
    )


def test_compare_is_a_paired_t_test_and_takes_short_names():
    study = made_up(["mine.py:ours", "b", "c"], {"p": [1, 2]}, lambda method, cell, rng: rng.normal(9, 1, 20))
    losses, found = study.replicates.groupby(["p", "label"])["loss"], study.compare("ours")
    assert found[["p", "second"]].to_numpy().tolist() == [[1, "b"], [1, "c"], [2, "b"], [2, "c"]]
    for row in found.itertuples():
        test = stats.ttest_rel(losses.get_group((row.p, row.first)), losses.get_group((row.p, row.second)))
        assert (row.difference / row.difference_se, row.p_value) == pytest.approx(tuple(test))
    assert found["p_holm"].min() == pytest.approx(min(1, 4 * found["p_value"].min()))
    (alone,) = study.compare("ours", "b", where={"p": 2}).itertuples()
    assert alone.p_holm == alone.p_value == found["p_value"][2]


def test_compare_on_the_command_line(cli):
    study = simstudy.run("p=20,40", "estimator=mle,ridge", "estimator.penalty=1,2", "replicates=20", out="out", jobs=1)
    printed = pd.read_csv(io.StringIO(cli("compare", "out", "ridge(penalty=1)", "--summary", "rmse", "--csv").out))
    expected = study.compare("ridge", ["mle", "ridge(penalty=2)"], summary="rmse")
    pd.testing.assert_frame_equal(printed, expected, check_dtype=False)
    assert len(cli("compare", "out", "mle", "ridge(penalty=2)", "--where", "p=40").out.splitlines()) == 3
    finished = cli("compare", "out", "mlee")
    assert (finished.code, "Did you mean mle" in finished.err) == (2, True)
