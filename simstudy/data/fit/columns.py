"""From a sheet to a response, predictors and weights. Whatever is left out or recoded gets a note."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from simstudy.data.reading.numbers import NotANumberError, first_true, matches
from simstudy.data.reading.table import Kind, Sheet, listed, plain
from simstudy.data.reading.times import on_next_day
from simstudy.validation import Array, InputError

_CLOCK_NAME = r"(?:local|clock|utc)?(?:time|hour|(?:uhr)?zeit|heure|h?ora|tijd|tid)(?:ofday|stamp|utc|\W.*)?"
_COUNTER, _NAMELESS = "a row counter", "no name"  # Two reasons to leave a column out.
_FEW_LABELS = 50
_MOST_INDICATOR_CELLS = 10**8


@dataclass
class Data:
    """Complete rows only."""

    rows: Array  # Their numbers in the file.
    response: str
    y: Array
    terms: list[str]  # The names of the columns of X.
    X: Array
    baselines: dict[int, int]  # From an indicator to the one that its coefficient is compared with.
    weights: Array | None
    notes: list[str]
    is_curve: bool  # X is one column of numbers or dates.
    first_date: np.datetime64 | None  # Set if that column counts days.


class _Factor(NamedTuple):
    """A column of labels. It has no levels if they hardly repeat."""

    codes: Array  # Each row's position among the levels, or NaN.
    levels: list[str]  # In alphabetical order.


class _Terms(NamedTuple):
    """The columns of X, as in `Data`."""

    names: list[str]
    X: Array
    baselines: dict[int, int]


def select(
    sheet: Sheet,
    response: str,
    predictors: list[str] | None = None,
    weights: str | None = None,
    factors: Sequence[str] = (),
) -> Data:
    """The data of a fit.

    Parameters
    ----------
    sheet : the table as it was read
    response, weights : names of columns
    predictors : names of columns. The default is all that can be predictors
    factors : names of predictors whose values are labels, whatever they look like
    """
    sheet = replace(sheet, notes=list(sheet.notes))
    y_column = sheet.find(response)
    weight_column = None if weights is None else sheet.find(weights)
    outcomes = [y_column] if weight_column is None else [y_column, weight_column]
    kinds, labelled = _choose_predictors(sheet, outcomes, predictors or [], factors)
    if not kinds:
        raise InputError(". ".join([f"the table has no predictor for {response}", *sheet.notes]))

    values, first_date = _read_values(sheet, outcomes, kinds, labelled)
    merged_into_dates = _settle_times(sheet, kinds, values)
    chosen = [column for column in kinds if column not in merged_into_dates]
    kept = _complete_rows(sheet, values, weight_column)
    terms = _terms(sheet, {column: values[column][kept] for column in chosen}, labelled)
    return Data(
        rows=sheet.rows[kept],
        response=sheet.names[y_column],
        y=values[y_column][kept],
        terms=terms.names,
        X=terms.X,
        baselines=terms.baselines,
        weights=None if weight_column is None else values[weight_column][kept],
        notes=sheet.notes,
        is_curve=len(chosen) == 1 and chosen[0] not in labelled,
        first_date=first_date,
    )


def _choose_predictors(
    sheet: Sheet, outcomes: list[int], predictors: Sequence[str], factors: Sequence[str]
) -> tuple[dict[int, Kind], dict[int, _Factor]]:
    """What each predictor holds, and the levels of those that hold labels. `outcomes` are the response and weights."""
    declared = list(map(sheet.find, factors))
    chosen = list(dict.fromkeys([*map(sheet.find, predictors), *declared]))
    _refuse_two_roles(sheet, outcomes, chosen)
    candidates = chosen if predictors else sorted(set(range(len(sheet.names))).difference(outcomes))
    kinds = dict(zip(candidates, sheet.kinds(candidates)))
    kinds.update(dict.fromkeys(declared, "text"))
    labelled = {column: _factor(sheet, column) for column in candidates if kinds[column] == "text"}
    for column in chosen:
        if column in labelled and not labelled[column].levels:
            lack = "no labels" if column in declared else "neither numbers, nor dates, nor a few labels"
            raise InputError(f"column {sheet.names[column]} holds {lack} that repeat, on two rows each on average")
    if not predictors:
        chosen = _usable(sheet, outcomes[0], kinds, labelled, declared)
    return {column: kinds[column] for column in chosen}, labelled


def _refuse_two_roles(sheet: Sheet, outcomes: list[int], predictors: list[int]) -> None:
    for column in outcomes:
        if (outcomes + predictors).count(column) > 1:
            raise InputError(f"{sheet.names[column]} can be only one of the response, a predictor and the weights")


def _read_values(
    sheet: Sheet, outcomes: list[int], kinds: dict[int, Kind], labelled: dict[int, _Factor]
) -> tuple[dict[int, Array], np.datetime64 | None]:
    """Each column as numbers, and the date from which the last column of dates is counted."""
    numeric = outcomes + [column for column, kind in kinds.items() if kind in ("numbers", "empty")]
    try:
        values = dict(zip(numeric, sheet.numbers(numeric, "observations").T))
    except NotANumberError as error:
        raise InputError(f"{error}. For a predictor that holds labels, give --factor") from None
    for column in filter(sheet.holds_durations, numeric):
        sheet.notes.append(f"{sheet.title(column)} is counted in days")
    first_date = None
    for column, kind in kinds.items():
        if kind == "text":
            values[column] = labelled[column].codes
        elif kind == "times":
            values[column] = sheet.hours(column)
        elif kind == "dates":
            dates = sheet.dates(column)
            first_date = np.nanmin(dates).astype("datetime64[D]")
            values[column] = (dates - first_date) / np.timedelta64(1, "D")
            sheet.notes.append(f"{sheet.title(column)} is counted in days from {first_date}")
    return values, first_date


def _terms(sheet: Sheet, values: dict[int, Array], labelled: dict[int, _Factor]) -> _Terms:
    """Numbers stay as they are, and labels become indicators."""
    names: list[str] = []
    parts = []
    baselines: dict[int, int] = {}
    for column, cells in values.items():
        title = sheet.title(column)
        if column not in labelled:
            names.append(title)
            parts.append(cells)
            continue
        codes = np.unique(cells).astype(int)
        levels = [labelled[column].levels[code] for code in codes]
        sheet.notes.append(f"{title} becomes indicators, against {levels[0]}, of: {listed(levels[1:])}")
        if len(codes) == 2:
            codes, levels = codes[1:], levels[1:]
        else:  # Without an indicator of its own, the first of several labels would be shrunk more than the others.
            baselines |= dict.fromkeys(range(len(names), len(names) + len(codes)), len(names))
        names += [f"{title}={level}" for level in levels]
        parts += [cells == code for code in codes]
    return _Terms(names, np.array(parts, np.float64).T, baselines)


def _settle_times(sheet: Sheet, kinds: dict[int, Kind], values: dict[int, Array]) -> list[int]:
    """Adds times of day to their dates, and returns their columns. Other times may run on past midnight."""
    added = []
    for column, kind in kinds.items():
        name, hours = sheet.title(column), values[column]
        if kind != "times" and not (kind == "numbers" and plain(name) == "hour"):
            continue
        if np.nanmax(hours) < 13 and _has_column_of_am_and_pm(sheet):
            raise InputError(f"{name} has its AM or PM in another column; write it on a 24-hour clock")
        dates = _dates_for(column, kinds)
        if dates is not None and _is_time_of_day(name, hours, values[dates]):
            values[dates] += hours / 24
            note = f"{name} is added to {sheet.title(dates)}, as its time of day; rename it to keep them apart"
            sheet.notes.append(note)
            added.append(column)
        elif kind == "times":
            values[column] = _running_on(hours, name, sheet.notes)
    return added


def _has_column_of_am_and_pm(sheet: Sheet) -> bool:
    return any(matches(sheet.labels(i)[:20], r"(?i:[ap]\.?m\.?)").all() for i in range(len(sheet.names)))


def _dates_for(times: int, kinds: dict[int, Kind]) -> int | None:
    """The only column of dates, or else one beside the times."""
    dated = [column for column, kind in kinds.items() if kind == "dates"]
    if len(dated) == 1:
        return dated[0]
    return next((column for column in dated if abs(column - times) == 1), None)


def _running_on(hours: Array, name: str, notes: list[str]) -> Array:
    later = on_next_day(hours, name)
    note = f"{name} is counted in hours, so 8:15 is 8.25"
    if later.any():
        note += "; it runs on past midnight, as 24 and more"
    notes.append(note)
    return np.where(later, hours + 24, hours)


def _is_time_of_day(name: str, hours: Array, days: Array) -> bool:
    """A diary's one time a day is likelier a duration, and so is a time with a name of its own."""
    days = days[~np.isnan(days)]
    whole_days = not np.any(days % 1) and len(np.unique(days)) < 0.75 * len(days)
    return whole_days and not np.any((hours < 0) | (hours > 24)) and bool(re.fullmatch(_CLOCK_NAME, plain(name)))


