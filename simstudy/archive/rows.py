"""From stored records back to the settings that give them: as a plan to run, and as an experiment file."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from simstudy.config.experiments import Experiment
from simstudy.config.settings import GROUPS, Settings, Vector, default_settings
from simstudy.config.yaml_files import as_yaml
from simstudy.engine.plan import Planned
from simstudy.engine.planning import make_plan
from simstudy.models.designs import RANDOM_DESIGNS
from simstudy.results.records import KEPT, Record, Request, kept_name
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import InputError

_SET_BY_SNR = ("signal.R", "signal.amplitude", "signal.radius")


def choices_of(record: Record) -> dict[str, str]:
    """The name in each group. A record leaves out the default model and loss."""
    keys = {group: default_settings()[group][0] for group in ("model", "loss")} | record.cell | record.estimator
    return {group: keys[group] for group in GROUPS if group in keys}


def metrics_of(record: Record) -> list[str]:
    """Those that were asked for by name."""
    kept = {kept_name(what, coordinate) for coordinate in record.keep for what in KEPT}
    return [name for name in record.columns if name not in ("loss", *kept, *record.tuned)]


def is_design_file(design: Any) -> bool:
    return design is not None and design not in (*RANDOM_DESIGNS, "spectral")


def _cell_keys(record: Record) -> dict[str, Any]:
    keys = {**record.cell, "level": record.level, "keep": record.keep}
    if "model.snr" in keys:  # They could not be set beside it, and cannot be now.
        return {key: value for key, value in keys.items() if key not in _SET_BY_SNR}
    return keys


def settings_of(record: Record, without: Collection[str] = (), as_arrays: bool = False) -> Settings:
    """The settings of this row alone, `without` some metrics."""
    keys = _cell_keys(record) | record.estimator | {"replicates": record.replicates}
    if as_arrays:
        keys |= {key: Vector(value) for key, value in keys.items() if "." in key and isinstance(value, list)}
    metrics = [name for name in metrics_of(record) if name not in without]
    return {key: [value] for key, value in keys.items()} | {"metrics": metrics}


def planned(entries: list[Settings], catalogue: Catalogue, folder: Path) -> list[Planned]:
    """A row for each entry. A design is looked for in `folder`, and then in the working folder."""
    rows = make_plan(Experiment(cells=entries, folder=folder), {}, catalogue).rows
    if len(rows) != len(entries):
        raise InputError("some of its rows no longer apply")
    return rows


def experiment_file(request: Request) -> bytes:
    """An experiment with the request's rows, in which every key is written out."""
    asked = request.provenance.get("effort", {})
    cells = [
        entry | {"estimator": [_pick(record) for record in records]}
        for entry, records in itertools.groupby(request.records, key=lambda record: _entry(record, asked))
    ]
    shared = _common(cells)
    content = {"report": request.presentation.get("report") or True, "labels": request.presentation.get("labels", {})}
    if len(cells) > 1:
        shared["cells"] = [{key: value for key, value in cell.items() if key not in shared} for cell in cells]
    return as_yaml(content | shared).encode()


def _entry(record: Record, asked: Mapping[str, Any]) -> dict[str, Any]:
    keys = {key: _one_value(value) for key, value in _cell_keys(record).items() if value != []}
    keys |= {key: record.estimator[key] for key in ("tune", "tune_by") if key in record.estimator}
    keys |= {"metrics": metrics_of(record), "replicates": record.replicates, "controls": record.controls}
    if record.precision:  # The record has the count that was reached.
        keys |= {"precision": record.precision, "max_replicates": record.max_replicates}
        keys["replicates"] = asked.get("replicates", record.replicates)
    if "timeout" in asked:
        keys["timeout"] = asked["timeout"]
    return keys


def _one_value(value: Any) -> Any:
    """In an experiment a list is a sweep."""
    return [value] if isinstance(value, list) else value


def _pick(record: Record) -> Any:
    """The estimator with its own keys. A key that was tied keeps its tie, which the label shows."""
    keys = {}
    for dotted, value in record.estimator.items():
        if dotted.startswith("estimator."):
            key = dotted.removeprefix("estimator.")
            tie = re.search(rf"[( ]{re.escape(key)}=(\$\{{.*?\}})(, |\)$)", record.label)
            keys[key] = tie[1] if tie else _one_value(value)
    return {record.estimator["estimator"]: keys} if keys else record.estimator["estimator"]


def _common(cells: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in cells[0].items() if all(cell.get(key, ...) == value for cell in cells)}
