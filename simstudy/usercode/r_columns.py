"""The values of many replicates as one column, so that what they share is sent and examined once.

A column is (kind, attribute names, attribute values, content). bridge.R has the other half of each function here.

| kind       | content                                                                      |
| vector     | a bare vector for each replicate. They share the attributes                  |
| list       | a column for each entry of the list that each replicate has                  |
| serialised | R's own bytes for each replicate                                             |
| sparse     | the row indices, column pointers and values of one matrix                    |
| separate   | a column of one value for each replicate, since they have nothing in common  |
"""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.usercode.r_objects import RValue
from simstudy.validation import Array

Column = tuple[str, Array, list[Any], Any]

_LARGEST_INTEGER = 2**31 - 1
_SCALARS = (bool, int, float, str, np.generic)


def text(strings: Any) -> Array:
    return np.array([str(string) for string in strings], dtype=object)


def _column(kind: str, content: Any, attributes: Mapping[str, Any] | None = None) -> Column:
    attributes = attributes or {}
    return kind, text(attributes), list(attributes.values()), content


def _is_pandas(value: Any, name: str) -> bool:
    """Without importing pandas, which takes longer than a small study."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], name))


def to_r(values: Sequence[Any] | Array) -> Column:
    """A column of these values, one for each replicate. A value that R has no counterpart for raises TypeError."""
    if isinstance(values, np.ndarray):
        return _stacked(values)
    first = values[0]
    if all(isinstance(value, RValue) for value in values):
        return _column("serialised", [value.serialised for value in values])
    if all(_can_be_stacked(value, first) for value in values):
        return _stacked(np.array(values, float if type(first) is int else None), _names(first))
    return _single(first) if len(values) == 1 else _column("separate", [to_r([value]) for value in values])


def _can_be_stacked(value: Any, first: Any) -> bool:
    if type(value) is not type(first):
        return False
    if type(value) is np.ndarray:
        return bool(value.shape == first.shape and value.dtype == first.dtype)
    if _is_pandas(value, "Series"):
        is_plain = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"
        return is_plain and value.dtype == first.dtype and value.index.equals(first.index)
    return isinstance(value, _SCALARS)


def _names(value: Any) -> dict[str, Array]:
    """The labels of a Series. Its positions 0, 1, … are none."""
    if not _is_pandas(value, "Series") or value.index.equals(sys.modules["pandas"].RangeIndex(len(value))):
        return {}
    return {"names": text(value.index)}


def _stacked(values: Array, attributes: Mapping[str, Any] | None = None) -> Column:
    """The first axis is that of the replicates."""
    attributes = dict(attributes or {})
    if values.ndim > 2:
        attributes["dim"] = np.array(values.shape[1:])
    rows, kind = values.reshape(len(values), math.prod(values.shape[1:]), order="F"), values.dtype.kind
    if kind in "iu":
        fits = not rows.size or (rows.min() >= -_LARGEST_INTEGER and rows.max() <= _LARGEST_INTEGER)
        rows = rows.astype(np.int32 if fits else np.float64)
    elif kind == "M":
        rows = (rows - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        attributes |= {"class": text(["POSIXct", "POSIXt"]), "tzone": "UTC"}
    elif kind == "O":
        for item in rows.flat:
            if not isinstance(item, str | None):
                raise TypeError(f"an array that holds a {type(item).__name__}")
    elif kind not in "fbU":
        raise TypeError(f"an array of {values.dtype}")
    return _column("vector", rows, attributes)


def _single(value: Any) -> Column:
    """A column of one value that is not a plain array."""
    if value is None:
        return _column("vector", [None])
    if isinstance(value, Mapping):
        return _column("list", [to_r([item]) for item in value.values()], {"names": text(value)})
    if isinstance(value, np.ndarray):
        return _stacked(value[np.newaxis] if np.ma.isMaskedArray(value) else np.asarray(value)[np.newaxis])
    if isinstance(value, list | range) and (array := _as_array(value)) is not None:
        return _stacked(array[np.newaxis])
    if isinstance(value, list | tuple):
        return _column("list", [to_r([item]) for item in value])
    if _is_pandas(value, "DataFrame"):
        return _data_frame(value)
    if _is_pandas(value, "Series"):
        return _pandas_vector(value.array, _names(value))
    if type(value).__module__.startswith("pandas") and getattr(value, "ndim", 0) == 1:
        return _pandas_vector(getattr(value, "array", value), {})
    if hasattr(value, "tocsc"):
        matrix = value.tocsc()
        content = [matrix.indices, matrix.indptr, matrix.data.astype(bool if matrix.dtype == bool else float)]
        return _column("sparse", content, {"dim": np.array(matrix.shape)})
    raise TypeError(f"a {type(value).__name__}")


def _as_array(items: Sequence[Any]) -> Array | None:
    """A list of numbers or of text, or a rectangle of them, as the vector or matrix that a key's brackets mean."""
    try:
        array = np.array(items)
    except ValueError:  # It is ragged.
        return None
    if array.dtype.kind == "U":
        return array if all(isinstance(item, str) for item in np.array(items, object).flat) else None
    if array.dtype.kind in "iuf":
        return array.astype(float)
    return array if array.dtype.kind == "b" else None


def _pandas_vector(array: Any, attributes: dict[str, Any]) -> Column:
    missing, kind = np.asarray(array.isna()), array.dtype.kind
    if _is_pandas(array, "Categorical"):
        values = np.ma.array(array.codes.astype(int) + 1, mask=missing)
        classes = ["ordered", "factor"] if array.ordered else ["factor"]
        attributes = attributes | {"levels": text(array.categories), "class": text(classes)}
    elif kind in "biuf":
        values = np.ma.array(array.to_numpy(array.dtype.numpy_dtype, na_value=0), mask=missing)
    elif kind == "O":
        values = array.to_numpy(object, na_value=None)
    else:
        values = array.to_numpy("datetime64[us]" if kind == "M" else None)
    return _stacked(values[np.newaxis], attributes)


def _data_frame(frame: Any) -> Column:
    columns = [_pandas_vector(column.array, {}) for _, column in frame.items()]
    is_labelled = frame.index.dtype.kind not in "iu" and frame.index.is_unique
    rows = text(frame.index) if is_labelled else np.arange(1, len(frame) + 1)
    return _column("list", columns, {"names": text(frame.columns), "row.names": rows, "class": "data.frame"})


def from_r(column: Sequence[Any]) -> Sequence[Any]:
    """The value of each replicate. Whatever could not go back to R unchanged is an RValue."""
    (kind,), attribute_names, attribute_values, content = column
    attributes = dict(zip(attribute_names, attribute_values))
    if kind == "separate":
        return [from_r(part)[0] for part in content]
    if kind == "list":
        return [dict(zip(attributes["names"], entries)) for entries in zip(*map(from_r, content))]
    if kind == "serialised":
        described = zip(content, attributes["class"], attributes["shape"])
        return [RValue(serialised, r_class, tuple(shape.tolist())) for serialised, r_class, shape in described]
    if "dim" in attributes:
        return [vector.reshape(attributes["dim"], order="F") for vector in content]
    if "names" in attributes:
        import pandas as pd

        index = pd.Index(attributes["names"])
        return [pd.Series(vector, index, copy=False) for vector in content]
    return [vector[0] if vector is not None and len(vector) == 1 else vector for vector in content]
