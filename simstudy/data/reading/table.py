"""A table's cells as they were typed, and what they mean."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data.reading.dates import DATE, DATE_IN_DIGITS, are_unpadded_months, code_of, parse_dates
from simstudy.data.reading.numbers import (
    AMOUNT,
    MISSING,
    NUMBER,
    SIGN,
    first_true,
    matches,
    not_a_number,
    parse_numbers,
    present,
    spread_sample,
)
from simstudy.data.reading.summaries import CLOSING_ROWS, statistics_row, total_row
from simstudy.data.reading.summary_labels import PERHAPS_SUMMARY, PERHAPS_TOTAL, SUBTOTAL, summary_at_an_end
from simstudy.data.reading.times import TIME, are_ratios, parse_hours
from simstudy.validation import Array, InputError, unknown

Kind = Literal["empty", "numbers", "dates", "times", "text"]
# What columns are read as: estimates followed by their standard errors, their variances or their two limits,
# a response followed by others, or a design matrix.
Use = Literal["estimates", "variances", "limits", "observations", "design"]

_CODE_DIGITS = [
    *("9" * count + decimals for count in range(2, 10) for decimals in ("", ".9", ".99")),
    *(code for count in range(2, 9) for code in ("9" * count + "8", "9" * count + "7", "8" * (count + 1))),
]
_NINES = [sign * float(digits) for sign in (1, -1) for digits in _CODE_DIGITS]
_ID_NAME = r".*(?:[\W_](?i:id)|[a-z]I[Dd])"  # As patient_id and plotID, but not lipid.
_COUNTER_NAME = (
    r"|unnamed:\d+|\.\.\.\d+|"
    r"(?:row|obs|case|subject|sample)?\.?(?:id|no|nr|number|index|names?|row|obs|record)\.?"
)


def plain(name: str) -> str:
    """A name without letter case, spaces, underscores or the # of a comment."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).lstrip("#")


