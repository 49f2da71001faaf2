"""The Parquet layout: one row for each series, metric and replicate."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.results.records import Stretch
from simstudy.validation import InputError

FORMAT_VERSION = 3  # Format 3 added the column `warning`.
_TEXT = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(
    [
        pa.field("series", _TEXT, nullable=False),
        pa.field("metric", _TEXT, nullable=False),
        pa.field("replicate", pa.int32(), nullable=False),
        pa.field("value", pa.float64(), nullable=False),
        pa.field("error", pa.string()),
        pa.field("warning", pa.string()),
    ]
)
_ROWS_AT_ONCE = 2**20


def require_known_format(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, and this simstudy reads up to {FORMAT_VERSION}; upgrade it"
        )


def _numbers(values: np.ndarray) -> pa.Array:
    # pa.array() would import pandas, which takes longer than a small study.
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _repeated(texts: list[str], lengths: list[int]) -> pa.Array:
    index = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    encoded = [text.encode() for text in index]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    words = pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    codes = np.repeat(np.array([index[text] for text in texts], np.int32), lengths)
    return pa.DictionaryArray.from_arrays(_numbers(codes), words, safe=False)


def _texts(results: list[Stretch], texts: list[Mapping[int, str]]) -> pa.Array:
    """A column that is null but for the replicates that have a text."""
    if not any(texts):
        return pa.nulls(sum(len(result.values) for result in results), pa.string())
    column = [
        by_replicate.get(replicate)
        for result, by_replicate in zip(results, texts)
        for replicate in range(result.start, result.start + len(result.values))
    ]
    return pa.array([text and text.encode(errors="replace") for text in column], pa.string())


def _table(results: list[Stretch]) -> pa.Table:
    lengths = [len(result.values) for result in results]
    replicates = [np.arange(result.start, result.start + len(result.values), dtype=np.int32) for result in results]
    columns = [
        _repeated([result.series for result in results], lengths),
        _repeated([result.column for result in results], lengths),
        _numbers(np.concatenate(replicates)),
        _numbers(np.concatenate([result.values for result in results])),
        _texts(results, [result.errors for result in results]),
        _texts(results, [result.warnings for result in results]),
    ]
    return pa.Table.from_arrays(columns, schema=_SCHEMA)


def write(file: IO[bytes], results: Iterable[Stretch], metadata: dict[str, Any]) -> None:
    with pq.ParquetWriter(
        file,
        _SCHEMA,
        store_schema=False,  # Readers then see plain text, and not dictionaries that differ from file to file.
        compression="none",  # Losses are incompressible, and the other columns encode to almost nothing.
        use_dictionary=["series", "metric", "error", "warning"],
        column_encoding={"replicate": "DELTA_BINARY_PACKED"},
        write_statistics=False,
        write_page_checksum=True,
        write_batch_size=2**16,
    ) as writer:
        writer.add_key_value_metadata({"simstudy": json.dumps({"format_version": FORMAT_VERSION, **metadata})})
        pending: list[Stretch] = []
        rows = 0
        for result in results:
            pending.append(result)
            if (rows := rows + len(result.values)) >= _ROWS_AT_ONCE:
                writer.write_table(_table(pending))
                pending, rows = [], 0
        if pending:
            writer.write_table(_table(pending))


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged or not ours ({error}). Move it away, and a rerun computes what it held")


def metadata(path: Path) -> dict[str, Any]:
    try:
        content = json.loads((pq.read_metadata(path).metadata or {})[b"simstudy"])
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise _damaged(path, error) from None
    require_known_format(content.get("format_version"), path)
    return content


def read(path: Path, wanted: Collection[str] | None = None) -> Iterator[Stretch]:
    """The stretches of consecutive replicates in a file, for the `wanted` series or for all."""
    metadata(path)
    try:
        with pq.ParquetFile(path, read_dictionary=["series", "metric"], page_checksum_verification=True) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                yield from _stretches(batch, wanted)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from None


def _stretches(batch: pa.RecordBatch, wanted: Collection[str] | None) -> Iterator[Stretch]:
    series, metric, replicate, value, *text_columns = batch.columns
    series_codes, metric_codes, replicates, values = (
        np.from_dlpack(column) for column in (series.indices, metric.indices, replicate, value)
    )
    breaks = (np.diff(series_codes) != 0) | (np.diff(metric_codes) != 0) | (np.diff(replicates) != 1)
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(batch)]
    series_names, metric_names = series.dictionary.to_pylist(), metric.dictionary.to_pylist()
    for start, stop in itertools.pairwise(edges):
        name, first = series_names[series_codes[start]], int(replicates[start])
        if wanted is None or name in wanted:
            texts = [_by_replicate(column[start:stop], first) for column in text_columns]
            yield Stretch(name, metric_names[metric_codes[start]], first, values[start:stop], *texts)


def _by_replicate(texts: pa.Array, first: int) -> dict[int, str]:
    if texts.null_count == len(texts):
        return {}
    return {replicate: text for replicate, text in enumerate(texts.to_pylist(), first) if text is not None}
