"""The signals, noise laws, estimators and metrics on offer, and what each function asks for."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from simstudy.checks import Array, InputError, checked, unknown
from simstudy.components.code import BuiltIn, Code, find_file, from_target
from simstudy.config.settings import CONF, read_yaml
from simstudy.estimators import Estimate
from simstudy.models.noise import Noise
from simstudy.models.signals import Signal

# What a function's leading parameters get, whatever they are called.
_LEADING = {"signal": ("p",), "noise": (), "estimator": ("y", "noise_var"), "metric": ("estimate", "theta")}
_RETURNS = {"signal": Signal, "noise": Noise, "estimator": Estimate, "metric": Array}
# What a function gets by naming it.
_BY_NAME = {
    "signal": {"p", "noise_var", "rng"},
    "noise": set(),
    "estimator": {"y", "noise_var", "rng", "s", "R", "theta", "rss", "residual_df", "counts"},
    "metric": {"estimate", "theta", "y", "noise_var", "variance", "weights", "rng", "counts"},
}
# A user's own constants may well have these names, so they are supplied only where there is no default.
_IF_REQUIRED = {
    "signal": {"n"},
    "noise": set(),
    "estimator": {"p", "n", "d", "prior_var", "beta", "radius", "per_group"},
    "metric": {"p", "n", "s", "R", "rss", "residual_df"},
}
# A signal defines these, and `estimator.s` and the like supply or override them.
_OVERRIDABLE = {"s", "R", "beta", "radius"}


@dataclass(frozen=True)
class Interface:
    """How to call a function: `leading` facts by position, `facts` by name."""

    leading: tuple[str, ...]
    facts: tuple[str, ...]
    required: frozenset[str]
    batched: bool

    def takes(self, name: str) -> bool:
        return name in self.leading or name in self.facts


@dataclass(frozen=True)
class Component:
    """A choice with all its keys set."""

    name: str
    code: Code
    interface: Interface
    params: dict[str, Any]

    @property
    def built_in(self) -> bool:
        return isinstance(self.code, BuiltIn)

    @property
    def needs_whole_blocks(self) -> bool:
        """Whether its answer for one replicate could depend on which others are in the batch."""
        return self.interface.batched and (self.interface.takes("rng") or not self.built_in)

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.name, self.code.fingerprint, sorted(self.params.items())


@dataclass
class Choice:
    """One option of a group. `rules` has every key it accepts; `suggested` are its defaults for p and n."""

    group: str
    name: str
    code: Code
    interface: Interface
    rules: dict[str, Any]
    defaults: dict[str, Any]
    suggested: dict[str, Any] = field(default_factory=dict)

    def configured(self, values: Mapping[str, Any]) -> Component:
        params = {}
        for key, value in values.items():
            params[key] = checked(f"{self.group}.{key}", value, self.rules[key])
            if _holds_nan(value):
                raise InputError(f"{self.group}.{key}={value} is not allowed: it is not a number")
        return Component(self.name, self.code, self.interface, params)


def _holds_nan(value: Any) -> bool:
    return any(map(_holds_nan, value)) if isinstance(value, list) else isinstance(value, float) and math.isnan(value)


def make_choice(group: str, name: str, code: Code, config: Mapping[str, Any]) -> Choice:
    """Sort a function's parameters into facts that a cell supplies and keys that the user sets."""
    function, ours = code.function, isinstance(code, BuiltIn)
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise InputError(f"{name} has no signature to read; wrap it in a plain function") from None
    if ours and signature.return_annotation != _RETURNS[group]:
        raise InputError(f"{code.fingerprint} cannot serve as a {group}")
    parameters = list(signature.parameters.values())
    known = _BY_NAME[group] | _IF_REQUIRED[group]
    leading: list[str] = []
    for usual in () if ours else _LEADING[group]:
        if parameters and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
            leading.append(usual)
        elif parameters and parameters[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
            parameter = parameters.pop(0).name
            leading.append(parameter if parameter in _BY_NAME[group] else usual)

    facts, required, rules, defaults = [], set(leading), {}, {}
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        has_default = each.default is not each.empty
        required |= set() if has_default else {each.name}
        # Our metrics may ask for anything that an estimate carries.
        is_fact = each.name in _BY_NAME[group] or (ours and group == "metric")
        if is_fact := is_fact or (each.name in known and (ours or not has_default)):
            facts.append(each.name)
        if not is_fact or (group == "estimator" and each.name in _OVERRIDABLE):
            rules[each.name] = each.annotation if ours else Any
        if not is_fact and isinstance(each.default, bool | int | float | str | None):
            defaults[each.name] = each.default
    rules |= dict.fromkeys(_OVERRIDABLE.intersection(leading), Any)

    takes_any_key = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for key, value in config.items():
        if key not in ("_target_", "_partial_", "_defaults_"):
            if key not in rules and not takes_any_key:
                raise unknown(f"key of {group} {name}:", str(key), rules)
            rules.setdefault(key, Any)
            defaults[key] = value
    suggested = config.get("_defaults_", {})
    if not (isinstance(suggested, dict) and suggested.keys() <= {"p", "noise.n"}):
        raise InputError(f"_defaults_ of {group} {name} may set only p and noise.n")
    interface = Interface(tuple(leading), tuple(facts), frozenset(required), getattr(function, "batched", False))
    return Choice(group, name, code, interface, rules, defaults, suggested)


class Catalogue:
    """Finds choices by name: in `config_dir`, in conf/, or as a path."""

    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder")
        self.config_dir = config_dir
        self._choices: dict[tuple[str, str], Choice] = {}
        self._names: dict[str, list[str]] = {}

    def add(self, choice: Choice) -> None:
        if choice.name in self.names(choice.group):
            raise InputError(f"the name {choice.name} is taken by a built-in {choice.group}; give yours another")
        self._choices[choice.group, choice.name] = choice

    def names(self, group: str) -> list[str]:
        if group not in self._names:
            folders = [CONF, *filter(None, [self.config_dir])]
            self._names[group] = sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})
        return self._names[group]

    def __getitem__(self, key: tuple[str, str]) -> Choice:
        return self._choices[key]

    def load(self, wanted: Sequence[tuple[str, str]], folders: Sequence[Path]) -> None:
        """Make the (group, name) choices available, with one Hydra composition for all of them."""
        wanted = [key for key in dict.fromkeys(wanted) if key not in self._choices]
        named = tuple(key for key in wanted if key[1] in self.names(key[0]))
        composed = _compose_ours(named) if self.config_dir is None else _compose(named, self.config_dir)
        folders = [*folders, *filter(None, [self.config_dir])]
        for group, name in wanted:
            nearby = []
            if (group, name) in named:
                config = composed[named.index((group, name))]
                nearby = [self.config_dir / group, self.config_dir] if self.config_dir else []
            elif name.lower().endswith((".yaml", ".yml")):
                path = find_file(name, folders)
                config, nearby = read_yaml(path), [path.parent]
            elif name.endswith(".py"):
                raise InputError(f"{group}={name} names no function: write {name}:FUNCTION")
            elif "." in name:
                config = {"_target_": name}
            else:
                raise unknown(group, name, self.names(group))
            if not isinstance(config.get("_target_"), str):
                raise InputError(f"{group} {name} needs a line like `_target_: mine.py:shrink`")
            code = from_target(config["_target_"], [*nearby, *folders])
            if group == "noise" and not isinstance(code, BuiltIn):
                raise InputError(f"noise={name} is not allowed: it must be one of {', '.join(self.names(group))}")
            self._choices[group, name] = make_choice(group, name, code, config)


def _compose(named: tuple[tuple[str, str], ...], config_dir: Path) -> list[dict[str, Any]]:
    if not named:
        return []
    overrides = [f"+{group}@choice{i}='{name}'" for i, (group, name) in enumerate(named)]
    hydra = GlobalHydra.instance()
    callers, hydra.hydra = hydra.hydra, None  # The caller may be a Hydra application itself.
    try:
        with initialize_config_dir(str(config_dir.resolve()), version_base="1.3"):
            config = compose(overrides=["hydra.searchpath=[pkg://simstudy.conf]", *overrides])
        content: Any = OmegaConf.to_container(config, resolve=False)
        return [content.get(f"choice{i}", {}) for i in range(len(named))]
    except Exception as error:  # PyYAML, OmegaConf and Hydra share no base class.
        raise InputError(f"cannot compose the configuration in {config_dir}: {error}") from None
    finally:
        GlobalHydra.instance().hydra = callers


@lru_cache(maxsize=64)
def _compose_ours(named: tuple[tuple[str, str], ...]) -> list[dict[str, Any]]:
    return _compose(named, CONF)
