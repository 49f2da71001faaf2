"""Overrides and experiment files, read into one form: for each dotted key, the values to sweep."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, QuotedString, RangeSweep
from omegaconf import OmegaConf

from simstudy.checks import InputError, unknown

Settings = dict[str, list[Any]]

CONF = Path(str(files("simstudy.conf")))
EXPERIMENTS = Path(str(files("simstudy.experiments")))
CLAIMS = EXPERIMENTS / "claims"
GROUPS = ("signal", "noise", "estimator")
MAX_CELLS = 100_000
_LARGEST_FILE = 2**20
_FILE_NAME = re.compile(r"\.py:|\.ya?ml\b|\.py$")


def parse_overrides(overrides: Iterable[str]) -> Settings:
    """`KEY=VALUE[,VALUE ...]` in Hydra's grammar. Of two overrides of one key, the later wins."""
    settings = {}
    for override in overrides:
        if not isinstance(override, str) or "=" not in override:
            raise InputError(f"{override!r} is not an override: write KEY=VALUE")
        key, _, text = override.partition("=")
        key = key.strip().lstrip("+")
        settings[key] = list(_parse_values(key, text.strip()))
    return settings


@lru_cache(maxsize=256)
def _parse_values(key: str, text: str) -> tuple[Any, ...]:
    is_path = key == "experiment" or (key in (*GROUPS, "metrics") and _FILE_NAME.search(text))
    if is_path and not text.startswith(("'", '"', "[", "{")) and "glob(" not in text:
        return tuple(part.strip() for part in text.split(","))  # Hydra's grammar has no room for accents in a path.
    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")._value
        if isinstance(parsed, RangeSweep):
            return _range(parsed)
    except Exception as error:  # The grammar's functions raise whatever their arguments provoke.
        raise InputError(
            f"cannot read {key}={text}: {str(error).splitlines()[0] if str(error) else 'bad value'}"
        ) from None
    if isinstance(parsed, IntervalSweep):
        raise InputError(f"{key}={text} is not allowed: give a list of values or a range()")
    return tuple(_plain(value) for value in (parsed.list if isinstance(parsed, ChoiceSweep) else [parsed]))


def _range(sweep: Any) -> tuple[Any, ...]:
    start, stop, step = sweep.start, sweep.stop, sweep.step
    if step == 0 or not 0 < (stop - start) / step <= MAX_CELLS:
        raise ValueError(f"a range must hold between 1 and {MAX_CELLS:,} values")
    # Rounding keeps range(0,0.9,0.3) from ending in 0.8999…
    values = (start + i * step for i in range(math.ceil((stop - start) / step - 1e-9)))
    digits = 14 - math.floor(math.log10(max(abs(start), abs(stop))))
    return tuple(round(value, digits) for value in values)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def flatten(mapping: Mapping[Any, Any], prefix: str = "") -> Settings:
    """Nested YAML as settings. A list is a sweep, and text is read as it would be on the command line."""
    settings: Settings = {}
    for name, value in mapping.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            settings |= flatten(value, f"{key}.")
        else:
            items = value if isinstance(value, list | tuple) else [value]
            parsed = (_parse_values(key, item) if isinstance(item, str) else [item] for item in items)
            settings[key] = list(itertools.chain.from_iterable(parsed))
    return settings


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is larger than 1 MB")
        with path.open("rb") as stream:  # As bytes, so that YAML's own rules pick the encoding.
            content = OmegaConf.to_container(OmegaConf.load(stream), resolve=False)
    except Exception as error:  # PyYAML and OmegaConf share no base class.
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold KEY: VALUE pairs, not a list")
    return {str(key): value for key, value in content.items()}


@dataclass
class Experiment:
    """`settings` apply to every entry of `cells`, and each entry is a sweep of its own."""

    name: str = "default"
    settings: Settings = field(default_factory=dict)
    cells: list[Settings] = field(default_factory=lambda: [{}])
    folder: Path | None = None
    description: str = ""
    report: bool = False
    presentation: dict[str, Any] = field(default_factory=dict)


def experiment_files(config_dir: Path | None) -> dict[str, Path]:
    folders = [EXPERIMENTS, *([config_dir / "experiment", config_dir / "experiments"] if config_dir else [])]
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def read_experiment(name: Any, config_dir: Path | None = None) -> Experiment:
    """The experiment with this name, or in this file."""
    name, known = str(name), experiment_files(config_dir)
    if not name.lower().endswith((".yaml", ".yml")) and name not in known:
        raise unknown("experiment", name, known)
    path = known.get(name, Path(name))
    content = read_yaml(path)
    if "_target_" in content:
        raise InputError(f"experiment={name} is not a study. For a figure, run: simstudy figures {path.stem}")
    cells = content.pop("cells", [{}])
    if not (isinstance(cells, list) and cells and all(isinstance(cell, dict) for cell in cells)):
        raise InputError(f"in {path}, cells must be a list of KEY: VALUE mappings")
    description, report = str(content.pop("description", "")), content.pop("report", False)
    labels = content.pop("labels", {})
    if not (isinstance(report, bool | dict) and isinstance(labels, dict)):
        raise InputError(f"in {path}, labels must be a mapping, and report true, false or a mapping")
    presentation = {"labels": labels, "report": report if isinstance(report, dict) else {}}
    chosen = _defaults_list(content.pop("defaults", []), path)
    settings = {key.removeprefix("hydra.sweeper.params."): value for key, value in flatten(content).items()}
    settings.pop("hydra.mode", None)
    return Experiment(
        path.stem,
        chosen | settings,
        [flatten(cell) for cell in cells],
        path.parent,
        description,
        report is not False,
        presentation,
    )


def _defaults_list(entries: Any, path: Path) -> Settings:
    """Hydra's own way for an experiment file to pick choices: `- override /signal: sobolev`."""
    entries = [entry for entry in entries if entry != "_self_"] if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"in {path}, each entry of defaults must read like `- override /signal: sobolev`")
    pairs = itertools.chain.from_iterable(entry.items() for entry in entries)
    return flatten({str(key).removeprefix("override").strip(" /"): value for key, value in pairs})
