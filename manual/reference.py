"""The generated parts of the manual: the API reference, and the keys that `simstudy list` shows."""

import inspect
from functools import cached_property
from importlib import import_module

import griffe

import simstudy
from simstudy.config.settings import CHOOSING, default_settings
from simstudy.engine.options import RULES
from simstudy.engine.rebuild import Replicate
from simstudy.reporting.tables.table import StudyTable
from simstudy.results.records import show
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import allowed

MODULES = (
    "simstudy",
    "simstudy.estimators",
    "simstudy.regression",
    "simstudy.theory",
    *(f"simstudy.theory.{name}" for name in simstudy.theory.__all__ if name != "minimax"),
    "simstudy.isotonic",
)
RETURNED = {"StudyTable": StudyTable, "Replicate": Replicate}  # Users get these, and never import them.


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


def members(cls):
    """The methods and properties that we wrote for a class or its bases, unless their docstring calls them internal."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            function = _function_behind(member)
            if not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("simstudy"):
                found[name] = function
    return {name: function for name, function in found.items() if not (function.__doc__ or "").startswith("Internal")}


def _function_behind(member):
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)


def _entry(name, thing):
    options = {"heading": name, "toc_label": name.rpartition(".")[2]}
    if inspect.isclass(thing):
        options |= {"members": f"[{', '.join(members(thing))}]", "inherited_members": "true"}
    lines = "".join(f"      {option}: {value}\n" for option, value in options.items())
    return f"::: {thing.__module__}.{thing.__name__}\n    options:\n{lines}"


def api():
    parts = []
    for module_name in MODULES:
        parts += [f"## {module_name}\n", inspect.getdoc(import_module(module_name)) + "\n"]
        parts += [_entry(name, thing) for name, thing in public(module_name).items()]
    parts += ["## Tables and replicates\n", "`Study.table` and `simstudy.replicate` return these.\n"]
    parts += [*(_entry(name, cls) for name, cls in RETURNED.items()), "## simstudy.notices\n"]
    notices = public("simstudy.notices").items()
    parts.append(
        _table(["warning", "meaning"], [[f"`{c.__name__}`", c.__doc__] for _, c in notices if inspect.isclass(c)])
    )
    return "\n".join(parts)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _meanings(function):
    """What its docstring says of each parameter."""
    sections = griffe.Docstring(inspect.getdoc(function) or "").parse("numpy", warnings=False)
    parameters = (item for section in sections if section.kind.value == "parameters" for item in section.value)
    return {parameter.name: " ".join(parameter.description.split()) for parameter in parameters}


def _choice(key, choice):
    rows, meanings = [], _meanings(choice.our_function)
    if choice.group not in ("metric", "loss"):
        for name, rule in choice.rules.items():
            default = f"`{show(choice.defaults[name])}`" if name in choice.defaults else "from the signal"
            rows.append([f"`{choice.group}.{name}`", default, allowed(rule), meanings.get(name, "")])
    rows += [[f"`{name}`", f"`{value}`", "", ""] for name, value in choice.suggested.items()]
    headings = ["key", "default", "values", *(["meaning"] if meanings else [])]
    table = _table(headings, [row[: len(headings)] for row in rows]) if rows else ""
    return f"### {key}={choice.name}\n\n{choice.summary}\n\n{table}"


def keys():
    rows = [
        [f"`{key}`", f"`{','.join(map(show, values)) or '[]'}`", allowed(RULES[key]) if key in RULES else "see below"]
        for key, values in default_settings().items()
    ]
    parts, catalogue = ["## Keys of every study\n", _table(["key", "default", "values"], rows)], Catalogue(None)
    for key, group in CHOOSING.items():
        parts += [f"## {key}\n", *(_choice(key, catalogue.get(group, name)) for name in catalogue.names(group))]
    return "\n".join(parts)
