import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import simstudy
from simstudy.config.yaml_files import CONF, EXPERIMENTS
from simstudy.notices import OutputWarning
from simstudy.results import parquet
from simstudy.results.store import Store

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
        return Path("calls").stat().st_size // 25 * 25  # Without the few that check stored and new values.

    assert calls() == 100
    assert calls() == 0
    assert calls("replicates=250") == 150
    assert calls("replicates=10") == 0
    assert calls("replicates=250", "p=2e1", "estimator.weight=0.5", "noise.sigma=1.0") == 0
    assert calls("p=20,30") == 100
    assert calls("estimator=mle,mine.py:f", "estimator.weight=0.5,0.1") == 100
    write("unrelated.py", "")
    assert calls() == 0
    write(
        "mine.py",
        f"# A comment\n{COUNTING}\nOTHER = 1\ndef other(y):\n    return y\nif __name__ == '__main__': print(1)",
    )
    assert calls() == 0
    write("mine.py", COUNTING.replace("weight * y", "y * weight"))
    assert calls() == 100


@pytest.mark.parametrize(
    "cell",
    [
        "p=150 estimator=glob(*,exclude=[npmle,adaptive_shrinkage])",
        "signal=deaton estimator=glob(*,exclude=[npmle,adaptive_shrinkage])",
        "p=1e8 tail=pooled metrics=posterior_distance",
    ],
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
    assert request["format_version"] == 3
    assert request["records"][0]["cell"]["seed"] == 0
    assert {"numpy", "scipy", "numba"} <= request["provenance"]["versions"].keys()


@pytest.mark.parametrize("steps", range(1, 6))
def test_a_merge_cut_short_shows_no_row_twice(monkeypatch, steps):
    for replicates in range(1, 8):
        simstudy.run("p=20", f"replicates={replicates}", out="out")
    left = [steps]

    def failing(method):
        def step(path, *arguments, **options):
            left[0] -= "replicates" in str(path) and path.exists() and not path.name.startswith("..")
            if left[0] <= 0 and "replicates" in str(path):
                raise KeyboardInterrupt
            return method(path, *arguments, **options)

        return step

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing(Path.rename))
        patch.setattr(Store, "_tidy", lambda store, tidy=Store._tidy: tidy(store) if left[0] == steps else kill(store))

        def kill(store):
            for path in sorted(store.directory.glob(".replicates-merging/part-*"))[: left[0]]:
                if "replaces" not in parquet.metadata(path):
                    path.unlink()
            raise KeyboardInterrupt

        simstudy.run("p=20", "replicates=8", out="out")
    assert not Path("out/replicates").exists() or len(pd.read_parquet("out/replicates")) == 8
    assert_same(simstudy.load("out"), simstudy.run("p=20", "replicates=8"))
    simstudy.run("p=20", "replicates=8", out="out")
    assert len(pd.read_parquet("out/replicates")) == 8


def test_loading_while_a_run_merges(monkeypatch):
    for replicates in range(1, 8):
        simstudy.run("p=20", f"replicates={replicates}", out="out")
    read = parquet.read

    def overtaken(*arguments):
        monkeypatch.setattr(parquet, "read", read)
        simstudy.run("p=20", "replicates=8", out="out")
        return read(*arguments)

    monkeypatch.setattr(parquet, "read", overtaken)
    assert_same(simstudy.load("out"), simstudy.run("p=20", "replicates=7"))


def test_only_an_edit_that_can_alter_a_result_discards_it(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(simstudy.__file__).parent, tmp_path / "simstudy", ignore=ignored)
    for folder in (CONF, EXPERIMENTS):
        shutil.copytree(folder, copy / folder.name, dirs_exist_ok=True)
    for name, old, new in [
        ("estimators/linear.py", "shrunk(y, 1.0,", "shrunk(y, 0.5,"),
        ("estimators/linear.py", "Ridge regression in", "A new description of ridge regression in"),
        ("estimators/contract.py", "import functools\n", "import functools  # A comment.\n"),
        ("metrics.py", "return _total(variance, counts)", "return 2 * _total(variance, counts)"),
        ("results/text.py", "import math\n", "import math\nprint(end='')\n"),
        ("__init__.py", '__version__ = "', '__version__ = "9.'),
    ]:
        text = (copy / name).read_text("utf-8")
        assert old in text
        (copy / name).write_text(text.replace(old, new), "utf-8")
    request = "p=20", "estimator=mle,ridge", "metrics=posterior_trace"
    before = simstudy.run(*request, out="out").summary
    subprocess.run([sys.executable, "-m", "simstudy", "run", *request, "--out", "out"], check=True)
    after = simstudy.load("out").summary
    assert after["risk"][0] == before["risk"][1] != before["risk"][0]
    assert (after["series"] == before["series"]).tolist() == [False, True]
    assert after["posterior_trace"][1] == 2 * before["posterior_trace"][1]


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
    request.write_text(request.read_text().replace('"format_version": 3', '"format_version": 4'))
    assert "format version 4" in cli("report", "out").err


