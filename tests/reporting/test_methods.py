import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import simstudy
from simstudy.config.yaml_files import CONF
from simstudy.reporting import maths, methods
from simstudy.study import results_of
from tests.made_up import made_up


def paragraph(study, name="methods.md"):
    return methods.methods_files(results_of(study))[name].decode()


def test_the_paragraph_has_the_facts_of_the_study_in_order():
    def fragile(y, noise_var):
        return y if y[0] < 5 else 1 / 0

    request = "signal.s=2,5", "p=20,40", "metrics=power", "replicates=60", "seed=7"
    study = simstudy.run(*request, estimator=["oracle", fragile], labels={"fragile": "Ours"}, jobs=1)
    summary, text = study.summary, paragraph(study)
    facts = [
        "$s$ = 2 or 5",
        "Gaussian",
        "$p$ = 20 or 40",
        "4 settings were all the combinations",
        "estimand",
        "Linear oracle and Ours",
        r"gave $\theta$ to Linear oracle",
        "squared error",
        "the power",
        "60 replicates",
        f"{float(f'{summary.risk_se.max():.2g}'):g} for the risk",
        f"{summary.failures.sum()} of 240 for Ours",
        f"NumPy {np.__version__}",
        "seed = 7",
    ]
    assert sorted(facts, key=text.index) == facts
    assert "ratio" not in text


def test_it_says_what_is_tied_and_tuned_and_omits_what_plays_no_part():
    tuned = "estimator=soft_threshold", "estimator.threshold=1,2", "tune=threshold", "tune_by=thinning"
    study = simstudy.run(*tuned, "p=20,40", "noise.n=${p}", "signal.amplitude=3", "replicates=5", jobs=1)
    text = paragraph(study)
    assert "some of the combinations" in text
    assert "chose among threshold = 1 or 2 by data thinning" in text
    assert (r"$\theta_1$ = 3" in text, "16" in text.partition("We compared")[0][:300]) == (True, False)
    assert study.table().layout.rows[0].label == "Soft threshold (threshold by thinning)"


def test_it_names_no_folder_and_runs_no_text():
    cell = {
        "model": "regression",
        "model.design": "/home/ann/x.csv",
        "signal": r"C:\ann\mine.py:f",
        "noise": "gaussian",
    }
    study = made_up(["/home/ann/a.py:f", "/home/ann/b.py:f", r"$\input{x}$<b>"], {"cell": [cell]})
    for name in ("methods.md", "methods.tex"):
        assert "ann" not in paragraph(study, name)
        assert "x.csv" in paragraph(study, name)
    assert r"\input" not in paragraph(study, "methods.tex")


def test_every_built_in_has_a_phrase_whose_maths_is_plain():
    text = Path(methods.__file__).with_suffix(".yaml").read_text("utf-8")
    for group in ("model", "signal", "noise", "loss"):
        assert {path.stem for path in (CONF / group).glob("*.yaml")} == set(yaml.safe_load(text)[group])
    assert [formula for formula in re.findall(r"\$(.+?)\$", text) if not maths.plain(formula)] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_it_compiles():
    request = "signal=sobolev,xu", "noise=student_t,spectral", "p=20", "replicates=5", "keep=[1]", "metrics=coverage"
    text = paragraph(simstudy.run(*request, "estimator=mle", jobs=1), "methods.tex")
    Path("a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}", "utf-8")
    assert subprocess.run(["pdflatex", "-interaction=nonstopmode", "a"], capture_output=True).returncode == 0
