"""The models, signals, noise laws, estimators, losses and metrics on offer, by name."""

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from simstudy.caching.fingerprints import digest
from simstudy.config.settings import plain
from simstudy.config.yaml_files import CONF, read_choice
from simstudy.usercode.code import Code
from simstudy.usercode.describing import Described, find_file, from_function, from_target
from simstudy.usercode.signatures import Interface, sort_parameters
from simstudy.validation import InputError, checked, unknown

_TRUTHS = dict.fromkeys(("yes", "on", "true", "t"), True) | dict.fromkeys(("no", "off", "false", "f"), False)


@dataclass(frozen=True)
class Component:
    """A choice with all its keys set."""

    name: str
    code: Code
    interface: Interface
    params: dict[str, Any]

    @cached_property
    def identity(self) -> str:
        return digest(self.name, self.code.fingerprint, sorted(self.params.items()))

    @property
    def needs_whole_blocks(self) -> bool:
        """Whether its answer for one replicate could depend on which others are in the batch."""
        return self.interface.batched and (self.interface.takes("rng") or not self.code.trusted)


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
    summary: str = ""

    def check(self, key: str, value: Any) -> Any:
        if isinstance(value, str) and self.rules[key] is Any:  # As text, "no" and "None" would count as true.
            default = self.defaults.get(key, "")
            value = None if value == "None" and not isinstance(default, str) else value
            value = _TRUTHS.get(str(value).lower(), value) if isinstance(default, bool) else value
        try:
            if _holds_nan(value):
                raise InputError(f"{self.group}.{key}={value} is not allowed: it is not a number")
            return checked(f"{self.group}.{key}", value, self.rules[key])
        except InputError as error:
            raise InputError(f"for {self.name}, {error}") from None

    def configured(self, values: Mapping[str, Any]) -> Component:
        params = {key: self.check(key, value) for key, value in values.items()}
        return Component(self.name, self.code, self.interface, params)


def _holds_nan(value: Any) -> bool:
    return any(map(_holds_nan, value)) if isinstance(value, list) else isinstance(value, float) and math.isnan(value)


def _make_choice(group: str, name: str, described: Described, config: Mapping[str, Any]) -> Choice:
    code, signature = described
    interface, rules, defaults = sort_parameters(group, signature)
    suggested = {
        each.name: each.default for each in signature.parameters if each.name == "p" and each.default is not ...
    }
    if group == "noise" and not code.trusted:
        if taken := rules.keys() & {"sigma", "n"}:
            raise InputError(f"noise={name} must give variance 1, which noise.{min(taken)} then scales; rename its own")
        gaussian = sort_parameters(group, from_target("simstudy.models.noise.gaussian", [], "")[1])
        rules, defaults = gaussian[1] | rules, gaussian[2] | defaults
    for key, value in config.items():
        if key not in ("_target_", "_partial_", "_defaults_"):
            if key not in rules and not signature.takes_any_key:
                raise unknown(f"key of {group} {name}:", str(key), rules)
            rules.setdefault(key, Any)
            defaults[key] = plain(f"{group}.{key}", value)
    suggested = config.get("_defaults_", suggested if group == "model" else {})
    if not (isinstance(suggested, dict) and suggested.keys() <= {"p", "noise.n"}):
        raise InputError(f"_defaults_ of {group} {name} may set only p and noise.n")
    return Choice(group, name, code, interface, rules, defaults, suggested, signature.summary)


class Catalogue:
    """Finds choices by name: in `config_dir`, in conf/, or as a path. It reads each user's file once."""

    def __init__(self, config_dir: Path | None = None) -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder")
        self.config_dir, self.run = config_dir, uuid.uuid4().hex
        self._choices: dict[tuple[str, str], Choice] = {}
        self._files: dict[str, dict[str, Path]] = {}

    def add(self, group: str, name: str, function: Any) -> None:
        """Offer a function in memory."""
        if name in self.names(group):
            raise InputError(f"the name {name} is taken by a built-in {group}; give yours another")
        try:
            self._choices[group, name] = _make_choice(group, name, from_function(function, self.run), {})
        except InputError as error:
            raise InputError(f"cannot use {name}: {error}") from None

    def _folders(self, group: str) -> list[Path]:
        return [folder / group for folder in (self.config_dir, CONF) if folder]

    def names(self, group: str) -> list[str]:
        if group not in self._files:
            paths = (path for folder in reversed(self._folders(group)) for path in folder.glob("*.yaml"))
            self._files[group] = dict(sorted({path.stem: path for path in paths}.items()))
        return list(self._files[group])

    def get(self, group: str, name: str, folders: Sequence[Path] = (Path(),)) -> Choice:
        """A path is looked for in `folders`, the first time that it is asked for."""
        if (group, name) not in self._choices:
            self._choices[group, name] = self._load(group, name, [*folders, *filter(None, [self.config_dir])])
        return self._choices[group, name]

    def _load(self, group: str, name: str, folders: list[Path]) -> Choice:
        if name in self.names(group) or name.lower().endswith((".yaml", ".yml")):
            path = self._files[group].get(name) or find_file(name, folders)
            config = read_choice(path, [path.parent, *self._folders(group)])
            folders = [path.parent, *([path.parents[1]] if name in self._files[group] else []), *folders]
        elif name.lower().endswith((".py", ".r")):
            raise InputError(f"{group}={name} names no function: write {name}:FUNCTION")
        elif "." in name:
            config = {"_target_": name}
        elif group == "loss" and name in self.names("metric"):
            raise InputError(f"{name} is a metric, so write metrics={name}. Losses: {', '.join(self.names(group))}")
        else:
            raise unknown(group, name, self.names(group))
        target = config.get("_target_")
        if not isinstance(target, str):
            raise InputError(f"{group} {name} needs a line like `_target_: mine.py:shrink`")
        code, signature = from_target(target, folders, self.run)
        if code.trusted and not _serves_as(group, code.function):  # type: ignore[union-attr]
            raise InputError(f"{target} cannot serve as a {group}")
        return _make_choice(group, name, (code, signature), config)


def _serves_as(group: str, function: Any) -> bool:
    returns = getattr(function.__annotations__.get("return"), "__name__", "")
    kinds = {"model": "Layout", "signal": "Signal", "noise": "Noise", "estimator": "Estimate"}
    return returns == kinds[group] if group in kinds else hasattr(function, "batched") and returns != "Estimate"