@pytest.mark.parametrize("version", range(1, parquet.FORMAT_VERSION + 1))
def test_a_folder_of_each_format_opens_whole(version):
    folder = Path(__file__).parents[1] / "stored" / f"format{version}"
    study = simstudy.load(folder)
    written = pd.read_csv(folder / "summary.csv", dtype={"series": str})
    pd.testing.assert_frame_equal(study.summary[written.columns], written, check_dtype=False, rtol=1e-12)
    assert len(study.replicates) == written["replicates"].sum()
    assert study.replicates["error"].count() == written["failures"].sum() > 0
    assert len(simstudy.load(folder, everything=True).rows) > len(written)
    assert (study.replicates["warning"].count() > 0) == (version >= 3)


def test_a_run_into_a_folder_of_format_1_keeps_all_of_it(cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored" / "format1", Path("out"))
    (folder / "report.html").write_text("<title>Risk study: default</title>")
    (folder / "table.tex").write_text("perhaps edited")
    before = simstudy.load(folder, everything=True).replicates
    assert cli("run", "p=40", "replicates=7", "--out", folder).code == 0
    after = simstudy.load(folder, everything=True).replicates
    columns = ["p", "replicate", "loss", "coverage", "error"]
    pd.testing.assert_frame_equal(after[columns][:-7], before[columns])
    assert (folder / "report-0.1.0" / "table.tex").read_text() == "perhaps edited"
    # R's arrow joins plain text across files, and not dictionaries that differ.
    assert {str(pq.read_schema(path).field("series").type) for path in folder.glob("replicates/*")} == {"string"}


@pytest.mark.parametrize("name", ["summary.csv", "table.tex", "report.html"])
def test_a_users_own_file_is_never_replaced(cli, write, name):
    write(name, "mine")
    results = [cli("run", "p=20", "replicates=5", "--out", "."), cli("report", ".")]
    assert any(result.code == 2 and name in result.err for result in results)
    assert Path(name).read_text() == "mine"


def test_a_report_moves_when_it_is_outdated_unless_it_was_edited(cli):
    def report_stays(*overrides):
        assert cli("report", "out").code == 0
        simstudy.run("p=20", *overrides, out="out")
        return Path("out/report.html").exists()

    simstudy.run("p=20", "precision=0.015", out="out")
    assert report_stays("precision=0.015")
    page, summary = Path("out/report.html").read_bytes(), Path("out/summary.csv").read_bytes()
    with pytest.warns(OutputWarning, match="moved to out.earlier.report-1"):
        simstudy.run("p=20", "replicates=10", out="out")
    assert not Path("out/report.html").exists()
    assert Path("out/earlier/report-1/summary.csv").read_bytes() == summary
    assert Path("out/earlier/report-1/report.html").read_bytes() == page
    assert report_stays("replicates=10")
    Path("out/table.tex").write_text("edited")
    simstudy.run("p=20", "replicates=11", out="out")
    assert (Path("out/table.tex").read_text(), Path("out/report.html").exists()) == ("edited", False)
    Path("out/summary.csv").write_text("edited")
    assert cli("run", "p=20", "replicates=12", "--out", "out").code == 2
    assert Path("out/summary.csv").read_text() == "edited"


def test_a_file_system_without_locks(monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    for replicates in (5, 6):
        assert simstudy.run("p=20", f"replicates={replicates}", out="out").rows[0]["replicates"] == replicates


def test_opening_a_folder_loads_no_estimator():
    simstudy.run("p=20", out="out")
    code = "import simstudy, sys; simstudy.load('out').rows; assert not {'numba', 'hydra'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
