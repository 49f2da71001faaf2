"""What to show: the choices of a call or a command, over those of the experiment file, checked against the study."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from simstudy.notices import SkippedWarning, warn
from simstudy.reporting.labels import DEFAULTS, GROUPS
from simstudy.reporting.names import EstimatorNames, in_full, spelling, split_names
from simstudy.results.records import Record, Request, show
from simstudy.results.statistics import SUMMARIES
from simstudy.theory.rates import BOUNDS
from simstudy.validation import InputError, unknown

KINDS = ("curves", "box", "nested", "zip")
IMPLIED = {"loss": "squared", "model": "sequence"}  # A cell leaves these keys out at their defaults.
_AS_TEXT = {list, dict, bool, type(None)}
_FOR_EACH_METRIC = ("summary", "best")


class Baseline(Enum):
    BEST = "best"  # In each setting, the method that sets the standard for bold.


class Statistic(NamedTuple):
    """What the numbers of one table or plot are. Without `best`, the metric's own rule decides what is bold."""

    metric: str = "risk"
    summary: str = "mean"
    baseline: str | Baseline | None = None
    best: str | float | None = None


@dataclass(frozen=True)
class Choices:
    """`Study.table` and `Study.plot` describe them."""

    metric: list[str] = field(default_factory=lambda: ["risk"])
    summary: list[str] = field(default_factory=lambda: ["mean"])
    baseline: str | Baseline | None = None
    estimators: list[str] | None = None
    where: dict[str, list[Any]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    columns: list[str] | None = None
    best: list[str | float] = field(default_factory=list)
    digits: int | None = None
    kind: str | None = None
    x: str | None = None
    facet: list[str] | None = None
    bounds: list[str] | bool | None = None
    share: bool | None = None
    coordinate: int | None = None

    def statistics(self) -> list[Statistic]:
        """One for each metric. The baseline, and a single `best`, concern the first."""
        for name in _FOR_EACH_METRIC:
            if len(getattr(self, name)) not in (0, 1, len(self.metric)):
                raise InputError(f"{name} takes one value, or one for each metric: {', '.join(self.metric)}")
        bests = dict(zip(self.metric, self.best))
        summaries = zip(self.metric, self._summaries())
        first, *others = (Statistic(metric, summary, None, bests.get(metric)) for metric, summary in summaries)
        return [first._replace(baseline=self.baseline), *others]

    def _summaries(self) -> list[str]:
        if len(self.summary) > 1:
            return self.summary
        if self.summary == ["rmse"] and "risk" in self.metric:  # What stands beside the risk is no squared error.
            return ["rmse" if metric == "risk" else "mean" for metric in self.metric]
        return [self.summary[0] for _ in self.metric]

    def admits(self, at: Mapping[str, Any]) -> bool:
        """Whether these keys meet `where`. An estimator that lacks one of an estimator's keys does."""
        return all(
            at.get(key) in values or (at.get(key) is None and key.startswith("estimator."))
            for key, values in self.where.items()
        )


def keys_of(record: Record) -> dict[str, Any]:
    """A record's keys, with lists as text. So is null, which is a value like any other. `estimator` is its label."""
    keys = {**IMPLIED, **record.cell, **record.estimator, "estimator": record.label}
    for key in record.estimator.get("tune", []):  # It has no one value there, so it is a line across that axis.
        del keys[f"estimator.{key}"]
    return {key: show(value) if type(value) in _AS_TEXT else value for key, value in keys.items()}


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str | Mapping) else [value]


def _listed(value: Any, known: Collection[str] = ()) -> list[Any]:
    """A list, or a text with commas."""
    items = split_names(value) if isinstance(value, str) and value not in known else several(value)
    return items or [value]


def _one_of(what: str, known: Collection[str], name: Any) -> str:
    if not isinstance(name, str) or name not in known:
        raise unknown(what, str(name), known)
    return name


def _rule_for_best(rule: Any) -> str | float:
    with suppress(ValueError):
        if math.isfinite(target := float(str(rule))):
            return target
    return _one_of("rule for the best (or give a number to be near)", ("lowest", "highest", "none"), rule)


