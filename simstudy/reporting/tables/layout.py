"""What a table holds, whatever its format, and which settings go across the top and which down the side."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any, NamedTuple

from simstudy.reporting.labels import Labels
from simstudy.reporting.views import Place, Setting, View

_MOST_COLUMNS = 12
_TURN_BEYOND = 30
_VARIED, _VALUE = "varied key", "its value"  # No key has a space.
_WORST = "Worst"


class Entry(NamedTuple):
    value: float | None
    se: float | None
    bold: bool
    marks: str
    shared_decimals: tuple[int | None, ...] = (None, None, None)  # Its column's, for 1, 2 and 3 digits of an error.


Placed = list[tuple[Place, Entry | None]]


class TableRow(NamedTuple):
    group: str
    label: str
    entries: Sequence[Entry | None]


class TableLayout(NamedTuple):
    corner: str  # Names the last line of headings.
    columns: Sequence[tuple[str, ...]]  # Each column's headings, from the top down.
    rows: Sequence[TableRow]
    names: Sequence[str] = ()  # The headings on one line, for formats that cannot group them.

    def spans(self, level: int) -> list[tuple[str, int, int]]:
        """Each heading on one line, with its first column and the number that it spans."""
        runs = [list(run) for _, run in groupby(enumerate(self.columns), lambda column: column[1][: level + 1])]
        return [(run[0][1][level], run[0][0], len(run)) for run in runs]

    def part(self, columns: range) -> "TableLayout":
        rows = [row._replace(entries=row.entries[columns.start : columns.stop]) for row in self.rows]
        headings = self.columns[columns.start : columns.stop]
        *upper, last = zip(*headings)
        headings = list(zip(*filter(any, upper), last))
        return TableLayout(self.corner, headings, [row for row in rows if any(row.entries)] or rows)


def _distinct(places: list[Place], keys: Sequence[str]) -> int:
    return len({tuple(place[key] for key in keys) for place in places})


def one_at_a_time(views: Sequence[View]) -> Place:
    """The numeric keys that move one at a time from a common setting, with their values there."""
    places = list({setting: points[0].at for view in views for setting, points in view.settings.items()}.values())
    numeric = [key for key in views[0].keys if all(isinstance(at[key], int | float) for at in places)]
    return _moving_alone(places, {key: Counter(at[key] for at in places).most_common(1)[0][0] for key in numeric})


def _moving_alone(places: list[Place], base: Place) -> Place:
    """The part of `base` from which no two keys move together."""

    def never_move_together(first: str, second: str) -> bool:
        return all(at[first] == base[first] or at[second] == base[second] for at in places)

    apart = {pair for pair in combinations(base, 2) if never_move_together(*pair)}
    keys = [key for key in base if any(key in pair for pair in apart)]
    return {key: base[key] for key in keys} if apart == set(combinations(keys, 2)) else {}


def _heading_lines(places: list[Place], keys: Sequence[str]) -> list[list[str]]:
    """A line of headings for each key. One that only follows earlier keys, as n tied to p does, shares their line.
    So do keys that never meet, as those of two signals."""
    lines: list[list[str]] = []
    for key in keys:
        if (line := _line_followed(places, lines, key)) is not None:
            line.append(key)
        elif lines and all(at[key] is None or all(at[other] is None for other in lines[-1]) for at in places):
            lines[-1].append(key)
        else:
            lines.append([key])
    return lines


def _line_followed(places: list[Place], lines: list[list[str]], key: str) -> list[str] | None:
    """The first line that, with those above it, decides the key's value."""
    if key in ("estimator", "metric", _VARIED, _VALUE):
        return None
    above: list[str] = []
    for line in lines:
        above += line
        if _distinct(places, [*above, key]) == _distinct(places, above):
            return line
    return None


def _default_columns(places: list[Place], keys: list[str]) -> list[str]:
    """All the keys, less those that make the table too wide and can head groups of rows instead."""
    lines = _heading_lines(places, keys)
    while len(lines) > 1 and (width := _distinct(places, keys)) > _MOST_COLUMNS:
        rest = [key for key in keys if key not in lines[0]]
        if _VARIED in lines[0] or _distinct(places, lines[0]) * _distinct(places, rest) > 1.25 * width:
            break
        keys, lines = rest, lines[1:]
    if _distinct(places, keys) > max(_TURN_BEYOND, _distinct(places, ["estimator"])):
        return ["metric"] if "metric" in keys else ["estimator"]
    return keys


def _chosen_columns(places: list[Place], keys: list[str], across: list[str]) -> list[str]:
    """The chosen keys, those that would leave a diagonal of blanks if they went down the side, and the metrics."""
    chosen = [key for key in across if key not in ("estimator", "metric")]

    def follows(key: str) -> bool:
        comes_with = key.partition(".")[0] in chosen and any(at[key] is None for at in places)
        return key == "metric" or comes_with or _distinct(places, [*chosen, key]) == _distinct(places, chosen)

    across = [key for key in across if key != "metric" or key in keys]
    return across + [key for key in keys if key not in across and follows(key)]


def ordered(places: list[Place], keys: Sequence[str]) -> list[Setting]:
    """The combinations of these keys that occur, nested, with numbers rising and names as they came."""
    rank = {key: {value: i for i, value in enumerate(dict.fromkeys(at[key] for at in places))} for key in keys}

    def position(key: str, value: Any) -> tuple[float, int]:
        return (value, 0) if isinstance(value, int | float) else (math.inf, rank[key][value])

    found = {tuple(at[key] for key in keys) for at in places}
    return sorted(found, key=lambda values: list(map(position, keys, values)))


