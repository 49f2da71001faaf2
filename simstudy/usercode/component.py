"""A model, signal, noise law, estimator, loss or metric: as it is offered, and with all its keys set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simstudy.caching.fingerprints import digest
from simstudy.usercode.arguments import Interface
from simstudy.usercode.code import Code, OurCode
from simstudy.validation import InputError, checked

_TRUTHS = dict.fromkeys(("yes", "on", "true", "t"), True) | dict.fromkeys(("no", "off", "false", "f"), False)


@dataclass(frozen=True)
class Function:
    """Some code under a name, and how to call it."""

    name: str
    code: Code
    interface: Interface

    @property
    def is_ours(self) -> bool:
        return isinstance(self.code, OurCode)

    @property
    def our_function(self) -> Any:
        """The function itself if it is ours, and None if it is a user's, which only a worker may load."""
        return self.code.function if isinstance(self.code, OurCode) else None

    @property
    def target(self) -> str:
        """Where the function is in this package. It is empty for a user's."""
        return self.code.target if isinstance(self.code, OurCode) else ""


@dataclass(frozen=True)
class Component(Function):
    """A choice with all its keys set."""

    params: dict[str, Any]

    @cached_property
    def identity(self) -> str:
        return digest(self.name, self.code.fingerprint, sorted(self.params.items()))

    @property
    def needs_whole_blocks(self) -> bool:
        """Whether its answer for one replicate could depend on which others are in the batch."""
        return self.interface.batched and (self.interface.takes("rng") or not self.is_ours)


@dataclass(frozen=True)
class Choice(Function):
    """One option of a group. `rules` has every key that it accepts."""

    group: str
    rules: dict[str, Any]
    defaults: dict[str, Any]
    function_defaults: dict[str, Any]  # Before those of its YAML file.
    takes_any_key: bool
    suggested: dict[str, Any] = field(default_factory=dict)  # Its defaults for p and noise.n.
    summary: str = ""

    def check(self, key: str, value: Any) -> Any:
        if isinstance(value, str) and self.rules[key] is Any:
            value = _as_meant(value, self.defaults.get(key, ""))
        try:
            if _holds_nan(value):
                raise InputError(f"{self.group}.{key}={value} is not allowed: it is not a number")
            return checked(f"{self.group}.{key}", value, self.rules[key])
        except InputError as error:
            raise InputError(f"for {self.name}, {error}") from None

    def configured(self, values: Mapping[str, Any]) -> Component:
        params = {key: self.check(key, value) for key, value in values.items()}
        return Component(self.name, self.code, self.interface, params)


def _as_meant(text: str, default: Any) -> Any:
    """As text, "no" and "None" would count as true."""
    if text == "None" and not isinstance(default, str):
        return None
    if isinstance(default, bool):
        return _TRUTHS.get(text.lower(), text)
    return text


def _holds_nan(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_nan, value))
    return isinstance(value, float) and math.isnan(value)
