"""Reading YAML so that a value means what it looks like: 0100 is a hundred, 1e-3 a number, and 10:30 text."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from simstudy.validation import InputError

CONF = Path(str(files("simstudy.conf")))
EXPERIMENTS = Path(str(files("simstudy.experiments")))
CLAIMS = EXPERIMENTS / "claims"
_LARGEST_FILE = 2**20
_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?[0-9]+(_[0-9]+)*$",
    "float": r"[-+]?(([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF|nan|NaN|NAN))$",
}


class Unquoted(str):
    """Text that stood without quotes, and so may be a sweep such as 20,30."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)} is set twice")
        return super().construct_mapping(node, deep)

    def construct_text(self, node: Any) -> str:
        return Unquoted(node.value) if node.style is None and "," in node.value else str(node.value)


for _name, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))
_Loader.add_constructor(_TAG + "str", _Loader.construct_text)


def _expanded_size(node: Any, sizes: dict[int, int]) -> int:
    if id(node) not in sizes:
        children = () if isinstance(node, yaml.ScalarNode) else node.value
        flat = (each for child in children for each in (child if isinstance(child, tuple) else [child]))
        sizes[id(node)] = 1 + sum(_expanded_size(each, sizes) for each in flat)
    return sizes[id(node)]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger than 1 MB")
        loader = _Loader(path.read_bytes())  # As bytes, so that YAML's own rules pick the encoding.
        node = loader.get_single_node()
        if node is not None and _expanded_size(node, {}) > _LARGEST_FILE // 2:
            raise ValueError("its aliases expand to more than 1 MB")
        content = {} if node is None else loader.construct_document(node)
    except (OSError, ValueError, TypeError, LookupError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold KEY: VALUE pairs")
    return {str(key): value for key, value in content.items()}


def read_choice(path: Path, folders: list[Path], above: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A choice's file, over those that its `defaults` list names in the same group, which are in `folders`."""
    content = read_yaml(path)
    names = content.pop("defaults", [])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"in {path}, defaults must be a list of names, like [isotonic_eb, _self_]")
    merged: dict[str, Any] = {}
    for name in names if "_self_" in names else [*names, "_self_"]:
        if name == "_self_":
            merged |= content
            continue
        candidates = (folder / f"{name.partition('@')[0].rpartition('/')[2]}.yaml" for folder in folders)
        base = next((each for each in candidates if each.is_file() and each not in (path, *above)), None)
        if base is None:
            raise InputError(f"in {path}, defaults names {name}, and there is no other file of that name")
        merged |= read_choice(base, folders, (path, *above))
    return merged
