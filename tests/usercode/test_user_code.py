"""Users' estimators, signals and metrics: from files, from YAML and from memory."""

import os
import random
import re
import subprocess
import sys
import threading
from functools import partial
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.caching.sources import owner
from tests.helpers import assert_agrees, losses, only_row, values_by_row

SMALL = "p=20", "replicates=50"


def ridge_losses(weight):
    return losses(*SMALL, "estimator=ridge", f"estimator.penalty={1 / weight - 1}")


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_file_with_its_own_keys(write, jobs):
    write(
        "a dir/é.py",
        "def shrink(data, v, weight=0.5, beta=1, *, s, R):\n    return weight * beta * data * (s == 10 < R)",
    )
    study = simstudy.run(*SMALL, "estimator=a dir/é.py:shrink", "estimator.weight=0.5,0.25", jobs=jobs)
    assert list(study.summary["label"]) == ["a dir/é.py:shrink", "a dir/é.py:shrink(weight=0.25)"]
    assert_allclose(study.replicates["loss"], np.r_[ridge_losses(0.5), ridge_losses(0.25)])
    assert [path.name for path in Path("a dir").iterdir()] == ["é.py"]


def test_a_constant_of_the_users_is_not_replaced_by_the_signals():
    def mine(y, noise_var, beta=0.5, n=1):
        return beta * n * y

    study = simstudy.run(*SMALL, "signal=sobolev", "noise.n=9", "estimator=ridge", estimators={"mine": mine}, jobs=1)
    assert study.compare("mine", "ridge")["difference"].item() == pytest.approx(0)


@pytest.mark.parametrize("target", ["mine.py:shrink", "mine.shrink"])
def test_a_yaml_file_with_a_target(write, target):
    write("conf/mine.py", "def shrink(y, noise_var, weight):\n    return weight * y")
    write("conf/estimator/mine.yaml", f"_target_: {target}\nweight: 0.25")
    write("conf/other.yaml", f"_target_: {target}\nweight: 0.5")
    assert_allclose(losses(*SMALL, "estimator=mine", config_dir="conf", jobs=1), ridge_losses(0.25))
    assert_allclose(losses(*SMALL, "estimator=conf/other.yaml", jobs=1), ridge_losses(0.5))


IMPORT_STYLES = {
    "at the top": "from lib.helper import W\ndef shrink(y, v): return W * y",
    "in the function": "def shrink(y, v):\n    from lib import helper\n    return helper.W * y",
    "through another module": "import between\ndef shrink(y, v): return between.W * y",
    "by a computed name": "W = __import__('lib.' + 'helper').helper.W\ndef shrink(y, v): return W * y",
    "by editing sys.path": "import sys\nsys.path.insert(0, 'lib')\nimport helper\nshrink = lambda y, v: helper.W * y",
}


@pytest.mark.parametrize("style", IMPORT_STYLES)
@pytest.mark.parametrize("jobs", [1, 2])
def test_an_edit_to_an_imported_module_is_never_missed(write, monkeypatch, style, jobs):
    monkeypatch.setattr(sys, "path", sys.path[:])
    write("mine.py", IMPORT_STYLES[style])
    write("between.py", "from lib.helper import *")
    for weight in (0.5, 0.2):  # The same size, within the same second.
        write("lib/helper.py", f"W = {weight}")
        assert_allclose(losses(*SMALL, "estimator=mine.py:shrink", out="out", jobs=jobs), ridge_losses(weight))
    labels = simstudy.load("out", everything=True).summary["label"]
    assert ["older code" in label for label in labels] == [True, False]


def test_two_files_with_helpers_of_the_same_name(write):
    for folder, weight in (("a", 0.5), ("b", 0.2)):
        write(f"{folder}/helper.py", f"W = {weight}")
        write(f"{folder}/mine.py", "def f(y, v):\n    import helper\n    return helper.W * y")
    assert_allclose(
        losses(*SMALL, "estimator=a/mine.py:f,b/mine.py:f", jobs=1), np.r_[ridge_losses(0.5), ridge_losses(0.2)]
    )
    assert "helper" not in sys.modules


