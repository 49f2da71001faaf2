"""Reading YAML so that a value means what it looks like: 0100 is a hundred, 1e-3 a number, and 10:30 text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from simstudy.config.environment import with_environment
from simstudy.validation import InputError


def _shipped_folder(name: str) -> Path:
    """A wheel has it inside the package, and a clone has it beside the package."""
    package = Path(__file__).parents[1]
    if (package / name).is_dir():
        return package / name
    return package.parent / name


CONF = _shipped_folder("conf")
EXPERIMENTS = _shipped_folder("experiments")
CLAIMS = EXPERIMENTS / "claims"
_LARGEST_FILE = 2**22
# How conf/ tells Hydra that p and noise.n follow a choice's `_defaults_`, with their value where there is none.
_SUGGESTED_OR = re.compile(r"\$\{oc\.select:.*\._defaults_.*,(\d+)\}+")
_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?[0-9]+(_[0-9]+)*$",
    "float": r"[-+]?(([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF|nan|NaN|NAN))$",
}


class Unquoted(str):
    """Text that stood without quotes, and so may be a sweep such as 20,30."""


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):  # type: ignore[misc]
    """libyaml parses a long θ five times as fast. Its own composer would crash on deep nesting, so Python's is used."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        yaml.composer.Composer.__init__(self)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys):
            raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)} is set twice")
        return super().construct_mapping(node, deep)

    def construct_text(self, node: Any) -> str:
        return Unquoted(node.value) if not node.style and "," in node.value else str(node.value)


for _name, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", lambda loader, node: int(node.value))
_Loader.add_constructor(_TAG + "str", _Loader.construct_text)


def _expanded_size(node: Any, sizes: dict[int, int]) -> int:
    """The number of nodes, with an alias counted as all that it stands for."""
    if id(node) not in sizes:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            children = [part for pair in children for part in pair]
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger than 4 MB")
        loader = _Loader(path.read_bytes())  # As bytes, so that YAML's own rules pick the encoding.
        node = loader.get_single_node()
        if node is not None and _expanded_size(node, {}) > _LARGEST_FILE // 2:
            raise ValueError("its aliases expand to more than 4 MB")
        content = {} if node is None else loader.construct_document(node)
    except (OSError, ValueError, TypeError, LookupError, RecursionError, yaml.YAMLError) as error:
        reason = str(error).replace('in "<byte string>", ', "at ")
        raise InputError(f"cannot read {path}: {reason}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold KEY: VALUE pairs")
    return {str(key): value for key, value in content.items()}


def follows_a_choice(value: Any) -> bool:
    """Whether this is p or noise.n as conf/ has it, and so was not set."""
    return isinstance(value, str) and bool(_SUGGESTED_OR.fullmatch(value))


def own_value(value: Any) -> Any:
    """A value of conf/ where no choice suggests another."""
    found = _SUGGESTED_OR.fullmatch(value) if isinstance(value, str) else None
    return int(found[1]) if found else value


def choice_folders(group: str, config_dir: Path | None) -> list[Path]:
    """The user's folder comes first."""
    return [folder / group for folder in (config_dir, CONF) if folder]


def choice_files(group: str, config_dir: Path | None) -> dict[str, Path]:
    folders = reversed(choice_folders(group, config_dir))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def read_choice(path: Path, folders: list[Path]) -> dict[str, Any]:
    """A choice's file, over those that its `defaults` list names in the same group, which are in `folders`."""
    merged = {key: value for _, content in _layers(path, folders) for key, value in content.items()}
    return {key: with_environment(key, own_value(value)) for key, value in merged.items()}


def choice_sources(path: Path, folders: list[Path]) -> list[Path]:
    """The files that `read_choice` reads."""
    return [file for file, _ in _layers(path, folders)]


def _layers(path: Path, folders: list[Path], above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file with its content. A later one overrides an earlier."""
    content = read_yaml(path)
    names = content.pop("defaults", [])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"in {path}, defaults must be a list of names, like [isotonic_eb, _self_]")
    for name in names if "_self_" in names else [*names, "_self_"]:
        if name == "_self_":
            yield path, content
        else:
            yield from _layers(_base(name, folders, (path, *above)), folders, (path, *above))


def _base(name: str, folders: list[Path], above: tuple[Path, ...]) -> Path:
    for folder in folders:
        file = folder / f"{name.partition('@')[0].rpartition('/')[2]}.yaml"
        if file.is_file() and file not in above:
            return file
    raise InputError(f"in {above[0]}, defaults names {name}, and there is no other file of that name")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        """Without quotes, 20,30 would be read back as a sweep, and 1e3 as a number."""
        needs_quotes = ("," in text and not text.startswith(("choice(", "${"))) or text[:1] in "+-.0123456789"
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), "'" if needs_quotes else None)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(content: dict[str, Any]) -> str:
    """Text that `read_yaml` reads back as the same values."""
    return str(yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000))
