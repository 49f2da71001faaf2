"""What to show: the choices of a call or a command, over those of the experiment file, checked against the study."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any

from simstudy.checks import InputError, unknown
from simstudy.plots.labels import DEFAULTS, GROUPS
from simstudy.results.records import Record, Request, show
from simstudy.theory.rates import BOUNDS

KINDS = ("curves", "nested", "zip")
_IMPLIED = {"loss": "squared", "model": "sequence"}  # A cell leaves these keys out at their defaults.


@dataclass(frozen=True)
class Choices:
    """`Study.table` and `Study.plot` describe them."""

    metric: str = "risk"
    baseline: str | None = None
    estimators: list[str] | None = None
    where: dict[str, list[Any]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    columns: list[str] | None = None
    best: str | float | None = None
    digits: int | None = None
    kind: str | None = None
    x: str | None = None
    facet: list[str] | None = None
    bounds: list[str] | bool | None = None
    share: bool | None = None
    coordinate: int | None = None


def keys_of(record: Record) -> dict[str, Any]:
    """A record's keys, with lists as text. `estimator` is its label."""
    keys = {**_IMPLIED, **record.cell, **record.estimator, "estimator": record.label}
    return {key: show(value) if type(value) in (list, dict, bool) else value for key, value in keys.items()}


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str | Mapping) else [value]


def _one_of(what: str, known: Collection[str], name: Any) -> str:
    if not isinstance(name, str) or name not in known:
        raise unknown(what, str(name), known)
    return name


class _Checker:
    """A method for each choice, which returns it in the form that `Choices` holds."""

    def __init__(self, records: list[Record]) -> None:
        self._values: dict[str, dict[Any, None]] = {}
        for record in records:
            for key, value in keys_of(record).items():
                self._values.setdefault(key, {})[value] = None
        self._family = {record.label: record.estimator["estimator"] for record in records}
        columns = (name for record in records for name in record.columns if name != "loss" and name[-1:] != "]")
        self._metrics = list(dict.fromkeys(["risk", *columns]))
        self._bounds = {name for record in records for name, bound in record.bounds.items() if bound}
        self._kept = sorted({coordinate for record in records for coordinate in record.keep})
        self.metric = partial(_one_of, "metric", self._metrics)
        self.kind = partial(_one_of, "kind of plot", KINDS)

    def _key(self, name: Any) -> str:
        """`s` will do for `signal.s`."""
        endings = [key for key in self._values if key.endswith(f".{name}")]
        return endings[0] if len(endings) == 1 and name not in self._values else _one_of("key", self._values, name)

    def x(self, name: Any) -> str:
        if len(self._values[key := self._key(name)]) == 1 and key != "estimator":
            swept = [key for key, values in self._values.items() if len(values) > 1 or key == "estimator"]
            raise InputError(f"{key} has one value in this study; choose from {', '.join(swept)}")
        return key

    def columns(self, names: Any) -> list[str]:
        keys = list(dict.fromkeys(map(self._key, _several(names))))
        if own := [key for key in keys if key.startswith("estimator.")]:
            raise InputError(
                f"{own[0]} is part of an estimator's name, so it can be x but cannot head a column or panel"
            )
        return keys

    def facet(self, names: Any) -> list[str]:
        return list(map(self.x, self.columns(names)))

    def estimators(self, names: Any) -> list[str]:
        """A bare name stands for each of its variants, unless it is also the label of one."""
        known = [*self._family, *self._family.values()]
        chosen = [_one_of("estimator", known, name) for name in _several(names)]
        variants = (
            [name] if name in self._family else [label for label, family in self._family.items() if family == name]
            for name in chosen
        )
        return list(dict.fromkeys(label for labels in variants for label in labels))

    def baseline(self, name: Any) -> str | None:
        labels = self.estimators(name) if name else [None]
        if len(labels) > 1:
            raise InputError(f"the baseline is one estimator; choose from {', '.join(map(str, labels))}")
        return labels[0]

    def where(self, conditions: Any) -> dict[str, list[Any]]:
        if not isinstance(conditions, Mapping):
            raise InputError("where must map keys to values, as in {'p': 1000}")
        keyed = {self._key(key): values for key, values in conditions.items()}
        return {key: [self._value(key, value) for value in _several(values)] for key, values in keyed.items()}

    def _value(self, key: str, wanted: Any) -> Any:
        known = {show(value): value for value in self._values[key]}
        text = show(wanted) if isinstance(wanted, list | bool) else str(wanted)
        with suppress(ValueError):
            text = text if text in known else show(float(text))
        return known[_one_of(f"value of {key}", known, text)]

    def labels(self, labels: Any) -> dict[str, str]:
        if not isinstance(labels, Mapping) or not all(isinstance(text, str | Real) for text in labels.values()):
            raise InputError("labels must map estimators, keys and metrics to text")
        known = {*self._values, *self._family, *self._family.values(), *self._metrics}
        known |= {str(value) for key in GROUPS for value in self._values.get(key, [])}
        settings = {f"{key}={show(value)}" for key, values in self._values.items() for value in values}
        # One mapping can then serve every study of a paper.
        built_in = {name for names in DEFAULTS.values() for name in names}
        for name in labels:
            if name not in known | built_in | settings:
                raise unknown("name to label", str(name), known | (settings if "=" in str(name) else set()))
        return {name: str(text) for name, text in labels.items()}

    def bounds(self, names: Any) -> list[str] | bool:
        names = {"all": True, "none": False}.get(",".join(map(str, _several(names))), names)
        if isinstance(names, bool):
            return names
        for name in _several(names):
            if _one_of("bound", BOUNDS, name) not in self._bounds:
                raise InputError(f"the bound {name} holds in no setting of this study")
        return _several(names)

    def best(self, rule: Any) -> str | float:
        with suppress(ValueError):
            if math.isfinite(target := float(str(rule))):
                return target
        return _one_of("rule for the best (or give a number to be near)", ("lowest", "highest", "none"), rule)

    def digits(self, count: Any) -> int:
        return int(_one_of("number of digits", ("1", "2", "3"), str(count)))

    def share(self, flag: Any) -> bool:
        return _one_of("value of share", ("true", "false"), show(flag)) == "true"

    def coordinate(self, index: Any) -> int:
        return int(_one_of("kept coordinate", list(map(str, self._kept)), str(index)))


def choose(request: Request, **given: Any) -> Choices:
    """A wrong choice of the caller's is an error. One from the experiment file may have been outdated by an override,
    so it is reported and passed over."""
    checker, names = _Checker(request.records), [each.name for each in fields(Choices)]

    def check(name: str, value: Any) -> Any:
        method: Callable[[Any], Any] = getattr(checker, _one_of("choice", names, name))
        return method(value)

    chosen: dict[str, Any] = {}
    labels: dict[str, str] = {}
    stored = [("labels", {name: text}) for name, text in request.presentation.get("labels", {}).items()]
    for name, value in [*stored, *request.presentation.get("report", {}).items()]:
        try:
            if name == "labels":
                labels |= check(name, value)
            elif given.get(name) is None and value is not None:
                chosen[name] = check(name, value)
        except InputError as error:
            print(f"simstudy: passing over the experiment's {name}: {error}", file=sys.stderr)
    chosen |= {name: check(name, value) for name, value in given.items() if value is not None or name not in names}
    return Choices(**chosen | {"labels": labels | chosen.get("labels", {})})