def test_a_file_in_a_package(write):
    write("pkg/__init__.py", "")
    write("pkg/constants.py", "W = 0.2")
    write("pkg/mine.py", "from .constants import W\ndef f(y, v): return W * y")
    assert_allclose(losses(*SMALL, "estimator=pkg/mine.py:f", jobs=2), ridge_losses(0.2))


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_function_in_memory_is_recognised_by_all_that_it_uses(jobs):
    notebook = {"__name__": "__main__"}

    def run():
        study = simstudy.run(*SMALL, "estimator=mle", estimators={"mine": notebook["f"]}, out="out", jobs=jobs)
        return study.rows[1]["series"], values_by_row(study)[1]

    source = "W = 0.5\ndef inner(y): return W * y\ndef f(y, noise_var): return inner(y)"
    exec(source, notebook)
    series, found = run()
    assert_allclose(found, ridge_losses(0.5))
    exec(f"\n\n{source}", notebook)
    assert run()[0] == series
    for edit, weight in [
        ("W = 0.2", 0.2),
        ("def inner(y): return 2 * W * y", 0.4),
        ("class Rule:\n  w = 0.1\n  def __call__(self, y, v): return self.w * y\nf = Rule()", 0.1),
        ("Rule.w = 0.8", 0.8),
        ("f = (lambda w: lambda y, v: w * y)(0.25)", 0.25),
        ("f = (lambda w: lambda y, v: w * y)(0.75)", 0.75),
    ]:
        exec(edit, notebook)
        assert_allclose(run()[1], ridge_losses(weight))


def test_workers_run_the_imported_code_and_not_the_edited_file(write, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    write("imported_once.py", "def f(y, v): return 0.5 * y")
    function = import_module("imported_once").f
    write("imported_once.py", "def f(y, v): return 0.25 * y")
    assert_allclose(losses(*SMALL, estimators={"mine": function}, jobs=2)[50:], ridge_losses(0.5))
    del sys.modules["imported_once"]


def test_a_function_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    assert_allclose(
        losses(*SMALL, estimators={"mine": lambda y, v: 0.5 * y * (not lock.locked())})[50:], ridge_losses(0.5)
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (mine.py, line 4)"),
        ("sys.exit(3)", "SystemExit"),
        ("y * np.nan", "NaN"),
        ("y[..., 1:]", "shape"),
        ("0.0", "shape"),
        ("None", "None"),
        ("y + 1j", "complex"),
        ("y * 1e200", "loss is not finite"),
    ],
)
@pytest.mark.parametrize("decorator", ["", "@simstudy.batched"])
def test_a_failure_is_recorded_and_can_be_rebuilt(cli, write, answer, cause, decorator):
    if decorator and answer.startswith("y *"):
        answer = f"np.where(y[:, :1] > 5, {answer}, y)"
    write(
        "mine.py",
        f"import sys, simstudy, numpy as np\n{decorator}\n"
        f"def f(y, v):\n    return {answer} if np.any(y[..., 0] > 5) else y",
    )
    result = cli("run", *SMALL, "estimator=mine.py:f,mle", "metrics=effective_df", "--out", "out", "--jobs", 1)
    failing = [i for i in range(50) if simstudy.replicate(i, *SMALL).y[0] > 5]
    assert result.code == 1
    assert cause in result.err
    assert f"{len(failing)} (risk covers successes only)" in result.out

    study = simstudy.load("out")
    mine, mle = values_by_row(study)
    assert (
        np.flatnonzero(study.replicates["error"].notna()).tolist() == np.flatnonzero(np.isnan(mine)).tolist() == failing
    )
    assert study.summary["risk"].tolist() == pytest.approx([np.delete(mle, failing).mean(), mle.mean()])
    rebuilt = eval(re.search(r"simstudy\.replicate\(.*", result.err)[0])
    assert np.sum((rebuilt.y - rebuilt.theta) ** 2) == pytest.approx(mle[failing[0]])
    assert cli("run", *SMALL, "estimator=mine.py:f", "--out", "out", "--jobs", 1).code == 1


