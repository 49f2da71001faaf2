"""Text as dates. A month, a quarter or a week stands for its first day."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data.reading.numbers import Describe, first_true, matches
from simstudy.validation import Array, InputError

_YEAR, _MM, _DD = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_WEEK, _HOUR, _SIXTY = r"(0[1-9]|[1-4]\d|5[0-3])", r"([01]\d|2[0-3])", r"([0-5]\d)"
_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?)"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{4}}"
# Patterns, and how to respell what they match.
_PERIODS = {
    rf"{_YEAR}[- /]?(?i:q)([1-4])": r"\1Q\2",
    rf"(?i:q)([1-4])[- /]?{_YEAR}": r"\2Q\1",
    rf"{_YEAR}[- ]?(?i:w){_WEEK}": r"\1W\2-1",
    rf"{_YEAR}[- ]?(?i:w)([1-9])": r"\1W\2-1",
    rf"{_YEAR}(?:/|[- ]?(?i:m))(0?[1-9]|1[0-2])": r"\1/\2/1",
    rf"(0?[1-9]|1[0-2])[-/]{_YEAR}": r"\2/\1/1",
}
# Digits alone. The short codes could be numbers, so they need more than one year and so many distinct values.
_CODES = {
    _YEAR + _MM + _DD: (r"\1-\2-\3", 0),
    _YEAR + _MM + _DD + _HOUR: (r"\1-\2-\3 \4:00", 0),
    _YEAR + _MM + _DD + _HOUR + _SIXTY: (r"\1-\2-\3 \4:\5", 0),
    _YEAR + _MM + _DD + _HOUR + _SIXTY + _SIXTY: (r"\1-\2-\3 \4:\5:\6", 0),
    r"([0-3]?\d)" + _DD + _YEAR: (r"\1/\2/\3", 0),
    r"(0?[1-9]|1[0-2])\.?" + _YEAR: (r"\2/\1/1", 5),
    _YEAR + "0([1-4])": (r"\1Q\2", 5),
    _YEAR + _MM: (r"\1-\2", 5),
    _YEAR + _WEEK: (r"\1W\2-1", 15),
    _YEAR + r"\.?([1-4])": (r"\1Q\2", 10),
    _YEAR + r"\.(0[1-9]|1[0-2]?)": (r"\1-\2", 10),
}
_AS_FLOAT = r"(?:\.0)?"  # One missing value makes pandas write them all so.
DATE = "|".join([rf"\d{{4}}-\d\d|{_MONTH}-\d\d|(?:{_DAY})(?:[T :]\d.*)?", *_PERIODS])
DATE_IN_DIGITS = f"(?:{'|'.join(_CODES)}){_AS_FLOAT}"

_WITH_MONTH_NAMES = ("%d _ %Y", "%d-_-%Y", "%d_%Y", "_ %d, %Y", "_ %d %Y", "_ %Y", "_-%Y")
_DAY_FORMATS = [
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%GW%V-%u"),
    *(form.replace("_", month) for form in _WITH_MONTH_NAMES for month in ("%b", "%B")),
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ":%H:%M:%S"]


def code_of(distinct: pa.ChunkedArray) -> str | None:
    """The pattern by which all these digits are dates."""
    # One value a year, as in the fiscal years 201819 and 201920, is as well a number.
    years = pc.extract_regex(distinct, r"^(?:\d\d?\.?)??(?P<year>(?:19|20)\d\d)").drop_null()
    spans_years = 1 < len(pc.struct_field(years, 0).unique()) < len(distinct)
    allowed = (code for code, (_, least) in _CODES.items() if not least or (spans_years and len(distinct) >= least))
    return next((code for code in allowed if matches(distinct, code + _AS_FLOAT).all()), None)


def are_unpadded_months(text: pa.ChunkedArray) -> bool:
    """As 2024.9 and 2024.11. Read as numbers, they would put October, 2024.10, on January."""
    months = text.drop_null()
    is_early, is_late = matches(months, _YEAR + r"\.[1-9]"), matches(months, _YEAR + r"\.1[0-2]")
    return bool(np.all(is_early | is_late) and is_late.any() and matches(months, r".*\.[3-9]").any())


def _may_be_fiscal_years(text: pa.ChunkedArray) -> bool:
    """Whether each cell, as 2010/11, ends in the next year."""
    if not matches(cells := text.drop_null(), _YEAR + "[-/]" + _MM).all():
        return False
    distinct = cells.unique().to_pylist()
    return len(distinct) > 1 and all(int(cell[5:]) == (int(cell[:4]) + 1) % 100 for cell in distinct)


def _refuse_two_readings(text: pa.ChunkedArray, describe: Describe) -> None:
    first = first_true(text.is_valid().to_numpy()) or 0
    if are_unpadded_months(text):
        raise InputError(
            f"{describe(first)} could be a month or a number; write months as 2024-01, or give --decimal . for numbers"
        )
    if _may_be_fiscal_years(text):
        raise InputError(f"{describe(first)} could be a month or a fiscal year; write 2010-11-01, or the year alone")


def _respelt(text: pa.ChunkedArray) -> pa.ChunkedArray:
    some = text.drop_null()[:100]
    if matches(some, DATE_IN_DIGITS).all() and (code := code_of(pa.chunked_array([text.drop_null().unique()]))):
        text = pc.replace_substring_regex(text, f"^{code}{_AS_FLOAT}$", _CODES[code][0])
        text = pc.replace_substring_regex(text, r"^(\d{4})-1$", r"\1-10")  # As a number, October is 2024.1.
    elif matches(some, "|".join(_PERIODS)).any():
        for pattern, spelling in _PERIODS.items():
            text = pc.replace_substring_regex(text, f"^{pattern}$", spelling)
    for quarter in range(4):
        text = pc.replace_substring(text, f"Q{quarter + 1}", f"-{3 * quarter + 1:02}")
    return text


def parse_dates(text: pa.ChunkedArray, describe: Describe) -> Array:
    """Dates and times in UTC, with NaT for null. One format must read the whole column, and only one."""
    _refuse_two_readings(text, describe)
    text = _respelt(text)
    given = text.is_valid().to_numpy()
    readings = [_read(text, form) for form in _likely_formats(text)]
    unread = [np.flatnonzero(given & np.isnat(dates)) for dates in readings]
    complete = [dates for dates, failures in zip(readings, unread) if not len(failures)]
    if not complete:
        raise InputError(f"{describe(min(unread, key=len)[0])} cannot be read as a date; write dates as 2024-12-31")
    if (position := first_true(given & (complete[0] != complete[-1]))) is not None:
        raise InputError(f"{describe(position)} could have the day or the month first; write dates as 2024-12-31")
    return complete[0]


def _likely_formats(text: pa.ChunkedArray) -> list[str]:
    """ISO's format, and those that read the first cell that looks like a date."""
    example = text.filter(matches(text, rf"{DATE}|\d+W.*"))[:1]
    formats = [day + time for day in _DAY_FORMATS for time in _TIME_FORMATS]
    return ["ISO8601", *(form for form in formats if not np.isnat(_read(example, form)).all())]


def _read(text: pa.ChunkedArray, form: str) -> Array:
    import pandas as pd

    dates = pd.to_datetime(text.to_pandas(), format=form, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]")
