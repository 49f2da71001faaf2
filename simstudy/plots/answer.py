"""Which method is best where, in words."""

from collections import defaultdict
from typing import Any

from simstudy.plots.grid import Grid

_MOST_CONDITIONS = 5

Place = dict[str, Any]


def _conditions(grid: Grid, won: list[Place], every: list[Place], keys: list[str]) -> list[tuple[str, int]]:
    """Conditions on the keys that pick out exactly the places won, each with the number that it covers."""
    if len(won) == len(every):
        return [("", len(won))]

    def parts(key: str) -> dict[Any, tuple[list[Place], list[Place]]]:
        found: dict[Any, tuple[list[Place], list[Place]]] = defaultdict(lambda: ([], []))
        for side, places in enumerate((won, every)):
            for at in places:
                found[at[key]][side].append(at)
        return found

    # Split first on the key that best separates the places won from the rest, by Gini's index.
    key = min(keys, key=lambda key: sum(len(a) * (1 - len(a) / len(b)) for a, b in parts(key).values()))
    alike: dict[tuple[str, ...], list[tuple[Any, list[tuple[str, int]]]]] = defaultdict(list)
    for value, (mine, all_there) in parts(key).items():
        if mine:
            inner = _conditions(grid, mine, all_there, [other for other in keys if other != key])
            alike[tuple(text for text, _ in inner)].append((value, inner))
    conditions = []
    for texts, members in alike.items():
        values = [value for value, _ in members if value is not None]
        head = _any_of(grid, key, values, list(parts(key))) if values else ""
        for index, text in enumerate(texts):
            conditions.append((" with ".join(filter(None, [head, text])), sum(inner[index][1] for _, inner in members)))
    return conditions


def _any_of(grid: Grid, key: str, values: list[Any], possible: list[Any]) -> str:
    labels = grid.labels
    if grid.is_numeric(key):
        values = sorted(values)
        if len(values) > 2 and len(values) == sum(v is not None and values[0] <= v <= values[-1] for v in possible):
            return f"{labels.setting(key, values[0])} to {labels.value(key, values[-1])}"
    return " or ".join([labels.setting(key, values[0]), *(labels.value(key, value) for value in values[1:])])


def _where(grid: Grid, settings: list[tuple[Any, ...]]) -> str:
    won, every = ([dict(zip(grid.keys, each)) for each in chosen] for chosen in (settings, grid.leaders))
    if len(won) == len(every):
        return f" in all {len(won):,} settings" * (len(won) > 1)
    conditions = sorted(_conditions(grid, won, every, grid.keys), key=lambda each: -each[1])
    others = sum(count for _, count in conditions[_MOST_CONDITIONS:])
    listed = "; ".join(text for text, _ in conditions[:_MOST_CONDITIONS]) + f"; and {others:,} more" * bool(others)
    return f" in {len(won):,} of {len(every):,} settings: {listed}"


def answer(grid: Grid) -> list[tuple[str, str]]:
    """For each method that leads somewhere, or set of methods that tie: its name, and the rest of a sentence."""
    won = defaultdict(list)
    marks: dict[tuple[str, ...], str] = defaultdict(str)
    for setting, leaders in grid.leaders.items():
        labels = tuple(label for label in grid.methods if any(point.record.label == label for point in leaders))
        won[labels].append(setting)
        marks[labels] += "".join(point.marks for point in leaders)
    aim = "is best" if grid.target is None else f"is {grid.aim}"
    sentences = []
    for labels, settings in sorted(won.items(), key=lambda each: -len(each[1])):
        *others, last = (grid.methods[label] for label in labels)
        names = f"{', '.join(others)} and {last}" if others else last
        verb = "cannot be separated at the top" if others else aim
        sentences.append((names + "".join(dict.fromkeys(marks[labels])), f"{verb}{_where(grid, settings)}."))
    return sentences


def judged(grid: Grid) -> str:
    """What `best` means here, or why no method is."""
    metric = grid.labels.name(grid.metric)
    if grid.leaders:
        return f"{metric} is compared, and the {grid.aim} is best."
    if grid.best == "none":
        return f"{metric} has no best value. Name one with --best."
    return "No setting has two methods to compare."
