"""A function's parameters, as plain data that can come back from the process that loaded the function."""

import functools
import inspect
import math
from typing import Any, NamedTuple

import numpy as np

from simstudy.validation import InputError


class Parameter(NamedTuple):
    """`default` is `...` where it is not a plain value. `rule` says what a key may be."""

    name: str
    positional: bool
    required: bool
    default: Any = ...
    rule: Any = Any


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    takes_any_key: bool = False
    bound: frozenset[str] = frozenset()  # By functools.partial.
    batched: bool = False
    checked: bool = False  # Its defaults stand for what a cell does not offer, and are not its own constants.
    equal_variances: bool = False
    summary: str = ""
    reads_types: bool = False  # To scikit-learn, 1 may be a count and 1.0 a share.


def plain_default(value: Any) -> Any:
    """The value if it can be a key's, and otherwise `...`."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if type(value) in (bool, int, str, type(None)):
        return value
    if type(value) is float and not math.isnan(value):
        return value
    return ...


def read_signature(function: Any, ours: bool = False) -> Signature:
    inner: Any = function
    bound = set[str]()
    while isinstance(inner, functools.partial):
        bound |= inner.keywords.keys()
        inner = inner.func
    declared = _declared_parameters(function)
    kinds = {parameter.kind for parameter in declared}
    parameters = tuple(
        Parameter(
            parameter.name,
            positional=parameter.kind <= parameter.POSITIONAL_OR_KEYWORD,
            required=parameter.default is parameter.empty,
            default=plain_default(parameter.default),
            rule=parameter.annotation if ours else Any,
        )
        for parameter in declared
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    )
    if inspect.Parameter.VAR_POSITIONAL in kinds and not any(parameter.positional for parameter in parameters):
        raise InputError(
            "it takes *args, and so names nothing that it needs. "
            "Give its decorator functools.wraps, or call it from a plain function"
        )
    return Signature(
        parameters,
        takes_any_key=inspect.Parameter.VAR_KEYWORD in kinds,
        bound=frozenset(bound),
        batched=getattr(function, "batched", getattr(inner, "batched", False)) is True,
        checked=ours or hasattr(inner, "core"),
        equal_variances=getattr(inner, "equal_variances", False) is True,
        summary=(inspect.getdoc(inner) or "").partition("\n")[0],
    )


def _declared_parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(_without_vectorize(function)).parameters.values())
    except (TypeError, ValueError):
        raise InputError("it has no signature to read; call it from a plain function") from None


def _without_vectorize(function: Any) -> Any:
    """`np.vectorize` shows (*args, **kwargs) in place of the parameters of the function inside."""
    if isinstance(function, functools.partial):
        return functools.partial(_without_vectorize(function.func), *function.args, **function.keywords)
    if isinstance(function, np.vectorize):
        return function.pyfunc
    return function