def _factor(sheet: Sheet, column: int) -> _Factor:
    cells = sheet.labels(column)
    distinct = cells.drop_null().unique()
    if len(distinct) > min(0.9 * len(cells), _MOST_INDICATOR_CELLS / len(cells)):
        return _Factor(np.empty(0), [])
    spellings = distinct.to_pylist()
    _, first, level = np.unique(list(map(_folded, spellings)), return_index=True, return_inverse=True)
    codes = np.append(level, np.nan)[pc.index_in(cells, distinct).fill_null(-1).to_numpy()]
    labels_repeat = 2 <= len(first) <= cells.drop_null().length() / 2
    return _Factor(codes, [spellings[i] for i in first] if labels_repeat else [])


def _folded(label: str) -> str:
    """A word is the same in capitals or with a full stop. A code is not: AA, Aa and aa are three genotypes."""
    label = unicodedata.normalize("NFKC", " ".join(label.split())).removesuffix(".")
    is_word = len(label) > 2 and label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return f"{label.casefold()} {'' if is_word or label.casefold() == 'no' else label}"


def _usable(
    sheet: Sheet, response: int, kinds: dict[int, Kind], labelled: dict[int, _Factor], declared: list[int]
) -> list[int]:
    """The predictors, when the user names none but the `declared` factors."""
    usable = []
    left_out: dict[str, list[int]] = defaultdict(list, {_COUNTER: []})
    uses = Counter(sheet.names)
    gaps = [column for column, kind in kinds.items() if kind == "empty" and not sheet.names[column]]
    for column, kind in kinds.items():
        if column in declared:
            usable.append(column)
        elif column in gaps:
            continue
        elif reason := _why_not_usable(sheet, column, kind, labelled, _is_past_a_gap(column, response, gaps)):
            left_out[reason].append(column)
        else:
            if uses[sheet.names[column]] > 1:
                sheet.find(sheet.names[column])  # This refuses the name that two columns have.
            usable.append(column)
    usable = usable or _last_resort(left_out, kinds)
    _note_left_out(sheet, left_out)
    return usable


