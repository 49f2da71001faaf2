"""The sentences of the methods paragraph that say how the data were drawn."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from simstudy.reporting.choices import IMPLIED
from simstudy.reporting.labels import GROUPS, Labels
from simstudy.reporting.points import listed
from simstudy.results.records import Record, show

PHRASES: dict[str, Any] = yaml.safe_load((files("simstudy.reporting") / "methods.yaml").read_bytes())
SYMBOLS = Labels({})  # The phrases have these symbols, whatever the user's labels.
_MOST_VALUES = 8
_PLACEHOLDER = re.compile(r"<(\w+)>")

CellKeys = dict[str, Any]


def distinct_cells(records: Iterable[Record]) -> list[CellKeys]:
    return list({show(list(record.cell.items())): IMPLIED | record.cell for record in records}.values())


def values_of(cells: Iterable[CellKeys], key: str) -> list[Any]:
    return list({show(cell[key]): cell[key] for cell in cells if cell.get(key) is not None}.values())


def either(key: str, values: Sequence[Any]) -> str:
    """`5, 20 or 50`. A file goes by its name alone."""
    if all(isinstance(value, int | float) for value in values):
        values = sorted(values)
    texts = [SYMBOLS.value(key, re.split(r"[/\\]", value)[-1] if isinstance(value, str) else value) for value in values]
    if len(texts) > _MOST_VALUES:
        return f"{texts[0]}, {texts[1]}, …, {texts[-1]} ({len(texts)} values)"
    return f"{', '.join(texts[:-1])} or {texts[-1]}" if len(texts) > 1 else texts[0]


def _along_p(cells: Sequence[CellKeys], key: str) -> list[tuple[Any, Any]]:
    """Each p with the key's value there, if the key is a function of p, as a tie makes it. Otherwise nothing."""
    pairs = {(cell.get("p"), cell.get(key)) for cell in cells if isinstance(cell.get(key), int | float)}
    is_function = len(pairs) == len({p for p, _ in pairs}) and len(values_of(cells, key)) > 1
    return sorted(pairs) if is_function and key != "p" and all(p for p, _ in pairs) else []


def _spelt(cells: Sequence[CellKeys], key: str) -> str:
    pairs = _along_p(cells, key)
    if pairs and all(p == value for p, value in pairs):
        return "$p$"
    return either(key, values_of(cells, key))


def _ties(cells: Sequence[CellKeys]) -> Iterator[str]:
    for key in dict.fromkeys(key for cell in cells for key in cell):
        pairs = _along_p(cells, key)
        if any(p != value for p, value in pairs):
            values = listed([f"{SYMBOLS.value(key, value)} at $p$ = {SYMBOLS.value('p', p)}" for p, value in pairs])
            yield f"the value of {SYMBOLS.key(key)} moved with $p$: it was {values}."


def _filled(text: str, cells: list[CellKeys], group: str, entry: Mapping[str, Any]) -> str:
    """The text with its keys' values, or nothing if one of them has none."""
    parts = {name: _placeholder(name, cells, group, entry) for name in _PLACEHOLDER.findall(text)}
    return _PLACEHOLDER.sub(lambda found: parts[found[1]], text) if all(parts.values()) else ""


def _placeholder(name: str, cells: list[CellKeys], group: str, entry: Mapping[str, Any]) -> str:
    key = name if name == "p" else f"{group}.{name}"
    for other, allowed in entry.get("only_with", {}).get(name, {}).items():
        cells = [cell for cell in cells if cell.get(other if "." in other else f"{group}.{other}") in allowed]
    values = values_of(cells, key)
    if not values or values == [entry.get("silent", {}).get(name)]:
        return ""
    phrases = entry.get("values", {}).get(name)
    if phrases is None:
        return _spelt(cells, key)
    texts = []
    for value in values:
        phrase = phrases.get(value, phrases.get("other", f"<{name}>"))
        texts.append(_filled(phrase, [cell for cell in cells if cell.get(key) == value], group, {}))
    if all(texts) or len(texts) == 1:
        return "; or ".join(texts)
    return "; or ".join(filter(None, texts)) + " in some settings"


