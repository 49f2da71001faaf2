"""From a sheet to a response, predictors and weights. Whatever is left out or recoded gets a note."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from simstudy.data.reading.numbers import NotANumberError, matches
from simstudy.data.reading.table import Kind, Sheet, listed, plain
from simstudy.data.reading.times import on_next_day
from simstudy.validation import Array, InputError

_CLOCK_NAME = r"(?:local|clock|utc)?(?:time|hour|(?:uhr)?zeit|heure|h?ora|tijd|tid)(?:ofday|stamp|utc|\W.*)?"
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


def select(
    sheet: Sheet,
    response: str,
    predictors: list[str] | None = None,
    weights: str | None = None,
    factors: Sequence[str] = (),
) -> Data:
    sheet = replace(sheet, notes=list(sheet.notes))
    notes = sheet.notes
    given = [sheet.find(name) for name in (response, weights) if name is not None]
    coded = list(map(sheet.find, factors))
    chosen = list(dict.fromkeys([*map(sheet.find, predictors or []), *coded]))
    for column in [i for i in given if [*given, *chosen].count(i) > 1][:1]:
        raise InputError(f"{sheet.names[column]} can be only one of the response, a predictor and the weights")
    candidates = chosen if predictors else [i for i in range(len(sheet.names)) if i not in given]
    kinds = dict(zip(candidates, sheet.kinds(candidates)))
    kinds.update(dict.fromkeys(coded, "text"))
    labels = {i: _labels(sheet, i) for i in candidates if kinds[i] == "text"}
    for column in [i for i in chosen if i in labels and not labels[i][1]][:1]:
        lack = "no labels" if column in coded else "neither numbers, nor dates, nor a few labels"
        raise InputError(f"column {sheet.names[column]} holds {lack} that repeat, on two rows each on average")
    if not predictors:
        chosen = _usable(sheet, given[0], kinds, labels, coded)
    if not chosen:
        raise InputError(". ".join([f"the table has no predictor for {response}", *notes]))

    numeric = [*given, *(i for i in chosen if kinds[i] in ("numbers", "empty"))]
    try:
        values = dict(zip(numeric, sheet.numbers(numeric, "observations").T))
    except NotANumberError as error:
        raise InputError(f"{error}. For a predictor that holds labels, give --factor") from None
    notes += [f"{sheet.title(i)} is counted in days" for i in numeric if sheet.holds_durations(i)]
    first_date = None
    for column in chosen:
        if kinds[column] == "text":
            values[column] = labels[column][0]
        elif kinds[column] == "times":
            values[column] = sheet.hours(column)
        elif kinds[column] == "dates":
            dates = sheet.dates(column)
            first_date = np.nanmin(dates).astype("datetime64[D]")
            values[column] = (dates - first_date) / np.timedelta64(1, "D")
            notes.append(f"{sheet.title(column)} is counted in days from {first_date}")
    for column in _settle_times(sheet, {i: kinds[i] for i in chosen}, values):
        chosen.remove(column)
    kept = _complete(sheet, values, given[1:], notes)

    terms: list[str] = []
    baselines: dict[int, int] = {}
    parts = []
    for column in chosen:
        name, cells = sheet.title(column), values[column][kept]
        if column not in labels:
            terms.append(name)
            parts.append(cells)
            continue
        codes = np.unique(cells).astype(int)
        levels = [labels[column][1][code] for code in codes]
        notes.append(f"{name} becomes indicators, against {levels[0]}, of: {listed(levels[1:])}")
        # Without an indicator of its own, the first of several labels would be shrunk more than the others.
        first = int(len(codes) == 2)
        if not first:
            baselines |= dict.fromkeys(range(len(terms), len(terms) + len(codes)), len(terms))
        terms += [f"{name}={level}" for level in levels[first:]]
        parts += [cells == code for code in codes[first:]]
    is_curve = len(chosen) == 1 and chosen[0] not in labels
    X, y = np.array(parts, np.float64).T, values[given[0]][kept]
    row_weights = None if weights is None else values[given[1]][kept]
    return Data(
        sheet.rows[kept], sheet.names[given[0]], y, terms, X, baselines, row_weights, notes, is_curve, first_date
    )


def _settle_times(sheet: Sheet, kinds: dict[int, Kind], values: dict[int, Array]) -> list[int]:
    """Adds times of day to their dates, and returns their columns. Other times may run on past midnight."""
    dated, added = [i for i, kind in kinds.items() if kind == "dates"], []
    for column, kind in kinds.items():
        name = sheet.title(column)
        if kind != "times" and (kind != "numbers" or plain(name) != "hour"):
            continue
        halves = (matches(sheet.labels(i)[:20], r"(?i:[ap]\.?m\.?)").all() for i in range(len(sheet.names)))
        if np.nanmax(values[column]) < 13 and any(halves):
            raise InputError(f"{name} has its AM or PM in another column; write it on a 24-hour clock")
        days = [i for i in dated if len(dated) == 1 or abs(i - column) == 1]
        if days and _is_time_of_day(name, values[column], values[days[0]]):
            values[days[0]] += values[column] / 24
            note = f"{name} is added to {sheet.title(days[0])}, as its time of day; rename it to keep them apart"
            sheet.notes.append(note)
            added.append(column)
        elif kind == "times":
            values[column] += 24 * (later := on_next_day(values[column], name))
            overnight = "; it runs on past midnight, as 24 and more" * bool(later.any())
            sheet.notes.append(f"{name} is counted in hours, so 8:15 is 8.25{overnight}")
    return added


def _is_time_of_day(name: str, hours: Array, days: Array) -> bool:
    """A diary's one time a day is likelier a duration, and so is a time with a name of its own."""
    days = days[~np.isnan(days)]
    whole_days = not np.any(days % 1) and len(np.unique(days)) < 0.75 * len(days)
    return whole_days and not np.any((hours < 0) | (hours > 24)) and bool(re.fullmatch(_CLOCK_NAME, plain(name)))


