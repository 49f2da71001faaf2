"""Text as numbers and dates. Where a cell could mean two things, the user is asked."""

import contextlib
import string
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.checks import Array, InputError

_EXPORTED = ("#null!", *(f".{letter}" for letter in string.ascii_lowercase))  # By SPSS and by Stata.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", ".", "?", *_EXPORTED)
SIGN = "[%$€£¥]"
EITHER_WAY = r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}"
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"
_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?)"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{4}}"
DATE = rf"\d{{4}}-\d\d|{_MONTH}-\d\d|(?:{_DAY})(?:[T :]\d.*)?"
_DIGITS_OF_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
COMPACT_DATE = rf"{_DIGITS_OF_DATE}(?:\.0)?"  # One missing value makes pandas write them all as floats.
_WITH_MONTH_NAMES = ("%d _ %Y", "%d-_-%Y", "%d_%Y", "_ %d, %Y", "_ %d %Y", "_ %Y", "_-%Y")
_DAY_FORMATS = [
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *(each.replace("_", month) for each in _WITH_MONTH_NAMES for month in ("%b", "%B")),
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ":%H:%M:%S"]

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


def not_a_number(cell: str) -> InputError:
    if "#UNCALCULATED!" in cell:
        return InputError(f"{cell} is a formula that was never calculated. Recalculate the workbook and save it")
    return InputError(f"{cell} is not a finite number. Correct it or, if it marks a missing value, give --missing")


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


def parse_dates(text: pa.ChunkedArray, describe: Describe) -> Array:
    """Dates and times in UTC, with NaT for null. One format must read the whole column, and only one."""
    import pandas as pd

    def read(cells: pa.ChunkedArray, form: str) -> pd.Series:
        return pd.to_datetime(cells.to_pandas(), format=form, errors="coerce", utc=True)

    text = pc.replace_substring_regex(text, rf"^({_DIGITS_OF_DATE})\.0$", r"\1")
    given, example = text.is_valid().to_numpy(), text.filter(matches(text, DATE))[:1]
    forms = [day + time for day in _DAY_FORMATS for time in _TIME_FORMATS if read(example, day + time).notna().any()]
    readings = [read(text, form) for form in ("ISO8601", *forms)]
    unread = [np.flatnonzero(given & each.isna().to_numpy()) for each in readings]
    complete = [each.dt.tz_localize(None).to_numpy("datetime64[us]") for each, u in zip(readings, unread) if not len(u)]
    if not complete:
        raise InputError(f"{describe(min(unread, key=len)[0])} cannot be read as a date; write dates as 2024-12-31")
    for position in np.flatnonzero(given & (complete[0] != complete[-1]))[:1]:
        raise InputError(f"{describe(position)} could have the day or the month first; write dates as 2024-12-31")
    return complete[0]
