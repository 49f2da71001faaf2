"""From settings to a plan. Every input error is raised here, before any work."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simstudy.config import sweeps
from simstudy.config.experiments import Experiment
from simstudy.config.grammar import MAX_CELLS, Glob
from simstudy.config.settings import GROUPS, Settings
from simstudy.engine import eligibility, readings
from simstudy.engine.cells import Cell, Job, Offer, TuningMethod, named_params
from simstudy.engine.first_draw import offer_of
from simstudy.engine.fixed_designs import Designs
from simstudy.engine.options import RULES, Option, Options, default_settings, resolve
from simstudy.engine.plan import Plan, Planned, require_values_fit
from simstudy.engine.variants import Variant, configure, require_distinct_numbers, tuned_axes, variants
from simstudy.results.records import KEPT, Record, kept_name
from simstudy.results.results import RESERVED_NAMES
from simstudy.usercode.catalogue import Catalogue
from simstudy.usercode.component import Component
from simstudy.validation import InputError, checked

MAX_JOBS = 1_000_000
_START_WITH_CONTROLS = 64
_EFFORT = ("replicates", "precision", "max_replicates", "controls")

Entry = tuple[Settings, Options]  # Of an experiment's `cells`: what was set, and the choices that it names.


def make_plan(experiment: Experiment, overrides: Settings, catalogue: Catalogue, added: Settings | None = None) -> Plan:
    """`overrides` replace the experiment's settings, and the choices in `added` join whatever results."""
    entries = resolve(experiment, overrides, catalogue, added or {})
    _require_within_limits(entries)
    _require_something_to_tune(entries)
    design_folders = [Path()]
    if experiment.folder and "model.design" not in overrides:  # A path is relative to where it was written.
        design_folders.insert(0, experiment.folder)
    planner = _Planner(catalogue, Designs(design_folders), _hidden_keys(entries))
    for settings, options in entries:
        for picked, axes in _cell_axes(settings, options):
            for values in sweeps.combinations(axes):
                planner.add_cell(picked, values, settings, options)
    require_distinct_numbers(candidate for row in planner.rows.values() for candidate in row.job.candidates)
    skipped = planner.skipped(optional=_estimators_not_named(entries, catalogue))
    plan = Plan(experiment.name, list(planner.rows.values()), skipped, experiment.presentation)
    require_values_fit(plan.records)
    return plan


def _hidden_keys(entries: list[Entry]) -> set[str]:
    """The default model, loss and level get a column only beside others."""
    defaults, hidden = default_settings(), set()
    for group in ("model", "loss"):
        if all([option.choice.name] == defaults[group] for _, options in entries for option in options[group]):
            hidden.add(group)
    if all(settings.get("level", defaults["level"]) == defaults["level"] for settings, _ in entries):
        hidden.add("level")
    return hidden


def _estimators_not_named(entries: list[Entry], catalogue: Catalogue) -> set[str]:
    """Those that only a glob() or the default brought in, and which may therefore fit no cell."""
    default = [Glob(include=default_settings()["estimator"])]
    named = [value for settings, _ in entries for value in settings.get("estimator", default)]
    known = catalogue.names("estimator")
    globbed = {name for value in named if isinstance(value, Glob) for name in value.filter(known)}
    return {name for name in globbed if name not in named}


def _cell_axes(stated: Settings, options: Options) -> Iterator[tuple[dict[str, Option], Settings]]:
    """Each combination of a model, a signal, a noise law and a loss, with the values to sweep for it."""
    settings = default_settings() | stated
    common = {key: sweeps.alternatives(key, settings[key], rule) for key, rule in RULES.items()}
    for model in options["model"]:
        groups = ("signal", "noise", "loss") if model.choice.is_ours else ("loss",)
        for others in itertools.product(*(options[group] for group in groups)):
            picked = {"model": model, **dict(zip(groups, others))}
            # The order of the keys is that of the rows: the model's and the signal's vary slowest, and then p.
            axes = dict(model.axes)
            if "signal" in picked:
                axes |= picked["signal"].axes
            axes["p"] = common["p"]
            for option in others:
                axes |= option.axes
            axes |= common
            for option in picked.values():
                axes |= {key: [value] for key, value in option.choice.suggested.items() if key not in stated}
            yield picked, axes


