"""Overrides, YAML and keywords, read into one form: for each dotted key, the values to sweep."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from simstudy.config.environment import with_environment
from simstudy.config.grammar import parse_values
from simstudy.config.yaml_files import CONF, Unquoted, own_value, read_yaml
from simstudy.validation import InputError

Settings = dict[str, list[Any]]

GROUPS = ("model", "signal", "noise", "estimator", "loss")
# The keys that choose something by name, and the group that each chooses from.
CHOOSING = {**{group: group for group in GROUPS}, "metrics": "metric"}
_SWEEP_FUNCTION = re.compile(r"(range|glob|choice|sort|int|float)\(.*\)")
_COMMA_LIST = re.compile(r"[^\s,]+(,[^\s,]+)+|[-+.\deE_]+(, *[-+.\deE_]+)+")
_AS_TYPED = "hydra.sweeper.params."


class Vector(list):  # type: ignore[type-arg]
    """A value that was given as an array. It is stored as a list, and a function gets an array again."""

    def __repr__(self) -> str:
        return f"Vector({super().__repr__()})"


@cache
def default_settings() -> Settings:
    """conf/config.yaml, with the names in its defaults list."""
    content = {key: own_value(value) for key, value in read_yaml(CONF / "config.yaml").items()}
    return defaults_list(content.pop("defaults"), "config.yaml") | flatten(content)


def defaults_list(entries: Any, where: object) -> Settings:
    """Hydra's own way to pick choices: `- signal: sobolev`, or in an experiment `- override /signal: sobolev`."""
    entries = [entry for entry in entries if entry != "_self_"] if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"in {where}, each entry of defaults must read like `- override /signal: sobolev`")
    picks = {str(key).removeprefix("override").strip(" /"): name for entry in entries for key, name in entry.items()}
    return flatten(picks)


@dataclass
class Overrides:
    """What a command line says."""

    settings: Settings = field(default_factory=dict)
    appended: set[str] = field(default_factory=set)  # `+key=value`, which must be new.
    deleted: Settings = field(default_factory=dict)  # `~key`, or `~key=value`, which must have that value.


def read_overrides(words: Iterable[str]) -> Overrides:
    """`KEY=VALUE[,VALUE ...]`, `+KEY=…`, `++KEY=…` and `~KEY`, in Hydra's grammar. For one key, the last word wins."""
    overrides = Overrides()
    for word in words:
        if not isinstance(word, str) or not ("=" in word or word.startswith("~")):
            raise InputError(f"{word!r} is not an override: write KEY=VALUE")
        marked, equals, text = (part.strip() for part in word.partition("="))
        key = marked.lstrip("+~")
        values = with_environment(key, list(parse_values(key, text))) if equals else []
        if marked.startswith("~"):
            if overrides.settings.pop(key, None) is None or key not in overrides.appended:
                overrides.deleted[key] = values
            overrides.appended.discard(key)
            continue
        overrides.settings[key] = values
        if marked == f"+{key}" and key not in overrides.deleted:
            overrides.appended.add(key)
    return overrides


def parse_overrides(words: Iterable[str]) -> Settings:
    """For a command that has no config tree to delete from."""
    overrides = read_overrides(words)
    if overrides.deleted:
        raise InputError(f"~{min(overrides.deleted)} is not allowed here: write KEY=VALUE")
    return overrides.settings


def flatten(mapping: Mapping[Any, Any], prefix: str = "") -> Settings:
    """Nested YAML or keywords as settings. A list or an array is a sweep, and `a__b` is `a.b`."""
    settings: Settings = {}
    for name, value in mapping.items():
        key = prefix + str(name) if prefix else str(name).replace("__", ".", 1)
        if isinstance(value, Mapping):
            found = flatten(value, f"{key}.")
        elif key == "model.design" and _is_matrix(value):
            found = {key: [np.asarray(value)]}
        else:
            found = {key.removeprefix(_AS_TYPED): [read for item in _items(value) for read in _read(key, item)]}
        if twice := found.keys() & settings.keys():
            raise InputError(f"{min(twice)} is set twice")
        settings |= found
    return settings


def _is_matrix(value: Any) -> bool:
    return np.ndim(value[:1] if isinstance(value, list | tuple) else value) == 2  # A list of designs may be ragged.


def _items(value: Any) -> Iterable[Any]:
    if getattr(value, "ndim", 0) > 0:
        return np.asarray(value)
    return value if isinstance(value, list | tuple | range) else [value]


def _read(key: str, item: Any) -> list[Any]:
    """Text is one value, unless it names choices or is written as a sweep."""
    is_as_typed = isinstance(item, str) and (
        key in (*CHOOSING, "tune")
        or key.startswith(_AS_TYPED)
        or _SWEEP_FUNCTION.fullmatch(item)
        or (isinstance(item, Unquoted) and _COMMA_LIST.fullmatch(item))
    )
    if is_as_typed:
        values = list(parse_values(key.removeprefix(_AS_TYPED), str(item)))
    else:
        values = [item if key in CHOOSING else plain(key, item)]
    return with_environment(key, values)  # type: ignore[no-any-return]


def plain(key: str, value: Any) -> Any:
    """The value in types that can be stored and shown."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value if key == "model.design" else Vector(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if isinstance(value, list | tuple | range):
        return [plain(key, item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(key, item) for name, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if not isinstance(value, bool | int | float | None):
        raise InputError(f"{key} cannot be a {type(value).__name__}; bind it to your function with functools.partial")
    return value
