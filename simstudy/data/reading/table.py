"""A table's cells as they were typed, and what they mean."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data.reading.dates import DATE, DATE_IN_DIGITS, code_of, parse_dates
from simstudy.data.reading.numbers import AMOUNT, MISSING, NUMBER, SIGN, matches, not_a_number, parse_numbers, present
from simstudy.data.reading.summaries import CLOSING_ROWS, statistics_row, total_row
from simstudy.data.reading.times import TIME, are_ratios, parse_hours
from simstudy.validation import Array, InputError, unknown

Kind = Literal["empty", "numbers", "dates", "times", "text"]
# What columns are read as: estimates then their standard errors, a response then others, or a design matrix.
Use = Literal["estimates", "observations", "design"]

_TOTAL = r"(?i:total[es]?|sums?|summe|(?:ins)?gesamt|.* total)|All"  # ALL is a leukaemia.
_WHOLE_YEAR = r"(?i:annual|(?:full |whole )?year(?:ly)?|fy|jahr|année|anual)"
_AVERAGE = r"(?i:means?|averages?|avg|median|mittelwert|moyenne|sd|std|st\w*\W*dev\w*|summary|overall|pooled(?: es)?)"
_META_ANALYSIS = r"(?i:[rf]e model|(?:random|fixed|common|equal)\Weffects?(?: model)?|meta\W?analysis)"
_ASIDE = r"\W*(?:\(.*\))?"
_QUALIFIER = r"(?i:grand|sub|overall|column|weighted|national|d\+l|i-v|m-h)"
_SUMMARY = rf"\W*(?:{_QUALIFIER}\W*)?(?:{_TOTAL}|{_AVERAGE}|{_META_ANALYSIS}){_ASIDE}"
_PERHAPS_SUMMARY = r"\W*|(?i:n|m|ø|count|min\w*|max\w*|combined|all .*)\W*"  # Max may be a child.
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
    return ", ".join(map(str, items[:most])) + f", … ({len(items)} in all)" * (len(items) > most)


def _stores_numbers(cells: pa.ChunkedArray) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)
    return any(test(cells.type) for test in (*tests, pa.types.is_duration))


def _joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    chunks = [chunk for cells in columns for chunk in cells.chunks]
    # Arrow compiles a pattern anew for each chunk.
    return pa.chunked_array([pa.concat_arrays(chunks[i : i + 500]) for i in range(0, len(chunks), 500)], pa.string())


@dataclass(frozen=True)
class Sheet:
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
        exact = [i for i, each in enumerate(self.names) if each == name]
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
        words = pc.is_in(
            text, pa.array([each for each in ("Na", "Nan", "Nat") if each not in self.missing], pa.string())
        )
        return pc.if_else(words, text, present(text, [mark for mark in MISSING if mark != "none"] + self._own_marks))

    def numbers(self, columns: Sequence[int], use: Use = "estimates") -> Array:
        """A (rows, columns) array, with NaN for a missing value. Any other cell that is no number is an error."""
        self._refuse_summary_label(columns)
        height = len(self.rows)
        values = np.empty((len(columns), height))
        typed = [j for j, column in enumerate(columns) if not _stores_numbers(self.columns[column])]
        for j in set(range(len(columns))).difference(typed):
            if self.holds_durations(columns[j]):
                values[j] = self.columns[columns[j]].to_numpy() / np.timedelta64(1, "D")
            else:
                values[j] = self.columns[columns[j]].cast(pa.float64(), safe=False).to_numpy()
        if typed:
            values[typed] = parse_numbers(
                _joined(self._in_digits(columns, typed, use)),
                height,
                self._marks,
                self.decimal,
                self.separator in (",", ""),
                lambda position: self.describe(position % height, columns[typed[position // height]]),
            ).reshape(-1, height)
        for mark in self.missing:  # -999 is also written -999.0.
            with contextlib.suppress(ValueError):
                values[values == float(mark)] = np.nan
        for j, row in np.argwhere(np.isinf(values))[:1] if np.isinf(values).any() else ():
            raise not_a_number(self.describe(row, columns[j]))
        if (total := total_row(values)) is not None:
            raise InputError(f"row {self.rows[total]} holds the total of other rows; remove it")
        self._refuse_subtotals(values, columns)
        if use != "design":  # Without a response, a centre point is a row of means.
            self._refuse_statistics(values, columns, use == "estimates" and len(columns) > 1)
            self._refuse_nines(values, columns)
        return values.T

    def _in_digits(self, columns: Sequence[int], typed: list[int], use: Use) -> list[pa.ChunkedArray]:
        """The text of the `typed` among the columns, without a sign such as % that all of a column's cells have."""
        text = {j: self.text(columns[j]) for j in typed}
        top = present(_joined([cells[:100] for cells in text.values()]), [""])
        signs = {}
        for position in np.flatnonzero(matches(top, AMOUNT)):
            found = pc.extract_regex(top[position], f"(?P<sign>{SIGN})")
            signs[typed[position * len(typed) // len(top)]] = found["sign"].as_py()
        for j, sign in signs.items():
            cells = present(text[j], self._marks)
            for row in np.flatnonzero(pc.invert(pc.match_substring(cells, sign)).fill_null(False))[:1]:
                raise InputError(f"{self.describe(row, columns[j])} lacks the {sign} that others in its column have")
            text[j] = pc.replace_substring_regex(cells, rf"\pZ?{re.escape(sign)}\pZ?", "", max_replacements=1)
            self.notes.append(f"{self.title(columns[j])} is counted in {sign}")
        if use == "estimates" and len(columns) > 1 and (signs.get(0) == "%") != (signs.get(1) == "%"):
            raise InputError(f"only one of {' and '.join(map(self.title, columns[:2]))} has %; write both alike")
        if use == "observations" and 0 in text and matches(top[: len(top) // len(typed)], "(?i:true|false)").any():
            cells = pc.ascii_lower(present(text[0], self._marks))
            if matches(cells.drop_null(), "true|false").all():
                text[0] = pc.if_else(pc.equal(cells, "true"), "1", "0")
        return list(text.values())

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
        top = present(_joined([self.columns[i][:20].cast(pa.string()) for i in columns if self._is_text(i)]), [""])
        plainly = map(all, (matches(top, NUMBER) & ~matches(top, DATE_IN_DIGITS)).reshape(-1, min(20, len(self.rows))))
        return ["numbers" if self._is_text(i) and next(plainly) else self._kind(i) for i in columns]

    def _is_text(self, column: int) -> bool:
        return self.columns[column].type == pa.string()

    def _kind(self, column: int) -> Kind:
        if _stores_numbers(cells := self.columns[column]):
            if cells.null_count == len(cells):
                return "empty"
            if self.holds_durations(column) or not re.fullmatch(DATE_IN_DIGITS, str(pc.min(cells))):
                return "numbers"
        cells = self._spelt_out(column).drop_null()
        if not len(cells):
            return "empty"
        tally = cells.take(np.linspace(0, len(cells) - 1, min(len(cells), 10_000)).astype(int)).value_counts()
        distinct, counts = pa.chunked_array([tally.field(0)]), tally.field(1).to_numpy()

        def most(chosen: Array) -> bool:
            return bool(max(chosen.mean(), np.average(chosen, weights=counts)) >= 0.5)

        if most(matches(distinct, DATE)):
            return "dates"
        if pa.types.is_dictionary(self.columns[column].type):  # A factor, whatever its labels look like.
            return "text"
        if most(matches(distinct, TIME)) and not are_ratios(distinct):
            return "times"
        if code_of(distinct) and not (self.decimal and matches(distinct, r".*\.\d*[1-9]\d*").any()):
            return "dates"
        # Errors of a spreadsheet and measurements with a unit are faulty numbers, and `numbers` says so.
        measured = rf"[<>$€£¥(]?\s?(?:{NUMBER})\s?\D{{0,5}}" if counts.mean() < 2 else NUMBER
        return "numbers" if most(matches(distinct, rf"{measured}|{AMOUNT}|#[A-Z/0]+[!?]|(?i:[+-]?inf)")) else "text"

    def numbers_the_rows(self, column: int, by_name: bool = False) -> bool:
        """Whether a column counts the rows from 0 or 1, or holds distinct whole numbers under a name such as Id."""
        name = self.names[column]  # NO is nitric oxide.
        named = name != "NO" and (re.fullmatch(_COUNTER_NAME, plain(name)) or re.fullmatch(_ID_NAME, name))
        if not named and (by_name or str(self.columns[column][0]).strip() not in ("0", "1", "0.0", "1.0")):
            return False
        try:
            values = self.labels(column).drop_null().cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return False
        distinct = named and np.all(values == np.round(values)) and len(np.unique(values)) == len(values)
        return bool(len(values) > len(self.rows) / 2 and (distinct or np.all(np.diff(values) == 1)))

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
        filled, words = (matches(below, each).reshape(len(self.columns), -1) for each in (r".*\S.*", r".*\pL\pL.*"))
        if np.any(filled.sum(axis=0) > 1) or np.any(filled & ~words):
            return self
        note = f"footnotes are skipped: rows {listed(self.rows[start:].tolist())}"
        return replace(self._only(np.arange(start)), notes=[*self.notes, note])

    def without_units(self, most_rows: int = 2) -> "Sheet":
        """Units stand right under the header: words, and no value, over columns of numbers or dates."""
        first = present(_joined([self.text(i)[:1] for i in range(len(self.columns))]), self._marks)
        # An error of a spreadsheet or a mistyped number is no unit, but 1/s is.
        if len(self.rows) < 2 or (matches(first, r"[^\pL(\[]*\d.*|#.+") & ~matches(first, r"1/\pL.*|10\^.*\pL")).any():
            return self
        rest = self._only(np.arange(1, len(self.rows)))
        given = np.flatnonzero(first.is_valid()).tolist()
        measured = [i for i, kind in zip(given, rest.kinds(given)) if kind not in ("text", "empty")] if given else []
        units = first.take(pa.array(measured, pa.int64()))
        # Beside a label, one word is likelier to say that nothing was measured.
        labelled = np.delete(matches(first, r"[^(\[]*\pL.*"), measured).any()
        if not matches(units, r".*[\pL%$€£¥°].*").any() or (labelled and len(units.unique()) < 2):
            return self
        note = f"row {self.rows[0]} is taken for units, and skipped: {listed(units.to_pylist())}"
        rest = replace(rest, notes=[*self.notes, note])
        return rest.without_units(most_rows - 1) if most_rows > 1 else rest

    def _only(self, kept: Array) -> "Sheet":
        return replace(self, columns=[cells.take(kept) for cells in self.columns], rows=self.rows[kept])

    @cached_property
    def _own_marks(self) -> list[str]:
        return [form for mark in self.missing for form in (mark.strip(), mark.strip().lower())]

    @cached_property
    def _marks(self) -> list[str]:
        return [*MISSING, *self._own_marks]

    def _refuse_summary_label(self, used: Sequence[int]) -> None:
        ends = np.unique(np.clip([0, *range(len(self.rows) - 3, len(self.rows))], 0, None))
        # Past the first column without a name come jottings beside the table.
        width = [*self.names, ""].index("", max(used) + 1)
        worded = [i for i, cells in enumerate(self.columns[:width]) if not _stores_numbers(cells)]
        cells = _joined([self.text(i)[row : row + 1] for i in worded for row in ends])
        for position in np.flatnonzero(matches(cells, _SUMMARY)):
            row, column = ends[position % len(ends)], worded[position // len(ends)]
            # "average" may be a grade, and SD among other short codes is South Dakota.
            among_codes = matches(self.text(column)[:100], r"\s*[A-Z]{2,3}\s*").all()
            if pc.sum(pc.equal(self.text(column), cells[position])).as_py() == 1 and not among_codes:
                raise self._not_an_observation(row, column)

    def _not_an_observation(self, row: int, column: int) -> InputError:
        return InputError(f"{self.describe(row, column)} marks a summary, not an observation; remove or rename the row")

    def _refuse_subtotals(self, values: Array, used: Sequence[int]) -> None:
        """Among the rows, "total" may be a label like any other, unless most such rows add up their neighbours."""
        for column in sorted(set(range(len(self.columns))).difference(used))[:3]:
            if _stores_numbers(self.columns[column]):
                continue
            for row in np.flatnonzero(matches(self.text(column), rf"\W*(?i:sub\W?totals?){_ASIDE}"))[:1]:
                raise self._not_an_observation(row, column)
            marked = np.flatnonzero(matches(self.text(column), rf"\W*(?:{_TOTAL}|{_WHOLE_YEAR}){_ASIDE}"))
            if not len(marked):
                continue
            parts = np.pad(np.nan_to_num(values), ((0, 0), (1, 0)))
            parts[:, marked + 1] = 0
            sums, terms = (np.add.reduceat(each, np.r_[0, marked + 1], axis=1) for each in (parts, parts != 0))
            for side in (slice(-1), slice(1, None)):  # The parts stand above their total, or below it.
                agree = np.isclose(sums[:, side], values[:, marked], rtol=1e-6, atol=0) & (terms[:, side] > 1)
                if agree.mean(axis=1).max() > 0.5:
                    raise self._not_an_observation(marked[agree.any(axis=0)][0], column)

    def _refuse_statistics(self, values: Array, used: Sequence[int], pooled: bool) -> None:
        # A row stands apart if it is the first below an empty row, or the first without a proper label.
        marks = [np.diff(self.rows, prepend=self.rows[0])[-100:] > 1]
        for column in sorted(set(range(len(self.columns))).difference(used))[:3]:
            marks.append(matches(self.text(column)[-100:].fill_null(""), _PERHAPS_SUMMARY))
        apart = np.any(marks & (np.cumsum(marks, axis=1) == 1), axis=0)[-CLOSING_ROWS:]
        if found := statistics_row(values, apart, pooled):
            row, name, certain = found
            finding = f"row {self.rows[row]} holds the {name} of the rows above it"
            if certain:
                raise InputError(f"{finding}; remove all summaries or, if it is an observation, move it to the top")
            self.notes.append(f"{finding}, perhaps by chance, and is used")

    def _refuse_nines(self, values: Array, used: Sequence[int]) -> None:
        """A value such as -999 is a code if it lies far from all the others, or is the only kind below 0."""
        ends = np.c_[np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]
        for j, end in np.argwhere(np.isin(ends, _NINES)) if "NA" not in self.missing else ():
            code, others = ends[j, end], values[j][np.isfinite(values[j]) & ~np.isin(values[j], _NINES)]
            if len(others) > 4 and (code < 0 <= others.min() or np.abs(others - code).min() > 3 * np.ptp(others) > 0):
                raise InputError(
                    f"{self.describe(int(np.argmax(values[j] == code)), used[j])} looks like a code for a missing "
                    f"value. If it is, give --missing {code:.12g}; if it is a measurement, give --missing NA"
                )