def _require_within_limits(entries: list[Entry]) -> None:
    cells = jobs = 0
    for settings, options in entries:
        count = sum(sweeps.size(axes) for _, axes in _cell_axes(settings, options))
        cells += count
        jobs += count * sum(sweeps.size(option.axes) for option in options["estimator"])
    if cells > MAX_CELLS:
        raise InputError(f"this sweep has {cells:,} cells; the limit is {MAX_CELLS:,}")
    if jobs > MAX_JOBS:
        raise InputError(f"this sweep has {jobs:,} pairs of cell and estimator; the limit is {MAX_JOBS:,}")


def _keys_to_tune(names: list[str]) -> list[str]:
    if not names:
        return []
    return list(dict.fromkeys(name.removeprefix("estimator.") for name in checked("tune", names, RULES["tune"])))


def _require_something_to_tune(entries: list[Entry]) -> None:
    asked, swept = set[str](), set[str]()
    for settings, options in entries:
        for names in sweeps.alternatives("tune", settings.get("tune", [[]]), RULES["tune"]):
            asked.update(_keys_to_tune(names))
        swept.update(key for option in options["estimator"] for key in tuned_axes(option, asked))
    for name in sorted(asked):
        if f"estimator.{name}" not in swept:
            raise InputError(f"tune={name} has nothing to choose from: set estimator.{name} to several values")
    if not asked and any(any(settings.get("tune_by", [])) for settings, _ in entries):
        raise InputError("tune_by has no effect without tune=KEY, which names the keys to tune")


@dataclass(frozen=True)
class _Setting:
    """All that the estimators of one cell have in common."""

    cell: Cell
    offer: Offer
    measures: dict[str, Component]
    values: dict[str, Any]  # Of the keys in RULES.
    shown: dict[str, Any]  # The keys that describe the cell in the summary.
    stated: set[str]


