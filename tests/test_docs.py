"""The README and the tutorial work as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
# These build the environment in which this test is already running.
SET_UP = ("make ", "source ", "pip ")


def follow(page):
    """Save each block that is headed by a file name, run the shell blocks, and run the Python ones in one namespace."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    namespace, printed = {"__name__": "__main__"}, ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        if heading := re.match(r"# (\S+\.\w+)\n", code):
            Path(heading[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.splitlines():
                if not line.startswith(SET_UP):
                    result = subprocess.run(line, shell=True, env=environment, capture_output=True, encoding="utf-8")
                    assert result.returncode == 0, (line, result.stderr)
                    printed += result.stdout
    return printed


def test_the_readme():
    pd.DataFrame({"time": range(30), "accel": [i % 7 for i in range(30)]}).to_csv("data.csv", index=False)
    pd.DataFrame({"effect": [9, 2, -1, 4], "se": [5, 3, 4, 3]}).to_csv("schools.csv", index=False)
    printed = follow("README.md")
    assert Path("results/default/table.md").read_text("utf-8").strip() in (ROOT / "README.md").read_text("utf-8")
    assert re.search(r"theorem23 +printed +contradicted", printed)
    assert Path("results/fit/fitted.csv").exists()


def test_the_tutorial():
    assert re.search(r"theorem7 +repaired +contradicted +mine.py:taper", follow("docs/tutorial.md"))
    assert r"\toprule" in Path("results/growth/table.tex").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_second_tutorial():
    assert "rival.R:moments" in follow("docs/tutorial-model.md")
    assert "Method of moments" in Path("results/hospitals/table.tex").read_text("utf-8")
    summary = pd.read_csv("results/hospitals/summary.csv").set_index("estimator")
    assert (summary["risk"]["rival.R:moments"].to_numpy() < summary["risk"]["mle"].to_numpy()).all()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_each_page_is_listed_and_its_links_lead_somewhere(page):
    assert page.name in (ROOT / "README.md").read_text("utf-8") or page.parent == ROOT
    for target in re.findall(r"\]\((?!http|#)([^)#]+\.md)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