def described(cells: list[CellKeys], group: str) -> tuple[str, list[str]]:
    """The study's signals, noise laws, models or losses in one phrase, and further sentences on them."""
    names = values_of(cells, group)
    choices = [_choice([cell for cell in cells if cell.get(group) == name], group, name) for name in names]
    if len(choices) == 1:
        return choices[0]
    # Among several, a further sentence would not say which one it concerns.
    return "; or ".join(phrase + "".join(map(_as_an_aside, further)) for phrase, further in choices), []


def _choice(cells: list[CellKeys], group: str, name: str) -> tuple[str, list[str]]:
    entry = PHRASES[group].get(name)
    if entry is None:
        return _users_own(cells, group, name), []
    further = (_filled(sentence, cells, group, entry) for sentence in entry.get("then", []))
    return _filled(entry["text"], cells, group, entry) or SYMBOLS.value(group, name), list(filter(None, further))


def _as_an_aside(sentence: str) -> str:
    return f" ({sentence[0].lower()}{sentence[1:-1]})"


def _users_own(cells: list[CellKeys], group: str, name: str) -> str:
    keys = dict.fromkeys(key for cell in cells for key in cell if key.startswith(f"{group}."))
    if group == "model":
        keys["p"] = None
    given = [f"{SYMBOLS.key(key)} = {_spelt(cells, key)}" for key in keys if values_of(cells, key)]
    phrase = f"our function “{SYMBOLS.value(group, name)}”"
    if group != "model":
        phrase = f"given by {phrase}"
    return f"{phrase}, with {listed(given)}" if given else phrase


def _noise_level(cells: list[CellKeys]) -> Iterator[str]:
    cells = [cell for cell in cells if cell["noise"] in PHRASES["noise"] and "noise.sigma" in cell]
    if not cells:
        return
    sigma = _spelt(cells, "noise.sigma")
    before = "before that factor, its" if values_of(cells, "noise") == ["spectral"] else "its"
    if values_of(cells, "noise.n") in ([], [1]):
        yield f"{before} standard deviation was {sigma}."
    else:
        yield rf"{before} variance was $\sigma^2/n$, with $\sigma$ = {sigma} and $n$ = {_spelt(cells, 'noise.n')}."


def data_sentences(cells: list[CellKeys]) -> Iterator[str]:
    models, on_the_models = described(cells, "model")
    yield f"we simulated data from {models}."
    if generated := [cell for cell in cells if "signal" in cell]:
        signals, on_the_signals = described(generated, "signal")
        yield rf"the signal $\theta$ was {signals}."
        yield from on_the_signals
        if shuffled := sum(cell.get("order") == "shuffled" for cell in generated):
            where = "" if shuffled == len(generated) else "in some settings "
            yield rf"{where}the entries of $\theta$ were then put in a random order in each replicate."
        yield from on_the_models
        yield rf"the noise $\varepsilon$ was {described(generated, 'noise')[0]}."
        yield from _noise_level(generated)
    yield from _ties(cells)
    if len(cells) > 1:
        design = "all" if len(cells) == _combinations(cells) else "some of"
        yield f"the {len(cells):,} settings were {design} the combinations of these choices."


def _combinations(cells: list[CellKeys]) -> int:
    """How many settings a full factorial design on the same values would have. A key that follows p adds none."""

    def count(members: list[CellKeys], keys: Iterable[str]) -> int:
        return math.prod(len(values_of(members, key)) or 1 for key in keys if not _along_p(cells, key))

    total = count(cells, {key for cell in cells for key in cell if key.partition(".")[0] not in GROUPS})
    for group in GROUPS:
        by_choice = [[cell for cell in cells if cell.get(group) == name] for name in values_of(cells, group)]
        own_keys = [[key for key in members[0] if key.startswith(f"{group}.")] for members in by_choice]
        total *= sum(map(count, by_choice, own_keys)) or 1
    return total
