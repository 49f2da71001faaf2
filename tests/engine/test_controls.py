import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simstudy
from simstudy.engine import runner
from simstudy.models import noise
from simstudy.models.controls import Controls, Pilot
from simstudy.models.draws import Model, NoiseKey
from simstudy.models.signals import Signal
from simstudy.results.adjustment import adjusted
from simstudy.study import results_of
from tests.helpers import assert_agrees, only_row

ON = "controls=true"
LAWS = {
    "gaussian": (noise.gaussian(), stats.norm()),
    "student_t": (noise.student_t(df=7.0), stats.t(7, scale=math.sqrt(5 / 7))),
    "laplace": (noise.laplace(), stats.laplace(scale=math.sqrt(0.5))),
}
COUNTED = """
    from pathlib import Path
    import numpy as np

    def rule(y, noise_var):
        with Path(__file__).with_name("calls").open("a") as file:
            file.write(f"{float(y.sum())!r}\\n")
        return np.sign(y) * np.maximum(abs(y) - 1, 0)
"""


def fitted(law, amplitudes, power=2, random=False):
    """The controls of hard thresholding, whose curves are far from smooth."""
    signal = Signal(len(amplitudes), lambda: np.array(amplitudes), random)
    model = Model(signal, law, NoiseKey(0, law.law, len(amplitudes), None))
    y, theta = model.draw(0, 300)[:2]
    controls = Controls(model, power)
    return controls, controls.fit([Pilot(theta, y, y * (abs(y) > 2))])


def quadrature(density):
    """Nodes and weights, on pieces that meet at every knot."""
    far = 6 * 1.25 ** np.arange(1, 40)
    edges = np.r_[-far[::-1], np.arange(-6, 6.1, 0.25), far]
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(edges)[:, None] / 2
    x = (edges[:-1, None] + half * (nodes + 1)).ravel()
    return x, (half * weights).ravel() * density(x)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("name", LAWS)
def test_every_control_integrates_to_zero(name, power):
    law, density = LAWS[name]
    z, weights = quadrature(density.pdf)
    for theta in (0.0, -1.5, 4.0):
        controls, curves = fitted(law, [theta], power)
        values = controls.values(curves, np.array([[theta]]), theta + z[:, None])
        assert np.abs(values[:4]).sum(axis=0) @ weights > 0.05
        assert_allclose(values @ weights, 0, atol=1e-10)


def test_the_controls_of_a_random_signal_integrate_to_zero():
    controls, curves = fitted(noise.gaussian(), [2.0], random=True)
    u, weights = quadrature(stats.norm.pdf)
    values = controls.values(curves, 2 * u[:, None], 2 * u[:, None])[6:8]
    assert np.all(np.abs(values) @ weights > 0.05)
    assert_allclose(values @ weights, 0, atol=1e-10)


@pytest.mark.parametrize(
    "setting",
    ["signal.s=4", "noise=laplace order=shuffled", "noise=ar1 noise.rho=0.9", "signal=xu noise.n=50 noise=spectral"],
)
def test_no_stored_control_has_a_mean(setting):
    study = simstudy.run(ON, "p=30", "replicates=20000", *setting.split(), jobs=1)
    results = results_of(study)
    controls = results.controls(results.records[0])[0]
    controls = controls[controls.any(axis=1)]
    assert len(controls) >= 8
    assert np.abs(stats.ttest_1samp(controls, 0, axis=1).statistic).max() < 4


@pytest.mark.parametrize(
    ("setting", "risk"),
    [
        ("estimator=mle", 40),
        ("estimator=mle noise=student_t noise.df=9 noise.sigma=1e-20 signal.R=1e-39", 40e-40),
        ("estimator=mle noise=ar1 loss=absolute", 40 * math.sqrt(2 / math.pi)),
        ("estimator=mle noise=laplace loss=absolute order=shuffled", 40 * math.sqrt(0.5)),
        ("estimator=mle noise=spectral noise.decay=1", 40 * 41 * 81 / 6),
        ("estimator=mle noise=spectral noise.decay=2 loss=prediction", 40),
        (f"estimator=mle noise.sigma=[{'1,3,' * 19}1,3]", 200),
        ("estimator=oracle", 10 * 16 / 17),
        ("estimator=oracle signal=xu signal.decay=0", 20),
    ],
)
def test_exact_risks(setting, risk):
    row = only_row(ON, "p=40", *setting.split(), jobs=1)
    assert_agrees(row, risk)
    assert row["variance_ratio"] > 15


