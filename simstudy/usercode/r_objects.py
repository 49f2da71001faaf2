"""R values that are more than plain numbers or text, and their counterparts in Python."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.validation import Array

_CLASSES_OF_PLAIN_VALUES = {"AsIs", "array", "matrix", "mts", "numeric", "table", "ts", "xtabs"}
_MATRIX_CLASS = re.compile(r"[dln](ge|di|[gst][CRT])Matrix")
_SECONDS_IN_A_DAY = 86400


@dataclass(frozen=True)
class RValue:
    """A value as R serialised it. R gets these bytes back, and they are converted only if Python asks."""

    serialised: bytes = field(repr=False)
    r_class: str
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def in_python(self) -> Any:
        from rdata.parser import parse_data

        try:
            return _counterpart(parse_data(self.serialised, extension=".rds").object)
        except (NotImplementedError, ValueError, RecursionError):
            raise TypeError(
                f"R gave a value of class {self.r_class}, which has no counterpart in Python. "
                "Return the numbers that you need from it"
            ) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        value = self.in_python
        if hasattr(value, "toarray"):
            value = value.toarray()
        elif np.ma.is_masked(value):
            value = value.astype(float).filled(np.nan)
        return np.array(value, dtype)

    def __float__(self) -> float:
        return float(self.__array__())

    def __deepcopy__(self, memo: Any) -> "RValue":
        return self


def for_python(value: Any) -> Any:
    """The value as a Python function gets it. The caller copies it, since all who ask share one conversion."""
    return value.in_python if isinstance(value, RValue) else value


def _attributes(node: Any) -> dict[str, Any]:
    """By name, and not yet converted. R keeps them in a linked list."""
    attributes, link = {}, node.attributes
    while link is not None and link.tag is not None:
        symbol = link.tag.referenced_object or link.tag
        attributes[symbol.value.value.decode()], link = link.value
    return attributes


def _strings(node: Any) -> list[Any]:
    from rdata.parser import CharFlags

    return [
        None if item.value is None else item.value.decode("latin-1" if item.info.gp & CharFlags.LATIN1 else "utf-8")
        for item in node.value
    ]


def _counterpart(node: Any) -> Any:
    """Of a node of rdata's tree. Its own converter makes xarray objects, and ignores a class that it does not know."""
    kind, attributes = node.info.type.name, _attributes(node)
    classes = _strings(attributes["class"]) if "class" in attributes else []
    if kind == "NILVALUE":
        return None
    if kind == "S4":
        return _matrix(classes[0], attributes)
    if "data.frame" in classes:
        return _data_frame(node, attributes)
    if kind == "VEC":
        return _list(node, attributes)
    return _shaped(_vector(node), attributes)


def _list(node: Any, attributes: dict[str, Any]) -> Any:
    items = [_counterpart(item) for item in node.value]
    names = _strings(attributes["names"]) if "names" in attributes else []
    has_keys = names and all(names) and len(set(names)) == len(names)
    return dict(zip(names, items)) if has_keys else items


def _shaped(values: Any, attributes: dict[str, Any]) -> Any:
    if "dim" in attributes:
        return values.reshape(attributes["dim"].value, order="F")
    if len(values) == 1:
        return None if np.ma.is_masked(values) else values[0]
    if "names" in attributes:
        import pandas as pd

        return pd.Series(_nullable(values), index=_strings(attributes["names"]))
    return values


def _vector(node: Any) -> Any:
    """The entries of an atomic vector, with the type that its class stands for."""
    kind, attributes = node.info.type.name, _attributes(node)
    classes = _strings(attributes["class"]) if "class" in attributes else []
    if "factor" in classes:
        import pandas as pd

        codes = np.ma.filled(node.value, 0) - 1
        return pd.Categorical.from_codes(codes, pd.Index(_strings(attributes["levels"])), ordered="ordered" in classes)
    if "Date" in classes or "POSIXct" in classes:
        seconds_in_a_unit = _SECONDS_IN_A_DAY if "Date" in classes else 1
        with np.errstate(invalid="ignore"):  # R's NA is a NaN that signals.
            seconds = np.ma.filled(node.value.astype(float), np.nan) * seconds_in_a_unit
        return np.round(seconds * 1e6).astype("datetime64[us]")
    if not set(classes) <= _CLASSES_OF_PLAIN_VALUES or kind not in ("LGL", "INT", "REAL", "CPLX", "STR"):
        raise NotImplementedError
    if kind == "STR":
        return np.array(_strings(node), dtype=object)
    return node.value.astype(np.int64) if kind == "INT" else node.value


def _nullable(values: Any) -> Any:
    """pandas has types of its own for whole numbers and logicals with NA."""
    import pandas as pd

    if not np.ma.is_masked(values):
        return values
    nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
    return nullable(values.data, values.mask)


def _data_frame(node: Any, attributes: dict[str, Any]) -> Any:
    import pandas as pd

    if any("dim" in _attributes(column) for column in node.value):
        raise NotImplementedError
    frame = pd.DataFrame(dict(enumerate(_nullable(_vector(column)) for column in node.value)))
    frame.columns = pd.Index(_strings(attributes["names"]))
    if attributes["row.names"].info.type.name == "STR":
        frame.index = pd.Index(_strings(attributes["row.names"]))
    return frame


def _matrix(r_class: str, slots: dict[str, Any]) -> Any:
    """A class of the Matrix package is named for its type, its structure and its layout, as in dgCMatrix."""
    from scipy import sparse

    name = _MATRIX_CLASS.fullmatch(r_class)
    if name is None or ("x" in slots and np.ma.is_masked(slots["x"].value)):
        raise NotImplementedError
    form, shape = name[1], tuple(slots["Dim"].value.tolist())
    if form == "ge":
        return slots["x"].value.reshape(shape, order="F")
    matrix = _stored_entries(form, slots, shape)
    if form.startswith("s"):  # Only one triangle of a symmetric matrix is stored.
        matrix = matrix + sparse.triu(matrix, 1).T + sparse.tril(matrix, -1).T
    if "diag" in slots and _strings(slots["diag"]) == ["U"]:  # Nor is a diagonal of ones.
        matrix = matrix + sparse.eye_array(*shape, dtype=matrix.dtype)
    return sparse.csc_array(matrix)


def _stored_entries(form: str, slots: dict[str, Any], shape: tuple[int, ...]) -> Any:
    from scipy import sparse

    values, rows, columns, pointers = (slots[name].value if name in slots else None for name in "xijp")
    if values is None:  # A pattern has only the positions of its entries.
        values = np.full(np.size(columns if rows is None else rows), True)  # type: ignore[arg-type]
    if form == "di":
        rows = columns = np.arange(len(values))
    if form.endswith("C"):
        return sparse.csc_array((values, rows, pointers), shape)
    if form.endswith("R"):
        return sparse.csr_array((values, columns, pointers), shape)
    return sparse.coo_array((values, (rows, columns)), shape)
