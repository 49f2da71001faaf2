"""From settings to a checked list of jobs. Every input error is raised here, before any work."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.core.override_parser.types import Glob

from simstudy.checks import Count, InputError, Range, checked, unknown
from simstudy.components.catalogue import Catalogue, Choice, Component
from simstudy.config import sweeps
from simstudy.config.settings import CONF, GROUPS, MAX_CELLS, Experiment, Settings, flatten, read_yaml
from simstudy.engine import eligibility
from simstudy.engine.cells import Cell, Job, Sampler, named_params
from simstudy.engine.provenance import SOURCE_HASH, digest
from simstudy.models.draws import NoiseKey
from simstudy.results.records import Record, show
from simstudy.results.results import RESERVED_NAMES

MAX_JOBS = 1_000_000
MAX_VALUES = 200_000_000
Replicates = Annotated[int, Range(1, 1e8)]
RULES: dict[str, Any] = {
    "p": Count,
    "seed": Annotated[int, Range(0, 2**63 - 1)],
    "order": Literal["natural", "shuffled"],
    "tail": Literal["full", "pooled"],
    "replicates": Replicates,
    "precision": Annotated[float, Range(0, 1, True, True)] | None,
    "max_replicates": Replicates,
}
_CHOOSING = {**{group: group for group in GROUPS}, "metrics": "metric"}


@dataclass
class Planned:
    job: Job
    noise_key: NoiseKey
    record: Record


@dataclass
class Plan:
    name: str
    rows: list[Planned] = field(default_factory=list)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    presentation: dict[str, Any] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [row.record for row in self.rows]


@dataclass
class _Option:
    """A choice with the values to sweep for each of its keys."""

    choice: Choice
    axes: Settings


@cache
def default_settings() -> Settings:
    return flatten(read_yaml(CONF / "config.yaml"))


def make_plan(experiment: Experiment, overrides: Settings, catalogue: Catalogue, added: Settings | None = None) -> Plan:
    """`overrides` replace the experiment's settings, and the choices in `added` join whatever results."""
    entries = [experiment.settings | cell | overrides for cell in experiment.cells]
    for key in {key for entry in entries for key in entry}:
        if key not in (*RULES, *_CHOOSING) and key.partition(".")[0] not in GROUPS:
            raise unknown("key", key, [*RULES, *_CHOOSING, "experiment", *(f"{group}.KEY" for group in GROUPS)])
    picks = [_picks(entry, catalogue, added or {}) for entry in entries]
    wanted = [(key, name) for pick in picks for key, chosen in pick.items() for name, _ in chosen]
    # A path is relative to where it was written.
    catalogue.load([(_CHOOSING[key], name) for key, name in wanted if key in overrides], [Path()])
    catalogue.load([(_CHOOSING[key], name) for key, name in wanted], [*filter(None, [experiment.folder]), Path()])
    options = [
        {
            key: [_option(catalogue[_CHOOSING[key], name], entry, own, overrides) for name, own in chosen]
            for key, chosen in pick.items()
        }
        for entry, pick in zip(entries, picks)
    ]
    _require_keys_apply(entries, options, overrides)
    _require_within_limits(entries, options)

    planner = _Planner(Plan(experiment.name, presentation=experiment.presentation))
    for entry, option in zip(entries, options):
        for signal, noise, axes in _cell_axes(entry, option):
            for values in sweeps.combinations(axes):
                planner.add_cell(signal, noise, values, option)
    # An estimator that only a glob() brought in may fit no cell.
    named = [value for entry in entries for value in entry.get("estimator", [])]
    globbed = {
        name for value in named if isinstance(value, Glob) for name in value.filter(catalogue.names("estimator"))
    }
    return planner.finished(optional={name for name in globbed if name not in named})


def _picks(entry: Settings, catalogue: Catalogue, added: Settings) -> dict[str, list[tuple[str, Settings]]]:
    """For each group, the names chosen, each with the keys that are set for it alone."""
    picks: dict[str, list[tuple[str, Settings]]] = {}
    for key, group in _CHOOSING.items():
        values = entry.get(key, [] if key == "signal" and added.get(key) else default_settings()[key])
        values = [each for value in values for each in (value if isinstance(value, list) else [value])]
        picks[key] = []
        for value in [*sweeps.expand_globs(key, values, catalogue.names(group)), *added.get(key, [])]:
            name, own = next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (value, {})
            if key == "metrics" and name in (None, ""):
                continue
            if not (isinstance(name, str) and isinstance(own, dict)):
                raise InputError(f"{key}={value} is not allowed: it must be one of {', '.join(catalogue.names(group))}")
            picks[key].append((name, flatten(own, f"{group}.")))
        if not picks[key] and key != "metrics":
            raise InputError(f"{key} has no values")
    return picks


def _option(choice: Choice, entry: Settings, own: Settings, overrides: Settings) -> _Option:
    keys = {f"{choice.group}.{key}": key for key in choice.rules}
    for key in own.keys() - keys.keys():
        raise unknown(f"key of {choice.name}:", key, keys)
    given = entry | own | overrides
    axes = {f"{choice.group}.{key}": [value] for key, value in choice.defaults.items()}
    axes |= {key: sweeps.alternatives(key, given[key], choice.rules[keys[key]]) for key in keys if key in given}
    return _Option(choice, axes)


def _require_keys_apply(entries: list[Settings], options: list[dict[str, list[_Option]]], overrides: Settings) -> None:
    for group in GROUPS:
        choices = {each.choice.name: each.choice for option in options for each in option[group]}
        accepted = {f"{group}.{key}" for choice in choices.values() for key in choice.rules}
        # When the command line picks other choices, the file's keys for the old ones lapse.
        for source in [overrides] if group in overrides else entries:
            for key in source:
                if key.startswith(f"{group}.") and key not in accepted:
                    raise unknown(f"key for {group}={','.join(choices)}:", key, accepted)