def test_intervals_cover_an_exact_risk_without_bias():
    def one(theta):
        cut = 2
        below, above = stats.norm.cdf(-cut - theta), stats.norm.sf(cut - theta)
        edges = (cut - theta) * stats.norm.pdf(cut - theta) + (cut + theta) * stats.norm.pdf(cut + theta)
        return theta**2 * (1 - below - above) + below + above + edges

    setting = "estimator=hard_threshold estimator.threshold=2 p=20 signal.R=9 replicates=200 seed=range(300)"
    found = simstudy.run(ON, *setting.split(), jobs=1).summary
    errors = found.risk - 10 * (one(3) + one(0))
    assert 0.91 < np.mean(abs(errors) < 1.96 * found.risk_se) < 0.99
    assert abs(errors.mean()) < 3 * errors.sem()
    assert found.variance_ratio.median() > 4


def test_a_jump_in_the_length_of_y_is_allowed_for():
    # The risk of a pretest estimator, after Judge and Bock (1978).
    below = stats.ncx2([402, 404], 160).cdf(447.6)
    exact = 400 - 400 * below[0] + 160 * (2 * below[0] - below[1])
    request = "p=400", "signal.s=400", "signal.R=0.4", "replicates=300", "seed=range(20)"
    found = simstudy.run(ON, *request, estimator=lambda y: y * (y @ y > 447.6), jobs=1).summary
    assert (abs(found.risk - exact) / found.risk_se).max() < 3.5


def unstrained(values, controls):
    return np.vstack([values, controls])[:, :16]


@pytest.mark.parametrize(
    ("s", "height", "cut", "effort"), [(3, 6, 3.3, "precision=0.02"), (10, 8, 4, "replicates=500")]
)
def test_a_jump_that_the_sample_may_never_meet_is_allowed_for(s, height, cut, effort):
    def risk(theta):
        low, high = -cut - theta, cut - theta
        zeroed = stats.norm.cdf(high) - stats.norm.cdf(low)
        return 1 + (theta**2 - 1) * zeroed + high * stats.norm.pdf(high) - low * stats.norm.pdf(low)

    request = "p=20", f"signal.s={s}", f"signal.R={height**2}", "estimator=hard_threshold", f"estimator.threshold={cut}"
    found = simstudy.run(ON, *request, effort, "seed=range(40)", jobs=1).summary
    misses = abs(found.risk - s * risk(height) - (20 - s) * risk(0)) / found.risk_se
    assert np.mean(misses < 1.96) > 0.85
    assert misses.max() < 4


@given(st.integers(0, 10**6), st.integers(16, 400), st.floats(0, 3), st.sampled_from([1e-100, 1, 1e200]))
def test_adjusting_never_widens_the_error(seed, n, slope, scale):
    rng = np.random.default_rng(seed)
    controls = rng.standard_normal((32, n)) * (rng.random((32, 1)) < 0.8)
    values = rng.standard_normal(n) + slope * controls[0]
    assert np.var(adjusted(scale * values, controls, unstrained(scale * values, controls)) / scale) <= values.var() * (
        1 + 1e-9
    )


def test_useless_controls_leave_the_values_alone():
    values, *controls = np.random.default_rng(0).standard_normal((33, 1000))
    assert_array_equal(adjusted(values, np.array(controls), unstrained(values, controls)), values)


def test_a_paired_comparison_gains_and_agrees_with_a_long_plain_run():
    request = "estimator=isotonic_eb,james_stein", "p=50"
    ours, plain, long = (
        simstudy.run(*request, more, jobs=1).compare("isotonic_eb", "james_stein").iloc[0]
        for more in (ON, "controls=false", "replicates=300000")
    )
    for name in ("difference", "ratio"):
        assert ours[f"{name}_se"] < plain[f"{name}_se"] / 2
        assert abs(ours[name] - long[name]) < 4 * math.hypot(ours[f"{name}_se"], long[f"{name}_se"])


def test_losses_are_shared_with_a_plain_run_and_the_pilot_is_apart(write, tmp_path):
    write("mine.py", COUNTED)

    def run(*more):
        (tmp_path / "calls").write_text("")
        study = simstudy.run("estimator=mine.py:rule", "p=30", "replicates=400", *more, out="out", jobs=1)
        return study, set((tmp_path / "calls").read_text().split())

    (plain, drawn), (ours, also_drawn), (again, probed) = run(), run(ON), run(ON)
    assert len(drawn) == 400
    assert len(also_drawn - drawn) == ours.rows[0]["pilot"] == 48
    assert len(also_drawn & drawn) < 10
    assert probed < drawn
    assert_array_equal(ours.replicates.loss, plain.replicates.loss)
    assert ours.rows == again.rows == simstudy.load("out").rows
    assert ours.rows[0]["variance_ratio"] > 20


