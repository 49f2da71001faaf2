"""Packing a study, and verifying it with the originals gone."""

import contextlib
import importlib
import io
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import simstudy
from simstudy.archive import zips
from simstudy.archive.packing import pack
from simstudy.archive.privacy import Identity, looks_like_a_secret
from simstudy.archive.recomputing import sample

TOKEN = "a-value-to-keep-private"
PROJECT = {
    "studies/race.yaml": """
report: {metric: risk, estimators: "mle,halved"}
p: 20
replicates: 30
metrics: ["rules.py:largest"]
estimator: [mle, halved, "rules.py:noisy", isotonic_eb: {margin: "${eval:'2 / p'}"}]
""",
    "studies/rules.py": """
import os
import numpy as np
from helpers import weight

def noisy(y, rng):
    os.environ.get("STUDY_TOKEN")
    if y[0] > 5:
        raise OSError(f"no {os.path.abspath('gone.csv')} for {os.environ.get('STUDY_TOKEN')}")
    return weight() * y + rng.normal()

def largest(estimate):
    return estimate.max()
""",
    "studies/helpers.py": "import numpy as np\n\ndef weight():\n    return float(np.loadtxt('data/weight.txt'))",
    "data/weight.txt": "0.5",
    "data/unread.txt": "1",
    "conf/estimator/halved.yaml": "defaults: [ridge, _self_]\npenalty: 1",
}


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("simstudy.reporting.report._plots", lambda *arguments: [])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A study that was run and packed. Its folder is then moved, so that nothing can be read where it was."""
    folder = tmp_path_factory.mktemp("project")
    for name, text in PROJECT.items():
        (folder / "first" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "first" / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(folder / "first"):
        patch.setenv("STUDY_TOKEN", TOKEN)
        simstudy.run("experiment=studies/race.yaml", config_dir="conf", out="out", jobs=1)
        for name in ("study.zip", "again.zip"):
            pack(Path("out"), folder / name, jobs=1)
    (folder / "first").rename(folder / "moved")
    return folder


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name.removeprefix("study/"): archive.read(name) for name in archive.namelist()}


def repacked(project, changes, rehash=False):
    files = members(project / "study.zip")
    files |= {name: change(files.get(name)) for name, change in changes.items()}
    files = {name: content for name, content in files.items() if content is not None}
    if rehash:
        files[zips.SUMS] = zips.sums({name: files[name] for name in files if name != zips.SUMS})
    with Path("changed.zip").open("wb") as file:
        zips.write_zip(file, files)
    return "changed.zip"


def test_what_is_packed(project):
    assert (project / "study.zip").read_bytes() == (project / "again.zip").read_bytes()
    files = members(project / "study.zip")
    expected = {*PROJECT, "studies/experiment.yaml"} - {"data/unread.txt", "studies/race.yaml"}
    assert {name.removeprefix("project/") for name in files if name.startswith("project/")} == expected
    assert {"README.md", "methods.tex", "results/table.tex", "results/risk_vs_estimator.pdf"} <= files.keys()
    assert f"numpy=={np.__version__}\n" in files["requirements.txt"].decode()
    assert {b"rdata", b"pylatexenc", b"omegaconf"} <= set(re.findall(rb"(.*)==", files["requirements.txt"]))
    assert b"STUDY_TOKEN" in files["README.md"]
    assert b"no ./gone.csv for $STUDY_TOKEN" in files["results/replicates/part-archived.parquet"]
    for private in (TOKEN, str(project), project.name):
        assert not [name for name, content in files.items() if private.encode() in content]


def test_verifying_runs_no_code_unless_asked(project, cli):
    marked = {"project/studies/helpers.py": lambda text: text + f"\nopen({str(Path('ran').resolve())!r}, 'w')".encode()}
    result = cli("verify", repacked(project, marked, rehash=True), "--jobs", 1)
    assert (result.code, Path("ran").exists()) == (0, False)
    assert "Rows: 3 identical, 1 unchecked." in result.out
    assert re.search(r"rules.py:noisy +0 of 30 +unchecked; it needs --run-code", result.out)
    result = cli("verify", "changed.zip", "--run-code", "--all", "--jobs", 1)
    assert (result.code, Path("ran").exists()) == (0, True)
    assert "Rows: 4 identical." in result.out


@pytest.mark.parametrize(("count", "size"), [(1, 1), (3, 3), (4, 4), (5, 4), (30, 4), (200, 4), (250, 6), (1000, 20)])
def test_a_sample_always_has_its_full_size_and_favours_no_replicate(count, size):
    rng, draws = np.random.default_rng(0), 4000
    samples = np.array([sample(count, rng) for _ in range(draws)])
    assert set(samples.sum(axis=1)) == {size}
    # Each replicate's tally is binomial. A fair sample leaves these limits at most once in 1,000.
    fewest, most = stats.binom.interval(1 - 0.001 / count, draws, size / count)
    tallies = samples.sum(axis=0)
    assert fewest <= tallies.min() and tallies.max() <= most


def test_a_target_in_place_of_a_built_in_name_is_not_run(project, cli):
    def retargeted(text):
        return text.replace(b'"simstudy.estimators.mle"', b'"studies/rules.py:noisy"')

    result = cli("verify", repacked(project, {"archive.json": retargeted}, rehash=True))
    assert re.search(r"mle +0 of 30 +unchecked", result.out)


def test_the_readmes_command_repeats_the_study(project, cli):
    zips.unpack(project / "study.zip", Path())
    folder, command = re.search(r"cd (.*)\n(simstudy run .*)", Path("study/README.md").read_text()).groups()
    with contextlib.chdir(Path("study", folder)):
        cli(*shlex.split(command)[1:], "--jobs", 1)
    columns = ["label", "risk", "risk_se", "failures", "rules.py:largest"]
    repeated, archived = (
        simstudy.load(path).summary[columns] for path in (f"study/{folder}/repeated", "study/results")
    )
    assert repeated.equals(archived)


def scaled_replicate(factor):
    def change(content):
        table = pq.read_table(io.BytesIO(content))
        values = table["value"].to_numpy().copy()
        values[7] *= factor
        table = table.set_column(3, table.field(3), pa.array(values))
        file = io.BytesIO()
        pq.write_table(table.replace_schema_metadata(pq.read_metadata(io.BytesIO(content)).metadata), file)
        return file.getvalue()

    return {"results/replicates/part-archived.parquet": change}


@pytest.mark.parametrize(
    ("changes", "rehash", "code", "message"),
    [
        ({"project/data/weight.txt": lambda _: b"0.6"}, False, 1, "project/data/weight.txt was edited"),
        ({"results/table.md": lambda _: None}, False, 1, "results/table.md is missing"),
        ({"project/extra.py": lambda _: b""}, False, 1, "project/extra.py was added"),
        ({"results/requests/000001.json": lambda _: b"{"}, False, 1, "000001.json was edited"),
        ({"results/summary.csv": lambda text: text.replace(b",30,", b",31,", 1)}, True, 1, "replicates of row 1"),
        ({"results/table.tex": lambda text: re.sub(rb"\d\.\d", b"0.0", text)}, True, 1, "table.tex does not follow"),
        ({"results/report.html": lambda text: re.sub(rb"\d\.\d\d", b"0.00", text)}, True, 1, "report.html does not"),
        ({"methods.md": lambda text: text.replace(b"30 ", b"3000 ")}, True, 1, "methods.md does not follow"),
        ({"project/studies/experiment.yaml": lambda text: text.replace(b"seed: 0", b"seed: 5")}, True, 1, "seed: 5"),
        ({"results/final.tex": lambda _: b""}, True, 0, "only with their hashes: the plots, results/final.tex"),
        (scaled_replicate(1.01), True, 1, "DIFFERS; loss of replicate 7"),
        (scaled_replicate(1 + 1e-14), True, 0, "1 differs only by rounding"),
        ({"archive.json": lambda text: re.sub(rb'"scipy": "', b'"scipy": "0', text)}, True, 0, "scipy 0"),
    ],
)
def test_an_edit_is_named(project, cli, changes, rehash, code, message):
    result = cli("verify", repacked(project, changes, rehash), "--all", "--jobs", 1)
    assert result.code == code
    assert message in result.out


@pytest.mark.parametrize("name", ["../outside.txt", "/outside.txt", "a/../../outside.txt", "C:outside.txt", "a\\b"])
def test_a_path_that_leaves_the_folder_is_refused(cli, name):
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.writestr(name, "")
    assert "leaves the folder" in cli("verify", "bad.zip").err


def test_a_damaged_or_oversized_zip_is_refused(project, cli, monkeypatch):
    whole = (project / "study.zip").read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], whole[:middle] + bytes(8) + whole[middle + 8 :], b""):
        Path("bad.zip").write_bytes(content)
        result = cli("verify", "bad.zip")
        assert (result.code, "is damaged" in result.err) == (2, True)
    monkeypatch.setattr(zips, "MOST_BYTES", 1000)
    assert "would expand" in cli("verify", project / "study.zip").err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("studies/helpers.py", "def weight(): return 1", "rules.py:largest has changed since the run"),
        ("data/weight.txt", "0.7", "the file data/weight.txt has changed"),
    ],
)
def test_a_change_since_the_run_is_refused(project, cli, monkeypatch, name, text, message):
    monkeypatch.setenv("STUDY_TOKEN", TOKEN)
    monkeypatch.chdir(shutil.copytree(project / "moved", Path("copy").resolve()))
    Path(name).write_text(text)
    result = cli("archive", "out")
    assert (result.code, Path("study.zip").exists()) == (2, False)
    assert message in result.err


def test_what_nobody_could_verify_is_refused(cli, write):
    rules = write(
        "rules.py", "import numpy as np\ndef f(y): return y + np.random.default_rng().normal()\ndef g(y): return y"
    )
    cases = {
        "not repeatable": {"estimator": "rules.py:f"},
        "lived only in memory, so": {"estimator": lambda y: y},
        "model.design lived only": {"model": "regression", "model__design": np.eye(20)},
        "relative path": {"estimator": f"{rules}:g"},
    }
    for number, (message, keywords) in enumerate(cases.items()):
        simstudy.run(p=20, replicates=5, out=f"out{number}", jobs=1, **keywords)
        assert message in cli("archive", f"out{number}").err


def test_a_function_that_was_passed_itself_is_packed_by_its_source(cli, write, monkeypatch):
    monkeypatch.syspath_prepend(write("passed.py", "def scaled(y, rng, by): return 2 * by * y + rng.normal()").parent)
    function = importlib.import_module("passed").scaled
    simstudy.run(p=2, signal__s=1, replicates=5, estimators={"mine": function}, estimator__by=[np.ones(2)], out="out")
    assert cli("archive", "out").code == 0
    write("passed.py", "def scaled(y, rng, by): return y")
    assert "passed.py:scaled has changed" in cli("archive", "out").err
    assert "Rows: 2 identical." in cli("verify", "study.zip", "--run-code").out


def test_secrets_and_outside_files_are_packed_only_if_named(cli, write, monkeypatch):
    write("shared/w.txt", "0.5")
    write("project/.env", "1")
    write("project/rules.py", "def f(y): return y * float(open('../shared/w.txt').read()) * int(open('.env').read())")
    monkeypatch.chdir("project")
    simstudy.run("estimator=rules.py:f", p=20, replicates=5, out="out", jobs=1)
    result = cli("archive", "out")
    assert "outside the project's folder. To pack it, add --include ../shared/w.txt" in result.err
    assert ".env, which is NOT packed, since it looks like a secret" in result.err
    assert not [name for name in members("study.zip") if name.endswith((".env", "w.txt"))]
    assert "Rows: 1 unchecked." in cli("verify", "study.zip", "--run-code").out
    cli("archive", "out", "--include", "../shared/w.txt", "--include", ".env")
    assert "Rows: 1 identical." in cli("verify", "study.zip", "--run-code").out


def test_designs_tuning_and_controls(cli):
    np.save("X.npy", np.random.default_rng(0).standard_normal((30, 10)))
    Path("study.yaml").write_text(
        """
        replicates: 40
        cells:
          - {model: regression, model.design: X.npy, estimator: ridge, estimator.penalty: [1, 9], tune: penalty}
          - {model: regression, model.snr: 2, model.rows: 30, p: 10, estimator: mle, keep: [1], level: 0.9}
          - {p: 20, controls: true, replicates: 300, metrics: seconds}
        """
    )
    simstudy.run("experiment=study.yaml", out="out", jobs=1)
    assert cli("archive", "out").code == 0
    Path("X.npy").unlink()
    assert "Rows: 3 identical." in cli("verify", "study.zip", "--all", "--jobs", 1).out


def test_a_check(cli, write):
    write("claim.yaml", "estimator: mle\nclass: ordered_sparse\nrate: p*lam\nconstant: 1")
    assert cli("check", "claim.yaml", "replicates=1000", "budget=1", "--out", "out", "--jobs", 1).code == 0
    assert cli("archive", "out").code == 0
    files = members("study.zip")
    assert {"results/claims.csv", "project/claim.yaml"} <= files.keys()
    assert b"simstudy check claim.yaml" in files["README.md"]
    assert cli("verify", "study.zip", "--jobs", 1).code == 0


def test_another_file_is_not_overwritten(cli):
    simstudy.run(p=20, replicates=5, out="out")
    Path("study.zip").write_text("mine")
    assert "would overwrite" in cli("archive", "out").err


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("api_key.txt", "", True),
        ("keys/server.pem", "", True),
        ("rules.py", "PASSWORD = 'correct-horse'", True),
        ("rules.R", "url <- 'postgres://me:horse@db/x'", True),
        ("tokens.csv", "token,count\nthe,5", False),
        ("secretion.csv", "1", False),
        ("rules.py", "token = os.environ['TOKEN']", False),
    ],
)
def test_what_looks_like_a_secret(name, content, expected):
    assert looks_like_a_secret(Path(name), content.encode()) == expected


def test_names_and_folders_are_found_and_removed():
    identity = Identity({"home": "/home/maria"}, {"user": "maria"})
    found = [identity.found_in(text) for text in (b"open('/home/maria/x')", b"# by maria", b"/home/marianne, mariage")]
    assert found == ["home", "user", None]
    assert identity.removed_from("maria: no '/srv/lab/x.csv', 1/2 or a/b/c", []) == "…: no '…/x.csv', 1/2 or a/b/c"