class _Planner:
    def __init__(self, catalogue: Catalogue, designs: Designs, hidden: set[str]) -> None:
        self.catalogue, self.designs, self.hidden = catalogue, designs, hidden
        self.rows: dict[tuple[Any, ...], Planned] = {}
        self._skips: Counter[tuple[str, str, str]] = Counter()  # Cells, by estimator, label and reason.
        self._fitted: set[str] = set()

    def add_cell(self, picked: dict[str, Option], values: dict[str, Any], settings: Settings, options: Options) -> None:
        setting = self._setting(picked, values, settings, options)
        default_method: TuningMethod = "cv" if "X" in setting.offer.entries else "thinning"
        tune, method = setting.values["tune"], setting.values["tune_by"] or default_method
        for option in options["estimator"]:
            name = option.choice.name
            for refused in option.refused:
                self._skips[name, f"{name}({refused})", "does not take that value"] += 1
            for variant in variants(option, setting.shown, tune, method):
                if reason := _reason_to_skip(variant, setting):
                    self._skips[name, variant.label, reason] += 1
                else:
                    self._fitted.add(name)
                    self._add_row(variant, option, setting)

    def _setting(
        self, picked: dict[str, Option], values: dict[str, Any], settings: Settings, options: Options
    ) -> _Setting:
        common = _checked_values(values, settings)
        parts = {group: configure(option.choice, values) for group, option in picked.items()}
        model = parts["model"]
        if "signal" in parts:
            cell = Cell(
                model, parts["signal"], parts["noise"], *(common[key] for key in ("p", "seed", "order", "tail"))
            )
            cell = self.designs.completed(cell, settings)
        else:
            cell = Cell(model, None, None, common["p"] if model.interface.takes("p") else None, common["seed"])
        if common["controls"] and (obstacle := eligibility.obstacle_to_controls(cell)):
            raise InputError(f"controls=true does not apply to {obstacle}")
        offer = offer_of(cell, self.catalogue.run, common["timeout"])
        measures = {"loss": parts["loss"]} | {option.choice.name: _metric(option) for option in options["metrics"]}
        measures |= self._kept(common["keep"], offer)
        for measure in measures.values():
            eligibility.require_new_rows(measure, cell)
        keys = cell.params | named_params("loss", parts["loss"]) | {"level": common["level"]}
        shown = {key: value for key, value in keys.items() if key not in self.hidden}
        stated = set(settings).union(*({*option.stated, *option.choice.suggested} for option in picked.values()))
        return _Setting(cell, offer, measures, common, shown, stated)

    def _kept(self, keep: list[int], offer: Offer) -> dict[str, Component]:
        size = math.prod(offer.shape)
        if max(keep, default=0) > size:
            raise InputError(f"keep={max(keep)} is not allowed: θ has {size} coordinates, counted from 1")
        kept = {}
        for coordinate, what in itertools.product(keep, KEPT):
            name = kept_name(what, coordinate)
            kept[name] = self._our_metric(name, f"kept_{what}", coordinate=coordinate)
        return kept

    def _our_metric(self, name: str, function: str, **params: Any) -> Component:
        choice = self.catalogue.get("metric", f"simstudy.metrics.{function}")
        return replace(choice.configured(params), name=name)

    def _add_row(self, variant: Variant, option: Option, setting: _Setting) -> None:
        cell, offer, values, tuning = setting.cell, setting.offer, setting.values, variant.tuning
        chosen = list(tuning.chosen[0]) if tuning else []
        measures = setting.measures | {name: self._our_metric(name, "chosen", column=name) for name in chosen}
        job = Job(cell, offer, variant.estimator, measures, values["timeout"], values["level"], tuning)
        if cell.tail == "pooled":
            _require_exact_when_pooled(job)
        if tuning:
            eligibility.require_valid_tuning(tuning.method, variant.estimator, cell, offer)
        readings.require_one_reading(job, setting.stated | option.stated)
        tied_to = {key for swept in option.axes.values() for value in swept for key in sweeps.keys_read(value)}
        loss, effort = measures["loss"], {key: values[key] for key in _EFFORT}
        record = Record(
            cell=setting.shown,
            estimator=variant.params,
            label=variant.label,
            form="" if tuning else eligibility.form(variant.estimator),
            draws=job.draws,
            series=job.series,
            columns=job.columns,
            code=job.versions,
            bounds=dict(offer.bounds) if loss.target == "simstudy.metrics.squared" else {},
            keep=values["keep"],
            heavy_noise=offer.heavy and loss.target != "simstudy.metrics.absolute",
            told=readings.told(job, tied_to),
            level=job.level,
            tuned=chosen,
            **effort,
        )
        self.rows.setdefault((job.series, *job.columns, *effort.values()), Planned(job, record))

    def skipped(self, optional: set[str]) -> list[dict[str, Any]]:
        """What was left out. An estimator that fits no cell is an error, unless it is `optional` and others fit."""
        skipped = []
        for (name, label, reason), cells in self._skips.items():
            if name not in self._fitted and not (name in optional and self._fitted):
                raise InputError(f"estimator={label} fits no cell: it {reason}")
            skipped.append({"label": label, "reason": reason, "cells": cells})
        return skipped


def _checked_values(values: dict[str, Any], stated: Settings) -> dict[str, Any]:
    common = {key: checked(key, values[key], rule) for key, rule in RULES.items() if key not in ("keep", "tune")}
    common["keep"] = list(dict.fromkeys(checked("keep", values["keep"], RULES["keep"]))) if values["keep"] else []
    common["tune"] = _keys_to_tune(values["tune"])
    if common["controls"] and common["precision"] and "replicates" not in stated:
        common["replicates"] = _START_WITH_CONTROLS
    return common


def _reason_to_skip(variant: Variant, setting: _Setting) -> str | None:
    for candidate in variant.tuning.candidates if variant.tuning else [variant.estimator]:
        if reason := eligibility.reason_to_skip(candidate, setting.cell, setting.offer):
            return reason
    return None


def _require_exact_when_pooled(job: Job) -> None:
    for candidate in job.candidates:
        eligibility.require_exact_when_pooled("estimator", candidate, job.offer)
    for name, measure in job.measures.items():
        eligibility.require_exact_when_pooled("loss" if name == "loss" else "metric", measure, job.offer)


def _metric(option: Option) -> Component:
    name = option.choice.name
    if name in (*RESERVED_NAMES, *RULES, *GROUPS) or name.removesuffix("_se") in RESERVED_NAMES:
        raise InputError(f"the name {name} is taken by a column of the summary; give your metric another")
    if sweeps.size(option.axes) > 1:
        raise InputError(f"the keys of the metric {name} cannot be swept; give each form a name in a YAML file")
    return configure(option.choice, next(sweeps.combinations(option.axes)))
