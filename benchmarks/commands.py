"""Whole processes: start-up, sweeps, memory, and each command cold and warm."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import peak_megabytes, row, seconds, side_by_side

EMPTY_HYDRA_APP = """
import hydra

@hydra.main(version_base="1.3")
def main(config):
    pass

main()
"""
FIT_SCRIPT = """
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import BayesianRidge

X = pd.read_csv("data.csv")
y = X.pop("y")
mean, sd = BayesianRidge().fit(X, y).predict(X, return_std=True)
pd.DataFrame({"fitted": mean, "lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd}).to_csv("fitted.csv")
figure = Figure()
figure.subplots().plot(mean, y, ".")
figure.savefig("fit.png")
"""


def process(*words, fresh=True, cold=False):
    """`fresh` starts from no results, and `cold` from no compiled kernels."""

    def go():
        if fresh:
            shutil.rmtree("results", ignore_errors=True)
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cold else {})
            subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)

    return go


def command(line, **options):
    return process("-m", "simstudy", *line.split(), **options)


def once(function):
    """The time and the peak memory of one run."""
    taken = []
    peak = peak_megabytes(lambda: taken.append(seconds(function)), own=False)
    return taken[0], peak


def alone(line, case, target=None, most_megabytes=None, **options):
    time_taken, peak = once(command(line, **options))
    return row(f"`{line.split()[0]}`", case, time_taken, target=target, peak=peak, most_megabytes=most_megabytes)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield from start_up()
        yield from sweeps()
        yield from other_commands()


def start_up():
    imports, show_help, tiny = (
        process("-c", "import numba, pandas, hydra"),
        command("--help"),
        command("run p=20 replicates=10"),
    )
    import_time, help_time, tiny_time = side_by_side(imports, show_help, tiny, rounds=5)
    yield row("`--help`", "", help_time, "imports", import_time, 3, once(show_help)[1])
    yield row("`run`", "tiny, warm", tiny_time, "imports", import_time, 0.5, once(tiny)[1])
    yield alone("run p=20 replicates=10", "tiny, cold", 10, cold=True)
    yield alone("run estimator=glob(*) replicates=10", "every estimator, cold", cold=True)
    yield alone("list", "")


def sweeps():
    Path("app.py").write_text(EMPTY_HYDRA_APP)
    multirun = seconds(process("app.py", "--multirun", "+i=range(1000)"))
    thousand = "run p=range(20,120) signal.R=range(1,11) replicates=100"
    time_taken, peak = once(command(thousand))
    yield row("`run`", "1,000 small cells", time_taken, "Hydra's multirun", multirun, 50, peak)
    stored, tiny = side_by_side(
        command(thousand, fresh=False), command("run p=20 replicates=10 --out tiny", fresh=False)
    )
    yield row(
        "`run`", "the same, all stored", stored, "tiny stored run", tiny, peak=once(command(thousand, fresh=False))[1]
    )
    yield alone("report results/default", "1,000 cells", fresh=False)
    larger, peak = once(command("run p=range(20,120) signal.R=range(1,101) replicates=100"))
    yield row("`run`", "10,000 small cells", larger, "1,000 cells", time_taken, 0.1, peak)
    yield alone("report results/default", "10,000 cells", fresh=False)
    yield alone("run p=32 replicates=1e7", "10⁷ replicates, p = 32", most_megabytes=1000)
    yield alone("run p=32 replicates=1e7", "the same, all stored", most_megabytes=1000, fresh=False)
    for count in (10, 100):
        yield alone(f"run p=1e7 replicates={count}", f"p = 10⁷, {count} replicates", most_megabytes=1500)
    yield alone("run p=1e7 replicates=10 signal=xu noise.n=1e14", "p = 10⁷, `xu`", most_megabytes=1500)


def other_commands():
    yield alone("figures", "cold", cold=True)
    command("figures")()
    yield alone("figures", "warm", 15)
    yield alone("run experiment=theorem7", "`experiment=theorem7`")
    yield alone("report results/theorem7", "`theorem7`", fresh=False)
    yield alone("check --quick", "`--quick`, cold", cold=True)
    yield alone("check", "full", 300, 1500)
    yield alone("check", "full, all stored", fresh=False)
    rng = np.random.default_rng(0)
    for n, p in ((200, 1), (100_000, 1), (10**6, 1), (10_000, 100), (100_000, 100)):
        X = rng.standard_normal((n, p)).round(5)
        pd.DataFrame(X).assign(y=np.sin(X[:, 0]) + rng.standard_normal(n)).to_csv("data.csv", index=False)
        time_taken, peak = once(command("fit data.csv --y y"))
        script = ("pandas script", seconds(process("-c", FIT_SCRIPT))) if p > 1 else (None, None)
        yield row("`fit`", f"CSV, {n:,} × {p}", time_taken, *script, peak=peak)
