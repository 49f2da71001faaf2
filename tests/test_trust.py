"""No stale number, no number that depends on the workers, and no standard error that misleads."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.components import fingerprints
from simstudy.components.sources import Source
from simstudy.results import reliability
from tests.helpers import losses, only_row

SMALL = "p=20", "replicates=40"
# C matters in a few replicates only, none of which a spot check repeats. So the watch itself must notice.
RARELY = "def f(y, noise_var):\n    return y * ({} if 2 < y[0] < 2.45 else 1)"


@cache
def all_draws():
    return [simstudy.replicate(i, *SMALL) for i in range(40)]


def expected(weight):
    draws = all_draws()
    rare = [2 < draw.y[0] < 2.45 for draw in draws]
    assert any(rare)
    assert not any(rare[i] for i in (0, -2, -1))
    return [np.sum((draw.y * (weight if hit else 1) - draw.theta) ** 2) for draw, hit in zip(draws, rare)]


BY_LOCATION = """
import importlib.util
spec = importlib.util.spec_from_file_location("helper", "lib/" + "helper.py")
helper = importlib.util.module_from_spec(spec)
spec.loader.exec_module(helper)
"""
SOURCES_OF_C = {
    "a data file": ("c.txt", "{}", "", "float(open('c' + '.txt').read())"),
    "a file read at import": ("c.txt", "{}", "import numpy\nC = numpy.loadtxt('c' + '.txt')", "C"),
    "a file read by compiled code": (
        "c.csv",
        "c\n{}",
        "import pyarrow.csv",
        "pyarrow.csv.read_csv('c.csv')[0][0].as_py()",
    ),
    "a script": ("c.sh", "echo {}", "import subprocess", "float(subprocess.check_output('sh c' + '.sh', shell=True))"),
    "a script's data": ("c.txt", "{}", "import os", "float(os.popen('sh reader.sh').read())"),
    "a helper loaded by location": ("lib/helper.py", "C = {}", BY_LOCATION, "helper.C"),
    "an installed package": ("site-packages/rival/__init__.py", "C = {}", "import rival", "rival.C"),
    "a global that numba cached": (
        "helper.py",
        "C = {}",
        "import numba\nfrom helper import C\n@numba.njit(cache=True)\ndef c(): return C",
        "c()",
    ),
    "a lookup by string": ("helper.py", "C1 = {}", "from helper import *", "globals()['C' + '1']"),
}


@pytest.mark.parametrize("source", SOURCES_OF_C)
def test_a_change_in_what_a_function_reads_is_never_missed(write, monkeypatch, source):
    name, content, imports, expression = SOURCES_OF_C[source]
    if "site-packages" in name:
        monkeypatch.syspath_prepend(Path("site-packages").resolve())
    write("reader.sh", "cat 'c.txt'")
    write("mine.py", f"{imports}\n{RARELY.format(expression)}")
    series = []
    for weight in (0.5, 0.2, None):
        if weight:
            write(name, content.format(weight))
        study = simstudy.run(*SMALL, "estimator=mine.py:f", out="out", jobs=1)
        assert_allclose(study.values(study.records[0]), expected(weight or 0.2))
        series.append(study.records[0].series)
    assert series[0] != series[1] == series[2]
    assert ["older code" in label for label in simstudy.load("out", everything=True).summary["label"]] == [True, False]


def test_a_change_in_the_environment(write, monkeypatch):
    write("mine.py", "import os\n" + RARELY.format("float(os.environ['WEIGHT'])"))
    for weight in (0.5, 0.2):
        monkeypatch.setenv("WEIGHT", str(weight))
        assert_allclose(losses(*SMALL, "estimator=mine.py:f", out="out", jobs=1), expected(weight))
    monkeypatch.setenv("UNRELATED", "1")
    simstudy.run(*SMALL, "estimator=mine.py:f", out="out", jobs=1)
    assert len(simstudy.load("out", everything=True).rows) == 2


def test_what_no_watch_sees_is_caught_by_repeating_replicates(write):
    write("mine.py", "import os\ndef f(y): return y * os.stat('c' + '.txt').st_size")
    write("c.txt", "x")
    assert_allclose(losses(*SMALL, "estimator=mine.py:f", out="out"), losses(*SMALL, "estimator=mle"))
    write("c.txt", "")
    assert only_row(*SMALL, "estimator=mine.py:f", out="out")["risk"] == 160


def test_a_functions_own_temporary_files_discard_nothing(write):
    write(
        "mine.py",
        """
        import subprocess, tempfile, numpy as np
        def f(y):
            with tempfile.TemporaryDirectory() as folder:
                np.save(f"{folder}/in.npy", y)
                subprocess.run(["cp", f"{folder}/in.npy", f"{folder}/out.npy"])
                return np.load(f"{folder}/out.npy")
        """,
    )
    assert len({only_row(*SMALL, "estimator=mine.py:f", out="out")["series"] for _ in range(2)}) == 1


@pytest.mark.parametrize(
    "source",
    [
        "import numba\n@numba.njit\ndef c(): return C\nc()\n" + RARELY.format("c()"),
        RARELY.format("globals()['C']"),
    ],
)
def test_a_notebooks_hidden_globals(source):
    notebook = {"__name__": "__main__", "C": 0.5}
    exec(source, notebook)
    for notebook["C"] in (0.5, 0.2):
        assert_allclose(losses(*SMALL, estimator=notebook["f"], out="out", jobs=1), expected(notebook["C"]))


def test_a_function_in_memory_is_recognised_by_another_process(write):
    write(
        "script.py",
        """
        import simstudy
        from scipy.stats import norm
        NAMES = {"a", "b", "c", "d"}
        def f(y): return y * norm.cdf(len(NAMES)) * ("a" in {"a", "e", "f"})
        print(simstudy.run(p=20, replicates=3, estimator=f).records[0].series)
        """,
    )
    assert len({subprocess.check_output([sys.executable, "script.py"]) for _ in range(2)}) == 1


def test_a_metric_whose_target_changes(write):
    for target in ("coverage", "posterior_trace", "coverage"):
        write("conf/metric/mine.yaml", f"_target_: simstudy.metrics.{target}")
        row = only_row(*SMALL, f"metrics=mine,{target}", config_dir="conf", out="out")
        assert row["mine"] == row[target]


def test_a_failure_whose_cause_has_gone_is_not_replayed(write):
    write(
        "mine.py",
        "import os\ndef f(y):\n    if y[0] > 5 and os.stat('full' + 'ness').st_size: raise MemoryError\n    return y",
    )
    write("fullness", "x")
    request = *SMALL, "estimator=mine.py:f", "metrics=effective_df"
    assert only_row(*request, out="out")["failures"] > 0
    write("fullness", "")
    assert only_row(*request, out="out")["failures"] == simstudy.load("out").rows[0]["failures"] == 0
    table = pd.read_parquet("out/replicates")
    assert (len(table), table["error"].count()) == (80, 0)


def test_every_global_generator_gives_the_same_draws_on_any_workers():
    notebook = {"__name__": "__main__"}
    exec(
        "import numba, random, numpy as np\nfrom numpy.random import normal\nfrom random import gauss\n"
        "from scipy.stats import norm\nfrozen = norm(0, 1)\n"
        "jitted = numba.njit(lambda: np.random.rand() + random.random())\n"
        "functions = {'scipy': lambda y: 0 * y + norm.rvs(), 'frozen': lambda y: 0 * y + frozen.rvs(),"
        " 'numpy': lambda y: 0 * y + normal(), 'python': lambda y: 0 * y + gauss(0, 1),"
        " 'numba': lambda y: 0 * y + jitted()}",
        notebook,
    )
    one, two = (simstudy.run("p=20", "replicates=200", estimators=notebook["functions"], jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.replicates["loss"], two.replicates["loss"])
    assert one.replicates["loss"].is_unique
    assert one.summary["repeatable"].all()


UNREPEATABLE = {
    "state": "seen = []\ndef f(y):\n    seen.append(y)\n    return np.mean(seen, axis=0)",
    "its first call": "first = []\ndef f(y):\n    first[:] = first or [y]\n    return (y + first[0]) / 2",
    "a generator of the module": "rng = np.random.default_rng(0)\n" + RARELY.format("rng.random()"),
    "an unseeded generator": RARELY.format("np.random.default_rng().random()"),
    "a draw at import": "W = np.random.default_rng().random()\ndef f(y): return W * y",
}


@pytest.mark.parametrize("kind", UNREPEATABLE)
def test_a_function_that_cannot_be_repeated_says_so_everywhere(cli, write, kind):
    write("mine.py", f"import numpy as np\n{UNREPEATABLE[kind]}")
    write("sound.py", "import numpy as np\ndef f(y): return y * np.random.RandomState(1).rand()")
    result = cli("run", *SMALL, "estimator=mine.py:f,sound.py:f,mle", "--out", "out", "--jobs", 1)
    table = pd.read_csv("out/summary.csv")
    assert (result.code, table["repeatable"].tolist()) == (0, [False, True, True])
    assert "not repeatable" in result.out
    assert "parameter named rng" in table["caveat"][0]
    assert "parameter named rng" in simstudy.load("out").table().to_html()


def test_a_moved_project_keeps_its_results(write, monkeypatch):
    write("old/mine.py", "def f(y): return y * float(open('c.txt').read())")
    write("old/c.txt", "0.5")
    monkeypatch.chdir("old")
    before = only_row(*SMALL, "estimator=mine.py:f", out="out")
    monkeypatch.chdir(shutil.copytree(".", "../new"))
    assert only_row(*SMALL, "estimator=mine.py:f", out="out") == before


def misleading(rows, risk):
    return np.mean([row["se_usable"] and abs(row["risk"] - risk) > 3 * row["risk_se"] for row in rows])


def test_heavy_tails_and_rare_events_claim_no_usable_error():
    request = "p=20", "estimator=mle", "noise=student_t", "noise.df=2.5", "precision=0.05", "max_replicates=2000"
    rows = simstudy.run(*request, "seed=range(100)").rows
    assert misleading(rows, 20) < 0.05
    assert not any(row["precision_met"] and not row["se_usable"] for row in rows)
    request = "p=1", "signal.s=1", "signal.shape=zero", "estimator=hard_threshold", "estimator.threshold=3.3"
    assert misleading(simstudy.run(*request, "seed=range(300)", "replicates=1000,10000").rows, 0.0123) < 0.05


def test_ordinary_settings_are_seldom_flagged():
    request = (
        "p=20",
        "estimator=mle,isotonic_eb,james_stein,soft_threshold",
        "noise=gaussian,laplace",
        "replicates=100,1000",
    )
    assert 1 - simstudy.run(*request, "seed=range(40)").summary["se_usable"].mean() < 0.02


@pytest.mark.parametrize("shape", [0.1, 0.5, 1.0])
def test_the_tail_shape_of_a_pareto_law(shape):
    values = np.random.default_rng(0).pareto(1 / shape, 200_000)
    assert reliability.tail_shape(values) == pytest.approx(shape, abs=0.15)
    assert reliability.doubt(values) == reliability.doubt(-values)
    assert reliability.doubt(values) == {0.1: None, 1.0: reliability.HEAVY_TAILS}.get(shape, reliability.doubt(values))


@pytest.mark.parametrize(("body", "reaches"), [("simstudy.Estimate(y)", False), ("simstudy.shrink(y, 1).mean", True)])
def test_a_function_named_like_one_of_ours_does_not_depend_on_it(monkeypatch, body, reaches):
    sources = {"mine": Source("mine.py", f"import simstudy\ndef shrink(y): return {body}".encode())}
    before = fingerprints.reach(sources, ["mine"], ["shrink"]).fingerprint
    ours = fingerprints._OURS["simstudy.shrinking"]
    monkeypatch.setitem(fingerprints._OURS, "simstudy.shrinking", ours._replace(text=ours.text + b"\nprint()"))
    assert (fingerprints.reach(sources, ["mine"], ["shrink"]).fingerprint != before) == reaches
