"""Opening a file by its suffix."""

import bz2
import csv
import gzip
import lzma
import re
import zipfile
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
# A zip archive, and Microsoft's compound file. Many programs save plain text under a workbook's suffix.
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error, zipfile.BadZipFile, pa.ArrowException)


def read_sheet(
    path: Path, column: str | None, *, sheet: str | None = None, decimal: str | None = None, missing: Iterable[str] = ()
) -> Sheet:
    """The table under the row that names `column`. Without a `column`, the table need not have a header."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    suffix = path.suffix.lower()
    try:
        content = _content(path)
        if suffix in (".parquet", ".pq"):
            table = _read_parquet(content)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods") and content.startswith(_WORKBOOK_STARTS):
            from simstudy.data.reading.workbooks import read_workbook

            table = read_workbook(path, content, column, sheet)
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
    if sheet.headed:
        columns = [i for i in columns if not sheet.numbers_the_rows(i, by_name=True)]
    columns = [i for i, kind in zip(columns, sheet.kinds(columns)) if kind != "empty"]
    if not columns:
        raise InputError(f"{path} has no column of numbers")
    values = sheet.numbers(columns, "design")
    if np.isnan(values).any():
        row, j = np.argwhere(np.isnan(values))[0]
        raise InputError(f"{path} has a missing value in column {sheet.names[columns[j]]}, row {sheet.rows[row]}")
    return values


def _content(path: Path) -> bytes:
    """The file's bytes, decompressed."""
    if path.stat().st_size <= _LARGEST:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read(_LARGEST + 1)
        if len(content) <= _LARGEST:
            return content
    raise InputError(f"{path} holds more than {_LARGEST // 10**6} MB; work on it from Python")


def _read_parquet(content: bytes) -> Sheet:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
    metadata = table.schema.pandas_metadata or {}
    described = {entry.get("field_name"): entry for entry in metadata.get("columns", [])}
    columns = [_as_in_pandas(cells, described.get(name, {})) for name, cells in zip(table.column_names, table.columns)]
    names = [re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names]
    # pandas stores an evenly spaced index, such as years, in the metadata alone.
    for index in metadata.get("index_columns", []):
        if isinstance(index, dict) and index["name"] is not None:
            names.insert(0, str(index["name"]))
            columns.insert(0, pa.chunked_array([np.arange(index["start"], index["stop"], index["step"])]))
    return Sheet(names, columns, np.arange(1, len(table) + 1))


def _as_in_pandas(cells: pa.ChunkedArray, description: dict[str, Any]) -> pa.ChunkedArray:
    """Parquet has categories and periods as plain integers."""
    if description.get("pandas_type") == "categorical":
        return cells.dictionary_encode()
    if period := re.fullmatch(r"period\[(.+)\]", description.get("numpy_type") or ""):
        import pandas as pd

        ordinals = cells.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=period[1])
        return pa.chunked_array([pa.array(periods.astype(str), pa.string())])
    return cells