def test_an_estimator_that_always_fails(cli, write):
    write("mine.py", "def f(y, v): raise RuntimeError('no')")
    assert cli("run", *SMALL, "estimator=mine.py:f", "precision=0.01", "--out", "out", "--jobs", 1).code == 1
    row = pd.read_csv("out/summary.csv").iloc[0]
    assert (row["replicates"], row["failures"], np.isnan(row["risk"])) == (50, 50, True)
    assert cli("report", "out").code == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(y, v) oops", "SyntaxError"),
        ("import absent", "No module named 'absent'"),
        ("def ff(y, v): ...", "Did you mean ff"),
    ],
)
def test_code_that_does_not_load(cli, write, source, message):
    write("mine.py", source)
    result = cli("run", "estimator=mine.py:f")
    assert result.code == 2
    assert message in result.err


def test_a_vandal_cannot_reach_the_others():
    def vandal(y, noise_var, theta):
        answer = y / noise_var
        y[:], theta[:], noise_var[:] = 0, 7, 9
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        return answer

    def gambler(y, noise_var):
        return y * np.random.rand() * random.random() if y[0] > 5 else y  # noqa: NPY002

    def run(jobs, replicates, **estimators):
        study = simstudy.run("p=20", f"replicates={replicates}", "noise=spectral", estimators=estimators, jobs=jobs)
        return {row["label"]: values[:200] for row, values in zip(study.rows, values_by_row(study))}

    np.random.seed(1)  # noqa: NPY002
    alone, together = run(1, 200, gambler=gambler), run(1, 200, vandal=vandal, gambler=gambler)
    assert np.random.rand() == np.random.RandomState(1).rand()  # noqa: NPY002
    spread = run(2, 333, gambler=gambler, vandal=lambda y, noise_var: y / noise_var)
    for label, values in together.items():
        assert_array_equal(values, alone.get(label, values))
        assert_array_equal(values, spread[label])


def test_random_estimators_have_their_own_reproducible_streams():
    def noisy(y, noise_var, rng):
        return y + rng.standard_normal(y.shape) + rng.standard_normal(y.shape)

    for function in (noisy, simstudy.batched(lambda y, noise_var, rng: noisy(y, noise_var, rng))):
        options = {"estimators": {"noisy": function}}
        whole = simstudy.run("p=200", "replicates=3000", jobs=2, **options)
        part = simstudy.run("p=200", "replicates=1400", jobs=1, **options)
        assert_array_equal(values_by_row(whole)[1][:1400], values_by_row(part)[1])
        assert_agrees(whole.rows[1], 600)
    rebuilt = simstudy.replicate(7, *SMALL, estimators={"noisy": noisy})
    expected = losses(*SMALL, estimators={"noisy": noisy}, jobs=1)[57]
    assert np.sum((noisy(**rebuilt.arguments) - rebuilt.theta) ** 2) == pytest.approx(expected)


def test_own_signals_and_metrics(cli, write):
    write(
        "mine.py",
        """
        import numpy as np
        def ramp(p, top=3.0): return np.linspace(top, 0, p)
        def drawn(p, rng): return rng.standard_normal(p)
        def flaky(p, rng): return np.ones(p) / (rng.random() < 0.8 or int("x"))
        def unseeded(p): return np.random.default_rng().standard_normal(p)
        def largest_error(estimate, theta): return np.abs(estimate - theta).max()
        def fussy(estimate, theta, y): return 1.0 if y[0] < 5 else np.nan
        """,
    )
    row = only_row("signal=mine.py:ramp", "signal.top=2", "p=3", "estimator=oracle", "replicates=5000", jobs=1)
    assert row["oracle_risk"] == pytest.approx(4 / 5 + 1 / 2)
    assert_agrees(row, 1.3)
    assert_agrees(only_row("signal=mine.py:drawn", "p=10", "estimator=ridge", "replicates=3000", jobs=2), 5)
    row = only_row("p=1", "signal.s=1", "estimator=mle", "metrics=mine.py:largest_error", "replicates=3000", jobs=1)
    assert_agrees(row, np.sqrt(2 / np.pi), "mine.py:largest_error")
    assert 150 < only_row("signal=mine.py:flaky", "p=5", jobs=1)["failures"] < 250
    row = only_row(*SMALL, "metrics=mine.py:fussy", jobs=1)
    assert row["failures"] == 0 < row["mine.py:fussy_failures"]
    assert cli("run", *SMALL, "metrics=mine.py:fussy", "--jobs", 1).code == 1
    assert not only_row("signal=mine.py:unseeded", *SMALL)["repeatable"]


