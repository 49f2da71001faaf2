"""Text as numbers. Where a cell could mean two things, the user is asked."""

import contextlib
import string
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.validation import Array, InputError

# By SPSS, RevMan and Stata.
_EXPORTED = ("#null!", "not estimable", *(f".{letter}" for letter in string.ascii_lowercase))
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


def first_true(flags: Array) -> int | None:
    """The position of the first true flag, if there is one."""
    return int(np.argmax(flags)) if np.any(flags) else None


def spread_sample(cells: pa.ChunkedArray, most: int) -> pa.ChunkedArray:
    """Up to `most` cells, evenly spaced from the first to the last."""
    return cells.take(np.linspace(0, len(cells) - 1, min(len(cells), most)).astype(int))


class NotANumberError(InputError):
    """A cell is no number, and may be a label."""


def not_a_number(cell: str) -> InputError:
    if "#UNCALCULATED!" in cell:
        return InputError(f"{cell} is a formula that was never calculated. Recalculate the workbook and save it")
    return NotANumberError(f"{cell} is not a finite number. Correct it or, if it marks a missing value, give --missing")


def parse_numbers(
    text: pa.ChunkedArray, height: int, marks: list[str], decimal: str | None, point_is_usual: bool, describe: Describe
) -> Array:
    """`text` holds columns of `height` cells end to end, so that a wide table costs no more than a long one."""
    usual_mark = "." if point_is_usual else None
    # Looking at a few cells settles the decimal mark of most files, and Arrow then refuses any cell that disagrees.
    sample = present(spread_sample(text, 2000), marks)
    mark = decimal or _mark_shown_by(sample) or usual_mark
    if mark == "." and not sample.null_count:
        with contextlib.suppress(pa.ArrowInvalid):
            return _as_floats(text)
    text = present(text, marks)
    if mark == "." or not pc.any(pc.match_substring(text, ".")).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return _as_floats(pc.replace_substring(text, ",", ".") if mark == "," else text)

    mark = _mark_of_all_cells(text, decimal, describe) or usual_mark
    if decimal is None:
        _refuse_doubtful_thousands(text, height, mark, describe)
    ungrouped = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark or '.']}{_SPACES}]", "")
    return _as_floats(pc.replace_substring(pc.replace_substring(ungrouped, ",", "."), "−", "-"))


def _as_floats(text: pa.ChunkedArray) -> Array:
    return text.cast(pa.float64()).to_numpy()


def _mark_shown_by(sample: pa.ChunkedArray) -> str | None:
    """The first decimal mark without which some cell would be no number."""
    is_number = matches(sample, NUMBER)
    for mark, other in _OTHER_MARK.items():
        if np.any(is_number & ~matches(sample, _pattern(other))):
            return mark
    return None


def _mark_of_all_cells(text: pa.ChunkedArray, decimal: str | None, describe: Describe) -> str | None:
    """The decimal mark that the user names or the cells prove. Every cell must be a number under it."""
    given = text.is_valid().to_numpy()
    fits = {mark: matches(text, _pattern(mark)) for mark in _OTHER_MARK}
    if (position := first_true(given & ~fits["."] & ~fits[","])) is not None:
        raise not_a_number(describe(position))
    point, comma = first_true(given & ~fits[","]), first_true(given & ~fits["."])
    if point is not None and comma is not None:
        raise InputError(f"the file mixes decimal marks: {describe(point)}, but {describe(comma)}")
    for mark, proof in ((".", point), (",", comma)):
        if proof is None:
            continue
        if decimal not in (None, mark):
            raise InputError(f"{describe(proof)} does not have the decimal mark {decimal!r}")
        return mark
    return decimal


def _refuse_doubtful_thousands(text: pa.ChunkedArray, height: int, mark: str | None, describe: Describe) -> None:
    """1,234 is read as a thousand only if its column shows that it groups thousands."""
    doubtful = matches(text, EITHER_WAY)
    if mark is not None:
        grouped = pc.match_substring(text, _OTHER_MARK[mark]).fill_null(False).to_numpy().reshape(-1, height)
        column_groups = (grouped & ~doubtful.reshape(-1, height)).any(axis=1, keepdims=True)
        doubtful = (grouped & ~column_groups).ravel()
    if (position := first_true(doubtful)) is not None:
        raise InputError(
            f"{describe(position)} could have a decimal mark or a thousands separator; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
