"""The names by which a user may call a study's estimators, keys and values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from simstudy.results.records import Record, show
from simstudy.validation import InputError, unknown


def in_full(name: Any, known: Collection[str]) -> Any:
    """`s` will do for `signal.s`, and `taper` for `mine.py:taper`."""
    endings = {full for full in known if full.endswith((f".{name}", f":{name}"))}
    return endings.pop() if len(endings) == 1 and str(name) not in known else name


def spelling(value: Any, known: Collection[str]) -> str:
    """The value as `show` gives it, so that 1e3 is 1000."""
    text = show(value) if isinstance(value, list | bool | None) else str(value)
    with suppress(ValueError):
        return text if text in known else show(float(text))
    return text


def split_names(text: str) -> list[str]:
    """Split at commas, but not at those inside `ridge(a=1, b=2)` or `[1,2]`."""
    return [item.strip() for item in re.findall(r"(?:\([^)]*\)|\[[^\]]*\]|[^,])+", text)]


class EstimatorNames:
    """A label, such as `ridge(penalty=1)`, names one variant. Its family is `ridge`."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._keys = {record.label: record.estimator for record in records}
        self.family = {label: keys["estimator"] for label, keys in self._keys.items()}

    def matching(self, name: Any) -> list[str]:
        """The estimator with this label, or else those that have the name and the keys of `ridge(penalty=1)`."""
        if (name := in_full(str(name), self.family)) in self.family:
            return [name]
        family, _, spelt = name.removesuffix(")").partition("(")
        family = in_full(family, set(self.family.values()))
        wanted = [part.partition("=") for part in re.split(r",\s*(?=\w+\s*=)", spelt) if part]

        def has(keys: dict[str, Any], key: str, value: str) -> bool:
            return key in keys and show(keys[key]) == spelling(value, [show(keys[key])])

        return [
            label
            for label, keys in self._keys.items()
            if keys["estimator"] == family
            and all(has(keys, f"estimator.{key.strip()}", value.strip()) for key, _, value in wanted)
        ]

    def labels(self, names: Iterable[Any]) -> list[str]:
        """All that match any of the names, each of which must match some."""
        found = []
        for name in names:
            if not (labels := self.matching(name)):
                raise unknown("estimator", str(name), [*self.family, *self.family.values()])
            found += labels
        return list(dict.fromkeys(found))

    def one(self, role: str, names: Iterable[Any]) -> str:
        labels = self.labels(names)
        if len(labels) > 1:
            raise InputError(f"{role} is one estimator; choose from {', '.join(labels)}")
        return labels[0]

    def with_variants(self, names: list[Any]) -> list[str]:
        """A bare name stands for all its variants. Beside another of them, it is the one with the default keys."""
        listed = Counter(self.family[label] for label in self.labels(names))
        chosen = []
        for name in names:
            for label in self.matching(name):
                if label == self.family[label] and listed[label] == 1 and label.endswith(str(name)):
                    chosen += [variant for variant, family in self.family.items() if family == label]
                else:
                    chosen.append(label)
        return list(dict.fromkeys(chosen))
