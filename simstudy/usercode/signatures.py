"""What a function asks for. One set of rules sorts the parameters of our functions and of a user's."""

import functools
import inspect
import math
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from simstudy.validation import InputError

# What a function's leading parameters get, if they are not named after anything on offer.
_LEADING = {"signal": ("p",), "noise": ("p",), "estimator": ("y", "noise_var"), "metric": ("estimate", "theta")}
_OTHER_NAMES = {
    "p": ".*",
    "y": ".*",
    "noise_var": r"_.*|v|nv|s2|(noise_?)?var(iance)?s?|noise_level|lam(bda)?_?|sig(ma)?_?(2|sq)|λ",
    "estimate": r"_.*|[a-z]|est.*|.*hat|mean|fit(ted)?|pred.*|guess",
    "theta": r"_.*|[a-z]|th.*|tru.*|target|mu|beta|θ",
}
_SCALES = {"sigma", "sd", "std", "se", "noise_sd", "noise_std", "σ"}  # A variance under such a name would be misread.
# What a function gets by naming it.
_BY_NAME = {
    "model": {"p", "rng"},
    "signal": {"p", "noise_var", "rng"},
    "noise": {"p", "rng"},
    "estimator": {"X", "y", "noise_var", "rng", "s", "R", "theta", "rss", "residual_df", "counts"},
    "metric": {"X", "estimate", "theta", "y", "noise_var", "variance", "weights", "rng", "counts"},
}
# A function's own constants may well have these names, so a default makes them its keys.
_IF_REQUIRED = {
    "signal": {"n"},
    "estimator": {"p", "n", "d", "prior_var", "beta", "radius", "per_group"},
    "metric": {"p", "n", "d", "s", "R", "rss", "residual_df"},
}
# A signal defines these. `estimator.s` and the like supply or override them, as does a default other than None.
_OVERRIDABLE = {"s", "R", "beta", "radius"}


class Parameter(NamedTuple):
    """`default` is `...` where it is not a plain value. `rule` says what a key may be."""

    name: str
    positional: bool
    required: bool
    default: Any = ...
    rule: Any = Any


class Signature(NamedTuple):
    """Plain data, so that it can come back from the process that loaded the function."""

    parameters: tuple[Parameter, ...]
    takes_more_positions: bool = False
    takes_any_key: bool = False
    bound: frozenset[str] = frozenset()  # By functools.partial.
    batched: bool = False
    checked: bool = False  # Its defaults stand for what a cell does not offer, and are not its own constants.
    equal_variances: bool = False
    summary: str = ""


def plain_default(value: Any) -> Any:
    value = value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value
    is_plain = type(value) in (bool, int, str, type(None)) or (type(value) is float and not math.isnan(value))
    return value if is_plain else ...


def read_signature(function: Any, ours: bool = False) -> Signature:
    inner: Any = function
    bound = set[str]()
    while isinstance(inner, functools.partial):
        bound |= inner.keywords.keys()
        inner = inner.func
    try:
        everything = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        raise InputError("it has no signature to read; wrap it in a plain function") from None
    parameters = tuple(
        Parameter(
            each.name,
            each.kind <= each.POSITIONAL_OR_KEYWORD,
            each.default is each.empty,
            plain_default(each.default),
            each.annotation if ours else Any,
        )
        for each in everything
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    )
    return Signature(
        parameters,
        takes_more_positions=any(each.kind is each.VAR_POSITIONAL for each in everything),
        takes_any_key=any(each.kind is each.VAR_KEYWORD for each in everything),
        bound=frozenset(bound),
        batched=getattr(function, "batched", getattr(inner, "batched", False)) is True,
        checked=ours or hasattr(inner, "core"),
        equal_variances=getattr(inner, "equal_variances", False) is True,
        summary=(inspect.getdoc(inner) or "").partition("\n")[0],
    )


@dataclass(frozen=True)
class Interface:
    """How to call a function."""

    positional: tuple[str, ...]
    asks: tuple[str, ...]  # The parameters that take what is on offer under their name.
    required: frozenset[str]
    nullable: frozenset[str]  # Keys whose default is None. They too take an entry of their name, if there is one.
    fallbacks: Mapping[str, str]
    batched: bool
    equal_variances: bool

    def takes(self, name: str) -> bool:
        return name in self.asks

    def bind(
        self, keys: Mapping[str, Any], offered: Container[str], any_name: bool
    ) -> tuple[dict[str, str], list[str]]:
        """What each parameter gets of all that is `offered`, and the required ones that get nothing."""
        sources, missing = {}, []
        for name in (*self.asks, *sorted(self.nullable)):
            usual = self.fallbacks.get(name, "")
            if name in keys and not (name in self.nullable and keys[name] is None):
                continue
            if name in offered and not (usual in ("p", "y", "estimate") and name in _FACTS):
                sources[name] = name
            elif usual in offered and ((any_name and name not in _SCALES) or re.fullmatch(_OTHER_NAMES[usual], name)):
                sources[name] = usual
            elif name in self.required:
                missing.append(name)
        return sources, missing


_FACTS = set().union(*_IF_REQUIRED.values())


def sort_parameters(group: str, signature: Signature) -> tuple[Interface, dict[str, Any], dict[str, Any]]:
    """The interface, and for the keys that a user may set, their rules and defaults."""
    group = "metric" if group == "loss" else group
    by_name, if_required = _BY_NAME[group], _IF_REQUIRED.get(group, set())
    parameters, leading = list(signature.parameters), _LEADING.get(group, ())
    if signature.takes_more_positions:
        count = sum(each.positional for each in parameters)
        parameters[count:count] = [Parameter(usual, True, True) for usual in leading[count:]]
    names = {each.name for each in parameters}
    needed = [each.name for each in parameters if each.required]
    if group == "metric" and needed[1:] == ["y"] and len(needed[0]) == 1:
        raise InputError(
            f"a function of ({needed[0]}, y) is ambiguous, since y is the data and not the truth. "
            "Name the parameters (estimate, theta) or (estimate, y)"
        )
    fallbacks = {
        each.name: usual
        for position, (each, usual) in enumerate(zip(parameters, leading))
        if each.positional and usual not in names and each.name not in by_name - {"X"}
        if position == 0 or (each.required and each.name not in if_required | {"X"})
    }
    asks, nullable, rules, defaults = [], set(), {}, {}
    for each in parameters:
        name, has_own_value = each.name, not each.required and each.default is not None
        is_bound = name in signature.bound or (group == "estimator" and name in ("s", "R", "theta") and has_own_value)
        is_fact = not is_bound and (
            name in by_name
            or fallbacks.get(name) in leading[:1]
            or (name in if_required and (each.required or signature.checked))
        )
        if is_fact or each.required:
            asks.append(name)
        elif each.default is None and not is_bound and name not in if_required:
            nullable.add(name)
        if not is_fact or (group == "estimator" and name in _OVERRIDABLE):
            rules[name] = each.rule
        if not is_fact and each.default is not ...:
            defaults[name] = each.default
    positional = tuple(each.name for each in parameters if each.positional and each.required)
    required = frozenset(each.name for each in parameters if each.required)
    batched = signature.batched and group in ("estimator", "metric")
    interface = Interface(
        positional, tuple(asks), required, frozenset(nullable), fallbacks, batched, signature.equal_variances
    )
    return interface, rules, defaults
