"""Text as clock times or elapsed times, in hours."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data.reading.numbers import Describe, first_true, matches
from simstudy.validation import Array, InputError

_STOPWATCH = r"\d{1,3}:[0-5]\d\.\d+"
_CLOCK = (
    r"(?:(?P<days>\d+) days?,? )?(?P<hours>\d{1,3}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"\pZ?(?P<half>(?i:[ap]\.?m\.?))?"
)
_ISO = r"PT(\d+)H(\d\d)M([\d.]+)S"  # OpenDocument's, from 24 hours on.
TIME = f"{_CLOCK}|{_STOPWATCH}|{_ISO}"


def are_ratios(distinct: pa.ChunkedArray) -> bool:
    """As the dilutions 1:10 and 1:20, or the mixtures 70:30 and 50:50."""
    pairs = [re.fullmatch(r"(\d+):(\d+)", cell) for cell in distinct[:100].to_pylist()]
    return all(pair and (pair[1] == "1" or int(pair[1]) + int(pair[2]) == 100) for pair in pairs)


def parse_hours(text: pa.ChunkedArray, describe: Describe) -> Array:
    """With NaN for null."""
    text = pc.replace_substring_regex(text, f"^({_STOPWATCH})$", r"0:\1")
    text = pc.replace_substring_regex(text, f"^{_ISO}$", r"\1:\2:\3")
    if (position := first_true(text.is_valid().to_numpy() & ~matches(text, _CLOCK))) is not None:
        raise InputError(f"{describe(position)} cannot be read as a time; write times as 23:59 or 23:59:59")
    *parts, half_of_day = pc.extract_regex(text, f"^{_CLOCK}$").flatten()
    some_have_seconds = matches(parts[3], ".+").any()
    if some_have_seconds and (position := first_true(matches(text, r"\d+:\d+"))) is not None:
        raise InputError(f"{describe(position)} could be hours or minutes; write it with three parts, like the others")
    days, hours, minutes, seconds = (pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy() for part in parts)
    hours = np.where(matches(half_of_day, "[Aa].*"), hours % 12, hours)
    hours = np.where(matches(half_of_day, "[Pp].*"), hours % 12 + 12, hours)
    return 24 * days + hours + minutes / 60 + seconds / 3600


def on_next_day(hours: Array, name: str) -> Array:
    """Which times are past midnight: those that put the rows in better order if they are a day later."""
    given = hours[~np.isnan(hours)]
    none = np.zeros(len(hours), bool)
    if given.max() >= 24:
        return none
    for way in (1, -1):  # Oldest or newest first.
        if _goes_once_round_the_clock(given[::way]):
            return hours < np.fmax.accumulate(hours[::way])[::way]
    if np.ptp(given) <= 12:
        return none
    if _goes_several_times_round_the_clock(given):
        raise InputError(f"{name} goes round the clock several times; write a closing 8:00 as 32:00, and so on")

    distinct = np.unique(given)
    gaps = np.diff(distinct)
    starts = [0.0, distinct[gaps.argmax() + 1], given[0]]
    disorder = [_steps_out_of_order(np.where(given < start, given + 24, given)) for start in starts]
    if min(disorder) <= len(given) / 4:
        return hours < starts[np.argmin(disorder)]
    if gaps.max() > max(6, 2 * (24 - np.ptp(given))):
        raise InputError(
            f"the times in {name} may run past midnight; if they do, write 1:30 as 25:30, and if not, as 1.5"
        )
    return none


def _goes_once_round_the_clock(hours: Array) -> bool:
    ends_where_it_began = 0 <= hours[0] - hours[-1] <= 1
    return bool(ends_where_it_began and np.ptp(hours) > 6 and np.sum(np.diff(hours) < 0) == 1)


def _goes_several_times_round_the_clock(hours: Array) -> bool:
    moves = np.diff(hours)
    restarts = np.sum((moves == 0) & (hours[1:] == hours[0]))  # One run closes at the time at which the next opens.
    return bool(hours[0] == hours[-1] and 0 < restarts == np.sum(moves < 0) - 1)


def _steps_out_of_order(hours: Array) -> int:
    steps = np.diff(hours)
    return int(min(np.sum(steps < 0), np.sum(steps > 0)))
