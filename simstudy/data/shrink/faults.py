"""Errors that name the rows at fault."""

import numpy as np
import pandas as pd

from simstudy.data.reading.table import listed
from simstudy.validation import Array, InputError


def named_rows(labels: pd.Index, chosen: Array) -> str:
    """As "row 4" or "rows 4, 7"."""
    return f"{'row' if np.count_nonzero(chosen) == 1 else 'rows'} {listed(labels[chosen])}"


def refuse_rows(faults: dict[str, Array], labels: pd.Index, remedy: str = "Correct or remove what is named") -> None:
    """Each fault has a flag for every row."""
    if causes := [f"{fault} in {named_rows(labels, rows)}" for fault, rows in faults.items() if rows.any()]:
        raise InputError(f"{'; '.join(causes)}. {remedy}")