def listed(items: Sequence[object], most: int = 10) -> str:
    """The first few items, and their number if there are more."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown}, … ({len(items)} in all)" if len(items) > most else shown


def _stores_numbers(cells: pa.ChunkedArray) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
    return any(test(cells.type) for test in (*tests, pa.types.is_duration))


def _joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    chunks = [chunk for cells in columns for chunk in cells.chunks]
    # Arrow compiles a pattern anew for each chunk.
    return pa.chunked_array([pa.concat_arrays(chunks[i : i + 500]) for i in range(0, len(chunks), 500)], pa.string())


def _undo_typesetting(text: dict[int, pa.ChunkedArray], used: Sequence[int], use: Use) -> None:
    """A table of results marks estimates with stars, as 0.52**, and puts standard errors in brackets.

    A journal may print a minus as a dash, and a decimal point as 0·52.
    """
    for column, cells in text.items():
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            text[column] = pc.replace_substring(pc.replace_substring_regex(cells, r"^\s*–([\d.·])", r"-\1"), "·", ".")
    if used[0] in text and pc.any(pc.match_substring(text[used[0]], "*")).as_py():
        text[used[0]] = pc.replace_substring_regex(text[used[0]], r"(\d)\s*\*+\s*$", r"\1")
    if use == "estimates" and len(used) > 1 and used[1] in text and pc.any(pc.ends_with(text[used[1]], ")")).as_py():
        text[used[1]] = pc.replace_substring_regex(text[used[1]], r"^\s*\((.*)\)$", r"\1")


def _common_signs(text: dict[int, pa.ChunkedArray]) -> dict[int, str]:
    """For each column whose first cells have a sign such as % or €, that sign."""
    columns = list(text)
    top = present(_joined([cells[:100] for cells in text.values()]), [""])
    signs = {}
    for position in np.flatnonzero(matches(top, AMOUNT)):
        column = columns[position * len(columns) // len(top)]
        signs[column] = pc.extract_regex(top[position], f"(?P<sign>{SIGN})")["sign"].as_py()
    return signs


def _kind_of_text(cells: pa.ChunkedArray, is_factor: bool, has_decimal: bool) -> Kind:
    """`has_decimal` says that the user has named the decimal mark, so that 12.2024 is a number."""
    tally = spread_sample(cells, 10_000).value_counts()
    distinct, counts = pa.chunked_array([tally.field(0)]), tally.field(1).to_numpy()

    def most_match(pattern: str) -> bool:
        matching = matches(distinct, pattern)
        return bool(max(matching.mean(), np.average(matching, weights=counts)) >= 0.5)

    if most_match(DATE):
        return "dates"
    if is_factor:  # Whatever its labels look like.
        return "text"
    if most_match(TIME) and not are_ratios(distinct):
        return "times"
    is_coded = code_of(distinct) or are_unpadded_months(distinct)
    if is_coded and not (has_decimal and matches(distinct, r".*\.\d*[1-9]\d*").any()):
        return "dates"
    # Errors of a spreadsheet and measurements with a unit are faulty numbers, and `Sheet.numbers` says so.
    measured = rf"[<>$€£¥(]?\s?(?:{NUMBER})\s?\D{{0,5}}" if counts.mean() < 2 else NUMBER
    return "numbers" if most_match(rf"{measured}|{AMOUNT}|#[A-Z/0]+[!?]|(?i:[+-]?inf)") else "text"


def _names_a_counter(name: str) -> bool:
    if name == "NO":  # Nitric oxide.
        return False
    return bool(re.fullmatch(_COUNTER_NAME, plain(name)) or re.fullmatch(_ID_NAME, name))


def _adding_up(values: Array, marked: Array) -> int | None:
    """The first of the `marked` rows that is the sum of its neighbours, if in some column most of them are."""
    parts = np.pad(np.nan_to_num(values), ((0, 0), (1, 0)))
    parts[:, marked + 1] = 0
    starts = np.r_[0, marked + 1]
    sums, terms = np.add.reduceat(parts, starts, axis=1), np.add.reduceat(parts != 0, starts, axis=1)
    for side in (slice(-1), slice(1, None)):  # The parts stand above their total, or below it.
        agree = np.isclose(sums[:, side], values[:, marked], rtol=1e-6, atol=0) & (terms[:, side] > 1)
        if agree.mean(axis=1).max() > 0.5:
            return int(marked[agree.any(axis=0)][0])
    return None


@dataclass(frozen=True)
class Sheet:
    """A table as it was read. Columns are given by position."""

    names: list[str]
    columns: list[pa.ChunkedArray]  # Text, or the type that a workbook or Parquet stored.
    rows: Array  # The row numbers that the user sees in the file.
    separator: str = ""
    notes: list[str] = field(default_factory=list)  # What the user should be told.
    headed: bool = True
    decimal: str | None = None
    missing: tuple[str, ...] = ()

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def find(self, name: str) -> int:
        exact = [i for i, own in enumerate(self.names) if own == name]
        similar = exact or [i for i in range(len(self.names)) if plain(self.title(i)) == plain(name)]
        if not similar:
            raise unknown("column", name, filter(None, self.names))
        if len(similar) > 1:
            raise InputError(f"columns {' and '.join(str(i + 1) for i in similar)} are both called {name}; rename one")
        return similar[0]

    def text(self, column: int) -> pa.ChunkedArray:
        cells = self.columns[column]
        try:
            return cells if cells.type == pa.string() else cells.cast(pa.string())
        except pa.ArrowException:
            return pa.chunked_array([[None if cell is None else str(cell) for cell in cells.to_pylist()]], pa.string())

    def labels(self, column: int) -> pa.ChunkedArray:
        """Trimmed text, with null for a missing value. Among labels, "none" is one of them, and Na is sodium."""
        text = pc.utf8_trim_whitespace(self.text(column))
        words = pa.array([word for word in ("Na", "Nan", "Nat") if word not in self.missing], pa.string())
        marks = [mark for mark in MISSING if mark != "none"] + self._own_marks
        return pc.if_else(pc.is_in(text, words), text, present(text, marks))

    def numbers(self, columns: Sequence[int], use: Use = "estimates") -> Array:
        """A (rows, columns) array, with NaN for a missing value. Any other cell that is no number is an error."""
        self._refuse_summary_label(columns)
        values = self._values(columns, use)
        if np.isinf(values).any():
            j, row = np.argwhere(np.isinf(values))[0]
            raise not_a_number(self.describe(row, columns[j]))
        if (total := total_row(values)) is not None:
            raise InputError(f"row {self.rows[total]} holds the total of other rows; remove it")
        self._refuse_subtotals(values, columns)
        if use != "design":  # Without a response, a centre point is a row of means.
            self._refuse_statistics(values, columns)
            self._refuse_nines(values, columns)
        return values.T

    def _values(self, columns: Sequence[int], use: Use) -> Array:
        """One row for each of the columns."""
        values = np.empty((len(columns), len(self.rows)))
        typed = []
        for j, column in enumerate(columns):
            if self.holds_durations(column):
                values[j] = self.columns[column].to_numpy() / np.timedelta64(1, "D")
            elif _stores_numbers(self.columns[column]):
                values[j] = self.columns[column].cast(pa.float64(), safe=False).to_numpy()
            else:
                typed.append(j)
        if typed:
            values[typed] = self._parsed([columns[j] for j in typed], columns, use)
        for mark in self.missing:  # -999 is also written -999.0.
            with contextlib.suppress(ValueError):
                values[values == float(mark)] = np.nan
        return values

    def _parsed(self, typed: list[int], used: Sequence[int], use: Use) -> Array:
        """The `typed` columns, which are those of the `used` ones that hold text."""
        height = len(self.rows)
        text = {column: self.text(column) for column in typed}
        if use in ("estimates", "variances", "limits"):
            _undo_typesetting(text, used, use)
        signs = _common_signs(text)
        for column, sign in signs.items():
            text[column] = self._without_sign(text[column], column, sign)
        self._require_percent_alike(used, [column for column, sign in signs.items() if sign == "%"], use)
        if use == "observations" and used[0] in text:
            text[used[0]] = self._truth_as_digits(text[used[0]])

        def describe(position: int) -> str:
            return self.describe(position % height, typed[position // height])

        cells, point_is_usual = _joined([text[column] for column in typed]), self.separator in (",", "")
        return parse_numbers(cells, height, self._marks, self.decimal, point_is_usual, describe).reshape(-1, height)

    def _require_percent_alike(self, used: Sequence[int], in_percent: list[int], use: Use) -> None:
        """5% is read as 5, which an error that is written as 0.01 would not fit."""
        if use in ("observations", "design"):
            return
        measured = used[: 3 if use == "limits" else 2]
        titles, marked = " and ".join(map(self.title, measured)), set(in_percent).intersection(measured)
        if marked and use == "variances":
            raise InputError(f"% leaves the unit of a variance in doubt; write {titles} as plain numbers")
        if marked and marked != set(measured):
            count, verb = ("one", "has") if len(marked) == 1 else ("two", "have")
            raise InputError(f"only {count} of {titles} {verb} %; write them alike")

    def _without_sign(self, text: pa.ChunkedArray, column: int, sign: str) -> pa.ChunkedArray:
        """All of the column's cells must have the sign."""
        cells = present(text, self._marks)
        lacking = pc.invert(pc.match_substring(cells, sign)).fill_null(False).to_numpy()
        if (row := first_true(lacking)) is not None:
            raise InputError(f"{self.describe(row, column)} lacks the {sign} that others in its column have")
        self.notes.append(f"{self.title(column)} is counted in {sign}")
        return pc.replace_substring_regex(cells, rf"\pZ?{re.escape(sign)}\pZ?", "", max_replacements=1)

    def _truth_as_digits(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """A column of True and False as 1 and 0, and any other as it is."""
        if matches(present(text[:100], [""]), "(?i:true|false)").any():
            words = pc.ascii_lower(present(text, self._marks))
            if matches(words.drop_null(), "true|false").all():
                return pc.if_else(pc.equal(words, "true"), "1", "0")
        return text

    def holds_durations(self, column: int) -> bool:
        """`numbers` gives these in days."""
        return bool(pa.types.is_duration(self.columns[column].type))

    def dates(self, column: int) -> Array:
        return parse_dates(self._spelt_out(column), lambda row: self.describe(row, column))

    def hours(self, column: int) -> Array:
        return parse_hours(self._spelt_out(column), lambda row: self.describe(row, column))

    def _spelt_out(self, column: int) -> pa.ChunkedArray:
        """The cells that are present. As text, a long date in digits that is stored as a float has an exponent."""
        if pa.types.is_floating((cells := self.columns[column]).type):
            with contextlib.suppress(pa.ArrowInvalid):
                return present(cells.cast(pa.int64()).cast(pa.string()), self._marks)
        return present(self.text(column), self._marks)

    def kinds(self, columns: Sequence[int]) -> list[Kind]:
        """What half of each column's cells, or of its distinct values, are. So a repeated stray word is no label."""
        typed = [i for i in columns if self.columns[i].type == pa.string()]
        # The first cells of all columns are judged at once, which settles most of a wide table.
        top = present(_joined([self.columns[i][:20] for i in typed]), [""])
        are_numbers = (matches(top, NUMBER) & ~matches(top, DATE_IN_DIGITS)).reshape(-1, min(20, len(self.rows)))
        plainly_numbers = set(itertools.compress(typed, map(all, are_numbers)))
        return ["numbers" if i in plainly_numbers else self._kind(i) for i in columns]

    def _kind(self, column: int) -> Kind:
        stored = self.columns[column]
        if _stores_numbers(stored):
            if stored.null_count == len(stored):
                return "empty"
            if self.holds_durations(column) or not re.fullmatch(DATE_IN_DIGITS, str(pc.min(stored))):
                return "numbers"
        cells = self._spelt_out(column).drop_null()
        if not len(cells):
            return "empty"
        return _kind_of_text(cells, is_factor=pa.types.is_dictionary(stored.type), has_decimal=bool(self.decimal))

    def numbers_the_rows(self, column: int, by_name: bool = False) -> bool:
        """Whether a column counts the rows from 0 or 1, or holds distinct whole numbers under a name such as Id."""
        is_named = _names_a_counter(self.names[column])
        starts_to_count = str(self.columns[column][0]).strip() in ("0", "1", "0.0", "1.0")
        if not is_named and (by_name or not starts_to_count):
            return False
        try:
            values = self.labels(column).drop_null().cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return False
        if len(values) <= len(self.rows) / 2:
            return False
        if np.all(np.diff(values) == 1):
            return True
        return bool(is_named and np.all(values == np.round(values)) and len(np.unique(values)) == len(values))

    def describe(self, row: int, column: int) -> str:
        cell = str(self.columns[column][int(row)])[:40]
        return f"{cell!r} in column {self.names[column] or column + 1}, row {self.rows[row]}"

    def without_empty_rows(self) -> "Sheet":
        empty = np.arange(len(self.rows))
        for cells in self.columns:
            if not len(empty):
                return self
            cells = cells.take(empty) if len(empty) < len(cells) else cells
            blank = cells.is_null() if _stores_numbers(cells) else pc.equal(pc.utf8_trim_whitespace(cells), "")
            empty = empty[blank.to_numpy()]
        return self._only(np.delete(np.arange(len(self.rows)), empty))

    def without_footnotes(self) -> "Sheet":
        """Footnotes stand below an empty row, and each is one cell of words."""
        start = np.flatnonzero(np.diff(self.rows, prepend=0) > 1).max(initial=0)
        if not start or len(self.rows) - start > 50 or len(self.columns) < 2:
            return self
        below = _joined([self.text(i)[start:] for i in range(len(self.columns))])
        filled = matches(below, r".*\S.*").reshape(len(self.columns), -1)
        words = matches(below, r".*\pL\pL.*").reshape(len(self.columns), -1)
        if np.any(filled.sum(axis=0) > 1) or np.any(filled & ~words):
            return self
        note = f"footnotes are skipped: rows {listed(self.rows[start:].tolist())}"
        return replace(self._only(np.arange(start)), notes=[*self.notes, note])

    def without_units(self) -> "Sheet":
        """Without the one or two rows of units right under the header."""
        sheet = self
        for _ in range(2):
            units = sheet._units()
            if not units:
                break
            note = f"row {sheet.rows[0]} is taken for units, and skipped: {listed(units)}"
            sheet = replace(sheet._below_first_row(), notes=[*sheet.notes, note])
        return sheet

    def _units(self) -> list[str]:
        """The units in the first row, if that is what it holds: words, and no value, over numbers or dates."""
        first = present(_joined([self.text(i)[:1] for i in range(len(self.columns))]), self._marks)
        # An error of a spreadsheet or a mistyped number is no unit, but 1/s is.
        is_value = matches(first, r"[^\pL(\[]*\d.*|#.+") & ~matches(first, r"1/\pL.*|10\^.*\pL")
        given = np.flatnonzero(first.is_valid()).tolist()
        if len(self.rows) < 2 or is_value.any() or not given:
            return []
        kinds = self._below_first_row().kinds(given)
        measured = [i for i, kind in zip(given, kinds) if kind not in ("text", "empty")]
        units = first.take(pa.array(measured, pa.int64()))
        has_label = np.delete(matches(first, r"[^(\[]*\pL.*"), measured).any()
        if has_label and len(units.unique()) < 2:  # One word then more likely says that nothing was measured.
            return []
        return units.to_pylist() if matches(units, r".*[\pL%$€£¥°].*").any() else []

    def _below_first_row(self) -> "Sheet":
        return self._only(np.arange(1, len(self.rows)))

    def _only(self, kept: Array) -> "Sheet":
        return replace(self, columns=[cells.take(kept) for cells in self.columns], rows=self.rows[kept])

    @cached_property
    def _own_marks(self) -> list[str]:
        return [form for mark in self.missing for form in (mark.strip(), mark.strip().lower())]

    @cached_property
    def _marks(self) -> list[str]:
        return [*MISSING, *self._own_marks]

    def _refuse_summary_label(self, used: Sequence[int]) -> None:
        # Past the first column without a name come jottings beside the table.
        width = [*self.names, ""].index("", max(used) + 1)
        worded = [i for i, cells in enumerate(self.columns[:width]) if not _stores_numbers(cells)]
        if found := summary_at_an_end([self.text(i) for i in worded]):
            raise self._not_an_observation(found[0], worded[found[1]])

    def _not_an_observation(self, row: int, column: int) -> InputError:
        return InputError(f"{self.describe(row, column)} marks a summary, not an observation; remove or rename the row")

    def _first_unused(self, used: Sequence[int]) -> list[int]:
        """Where the labels of the rows are likely to be."""
        return sorted(set(range(len(self.columns))).difference(used))[:3]

    def _refuse_subtotals(self, values: Array, used: Sequence[int]) -> None:
        """Among the rows, "total" may be a label like any other, unless most such rows add up their neighbours."""
        for column in self._first_unused(used):
            if _stores_numbers(self.columns[column]):
                continue
            labels = self.text(column)
            if (row := first_true(matches(labels, SUBTOTAL))) is not None:
                raise self._not_an_observation(row, column)
            marked = np.flatnonzero(matches(labels, PERHAPS_TOTAL))
            if len(marked) and (row := _adding_up(values, marked)) is not None:
                raise self._not_an_observation(row, column)

    def _refuse_statistics(self, values: Array, used: Sequence[int]) -> None:
        # A row stands apart if it is the first below an empty row, or the first without a proper label.
        marks = [np.diff(self.rows, prepend=self.rows[0])[-100:] > 1]
        for column in self._first_unused(used):
            marks.append(matches(self.text(column)[-100:].fill_null(""), PERHAPS_SUMMARY))
        apart = np.any(marks & (np.cumsum(marks, axis=1) == 1), axis=0)[-CLOSING_ROWS:]
        found = statistics_row(values, apart)
        if found is None:
            return
        finding = f"row {self.rows[found.position]} holds the {found.statistic} of the rows above it"
        if found.is_certain:
            raise InputError(f"{finding}; remove all summaries or, if it is an observation, move it to the top")
        self.notes.append(f"{finding}, perhaps by chance, and is used")

    def _refuse_nines(self, values: Array, used: Sequence[int]) -> None:
        """A value such as -999 is a code if it lies far from all the others, or is the only kind below 0."""
        if "NA" in self.missing:
            return
        ends = np.c_[np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]
        for j, end in np.argwhere(np.isin(ends, _NINES)):
            code, others = ends[j, end], values[j][np.isfinite(values[j]) & ~np.isin(values[j], _NINES)]
            if len(others) > 4 and (code < 0 <= others.min() or np.abs(others - code).min() > 3 * np.ptp(others) > 0):
                raise InputError(
                    f"{self.describe(int(np.argmax(values[j] == code)), used[j])} looks like a code for a missing "
                    f"value. If it is, give --missing {code:.12g}; if it is a measurement, give --missing NA"
                )
