"""The models, signals, noise laws, estimators, losses and metrics on offer, by name."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.config.settings import plain
from simstudy.config.yaml_files import CONF, read_choice
from simstudy.usercode.arguments import SortedParameters, sort_parameters
from simstudy.usercode.code import OurCode
from simstudy.usercode.component import Choice
from simstudy.usercode.describing import Described, find_file, from_function, from_target
from simstudy.usercode.signatures import Signature
from simstudy.validation import InputError, unknown

_NOT_KEYS = ("_target_", "_partial_", "_defaults_")
_RETURNED_BY = {"model": "Layout", "signal": "Signal", "noise": "Noise", "estimator": "Estimate"}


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
        config, folders = self.definition(group, name, folders)
        target = config.get("_target_")
        if not isinstance(target, str):
            raise InputError(f"{group} {name} needs a line like `_target_: mine.py:shrink`")
        described = from_target(target, folders, self.run)
        if isinstance(described.code, OurCode) and not _serves_as(group, described.code.function):
            raise InputError(f"{target} cannot serve as a {group}")
        try:
            return _make_choice(group, name, described, config)
        except InputError as error:
            raise InputError(f"cannot use {name}: {error}") from None

    def definition(self, group: str, name: str, folders: list[Path]) -> tuple[Mapping[str, Any], list[Path]]:
        """The target and keys that a name stands for, and the folders in which to look for that target."""
        if name in self.names(group):
            path = self._files[group][name]
            return read_choice(path, [path.parent, *self._folders(group)]), [path.parent, path.parents[1], *folders]
        if name.lower().endswith((".yaml", ".yml")):
            path = find_file(name, folders)
            return read_choice(path, [path.parent, *self._folders(group)]), [path.parent, *folders]
        if name.lower().endswith((".py", ".r")):
            raise InputError(f"{group}={name} names no function: write {name}:FUNCTION")
        if "." in name:
            return {"_target_": name}, folders
        if group == "loss" and name in self.names("metric"):
            raise InputError(f"{name} is a metric, so write metrics={name}. Losses: {', '.join(self.names(group))}")
        raise unknown(group, name, self.names(group))


def _serves_as(group: str, function: Any) -> bool:
    returns = getattr(function.__annotations__.get("return"), "__name__", "")
    if group in _RETURNED_BY:
        return returns == _RETURNED_BY[group]
    return hasattr(function, "batched") and returns != "Estimate"


def _make_choice(group: str, name: str, described: Described, config: Mapping[str, Any]) -> Choice:
    code, signature = described
    parameters = sort_parameters(group, signature)
    if group == "noise" and not isinstance(code, OurCode):
        parameters = _with_scale_keys(parameters)
    interface, rules, defaults = parameters.interface, dict(parameters.rules), dict(parameters.defaults)
    stated = {key: value for key, value in config.items() if key not in _NOT_KEYS}
    for key, value in stated.items():
        if key not in rules and not signature.takes_any_key:
            raise unknown(f"key of {group} {name}:", str(key), rules)
        rules.setdefault(key, Any)
        defaults[key] = plain(f"{group}.{key}", value)
    own_defaults = {key: value for key, value in interface.own_defaults.items() if key not in stated}
    interface = replace(interface, own_defaults=own_defaults)
    return Choice(
        name,
        code,
        interface,
        group,
        rules,
        defaults,
        function_defaults=parameters.defaults,
        takes_any_key=signature.takes_any_key,
        suggested=_suggested(group, signature, config),
        summary=signature.summary,
    )


def _with_scale_keys(noise: SortedParameters) -> SortedParameters:
    """A user's noise law has variance 1, and takes `sigma` and `n` as ours do."""
    if taken := noise.rules.keys() & {"sigma", "n"}:
        raise InputError(f"a noise law must give variance 1, which noise.{min(taken)} then scales; rename its own")
    gaussian = sort_parameters("noise", from_target("simstudy.models.noise.gaussian", [], "").signature)
    return SortedParameters(noise.interface, gaussian.rules | noise.rules, gaussian.defaults | noise.defaults)


def _suggested(group: str, signature: Signature, config: Mapping[str, Any]) -> dict[str, Any]:
    """The values of p and noise.n that go with the choice, where the user sets none."""
    if "_defaults_" in config:
        suggested = config["_defaults_"]
        if not (isinstance(suggested, dict) and suggested.keys() <= {"p", "noise.n"}):
            raise InputError("_defaults_ may set only p and noise.n")
        return suggested
    defaults = {parameter.name: parameter.default for parameter in signature.parameters}
    if group == "model" and defaults.get("p", ...) is not ...:
        return {"p": defaults["p"]}
    return {}