class _ChoiceChecker:
    """A method for each choice, which returns it in the form that `Choices` holds."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records

    @cached_property
    def _names(self) -> EstimatorNames:
        return EstimatorNames(self._records)

    @cached_property
    def _values(self) -> dict[str, dict[Any, None]]:
        """Each key's values, in the order in which they came."""
        values: dict[str, dict[Any, None]] = {}
        for record in self._records:
            for key, value in keys_of(record).items():
                values.setdefault(key, {})[value] = None
        return values

    @cached_property
    def _metrics(self) -> list[str]:
        columns = (name for record in self._records for name in record.columns)
        return list(dict.fromkeys(["risk", *(name for name in columns if name != "loss" and name[-1:] != "]")]))

    def metric(self, names: Any) -> list[str]:
        known = self._metrics
        return list(dict.fromkeys(_one_of("metric", known, in_full(name, known)) for name in _listed(names, known)))

    def summary(self, names: Any) -> list[str]:
        return [_one_of("summary", SUMMARIES, name) for name in _listed(names)]

    def kind(self, name: Any) -> str:
        return _one_of("kind of plot", KINDS, name)

    def _key(self, name: Any) -> str:
        return _one_of("key", self._values, in_full(name, self._values))

    def x(self, name: Any) -> str:
        if len(self._values[key := self._key(name)]) == 1 and key != "estimator":
            swept = [key for key, values in self._values.items() if len(values) > 1 or key == "estimator"]
            raise InputError(f"{key} has one value in this study; choose from {', '.join(swept)}")
        return key

    def columns(self, names: Any) -> list[str]:
        keys = list(dict.fromkeys(name if name == "metric" else self._key(name) for name in several(names)))
        if own := [key for key in keys if key.startswith("estimator.")]:
            raise InputError(
                f"{own[0]} is part of an estimator's name, so it can be x but cannot head a column or panel"
            )
        return keys

    def facet(self, names: Any) -> list[str]:
        return list(map(self.x, self.columns(names)))

    def estimators(self, names: Any) -> list[str]:
        return self._names.with_variants(several(names))

    def baseline(self, name: Any) -> str | Baseline | None:
        if not name:
            return None
        if name == Baseline.BEST.value and name not in self._names.family:
            return Baseline.BEST
        return self._names.one("the baseline", several(name))

    def where(self, conditions: Any) -> dict[str, list[Any]]:
        if not isinstance(conditions, Mapping):
            raise InputError("where must map keys to values, as in {'p': 1000}")
        chosen: dict[str, list[Any]] = {}
        for name, values in conditions.items():
            key = self._key(name)
            chosen.setdefault(key, []).extend(self._among(key, several(values)))
        return chosen

    def _among(self, key: str, wanted: list[Any]) -> list[Any]:
        if key == "estimator":
            return self.estimators(wanted)
        known = {show(value): value for value in self._values[key]}
        return [known[_one_of(f"value of {key}", known, spelling(value, known))] for value in wanted]

    def labels(self, labels: Any) -> dict[str, str]:
        if not isinstance(labels, Mapping) or not all(isinstance(text, str | Real) for text in labels.values()):
            raise InputError("labels must map estimators, keys and metrics to text")
        return {meaning: str(text) for name, text in labels.items() for meaning in self._meanings(str(name))}

    @cached_property
    def _nameable(self) -> set[str]:
        families = self._names.family
        groups = {str(value) for key in GROUPS for value in self._values.get(key, [])}
        return {*self._values, *families, *families.values(), *self._metrics, *groups}

    @cached_property
    def _settings(self) -> set[str]:
        return {f"{key}={show(value)}" for key, values in self._values.items() for value in values}

    def _is_exact(self, name: str) -> bool:
        # With the built-in names, one mapping can serve every study of a paper.
        return any(name in names for names in (self._nameable, self._settings, *DEFAULTS.values()))

    def _meanings(self, name: str) -> list[str]:
        """What a name under `labels` stands for."""
        key, equals, value = name.partition("=")
        if self._is_exact(name):
            return [name]
        if self._is_exact(full := in_full(key, self._nameable) + equals + value):
            return [full]
        if len(variants := self._names.matching(name)) == 1:
            (label,) = variants  # The bare name would label the other variants too.
            return [f"{label}()" if label == self._names.family[label] else label]
        if found := [f"{key}={name}" for key, values in self._values.items() if name in values]:
            return found
        raise unknown("name to label", name, self._nameable | (self._settings if equals else set()))

    def bounds(self, names: Any) -> list[str] | bool:
        names = {"all": True, "none": False}.get(",".join(map(str, several(names))), names)
        if isinstance(names, bool):
            return names
        for name in several(names):
            _one_of("bound", BOUNDS, name)
            if not any(record.bounds.get(name) for record in self._records):
                raise InputError(f"the bound {name} holds in no setting of this study")
        return several(names)

    def best(self, rules: Any) -> list[str | float]:
        return list(map(_rule_for_best, _listed(rules)))

    def digits(self, count: Any) -> int:
        return int(_one_of("number of digits", ("1", "2", "3"), str(count)))

    def share(self, flag: Any) -> bool:
        return _one_of("value of share", ("true", "false"), show(flag)) == "true"

    def coordinate(self, index: Any) -> int:
        kept = sorted({coordinate for record in self._records for coordinate in record.keep})
        return int(_one_of("kept coordinate", list(map(str, kept)), str(index)))

    def check(self, name: str, value: Any) -> Any:
        known = [choice.name for choice in fields(Choices)]
        method: Callable[[Any], Any] = getattr(self, _one_of("choice", known, name))
        return None if value is None else method(value)


def choose(request: Request, **given: Any) -> Choices:
    """The caller's choices over those of the experiment file. None is no choice, and a wrong one is an error."""
    checker = _ChoiceChecker(request.records)
    checked = {name: checker.check(name, value) for name, value in given.items()}
    chosen = {name: value for name, value in checked.items() if given[name] is not None}
    stored = _stored_choices(request.presentation, checker, overridden=chosen)
    if "metric" in chosen:  # A list of the file's was meant for the file's metrics.
        stored = {name: value for name, value in stored.items() if name not in _FOR_EACH_METRIC or len(value) == 1}
    labels = stored.pop("labels") | chosen.pop("labels", {})
    return Choices(**stored | chosen, labels=labels)


def _stored_choices(presentation: Mapping[str, Any], checker: _ChoiceChecker, overridden: Collection[str]) -> Any:
    """An override of the run may have outdated one of the experiment file's, so it is reported and passed over."""
    labels = [("labels", {name: text}) for name, text in presentation.get("labels", {}).items()]
    stored: dict[str, Any] = {"labels": {}}
    for name, value in [*labels, *presentation.get("report", {}).items()]:
        try:
            if name == "labels":
                stored["labels"] |= checker.check(name, value) or {}
            elif name not in overridden and value is not None:
                stored[name] = checker.check(name, value)
        except InputError as error:
            warn(f"passing over the experiment's {name}: {error}", SkippedWarning)
    return stored
