"""From settings to a checked list of jobs. Every input error is raised here, before any work."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from simstudy._numerics.blas import one_blas_thread
from simstudy.config import sweeps
from simstudy.config.experiments import Experiment
from simstudy.config.grammar import MAX_CELLS, Glob
from simstudy.config.settings import GROUPS, Settings
from simstudy.engine import eligibility
from simstudy.engine.cells import Cell, Job, Offer, named_params
from simstudy.engine.first_draw import survey
from simstudy.engine.options import RULES, Option, Options, default_settings, resolve
from simstudy.engine.sampling import MAX_DESIGN_ENTRIES
from simstudy.models.designs import Design, Layout
from simstudy.results.records import CONTROLS, KEPT, Record, kept_name, show
from simstudy.results.results import RESERVED_NAMES
from simstudy.usercode.catalogue import Catalogue, Choice, Component
from simstudy.usercode.describing import find_file
from simstudy.validation import InputError, checked, finite_array

MAX_JOBS = 1_000_000
MAX_VALUES = 200_000_000
_START_WITH_CONTROLS = 64


@dataclass(frozen=True)
class Planned:
    job: Job
    record: Record

    def salted(self, salts: Mapping[str, str]) -> "Planned":
        if not any(salts.values()):
            return self
        job = replace(self.job, salts=salts)
        return Planned(job, replace(self.record, series=job.series, columns=job.columns, code=job.versions))


@dataclass
class Plan:
    name: str
    rows: list[Planned] = field(default_factory=list)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    presentation: dict[str, Any] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [row.record for row in self.rows]


def make_plan(experiment: Experiment, overrides: Settings, catalogue: Catalogue, added: Settings | None = None) -> Plan:
    """`overrides` replace the experiment's settings, and the choices in `added` join whatever results."""
    resolved = resolve(experiment, overrides, catalogue, added or {})
    _require_within_limits(resolved)
    # The default model and loss get a column only beside others.
    hidden = {
        key
        for key in ("model", "loss")
        if all([each.choice.name] == default_settings()[key] for _, options in resolved for each in options[key])
    }
    folders = [*([] if "model.design" in overrides else filter(None, [experiment.folder])), Path()]
    planner = _Planner(Plan(experiment.name, presentation=experiment.presentation), catalogue, folders, hidden)
    for entry, options in resolved:
        for choices, axes in _cell_axes(entry, options):
            for values in sweeps.combinations(axes):
                planner.add_cell(choices, values, options, entry)
    # An estimator that only a glob() or the default brought in may fit no cell.
    default = [Glob(include=default_settings()["estimator"])]
    named = [value for entry, _ in resolved for value in entry.get("estimator", default)]
    known = catalogue.names("estimator")
    globbed = {name for value in named if isinstance(value, Glob) for name in value.filter(known)}
    return planner.finished(optional={name for name in globbed if name not in named})


def _cell_axes(entry: Settings, options: Options) -> Iterator[tuple[dict[str, Choice], Settings]]:
    settings = default_settings() | entry
    common = {key: sweeps.alternatives(key, settings[key], rule) for key, rule in RULES.items()}
    for model in options["model"]:
        groups = ("signal", "noise", "loss") if model.choice.code.trusted else ("loss",)
        for picked in itertools.product(*(options[group] for group in groups)):
            chosen = dict(zip(("model", *groups), (model, *picked)))
            axes = model.axes | (chosen["signal"].axes if "signal" in chosen else {}) | {"p": common["p"]}
            for option in picked:
                axes |= option.axes
            suggested = {key: [value] for each in chosen.values() for key, value in each.choice.suggested.items()}
            axes |= common | {key: value for key, value in suggested.items() if key not in entry}
            yield {group: option.choice for group, option in chosen.items()}, axes


def _require_within_limits(resolved: list[tuple[Settings, Options]]) -> None:
    cells = jobs = 0
    for entry, options in resolved:
        count = sum(sweeps.size(axes) for _, axes in _cell_axes(entry, options))
        cells += count
        jobs += count * sum(sweeps.size(each.axes) for each in options["estimator"])
    if cells > MAX_CELLS:
        raise InputError(f"this sweep has {cells:,} cells; the limit is {MAX_CELLS:,}")
    if jobs > MAX_JOBS:
        raise InputError(f"this sweep has {jobs:,} pairs of cell and estimator; the limit is {MAX_JOBS:,}")


