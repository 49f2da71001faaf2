"""Input checks. A parameter's annotation is its rule, for Python calls and for config keys alike."""

import difflib
import inspect
import math
import numbers
import reprlib
import types
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Annotated, Any, Literal, NamedTuple, NewType, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class InputError(ValueError):
    """The caller asked for something impossible. The message names the cause.

    Examples
    --------
    >>> try:
    ...     simstudy.estimators.mle([1.0, 2.0])
    ... except simstudy.InputError as error:
    ...     print(error)
    noise_var is needed
    """


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    open_low: bool = False
    open_high: bool = False

    def __contains__(self, value: Any) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        below = value < self.high if self.open_high else value <= self.high
        return bool(above and below)

    def __str__(self) -> str:
        return f"{'(' if self.open_low else '['}{self.low:g}, {self.high:g}{')' if self.open_high else ']'}"


# The outer limits keep squares and products of settings far from overflow.
Real = Annotated[float, Range(-1e50, 1e50)]
Positive = Annotated[float, Range(1e-50, 1e50)]
NonNegative = Annotated[float, Range(0, 1e50)]
Count = Annotated[int, Range(1, 1e15)]
Natural = Annotated[int, Range(0, 1e15)]
# For what is computed from settings, such as λ = σ²/n, and so may lie beyond those limits.
AnyPositive = Annotated[float, Range(0, math.inf, open_low=True, open_high=True)]
AnyNonNegative = Annotated[float, Range(0, math.inf, open_high=True)]
Name = NewType("Name", str)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


class _Rule(NamedTuple):
    convert: Callable[[Any], Any]  # It raises ValueError for a value that it does not accept.
    description: str


def _require(condition: bool, value: Any = None) -> Any:
    if not condition:
        raise ValueError
    return value


@lru_cache
def _rule(annotation: Any) -> _Rule:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is type(None):
        return _Rule(lambda value: _require(value is None), "null")
    if annotation is bool:
        return _Rule(lambda value: bool(_require(isinstance(value, bool | np.bool_), value)), "true or false")
    if annotation is Name:
        return _Rule(lambda value: _require(isinstance(value, str) and value != "", value), "a name")
    if origin is Literal:
        return _one_of(arguments)
    if origin is Annotated:
        return _number(*arguments)
    if origin is list:
        return _list_of(_rule(arguments[0]))
    if origin in (Union, types.UnionType):
        return _any_of(list(map(_rule, arguments)))
    return _Rule(lambda value: value, "anything")


def _one_of(names: tuple[str, ...]) -> _Rule:
    return _Rule(lambda value: _require(isinstance(value, str) and value in names, value), " or ".join(names))


def _number(kind: type, limits: Range) -> _Rule:
    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.ndim:
            value = value.item()  # A float32 would overflow when compared with the limits.
        _require(isinstance(value, numbers.Real) and not isinstance(value, bool) and value in limits)
        _require(kind is float or value == math.floor(value))
        return kind(value)

    return _Rule(convert, f"a whole number in {limits}" if kind is int else f"a number in {limits}")


def _list_of(rule: _Rule) -> _Rule:
    def convert(value: Any) -> list[Any]:
        _require(_is_sequence(value) and len(value) > 0)
        return list(map(rule.convert, value))

    return _Rule(convert, f"a list, each entry {rule.description}")


def _any_of(rules: list[_Rule]) -> _Rule:
    def convert(value: Any) -> Any:
        for rule in rules:
            with suppress(ValueError):
                return rule.convert(value)
        raise ValueError

    return _Rule(convert, ", or ".join(rule.description for rule in rules))


def allowed(annotation: Any) -> str:
    """What an annotation accepts, in words."""
    return _rule(annotation).description


def checked(key: str, value: Any, annotation: Any) -> Any:
    """Return `value` in the type that `annotation` asks for, or say what is allowed."""
    convert, description = _rule(annotation)
    try:
        return convert(value)
    except ValueError:
        shown = value if isinstance(value, str) else reprlib.repr(value)
        raise InputError(f"{key}={shown} is not allowed: it must be {description}") from None


def checks_arguments(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Hold each argument of a public function to its annotation."""
    signature = inspect.signature(function)

    @wraps(function)
    def checking(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        call = signature.bind(*args, **keywords)
        for name, value in call.arguments.items():
            call.arguments[name] = checked(name, value, signature.parameters[name].annotation)
        return function(*call.args, **call.kwargs)

    return checking


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    by_lower_case = {option.lower(): option for option in sorted(known)}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[nearest[0]]}? " if nearest else ""
    return InputError(f"unknown {what} {name}. {hint}Known: {', '.join(by_lower_case.values()) or 'none'}")


def shared_index(arguments: Mapping[str, Any], index: Any = None) -> Any:
    """The index of the pandas Series among arguments that will be paired by position, or None without a Series.

    Each must have the same index, and that is `index` if one is given. A DataFrame is refused.
    """
    for name, value in arguments.items():
        if hasattr(value, "columns"):
            raise InputError(
                f"{name} is a DataFrame, whose rows could be coordinates or replicates. Pass one column, as in "
                'table["y"], or table.to_numpy() if each row is a replicate'
            )
        if not hasattr(value, "axes"):
            continue
        if index is None:
            index = value.axes[0]
        elif not value.axes[0].equals(index):
            raise InputError(
                f"{name} has a different index from the Series that it goes with. "
                "Give them one order with .reindex, or pair them by position with .to_numpy()"
            )
    return index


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