def _is_past_a_gap(column: int, response: int, gaps: list[int]) -> bool:
    return any(min(column, response) < gap < max(column, response) for gap in gaps)


def _why_not_usable(
    sheet: Sheet, column: int, kind: Kind, labelled: dict[int, _Factor], is_past_a_gap: bool
) -> str | None:
    name = sheet.names[column]
    if kind == "empty":
        return "empty"
    if kind != "text" and plain(name) != "hour" and sheet.numbers_the_rows(column):
        return _COUNTER
    if re.fullmatch("|Unnamed: .*", name, re.DOTALL):
        return _NAMELESS
    if is_past_a_gap and not sheet.labels(column)[-3:].drop_null():
        return "a shorter table beside this one"
    if kind == "text" and not _are_few_labels(labelled[column]):
        _refuse_headings(sheet, column)
        return "names or remarks"
    return None


def _last_resort(left_out: dict[str, list[int]], kinds: dict[int, Kind]) -> list[int]:
    """Takes back a nameless index, such as that of a pandas series, or else a row counter."""
    if len(left_out[_NAMELESS]) == 1:
        (column,) = left_out[_NAMELESS]
        if kinds[column] == "dates" or (column == 0 and kinds[column] != "text"):
            return left_out.pop(_NAMELESS)
    if left_out[_COUNTER]:
        return [left_out[_COUNTER].pop()]
    return []


def _note_left_out(sheet: Sheet, left_out: dict[str, list[int]]) -> None:
    for reason, columns in left_out.items():
        if columns:
            sheet.notes.append(f"not used as a predictor ({reason}): {listed([sheet.title(i) for i in columns])}")


def _refuse_headings(sheet: Sheet, column: int) -> None:
    """A pivot table names each group on its first row alone. Remarks are as sparse, but do not lead the table."""
    given = sheet.labels(column).is_valid().to_numpy()
    if column == 0 and given[0] and 2 <= given.sum() <= len(given) / 2:
        raise InputError(
            f"column {sheet.names[column]} seems to name each group on its first row alone. "
            "Repeat the label on every row or, to leave the column out, name the predictors in --x"
        )


def _are_few_labels(factor: _Factor) -> bool:
    codes, levels = factor
    # A column of occasional remarks would cost all the rows that have none.
    if not 0 < len(levels) <= _FEW_LABELS or np.isnan(codes).mean() >= 0.5:
        return False
    # Nor is it a factor if it says "ok" but for a few words that occur once.
    return bool(len(levels) == 2 or np.sum(np.bincount(codes[~np.isnan(codes)].astype(int)) > 1) > 1)


def _complete_rows(sheet: Sheet, values: dict[int, Array], weight_column: int | None) -> Array:
    """Which rows have every value, and a weight above 0."""
    kept = np.ones(len(sheet.rows), bool)
    counts: Counter[str] = Counter()
    for column, cells in values.items():
        if (missing := np.isnan(cells)).any():
            kept &= ~missing
            counts[sheet.title(column)] = missing.sum()
    if counts:
        worst = ", ".join(f"{name}: {count}" for name, count in counts.most_common(5))
        sheet.notes.append(
            f"{np.sum(~kept)} of {len(kept)} rows have missing values and are left out ({worst}); "
            f"rows {listed(sheet.rows[~kept].tolist())}"
        )
    if weight_column is not None:
        weights = values[weight_column]
        if (row := first_true(weights < 0)) is not None:
            raise InputError(f"{sheet.describe(row, weight_column)} is a negative weight")
        if (weightless := kept & (weights == 0)).any():
            kept &= ~weightless
            sheet.notes.append(f"rows of weight 0 are left out: {listed(sheet.rows[weightless].tolist())}")
    if kept.sum() < 3:
        raise InputError(". ".join([f"a fit needs at least 3 complete rows, and there are {kept.sum()}", *sheet.notes]))
    return kept