def _labels(sheet: Sheet, column: int) -> tuple[Array, list[str]]:
    """Each row's level, or NaN, and the levels in alphabetical order. There are none if the labels hardly repeat."""
    cells = sheet.labels(column)
    distinct = cells.drop_null().unique()
    if len(distinct) > min(0.9 * len(cells), _MOST_INDICATOR_CELLS / len(cells)):
        return np.empty(0), []
    spellings = distinct.to_pylist()
    _, first, level = np.unique(list(map(_folded, spellings)), return_index=True, return_inverse=True)
    codes = np.append(level, np.nan)[pc.index_in(cells, distinct).fill_null(-1).to_numpy()]
    return codes, [spellings[i] for i in first] if 2 <= len(first) <= cells.drop_null().length() / 2 else []


def _folded(label: str) -> str:
    """A word is the same in capitals or with a full stop. A code is not: AA, Aa and aa are three genotypes."""
    label = unicodedata.normalize("NFKC", " ".join(label.split())).removesuffix(".")
    is_word = len(label) > 2 and label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return f"{label.casefold()} {'' if is_word or label.casefold() == 'no' else label}"


def _usable(
    sheet: Sheet, y: int, kinds: dict[int, Kind], labels: dict[int, tuple[Array, list[str]]], coded: list[int]
) -> list[int]:
    """The predictors, when the user names none."""
    usable, counters = [], []
    left_out: dict[str, list[int]] = defaultdict(list)
    uses = Counter(sheet.names)
    gaps = [i for i, kind in kinds.items() if kind == "empty" and not sheet.names[i]]
    for column, kind in kinds.items():
        name = sheet.names[column]
        if column in coded:
            usable.append(column)
        elif kind == "empty":
            left_out["empty"] += [column] * bool(name)
        elif kind != "text" and plain(name) != "hour" and sheet.numbers_the_rows(column):
            counters.append(column)
        elif not name or name.startswith("Unnamed: "):
            left_out["no name"].append(column)
        elif any(min(column, y) < i < max(column, y) for i in gaps) and not sheet.labels(column)[-3:].drop_null():
            left_out["a shorter table beside this one"].append(column)
        elif kind == "text" and not _are_few_labels(*labels[column]):
            _refuse_headings(sheet, column)
            left_out["names or remarks"].append(column)
        else:
            usable.append(sheet.find(name) if uses[name] > 1 else column)
    indices = [[i] for i in left_out["no name"] if kinds[i] == "dates" or (i == 0 and kinds[i] != "text")]
    if not usable and left_out["no name"] in indices:  # As that of a pandas series.
        usable.append(left_out["no name"].pop())
    if not usable and counters:
        usable.append(counters.pop())
    for reason, columns in {"a row counter": counters, **left_out}.items():
        if columns:
            sheet.notes.append(f"not used as a predictor ({reason}): {listed([sheet.title(i) for i in columns])}")
    return usable


def _refuse_headings(sheet: Sheet, column: int) -> None:
    """A pivot table names each group on its first row alone. Remarks are as sparse, but do not lead the table."""
    given = sheet.labels(column).is_valid().to_numpy()
    if column == 0 and given[0] and 2 <= given.sum() <= len(given) / 2:
        raise InputError(
            f"column {sheet.names[column]} seems to name each group on its first row alone. "
            "Repeat the label on every row or, to leave the column out, name the predictors in --x"
        )


def _are_few_labels(codes: Array, levels: list[str]) -> bool:
    # A column of occasional remarks would cost all the rows that have none.
    if not 0 < len(levels) <= _FEW_LABELS or np.isnan(codes).mean() >= 0.5:
        return False
    # Nor is it a factor if it says "ok" but for a few words that occur once.
    return bool(len(levels) == 2 or np.sum(np.bincount(codes[~np.isnan(codes)].astype(int)) > 1) > 1)


def _complete(sheet: Sheet, values: dict[int, Array], weights: list[int], notes: list[str]) -> Array:
    """Which rows have every value, and a weight above 0."""
    kept = np.ones(len(sheet.rows), bool)
    counts = {}
    for column, cells in values.items():
        if (missing := np.isnan(cells)).any():
            kept &= ~missing
            counts[sheet.title(column)] = missing.sum()
    if counts:
        worst = ", ".join(f"{name}: {counts[name]}" for name in sorted(counts, key=lambda name: -counts[name])[:5])
        notes.append(
            f"{np.sum(~kept)} of {len(kept)} rows have missing values and are left out ({worst}); "
            f"rows {listed(sheet.rows[~kept].tolist())}"
        )
    for column in weights:
        for row in np.flatnonzero(values[column] < 0)[:1]:
            raise InputError(f"{sheet.describe(row, column)} is a negative weight")
        if (weightless := kept & (values[column] == 0)).any():
            kept &= ~weightless
            notes.append(f"rows of weight 0 are left out: {listed(sheet.rows[weightless].tolist())}")
    if kept.sum() < 3:
        raise InputError(". ".join([f"a fit needs at least 3 complete rows, and there are {kept.sum()}", *notes]))
    return kept
