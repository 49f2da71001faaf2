"""Sweeps, experiment files, and what is said about bad input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra import compose, initialize_config_dir, version
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.api import prepare
from simstudy.config.experiments import read_experiment
from simstudy.config.settings import parse_overrides
from simstudy.config.yaml_files import CONF, EXPERIMENTS
from simstudy.results.records import as_overrides


def planned(*overrides, keys, config_dir=None):
    records = prepare(overrides, config_dir).plan.records
    return [
        tuple((record.cell | record.estimator | {"label": record.label}).get(key) for key in keys) for record in records
    ]


def test_sweeps():
    assert planned("p=1e5,100000,20", keys=["p"]) == [(100000,), (20,)]
    assert planned("estimator.margin=range(0,0.9,0.3)", keys=["label"]) == [
        ("isotonic_eb",),
        ("isotonic_eb(margin=0.3)",),
        ("isotonic_eb(margin=0.6)",),
    ]
    assert len(planned("signal.shape=glob(*)", "++seed=range(3)", "noise=glob(*,exclude=ar1)", keys=[])) == 5 * 3 * 4
    assert planned("signal=fixed", "signal.theta=3,2", keys=["signal.theta"]) == [([3, 2],)]
    assert planned("signal=fixed", "signal.theta=[3,2],[1]", keys=["signal.theta"]) == [([3, 2],), ([1],)]
    assert planned("p=20,30", "noise.n=${p}", "signal.s=${noise.n}", keys=["noise.n", "signal.s"]) == [
        (20, 20),
        (30, 30),
    ]


def test_a_key_applies_to_the_choices_that_have_it():
    rows = planned(
        "signal=ordered_sparse,deaton",
        "signal.s=1,2",
        "estimator=mle,james_stein",
        "estimator.t=2",
        keys=["p", "label"],
    )
    assert rows == [(p, label) for p in (1000, 1000, 10) for label in ("mle", "james_stein(t=2)")]


def test_an_estimator_is_skipped_where_it_lacks_something(cli):
    result = cli("run", "signal=ordered_sparse,xu", "estimator=crossfit_eb", "replicates=5", "-m")
    assert result.code == 0
    assert "crossfit_eb is skipped in 1 cell(s): it needs s" in result.err
    assert "crossfit_eb [repaired]" in result.out
    assert planned("signal=xu", "estimator=crossfit_eb", "estimator.s=4", keys=["label"]) == [("crossfit_eb(s=4)",)]


def test_an_experiment_file_with_ties_and_cells(write):
    write(
        "é dir/study.yaml",
        """
        noise: {n: "${p}", sigma: 1e-3}
        estimator: [mle, isotonic_eb: {margin: 0.5}]
        cells:
          - p: 20,30
          - {p: 40, signal: xu, estimator: mle}
        """,
    )
    keys = ["signal", "noise.n", "noise.sigma", "label"]
    assert planned("experiment=é dir/study.yaml", keys=keys) == [
        *(("ordered_sparse", n, 0.001, label) for n in (20, 30) for label in ("mle", "isotonic_eb(margin=0.5)")),
        ("xu", 40, 0.001, "mle"),
    ]
    assert planned("experiment=é dir/study.yaml", "p=50", "estimator=grn", "signal=xu", keys=keys) == [
        ("xu", 50, 0.001, "grn")
    ]


def test_a_config_dir_in_hydras_own_style(write):
    write("my conf/estimator/cautious.yaml", "defaults: [isotonic_eb, _self_]\nmargin: 1")
    write(
        "my conf/experiment/ours.yaml",
        "defaults:\n  - override /estimator: cautious\nhydra: {sweeper: {params: {p: '20,30'}}}",
    )
    found = planned("experiment=ours", keys=["p", "label", "estimator.margin"], config_dir="my conf")
    assert found == [(20, "cautious", 1), (30, "cautious", 1)]


def test_it_runs_inside_another_hydra_application():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        assert planned("estimator=gri1,grp", "noise=laplace", keys=["label"]) == [("gri1",), ("grp",)]
        assert compose("config").p == 1000


@pytest.mark.parametrize(
    "name", [path.stem for path in EXPERIMENTS.glob("*.yaml") if "_draw_" not in path.read_text("utf-8")]
)
def test_every_experiment_runs(name):
    summary = simstudy.run(f"experiment={name}", "replicates=4").summary
    assert summary["risk"].notna().all()
    assert not summary["failures"].any()


def test_list_and_dry_run(cli):
    listing = cli("list").out
    for path in [*CONF.glob("*/*.yaml"), *EXPERIMENTS.glob("*.yaml")]:
        assert f"  {path.stem}:" in listing
    assert "estimator.margin=0 " in listing
    assert cli("run", "p=20,30", "--dry-run", "--out", "out").code == 0
    assert not Path("out").exists()
    cli("run", "p=20", "--out", "out", "replicates=40")
    lines = cli("run", "p=20,30", "replicates=100", "--dry-run", "--out", "out").out.splitlines()
    assert [line.split()[-2:] for line in lines[2:4]] == [["40", "60"], ["0", "100"]]


def test_the_summary_file_is_the_summary(cli):
    assert cli("run", "p=20,30", "estimator=isotonic_eb,mle", "metrics=coverage").code == 0
    written = pd.read_csv("results/default/summary.csv", dtype={"series": str})
    pd.testing.assert_frame_equal(written, simstudy.load("results/default").summary, check_dtype=False, rtol=1e-12)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replicate=5", "Did you mean replicates"),
        ("estimator=isotonic", "Did you mean isotonic_eb"),
        ("signal.r=5", "Did you mean signal.R"),
        ("estimator=mle estimator.margin=1", "estimator.margin"),
        ("signal.s=20 p=10", "signal.s=20"),
        ("noise.sigma=0", "noise.sigma=0 is not allowed: it must be a number in ["),
        ("p=10.5", "p=10.5 is not allowed: it must be a whole number"),
        ("p=true", "p=True"),
        ("signal.R=nan", "signal.R=nan"),
        ("signal.R=inf", "signal.R=inf"),
        ("signal.shape=Flat", "flat or linear"),
        ("signal=xu estimator=cloned_eb,mle", "cloned_eb fits no cell: it needs R"),
        ("signal=deaton p=60", "more than p=60"),
        ("noise=student_t noise.df=2", "noise.df=2"),
        ("p=1e9", "tail=pooled"),
        ("p=1e16 tail=pooled", "1e+15"),
        ("replicates=1e12", "1e+08"),
        ("replicates=1e8 seed=range(100)", "limit"),
        ("seed=range(1000) p=range(10,1000)", "990,000 cells"),
        ("seed=range(1e15)", "100,000"),
        ("p=range(5,1)", "range"),
        ("p=${noise.n} noise.n=${p}", "circle"),
        ("p=${q}", "unknown key"),
        ("p=[1,2", "cannot read p=[1,2"),
        ("p", "KEY=VALUE"),
        ("experiment=theorem8", "Did you mean theorem7"),
        ("experiment=figure1", "simstudy figures"),
        ("experiment=absent.yaml", "absent.yaml"),
        ("estimator=absent.py:f", "no file absent.py"),
        ("estimator=simstudy.models.signals.xu", "cannot serve as"),
        ("signal=deaton noise=laplace noise.n=1e12", "one by one"),
        ("signal.R=1e40", "rounding would swallow the noise"),
        ("signal=fixed signal.theta=-1 noise.sigma=1e-15", "rounding would swallow the noise"),
        ("metrics=coverge", "Did you mean coverage"),
        ("--jobs 0", "jobs=0"),
        ("--config-dir absent", "not a folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, message):
    result = cli("run", *words.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not Path("results").exists()


KEYS = st.sampled_from(
    [
        *(
            "p",
            "seed",
            "replicates",
            "precision",
            "metrics",
            "tail",
            "order",
            "experiment",
            "signal",
            "noise",
            "estimator",
        ),
        *("signal.s", "signal.R", "signal.shape", "signal.theta", "signal.beta", "signal.radius", "signal.position"),
        *("noise.n", "noise.sigma", "estimator.margin", "estimator.penalty", "estimator.s", "estimator.tau"),
        *("cells", "defaults", "report", "hydra", "signal.", "~p", "", "signal._target_", "estimator.n"),
    ]
)
WORDS = st.sampled_from(
    [
        *(
            "0",
            "1",
            "3",
            "-1",
            "2.5",
            "1e400",
            "1e-40",
            "1e15",
            "9" * 400,
            "nan",
            "null",
            "true",
            "",
            "???",
            "[]",
            "{}",
            "[[1]]",
        ),
        *(
            "{a:1}",
            "{ridge:{penalty:[]}}",
            "range(3)",
            "range(0,1,0)",
            "range(inf)",
            "glob(*)",
            "glob(z*)",
            "[glob(*)]",
        ),
        *(
            "interval(0,1)",
            "int(nan)",
            "sort(2,a)",
            "choice(1,2)",
            "${p}",
            "${}",
            "${oc.env:HOME}",
            "'a",
            "a.b",
            "a.py:",
            ".",
        ),
        *(
            "xu",
            "fixed",
            "sobolev",
            "deaton",
            "ridge",
            "pinsker",
            "crossfit_eb",
            "pooled",
            "spike",
            "coverage",
            "league",
        ),
        *("simstudy.run", "simstudy.estimators.mle", "simstudy.models.signals.xu", "\0.yaml"),
    ]
)
VALUES = st.lists(WORDS, min_size=1, max_size=2).map(",".join) | st.text(max_size=8)
NODES = st.recursive(
    VALUES | st.none() | st.booleans() | st.integers(-2, 50) | st.floats() | st.binary(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | WORDS | st.integers(0, 1), inner, max_size=3),
    max_leaves=6,
)


def assert_planned_or_refused(result):
    assert result.code in (0, 2)
    assert "cell(s)" in result.out if result.code == 0 else result.err.startswith("simstudy: error: ")


@settings(max_examples=200)
@given(overrides=st.lists(st.tuples(KEYS, VALUES).map("=".join), max_size=3))
def test_generated_overrides_never_crash(cli, overrides):
    assert_planned_or_refused(cli("run", "--dry-run", *overrides))


@settings(max_examples=200)
@given(
    content=st.dictionaries(KEYS, NODES, max_size=3).map(yaml.safe_dump)
    | NODES.map(yaml.safe_dump)
    | st.text(max_size=20)
)
def test_generated_experiment_files_never_crash(cli, content):
    Path("generated.yaml").write_text(content, encoding="utf-8")
    assert_planned_or_refused(cli("run", "--dry-run", "experiment=generated.yaml"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("données.csv", ["données.csv"]),
        ("y ~ x + z", ["y ~ x + z"]),
        ("y ~ poly(x, 2)", ["y ~ poly(x, 2)"]),
        ('"1,2"', ["1,2"]),
        ('"007"', ["007"]),
        ("1,2", [1, 2]),
        ("0100", [100]),
        ("10:30", ["10:30"]),
        ("2024-01-02", ["2024-01-02"]),
        ("1e-3", [0.001]),
        ("[a, 'b,c']", ["a", "b,c"]),
        ("range(1700000000000001,1700000000000004)", [1700000000000001, 1700000000000002, 1700000000000003]),
    ],
)
def test_a_yaml_value_means_what_it_looks_like_and_can_be_typed_again(write, text, values):
    write("study.yaml", f"estimator.key: {text}")
    assert read_experiment("study.yaml").settings == {"estimator.key": values}
    for value in values:
        assert parse_overrides(as_overrides({"key": value})) == {"key": [value]}


def test_paths_and_formulas_on_the_command_line():
    assert parse_overrides(["a=données.csv,2", "b=y ~ poly(x, 2)"]) == {
        "a": ["données.csv", 2],
        "b": ["y ~ poly(x, 2)"],
    }


ALIASES = "a0: &a0 [1,1,1,1,1,1,1,1,1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("signal.s: 3\nsignal: {s: 4}", "signal.s is set twice"),
        ("p: 3\np: 4", "p is set twice"),
        ("p: 10:30", "whole number"),
        ("a: &a [*a]", "cannot read"),
        (ALIASES, "aliases"),
    ],
)
def test_a_yaml_file_that_is_refused(cli, write, text, message):
    write("study.yaml", text)
    assert message in cli("run", "experiment=study.yaml").err


def test_each_estimator_takes_the_values_of_a_sweep_that_it_knows(cli):
    both = "estimator=soft_threshold,hard_threshold"
    assert planned(both, "estimator.threshold=universal,sure", keys=["label"]) == [
        ("soft_threshold",),
        ("soft_threshold(threshold=sure)",),
        ("hard_threshold",),
    ]
    assert (
        "hard_threshold(threshold=sure) is skipped" in cli("run", both, "estimator.threshold=3,sure", "--dry-run").err
    )
    assert "for hard_threshold," in cli("run", both, "estimator.threshold=sure").err
    assert "threshold=shure" in cli("run", both, "estimator.threshold=3,shure").err


def test_hydras_own_state_is_left_alone(write):
    write("conf/estimator/cautious.yaml", "defaults: [isotonic_eb, _self_]\nmargin: 1")
    version.setbase("1.1")
    planned("estimator=cautious", keys=[], config_dir="conf")
    assert str(version.getbase()) == "1.1"


def test_keywords_with_lists_and_arrays():
    study = simstudy.run(
        p=np.array([20, 30]), estimator=["mle", "ridge"], signal__s=range(1, 3), noise={"n": np.int64(4)}
    )
    typed = simstudy.run("p=20,30", "estimator=mle,ridge", "signal.s=1,2", "noise.n=4")
    pd.testing.assert_frame_equal(study.summary, typed.summary)

    def scaled(y, weights):
        return (2 * weights) * y

    study = simstudy.run(
        p=2, signal="fixed", signal__theta=[3, 1], estimator=["mle", scaled], estimator__weights=[np.full(2, 0.5)]
    )
    assert study.rows[0]["risk"] == study.rows[1]["risk"]
    with pytest.raises(ValueError, match="Did you mean replicates"):
        simstudy.run(replicate=5)
