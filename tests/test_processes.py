"""Interruptions, dead workers, a full disk, rival runs and a cluster, with real processes."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import simstudy

SLOW = """
import os, time, helper

def f(y, noise_var):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return helper.W * y
"""
STUDY = "p=50", "replicates=1200", "estimator=isotonic_eb,mine.py:f"


@pytest.fixture
def start(write):
    write("mine.py", SLOW)
    write("helper.py", "W = 0.3")
    started = []

    def popen(*words, pause=0.0, **options):
        environment = os.environ | {"PAUSE": str(pause)}
        options = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True} | options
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
    next(child for child in children if "popen_loky" in " ".join(child.cmdline())).kill()
    assert "a worker died" in process.communicate(timeout=90)[1]
    assert process.returncode == 0
    assert_finished_as_if_unbroken()


def test_an_estimator_that_always_kills_its_worker(start, write):
    write("mine.py", "import os\ndef f(y, v): os._exit(7)")
    process = run(start, *STUDY)
    errors = process.communicate(timeout=90)[1]
    assert process.returncode == 1
    assert "workers keep dying" in errors
    assert "Traceback" not in errors
    assert stored() == 1200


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


def test_a_dask_cluster_that_loses_a_worker(start, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    quiet = {"cwd": elsewhere, "stderr": subprocess.DEVNULL}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    start("dask", "scheduler", *local, "--port", "0", "--scheduler-file", "address.json", **quiet)
    wait_until(lambda: (elsewhere / "address.json").exists() and (elsewhere / "address.json").read_text().endswith("}"))
    address = json.loads((elsewhere / "address.json").read_text())["address"]
    workers = [
        start("dask", "worker", address, *local, "--nthreads", "1", "--no-nanny", pause=0.008, **quiet)
        for _ in range(2)
    ]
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


def test_a_terminal_without_greek():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"isotonic_eb" in subprocess.check_output([sys.executable, "-m", "simstudy", "list"], env=environment)


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "simstudy", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "figures" in result.stdout
    assert "numpy" not in result.stderr
