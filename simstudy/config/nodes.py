"""A choice as Hydra composes it, a node with `_target_` and keys, read as a name and the keys that were changed."""

from pathlib import Path
from typing import Any, NamedTuple

from simstudy.config.settings import CHOOSING, default_settings
from simstudy.config.yaml_files import choice_files, choice_folders, follows_a_choice, read_choice

_NOT_KEYS = ("_target_", "_partial_", "_defaults_")


class NamedChoice(NamedTuple):
    name: str
    changed: dict[str, Any]
    missing: list[str]  # Keys of the choice's file that the node lacks.
    suggested: dict[str, Any]  # Its `_defaults_`, if they are not those of the file.


def is_node(value: Any) -> bool:
    return isinstance(value, dict) and "_target_" in value


def has_nodes(content: dict[str, Any]) -> bool:
    return any(is_node(content.get(key)) for key in CHOOSING)


def with_named_choices(content: dict[str, Any], config_dir: Path | None) -> tuple[dict[str, Any], list[str]]:
    """The content with a name and dotted keys in place of each node, and the keys that those nodes lack."""
    named = {key: value for key, value in content.items() if not follows_a_choice(value)}
    changed: dict[str, Any] = {}
    suggested: dict[str, Any] = {}
    missing = []
    for key, group in CHOOSING.items():
        if is_node(content.get(key)):
            choice = _named_choice(group, content[key], config_dir)
            named[key] = [choice.name]
            changed |= {f"{group}.{name}": [value] for name, value in choice.changed.items()}  # A list is one value.
            suggested |= choice.suggested
            missing += [f"{group}.{name}" for name in choice.missing]
        elif isinstance(content.get(key), list):
            named[key] = [_as_pick(group, item, config_dir) for item in content[key]]
    return suggested | changed | named, missing


def without_defaults(content: dict[str, Any]) -> dict[str, Any]:
    """A composed config holds every key. Those at their defaults count as not set, as on a command line."""
    defaults = {key: values for key, values in default_settings().items() if key != "p"}
    return {
        key: value
        for key, value in content.items()
        if not (key in defaults and _is_same(value if isinstance(value, list) else [value], defaults[key]))
    }


def _as_pick(group: str, item: Any, config_dir: Path | None) -> Any:
    """An entry of a list of choices, with the keys that are set for it alone."""
    if not is_node(item):
        return item
    choice = _named_choice(group, item, config_dir)
    return {choice.name: {key: [value] for key, value in choice.changed.items()}}


def _named_choice(group: str, node: dict[str, Any], config_dir: Path | None) -> NamedChoice:
    """A node does not hold its name. It takes that of the file with its `_target_` that it differs least from."""
    folders, target = choice_folders(group, config_dir), node["_target_"]
    files = {name: read_choice(path, folders) for name, path in choice_files(group, config_dir).items()}
    candidates = [_compared(node, name, file) for name, file in files.items() if file.get("_target_") == target]
    choice = min(candidates or [_compared(node, target, {})], key=lambda near: len(near.changed) + len(near.missing))
    if group == "noise" and "n" in node and not follows_a_choice(node["n"]):
        choice.changed["n"] = node["n"]  # Even at 1 it was set, and holds against a signal's own.
    return choice


def _compared(node: dict[str, Any], name: str, file: dict[str, Any]) -> NamedChoice:
    keys = {key: value for key, value in node.items() if key not in _NOT_KEYS and not follows_a_choice(value)}
    changed = {key: value for key, value in keys.items() if not (key in file and _is_same([value], [file[key]]))}
    suggested = node.get("_defaults_")
    if not isinstance(suggested, dict) or suggested == file.get("_defaults_"):
        suggested = {}
    return NamedChoice(name, changed, [key for key in file if key not in (*node, *_NOT_KEYS)], suggested)


def _is_same(values: list[Any], others: list[Any]) -> bool:
    """In Python True equals 1."""
    return values == others and all(isinstance(a, bool) == isinstance(b, bool) for a, b in zip(values, others))
