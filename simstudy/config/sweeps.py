"""Expanding settings into every combination of their values."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from simstudy.config.grammar import Glob
from simstudy.config.settings import Settings
from simstudy.validation import InputError, unknown

_TIE = re.compile(r"\$\{\s*([\w.]+)\s*\}")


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


def is_tie(value: Any) -> bool:
    return isinstance(value, str) and "${" in value


def keys_read(value: Any) -> set[str]:
    """The dotted keys that a tie reads. A plain value reads none."""
    return set(_TIE.findall(value)) if is_tie(value) else set()


def size(axes: Settings) -> int:
    return math.prod(map(len, axes.values()))


def combinations(axes: Settings, context: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
    """Each combination, with every `${key}` replaced by that key's value in it or in `context`."""
    tied = [key for key, values in axes.items() if any(map(is_tie, values))]
    for values in itertools.product(*axes.values()):
        combination = dict(zip(axes, values))
        if tied:
            known = {**(context or {}), **combination}
            combination |= {key: _follow(key, known) for key in tied}
        yield combination


def _follow(key: str, known: Mapping[str, Any]) -> Any:
    chain = [key]
    while is_tie(value := known[chain[-1]]):
        tie = _TIE.fullmatch(value)
        if tie is None:
            raise InputError(f"{chain[-1]}={value} is not allowed: a tie is one whole key, like ${{noise.n}}")
        if tie[1] not in known:
            raise unknown(f"key in {chain[-1]}={value}:", tie[1], known)
        if tie[1] in chain:
            raise InputError(f"these keys are tied in a circle: {' → '.join([*chain, tie[1]])}")
        chain.append(tie[1])
    return value
