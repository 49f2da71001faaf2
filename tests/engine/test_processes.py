"""Interruptions, dead workers, a full disk, rival runs and a cluster, with real processes."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import simstudy
from simstudy.engine import dask_cluster
from simstudy.engine.workers import Workers
from simstudy.study import results_of
from tests.helpers import records_of

SLOW = """
import posix, time, helper

def f(y, noise_var):
    time.sleep(float(posix.environ.get(b"PAUSE", 0)))  # Read unseen, so that another pause discards nothing.
    return helper.W * y
"""
STUDY = "p=50", "replicates=1200", "estimator=isotonic_eb,mine.py:f"


def heed_ctrl_c():
    """Tests that a script starts in the background inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def start(write):
    write("mine.py", SLOW)
    write("helper.py", "W = 0.3")
    started = []

    def popen(*words, pause=0.0, **options):
        environment = os.environ | {"PAUSE": str(pause)}
        usual = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True, "preexec_fn": heed_ctrl_c}
        options = usual | options
        started.append(
            subprocess.Popen([sys.executable, "-m", *words], env=environment, start_new_session=True, **options)
        )
        return started[-1]

    yield popen
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def run(start, *words, **options):
    return start("simstudy", "run", *words, "--out", "out", "--jobs", "2", **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def stored():
    return sum(len(pd.read_parquet(path)) for path in Path("out/replicates").glob("part-*"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_finished_as_if_unbroken(study=STUDY):
    expected = simstudy.run(*study, jobs=1).replicates
    pd.testing.assert_frame_equal(simstudy.load("out").replicates, expected, check_exact=True)
    assert stored() == len(expected)


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)]
)
def test_an_interrupted_run_keeps_its_work_and_resumes(start, number, send):
    process = run(start, *STUDY, pause=0.1)
    before = wait_until(lambda: (count := stored()) > 1200 and count)
    workers = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, number)
    errors = process.communicate(timeout=20)[1]
    assert workers
    wait_until(lambda: all(map(has_ended, workers)), 10)
    assert process.returncode in (128 + number, -signal.SIGKILL)
    assert "Traceback" not in errors
    assert before <= stored() < 2400
    assert not Path("out/summary.csv").exists()
    assert simstudy.load("out").summary["replicates"][1] < 1200
    simstudy.run(*STUDY, out="out", jobs=1)
    assert_finished_as_if_unbroken()


def test_ctrl_c_on_threads(start):
    process = run(start, "p=100000", "replicates=1e6")
    wait_until(stored)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 130
    assert simstudy.load("out").summary["replicates"].item() > 0


def test_a_run_outlives_a_dead_worker(start):
    process = run(start, *STUDY, pause=0.008)
    wait_until(lambda: stored() > 1200)
    children = psutil.Process(process.pid).children()
    for child in children:
        child.kill()
    assert "a worker died" in process.communicate(timeout=90)[1]
    assert process.returncode == 0
    assert_finished_as_if_unbroken()


FATAL = """
import ctypes, os, signal, time, simstudy

def fatal(y, how="exit"):
    if y.max() > 6.9:
        {"exit": lambda: os._exit(0), "crash": lambda: ctypes.string_at(0), "hang": lambda: time.sleep(1000),
         "memory": lambda: os.kill(os.getpid(), signal.SIGKILL)}[how]()
    return y

batch = simstudy.batched(lambda y: fatal(y))

def metric(y):
    return fatal(y)[0]

def model(rng):
    return {"theta": [0.0], "y": fatal(4 + 1.2 * rng.standard_normal(1)), "noise_var": 1.0}

def always(y):
    os._exit(7)
"""
SHORT = "p=12", "replicates=60"


@cache
def doomed():
    replicates = [i for i in range(60) if simstudy.replicate(i, *SHORT).y.max() > 6.9]
    assert 1 <= len(replicates) <= 2
    return replicates


def failed(study, row, name="risk"):
    return list(results_of(study).errors(records_of(study)[row], name))