def _cell_axes(entry: Settings, option: dict[str, list[_Option]]) -> Iterator[tuple[Choice, Choice, Settings]]:
    for signal in option["signal"]:
        suggested = {key: [value] for key, value in signal.choice.suggested.items() if key not in entry}
        settings = default_settings() | entry
        common = {key: sweeps.alternatives(key, settings[key], rule) for key, rule in RULES.items()}
        for noise in option["noise"]:
            yield signal.choice, noise.choice, signal.axes | {"p": common["p"]} | noise.axes | common | suggested


def _require_within_limits(entries: list[Settings], options: list[dict[str, list[_Option]]]) -> None:
    cells = jobs = 0
    for entry, option in zip(entries, options):
        count = sum(sweeps.size(axes) for _, _, axes in _cell_axes(entry, option))
        cells += count
        jobs += count * sum(sweeps.size(each.axes) for each in option["estimator"])
    if cells > MAX_CELLS:
        raise InputError(f"this sweep has {cells:,} cells; the limit is {MAX_CELLS:,}")
    if jobs > MAX_JOBS:
        raise InputError(f"this sweep has {jobs:,} pairs of cell and estimator; the limit is {MAX_JOBS:,}")


def require_values_fit(records: list[Record]) -> None:
    values = sum(record.replicates * len(record.columns) for record in records)
    if values > MAX_VALUES:
        raise InputError(
            f"this study needs {values:,} values (cells × estimators × replicates × metrics); "
            f"the limit is {MAX_VALUES:,}. Split it into several runs"
        )


def _configure(choice: Choice, values: dict[str, Any]) -> Component:
    prefix = f"{choice.group}."
    return choice.configured(
        {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    )


def _label(choice: Choice, estimator: Component, tied: dict[str, str]) -> str:
    changed = [
        f"{key}={tied.get(key, show(value))}"
        for key, value in estimator.params.items()
        if key in tied or key not in choice.defaults or value != choice.defaults[key]
    ]
    return f"{choice.name}({', '.join(changed)})" if changed else choice.name


class _Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._seen: dict[tuple[Any, ...], Planned] = {}
        self._skips: Counter[tuple[str, str, str]] = Counter()
        self._fitted: set[str] = set()

    def add_cell(self, signal: Choice, noise: Choice, values: dict[str, Any], option: dict[str, list[_Option]]) -> None:
        common = {key: checked(key, values[key], rule) for key, rule in RULES.items()}
        effort = {key: common.pop(key) for key in ("replicates", "precision", "max_replicates")}
        sampler = Sampler(Cell(_configure(signal, values), _configure(noise, values), **common))
        cell, model, bounds, params = sampler.cell, sampler.model, sampler.bounds(), sampler.cell.params
        metrics = tuple({each.choice.name: _metric(each) for each in option["metrics"]}.values())
        for each in option["estimator"]:
            for settings in sweeps.combinations(each.axes, params):
                estimator = _configure(each.choice, settings)
                label = _label(each.choice, estimator, _ties(each.axes))
                if reason := eligibility.reason_to_skip(estimator, model):
                    self._skips[each.choice.name, label, reason] += 1
                    continue
                self._fitted.add(each.choice.name)
                if cell.tail == "pooled":
                    for kind, component in [("estimator", estimator), *(("metric", metric) for metric in metrics)]:
                        eligibility.require_exact_when_pooled(kind, component, model)
                job = Job(cell, estimator, metrics)
                record = Record(
                    cell=params,
                    estimator=named_params("estimator", estimator),
                    label=label,
                    form=eligibility.form(estimator),
                    draws=cell.id,
                    series=job.series,
                    columns=job.columns,
                    code=_code_versions(job),
                    bounds=bounds,
                    **effort,
                )
                self._seen.setdefault((job.series, *job.columns, *effort.values()), Planned(job, model.key, record))

    def finished(self, optional: set[str]) -> Plan:
        for (name, label, reason), cells in self._skips.items():
            if name not in self._fitted and not (name in optional and self._fitted):
                raise InputError(f"estimator={label} fits no cell: it {reason}")
            self.plan.skipped.append({"label": label, "reason": reason, "cells": cells})
        self.plan.rows = list(self._seen.values())
        require_values_fit(self.plan.records)
        return self.plan


def _ties(axes: Settings) -> dict[str, str]:
    """Keys tied to another keep the tie in their label, so that one label names one curve."""
    return {
        key.partition(".")[2]: values[0]
        for key, values in axes.items()
        if len(values) == 1 and isinstance(values[0], str) and values[0].startswith("${")
    }


def _metric(option: _Option) -> Component:
    metric = _configure(option.choice, next(sweeps.combinations(option.axes)))
    interface = metric.interface
    if missing := interface.required - {*interface.leading, *interface.facts, *metric.params}:
        raise InputError(f"the metric {metric.name} asks for {min(missing)}, which a replicate does not have")
    if metric.name in RESERVED_NAMES or metric.name in (*RULES, *GROUPS):
        raise InputError(f"the name {metric.name} is taken by a column of the summary; give your metric another")
    return metric


def _code_versions(job: Job) -> dict[str, str]:
    """A hash for each piece of code behind the job, by name."""
    users = {each.name: digest(each.code.fingerprint) for each in job.components if not each.built_in}
    theta = {f"θ of {digest(job.cell.params)}": job.cell.theta_hash} if job.cell.theta_hash else {}
    return {"simstudy": SOURCE_HASH, **users, **theta}
