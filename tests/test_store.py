import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from simstudy.config.settings import CONF, EXPERIMENTS

COUNTING = """
def f(y, noise_var, weight=0.5):
    with open("calls", "a") as file:
        file.write(".")
    return weight * y
"""


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary, second.summary, check_exact=True)
    pd.testing.assert_frame_equal(first.replicates, second.replicates, check_exact=True)


def test_a_rerun_computes_only_what_is_missing(write):
    write("mine.py", COUNTING)

    def calls(*overrides):
        Path("calls").write_text("")
        simstudy.run("estimator=mine.py:f", "p=20", "replicates=100", *overrides, out="out", jobs=1)
        return Path("calls").stat().st_size

    assert calls() == 100
    assert calls() == 0
    assert calls("replicates=250") == 150
    assert calls("replicates=10") == 0
    assert calls("replicates=250", "p=2e1", "estimator.weight=0.5", "noise.sigma=1.0") == 0
    assert calls("p=20,30") == 100
    assert calls("estimator=mle,mine.py:f", "estimator.weight=0.5,0.1") == 100
    write("unrelated.py", "")
    assert calls() == 0
    write("mine.py", f"{COUNTING}# edited")
    assert calls() == 100


@pytest.mark.parametrize(
    "cell",
    ["p=150 estimator=glob(*)", "signal=deaton estimator=glob(*)", "p=1e8 tail=pooled metrics=posterior_distance"],
)
def test_growing_equals_a_fresh_run_bit_for_bit(cell):
    simstudy.run(*cell.split(), "replicates=1000", out="out")
    fresh = simstudy.run(*cell.split(), "replicates=2000")
    assert_same(simstudy.run(*cell.split(), "replicates=2000", out="out"), fresh)
    assert_same(simstudy.load("out"), fresh)


def test_load_shows_the_latest_request_or_everything():
    simstudy.run("p=20,30", "replicates=50", "metrics=coverage", out="out")
    simstudy.run("p=20", "replicates=10", out="out")
    assert simstudy.load("out").summary[["p", "replicates"]].to_numpy().tolist() == [[20, 10]]
    assert_same(simstudy.load("out", everything=True), simstudy.run("p=20,30", "replicates=50", "metrics=coverage"))


def test_everything_includes_a_metric_on_fewer_replicates():
    short = simstudy.run("p=20", "replicates=10", "metrics=coverage", out="out")
    simstudy.run("p=20", "replicates=50", out="out")
    summary = simstudy.load("out", everything=True).summary
    assert list(summary["label"]) == ["isotonic_eb", "isotonic_eb (10 replicates)"]
    assert summary["coverage"][1] == short.summary["coverage"][0]


def test_a_metric_can_be_added_later():
    simstudy.run("p=20", "replicates=50", out="out")
    assert_same(
        simstudy.run("p=20", "replicates=80", "metrics=coverage", out="out"),
        simstudy.run("p=20", "replicates=80", "metrics=coverage"),
    )
    assert pd.read_parquet("out/replicates")["metric"].value_counts().to_dict() == {"loss": 80, "coverage": 80}


def test_pandas_reads_the_store_which_stays_in_few_files():
    for replicates in range(10, 210, 10):
        simstudy.run("p=20,30", f"replicates={replicates}", out="out")
    assert len(list(Path("out/replicates").iterdir())) <= 8
    table, summary = pd.read_parquet("out/replicates"), pd.read_csv("out/summary.csv", dtype={"series": str})
    assert len(table) == 400
    assert table.groupby("series", observed=True)["value"].mean()[summary["series"]].tolist() == pytest.approx(
        summary["risk"].tolist()
    )
    request = json.loads(max(Path("out/requests").iterdir()).read_text())
    assert request["format_version"] == 1
    assert request["records"][0]["cell"]["seed"] == 0
    assert {"numpy", "scipy", "numba"} <= request["provenance"]["versions"].keys()


def test_a_merge_cut_short_is_finished_by_the_next_run():
    for replicates in range(1, 9):
        simstudy.run("p=20", f"replicates={replicates}", out="out")
    shutil.copytree("out/replicates", "before")
    merged = simstudy.run("p=20", "replicates=9", out="out")
    shutil.copytree("before", "out/replicates", dirs_exist_ok=True)
    assert_same(simstudy.load("out"), merged)
    simstudy.run("p=20", "replicates=9", out="out")
    assert len(pd.read_parquet("out/replicates")) == 9


def test_an_edit_to_our_own_code_discards_results_and_keeps_the_draws(tmp_path):
    copy = shutil.copytree(
        Path(simstudy.__file__).parent, tmp_path / "simstudy", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in (CONF, EXPERIMENTS):
        shutil.copytree(folder, copy / folder.name, dirs_exist_ok=True)
    linear = copy / "estimators" / "linear.py"
    linear.write_text(linear.read_text("utf-8").replace("shrunk(y, 1.0,", "shrunk(y, 0.5,"), "utf-8")
    before = simstudy.run("p=20", "estimator=mle,ridge", out="out").summary["risk"]
    subprocess.run([sys.executable, "-m", "simstudy", "run", "p=20", "estimator=mle", "--out", "out"], check=True)
    assert simstudy.load("out").summary["risk"].item() == before[1] != before[0]


def test_loading_and_reporting_run_no_code(cli, write):
    write("out/mine.py", "open('ran', 'w').close()\ndef f(y, v): return y")
    simstudy.run("p=20", "estimator=out/mine.py:f", out="out", jobs=1)
    Path("ran").unlink()
    assert cli("report", "out", "--all").code == 0
    assert len(simstudy.load("out").replicates) == 1000
    assert not Path("ran").exists()


def test_damage_and_newer_formats_are_named(cli):
    assert "holds no results" in cli("report", "out").err
    simstudy.run("p=20", out="out")
    (part,), (request,) = Path("out/replicates").iterdir(), Path("out/requests").iterdir()
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 0xFF
    part.write_bytes(content)
    result = cli("run", "p=20", "--out", "out")
    assert result.code == 2
    assert f"{part.name} is damaged" in result.err
    request.write_text(request.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "format version 2" in cli("report", "out").err


def test_a_folder_of_format_1_opens_whole():
    folder = Path(__file__).parent / "stored" / "format1"
    study = simstudy.load(folder)
    written = pd.read_csv(folder / "summary.csv", dtype={"series": str})
    pd.testing.assert_frame_equal(study.summary[written.columns], written, check_dtype=False, rtol=1e-12)
    assert len(study.replicates) == written["replicates"].sum()
    assert study.replicates["error"].count() == written["failures"].sum() > 0
    assert len(simstudy.load(folder, everything=True).rows) > len(written)