@pytest.mark.parametrize(
    ("how", "cause", "jobs"),
    [("exit", "status 0", 1), ("crash", "SIGSEGV", 2), ("memory", "memory", 2), ("hang", "timeout=1 ", 1)],
)
def test_a_replicate_that_takes_its_process_with_it(cli, write, how, cause, jobs):
    write("mine.py", FATAL)
    write("other.py", "def f(y): return y")
    words = *SHORT, "estimator=mine.py:fatal,other.py:f,mle", f"estimator.how={how}", "timeout=1"
    result = cli("run", *words, "--out", "out", "--jobs", jobs)
    study = simstudy.load("out")
    assert result.code == 1
    assert f"replicate {doomed()[0]}: mine.py:fatal did not return" in result.err
    assert cause in result.err
    assert (failed(study, 0), failed(study, 1), results_of(study).unfinished) == (doomed(), [], False)
    assert study.compare(study.rows[0]["label"], "mle")["difference"].item() == 0


def test_a_death_in_a_batch_a_metric_or_a_model_is_blamed_on_it(write):
    write("mine.py", FATAL)
    assert failed(simstudy.run(*SHORT, "estimator=mine.py:batch"), 0) == doomed()
    study = simstudy.run(*SHORT, "metrics=mine.py:metric")
    assert (failed(study, 0), failed(study, 0, "mine.py:metric")) == ([], doomed())
    study = simstudy.run("model=mine.py:model", "replicates=150", "estimator=mle,ridge")
    assert 0 < len(failed(study, 0)) < 6
    assert failed(study, 0) == failed(study, 1)


def test_an_estimator_that_always_kills_its_worker(write, monkeypatch):
    monkeypatch.setattr("simstudy.engine.crashes._HOPELESS", 2)
    write("mine.py", FATAL)
    assert simstudy.run(*SHORT, "estimator=mine.py:always,mle").summary["failures"].tolist() == [60, 0]


def test_a_hang_is_named_and_holds_up_no_other_estimator(start, write):
    write("mine.py", FATAL)
    write("other.py", "def f(y): print('chatter'); return y")
    words = "run", *SHORT, "estimator=mine.py:fatal,other.py:f", "estimator.how=hang", "--out", "out", "--jobs", "1"
    process = start("simstudy", *words, stdout=subprocess.PIPE)
    wait_until(lambda: Path("out/requests/000001.json").exists() and simstudy.load("out").rows[1]["replicates"] == 60)
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    printed, errors = process.communicate(timeout=20)
    assert f"mine.py:fatal is still in replicate {doomed()[0]}" in errors
    assert "chatter" in errors
    assert not printed
    wait_until(lambda: all(map(has_ended, workers)), 10)


def test_ctrl_c_that_a_function_in_this_process_swallows_is_not_a_value():
    lock = threading.Lock()

    def careless(y):
        try:
            with lock:
                signal.raise_signal(signal.SIGINT)
        except BaseException:
            return 0 * y

    with pytest.raises(KeyboardInterrupt):
        simstudy.run(*SHORT, estimator=careless, out="out")
    assert stored() == 0


def test_a_full_disk(start):
    simstudy.run("p=50", "replicates=100", out="out")
    study = "p=50", "replicates=400000"
    process = run(start, *study, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)))
    errors = process.communicate(timeout=90)[1]
    assert process.returncode == 1
    assert "File too large" in errors
    assert "Traceback" not in errors
    assert stored() >= 100
    simstudy.run(*study, out="out")
    assert_finished_as_if_unbroken(study)


