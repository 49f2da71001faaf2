import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
# Stands for an interpreter: it answers the Makefile's questions, and its environments hold a copy of it.
INTERPRETER = """#!/bin/sh
case "$*" in
    *version_info*) exit {unsupported} ;;
    -c* | --version) echo Python {version} ;;
    *venv*) case "$*" in *--clear*) rm -rf .venv ;; esac; mkdir -p .venv/bin; cp "$0" .venv/bin/python ;;
    *install*) echo {version} >> installs ;;
esac
"""


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_follows_the_chosen_python(write):
    for version in ("3.9", "3.11", "3.12"):
        write(version, INTERPRETER.format(version=version, unsupported=int(version == "3.9"))).chmod(0o755)
    write("pyproject.toml", "")

    def make(*words):
        command = ["make", "-f", ROOT / "Makefile", *words]
        return subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})

    refused = make("PYTHON=./3.9")
    assert refused.returncode and "needs Python 3.11 to 3.14, and ./3.9 gives: Python 3.9" in refused.stderr
    assert not Path(".venv").exists()
    for words in (["PYTHON=./3.11"], ["PYTHON=./3.11"], ["PYTHON=./3.12"], []):
        assert make(*words).returncode == 0
    assert Path("installs").read_text().split() == ["3.11", "3.12"]


@pytest.mark.parametrize(
    ("system", "machine", "newest"),
    [("darwin", "x86_64", "0.62.1"), ("darwin", "arm64", "0.63"), ("linux", "x86_64", "0.63")],
)
def test_intel_macs_get_a_numba_that_has_wheels(system, machine, newest):
    versions = ["0.62.1", "0.63"]
    for each in map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    ):
        if each.name == "numba" and (
            not each.marker or each.marker.evaluate({"sys_platform": system, "platform_machine": machine})
        ):
            versions = list(each.specifier.filter(versions))
    assert versions[-1] == newest
