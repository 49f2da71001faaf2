import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy import notices
from simstudy.results.alerts import alerts
from simstudy.results.records import Stretch
from simstudy.results.store import Store
from simstudy.study import results_of
from tests.made_up import made_up


def test_warnings_are_stored_counted_and_shown_once():
    request = results_of(made_up(["a"], values=lambda *_: np.ones(50))).request
    losses = np.r_[np.arange(49.0), np.nan]
    texts = {3: "gap 0.5 after 10 steps", 7: "gap 1e-3 after 20 steps\nsingular", 49: "singular"}
    with Store(Path("out"), {}) as store:
        store.add([Stretch("s0", "loss", 0, losses, {49: "failed"}, texts)])
        store.write_request(request)
    study = simstudy.load("out")
    assert study.summary.loc[0, ["warnings", "failures"]].tolist() == [3, 1]
    assert study.replicates["warning"].dropna().to_dict() == texts
    assert pd.read_parquet("out/replicates").set_index("replicate")["warning"].dropna().to_dict() == texts
    assert study.warnings[["warnings", "first_replicate"]].to_numpy().tolist() == [[2, 3], [2, 7]]
    assert [text for text, category in alerts(results_of(study)) if category is notices.UserCodeWarning] == [
        "a warned in 2 replicate(s): gap 0.5 after 10 steps",
        "a warned in 2 replicate(s): singular",
    ]


def test_without_failures_or_warnings_the_frames_still_have_their_columns():
    study = made_up(["a"], {"p": [1, 2]})
    assert study.failures["error"].empty
    assert study.warnings[["p", "warning"]].empty


def test_each_notice_has_its_class():
    def fails(y, noise_var):
        return y if y[0] < 5 else 1 / 0

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        simstudy.run("p=10", "estimator=mle", "noise=student_t", "noise.df=3", estimators={"fails": fails}, jobs=1)
    assert {notices.FailedReplicatesWarning, notices.StandardErrorWarning} <= {found.category for found in caught}


@pytest.mark.parametrize("version", [1, 2])
def test_older_rows_do_not_claim_to_have_been_told_nothing(version):
    study = simstudy.load(Path(__file__).parents[1] / "stored" / f"format{version}")
    assert set(study.summary["told"]) == {"unknown"}
    assert study.summary["warnings"].isna().all()
    assert "did not record" in study.table().to_markdown()


def test_a_study_shows_only_what_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text("utf-8")
    assert [name for name in dir(made_up(["a"])) if name[0] != "_" and f"`study.{name}" not in manual] == []
