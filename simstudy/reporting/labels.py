"""The names that tables and plots print for estimators, keys, values and metrics."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.resources import files
from typing import Any

import yaml

from simstudy.reporting.maths import SYMBOLS
from simstudy.results.records import Record, show

DEFAULTS: dict[str, dict[str, str]] = yaml.safe_load((files("simstudy.reporting") / "labels.yaml").read_bytes())
_NAMES = {name: text for group in ("metrics", "bounds", "keys", "values") for name, text in DEFAULTS[group].items()}
_LONGEST_VALUE = 48
GROUPS = ("signal", "noise", "model", "loss")  # Keys whose values are named choices.


def _function_name(name: str) -> str:
    """`taper` for mine.py:taper, and `RidgeCV` for sklearn.linear_model.RidgeCV."""
    match = re.fullmatch(r".+\.(?:py|R|r):([\w.]+)|(?:.*/)?(\w+)\.ya?ml|(?:[A-Za-z_]\w*\.)+([A-Za-z_]\w*)", name)
    return "".join(match.groups("")).replace("_", " ") if match else name


def changed_keys(record: Record) -> tuple[dict[str, str], str]:
    """The keys that a record's label spells out, with their values as typed, and whatever follows them."""
    rest = record.label.removeprefix(record.estimator["estimator"])
    if not (match := re.fullmatch(r"\((.*?)\)( \(.*)?", rest, re.DOTALL)):
        return {}, rest
    names = "|".join(re.escape(key.partition(".")[2]) for key in record.estimator if "." in key)
    parts = re.split(f"(?:^|, )({names})=", match[1].removesuffix(_tuning(record)).removesuffix(", "))
    return {f"estimator.{key}": value for key, value in zip(parts[1::2], parts[2::2])}, match[2] or ""


def _tuning(record: Record) -> str:
    """What ends a tuned estimator's label, as in `cut by thinning`."""
    if not record.tuned:
        return ""
    return f"{' and '.join(record.estimator['tune'])} by {record.estimator['tune_by']}"


def _told_apart(printed: Mapping[str, str]) -> dict[str, str]:
    """For each name whose text is another's too, a text that is its own."""
    uses = Counter(printed.values())
    return {
        name: name if text == _function_name(name) else f"{text} ({name})"
        for name, text in printed.items()
        if uses[text] > 1
    }


@lru_cache(1024)
def _default_key(key: str) -> str:
    last = key.rpartition(".")[2]
    if f"\\{last}" in [name for sign, name in SYMBOLS.items() if sign.isalpha()]:
        return f"$\\{last}$"
    return f"${last}$" if len(last) == 1 and last.isascii() else last.replace("_", " ")


class Labels:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._chosen = chosen
        self._names = {**_NAMES, **chosen}
        self._apart: dict[tuple[str, str], str] = {}

    def tell_apart(self, values: Mapping[str, Iterable[Any]], metrics: Iterable[str]) -> None:
        """From now on no two of these metrics, and no two values of a key, print alike."""
        self._names |= _told_apart({metric: self.name(metric) for metric in metrics})
        for key, found in values.items():
            named = {
                show(value): text for value in found if value is not None and (text := self._named_value(key, value))
            }
            self._apart |= {(key, value): text for value, text in _told_apart(named).items()}

    def name(self, name: str) -> str:
        """Of a metric or a bound."""
        if name.startswith("chosen_") and name not in self._names:  # What tuning chose.
            return name.replace("_", " ").replace("chosen", "Chosen", 1)
        return self._names.get(name) or _function_name(name)

    def key(self, key: str) -> str:
        return self._names[key] if key in self._chosen or key in DEFAULTS["keys"] else _default_key(key)

    def _named_value(self, key: str, value: Any) -> str | None:
        if self._apart and (key, show(value)) in self._apart:
            return self._apart[key, show(value)]
        if isinstance(value, str) and value in self._chosen and key in GROUPS:
            return self._chosen[value]
        named = self._names.get(f"{key}={show(value)}")
        return named or (_function_name(str(value)) if key in GROUPS else None)

    def value(self, key: str, value: Any) -> str:
        if named := self._named_value(key, value):
            return named
        text = show(value)
        if tie := re.fullmatch(r"\$\{([\w.]+)\}", text):
            return self.key(tie[1])
        if power := re.fullmatch(r"(\d(?:\.\d+)?)e\+?(-?)0*(\d+)|(\d)(0{5,})", text):
            first, exponent = (power[1], power[2] + power[3]) if power[1] else (power[4], len(power[5]))
            return f"$10^{{{exponent}}}$" if first == "1" else f"${first}\\times10^{{{exponent}}}$"
        if len(text) > _LONGEST_VALUE:  # The checksum tells apart two long lists that begin alike.
            return f"{text[: _LONGEST_VALUE - 12]}… #{zlib.crc32(text.encode(errors='replace')):08x}"
        return re.sub(r"^-(?=\d)", "−", text)

    def setting(self, key: str, value: Any) -> str:
        """`s = 10`, or just `Sobolev` where the value speaks for itself."""
        return self._named_value(key, value) or f"{self.key(key)} = {self.value(key, value)}"

    def settings(self, at: Mapping[str, Any], keys: Iterable[str]) -> str:
        return ", ".join(self.setting(key, at[key]) for key in keys if at[key] is not None)

    def _method(self, record: Record, spelt: dict[str, bool], without: str, shorten: bool) -> str:
        name = record.estimator["estimator"]
        variant = f"{name}()" if record.label == name else record.label
        if variant in self._chosen and without not in record.estimator:
            return self._chosen[variant]
        changed, rest = changed_keys(record)
        default = DEFAULTS["estimators"].get(name) or (_function_name(name) if shorten else name)
        text = self._chosen.get(name, default)
        is_named_whole = record.label in self._chosen and not spelt
        if not is_named_whole and (details := self._details(record, changed, spelt, without)):
            text += f" ({', '.join(details)})"
        return text + rest

    def _details(self, record: Record, changed: dict[str, str], spelt: dict[str, bool], without: str) -> list[str]:
        """Its form, its changed keys, and those that its fellow variants change."""
        tuned = [f"estimator.{key}" for key in record.estimator.get("tune", [])]
        kept = {
            key: value
            for key, value in record.estimator.items()
            if key in spelt and key not in tuned and (spelt[key] or type(value) in (int, float))
        }
        details = [self.setting(key, value) for key, value in (kept | changed).items() if key != without]
        if record.form and record.form not in " ".join(details):
            details.insert(0, record.form)
        if tuned:
            method = record.estimator["tune_by"]
            details.append(f"{' and '.join(map(self.key, tuned))} by {'CV' if method == 'cv' else method}")
        return details

    def methods(self, records: Mapping[str, Record], without: str = "") -> dict[str, str]:
        """Each estimator with its changed keys, but for the one that is on an axis.

        A key that one variant changes is shown for all, unless the changed values have names of their own.
        Functions of one name from two files keep their files.
        """
        spelt: dict[str, dict[str, bool]] = defaultdict(dict)
        for record in records.values():
            unnamed = spelt[record.estimator["estimator"]]
            for key, value in changed_keys(record)[0].items():
                unnamed[key] = unnamed.get(key, False) or not self._named_value(key, value)

        def name(record: Record, shorten: bool) -> str:
            return self._method(record, spelt[record.estimator["estimator"]], without, shorten)

        uses = Counter(name(record, True) for record in records.values())
        names = {identity: name(record, uses[name(record, True)] == 1) for identity, record in records.items()}
        return names | _told_apart(names)
