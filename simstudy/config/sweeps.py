"""Expanding settings into every combination of their values."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from simstudy.config.grammar import Glob
from simstudy.config.settings import Settings
from simstudy.config.ties import follow, is_tie, keys_read
from simstudy.validation import InputError

__all__ = ["alternatives", "combinations", "expand_globs", "is_tie", "keys_read", "size"]


def alternatives(key: str, values: list[Any], rule: Any) -> list[Any]:
    """The values to sweep. On a list-valued key, a comma list is the one value; glob() picks among named options."""
    if get_origin(rule) is list and not any(isinstance(value, list) for value in values):
        return [values]
    if not values:
        raise InputError(f"{key} has no values")
    named = [name for part in (rule, *get_args(rule)) if get_origin(part) is Literal for name in get_args(part)]
    return expand_globs(key, values, named)


def expand_globs(key: str, values: list[Any], names: list[str]) -> list[Any]:
    expanded: list[Any] = []
    for value in values:
        matches = value.filter(names) if isinstance(value, Glob) else [value]
        if not matches:
            raise InputError(f"{key}=glob(…) matches nothing. Named values: {', '.join(names) or 'none'}")
        expanded += matches
    return expanded


def size(axes: Settings) -> int:
    return math.prod(map(len, axes.values()))


def combinations(axes: Settings, context: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
    """Each combination, with every tie and formula worked out from its other keys and those of `context`."""
    tied = [key for key, values in axes.items() if any(map(_holds_a_tie, values))]
    for values in itertools.product(*axes.values()):
        combination = dict(zip(axes, values))
        if tied:
            known = {**(context or {}), **combination}
            combination |= {key: follow(key, known) for key in tied}
        yield combination


def _holds_a_tie(value: Any) -> bool:
    return any(map(is_tie, value)) if type(value) is list else is_tie(value)
