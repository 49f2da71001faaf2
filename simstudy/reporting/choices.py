"""What to show: the choices of a call or a command, over those of the experiment file, checked against the study."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any

from simstudy.reporting.labels import DEFAULTS, GROUPS
from simstudy.results.records import Record, Request, show
from simstudy.theory.rates import BOUNDS
from simstudy.validation import InputError, unknown

KINDS = ("curves", "nested", "zip")
_IMPLIED = {"loss": "squared", "model": "sequence"}  # A cell leaves these keys out at their defaults.
_AS_TEXT = {list, dict, bool, type(None)}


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
    """A record's keys, with lists as text. So is null, which is a value like any other. `estimator` is its label."""
    keys = {**_IMPLIED, **record.cell, **record.estimator, "estimator": record.label}
    return {key: show(value) if type(value) in _AS_TEXT else value for key, value in keys.items()}


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str | Mapping) else [value]


def _one_of(what: str, known: Collection[str], name: Any) -> str:
    if not isinstance(name, str) or name not in known:
        raise unknown(what, str(name), known)
    return name


def _in_full(name: Any, known: Collection[str]) -> Any:
    """`s` will do for `signal.s`, and `taper` for `mine.py:taper`."""
    endings = {each for each in known if each.endswith((f".{name}", f":{name}"))}
    return endings.pop() if len(endings) == 1 and str(name) not in known else name


def _spelling(value: Any, known: Collection[str]) -> str:
    """The value as `show` gives it, so that 1e3 is 1000."""
    text = show(value) if isinstance(value, list | bool | None) else str(value)
    with suppress(ValueError):
        return text if text in known else show(float(text))
    return text


class _Checker:
    """A method for each choice, which returns it in the form that `Choices` holds."""

    def __init__(self, records: list[Record]) -> None:
        self._values: dict[str, dict[Any, None]] = {}
        for record in records:
            for key, value in keys_of(record).items():
                self._values.setdefault(key, {})[value] = None
        self._estimators = {record.label: record.estimator for record in records}
        self._family = {label: keys["estimator"] for label, keys in self._estimators.items()}
        columns = (name for record in records for name in record.columns if name != "loss" and name[-1:] != "]")
        self._metrics = list(dict.fromkeys(["risk", *columns]))
        self._bounds = {name for record in records for name, bound in record.bounds.items() if bound}
        self._kept = sorted({coordinate for record in records for coordinate in record.keep})
        self.kind = partial(_one_of, "kind of plot", KINDS)

    def metric(self, name: Any) -> str:
        return _one_of("metric", self._metrics, _in_full(name, self._metrics))

    def _key(self, name: Any) -> str:
        return _one_of("key", self._values, _in_full(name, self._values))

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

    def _variants(self, name: Any) -> list[str]:
        """The estimator with this label, or else those that have the name and the keys of `ridge(penalty=1)`."""
        if (name := _in_full(str(name), self._family)) in self._family:
            return [name]
        family, _, spelt = name.removesuffix(")").partition("(")
        family = _in_full(family, set(self._family.values()))
        wanted = [part.partition("=") for part in re.split(r",\s*(?=\w+\s*=)", spelt) if part]

        def has(keys: dict[str, Any], key: str, value: str) -> bool:
            return key in keys and show(keys[key]) == _spelling(value, [show(keys[key])])

        return [
            label
            for label, keys in self._estimators.items()
            if keys["estimator"] == family
            and all(has(keys, f"estimator.{key.strip()}", value.strip()) for key, _, value in wanted)
        ]

    def _labelled(self, name: Any) -> list[str]:
        if labels := self._variants(name):
            return labels
        raise unknown("estimator", str(name), [*self._family, *self._family.values()])

    def estimators(self, names: Any) -> list[str]:
        """A bare name stands for all its variants. Beside another of them, it is the one with the default keys."""
        named = [(name, label) for name in _several(names) for label in self._labelled(name)]
        listed = Counter(self._family[label] for label in {label for _, label in named})
        chosen = []
        for name, label in named:
            whole = label == self._family[label] and listed[label] == 1 and label.endswith(str(name))
            chosen += [each for each, family in self._family.items() if family == label] if whole else [label]
        return list(dict.fromkeys(chosen))

    def baseline(self, name: Any) -> str | None:
        labels = [label for each in _several(name) for label in self._labelled(each)] if name else [None]
        if len(labels) > 1:
            raise InputError(f"the baseline is one estimator; choose from {', '.join(map(str, labels))}")
        return labels[0]

    def where(self, conditions: Any) -> dict[str, list[Any]]:
        if not isinstance(conditions, Mapping):
            raise InputError("where must map keys to values, as in {'p': 1000}")
        chosen: dict[str, list[Any]] = {}
        for name, values in conditions.items():
            key = self._key(name)
            chosen.setdefault(key, []).extend(self._among(key, _several(values)))
        return chosen

    def _among(self, key: str, wanted: list[Any]) -> list[Any]:
        if key == "estimator":
            return self.estimators(wanted)
        known = {show(value): value for value in self._values[key]}
        return [known[_one_of(f"value of {key}", known, _spelling(value, known))] for value in wanted]

    def labels(self, labels: Any) -> dict[str, str]:
        if not isinstance(labels, Mapping) or not all(isinstance(text, str | Real) for text in labels.values()):
            raise InputError("labels must map estimators, keys and metrics to text")
        known = {*self._values, *self._family, *self._family.values(), *self._metrics}
        known |= {str(value) for key in GROUPS for value in self._values.get(key, [])}
        settings = {f"{key}={show(value)}" for key, values in self._values.items() for value in values}
        # One mapping can then serve every study of a paper.
        exact = known | settings | {name for names in DEFAULTS.values() for name in names}

        def meanings(name: str) -> list[str]:
            key, equals, value = name.partition("=")
            if name in exact:
                return [name]
            if (full := _in_full(key, known) + equals + value) in exact:
                return [full]
            if len(variants := self._variants(name)) == 1:  # The bare name would label the other variants too.
                return [variants[0] + "()" * (variants[0] == self._family[variants[0]])]
            if found := [f"{key}={name}" for key, values in self._values.items() if name in values]:
                return found
            raise unknown("name to label", name, known | (settings if equals else set()))

        return {meaning: str(text) for name, text in labels.items() for meaning in meanings(str(name))}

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