def test_an_estimate_with_a_variance_gets_the_posterior_metrics():
    estimators = {"with": lambda y, v: simstudy.Estimate(y, np.full(len(y), v)), "without": lambda y, v: y}
    summary = simstudy.run(*SMALL, "estimator=mle", "metrics=coverage", estimators=estimators, jobs=1).summary
    assert summary["coverage"][0] == summary["coverage"][1]
    assert np.isnan(summary["coverage"][2])
    assert not summary["failures"].any()


def test_accepting_counts_opens_the_pooled_tail():
    def stein(y, noise_var, counts):
        return max(0, 1 - (counts.sum() - 2) * noise_var / np.sum(counts * y**2)) * y

    table = simstudy.run(*SMALL, "tail=full,pooled", "estimator=james_stein", estimators={"stein": stein}, jobs=1)
    assert_allclose(table.compare("stein", "james_stein")["ratio"], [1, 1])


def test_a_signal_read_from_a_file_is_never_stale(write):
    write("mine.py", "import numpy as np\ndef from_file(p): return np.loadtxt('theta.txt')")
    for theta in ("1 2", "3 4"):
        write("theta.txt", theta)
        row = only_row("signal=mine.py:from_file", "p=2", "estimator=pcr", "estimator.components=0", out="out", jobs=2)
        assert row["risk"] == np.sum(np.loadtxt("theta.txt") ** 2)


def test_running_out_of_time_changes_no_number(monkeypatch):
    lock = threading.Lock()  # It keeps the work in this process, where the limit can be changed.
    options = {
        "signals": {"drawn": lambda p, rng: lock and rng.standard_normal(p) / (rng.random() < 0.9 or int("x"))},
        "estimators": {"mine": lambda y, noise_var, rng: y * rng.random() if y[0] < 1 else None},
        "metrics": {"first": lambda estimate, theta: estimate[0]},
    }
    request = "p=5,6", "replicates=40", "noise.n=1,2", "metrics=squared_bias"
    unhurried = simstudy.run(*request, jobs=1, **options)
    monkeypatch.setattr("simstudy.engine.measure._TASK_SECONDS", 2e-4)
    hurried = simstudy.run(*request, jobs=2, **options)
    pd.testing.assert_frame_equal(hurried.replicates, unhurried.replicates, check_exact=True)


def top(y, noise_var, s):
    return y * (np.arange(len(y)) < s)


@pytest.mark.parametrize("k", [3, 10, 15])
def test_a_value_that_the_user_bound_wins(k):
    estimators = {"partial": partial(top, s=k), "default": lambda y, noise_var, s=k: top(y, noise_var, s)}
    estimators |= {
        "second": lambda y, count=k: top(y, 1, count),
        "theta": partial(lambda y, theta: theta, theta=np.zeros(20)),
    }
    estimators |= {"optional": lambda y, noise_var, s=None: top(y, noise_var, s)}
    study = simstudy.run(*SMALL, estimator="pcr", estimator__components=k, estimators=estimators)
    risks = dict(zip(study.summary["estimator"], study.summary["risk"]))
    assert [risks["partial"], risks["default"], risks["second"]] == pytest.approx([risks["pcr"]] * 3)
    assert risks["theta"] == 160
    assert risks["optional"] == pytest.approx(only_row(*SMALL, "estimator=pcr")["risk"])


