"""CSV in which users' text stays text."""

from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from simstudy.data.reading.numbers import NUMBER, matches


def _inert(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number is no formula."""
    if cells.type != pa.string():
        return cells
    risky = matches(cells, r"[=+\-@\t\r].*")
    if not risky.any():
        return cells
    return pc.if_else(risky & ~matches(cells, NUMBER), pc.binary_join_element_wise("'", cells, ""), cells)


def write_table(file: IO[bytes], columns: Sequence[tuple[str, Any]]) -> None:
    """Each column is a name with a list, an array or a `Sheet.text`. NaN is written as an empty cell."""
    names = _inert(pa.chunked_array([[name for name, _ in columns]])).to_pylist()
    arrays = [
        cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([pa.array(cells, from_pandas=True)])
        for _, cells in columns
    ]
    pyarrow.csv.write_csv(pa.table([_inert(cells) for cells in arrays], names), file)