def test_the_numbers_do_not_depend_on_workers_or_on_what_is_stored(write):
    write("mine.py", COUNTED + "\n    def sparse(p, rng):\n        return 4.0 * (rng.random(p) < 0.2)\n")
    request = ON, "estimator=cloned_eb,mine.py:rule", "estimator.R=16", "signal=xu,mine.py:sparse", "p=200"
    simstudy.run(*request, "replicates=90", out="out", jobs=1)
    first = simstudy.run(*request, "precision=0.02", out="out", jobs=2).rows
    assert first == simstudy.run(*request, "precision=0.02", jobs=1).rows


def test_on_dask():
    distributed = pytest.importorskip("distributed")
    request = ON, "estimator=isotonic_eb,horseshoe", "p=50", "precision=0.01"
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        assert simstudy.run(*request, scheduler=cluster.scheduler_address).rows == simstudy.run(*request).rows


def test_a_precision_takes_far_fewer_calls():
    ours, plain = (only_row("estimator=horseshoe", "p=100", "precision=0.003", more, jobs=1) for more in (ON, "seed=1"))
    assert ours["precision_met"]
    assert 10 * (ours["replicates"] + ours["pilot"]) < plain["replicates"]
    assert abs(ours["risk"] - plain["risk"]) < 4 * math.hypot(ours["risk_se"], plain["risk_se"])


def test_a_row_with_failures_keeps_its_plain_risk():
    def choosy(y, noise_var):
        if y[0] > 5:
            raise ValueError("too large")
        return y

    request = {"estimators": {"choosy": choosy}, "p": 10, "replicates": 300, "jobs": 1}
    ours, plain = (simstudy.run(**request, controls=on).rows[-1] for on in (True, False))
    assert ours["failures"]
    assert (ours["risk"], ours["risk_se"], ours["variance_ratio"]) == (plain["risk"], plain["risk_se"], 1)


@pytest.mark.parametrize(
    "setting", ["p=1 signal.s=1", "replicates=1", "replicates=12", "signal.R=1e20", "loss=absolute"]
)
def test_extreme_settings(setting):
    request = "estimator=isotonic_eb,pcr,james_stein", "p=12", *setting.split()
    ours, plain = (simstudy.run(*request, controls=on, jobs=1).summary for on in (True, False))
    assert not (ours.risk_se > plain.risk_se * (1 + 1e-9)).any()
    assert not (abs(ours.risk - plain.risk) > 4 * plain.risk_se + 1e-12 * plain.risk).any()
    assert ours.risk.notna().all()


@pytest.mark.parametrize("setting", ["estimator=oracle signal.shape=zero", "noise=student_t noise.df=3"])
def test_no_pilot_is_spent_on_a_standard_error_that_cannot_be_used(setting):
    row = only_row(ON, "p=20", "precision=0.001", "max_replicates=3000", *setting.split(), jobs=1)
    assert (row["pilot"], row["variance_ratio"], row["precision_met"]) == (0, 1, False)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("tail=pooled", "does not draw the noise of each coordinate"),
        ("noise=mine.py:flat", "only under the built-in noise laws"),
        ("model=mine.py:model", "need y = θ + ε"),
        ("model=regression", "need y = θ + ε"),
        ("controls=yes", "true or false"),
    ],
)
def test_where_it_cannot_apply_it_says_why_before_the_run(cli, write, tmp_path, setting, reason):
    write("mine.py", "def flat(p, rng): return rng.uniform(-1.73, 1.73, p)\ndef model(rng): return {}")
    finished = cli("run", ON, setting, "--out", "out")
    assert (finished.code, reason in finished.err) == (2, True), finished.err
    assert not (tmp_path / "out").exists()


def test_tables_say_that_it_was_used(cli):
    assert "variance ÷" in cli("run", ON, "p=30", "--out", "out").out
    table = simstudy.load("out").table()
    assert "control variates" in table.to_latex()
    assert "control variates" in table.to_markdown()
    assert "control" not in cli("run", "p=30", "--out", "out").out


@pytest.mark.parametrize(
    ("patience", "more", "times"), [(0, "seed=0", 1), (0, ON, 0), (0, "tail=pooled", 0), (1e9, "seed=0", 0)]
)
def test_a_long_precision_run_mentions_it_once(cli, monkeypatch, patience, more, times):
    monkeypatch.setattr(runner, "_LONG_SECONDS", patience)
    assert cli("run", "p=30", "precision=0.004", more, "--out", "out").err.count(ON) == times
