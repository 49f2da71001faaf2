"""Experiments: a study's settings and how to present it, from a file or from a config that Hydra composed."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from simstudy.config.nodes import has_nodes, with_named_choices, without_defaults
from simstudy.config.settings import Settings, defaults_list, flatten, plain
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
    deleted: Settings = field(default_factory=dict)  # Keys that are taken out of it and of its choices' files.
    appended: set[str] = field(default_factory=set)  # Keys that its overrides say are new.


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
    return replace(experiment_from(content, path, config_dir), name=path.stem, folder=path.parent)


def experiment_from(content: dict[str, Any], where: object, config_dir: Path | None) -> Experiment:
    """`content` is that of a file, or of a composed config. `where` names it in messages."""
    content = {key: value for key, value in content.items() if key != "description"}
    cells, report, labels = content.pop("cells", [{}]), content.pop("report", False), content.pop("labels", {})
    if not (isinstance(cells, list) and cells and all(isinstance(cell, dict) for cell in cells)):
        raise InputError(f"in {where}, cells must be a list of KEY: VALUE mappings")
    if not (isinstance(report, bool | dict) and isinstance(labels, dict)):
        raise InputError(f"in {where}, labels must be a mapping, and report true, false or a mapping")
    presentation = plain("report", {"labels": labels, "report": report if isinstance(report, dict) else {}})
    picked = defaults_list(content.pop("defaults", []), where)
    named, missing = with_named_choices(content, config_dir)
    settings = picked | flatten(without_defaults(named) if has_nodes(content) else named)
    settings.pop("hydra.mode", None)
    return Experiment(
        settings=settings,
        cells=[flatten(with_named_choices(cell, config_dir)[0]) for cell in cells],
        report=report is not False,
        presentation=presentation,
        deleted={key: [] for key in missing},
    )
