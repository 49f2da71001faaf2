"""Every example of the manual and the docstrings works as written, and prints what it shows."""

import doctest
import inspect
import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from manual import reference
from manual.examples import FLAGS, ExampleError, Reader

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "simstudy").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def read(path):
    return Path(path).read_text("utf-8")


def after_the_readme(printed):
    assert read("results/default/table.md").strip() in read(ROOT / "README.md")


def after_the_second_tutorial(printed):
    summary = pd.read_csv("results/hospitals/summary.csv").set_index("estimator")
    assert (summary["risk"]["rival.R:moments"].to_numpy() < summary["risk"]["mle"].to_numpy()).all()


def after_the_reports(printed):
    assert read("results/example/table.md") in read(ROOT / "README.md")


# What a page says in words, or shows outside its blocks.
AFTER = {
    "README.md": after_the_readme,
    "reports.md": after_the_reports,
    "tutorial-model.md": after_the_second_tutorial,
}


@pytest.mark.parametrize("page", [page for page in PAGES if "```" in read(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page(page):
    if "```r\n" in read(page) and not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    reader = Reader()
    reader.follow(read(page))
    assert not reader.outdated, "\n".join([*reader.outdated, f"To renew: python -m manual {page.relative_to(ROOT)}"])
    if page.name in AFTER:
        AFTER[page.name](reader.printed)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_of_a_module(name):
    result = doctest.testmod(import_module(name), extraglobs={"simstudy": simstudy, "np": np}, optionflags=FLAGS)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_a_wrong_output_or_status_is_found_and_a_wrong_output_is_mended():
    page = "<!-- file: a.txt -->\n```text\n1\n```\n\n```console\n$ cat a.txt\n{}\n```\n```pycon\n>>> 1 + 1\n{}\n```\n"
    reader = Reader()
    assert (reader.follow(page.format(5, 5)), len(reader.outdated)) == (page.format(1, 2), 2)
    with pytest.raises(ExampleError, match="exited with 2"):
        reader.follow("```sh\nsimstudy run p=0\n```")


def documented():
    things = {name: thing for module in reference.MODULES for name, thing in reference.public(module).items()}
    methods = inspect.getmembers(simstudy.Study, inspect.isfunction)
    return things | {f"Study.{name}": method for name, method in methods if not name.startswith("_")}


def lacks(thing):
    """The sections and parameters that its docstring should have, and does not."""
    text = inspect.getdoc(thing) or ""
    sections = ["Examples"] if inspect.isclass(thing) else ["Parameters", "Returns", "Examples"]
    missing = [section for section in sections if f"{section}\n---" not in text]
    if not inspect.isclass(thing):
        described = set(re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]+?)(?: :.*)?\n    ", text, re.MULTILINE))))
        missing += [name for name in inspect.signature(thing).parameters if name not in {*described, "self"}]
    return missing


def test_each_public_function_has_a_whole_docstring():
    found = {name: lacks(thing) for name, thing in documented().items() if name != "simstudy.InputError"}
    assert {name: missing for name, missing in found.items() if missing} == {}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_in_the_repository(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+\.md)", read(page)):
        assert (page.parent / target).exists(), target
