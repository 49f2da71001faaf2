"""conf/ as Hydra composes it, and the command's own reading of Hydra's grammar. Hydra is the judge of both."""

import subprocess
import sys

import pytest
import yaml
from hydra import compose, initialize_config_dir, initialize_config_module
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import simstudy
from simstudy.api import prepare
from simstudy.config.settings import GROUPS, parse_overrides
from simstudy.config.yaml_files import CONF


def composed(*overrides, module="simstudy.conf", name="config"):
    with initialize_config_module(module, version_base=None):
        return compose(name, overrides=list(overrides))


def records(*overrides, **options):
    """A record holds the keys of all that decides a row's numbers."""
    return prepare(overrides, **options).plan.records


def cells(*overrides, key):
    return [(record.cell | record.estimator)[key] for record in records(*overrides)]


@pytest.mark.parametrize(
    "words",
    [
        "",
        "signal=sobolev signal.beta=2 noise=student_t estimator=soft_threshold estimator.threshold=sure seed=3",
        "signal=deaton",
        "signal=deaton p=1000 noise.n=2000",
        "signal=donoho_johnstone p=256 ++noise.n=${p}",
        "model=regression model.rows=80 loss=prediction estimator=ridge metrics=[effective_df] keep=[1,2]",
        "signal=fixed signal.theta=[3,1] p=2 estimator=ridge estimator.penalty=[1,2]",
        "signal=xu estimator=crossfit_eb +estimator.s=4 ~seed",
        "p=400 signal.s=${eval:'round(sqrt(p))'} estimator.margin=${signal.ratio} controls=true precision=0.1",
        "+k=3 signal.s=${k} signal.R=${eval:'k*log(p)'} replicates=${oc.env:SIMSTUDY_UNSET,50}",
        "~signal.shape",
    ],
)
def test_a_composed_config_is_the_same_study_as_its_command_line(words):
    assert records(composed(*words.split())) == records(*words.split())


def test_the_values_that_hydra_shows_are_those_that_run():
    config = composed("signal=deaton", "noise.sigma=${eval:'sqrt(n/2)'}")
    (record,) = records(config)
    shown = config.p, config.noise.n, config.noise.sigma
    assert shown == (record.cell["p"], record.cell["noise.n"], record.cell["noise.sigma"]) == (10, 50, 5)
    assert simstudy.run(config, "p=10,20", replicates=3).summary["p"].tolist() == [10, 20]


