"""Which method is best where, in words."""

from collections import Counter, defaultdict
from typing import Any

from simstudy.reporting.shown import Grid

_MOST_CONDITIONS = 5
_MOST_ABSENT = 3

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

    # A key that only some of the places have cannot describe the others, so the choice that brings it comes first.
    common = [key for key in keys if None not in parts(key)]
    # Split first on the key that best separates the places won from the rest, by Gini's index.
    key = min(common or keys, key=lambda key: sum(len(a) * (1 - len(a) / len(b)) for a, b in parts(key).values()))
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
    won, every = ([dict(zip(grid.keys, each)) for each in chosen] for chosen in (settings, grid.settings))
    if len(won) == len(every):
        return f" in all {len(won):,} settings" * (len(won) > 1)
    conditions = sorted(_conditions(grid, won, every, grid.keys), key=lambda each: -each[1])
    others = sum(count for _, count in conditions[_MOST_CONDITIONS:])
    listed = "; ".join(text for text, _ in conditions[:_MOST_CONDITIONS]) + f"; and {others:,} more" * bool(others)
    return f" in {len(won):,} of {len(every):,} settings: {listed}"


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _absent(grid: Grid, settings: list[tuple[Any, ...]]) -> str:
    """The methods that a winner did not have to beat."""
    met = Counter(point.record.label for each in settings for point in grid.settings[each] if point.value is not None)
    if not (absent := [label for label in grid.methods if met[label] < len(settings)]):
        return ""
    names = [grid.methods[label] for label in absent] if len(absent) <= _MOST_ABSENT else [f"{len(absent)} methods"]
    where = "in some of these" if any(met[label] for label in absent) else "there"
    return f" {_listed(names)} {'has' if len(absent) == 1 else 'have'} no value {where}."


def answer(grid: Grid) -> list[tuple[str, str]]:
    """For each method that leads somewhere, or set of methods that tie: its name, and the rest of a sentence."""
    won = defaultdict(list)
    for setting, leaders in grid.leaders.items():
        labels = tuple(label for label in grid.methods if any(point.record.label == label for point in leaders))
        won[labels].append(setting)
    aim = "is best" if grid.target is None else f"is {grid.aim}"
    sentences = []
    for labels, settings in sorted(won.items(), key=lambda each: -len(each[1])):
        marks = dict.fromkeys(labels, "")
        for point in (point for setting in settings for point in grid.leaders[setting]):
            marks[point.record.label] += point.marks
        names = _listed([grid.methods[label] + "".join(dict.fromkeys(marks[label])) for label in labels])
        verb = "cannot be separated at the top" if len(labels) > 1 else aim
        sentences.append((names, f"{verb}{_where(grid, settings)}.{_absent(grid, settings)}"))
    return sentences


def judged(grid: Grid) -> str:
    """What `best` means here, or why no method is."""
    metric = grid.labels.name(grid.metric)
    if grid.leaders:
        alone = len(grid.settings) - len(grid.leaders)
        uncontested = f" In {alone:,} of the settings there are no two methods to compare." * bool(alone)
        return " ".join([f"{metric} is compared, and the {grid.aim} is best.{uncontested}", *grid.left_out])
    if grid.best == "none":
        return f"{metric} has no best value. Name one with --best."
    return "No setting has two methods to compare."
