"""Confidence limits. They give a standard error only on a scale where they are symmetric about the estimate."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from simstudy.data.reading.summaries import last_digit
from simstudy.data.shrink.faults import named_rows, refuse_rows
from simstudy.validation import Array, InputError

Scale = Literal["linear", "log"]

# Ratios of an interval's longer arm to its shorter one.
_SYMMETRIC, _SKEWED, _FAR_FROM_SYMMETRIC = 1.05, 1.1, 1.5
_USE = {"log": "give --scale log", "linear": "leave out --scale log"}


class Intervals(NamedTuple):
    """An estimate and its limits for each row."""

    middle: Array
    lower: Array
    upper: Array

    def only(self, rows: Array) -> "Intervals":
        return Intervals(*(values[rows] for values in self))


def require_usable_limits(given: Intervals, scale: Scale, labels: pd.Index) -> None:
    """`given` is as the user typed it, without missing values."""
    sides = {
        "the lower limit is above its estimate": given.lower > given.middle,
        "the upper limit is below its estimate": given.upper < given.middle,
        "the two limits are equal": given.lower == given.upper,
    }
    refuse_rows(sides, labels)

    ratios = _arm_ratios(given, scale)
    if ratios.max() <= _SKEWED:
        return
    other: Scale = "log" if scale == "linear" else "linear"
    other_ratios = _arm_ratios(given, other)
    lopsided = ratios > (_SKEWED if other_ratios.max() <= _SYMMETRIC else _FAR_FROM_SYMMETRIC)
    if not lopsided.any():
        return
    problem = f"on the {scale} scale, the limits are far from symmetric in {named_rows(labels, lopsided)}"
    misfits = other_ratios > _FAR_FROM_SYMMETRIC
    if np.median(other_ratios) < np.median(ratios) or other_ratios.max() <= _SKEWED:
        exceptions = f", except in {named_rows(labels, misfits)}" if misfits.any() else ""
        raise InputError(f"{problem}. The {other} scale fits{exceptions}: {_USE[other]}")
    raise InputError(
        f"{problem}, and the {other} scale fits the table no better. Correct or remove what is named, or give "
        "standard errors: exact limits from few events, and limits for proportions, are symmetric on neither scale"
    )


def notes_on_rounding(given: Intervals, labels: pd.Index) -> list[str]:
    """Limits such as 1.00 and 1.01 leave the standard error in doubt by a factor of two or more."""
    widths = given.upper - given.lower
    narrowest = np.sort(np.argsort(widths)[:1000])
    places = last_digit(np.array(given.only(narrowest))).min(axis=0)
    # A row such as 1.1 (1.0 to 1.2) has lost its closing zeros if most rows have more digits.
    coarse = widths[narrowest] < 2.5 * np.minimum(places, np.quantile(places, 0.5, method="lower"))
    if not coarse.any():
        return []
    rows = named_rows(labels[narrowest], coarse)
    return [f"in {rows} the limits differ by one or two in their last digit, which gives only a rough standard error"]


def _arm_ratios(given: Intervals, scale: Scale) -> Array:
    """The least ratio of each row's two arms that the rounding of its numbers allows."""
    ratios = _least_ratios(given, scale, slack=0.0)
    doubtful = np.flatnonzero(ratios > _SYMMETRIC)
    for rows in np.array_split(doubtful, 1 + len(doubtful) // 10_000):
        some = given.only(rows)
        ratios[rows] = _least_ratios(some, scale, slack=_half_last_digit(some))
    return ratios


def _half_last_digit(given: Intervals) -> Array:
    """A row's numbers have a common number of decimals, or else of significant digits, as 0.85 (0.061 to 12)."""
    values = np.array(given)
    places = last_digit(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        leading = 10 ** np.floor(np.log10(np.abs(values)))
        by_digits = leading * np.fmin.reduce(places / leading)
    return np.fmax(places.min(axis=0), by_digits) / 2


def _least_ratios(given: Intervals, scale: Scale, slack: Array | float) -> Array:
    """Each of the three numbers may be off by its `slack`. The ratio is infinite if a limit has no logarithm."""
    least, most = np.array(given) - slack, np.array(given) + slack
    with np.errstate(divide="ignore", invalid="ignore"):
        if scale == "log":
            least, most = np.log(least), np.log(most)
        least, most = Intervals(*least), Intervals(*most)
        upper_over_lower = (least.upper - most.middle) / (most.middle - least.lower)
        lower_over_upper = (least.middle - most.lower) / (most.upper - least.middle)
    return np.nan_to_num(np.maximum(np.maximum(upper_over_lower, lower_over_upper), 1), nan=np.inf, posinf=np.inf)
