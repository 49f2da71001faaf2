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
from simstudy.caching import fingerprints
from simstudy.caching.sources import Source
from simstudy.results import reliability
from tests.helpers import losses, only_row, values_by_row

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
    "a file that compiled code finds by a computed name": (
        "c.csv",
        "c\n{}",
        "import pyarrow.csv, os",
        "pyarrow.csv.read_csv(os.path.join('.', 'c' + '.csv'))[0][0].as_py()",
    ),
    "the branch that runs on import": (
        "helper.py",
        "if __name__ == '__main__': pass\nelse: C = {}",
        "import helper",
        "helper.C",
    ),
    "a folder of tables": (
        "table/c.csv",
        "c\n{}",
        "import pyarrow.dataset as ds",
        "ds.dataset('table', format='csv').head(1)[0][0].as_py()",
    ),
    "a module of a child": (
        "helper.py",
        "print({})",
        "import os, sys",
        "float(os.popen(sys.executable + ' -S -m helper').read())",
    ),
    "settings that it saves again": (
        "c.txt",
        "{}",
        "C = open('c.txt').read()\nopen('c.txt', 'r+').write(C)",
        "float(C)",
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
        assert_allclose(values_by_row(study)[0], expected(weight or 0.2))
        series.append(study.rows[0]["series"])
    assert series[0] != series[1] == series[2]
    assert ["older code" in label for label in simstudy.load("out", everything=True).summary["label"]] == [True, False]


@pytest.mark.parametrize("absent", ["0.5", "np.savetxt(name, [0.5]) or 0.5"])
def test_a_file_that_appears_or_replaces_the_functions_own(write, absent):
    body = f"import os, numpy as np\ndef c(name): return np.loadtxt(name) if os.path.exists(name) else {absent}\n"
    write("mine.py", body + RARELY.format("c('c' + '.txt')"))
    assert len({only_row(*SMALL, "estimator=mine.py:f", out="out", jobs=1)["series"] for _ in range(2)}) == 1
    write("c.txt", "0.2")
    assert_allclose(losses(*SMALL, "estimator=mine.py:f", out="out", jobs=1), expected(0.2))


@pytest.mark.parametrize("reading", ["os.environ['WEIGHT']", "os.popen('sh reader.sh').read()"])
def test_a_change_in_the_environment(write, monkeypatch, reading):
    write("reader.sh", "echo $WEIGHT")
    write("mine.py", "import os\n" + RARELY.format(f"float({reading})"))
    for weight in (0.5, 0.2):
        monkeypatch.setenv("WEIGHT", str(weight))
        assert_allclose(losses(*SMALL, "estimator=mine.py:f", out="out", jobs=1), expected(weight))
    monkeypatch.setenv("UNRELATED", "1")
    simstudy.run(*SMALL, "estimator=mine.py:f", out="out", jobs=1)
    assert len(simstudy.load("out", everything=True).rows) == 2


def test_what_no_watch_sees_is_caught_by_repeating_replicates(write):
    write("mine.py", "import os\ndef f(y): return y * os.lstat('c' + '.txt').st_size")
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
        print(simstudy.run(p=20, replicates=3, estimator=f).rows[0]["series"])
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
        "import os\ndef f(y):\n    if y[0] > 5 and os.lstat('full' + 'ness').st_size: raise MemoryError\n    return y",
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


@pytest.mark.parametrize(("shape", "doubt"), [(0.1, None), (0.3, None), (0.75, "heavy"), (1.0, "heavy")])
def test_the_tail_shape_of_a_pareto_law(shape, doubt):
    values = np.random.default_rng(0).pareto(1 / shape, 200_000)
    assert reliability.tail_shape(values) == pytest.approx(shape, abs=0.15)
    assert reliability.doubt(values) == reliability.doubt(-values)
    assert reliability.doubt(values) == (doubt and reliability.HEAVY_TAILS)


@pytest.mark.parametrize(("body", "reaches"), [("simstudy.Estimate(y)", False), ("simstudy.shrink(y, 1).mean", True)])
def test_a_function_named_like_one_of_ours_does_not_depend_on_it(monkeypatch, body, reaches):
    sources = {"mine": Source("mine.py", f"import simstudy\ndef shrink(y): return {body}".encode())}
    before = fingerprints.reach(sources, ["mine"], ["shrink"]).fingerprint
    ours = fingerprints._OURS["simstudy.data.shrink.analysis"]
    monkeypatch.setitem(
        fingerprints._OURS, "simstudy.data.shrink.analysis", ours._replace(text=ours.text + b"\nprint()")
    )
    assert (fingerprints.reach(sources, ["mine"], ["shrink"]).fingerprint != before) == reaches


@pytest.mark.parametrize("sweep", ["noise.sigma=1,3", "estimator.a=2,0.5"])
def test_state_that_one_row_leaves_for_the_next(write, sweep):
    write("mine.py", "cuts = {}\ndef f(y, noise_var, a=2): return y * (y * y > cuts.setdefault(len(y), a * noise_var))")
    assert not simstudy.run(*SMALL, "estimator=mine.py:f", sweep, jobs=1).summary["repeatable"].any()


@pytest.mark.parametrize(
    ("line", "matters"),
    [
        ("import math", False),
        ("from scipy import stats\nGRID = np.linspace(0, 1, 5)", False),
        ("import numba\n@numba.njit\ndef g(y): return y", False),
        ("np.seterr(all='raise')", True),
        ("from numpy import *", True),
        ("import patches", True),
    ],
)
def test_a_line_that_the_function_never_mentions(line, matters):
    texts = (f"import numpy as np\n{more}\ndef f(y): return np.abs(y)".encode() for more in ("", line))
    before, after = (fingerprints.reach({"mine": Source("mine.py", text)}, ["mine"], ["f"]) for text in texts)
    assert (before.fingerprint != after.fingerprint) == matters


def test_words_for_false_and_none_are_not_passed_as_text(write):
    write("mine.py", "def f(y, on=True, shift=None): return y * bool(on) + (shift or 0)")
    summary = simstudy.run(*SMALL, "estimator=mine.py:f", "estimator.on=no,off,false", "estimator.shift=None").summary
    assert summary["risk"].tolist() == [160]


def test_a_variance_is_not_passed_for_a_standard_deviation():
    with pytest.raises(simstudy.InputError, match=r"needs sigma.*noise_var"):
        simstudy.run(*SMALL, estimator=lambda y, sigma: y * (abs(y) > 2 * sigma))


def test_a_users_heavy_noise_and_a_handful_of_replicates_claim_no_usable_error():
    request = "p=10", "estimator=mle", "seed=range(20)"
    heavy = simstudy.run(*request, "replicates=100", noise=lambda p, rng: rng.standard_t(3, p) / 3**0.5, jobs=1)
    assert not heavy.summary["se_usable"].any()
    assert not simstudy.run(*request, "replicates=3").summary["se_usable"].any()


def test_an_older_study_does_not_report_into_a_newer_folder():
    older = simstudy.run(*SMALL, out="out")
    older.report("out")
    Path("out/table.tex").write_text("edited")
    with pytest.warns(simstudy.notices.OutputWarning, match=r"table\.tex"):
        simstudy.run(*SMALL, "seed=1", out="out")
    with pytest.raises(simstudy.InputError, match="holds another run"):
        older.report("out")


def test_a_data_file_that_is_edited_during_the_run(write):
    write("c.txt", "0.5")
    edit = f"if y[0] == {float(all_draws()[10].y[0])!r}: __import__('ctypes').CDLL(None).rename(b'new', b'c.txt')"
    write("new", "0.2")
    write(
        "mine.py", "import os\n" + RARELY.format("float(open('c.txt').read())").replace("return", f"{edit}\n    return")
    )
    assert not only_row(*SMALL, "estimator=mine.py:f", jobs=1)["repeatable"]


@pytest.mark.parametrize(
    "line",
    [
        "subprocess.run('echo x >> solver.log', shell=True, env={**os.environ})",
        "joblib.Memory('cache', verbose=0).cache(np.linspace)(0, 1, len(y))",
    ],
)
def test_logs_and_caches_neither_mark_nor_discard_a_row(write, line):
    write("mine.py", f"import os, subprocess, joblib, numpy as np\ndef f(y):\n    {line}\n    return y")
    rows = [only_row(*SMALL, "estimator=mine.py:f", out="out", jobs=1) for _ in range(2)]
    assert rows[0] == rows[1]
    assert rows[0]["repeatable"]
