"""From settings to the choices that they name, each with the values to sweep for its keys."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from simstudy.config import sweeps, variables
from simstudy.config.experiments import Experiment
from simstudy.config.settings import CHOOSING, GROUPS, Settings, default_settings, flatten
from simstudy.usercode.catalogue import Catalogue
from simstudy.usercode.component import Choice
from simstudy.validation import Count, InputError, Name, Positive, Range, unknown

__all__ = ["RULES", "Option", "Options", "default_settings", "keys_without_effect", "resolve"]

Replicates = Annotated[int, Range(1, 1e8)]
Fraction = Annotated[float, Range(0, 1, open_low=True, open_high=True)]
RULES: dict[str, Any] = {
    "p": Count,
    "seed": Annotated[int, Range(0, 2**63 - 1)],
    "order": Literal["natural", "shuffled"],
    "tail": Literal["full", "pooled"],
    "replicates": Replicates,
    "precision": Fraction | None,
    "max_replicates": Replicates,
    "controls": bool,
    "keep": list[Count],
    "timeout": Positive | None,
    "level": Fraction,
    "tune": list[Name],
    "tune_by": Literal["thinning", "cv", "oracle"] | None,
}
# Functions from memory take the place of these groups' defaults. Estimators join theirs.
_REPLACED_BY_FUNCTIONS = ("model", "signal", "noise", "loss")
# Two keys of one of our choices that say the same thing. Once the first has a value, the second has none.
_IN_PLACE_OF = {"signal.amplitude": "signal.R"}


@dataclass
class Option:
    """A choice with the values to sweep for each of its keys, and why it refused any others."""

    choice: Choice
    axes: Settings
    refused: dict[str, str] = field(default_factory=dict)
    stated: set[str] = field(default_factory=set)  # The dotted keys that the user set, even if to their defaults.


Options = dict[str, list[Option]]
Resolved = list[tuple[Settings, Options]]


def resolve(experiment: Experiment, overrides: Settings, catalogue: Catalogue, added: Settings) -> Resolved:
    """The settings and the options of each entry of the experiment's `cells`."""
    resolved = []
    for entry in _entries(experiment, overrides):
        options: Options = {}
        for key, group in CHOOSING.items():
            # A path is relative to where it was written.
            is_from_file = experiment.folder is not None and key not in overrides
            folders = [experiment.folder or Path(), Path()] if is_from_file else [Path()]
            options[key] = []
            for name, own in _picks(key, entry, catalogue, added.get(key, [])):
                own = _without(own, experiment.deleted)
                options[key].append(_option(catalogue.get(group, name, folders), entry, own, overrides, experiment))
        _require_each_value_fits_some_estimator(options["estimator"])
        resolved.append((entry, options))
    _require_keys_apply(resolved, overrides)
    _require_keys_reach_the_model(resolved, overrides, added)
    _require_deleted_keys_exist(resolved, experiment)
    _require_appended_keys_are_new(resolved, experiment)
    return resolved


def _entries(experiment: Experiment, overrides: Settings) -> list[Settings]:
    """The settings of each of the experiment's cells, without the deleted keys and with the overrides."""
    entries = [_without(experiment.settings | cell, experiment.deleted) | overrides for cell in experiment.cells]
    users_keys = {key for entry in entries for key in entry if not _is_study_key(key)}
    if users_keys:  # A key that nothing reads is more likely misspelt than meant.
        read = set().union(*map(variables.names_read, [*entries, experiment.settings, *experiment.cells]))
        if unread := users_keys - read:
            raise unknown("key", min(unread), [*RULES, *CHOOSING, "experiment", *(f"{group}.KEY" for group in GROUPS)])
    return [expanded for entry in entries for expanded in variables.expanded(entry, users_keys)]


def _is_study_key(key: str) -> bool:
    return key in RULES or key in CHOOSING or key.partition(".")[0] in GROUPS


def _without(settings: Settings, deleted: Container[str]) -> Settings:
    """A group that is deleted takes its keys with it."""
    return {
        key: values for key, values in settings.items() if key not in deleted and key.partition(".")[0] not in deleted
    }


def _picks(key: str, entry: Settings, catalogue: Catalogue, added: list[str]) -> list[tuple[str, Settings]]:
    """The names chosen, each with the keys that are set for it alone."""
    group, values = CHOOSING[key], []
    default = [] if key in _REPLACED_BY_FUNCTIONS and added else default_settings()[key]
    for value in entry.get(key, default):
        values += value if isinstance(value, list) else [value]
    if key == "metrics":
        values = [value for value in values if value not in (None, "")]
    elif not values and not added:
        raise InputError(f"{key} has no values")
    names = catalogue.names(group)
    return [_pick(key, value, names) for value in [*sweeps.expand_globs(key, values, names), *added]]


def _pick(key: str, value: Any, names: list[str]) -> tuple[str, Settings]:
    """`name`, or `{name: {its own keys}}`."""
    name, own = next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (value, {})
    if not (isinstance(name, str) and isinstance(own, dict)):
        raise InputError(f"{key}={value} is not allowed: it must be one of {', '.join(names)}")
    return str(name), flatten(own, f"{CHOOSING[key]}.")


def _option(choice: Choice, entry: Settings, own: Settings, overrides: Settings, experiment: Experiment) -> Option:
    choice = _with_marked_keys(choice, experiment)
    keys = {f"{choice.group}.{key}": key for key in choice.rules}
    if misspelt := own.keys() - keys.keys():
        raise unknown(f"key of {choice.name}:", min(misspelt), keys)
    given = entry | own | {key: entry[key] for key in overrides if key in entry}
    axes = {f"{choice.group}.{key}": [value] for key, value in choice.defaults.items()}
    option = Option(choice, axes, stated=keys.keys() & given.keys())
    for key, name in keys.items():
        if key not in given:
            continue
        values = axes[key] = sweeps.alternatives(key, given[key], choice.rules[name])
        if choice.group == "estimator" and len(values) > 1 and key not in own:
            _drop_refused_values(option, key)
    if choice.is_ours:
        _clear_replaced_keys(option)
    return option


