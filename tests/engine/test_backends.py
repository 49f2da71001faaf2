"""The user's `parallel_config` decides where tasks run, and no backend changes a number."""

import os
import threading
from pathlib import Path

import joblib
import pandas as pd
import pytest
from joblib.parallel import ThreadingBackend

import simstudy
from simstudy.engine import attempts

STUDY = "p=40,3000", "replicates=200", "estimator=isotonic_eb,cloned_eb,mine.py:f"
MINE = """
import os

def f(y, rng):
    if 7.0 < y[0] + y[1] < 7.02:
        os._exit(3)
    return float(os.environ["WEIGHT"]) * y * rng.random()
"""


class Counting(ThreadingBackend):
    sizes = []  # noqa: RUF012

    def configure(self, n_jobs=1, parallel=None, **options):
        self.sizes.append(n_jobs)
        return super().configure(n_jobs, parallel, **options)


class OnlyLists(ThreadingBackend):
    supports_retrieve_callback = False


@pytest.fixture
def expected(write, monkeypatch):
    write("mine.py", MINE)
    monkeypatch.setenv("WEIGHT", "0.5")
    study = simstudy.run(*STUDY, jobs=1)
    assert 0 < study.summary["failures"].sum() < 4
    return study.replicates


def test_the_same_bits_and_the_same_crash_on_each_backend(expected):
    for backend in ("loky", "threading", OnlyLists(nesting_level=0)):
        with joblib.parallel_config(backend=backend, n_jobs=2):
            pd.testing.assert_frame_equal(simstudy.run(*STUDY).replicates, expected, check_exact=True)


def test_the_users_configuration_is_followed(monkeypatch):
    joblib.register_parallel_backend("counting", Counting)
    request = "p=100000", "replicates=100"
    with joblib.parallel_config(backend="counting", n_jobs=3):
        simstudy.run(*request)
        simstudy.run(*request, jobs=2)
    assert Counting.sizes == [3, 2]

    threads, run_task = set(), attempts.run_task
    monkeypatch.setattr(attempts, "run_task", lambda *task: threads.add(threading.get_ident()) or run_task(*task))
    with joblib.parallel_config(n_jobs=1):
        simstudy.run(*request)
    assert threads == {threading.get_ident()}


def test_a_cluster_that_reads_another_file_stops_the_run(write, monkeypatch):
    """The workers are threads here, made to work in a folder of their own as on another machine."""
    write("mine.py", "def f(y): return y * float(open('c.txt').read())")
    write("c.txt", "0.5")
    write("elsewhere/c.txt", "0.5")
    here = attempts.Surroundings.here()
    elsewhere = here._replace(folder=Path("elsewhere").resolve(), variables=here.variables | {"MACHINE": "other"})
    monkeypatch.setattr("simstudy.engine.workers.Workers.are_local", False)
    monkeypatch.setattr(attempts, "_surroundings_on_a_cluster", lambda folder: elsewhere)
    request = "p=10", "replicates=5", "estimator=mine.py:f"
    assert not simstudy.run(*request, out="out").summary["failures"].any()
    write("c.txt", "0.25")
    with pytest.raises(simstudy.InputError, match=r"file c\.txt is not the same on a worker"):
        simstudy.run(*request, out="out")
    os.unlink("elsewhere/c.txt")  # noqa: PTH108
    with pytest.raises(simstudy.InputError, match=r"file c\.txt is not the same on a worker"):
        simstudy.run(*request)


@pytest.mark.parametrize("shares_memory", [True, False])
def test_a_slow_call_is_no_failure(write, monkeypatch, shares_memory):
    write("mine.py", "import time\ndef f(y):\n    time.sleep(0.4)\n    return y")
    monkeypatch.setattr("simstudy.engine.rounds._PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("simstudy.engine.workers.Workers.are_threads", shares_memory)
    study = simstudy.run("p=10", "replicates=3", "estimator=mine.py:f,mle", jobs=1)
    assert study.compare("mine.py:f", "mle")[["replicates", "difference"]].to_numpy().tolist() == [[3, 0]]


def test_a_call_that_stalls_in_one_of_several_cells_loses_no_replicate(write, monkeypatch):
    write("mine.py", "import time\ndef f(y, k=0):\n    time.sleep(0.6 if k in (2, 5) else 0)\n    return y")
    monkeypatch.setattr("simstudy.engine.rounds._PATIENCE_SECONDS", 0.1)
    request = "p=20", "signal.s=range(1,9)", "estimator=mine.py:f", "estimator.k=${signal.s}", "replicates=2"
    table = simstudy.run(*request, jobs=1).summary
    assert table["replicates"].tolist() == [2] * 8
    assert table["risk"].to_numpy() == pytest.approx(
        simstudy.run("p=20", "estimator=mle", "replicates=2").rows[0]["risk"]
    )


def test_a_precision_stops_at_the_limit_on_values(monkeypatch):
    monkeypatch.setattr("simstudy.engine.runner.MAX_VALUES", 500)
    with pytest.warns(simstudy.notices.StandardErrorWarning, match="stopped short"):
        (row,) = simstudy.run("p=10", "replicates=100", "precision=0.001").rows
    assert (row["replicates"], row["precision_met"]) == (400, False)


def test_controls_count_toward_the_limit_from_the_start():
    with pytest.raises(simstudy.InputError, match="the limit is 200,000,000"):
        simstudy.run("replicates=1e7", "controls=true", "precision=0.1")
