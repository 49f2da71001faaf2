"""Values that follow from other keys of the same cell: a tie, `${noise.n}`, and a formula, `${eval:'sqrt(p)'}`."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from simstudy.formulas import Formula, formula
from simstudy.validation import InputError, unknown

_TIE = re.compile(r"\$\{\s*([\w.]+)\s*\}")
_FORMULA = re.compile(r"""\$\{\s*eval\s*:\s*(['"]?)(.*)\1\s*\}""", re.DOTALL)
_NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*+(?!\s*\()")  # Not the e of 1e3, and not a function.
_CONSTANTS = ("e", "pi")
_GREEK = {"λ": "lam", "β": "beta"}
_GROUPS_OF_A_CELL = ("model", "signal", "noise")  # A formula may leave these out, and write s for signal.s.
_KEYS_OF_LAM = ("noise.sigma", "noise.n")


def is_tie(value: Any) -> bool:
    return isinstance(value, str) and "${" in value


def tied_key(value: Any) -> str | None:
    """The key that a plain tie names."""
    tie = _TIE.fullmatch(value) if is_tie(value) else None
    return tie[1] if tie else None


def formula_text(value: Any) -> str | None:
    """What stands in `${eval:…}`. A tie within it is the same as the key's name."""
    found = _FORMULA.fullmatch(value) if is_tie(value) else None
    return _TIE.sub(r"\1", found[2]) if found else None


def names_read(value: Any) -> set[str]:
    """The names in a tie or a formula, as they are written, or in those within a list or a mapping."""
    if type(value) in (list, dict):
        return set().union(*map(names_read, value.values() if isinstance(value, dict) else value))
    if (text := formula_text(value)) is not None:
        return set(_NAME.findall(text))
    return set(_TIE.findall(value)) if is_tie(value) else set()


def keys_read(value: Any) -> set[str]:
    """The dotted keys that a tie or a formula may read. A short name stands for that key of any group of the cell."""
    keys = names_read(value)
    if tied_key(value) is not None:
        return keys
    short = {_GREEK.get(name, name) for name in keys if "." not in name}
    keys |= {f"{group}.{name}" for group in _GROUPS_OF_A_CELL for name in short}
    return keys | set(_KEYS_OF_LAM) if "lam" in short else keys


def filled_in(value: Any, known: Mapping[str, Any]) -> Any:
    """The value with these names replaced by what they stand for. Other names stay."""
    if type(value) is list:
        return [filled_in(item, known) for item in value]
    if isinstance(value, dict):
        return {name: filled_in(item, known) for name, item in value.items()}
    if names_read(value).isdisjoint(known):
        return value
    if (key := tied_key(value)) is not None:
        return known[key]
    if (text := formula_text(value)) is None:
        return _TIE.sub(lambda tie: str(known.get(tie[1], tie[0])), value)
    text = _NAME.sub(lambda name: _as_term(known[name[0]]) if name[0] in known else name[0], text)
    return f"${{eval:'{text}'}}"


def _as_term(value: Any) -> str:
    if is_tie(value):
        return f"({formula_text(value) or tied_key(value)})"
    return f"({value})" if str(value).startswith("-") else str(value)


def follow(key: str, known: Mapping[str, Any], above: tuple[str, ...] = ()) -> Any:
    """The value of a key, with its ties followed to the end."""
    return _worked_out(key, known[key], known, above)


def _worked_out(key: str, value: Any, known: Mapping[str, Any], above: tuple[str, ...]) -> Any:
    if type(value) is list:
        return [_worked_out(key, item, known, above) for item in value]
    if not is_tie(value):
        return value
    if key in above:
        raise InputError(f"these keys are tied in a circle: {' → '.join([*above, key])}")
    if (text := formula_text(value)) is not None:
        try:
            return evaluate(text, known, lambda other: follow(other, known, (*above, key)))
        except InputError as error:
            raise InputError(f"in {key}={value}: {error}") from None
    other = tied_key(value)
    if other is None:
        raise InputError(
            f"{key}={value} is not allowed: a tie is one whole key, like ${{noise.n}}, "
            "or a formula, like ${eval:'round(sqrt(p))'}"
        )
    if other not in known:
        raise unknown(f"key in {key}={value}:", other, known)
    return follow(other, known, (*above, key))


def evaluate(text: str, keys: Collection[str], value_of: Callable[[str], Any]) -> int | float:
    """The value of a formula of these keys. A whole number is an int."""
    names, parsed = _parsed(text)
    symbols = {symbol: _number(name, keys, value_of) for name, symbol in names.items()}
    result = float(parsed(symbols))
    if not math.isfinite(result):
        given = "".join(f", where {name} is {symbols[symbol]:g}" for name, symbol in names.items())
        raise InputError(f"the formula gives {result}{given}")
    is_whole = math.isclose(result, round(result), rel_tol=1e-15) and abs(result) < 2**53  # As 0.07 * 100 is meant.
    return round(result) if is_whole else result


@lru_cache(maxsize=256)
def _parsed(text: str) -> tuple[dict[str, str], Formula]:
    """The symbol that stands for each name, since a symbol has no dot, and the formula of those symbols."""
    written = (name for name in _NAME.findall(text) if name not in _CONSTANTS)
    names = {name: _GREEK.get(name, name).replace(".", "_") for name in written}
    return names, formula(_NAME.sub(lambda name: names.get(name[0], name[0]), text), names.values())


def _number(name: str, keys: Collection[str], value_of: Callable[[str], Any]) -> float:
    name = _GREEK.get(name, name)
    found = _keys_meant(name, keys)
    if name == "lam" and not found:
        sigma, n = (_number(key, keys, value_of) for key in _KEYS_OF_LAM)
        return sigma * sigma / n if n else math.nan
    if not found:
        raise unknown("key", name, keys)
    if len(found) > 1:
        raise InputError(f"{name} could be {' or '.join(found)}; write the one that you mean")
    return _as_float(found[0], value_of(found[0]))


def _keys_meant(name: str, keys: Collection[str]) -> list[str]:
    if name in keys:
        return [name]
    candidates = [f"{group}.{name}" for group in _GROUPS_OF_A_CELL]
    if name == "n":
        candidates.append("model.rows")
    return [key for key in candidates if key in keys]


def _as_float(key: str, value: Any) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e300:
        raise InputError(f"{key} is {'null' if value is None else value}, and a formula needs a number")
    return float(value)