def _with_marked_keys(choice: Choice, experiment: Experiment) -> Choice:
    """A deleted key is left to the function's own default. An added key reaches a function that takes any."""
    prefix = f"{choice.group}."
    deleted = {key.removeprefix(prefix) for key in experiment.deleted if key.startswith(prefix)} & choice.rules.keys()
    added = [key.removeprefix(prefix) for key in sorted(experiment.appended) if key.startswith(prefix)]
    if choice.takes_any_key and added:
        choice = replace(choice, rules=dict.fromkeys(added, Any) | choice.rules)
    if deleted:
        own = choice.function_defaults
        kept = [key for key in choice.defaults if key not in deleted or key in own]
        choice = replace(choice, defaults={key: own[key] if key in deleted else choice.defaults[key] for key in kept})
    return choice


def _drop_refused_values(option: Option, key: str) -> None:
    """In a sweep of a key that several estimators have, each takes the values that it knows."""
    name, accepted = key.partition(".")[2], []
    for value in option.axes[key]:
        try:
            if not sweeps.is_tie(value):
                option.choice.check(name, value)
        except InputError as error:
            option.refused[f"{name}={value}"] = str(error)
        else:
            accepted.append(value)
    option.axes[key] = accepted or option.axes[key]


def _clear_replaced_keys(option: Option) -> None:
    for key, replaced in _IN_PLACE_OF.items():
        if any(value is not None for value in option.axes.get(key, [])):
            if replaced in option.stated and any(value is not None for value in option.axes[replaced]):
                raise InputError(f"give {replaced} or {key}, not both. `~{replaced}` takes it out of an experiment")
            option.axes[replaced] = [None]


def _require_each_value_fits_some_estimator(options: list[Option]) -> None:
    for option in options:
        for setting, reason in option.refused.items():
            with_that_key = [other for other in options if setting.partition("=")[0] in other.choice.rules]
            if all(setting in other.refused for other in with_that_key):
                raise InputError(reason)


def _choices(resolved: Resolved, group: str) -> list[Choice]:
    by_name = {option.choice.name: option.choice for _, options in resolved for option in options.get(group, [])}
    return list(by_name.values())


def _keys_for(group: str, resolved: Resolved, overrides: Settings) -> list[str]:
    """When the command line picks other choices of a group, the file's keys for the old ones lapse."""
    return list(overrides) if group in overrides else [key for entry, _ in resolved for key in entry]


def _require_keys_apply(resolved: Resolved, overrides: Settings) -> None:
    for group in GROUPS:
        choices = _choices(resolved, group)
        accepted = {f"{group}.{key}" for choice in choices for key in choice.rules}
        for key in _keys_for(group, resolved, overrides):
            if key.startswith(f"{group}.") and key not in accepted:
                raise unknown(f"key for {group}={','.join(choice.name for choice in choices)}:", key, accepted)


def keys_without_effect(models: list[Choice]) -> set[str]:
    """The keys and groups that none of these models reads. A user's model makes its own data."""
    if any(model.is_ours for model in models):
        return set()
    unused = {"signal", "noise", "order", "tail"}
    return unused if any(model.interface.takes("p") for model in models) else unused | {"p"}


def _require_keys_reach_the_model(resolved: Resolved, overrides: Settings, added: Settings) -> None:
    models = _choices(resolved, "model")
    unused = keys_without_effect(models)
    for key in [*_keys_for("model", resolved, overrides), *(key for key, names in added.items() if names)]:
        if key.partition(".")[0] in unused:
            own = ", ".join(f"model.{name}" for model in models for name in model.rules) or "none"
            raise InputError(
                f"{key} has no effect on model={models[0].name}, which makes its own data. Its keys: {own}"
            )


def _before_overrides(key: str, experiment: Experiment, choices: list[Choice]) -> list[list[Any]]:
    """Each value that a key has in the experiment or else among the defaults. Empty if it is not in the config."""
    if found := [settings[key] for settings in (experiment.settings, *experiment.cells) if key in settings]:
        return found
    if key in default_settings():
        return [default_settings()[key]]
    name = key.partition(".")[2]
    return [[choice.defaults[name]] for choice in choices if name in choice.defaults]


def _require_deleted_keys_exist(resolved: Resolved, experiment: Experiment) -> None:
    for key, expected in experiment.deleted.items():
        group, _, name = key.partition(".")
        choices = _choices(resolved, group)
        found = _before_overrides(key, experiment, choices)
        if not found and not any(name in choice.rules for choice in choices):
            raise InputError(f"~{key} deletes nothing: there is no {key} in the config")
        if expected and expected not in found:
            shown = " or ".join(",".join(map(str, values)) for values in found) or "not set"
            raise InputError(f"~{key}={','.join(map(str, expected))} deletes nothing: {key} is {shown}")


def _require_appended_keys_are_new(resolved: Resolved, experiment: Experiment) -> None:
    for key in sorted(experiment.appended):
        # The defaults of a user's function are not in the config, so Hydra needs the + for them.
        ours = [choice for choice in _choices(resolved, key.partition(".")[0]) if choice.is_ours]
        if _before_overrides(key, experiment, ours):
            raise InputError(f"+{key} adds a key, and {key} is there already. To replace its value, leave out the +")
