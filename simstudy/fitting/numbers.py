"""Cells as numbers. Where a cell could mean two numbers, the user is asked."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd

from simstudy.checks import Array, InputError
from simstudy.fitting.sheets import Sheet

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "."]
_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def _pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps grouped thousands."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]} '’]\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?".replace(r"\d", "[0-9]")


class _Cells:
    """The chosen columns, end to end, so that a wide table costs no more than a long one."""

    def __init__(self, sheet: Sheet, columns: list[int]) -> None:
        self.sheet, self.columns = sheet, columns
        self.flat = sheet.cells[columns].to_numpy(dtype=object).ravel(order="F")

    def describe(self, position: int) -> str:
        column, row = divmod(position, len(self.sheet.cells))
        name = self.sheet.names[self.columns[column]]
        return f"{str(self.flat[position])[:40]!r} in column {name}, row {self.sheet.cells.index[row]}"

    def refuse(self, position: Any) -> NoReturn:
        raise InputError(
            f"{self.describe(position)} is not a finite number. "
            "Correct it, empty it if it is missing, or choose other predictors with --x"
        )


def read_numbers(sheet: Sheet, columns: list[int], decimal: str | None) -> Array:
    """A (rows, columns) array, with NaN for a missing value."""
    chosen = sheet.cells[columns]
    if all(kind.kind in "fiub" for kind in chosen.dtypes):
        table = chosen.to_numpy(dtype=np.float64, na_value=np.nan)
        if not np.isinf(table).any():
            return table
    cells = _Cells(sheet, columns)
    values = np.full(len(cells.flat), np.nan)
    is_text = np.fromiter((type(cell) is str for cell in cells.flat), bool, len(values))
    for position in np.flatnonzero(~is_text & pd.notna(cells.flat)):
        try:
            values[position] = float(cells.flat[position])
        except (TypeError, ValueError):
            cells.refuse(position)
    text = pd.Series(cells.flat[is_text], index=np.flatnonzero(is_text), dtype="string[pyarrow]").str.strip()
    text = text[~text.str.lower().isin(_MISSING)]
    values[text.index] = _parse(text, cells, decimal)
    for position in np.flatnonzero(np.isinf(values))[:1]:
        cells.refuse(position)
    return values.reshape(len(columns), -1).T


def _parse(text: pd.Series, cells: _Cells, decimal: str | None) -> Array:
    text = text.str.replace("−", "-").str.replace("[\u00a0\u202f]", " ", regex=True)
    fits = {mark: text.str.fullmatch(_pattern(mark)) for mark in _OTHER_MARK}
    for position in text.index[~(fits["."] | fits[","])][:1]:
        cells.refuse(position)
    doubtful = text[text.str.fullmatch(_EITHER_WAY)]
    proof = {mark: text.index[~fits[other]] for mark, other in _OTHER_MARK.items()}
    if len(proof["."]) and len(proof[","]):
        raise InputError(
            f"the file mixes decimal marks: {cells.describe(proof['.'][0])}, but {cells.describe(proof[','][0])}"
        )
    mark = decimal or next((each for each in proof if len(proof[each])), "," if cells.sheet.separator == ";" else ".")
    for position in proof[_OTHER_MARK[mark]][:1]:
        raise InputError(f"{cells.describe(position)} does not have the decimal mark {mark!r}")

    # 1,234 is read as a thousand only if its column shows that it groups thousands.
    grouped = text.str.contains(_OTHER_MARK[mark], regex=False)
    column_of = text.index // len(cells.sheet.cells)
    grouping_columns = column_of[grouped & ~text.index.isin(doubtful.index)]
    unproven = text.index[grouped & ~column_of.isin(grouping_columns)]
    for position in unproven[: 0 if decimal else 1]:
        raise InputError(
            f"{cells.describe(position)} could have a decimal mark or a thousands separator; "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    plain = text.str.replace(f"[{_OTHER_MARK[mark]} '’]", "", regex=True).str.replace(mark, ".", regex=False)
    return plain.astype("float64[pyarrow]").to_numpy(dtype=np.float64)
