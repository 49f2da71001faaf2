"""A study's rows as DataFrames. pandas is imported late, because the command line does without it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from simstudy.results.results import Results
from simstudy.results.tabulation import Row

if TYPE_CHECKING:
    import pandas as pd


def frame(rows: list[Row], columns: Sequence[str] | None = None) -> pd.DataFrame:
    """With `columns`, it has them even when there is no row."""
    import pandas as pd

    filled = [{key: np.nan if value is None else value for key, value in row.items()} for row in rows]
    return pd.DataFrame(filled, columns=columns)


def replicate_frame(results: Results) -> pd.DataFrame:
    import pandas as pd

    counts = [results.stored(record) for record in results.records]
    described = frame(results.rows).loc[:, :"label"].rename(columns={"loss": "loss_function"})
    table = described.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)
    table["replicate"] = np.concatenate([np.arange(count) for count in counts])
    for name in dict.fromkeys(name for record in results.records for name in record.columns):
        table[name] = np.concatenate([results.values(record, name) for record in results.records])
    table["warning"] = pd.Series(_first_texts(results, results.held.warnings), dtype=object)
    table["error"] = pd.Series(_first_texts(results, results.held.errors), dtype=object)
    return table


def _first_texts(results: Results, texts_of: Callable[[str, str, int], dict[int, str]]) -> np.ndarray:
    """For each replicate of each record, the text of the loss, or else of the first metric that has one."""
    parts = []
    for record in results.records:
        texts = np.full(results.stored(record), None)
        for column in reversed(record.columns.values()):
            for replicate, text in texts_of(record.series, column, len(texts)).items():
                texts[replicate] = text
        parts.append(texts)
    return np.concatenate(parts)
