"""`simstudy run --cfg job`: the study as one YAML file, laid out as Hydra composes it."""

from pathlib import Path
from typing import Any

from simstudy.api import Prepared
from simstudy.config.settings import CHOOSING, Settings, default_settings
from simstudy.config.sweeps import alternatives
from simstudy.config.yaml_files import as_yaml, choice_files, choice_folders, read_choice
from simstudy.engine.options import RULES, Option, Options, keys_without_effect, resolve
from simstudy.results.records import as_overrides
from simstudy.usercode.describing import find_file


def composed_yaml(prepared: Prepared) -> str:
    """Saved in a file, it is an experiment that gives the same numbers."""
    resolved = resolve(prepared.experiment, prepared.settings, prepared.catalogue, prepared.added)
    configs = [_config(entry, options, prepared) for entry, options in resolved]
    first = configs[0]
    shared = {key: first[key] for key in first if all(config.get(key, ...) == first[key] for config in configs)}
    if len(configs) > 1:
        shared["cells"] = [{key: value for key, value in config.items() if key not in shared} for config in configs]
    experiment = prepared.experiment
    if experiment.report:
        shared["report"] = experiment.presentation.get("report") or True
    if labels := experiment.presentation.get("labels"):
        shared["labels"] = labels
    return as_yaml(shared)


def _config(entry: Settings, options: Options, prepared: Prepared) -> dict[str, Any]:
    settings = default_settings() | entry
    for key in ("p", "noise.n"):
        if key not in entry:
            settings[key] = _suggested(key, options, entry)

    config: dict[str, Any] = {}
    for key in CHOOSING:
        nodes = [_node(option, settings, prepared) for option in options[key]]
        config[key] = nodes[0] if len(nodes) == 1 else nodes
    config["metrics"] = [option.choice.name for option in options["metrics"]]
    config |= {key: _common_value(key, settings[key]) for key in default_settings() if key in RULES}
    left_out = keys_without_effect([option.choice for option in options["model"]])
    if not settings["p"]:
        left_out.add("p")
    return {key: value for key, value in config.items() if key not in left_out}


def _common_value(key: str, values: list[Any]) -> Any:
    """Outside a node a list is a sweep."""
    swept = alternatives(key, values, RULES[key]) if values else []
    return swept[0] if len(swept) == 1 else swept


def _suggested(key: str, options: Options, entry: Settings) -> list[Any]:
    """The p or noise.n that the choices come with. Empty if they differ in it, or if a design of the user's sets p."""
    designs = {str(design) for design in entry.get("model.design", [])}
    if key == "p" and not designs <= {"gaussian", "spectral"}:
        return []
    found = set()
    for model in options["model"]:
        for signal in options["signal"]:
            suggested = model.choice.suggested | (signal.choice.suggested if model.choice.is_ours else {})
            found.add(suggested.get(key))
    if found == {None}:
        return default_settings()["p"] if key == "p" else options["noise"][0].axes["noise.n"]
    return list(found) if len(found) == 1 else []


def _node(option: Option, settings: Settings, prepared: Prepared) -> dict[str, Any]:
    node = {"_target_": _target(option, prepared)}
    for key, values in option.axes.items():
        if key == "noise.n" and key not in option.stated:
            values = settings[key]
        if values:
            node[key.partition(".")[2]] = values[0] if len(values) == 1 else _as_sweep(values)
    return node


def _as_sweep(values: list[Any]) -> str:
    """Within a node a list is one value."""
    typed = (as_overrides({"": value})[0].removeprefix("=") for value in values)
    return f"choice({','.join(typed)})"


def _target(option: Option, prepared: Prepared) -> str:
    group, name, config_dir = option.choice.group, option.choice.name, prepared.catalogue.config_dir
    path = choice_files(group, config_dir).get(name)
    if path is None and name.lower().endswith((".yaml", ".yml")):
        path = find_file(name, [folder for folder in (prepared.experiment.folder, Path(), config_dir) if folder])
    return (
        name if path is None else str(read_choice(path, [path.parent, *choice_folders(group, config_dir)])["_target_"])
    )