def require_values_fit(records: list[Record]) -> None:
    values = sum(record.replicates * len(record.columns) for record in records)
    values += CONTROLS * sum(
        each.replicates for each in records if each.pilot or (each.controls and not each.precision)
    )
    if values > MAX_VALUES:
        raise InputError(
            f"this study needs {values:,} values (cells × estimators × replicates × metrics and controls); "
            f"the limit is {MAX_VALUES:,}. Split it into several runs"
        )


def _configure(choice: Choice, values: dict[str, Any]) -> Component:
    prefix = f"{choice.group}."
    return choice.configured({key.removeprefix(prefix): each for key, each in values.items() if key.startswith(prefix)})


def _label(option: Option, estimator: Component) -> str:
    """Keys tied to another keep the tie in their label, so that one label names one curve."""
    choice = option.choice
    tied = {
        key.partition(".")[2]: each[0] for key, each in option.axes.items() if len(each) == 1 and sweeps.is_tie(each[0])
    }
    changed = [
        f"{key}={tied.get(key, show(value))}"
        for key, value in estimator.params.items()
        if key in tied or key not in choice.defaults or value != choice.defaults[key]
    ]
    return f"{choice.name}({', '.join(changed)})" if changed else choice.name


class _Planner:
    def __init__(self, plan: Plan, catalogue: Catalogue, folders: list[Path], hidden: set[str]) -> None:
        self.plan, self.catalogue, self.folders, self.hidden = plan, catalogue, folders, hidden
        self._seen: dict[tuple[Any, ...], Planned] = {}
        self._skips: Counter[tuple[str, str, str]] = Counter()
        self._fitted: set[str] = set()
        self._designs: dict[Any, tuple[Design, str]] = {}

    def add_cell(self, choices: dict[str, Choice], values: dict[str, Any], options: Options, entry: Settings) -> None:
        keep = list(dict.fromkeys(values["keep"] and checked("keep", values["keep"], RULES["keep"])))
        common = {
            key: checked(key, values[key], rule)
            for key, rule in RULES.items()
            if key not in ("keep", "level", "tune", "tune_by")
        }
        timeout = common.pop("timeout")
        effort = {key: common.pop(key) for key in ("replicates", "precision", "max_replicates", "controls")}
        if effort["controls"] and effort["precision"] and "replicates" not in entry:
            effort["replicates"] = _START_WITH_CONTROLS
        parts = {group: _configure(choice, values) for group, choice in choices.items()}
        model, loss = parts["model"], parts["loss"]
        if "signal" in parts:
            cell = self._with_design(Cell(model, parts["signal"], parts["noise"], **common), entry)
        else:
            cell = Cell(model, None, None, common["p"] if model.interface.takes("p") else None, common["seed"])
        if effort["controls"] and (obstacle := eligibility.obstacle_to_controls(cell)):
            raise InputError(f"controls=true does not apply to {obstacle}")
        offer = survey(cell, self.catalogue.run, timeout)
        measures = {"loss": loss} | {each.choice.name: _metric(each) for each in options["metrics"]}
        measures |= self._kept(keep, offer)
        params = {
            key: value for key, value in (cell.params | named_params("loss", loss)).items() if key not in self.hidden
        }
        is_squared = getattr(loss.code, "target", "").endswith(".squared")
        described = {"cell": params, "bounds": dict(offer.bounds) if is_squared else {}, "keep": keep, **effort}
        described["heavy_noise"] = offer.heavy and loss.name != "absolute"
        for option in options["estimator"]:
            name = option.choice.name
            for setting in option.refused:
                self._skips[name, f"{name}({setting})", "does not take that value"] += 1
            for settings in sweeps.combinations(option.axes, params):
                estimator = _configure(option.choice, settings)
                label = _label(option, estimator)
                if reason := eligibility.reason_to_skip(estimator, cell, offer):
                    self._skips[name, label, reason] += 1
                    continue
                self._fitted.add(name)
                for kind, each in {"estimator": estimator, **measures}.items() if cell.tail == "pooled" else ():
                    eligibility.require_exact_when_pooled(kind if kind in GROUPS else "metric", each, offer)
                job = Job(cell, offer, estimator, measures, timeout)
                record = Record(
                    estimator=named_params("estimator", estimator),
                    label=label,
                    form=eligibility.form(estimator),
                    draws=job.draws,
                    series=job.series,
                    columns=job.columns,
                    code=job.versions,
                    **described,
                )
                self._seen.setdefault((job.series, *job.columns, *effort.values()), Planned(job, record))

    def _kept(self, keep: list[int], offer: Offer) -> dict[str, Component]:
        if max(keep, default=0) > (size := int(np.prod(offer.shape))):
            raise InputError(f"keep={max(keep)} is not allowed: θ has {size} coordinates, counted from 1")
        kept = {}
        for coordinate, what in itertools.product(keep, KEPT):
            choice = self.catalogue.get("metric", f"simstudy.metrics.kept_{what}")
            name = kept_name(what, coordinate)
            kept[name] = replace(choice.configured({"coordinate": coordinate}), name=name)
        return kept

    def _with_design(self, cell: Cell, entry: Settings) -> Cell:
        """A fixed design is read and decomposed here, once. A user's own sets p and the rows."""
        params = cell.model.params
        if "design" not in params:
            return cell
        source, shape = params["design"], (params["rows"], cell.p)
        for own, kind in (("rho", "gaussian"), ("decay", "spectral")):
            if f"model.{own}" in entry and kind not in map(str, entry.get("model.design", ["gaussian"])):
                raise InputError(f"model.{own} applies only to model.design={kind}")
            params = {name: value for name, value in params.items() if name != own or str(source) == kind}
        cell = replace(cell, model=replace(cell.model, params=params))
        is_own = not (isinstance(source, str) and source in ("gaussian", "spectral"))
        if not is_own and shape[0] * shape[1] > MAX_DESIGN_ENTRIES:
            raise InputError(
                f"a design of {shape[0]:,} × {shape[1]:,} is too large; the limit is {MAX_DESIGN_ENTRIES:,} entries"
            )
        if not is_own and source == "gaussian":
            return cell
        key = (source if isinstance(source, str) else id(source)) if is_own else (shape, params["decay"])
        if key not in self._designs:
            with one_blas_thread():
                design = (
                    self._own_design(source)
                    if is_own
                    else Layout(shape[0], decay=params["decay"]).spectral_design(cell.p)
                )
                if not len(design.svd[1]):
                    raise InputError("model.design holds nothing but zeros")
            self._designs[key] = design, hashlib.sha256(design.matrix.data).hexdigest()[:20] if is_own else ""
        design, content = self._designs[key]
        for name, asked, found in zip(("model.rows", "p"), shape, design.matrix.shape):
            if name in entry and asked != found:
                raise InputError(
                    f"{name}={asked} does not fit model.design, which is {design.matrix.shape}; leave it out"
                )
        rows, p = design.matrix.shape
        shown = {"rows": rows, "design": source if isinstance(source, str) else f"array_{content[:6]}"}
        return replace(
            cell, model=replace(cell.model, params=params | shown), p=p, design=design, design_digest=content
        )

    def _own_design(self, source: Any) -> Design:
        if isinstance(source, str):
            from simstudy.data.reading import read_matrix

            try:
                path = find_file(source, self.folders)
            except InputError as error:
                raise InputError(f"model.design must be gaussian, spectral or a file, and {error}") from None
            source = np.load(path) if path.suffix == ".npy" else read_matrix(path)
        matrix = finite_array("model.design", source)
        if matrix.ndim != 2 or matrix.size > MAX_DESIGN_ENTRIES:
            raise InputError(
                f"model.design must be a matrix of at most {MAX_DESIGN_ENTRIES:,} entries, not {matrix.shape}"
            )
        return Design(matrix)

    def finished(self, optional: set[str]) -> Plan:
        for (name, label, reason), cells in self._skips.items():
            if name not in self._fitted and not (name in optional and self._fitted):
                raise InputError(f"estimator={label} fits no cell: it {reason}")
            self.plan.skipped.append({"label": label, "reason": reason, "cells": cells})
        self.plan.rows = list(self._seen.values())
        require_values_fit(self.plan.records)
        return self.plan


def _metric(option: Option) -> Component:
    name = option.choice.name
    if name in (*RESERVED_NAMES, *RULES, *GROUPS) or name.removesuffix("_se") in RESERVED_NAMES:
        raise InputError(f"the name {name} is taken by a column of the summary; give your metric another")
    if sweeps.size(option.axes) > 1:
        raise InputError(f"the keys of the metric {name} cannot be swept; give each form a name in a YAML file")
    return _configure(option.choice, next(sweeps.combinations(option.axes)))
