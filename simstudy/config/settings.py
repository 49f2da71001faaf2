"""Overrides, YAML and keywords, read into one form: for each dotted key, the values to sweep."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simstudy.config.grammar import parse_values
from simstudy.config.yaml_files import Unquoted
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


def parse_overrides(overrides: Iterable[str]) -> Settings:
    """`KEY=VALUE[,VALUE ...]` in Hydra's grammar. Of two overrides of one key, the later wins."""
    settings = {}
    for override in overrides:
        if not isinstance(override, str) or "=" not in override:
            raise InputError(f"{override!r} is not an override: write KEY=VALUE")
        key, _, text = override.partition("=")
        key = key.strip().lstrip("+")
        settings[key] = list(parse_values(key, text.strip()))
    return settings


def flatten(mapping: Mapping[Any, Any], prefix: str = "") -> Settings:
    """Nested YAML or keywords as settings. A list or an array is a sweep, and `a__b` is `a.b`."""
    settings: Settings = {}
    for name, value in mapping.items():
        key = prefix + (str(name) if prefix else str(name).replace("__", ".", 1))
        if isinstance(value, Mapping):
            found = flatten(value, f"{key}.")
        elif key == "model.design" and _is_matrix(value):
            found = {key: [np.asarray(value)]}
        else:
            swept = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
            items = np.asarray(value) if hasattr(value, "ndim") and swept else value if swept else [value]
            found = {key.removeprefix(_AS_TYPED): [each for item in items for each in _read(key, item)]}
        for twice in found.keys() & settings.keys():
            raise InputError(f"{twice} is set twice")
        settings |= found
    return settings


def _is_matrix(value: Any) -> bool:
    return np.ndim(value[:1] if isinstance(value, list | tuple) else value) == 2  # A list of designs may be ragged.


def _read(key: str, item: Any) -> Iterable[Any]:
    """Text is one value, unless it names choices or is written as a sweep."""
    if isinstance(item, str) and (
        key in (*CHOOSING, "tune")
        or key.startswith(_AS_TYPED)
        or _SWEEP_FUNCTION.fullmatch(item)
        or (isinstance(item, Unquoted) and _COMMA_LIST.fullmatch(item))
    ):
        return parse_values(key.removeprefix(_AS_TYPED), str(item))
    return [item if key in CHOOSING else plain(key, item)]


def plain(key: str, value: Any) -> Any:
    """The value in types that can be stored and shown."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value if key == "model.design" else Vector(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if isinstance(value, list | tuple | range):
        return [plain(key, each) for each in value]
    if isinstance(value, Mapping):
        return {str(name): plain(key, each) for name, each in value.items()}
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if not isinstance(value, bool | int | float | None):
        raise InputError(f"{key} cannot be a {type(value).__name__}; bind it to your function with functools.partial")
    return value
