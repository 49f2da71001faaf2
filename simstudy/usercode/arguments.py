"""What each parameter of a function gets. One set of rules serves our functions and a user's.

A parameter gets a value from the cell only under a name that means it. Any other parameter is a key.
"""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from simstudy.usercode.signatures import Parameter, Signature
from simstudy.validation import InputError

DEFAULT_LEVEL = 0.95
VARIANCE_NAMES = re.compile(r"v|vi|nv|s2|se2|(noise[._]?)?var(iance)?s?|(sig|sigma|σ)[._]?(2|sq|squared)", re.I)
SD_NAMES = re.compile(r"(noise[._]?)?(sig|sigma|σ|sd|std|se)([._]?(noise|e|eps|y))?|noise([._]?level)?", re.I)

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
    "model": set[str](),
    "signal": {"n"},
    "noise": set[str](),
    "estimator": {"p", "n", "d", "prior_var", "beta", "radius", "per_group"},
    "metric": {"p", "n", "d", "s", "R", "rss", "residual_df"},
}
_FACTS_OF_OUR_MODELS = set[str]().union(*_IF_REQUIRED.values())
# An estimator gets these from the cell, unless `estimator.s` or the like is set.
OVERRIDABLE = {"s", "R", "beta", "radius", "level"}

# What the first and second parameters stand for, and the other names that mean it there.
_LENGTH = "p", r"[_dkmn]|size|length|dim|dimension"
_LEADING = {
    "model": [],
    "signal": [_LENGTH],
    "noise": [_LENGTH],
    "estimator": [("y", r".*"), ("noise_var", rf"_.*|{VARIANCE_NAMES.pattern}")],
    "metric": [
        ("estimate", r"_.*|[a-su-z]|est.*|.*hat|mean|fit(ted)?|pred.*|guess"),
        ("theta", r"_.*|[a-df-z]|th|theta.?(0|star|true)|tru.*|target|mu|beta|θ"),
    ],
}


class Binding(NamedTuple):
    sources: dict[str, str]  # For each parameter that gets something, the name of what it gets.
    missing: list[str]  # The required parameters that get nothing.


@dataclass(frozen=True)
class Interface:
    """How to call a function."""

    parameters: tuple[str, ...]
    positional: tuple[str, ...]
    required: frozenset[str]
    asks: tuple[str, ...]  # These take what is on offer under their name.
    nullable: tuple[str, ...]  # Keys whose default is None. They too take an entry of their name, if there is one.
    aliases: Mapping[str, str]  # A leading parameter under another name, and what it stands for.
    own_defaults: Mapping[str, Any]  # The plain defaults of its keys, where its author bound none on purpose.
    batched: bool
    equal_variances: bool
    reads_types: bool  # Whether 1 and 1.0 may mean different things to it.

    def takes(self, name: str) -> bool:
        return name in self.asks

    def bind(self, keys: Mapping[str, Any], offered: Container[str], our_model: bool = True) -> Binding:
        """What each parameter gets of all that is `offered`, given the values of the function's `keys`."""
        binding = Binding({}, [])
        for name in (*self.asks, *self.nullable):
            is_set = name in keys and not (name in self.nullable and keys[name] is None)
            if is_set:
                continue
            if source := self._source(name, offered, our_model):
                binding.sources[name] = source
            elif name in self.required:
                binding.missing.append(name)
        return binding

    def _source(self, name: str, offered: Container[str], our_model: bool) -> str | None:
        alias = self.aliases.get(name)
        # In `loss(beta_hat, beta)`, beta is the truth and not the smoothness of our Sobolev signal.
        is_coincidence = alias is not None and name in _FACTS_OF_OUR_MODELS and (our_model or name == "p")
        if name in offered and not is_coincidence:
            return name
        if alias is not None and alias in offered:
            return alias
        return None


class SortedParameters(NamedTuple):
    interface: Interface
    rules: dict[str, Any]  # For each key that a user may set.
    defaults: dict[str, Any]


