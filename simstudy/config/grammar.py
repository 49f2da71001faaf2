"""Hydra's grammar of override values. This is the only file that touches Hydra, and it sets none of its state."""

import math
import re
from functools import lru_cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, QuotedString, RangeSweep

from simstudy.validation import InputError

__all__ = ["MAX_CELLS", "Glob", "parse_values"]

MAX_CELLS = 100_000
_STRUCTURED = re.compile(r"""[\[{'"]|(glob|range|choice|interval|sort|shuffle|int|float|str|bool|tag)\(""")
_BEYOND_THE_GRAMMAR = re.compile(r"[^\x00-\x7f]|[~=&!#^<>;()]|\.(py|r):|\.(py|ya?ml)\b", re.IGNORECASE)


@lru_cache(maxsize=256)
def parse_values(key: str, text: str) -> tuple[Any, ...]:
    """The values that `key=text` sweeps."""
    if _BEYOND_THE_GRAMMAR.search(text) and not _STRUCTURED.match(text):  # A path or a formula is plain text.
        parts = [part.strip() for part in re.split(r",(?![^(]*\))", text)]
        plain = [bool(_BEYOND_THE_GRAMMAR.search(part)) and not _STRUCTURED.match(part) for part in parts]
        return tuple(each for part, kept in zip(parts, plain) for each in ([part] if kept else parse_values(key, part)))
    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")._value
        if isinstance(parsed, RangeSweep):
            return _range(parsed.start, parsed.stop, parsed.step)
    except Exception as error:  # The grammar's functions raise whatever their arguments provoke.
        reason = str(error).splitlines()[0] if str(error) else "bad value"
        raise InputError(f"cannot read {key}={text}: {reason}") from None
    if isinstance(parsed, IntervalSweep):
        raise InputError(f"{key}={text} is not allowed: give a list of values or a range()")
    return tuple(_plain(value) for value in (parsed.list if isinstance(parsed, ChoiceSweep) else [parsed]))


def _range(start: Any, stop: Any, step: Any) -> tuple[Any, ...]:
    if step == 0 or not 0 < (stop - start) / step <= MAX_CELLS:
        raise ValueError(f"a range must hold between 1 and {MAX_CELLS:,} values")
    if all(each == int(each) for each in (start, stop, step)):
        return tuple(map(type(start + step), range(int(start), int(stop), int(step))))
    # Rounding keeps range(0,0.9,0.3) from ending in 0.8999…
    values = (start + i * step for i in range(math.ceil((stop - start) / step - 1e-9)))
    digits = 14 - math.floor(math.log10(max(abs(start), abs(stop))))
    return tuple(round(value, digits) for value in values)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.text if isinstance(value, QuotedString) else value
