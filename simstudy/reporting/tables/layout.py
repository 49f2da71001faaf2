"""What a table holds, whatever its format, and which settings go across the top and which down the side."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, groupby
from typing import Any, NamedTuple

from simstudy.reporting.shown import Grid, Point

_MOST_COLUMNS = 12
_TURN_BEYOND = 30
_VARIED, _VALUE = "varied key", "its value"  # No key has a space.


class Entry(NamedTuple):
    value: float | None
    se: float | None
    bold: bool
    marks: str


class Row(NamedTuple):
    group: str
    label: str
    entries: Sequence[Entry | None]


class Layout(NamedTuple):
    corner: str  # Names the last line of headings.
    columns: Sequence[tuple[str, ...]]  # Each column's headings, from the top down.
    rows: Sequence[Row]
    names: Sequence[str] = ()  # The headings on one line, for formats that cannot group them.

    def spans(self, level: int) -> list[tuple[str, int, int]]:
        """Each heading on one line, with its first column and the number that it spans."""
        runs = [list(run) for _, run in groupby(enumerate(self.columns), lambda column: column[1][: level + 1])]
        return [(run[0][1][level], run[0][0], len(run)) for run in runs]

    def part(self, columns: range) -> "Layout":
        rows = [row._replace(entries=row.entries[columns.start : columns.stop]) for row in self.rows]
        headings = self.columns[columns.start : columns.stop]
        *upper, last = zip(*headings)
        headings = list(zip(*filter(any, upper), last))
        return Layout(self.corner, headings, [row for row in rows if any(row.entries)])


def _distinct(places: list[dict[str, Any]], keys: Sequence[str]) -> int:
    return len({tuple(place[key] for key in keys) for place in places})


def one_at_a_time(grid: Grid) -> dict[str, Any]:
    """The numeric keys that move one at a time from a common setting, with their values there."""
    places = [points[0].at for points in grid.settings.values()]
    base = {key: Counter(at[key] for at in places).most_common(1)[0][0] for key in grid.keys if grid.is_numeric(key)}
    base = {key: value for key, value in base.items() if all(at[key] is not None for at in places)}
    apart = {(a, b) for a, b in combinations(base, 2) if all(at[a] == base[a] or at[b] == base[b] for at in places)}
    keys = [key for key in base if any(key in pair for pair in apart)]
    return {key: base[key] for key in keys} if apart == set(combinations(keys, 2)) else {}


def levels(places: list[dict[str, Any]], keys: Sequence[str]) -> list[list[str]]:
    """A line of headings for each key. One that only follows earlier keys, as n tied to p does, shares their line.
    So do keys that never meet, as those of two signals."""
    lines: list[list[str]] = []
    for key in keys:
        above: list[str] = []
        for line in lines:
            above += line
            if key not in ("estimator", _VARIED, _VALUE) and _distinct(places, [*above, key]) == _distinct(
                places, above
            ):
                line.append(key)
                break
        else:
            if lines and all(at[key] is None or all(at[other] is None for other in lines[-1]) for at in places):
                lines[-1].append(key)
            else:
                lines.append([key])
    return lines


def _default_columns(places: list[dict[str, Any]], keys: list[str]) -> list[str]:
    """All the keys, less those that make the table too wide and can head groups of rows instead."""
    lines = levels(places, keys)
    while len(lines) > 1 and (width := _distinct(places, keys)) > _MOST_COLUMNS:
        rest = [key for key in keys if key not in lines[0]]
        if _VARIED in lines[0] or _distinct(places, lines[0]) * _distinct(places, rest) > 1.25 * width:
            break
        keys, lines = rest, lines[1:]
    return ["estimator"] if _distinct(places, keys) > max(_TURN_BEYOND, _distinct(places, ["estimator"])) else keys


def _with_followers(places: list[dict[str, Any]], keys: list[str], across: list[str]) -> list[str]:
    """The chosen keys, and those that would leave a diagonal of blanks if they went down the side."""
    chosen = [key for key in across if key != "estimator"]

    def follows(key: str) -> bool:
        comes_with = key.partition(".")[0] in chosen and any(at[key] is None for at in places)
        return comes_with or _distinct(places, [*chosen, key]) == _distinct(places, chosen)

    return across + [key for key in keys if key not in across and follows(key)]


def ordered(places: list[dict[str, Any]], keys: Sequence[str]) -> list[tuple[Any, ...]]:
    """The combinations of these keys that occur, nested, with numbers rising and names as they came."""
    rank = {key: {value: i for i, value in enumerate(dict.fromkeys(at[key] for at in places))} for key in keys}

    def position(key: str, value: Any) -> tuple[float, int]:
        return (value, 0) if isinstance(value, int | float) else (math.inf, rank[key][value])

    found = {tuple(at[key] for key in keys) for at in places}
    return sorted(found, key=lambda values: list(map(position, keys, values)))


def arrange(grid: Grid, entries: list[tuple[Point, Entry]], across: list[str] | None, base: dict[str, Any]) -> Layout:
    """`base` is the common setting of keys that move one at a time. It appears under each of them."""
    keys = [key for key in grid.keys if key not in base] + [_VARIED, _VALUE] * bool(base)
    placed = [] if base else [(point.at, entry) for point, entry in entries]
    for key in base:
        arm = [each for each in entries if all(each[0].at[other] == base[other] for other in base if other != key)]
        placed += [(point.at | {_VARIED: key, _VALUE: point.at[key]}, entry) for point, entry in arm]
    places = [at for at, _ in placed]
    across = _default_columns(places, keys) if across is None else _with_followers(places, keys, across)
    down = [key for key in (*keys, "estimator") if key not in across]
    lines = levels(places, across)
    across = [key for line in lines for key in line]

    def heading(at: dict[str, Any], line: Sequence[str], bare: bool = False) -> str:
        parts = []
        for key in line:
            if key == "estimator":
                parts.append(grid.methods[at[key]])
            elif key == _VARIED:
                parts += [] if _VALUE in line else [grid.labels.key(at[key])]
            elif at[key] is not None:
                name = at[_VARIED] if key == _VALUE else key
                parts.append(grid.labels.value(name, at[key]) if bare else grid.labels.setting(name, at[key]))
        return ", ".join(parts)

    # The corner names the keys of the last line, unless its columns have different ones.
    last = lines[-1] if lines else []
    named = last if len({tuple(key for key in last if at[key] is not None) for at in places} - {()}) == 1 else []
    columns, sides = ordered(places, across), ordered(places, down)
    headings = [
        tuple(heading(dict(zip(across, values)), line, bare=line is named) for line in lines) or (grid.title,)
        for values in columns
    ]
    cells = {(tuple(at[key] for key in down), tuple(at[key] for key in across)): entry for at, entry in placed}
    split = len(down) - 1 if "estimator" in down else 0
    rows = [
        Row(
            heading(dict(zip(down, side)), down[:split]),
            heading(dict(zip(down, side)), down[split:]),
            [cells.get((side, column)) for column in columns],
        )
        for side in sides
    ]
    corner = ", ".join(grid.labels.key(key) for key in named if key not in (_VALUE, "estimator"))
    names = [heading(dict(zip(across, values)), across) or grid.title for values in columns]
    return Layout(corner, headings, rows, names)
