"""Experiment files: a study's settings, and how to present it."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simstudy.config.settings import Settings, flatten, plain
from simstudy.config.yaml_files import EXPERIMENTS, read_yaml
from simstudy.validation import InputError, unknown


@dataclass
class Experiment:
    """`settings` apply to every entry of `cells`, and each entry is a sweep of its own."""

    name: str = "default"
    settings: Settings = field(default_factory=dict)
    cells: list[Settings] = field(default_factory=lambda: [{}])
    folder: Path | None = None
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
    content.pop("description", None)
    cells, report, labels = content.pop("cells", [{}]), content.pop("report", False), content.pop("labels", {})
    if not (isinstance(cells, list) and cells and all(isinstance(cell, dict) for cell in cells)):
        raise InputError(f"in {path}, cells must be a list of KEY: VALUE mappings")
    if not (isinstance(report, bool | dict) and isinstance(labels, dict)):
        raise InputError(f"in {path}, labels must be a mapping, and report true, false or a mapping")
    presentation = plain("report", {"labels": labels, "report": report if isinstance(report, dict) else {}})
    settings = _defaults_list(content.pop("defaults", []), path) | flatten(content)
    settings.pop("hydra.mode", None)
    return Experiment(path.stem, settings, list(map(flatten, cells)), path.parent, report is not False, presentation)


def _defaults_list(entries: Any, path: Path) -> Settings:
    """Hydra's own way for an experiment file to pick choices: `- override /signal: sobolev`."""
    entries = [entry for entry in entries if entry != "_self_"] if isinstance(entries, list) else [entries]
    if not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"in {path}, each entry of defaults must read like `- override /signal: sobolev`")
    pairs = itertools.chain.from_iterable(entry.items() for entry in entries)
    return flatten({str(key).removeprefix("override").strip(" /"): value for key, value in pairs})
