"""From settings to the choices that they name, each with the values to sweep for its keys."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from simstudy.config import sweeps
from simstudy.config.experiments import Experiment
from simstudy.config.settings import CHOOSING, GROUPS, Settings, flatten
from simstudy.config.yaml_files import CONF, read_yaml
from simstudy.usercode.catalogue import Catalogue, Choice
from simstudy.validation import Count, InputError, Name, Positive, Range, unknown

Replicates = Annotated[int, Range(1, 1e8)]
RULES: dict[str, Any] = {
    "p": Count,
    "seed": Annotated[int, Range(0, 2**63 - 1)],
    "order": Literal["natural", "shuffled"],
    "tail": Literal["full", "pooled"],
    "replicates": Replicates,
    "precision": Annotated[float, Range(0, 1, True, True)] | None,
    "max_replicates": Replicates,
    "controls": bool,
    "keep": list[Count],
    "timeout": Positive | None,
    "level": Annotated[float, Range(0, 1, True, True)],
    "tune": list[Name],
    "tune_by": Literal["thinning", "cv", "oracle"] | None,
}
# Functions from memory take the place of these groups' defaults. Estimators join theirs.
_REPLACED_BY_FUNCTIONS = ("model", "signal", "noise", "loss")


@dataclass
class Option:
    """A choice with the values to sweep for each of its keys, and why it refused any others."""

    choice: Choice
    axes: Settings
    refused: dict[str, str] = field(default_factory=dict)
    stated: set[str] = field(default_factory=set)  # The dotted keys that the user set, even if to their defaults.


Options = dict[str, list[Option]]


@cache
def default_settings() -> Settings:
    return flatten(read_yaml(CONF / "config.yaml"))


def resolve(
    experiment: Experiment, overrides: Settings, catalogue: Catalogue, added: Settings
) -> list[tuple[Settings, Options]]:
    """The settings and the options of each entry of the experiment's `cells`."""
    entries = [experiment.settings | cell | overrides for cell in experiment.cells]
    for key in {key for entry in entries for key in entry}:
        if key not in (*RULES, *CHOOSING) and key.partition(".")[0] not in GROUPS:
            raise unknown("key", key, [*RULES, *CHOOSING, "experiment", *(f"{group}.KEY" for group in GROUPS)])
    resolved = []
    for entry in entries:
        options: Options = {}
        for key, group in CHOOSING.items():
            # A path is relative to where it was written.
            folders = [*([] if key in overrides else filter(None, [experiment.folder])), Path()]
            picks = _picks(key, entry, catalogue, added.get(key, []))
            options[key] = [_option(catalogue.get(group, name, folders), entry, own, overrides) for name, own in picks]
        _require_each_value_fits_some_estimator(options["estimator"])
        resolved.append((entry, options))
    _require_keys_apply(resolved, overrides, added)
    return resolved


def _picks(key: str, entry: Settings, catalogue: Catalogue, added: list[str]) -> list[tuple[str, Settings]]:
    """The names chosen, each with the keys that are set for it alone."""
    group, picks = CHOOSING[key], []
    values = entry.get(key, [] if key in _REPLACED_BY_FUNCTIONS and added else default_settings()[key])
    values = [each for value in values for each in (value if isinstance(value, list) else [value])]
    for value in [*sweeps.expand_globs(key, values, catalogue.names(group)), *added]:
        name, own = next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (value, {})
        if key == "metrics" and name in (None, ""):
            continue
        if not (isinstance(name, str) and isinstance(own, dict)):
            raise InputError(f"{key}={value} is not allowed: it must be one of {', '.join(catalogue.names(group))}")
        picks.append((str(name), flatten(own, f"{group}.")))
    if not picks and key != "metrics":
        raise InputError(f"{key} has no values")
    return picks


def _option(choice: Choice, entry: Settings, own: Settings, overrides: Settings) -> Option:
    keys = {f"{choice.group}.{key}": key for key in choice.rules}
    for key in own.keys() - keys.keys():
        raise unknown(f"key of {choice.name}:", key, keys)
    given = entry | own | overrides
    option = Option(choice, {f"{choice.group}.{key}": [value] for key, value in choice.defaults.items()})
    option.stated = keys.keys() & given.keys()
    for key in (key for key in keys if key in given):
        values = option.axes[key] = sweeps.alternatives(key, given[key], choice.rules[keys[key]])
        if choice.group == "estimator" and len(values) > 1 and key not in own:
            option.axes[key] = [value for value in values if _accepts(option, keys[key], value)] or values
    return option


def _accepts(option: Option, key: str, value: Any) -> bool:
    try:
        if not sweeps.is_tie(value):
            option.choice.check(key, value)
    except InputError as error:
        option.refused[f"{key}={value}"] = str(error)
    return f"{key}={value}" not in option.refused


def _require_each_value_fits_some_estimator(options: list[Option]) -> None:
    """In a sweep of a key that several have, each takes the values that it knows."""
    for option in options:
        for setting, reason in option.refused.items():
            if all(setting in each.refused for each in options if setting.partition("=")[0] in each.choice.rules):
                raise InputError(reason)


def _require_keys_apply(resolved: list[tuple[Settings, Options]], overrides: Settings, added: Settings) -> None:
    models = [each.choice for _, options in resolved for each in options["model"]]
    for group in GROUPS:
        choices = {each.choice.name: each.choice for _, options in resolved for each in options[group]}
        accepted = {f"{group}.{key}" for choice in choices.values() for key in choice.rules}
        # When the command line picks other choices, the file's keys for the old ones lapse.
        for key in overrides if group in overrides else [key for entry, _ in resolved for key in entry]:
            if key.startswith(f"{group}.") and key not in accepted:
                raise unknown(f"key for {group}={','.join(choices)}:", key, accepted)
    if not any(model.code.trusted for model in models):
        unused = {"signal", "noise", "order", "tail"} | (
            set() if any(m.interface.takes("p") for m in models) else {"p"}
        )
        given = overrides if "model" in overrides else [key for entry, _ in resolved for key in entry]
        for key in [*given, *(key for key, names in added.items() if names)]:
            if key.partition(".")[0] in unused:
                own = ", ".join(f"model.{name}" for model in models for name in model.rules) or "none"
                raise InputError(
                    f"{key} has no effect on model={models[0].name}, which makes its own data. Its keys: {own}"
                )