def test_two_runs_into_one_folder(start):
    processes = [run(start, *STUDY, pause=0.002) for _ in range(2)]
    errors = [process.communicate(timeout=90)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert "waiting for another run" in "".join(errors)
    assert_finished_as_if_unbroken()


def test_a_connection_lost_in_dasks_event_loop_logs_no_traceback(caplog):
    from distributed import LocalCluster

    def fetch():
        raise ConnectionResetError

    cluster = LocalCluster(n_workers=1, processes=False, dashboard_address=None)
    with cluster, dask_cluster.connected(cluster.scheduler_address) as client:
        client.loop.add_callback(fetch)
        client.nthreads()  # It waits its turn in the same loop.
    assert "ConnectionResetError" not in caplog.text


def start_cluster(start, folder, workers, pause=0.0):
    quiet = {"cwd": folder, "stderr": subprocess.DEVNULL}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    scheduler = start("dask", "scheduler", *local, "--port", "0", "--scheduler-file", "address.json", **quiet)
    wait_until(lambda: (folder / "address.json").exists() and (folder / "address.json").read_text().endswith("}"))
    address = json.loads((folder / "address.json").read_text())["address"]
    worker = "dask", "worker", address, *local, "--nthreads", "1", "--no-nanny"
    return scheduler, address, [start(*worker, pause=pause, **quiet) for _ in range(workers)]


def error_of_one_task(address, function, argument):
    """It runs in a thread, so that a task that never ends fails the test."""
    errors = []

    def call():
        try:
            with Workers(scheduler=address) as workers:
                workers.call(function, argument)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    thread.join(timeout=60)
    assert errors
    return errors[0]


@pytest.mark.parametrize("step", ["scatter", "_gather"])
def test_a_scheduler_that_goes_while_the_only_task_is_sent_or_fetched(start, tmp_path, monkeypatch, step):
    from distributed import Client

    scheduler, address, _ = start_cluster(start, tmp_path, workers=1)
    take_step = getattr(Client, step)

    def lose_the_scheduler_midway(*args, **options):
        scheduler.send_signal(signal.SIGSTOP)
        threading.Timer(0.5, scheduler.kill).start()
        return take_step(*args, **options)

    monkeypatch.setattr(Client, step, lose_the_scheduler_midway)
    assert "has gone" in str(error_of_one_task(address, len, np.zeros(5000)))


def test_a_connection_that_closes_before_the_client_has_noticed():
    from distributed.comm import CommClosedError

    client = SimpleNamespace(status="running")
    with pytest.raises(ConnectionError, match="has gone"), dask_cluster.plain_errors(client, "tcp://127.0.0.1:8786"):
        raise CommClosedError


def test_a_task_that_kills_each_dask_worker(start, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    _, address, _ = start_cluster(start, tmp_path, workers=1)
    assert "workers keep dying" in str(error_of_one_task(address, os._exit, 1))


def test_a_dask_cluster_that_loses_a_worker(start, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    scheduler, address, workers = start_cluster(start, elsewhere, workers=2, pause=0.008)
    process = start("simstudy", "run", *STUDY, "--out", "out", "--scheduler", address)
    wait_until(lambda: Path("out/requests/000001.json").exists())
    for name in ("mine.py", "helper.py"):  # From here on, no worker could read them.
        Path(name).rename(f"{name}.away")
    assert wait_until(lambda: (count := stored()) > 1200 and count) < 2400
    workers[0].kill()
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    for name in ("mine.py", "helper.py"):
        Path(f"{name}.away").rename(name)
    assert_finished_as_if_unbroken()

    # One worker with one thread is left. It runs the work, and outlives a crash.
    Path("fatal.py").write_text(FATAL)
    Path("where.py").write_text(
        "import os\ndef model(): return {'theta': 0, 'y': float('PAUSE' in os.environ)}\nf = lambda y: y"
    )
    assert failed(simstudy.run(*SHORT, "estimator=fatal.py:fatal", scheduler=address), 0) == doomed()
    assert simstudy.run("model=where.py:model", "estimator=where.py:f", scheduler=address).rows[0]["risk"] == 1

    # The worker's own folder has another file of that name.
    Path("c.txt").write_text("0.5")
    (elsewhere / "c.txt").write_text("1")
    Path("reads.py").write_text("def f(y): return y * float(open('c.txt').read())")
    on_the_cluster = simstudy.run(*SHORT, "estimator=reads.py:f,ridge", scheduler=address)
    assert on_the_cluster.compare("reads.py:f", "ridge")["difference"].item() == pytest.approx(0)

    process = start("simstudy", "run", *STUDY, "replicates=1e5", "--out", "other", "--scheduler", address)
    wait_until(lambda: Path("other/requests/000001.json").exists())
    scheduler.kill()
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "has gone" in errors
    assert "Traceback" not in errors


def test_a_terminal_without_greek():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"isotonic_eb" in subprocess.check_output([sys.executable, "-m", "simstudy", "list"], env=environment)


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "simstudy", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "figures" in result.stdout
    assert "numpy" not in result.stderr
