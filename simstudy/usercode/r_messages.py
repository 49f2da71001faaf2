"""Messages to and from R, in R's own serialisation (R Internals, section 1.8; native binary, version 2).

A message holds only bare vectors and lists, without attributes. rdata can read those too, but it takes half a second to
import and some milliseconds a message, which is more than most estimators take. It reads the richer values.

| Python                                 | R                         |
| None                                   | NULL                      |
| a 1-d array; a masked entry is NA      | double, integer, logical  |
| a 1-d array of text; None is NA        | character                 |
| bytes                                  | raw                       |
| a list, or the rows of a 2-d array     | list                      |
"""

import struct
from typing import IO, Any

import numpy as np

from simstudy.validation import Array

_LOGICAL, _INTEGER, _DOUBLE, _CHARACTER, _LIST, _RAW, _NULL = 10, 13, 14, 16, 19, 24, 254
_UTF8_STRING = 9 | 8 << 12
_TYPE_BITS = 0xFF
_HEADER = b"B\n" + struct.pack(
    "3i", 2, 0x040000, 0x020300
)  # The format, the R that wrote it, and the oldest to read it.
_TYPE_OF_KIND = {"b": _LOGICAL, "i": _INTEGER, "f": _DOUBLE}
_STORED_AS = {_LOGICAL: np.int32, _INTEGER: np.int32, _DOUBLE: np.float64}
_READ_AS = {_LOGICAL: np.bool_, _INTEGER: np.int64, _DOUBLE: np.float64}
_NA_INTEGER = -(2**31)
_two_integers = struct.Struct("2i")


def write_message(file: IO[bytes], value: Any) -> None:
    file.write(_HEADER)
    _write(file, value)


def read_message(file: IO[bytes]) -> Any:
    file.seek(len(_HEADER))
    return _read(file)


def _vectors(r_type: int, length: int) -> np.dtype[Any]:
    """The layout of vectors of one type and length that follow each other."""
    return np.dtype([("type", np.int32), ("length", np.int32), ("values", _STORED_AS[r_type], (length,))])


def _write(file: IO[bytes], value: Any) -> None:
    if value is None:
        file.write(struct.pack("i", _NULL))
    elif isinstance(value, bytes):
        file.write(_two_integers.pack(_RAW, len(value)) + value)
    elif isinstance(value, str):
        _write_text(file, [value])
    elif isinstance(value, np.ndarray) and value.dtype.kind in _TYPE_OF_KIND:
        if value.ndim == 2:
            file.write(_two_integers.pack(_LIST, len(value)))
        _write_numbers(file, np.atleast_2d(value))
    elif isinstance(value, np.ndarray) and value.ndim == 1:
        _write_text(file, value.tolist())
    else:
        file.write(_two_integers.pack(_LIST, len(value)))
        for item in value:
            _write(file, item)


def _write_numbers(file: IO[bytes], rows: Array) -> None:
    r_type = _TYPE_OF_KIND[rows.dtype.kind]
    vectors = np.empty(len(rows), _vectors(r_type, rows.shape[1]))
    vectors["type"], vectors["length"], vectors["values"] = r_type, rows.shape[1], rows
    if np.ma.is_masked(rows):
        vectors["values"][np.ma.getmask(rows)] = np.nan if r_type == _DOUBLE else _NA_INTEGER
    file.write(vectors.view(np.uint8).data)


def _write_text(file: IO[bytes], strings: list[str | None]) -> None:
    file.write(_two_integers.pack(_CHARACTER, len(strings)))
    for string in strings:
        encoded = (string or "").encode(errors="replace")
        file.write(_two_integers.pack(_UTF8_STRING, -1 if string is None else len(encoded)) + encoded)


def _read_integer(file: IO[bytes]) -> int:
    return int(struct.unpack("i", file.read(4))[0])


def _read(file: IO[bytes]) -> Any:
    r_type = _read_integer(file) & _TYPE_BITS
    if r_type == _NULL:
        return None
    length = _read_integer(file)
    if r_type == _RAW:
        return file.read(length)
    if r_type == _CHARACTER:
        return np.array([_read_string(file) for _ in range(length)], dtype=object)
    if r_type == _LIST:
        return _read_list(file, length)
    stored = np.dtype(_STORED_AS[r_type])
    return np.frombuffer(file.read(length * stored.itemsize), stored).astype(_READ_AS[r_type])


def _read_string(file: IO[bytes]) -> str | None:
    _, length = _two_integers.unpack(file.read(8))
    return None if length < 0 else file.read(length).decode(errors="replace")


def _read_list(file: IO[bytes], count: int) -> Any:
    """Numeric vectors of one type and length, such as the estimates of many replicates, are read in one step."""
    start = file.tell()
    flags, length = _two_integers.unpack(file.read(8).ljust(8, b"\0"))
    if count > 1 and flags in _STORED_AS:
        layout = _vectors(flags, length)
        if start + count * layout.itemsize <= file.seek(0, 2):
            file.seek(start)
            vectors = np.frombuffer(file.read(count * layout.itemsize), layout)
            if (vectors["type"] == flags).all() and (vectors["length"] == length).all():
                return vectors["values"].astype(_READ_AS[flags])
    file.seek(start)
    return [_read(file) for _ in range(count)]
