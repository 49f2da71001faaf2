"""Input checks. A parameter's annotation is its rule, for Python calls and for config keys alike."""

import difflib
import math
import numbers
import reprlib
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class InputError(ValueError):
    """The caller asked for something impossible. The message names the cause."""


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    open_low: bool = False
    open_high: bool = False

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        return above and (value < self.high if self.open_high else value <= self.high)

    def __str__(self) -> str:
        return f"{'(' if self.open_low else '['}{self.low:g}, {self.high:g}{')' if self.open_high else ']'}"


# The outer limits keep squares and products of settings far from overflow.
Real = Annotated[float, Range(-1e50, 1e50)]
Positive = Annotated[float, Range(1e-50, 1e50)]
NonNegative = Annotated[float, Range(0, 1e50)]
Count = Annotated[int, Range(1, 1e15)]
Natural = Annotated[int, Range(0, 1e15)]
Name = NewType("Name", str)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


@lru_cache
def _rule(annotation: Any) -> tuple[Callable[[Any], Any], str]:
    """A converter that raises ValueError, and a description of what it accepts."""
    origin, arguments = get_origin(annotation), get_args(annotation)

    def require(condition: bool, value: Any) -> Any:
        if not condition:
            raise ValueError
        return value

    if annotation is type(None):
        return lambda value: require(value is None, None), "null"
    if annotation is bool:
        return lambda value: bool(require(isinstance(value, bool | np.bool_), value)), "true or false"
    if annotation is Name:
        return lambda value: require(isinstance(value, str) and value != "", value), "a name"
    if origin is Literal:
        return lambda value: require(isinstance(value, str) and value in arguments, value), " or ".join(arguments)
    if origin is Annotated:
        kind, allowed = arguments

        def number(value: Any) -> Any:
            value = value[()] if isinstance(value, np.ndarray) else value
            require(isinstance(value, numbers.Real) and not isinstance(value, bool) and value in allowed, None)
            return require(kind is float or value == math.floor(value), kind(value))

        return number, f"a {'whole ' if kind is int else ''}number in {allowed}"
    if origin is list:
        item, description = _rule(arguments[0])
        return (
            lambda value: [item(each) for each in require(_is_sequence(value) and len(value) > 0, value)],
            f"a list, each entry {description}",
        )
    if origin in (Union, types.UnionType):
        rules = [_rule(argument) for argument in arguments]

        def any_of(value: Any) -> Any:
            for convert, _ in rules:
                try:
                    return convert(value)
                except ValueError:
                    continue
            raise ValueError

        return any_of, ", or ".join(description for _, description in rules)
    return lambda value: value, "anything"


def allowed(annotation: Any) -> str:
    """What an annotation accepts, in words."""
    return _rule(annotation)[1]


def checked(key: str, value: Any, annotation: Any) -> Any:
    """Return `value` in the type that `annotation` asks for, or say what is allowed."""
    convert, description = _rule(annotation)
    try:
        return convert(value)
    except ValueError:
        shown = value if isinstance(value, str) else reprlib.repr(value)
        raise InputError(f"{key}={shown} is not allowed: it must be {description}") from None


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    by_lower_case = {each.lower(): each for each in sorted(known)}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[nearest[0]]}? " if nearest else ""
    return InputError(f"unknown {what} {name}. {hint}Known: {', '.join(by_lower_case.values()) or 'none'}")


def real_array(name: str, values: ArrayLike) -> Array:
    """`values` as a non-empty float64 array. Finiteness is left to the caller, who may check it for free."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"it has type {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None
    if array.size == 0:
        raise InputError(f"{name} is empty")
    return array


def finite_array(name: str, values: ArrayLike) -> Array:
    array = real_array(name, values)
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return array