def sort_parameters(group: str, signature: Signature) -> SortedParameters:
    """Divide a function's parameters into those that the cell fills and its keys."""
    kind = "metric" if group == "loss" else group
    _refuse_misleading_names(kind, signature)
    aliases = _aliases(kind, signature)
    asks, rules, defaults = [], {}, {}
    for parameter in signature.parameters:
        is_key = not _is_from_cell(kind, parameter, signature, aliases)
        if parameter.required or not is_key:
            asks.append(parameter.name)
        if is_key or _is_overridable(kind, parameter):
            rules[parameter.name] = parameter.rule
        if is_key and parameter.default is not ...:
            defaults[parameter.name] = parameter.default
    return SortedParameters(_interface(kind, signature, asks, aliases, defaults), rules, defaults)


def _interface(
    kind: str, signature: Signature, asks: list[str], aliases: dict[str, str], defaults: Mapping[str, Any]
) -> Interface:
    required = [parameter for parameter in signature.parameters if parameter.required]
    own_defaults = {name: value for name, value in defaults.items() if name not in signature.bound}
    return Interface(
        parameters=tuple(parameter.name for parameter in signature.parameters),
        positional=tuple(parameter.name for parameter in required if parameter.positional),
        required=frozenset(parameter.name for parameter in required),
        asks=tuple(asks),
        nullable=tuple(name for name, value in own_defaults.items() if _is_nullable(kind, name, value)),
        aliases=aliases,
        own_defaults=own_defaults,
        batched=signature.batched and kind in ("estimator", "metric"),
        equal_variances=signature.equal_variances,
        reads_types=signature.reads_types,
    )


def _refuse_misleading_names(kind: str, signature: Signature) -> None:
    required = [parameter.name for parameter in signature.parameters if parameter.required]
    if kind == "metric" and required[1:] == ["y"] and len(required[0]) == 1:
        raise InputError(
            f"a function of ({required[0]}, y) is ambiguous, since y is the data and not the truth. "
            "Name the parameters (estimate, theta) or (estimate, y)"
        )
    defaults = {parameter.name: parameter.default for parameter in signature.parameters}
    has_optional_theta = defaults.get("theta", ...) is None and "theta" not in signature.bound
    if kind == "estimator" and has_optional_theta and not signature.checked:
        raise InputError(
            "an optional theta could be the true θ or a value of your own, such as a starting point. "
            "For the truth, remove its default. For your own, give it another name, such as start"
        )


def _aliases(kind: str, signature: Signature) -> dict[str, str]:
    names = {parameter.name for parameter in signature.parameters}
    aliases = {}
    for position, (parameter, (meaning, other_names)) in enumerate(zip(signature.parameters, _LEADING[kind])):
        if meaning in names or not parameter.positional or not re.fullmatch(other_names, parameter.name, re.I):
            continue
        if position == 0:
            # A first parameter called X is the data wherever there is no design.
            is_free = parameter.name not in _BY_NAME[kind] - {"X"} and parameter.name not in signature.bound
        else:
            is_free = parameter.required and parameter.name not in _BY_NAME[kind] | _IF_REQUIRED[kind]
        if is_free:
            aliases[parameter.name] = meaning
    return aliases


def _is_from_cell(kind: str, parameter: Parameter, signature: Signature, aliases: Mapping[str, str]) -> bool:
    name = parameter.name
    if name in signature.bound:
        return False
    if kind == "estimator" and name in ("s", "R", "theta"):
        return parameter.required or parameter.default is None
    if kind in ("estimator", "metric") and name == "level":  # Any other default is its own, as for wavelets.
        return parameter.required or parameter.default == DEFAULT_LEVEL
    if name in _BY_NAME[kind] or aliases.get(name) in ("p", "y", "estimate"):
        return True
    return name in _IF_REQUIRED[kind] and (parameter.required or signature.checked)


def _is_overridable(kind: str, parameter: Parameter) -> bool:
    return parameter.name == "level" or (kind == "estimator" and parameter.name in OVERRIDABLE)


def _is_nullable(kind: str, name: str, default: Any) -> bool:
    return default is None and name not in _IF_REQUIRED[kind] and name != "level"
