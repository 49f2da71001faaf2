"""The generated parts of the manual: the API reference, and the keys that `simstudy list` shows."""

import inspect
from importlib import import_module

import simstudy
from simstudy.config.settings import CHOOSING, default_settings
from simstudy.engine.options import RULES
from simstudy.results.records import show
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import allowed

MODULES = ("simstudy", "simstudy.estimators", "simstudy.regression", "simstudy.theory", "simstudy.isotonic")


def public(module_name):
    """The functions and classes that a module offers, by the names that users type."""
    module = import_module(module_name)
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    found = {f"{module_name}.{name}": getattr(module, name) for name in names}
    ours = {name: thing for name, thing in found.items() if getattr(thing, "__module__", "").startswith(module_name)}
    if module is simstudy:
        return ours
    at_the_top = list(public("simstudy").values())
    return {name: thing for name, thing in sorted(ours.items()) if thing not in at_the_top}


def _entry(name, thing):
    options = f"    options:\n      heading: {name}\n      toc_label: {name.rpartition('.')[2]}\n"
    return f"::: {thing.__module__}.{thing.__name__}\n{options}"


def api():
    parts = []
    for module_name in MODULES:
        parts += [f"## {module_name}\n", inspect.getdoc(import_module(module_name)) + "\n"]
        parts += [_entry(name, thing) for name, thing in public(module_name).items()]
    table = import_module("simstudy.reporting.tables.table").StudyTable
    parts += ["## Tables\n", "`Study.table` returns one.\n", _entry("StudyTable", table), "## simstudy.notices\n"]
    notices = public("simstudy.notices").items()
    parts.append(
        _table(["warning", "meaning"], [[f"`{c.__name__}`", c.__doc__] for _, c in notices if inspect.isclass(c)])
    )
    return "\n".join(parts)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _choice(key, choice):
    rows = []
    if choice.group not in ("metric", "loss"):
        for name, rule in choice.rules.items():
            default = f"`{show(choice.defaults[name])}`" if name in choice.defaults else "from the signal"
            rows.append([f"`{choice.group}.{name}`", default, allowed(rule)])
    rows += [[f"`{name}`", f"`{value}`", ""] for name, value in choice.suggested.items()]
    table = _table(["key", "default", "allowed"], rows) if rows else ""
    return f"### {key}={choice.name}\n\n{choice.summary}\n\n{table}"


def keys():
    rows = [
        [f"`{key}`", f"`{','.join(map(show, values)) or '[]'}`", allowed(RULES[key]) if key in RULES else "see below"]
        for key, values in default_settings().items()
    ]
    parts, catalogue = ["## Keys of every study\n", _table(["key", "default", "allowed"], rows)], Catalogue(None)
    for key, group in CHOOSING.items():
        parts += [f"## {key}\n", *(_choice(key, catalogue.get(group, name)) for name in catalogue.names(group))]
    return "\n".join(parts)
