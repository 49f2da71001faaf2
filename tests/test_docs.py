"""Every example of the manual and the docstrings works as written, and prints what it shows."""

import ast
import doctest
import html
import inspect
import re
import shutil
import subprocess
import sys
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


PUBLIC = {name: thing for module in reference.MODULES for name, thing in reference.public(module).items()}
PUBLIC |= reference.RETURNED
MEMBERS = {
    (name, member): function
    for name, cls in PUBLIC.items()
    if inspect.isclass(cls)
    for member, function in reference.members(cls).items()
}
METHODS = {key: function for key, function in MEMBERS.items() if callable(getattr(PUBLIC[key[0]], key[1]))}


def parameters_of(thing):
    """Those that users pass. They make a regressor or an `Estimate`, and get the other classes as results."""
    if inspect.isclass(thing) and not (hasattr(thing, "fit") or thing is simstudy.Estimate):
        return {}
    return {name: value for name, value in inspect.signature(thing).parameters.items() if name not in ("self", "cls")}


def lacks(thing, sections):
    """The sections and parameters that its docstring should have, and does not."""
    text = inspect.getdoc(thing) or ""
    described = set(re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]+?)(?: :.*)?\n    ", text, re.MULTILINE))))
    missing = [section for section in sections if f"{section}\n---" not in text]
    return missing + [name for name in parameters_of(thing) if name not in described]


def test_each_public_function_has_a_whole_docstring():
    """A class's example serves for its methods, except for those of a study."""
    found = {name: lacks(thing, ["Examples"]) for name, thing in PUBLIC.items() if name != "Replicate"}
    for name, thing in PUBLIC.items():
        if not inspect.isclass(thing):
            found[name] += lacks(thing, ["Parameters", "Returns"])
    for key, method in METHODS.items():
        found[key] = lacks(method, ["Returns", "Examples"] if key[0] == "simstudy.Study" else ["Returns"])
    assert {name: missing for name, missing in found.items() if missing} == {}


def test_what_the_manual_names_in_the_theory_is_public():
    named = {name for page in PAGES for name in re.findall(r"(?<!-m )simstudy\.theory(?:\.\w+)+", read(page))}
    assert named <= {*PUBLIC, *reference.MODULES}
    assert simstudy.theory.exact.ridge_risk is PUBLIC["simstudy.theory.exact.ridge_risk"]


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


@pytest.fixture(scope="module")
def api_entries(tmp_path_factory):
    """The markup of each entry of the built page, by its name, or by its class and name."""
    pytest.importorskip("mkdocstrings")
    site = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", site], cwd=ROOT, check=True)
    _, *parts = re.split(
        r'<h([34]) id="[^"]*" class="doc doc-heading">(.*?)</h\1>', read(site / "api.html"), flags=re.S
    )
    entries, owner = {}, None
    for level, heading, body in zip(parts[::3], parts[1::3], parts[2::3]):
        name = text_of(heading).removesuffix("¶").split()[0]
        owner = name if level == "3" else owner
        entries[name if level == "3" else (owner, name)] = body
    return entries


def test_the_built_reference_has_just_the_public_names(api_entries):
    assert api_entries.keys() == {*PUBLIC, *MEMBERS}
    assert {("simstudy.regression.SeriesRegressor", "fit"), "simstudy.estimators.grc"} <= api_entries.keys()


def test_the_built_reference_shows_each_parameter_with_its_true_default(api_entries):
    for name, thing in (PUBLIC | METHODS).items():
        items = re.findall(r'<li class="doc-section-item field-body">(.*?)–', api_entries[name], re.S)
        for key, parameter in parameters_of(thing).items():
            shown = next((text for text in map(text_of, items) if text.lstrip("*").split()[:1] == [key]), None)
            assert shown, (name, key)
            default = re.search(r"default: (.*?) ?\)$", shown)
            assert bool(default) == (parameter.default is not parameter.empty), (name, shown)
            if default and not re.fullmatch(r"[A-Z_]+", default[1]):  # A constant goes by its name.
                assert ast.literal_eval(default[1]) == parameter.default, (name, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_in_the_repository(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+\.md)", read(page)):
        assert (page.parent / target).exists(), target
