"""Text as numbers. Where a cell could mean two things, the user is asked."""

import contextlib
import string
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.validation import Array, InputError

_EXPORTED = ("#null!", *(f".{letter}" for letter in string.ascii_lowercase))  # By SPSS and by Stata.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", ".", "?", *_EXPORTED)
_CURRENCIES = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|BRL|SEK|NOK|DKK|PLN|Rs|[Kk]r|zł|Kč"
SIGN = f"(?:%|{_CURRENCIES})"
EITHER_WAY = r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}"
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"

Describe = Callable[[int], str]  # From a cell's position to its text, column and row.


def _pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps grouped thousands."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+)"
    return rf"[+\-−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+\-−]?\d+)?"


NUMBER = f"{_pattern('.')}|{_pattern(',')}"
AMOUNT = rf"[+\-−]?{SIGN}\pZ?(?:{NUMBER})|(?:{NUMBER})\pZ?{SIGN}"


def matches(text: pa.ChunkedArray, pattern: str) -> Array:
    """Which cells the pattern matches whole. A missing cell matches nothing."""
    return pc.match_substring_regex(text, f"(?s)^(?:{pattern})$").fill_null(False).to_numpy()


def present(text: pa.ChunkedArray, marks: list[str]) -> pa.ChunkedArray:
    """Trimmed text, with null for the marks of a missing value."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(marks)), pa.scalar(None, text.type), text)


class NotANumberError(InputError):
    pass


def not_a_number(cell: str) -> InputError:
    if "#UNCALCULATED!" in cell:
        return InputError(f"{cell} is a formula that was never calculated. Recalculate the workbook and save it")
    return NotANumberError(f"{cell} is not a finite number. Correct it or, if it marks a missing value, give --missing")


def parse_numbers(
    text: pa.ChunkedArray, height: int, marks: list[str], decimal: str | None, point_is_usual: bool, describe: Describe
) -> Array:
    """`text` holds columns of `height` cells end to end, so that a wide table costs no more than a long one."""
    # Looking at a few cells settles the decimal mark of most files, and Arrow then refuses any cell that disagrees.
    sample = text.take(np.linspace(0, len(text) - 1, min(len(text), 2000)).astype(int))
    sample = present(sample, marks)
    shown = {mark: ~matches(sample, _pattern(other)) & matches(sample, NUMBER) for mark, other in _OTHER_MARK.items()}
    mark = decimal or next((each for each in shown if shown[each].any()), "." if point_is_usual else None)
    if mark == "." and not sample.null_count:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy()
    text = present(text, marks)
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return (pc.replace_substring(text, ",", ".") if mark == "," else text).cast(pa.float64()).to_numpy()

    given = text.is_valid().to_numpy()
    fits = {each: matches(text, _pattern(each)) for each in _OTHER_MARK}
    for position in np.flatnonzero(given & ~fits["."] & ~fits[","])[:1]:
        raise not_a_number(describe(position))
    proof = {each: np.flatnonzero(given & ~fits[other]) for each, other in _OTHER_MARK.items()}
    if len(proof["."]) and len(proof[","]):
        raise InputError(f"the file mixes decimal marks: {describe(proof['.'][0])}, but {describe(proof[','][0])}")
    mark = decimal or next((each for each in proof if len(proof[each])), "." if point_is_usual else None)
    doubtful = matches(text, EITHER_WAY)
    if mark is not None:
        for position in proof[_OTHER_MARK[mark]][:1]:
            raise InputError(f"{describe(position)} does not have the decimal mark {mark!r}")
        # 1,234 is read as a thousand only if its column shows that it groups thousands.
        grouped = pc.match_substring(text, _OTHER_MARK[mark]).fill_null(False).to_numpy().reshape(-1, height)
        grouping = (grouped & ~doubtful.reshape(-1, height)).any(axis=1, keepdims=True)
        doubtful = (grouped & ~grouping).ravel()
    for position in np.flatnonzero(doubtful)[: 0 if decimal else 1]:
        raise InputError(
            f"{describe(position)} could have a decimal mark or a thousands separator; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    text = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark or '.']}{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-").cast(pa.float64()).to_numpy()