def test_our_estimator_as_a_users_function_gets_all_that_it_gets_by_name():
    mine = {"mine": partial(simstudy.estimators.ridge, penalty=2.0)}
    request = *SMALL, "noise=spectral", "estimator=ridge", "estimator.penalty=2", "metrics=effective_df,coverage"
    ours, theirs = simstudy.run(*request, estimators=mine).summary[["risk", "effective_df", "coverage"]].to_numpy()
    assert_allclose(ours, theirs)


def test_an_estimate_keeps_its_weights_and_extras():
    def shifted(y, noise_var):
        return simstudy.Estimate(y / 2 + 1, weights=0.5, fitted_noise_var=3.0, lfdr=np.linspace(0, 1, len(y)))

    metrics = {"discoveries": lambda lfdr, theta: np.sum((lfdr < 0.2) & (theta != 0))}
    study = simstudy.run(*SMALL, "metrics=effective_df,noise_var_ratio", estimators={"mine": shifted}, metrics=metrics)
    ours, mine = study.rows
    assert (mine["effective_df"], mine["noise_var_ratio"], mine["discoveries"]) == (10, 3, 4)
    assert (ours["discoveries"], ours["failures"]) == (None, 0)


PARALLEL = """
import multiprocessing, numba, joblib
from concurrent.futures import ProcessPoolExecutor

@numba.njit(cache=True)
def half(x):
    return x / 2

def plain_half(x):
    return half(x)

def pool(y):
    with multiprocessing.Pool(1) as pool:
        return pool.map(plain_half, y)

def spawned(y):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(plain_half, y))

def loky(y):
    print("chatter")
    return joblib.Parallel(2)([joblib.delayed(plain_half)(y)])[0]
"""


def test_a_file_works_as_it_does_in_plain_python(write):
    write("mine.py", PARALLEL)
    study = simstudy.run("p=20", "replicates=1", "estimator=ridge,mine.py:pool,mine.py:spawned,mine.py:loky", jobs=1)
    assert_allclose(study.summary["risk"], study.summary["risk"][0])
    subprocess.run([sys.executable, "-c", "import mine; assert mine.half(3.0) == 1.5"], check=True)
    assert "mine" not in sys.modules


def test_a_notebook_with_a_memoised_helper_and_a_pool():
    notebook = {"__name__": "__main__"}
    exec(
        "import functools, multiprocessing\n@functools.lru_cache\ndef weight(): return 0.5\n"
        "def scale(x): return weight() * x\n"
        "def f(y):\n  with multiprocessing.get_context('fork').Pool(1) as pool: return pool.apply(scale, [y])",
        notebook,
    )
    first, second = simstudy.run("p=20", "replicates=3", "estimator=ridge", estimators={"f": notebook["f"]}).rows
    assert first["risk"] == pytest.approx(second["risk"])


def test_settings_of_one_file_reach_neither_another_nor_the_caller(write):
    write(
        "strict.py",
        "import os, warnings, numpy as np\nnp.seterr(all='raise')\nwarnings.simplefilter('error')\n"
        "os.environ['WEIGHT'] = '0.2'\ndef f(y): return float(os.environ['WEIGHT']) * y",
    )
    write(
        "lax.py",
        "import os, numpy as np\ndef f(y): return y * (float(os.getenv('WEIGHT', 0.5)) + 1 / (np.ones(1) / 0))",
    )
    found = losses(*SMALL, "estimator=strict.py:f,lax.py:f", jobs=1)
    assert_allclose(found, np.r_[ridge_losses(0.2), ridge_losses(0.5)])
    assert "WEIGHT" not in os.environ


def test_a_function_with_no_module_still_compiles():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    assert numba.njit(namespace["double"])(2) == 4


def test_python_behind_a_link_is_not_the_users_code(tmp_path):
    (tmp_path / "opt").symlink_to(Path(random.__file__).parent)
    assert owner(str(tmp_path / "opt" / "random.py")) == "python"
