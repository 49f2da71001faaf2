"""Which method is best where, in words."""

from collections import Counter, defaultdict
from typing import Any

from simstudy.reporting.points import listed
from simstudy.reporting.views import Place, Setting, View

_MOST_CONDITIONS = 5
_MOST_ABSENT = 3


def _divided(won: list[Place], every: list[Place], key: str) -> dict[Any, tuple[list[Place], list[Place]]]:
    """For each value of the key: the places won that have it, and all the places that have it."""
    parts: dict[Any, tuple[list[Place], list[Place]]] = defaultdict(lambda: ([], []))
    for side, places in enumerate((won, every)):
        for at in places:
            parts[at[key]][side].append(at)
    return parts


def _most_telling(won: list[Place], every: list[Place], keys: list[str]) -> str:
    """The key that best separates the places won from the rest, by Gini's index."""

    def impurity(key: str) -> float:
        return sum(len(mine) * (1 - len(mine) / len(there)) for mine, there in _divided(won, every, key).values())

    # A key that only some of the places have cannot describe the others, so the choice that brings it comes first.
    common = [key for key in keys if all(at[key] is not None for at in every)]
    return min(common or keys, key=impurity)


def _conditions(view: View, won: list[Place], every: list[Place], keys: list[str]) -> list[tuple[str, int]]:
    """Conditions on the keys that pick out exactly the places won, each with the number that it covers."""
    if len(won) == len(every):
        return [("", len(won))]
    key = _most_telling(won, every, keys)
    parts, other_keys = _divided(won, every, key), [other for other in keys if other != key]
    # Values of the key under which the further conditions are the same share a sentence.
    alike: dict[tuple[str, ...], dict[Any, tuple[int, ...]]] = defaultdict(dict)
    for value, (mine, there) in parts.items():
        if mine:
            texts, counts = zip(*_conditions(view, mine, there, other_keys))
            alike[texts][value] = counts
    conditions = []
    for texts, counts_by_value in alike.items():
        values = [value for value in counts_by_value if value is not None]
        head = _any_of(view, key, values, list(parts)) if values else ""
        for text, counts in zip(texts, zip(*counts_by_value.values())):
            conditions.append((" with ".join(filter(None, [head, text])), sum(counts)))
    return conditions


def _any_of(view: View, key: str, values: list[Any], possible: list[Any]) -> str:
    labels = view.labels
    if view.is_numeric(key):
        values = sorted(values)
        if len(values) > 2 and len(values) == sum(v is not None and values[0] <= v <= values[-1] for v in possible):
            return f"{labels.setting(key, values[0])} to {labels.value(key, values[-1])}"
    return " or ".join([labels.setting(key, values[0]), *(labels.value(key, value) for value in values[1:])])


def _where(view: View, settings: list[Setting]) -> str:
    won, every = ([dict(zip(view.keys, setting)) for setting in chosen] for chosen in (settings, view.settings))
    if len(won) == len(every):
        return f" in all {len(won):,} settings" if len(won) > 1 else ""
    conditions = sorted(_conditions(view, won, every, view.keys), key=lambda condition: -condition[1])
    texts = [text for text, _ in conditions[:_MOST_CONDITIONS]]
    if others := sum(count for _, count in conditions[_MOST_CONDITIONS:]):
        texts.append(f"and {others:,} more")
    return f" in {len(won):,} of {len(every):,} settings: {'; '.join(texts)}"


def _absent(view: View, settings: list[Setting]) -> str:
    """The methods that a winner did not have to beat."""
    points = (point for setting in settings for point in view.settings[setting])
    met = Counter(point.record.label for point in points if point.value is not None)
    if not (absent := [label for label in view.methods if met[label] < len(settings)]):
        return ""
    names = [view.methods[label] for label in absent] if len(absent) <= _MOST_ABSENT else [f"{len(absent)} methods"]
    where = "in some of these" if any(met[label] for label in absent) else "there"
    return f" {listed(names)} {'has' if len(absent) == 1 else 'have'} no value {where}."


def verdicts(view: View) -> list[tuple[str, str]]:
    """For each method that leads somewhere, or set of methods that tie: its name, and the rest of a sentence."""
    won = defaultdict(list)
    for setting, leaders in view.leaders.items():
        labels = tuple(label for label in view.methods if any(point.record.label == label for point in leaders))
        won[labels].append(setting)
    aim = "is best" if view.ranking.is_by_size else f"is {view.ranking.aim}"
    sentences = []
    for labels, settings in sorted(won.items(), key=lambda item: -len(item[1])):
        marks = dict.fromkeys(labels, "")
        for point in (point for setting in settings for point in view.leaders[setting]):
            marks[point.record.label] += point.marks
        names = listed([view.methods[label] + "".join(dict.fromkeys(marks[label])) for label in labels])
        verb = "cannot be separated at the top" if len(labels) > 1 else aim
        sentences.append((names, f"{verb}{_where(view, settings)}.{_absent(view, settings)}"))
    return sentences


def judged(view: View) -> str:
    """What `best` means here, or why no method is."""
    metric = view.name
    if view.ranking.rule == "none":
        return f"{metric} has no best value. Name one with --best."
    if not view.leaders:
        return "No setting has two methods to compare."
    sentences = [f"{metric} is compared, and the {view.ranking.aim} is best."]
    if view.has_unfair_race:
        sentences.append("A method that was told part of the truth does not compete with one that was not.")
    if alone := len(view.settings) - len(view.leaders):
        sentences.append(f"In {alone:,} of the settings there are no two methods to compare.")
    return " ".join([*sentences, *view.left_out])
