"""The values of an override, in Hydra's grammar. None of Hydra's state is set."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, QuotedString, RangeSweep, Sweep

from simstudy.validation import InputError

__all__ = ["MAX_CELLS", "Glob", "parse_values"]

MAX_CELLS = 100_000
_STRUCTURED = re.compile(r"""[\[{'"]|(glob|range|choice|interval|sort|shuffle|int|float|str|bool|tag)\(""")
_BEYOND_THE_GRAMMAR = re.compile(r"[^\x00-\x7f]|[~=&!#^<>;()]|\$\{|\.(py|r):|\.(py|ya?ml)\b", re.IGNORECASE)
_RANGE = re.compile(r"\brange\([^()]*\)")


@lru_cache(maxsize=256)
def parse_values(key: str, text: str) -> tuple[Any, ...]:
    """The values that `key=text` sweeps. A path, a tie or a formula needs no quotes, as it would in Hydra."""
    parts = _between_commas(text)
    if not any(map(_is_plain_text, parts)):
        return _in_hydras_grammar(key, text)
    values: list[Any] = []
    for part in parts:
        values += [part] if _is_plain_text(part) else _in_hydras_grammar(key, part)
    return tuple(values)


def _is_plain_text(part: str) -> bool:
    return bool(_BEYOND_THE_GRAMMAR.search(part)) and not _STRUCTURED.match(part)


def _between_commas(text: str) -> list[str]:
    """A comma inside brackets or quotes separates nothing. An apostrophe within a word opens no quote."""
    parts, start, depth, quote, previous = [], 0, 0, "", ","
    for position, character in enumerate(text):
        if quote:
            if character == quote and previous != "\\":
                quote = ""
        elif character in "'\"" and previous in ",:=([{":
            quote = character
        elif character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        elif character == "," and depth <= 0:
            parts.append(text[start:position].strip())
            start = position + 1
        if not character.isspace():
            previous = character
    return [*parts, text[start:].strip()]


def _in_hydras_grammar(key: str, text: str) -> tuple[Any, ...]:
    try:
        # Hydra sorts a range by swapping its ends, which changes the values unless the step divides its length.
        spelt_out = _RANGE.sub(lambda found: _as_choice(found[0]), text) if "sort(" in text else text
        return tuple(_swept(_parsed(spelt_out)))
    except Exception as error:  # The grammar's functions raise whatever their arguments provoke.
        reason = str(error).splitlines()[0] if str(error) else "bad value"
        raise InputError(f"cannot read {key}={text}: {reason}") from None


def _parsed(text: str) -> Any:
    return OverridesParser.create().parse_override(f"key={text}").value()


def _as_choice(text: str) -> str:
    return f"choice({','.join(map(repr, _swept(_parsed(text))))})"


def _swept(parsed: Any) -> Iterator[Any]:
    if isinstance(parsed, IntervalSweep):
        raise ValueError("give a list of values or a range()")
    if isinstance(parsed, RangeSweep):
        yield from _range(parsed.start, parsed.stop, parsed.step)
    elif isinstance(parsed, ChoiceSweep):
        for option in parsed.list:
            yield from _swept(option)
    else:
        yield _plain(parsed)


def _range(start: Any, stop: Any, step: Any) -> list[Any]:
    if step == 0 or not 0 < (stop - start) / step <= MAX_CELLS:
        raise ValueError(f"a range must hold between 1 and {MAX_CELLS:,} values")
    if all(number == int(number) for number in (start, stop, step)):
        return list(map(type(start + step), range(int(start), int(stop), int(step))))
    # Rounding keeps range(0,0.9,0.3) from ending in 0.8999…
    count = math.ceil((stop - start) / step - 1e-9)
    digits = 14 - math.floor(math.log10(max(abs(start), abs(stop))))
    return [round(start + i * step, digits) for i in range(count)]


def _plain(value: Any) -> Any:
    if isinstance(value, Sweep):
        raise ValueError("a sweep cannot stand inside brackets; write out the list")
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