@dataclass(frozen=True)
class _Headings:
    labels: Labels
    methods: Mapping[str, str]
    titles: Mapping[str, str]  # Of each metric.

    def text(self, at: Place, keys: Sequence[str], bare: bool = False) -> str:
        """With `bare` it has the values alone, because the corner names their keys."""
        parts = []
        for key in keys:
            if key == "estimator":
                parts.append(self.methods[at[key]])
            elif key == "metric":
                parts.append(self.titles[at[key]])
            elif key == _VARIED:
                if _VALUE not in keys:
                    parts.append(self.labels.key(at[key]))
            elif at[key] is not None:
                name = at[_VARIED] if key == _VALUE else key
                parts.append(self.labels.value(name, at[key]) if bare else self.labels.setting(name, at[key]))
        return ", ".join(parts)


def arrange(views: Sequence[View], placed: Placed, base: Place, worst: Mapping[str, Entry]) -> TableLayout:
    """Each place has the key `metric` too. `base` is the common setting of keys that move one at a time.

    `worst` has an entry for each method, to stand at the end of its row or column.
    """
    first = views[0]
    keys = [key for key in first.keys if key not in base]
    if base:
        keys, placed = [*keys, _VARIED, _VALUE], _by_varied_key(placed, base)
    if len(views) > 1:
        keys.append("metric")
    places = [at for at, _ in placed]
    lines = _lines_across(places, keys, first.choices.columns)
    across = [key for line in lines for key in line]
    down = [key for key in (*keys, "estimator") if key not in across]
    headings = _Headings(first.labels, first.methods, {view.statistic.metric: view.title for view in views})
    columns = [dict(zip(across, values)) for values in ordered(places, across)]
    layout = _top(headings, columns, lines, first.title)._replace(rows=_rows(headings, placed, columns, down))
    if worst and "estimator" in down:
        return _with_worst_column(layout, worst, first.methods)
    return _with_worst_row(layout, columns, worst, first.statistic.metric) if worst else layout


def _lines_across(places: list[Place], keys: list[str], chosen: list[str] | None) -> list[list[str]]:
    across = _default_columns(places, keys) if chosen is None else _chosen_columns(places, keys, chosen)
    return _heading_lines(places, across)


def _by_varied_key(placed: Placed, base: Place) -> Placed:
    """The settings along each key in turn. The common one appears under each."""
    return [
        (at | {_VARIED: key, _VALUE: at[key]}, entry)
        for key in base
        for at, entry in placed
        if all(at[other] == base[other] for other in base if other != key)
    ]


def _top(headings: _Headings, columns: list[Place], lines: list[list[str]], title: str) -> TableLayout:
    """The table without its rows. The corner names the keys of the last line, unless its columns differ in them."""
    last = lines[-1] if lines else []
    keys_in_use = {tuple(key for key in last if at[key] is not None) for at in columns} - {()}
    named = last if len(keys_in_use) == 1 else []
    corner = ", ".join(headings.labels.key(key) for key in named if key not in (_VALUE, "estimator", "metric"))
    stacked = [tuple(headings.text(at, line, bare=line is named) for line in lines) or (title,) for at in columns]
    return TableLayout(corner, stacked, [], [headings.text(at, list(at)) or title for at in columns])


def _rows(headings: _Headings, placed: Placed, columns: list[Place], down: list[str]) -> list[TableRow]:
    across = list(columns[0])
    cells = {(tuple(at[key] for key in down), tuple(at[key] for key in across)): entry for at, entry in placed}
    split = len(down) - 1 if "estimator" in down else 0
    rows = []
    for side in ordered([at for at, _ in placed], down):
        at = dict(zip(down, side))
        entries = [cells.get((side, tuple(column.values()))) for column in columns]
        rows.append(TableRow(headings.text(at, down[:split]), headings.text(at, down[split:]), entries))
    return rows


def _with_worst_column(layout: TableLayout, by_label: Mapping[str, Entry], names: Mapping[str, str]) -> TableLayout:
    """Where settings head groups of rows, the worst over all of them is a last group."""
    worst = {names[label]: entry for label, entry in by_label.items()}
    if any(row.group for row in layout.rows):
        rows = [row._replace(entries=[*row.entries, None]) for row in layout.rows]
        blanks = [None] * len(layout.columns)
        rows += [TableRow("All settings", name, [*blanks, entry]) for name, entry in worst.items()]
    else:
        rows = [row._replace(entries=[*row.entries, worst.get(row.label)]) for row in layout.rows]
    heading = (*("" for _ in layout.columns[0][1:]), _WORST)
    return TableLayout(layout.corner, [*layout.columns, heading], rows, [*layout.names, _WORST])


def _with_worst_row(layout: TableLayout, columns: list[Place], worst: Mapping[str, Entry], metric: str) -> TableLayout:
    """Each method's worst ratio stands in the first of its columns."""
    left = dict(worst)
    entries = [left.pop(at["estimator"], None) if at.get("metric", metric) == metric else None for at in columns]
    return layout._replace(rows=[*layout.rows, TableRow("", _WORST, entries)])