@pytest.mark.parametrize("group", GROUPS)
def test_cfg_job_prints_what_hydra_composes(cli, group):
    names = sorted(path.stem for path in (CONF / group).glob("*.yaml"))
    for name in names[:: 1 + len(names) // 8]:
        expected = OmegaConf.to_container(composed(f"{group}={name}"), resolve=True)
        for node in GROUPS:
            expected[node].pop("_defaults_", None)
        printed = yaml.safe_load(cli("run", f"{group}={name}", "--cfg", "job").out)
        for node in GROUPS:  # The command also shows a default that only the function has.
            printed[node] = {key: printed[node][key] for key in expected[node]}
        assert printed == expected


@pytest.mark.parametrize(
    "words",
    [
        "experiment=needles",
        "experiment=theorem7",
        "signal=deaton,xu estimator=ridge,mle estimator.penalty=1,1e-3",
        "signal=fixed signal.theta=[3,2],[1] p=20,30 noise.n=${p} metrics=coverage,collapse",
        "model=mine.py:model model.text='1,2' estimator=mle",
    ],
)
def test_what_cfg_job_prints_is_an_experiment_with_the_same_rows(cli, write, words):
    write("mine.py", "def model(text='a'): return {'theta': [1.0], 'y': [2.0], 'noise_var': 1}")
    write("printed.yaml", cli("run", *words.split(), "--cfg", "job").out)
    assert records("experiment=printed.yaml") == records(*words.split())


def test_hydra_composes_an_experiment_file():
    assert records(composed(module="simstudy.experiments", name="needles")) == records("experiment=needles")


def test_a_study_within_a_users_own_application(write, tmp_path):
    write("conf/estimator/halved.yaml", "_target_: rules.py:scaled\nfactor: 0.5")
    write("conf/rules.py", "def scaled(y, rng, factor=1.0): return factor * y + rng.normal()")
    write(
        "conf/app.yaml",
        """
        defaults: [config@study, override estimator@study.estimator: halved, _self_]
        hydra: {searchpath: ["pkg://simstudy.conf"]}
        size: 30
        study: {p: "${size}", replicates: 5}
        """,
    )
    write(
        "app.py",
        """
        import hydra, simstudy

        @hydra.main(config_path="conf", config_name="app", version_base=None)
        def main(config):
            (row,) = simstudy.run(config.study, jobs=1).rows
            print(row["label"], row["risk"])

        main()
        """,
    )
    printed = subprocess.run([sys.executable, "app.py", "study.seed=2"], capture_output=True, text=True, check=True)
    (row,) = simstudy.run("estimator=halved", "p=30", "replicates=5", "seed=2", config_dir="conf").rows
    assert printed.stdout.split() == ["halved", str(row["risk"])]


def test_a_users_experiment_in_hydras_style(write, tmp_path):
    write("conf/app.yaml", "defaults: [config, _self_]\nhydra: {searchpath: ['pkg://simstudy.conf']}")
    write("conf/experiment/ours.yaml", "# @package _global_\ndefaults: [override /signal: sobolev]\nsignal: {beta: 2}")
    with initialize_config_dir(str(tmp_path / "conf"), version_base=None):
        config = compose("app", ["+experiment=ours"])
    assert records(config) == records("+experiment=ours", config_dir="conf")


@pytest.mark.parametrize(
    ("words", "message"),
    [("+replicate=5", "Did you mean replicates"), ("+experiment=league", "simstudy.run"), ("p=???", "needs a value")],
)
def test_a_composed_config_that_is_refused(words, message):
    with pytest.raises(simstudy.InputError, match=message):
        records(composed(words))


def test_deleting_keys(write):
    write("study.yaml", "p: 20\nsignal: {s: 3}\nestimator: [isotonic_eb: {margin: 1}]\ncells: [{seed: 1}, {seed: 2}]")
    (record,) = records("experiment=study.yaml", "~p=20", "~signal.s", "~estimator.margin", "~seed")
    assert (record.cell["p"], record.cell["signal.s"], record.cell["seed"], record.label) == (
        1000,
        10,
        0,
        "isotonic_eb",
    )


def test_a_deleted_key_is_left_to_the_function_and_an_added_one_reaches_it(write):
    write("mine.py", "def scaled(y, factor=1, **more): return factor * y + more.get('shift', 0)")
    write("mine.yaml", "_target_: mine.py:scaled\nfactor: 0")
    risks = [
        simstudy.run("signal=fixed", "signal.theta=3", "p=1", "replicates=5", *words).rows[0]["risk"]
        for words in (
            ["estimator=mle"],
            ["estimator=mine.yaml", "~estimator.factor"],
            ["estimator=mine.yaml", "+estimator.shift=1"],
        )
    ]
    assert risks[1:] == [risks[0], 4]


def test_environment_variables(write, monkeypatch):
    write("study.yaml", "p: ${oc.env:SIZE}\nestimator: ${oc.env:RULE,mle}\nsignal.s: ${eval:'${oc.env:SIZE} / 4'}")
    for size in (20, 40):
        monkeypatch.setenv("SIZE", str(size))
        assert records("experiment=study.yaml") == records(f"p={size}", f"signal.s={size // 4}", "estimator=mle")
        assert cells("p=${oc.env:SIZE},${oc.decode:${oc.env:SIZE}0}", key="p") == [size, 10 * size]


@given(start=st.integers(-50, 50), length=st.integers(1, 60), step=st.integers(1, 9), sign=st.sampled_from([-1, 1]))
def test_sorting_a_range_keeps_its_values(start, length, step, sign):
    numbers = start, start + sign * length, sign * step
    text = "range({},{},{})".format(*numbers)
    assert parse_overrides([f"a=sort({text})", f"b=sort({text},reverse=true)", f"c={text},1000"]) == {
        "a": sorted(range(*numbers)),
        "b": sorted(range(*numbers), reverse=True),
        "c": [*range(*numbers), 1000],
    }


def test_formulas():
    assert cells("p=100,1e4", "signal.s=${eval:'max(1, round(sqrt(p)))'},3", key="signal.s") == [10, 100, 3, 3]
    assert cells("p=100", "signal.s=${eval:0.07*p}", key="signal.s") == [7]
    assert cells("noise.sigma=2", "noise.n=8", "signal.R=${eval:s*lam + noise.n*1e1}", key="signal.R") == [85]
    assert cells("c=-1,3", "d=${eval:'c + 2'}", "signal.R=${eval:'d * c^2'}", key="signal.R") == [1, 45]
    assert cells("signal=fixed", "signal.theta=${eval:'p/100'},1", key="signal.theta") == [[10, 1]]
    study = simstudy.run(p=[16, 64], estimator__margin="${eval:'1/sqrt(${p})'}", replicates=2)
    assert study.summary["estimator.margin"].tolist() == [0.25, 0.125]
    assert study.summary["label"].nunique() == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("+p=10", "p is there already"),
        ("+estimator=mle", "estimator is there already"),
        ("+signal.s=3", "signal.s is there already"),
        ("+k=3", "unknown key k"),
        ("~signal.t", "no signal.t"),
        ("~p=5", "p is 1000"),
        ("p=${oc.env:SIMSTUDY_UNSET}", "'SIMSTUDY_UNSET' not found"),
        ("keep=[range(3)]", "cannot read"),
        ("signal.s=${eval:'sqrt(p)'}", "whole number"),
        ("signal.s=${eval:'q'}", "unknown key q"),
        ("signal.s=${eval:'s+1'}", "circle"),
        ("signal.R=${eval:'log(seed)'}", "-inf, where seed is 0"),
        ("signal.R=${eval:'shape'}", "signal.shape is flat"),
        ("model=regression signal.R=${eval:'n'}", "noise.n or model.rows"),
        ("signal.R=${eval:'open(1)'}", "may hold only"),
    ],
)
def test_an_override_that_is_refused(cli, words, message):
    result = cli("run", *words.split())
    assert result.code == 2
    assert message in result.err
