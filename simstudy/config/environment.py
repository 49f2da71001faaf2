"""`${oc.env:NAME}` and `${oc.env:NAME,DEFAULT}`, which OmegaConf fills in before anything else reads a value."""

import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.config.grammar import parse_values
from simstudy.validation import InputError

_RESOLVER = re.compile(r"\$\{\s*([\w.]*)")
_VARIABLE = re.compile(r"\$\{\s*oc\.env:[^{}]*\}")
_NUMBER_OR_TRUTH = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false|null", re.IGNORECASE)


def with_environment(key: str, value: Any) -> Any:
    """The value with its variables filled in. A variable that holds a number gives a number, as if it were typed."""
    if type(value) is list:
        return [with_environment(key, item) for item in value]
    if type(value) is dict:
        return {name: with_environment(key, item) for name, item in value.items()}
    if not (isinstance(value, str) and "oc.env" in (resolvers := set(_RESOLVER.findall(value)))):
        return value
    if not resolvers <= {"oc.env", "oc.decode"}:  # The rest is a tie, and waits for the cell.
        return _VARIABLE.sub(lambda variable: str(_resolved(key, variable[0])), value)
    resolved = _resolved(key, value)
    is_typed = isinstance(resolved, str) and _NUMBER_OR_TRUTH.fullmatch(resolved)
    return parse_values(key, resolved)[0] if is_typed else resolved


def _resolved(key: str, text: str) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.create([str(text)]), resolve=True)[0]  # type: ignore[index]
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0].rpartition("interpolation: ")[2].strip('"')
        raise InputError(f"cannot read {key}={text}: {reason}") from None
