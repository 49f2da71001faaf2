import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import simstudy
from simstudy.config.yaml_files import CONF
from simstudy.engine.tuning import FOLDS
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
        "$p$ = 20 or 40",
        "$s$ = 2 or 5",
        "Gaussian",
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
        "seed 7",
    ]
    assert sorted(facts, key=text.index) == facts
    assert "factor" not in text


def test_it_says_what_is_tied_and_tuned_and_omits_what_plays_no_part():
    tuned = "estimator=soft_threshold", "estimator.threshold=1,2", "tune=threshold", "tune_by=thinning"
    study = simstudy.run(*tuned, "p=20,40", "noise.n=${p}", "signal.amplitude=3", "replicates=5", jobs=1)
    text = paragraph(study)
    assert "$n$ = $p$. The 2 settings were all the combinations" in text
    assert "data thinning chose its threshold (1 or 2)" in text
    assert ("largest entry was 3." in text, "$R$" in text) == (True, False)
    assert study.table().layout.rows[0].label == "Soft threshold (threshold by thinning)"


def test_a_key_that_follows_p_and_a_design_with_gaps():
    signal = {"signal": "ordered_sparse", "signal.shape": "flat", "noise": "gaussian"}
    cells = [signal | {"p": p, "signal.s": s} for p, s in [(20, 4), (60, 8), (60, 4)]]
    assert "it was 4 at $p$ = 20 and 8 at $p$ = 60" in paragraph(made_up(["a"], {"cell": cells[:2]}))
    assert "some of the combinations" in paragraph(made_up(["a"], {"cell": cells}))


def test_methods_that_ran_in_some_settings_only():
    study = made_up(
        ["a", "b"], {"p": [1, 2, 3]}, lambda m, at, rng: None if (m, at["p"]) == ("b", 1) else rng.random(9)
    )
    assert "Not every method ran in all 3 settings: we ran b in 2 of them." in paragraph(study)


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
        entries = yaml.safe_load(text)[group]
        assert {path.stem for path in (CONF / group).glob("*.yaml")} == set(entries)
        for name, entry in entries.items():  # No key of a built-in goes unmentioned.
            keys = {key for key in yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes()) if key[0] != "_"}
            assert keys - {"sigma", "n"} == set(re.findall(r"<(\w+)>", str(entry))) - {"p"}
    assert f"{FOLDS}-fold" in text
    assert [formula for formula in re.findall(r"\$(.+?)\$", text) if not maths.plain(formula)] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_it_compiles():
    request = "signal=sobolev,xu", "noise=student_t,spectral", "p=20", "replicates=5", "keep=[1]", "metrics=coverage"
    text = paragraph(simstudy.run(*request, "estimator=mle", jobs=1), "methods.tex")
    Path("a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}", "utf-8")
    assert subprocess.run(["pdflatex", "-interaction=nonstopmode", "a"], capture_output=True).returncode == 0
