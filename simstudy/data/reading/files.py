"""Opening a file by its suffix."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simstudy.data.reading.delimited import read_delimited
from simstudy.data.reading.table import Sheet
from simstudy.validation import Array, InputError

_LARGEST = 500 * 10**6
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error, pa.ArrowException)


def read_sheet(
    path: Path, column: str | None, *, sheet: str | None = None, decimal: str | None = None, missing: Iterable[str] = ()
) -> Sheet:
    """The table under the row that names `column`. Without a `column`, the table need not have a header."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    suffix = path.suffix.lower()
    try:
        with _OPENERS.get(suffix, open)(path, "rb") as file:
            content = file.read(_LARGEST + 1) if path.stat().st_size <= _LARGEST else None
        if content is None or len(content) > _LARGEST:
            raise InputError(f"{path} holds more than {_LARGEST // 10**6} MB; work on it from Python")
        if suffix in (".parquet", ".pq"):
            table = _read_parquet(content)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            from simstudy.data.reading.workbooks import read_workbook

            table = read_workbook(path, column, sheet)
        else:
            table = read_delimited(path, content, column)
    except _DAMAGED as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not len(table.rows):
        raise InputError(f"{path} has no rows below its header")
    return replace(table.without_footnotes(), decimal=decimal, missing=tuple(missing)).without_units()


def read_matrix(path: Path) -> Array:
    """A table of numbers, with or without a header. Under a header, row names and columns such as Id are left out."""
    sheet = read_sheet(path, None)
    columns = [i for i, name in enumerate(sheet.names) if name]
    columns = [i for i in columns if not (sheet.headed and sheet.numbers_the_rows(i, by_name=True))]
    columns = [i for i, kind in zip(columns, sheet.kinds(columns)) if kind != "empty"]
    if not columns:
        raise InputError(f"{path} has no column of numbers")
    values = sheet.numbers(columns, "design")
    for row, column in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"{path} has a missing value in column {sheet.names[columns[column]]}, row {sheet.rows[row]}")
    return values


def _read_parquet(content: bytes) -> Sheet:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
    metadata = table.schema.pandas_metadata or {}
    stored = {each.get("field_name"): each for each in metadata.get("columns", [])}
    for j, name in enumerate(table.column_names):
        # Parquet has both of these as plain integers.
        if stored.get(name, {}).get("pandas_type") == "categorical":
            table = table.set_column(j, name, table[j].dictionary_encode())
        elif period := re.fullmatch(r"period\[(.+)\]", stored.get(name, {}).get("numpy_type") or ""):
            import pandas as pd

            ordinals = table[j].cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            periods = pd.PeriodIndex.from_ordinals(ordinals, freq=period[1])
            table = table.set_column(j, name, pa.array(periods.astype(str), pa.string()))
    # pandas stores an evenly spaced index, such as years, in the metadata alone.
    for index in metadata.get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:
            values = np.arange(index["start"], index["stop"], index["step"])
            table = table.add_column(0, str(index["name"]), pa.array(values))
    names = [re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names]
    return Sheet(names, table.columns, np.arange(1, len(table) + 1))
