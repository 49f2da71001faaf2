from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstudy.notices import OutputWarning
from simstudy.outputs import publish

FILES = st.dictionaries(st.sampled_from(["a.csv", "b.png", "report.html"]), st.sampled_from([b"1", b"2"]), min_size=1)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


@given(st.lists(st.tuples(st.sampled_from(["report", "fit"]), FILES), min_size=2, max_size=5))
def test_no_output_is_ever_lost(tmp_path_factory, commands):
    folder = tmp_path_factory.mktemp("out")
    for kind, files in commands:
        publish(folder, kind, files)
        assert files.items() <= contents(folder).items()
    held = {item for place in [folder, *folder.glob("earlier/*")] for item in contents(place).items()}
    assert held == {item for _, files in commands for item in files.items()}


def test_only_a_repeated_command_replaces_its_output():
    folder = Path("out")
    publish(folder, "report", {"a": b"1", "b": b"1"}, source="first")
    publish(folder, "report", {"a": b"2", "c": b"2"}, source="first")
    assert (contents(folder), (folder / "earlier").exists()) == ({"a": b"2", "c": b"2"}, False)
    with pytest.warns(OutputWarning, match="moved to out.earlier.report-1"):
        publish(folder, "report", {"a": b"3", "c": b"2"}, source="second")
    assert contents(folder / "earlier" / "report-1") == {"a": b"2", "c": b"2"}
    assert contents(folder) == {"a": b"3", "c": b"2"}
