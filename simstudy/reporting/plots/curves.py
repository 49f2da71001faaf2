"""A metric against one key, in a panel for each setting of the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simstudy.reporting.labels import GROUPS, changed_keys
from simstudy.reporting.markup import to_plain
from simstudy.reporting.plots import canvas as sheet
from simstudy.reporting.plots.estimator_styles import DASHES, looks, refilled
from simstudy.reporting.plots.style import BLACK, GREY, TEXT_WIDTH
from simstudy.reporting.shown import Grid, Point, caveat_notes
from simstudy.reporting.tables.layout import one_at_a_time, ordered
from simstudy.reporting.tables.page_fit import ems
from simstudy.theory.rates import BOUNDS
from simstudy.validation import InputError

MOST_PANELS = 24
MOST_CURVES = 12  # By default. More cannot be followed.
_BOUND_LOOKS = {
    "rate": (BLACK, (0, (7, 2.5))),
    "rate_corollary26": (BLACK, (0, (3, 3))),
    "rate_theorem23": (BLACK, (0, (7, 2, 1, 2))),
    "lower_bound": (BLACK, (0, (1, 2))),
    "oracle_risk": (GREY, "-"),
}
# The paper's own ordered estimators, and the rate that it sets beside each.
_RATES = {
    "isotonic_eb": "rate",
    "isotonic_eb_unknown_sigma": "rate",
    "cloned_eb": "rate",
    "crossfit_eb": "rate_theorem23",
}

Look = dict[str, Any]
Panels = dict[str, list[Point]]


def _group(grid: Grid, points: Iterable[Point], keys: Sequence[str]) -> Panels:
    groups = defaultdict(list)
    for point in points:
        groups[tuple(point.at[key] for key in keys)].append(point)
    order = ordered([group[0].at for group in groups.values()], keys)
    return {grid.labels.settings(groups[values][0].at, keys): groups[values] for values in order}


def panels_along(grid: Grid, x: str) -> tuple[list[str], Panels]:
    """The keys that stay fixed while x moves, and the points at each setting of them where it does move."""
    points = [point for point in grid.points if point.at[x] is not None or x.startswith("estimator.")]

    def moves_with_x(other: str) -> bool:
        pairs = {(point.at[x], point.at[other]) for point in points}
        follows = len(pairs) == len({pair[0] for pair in pairs}) and len({pair[1] for pair in pairs}) > 1
        return other.startswith(f"{x}.") or (follows and other not in GROUPS)

    fixed = [key for key in grid.keys if key != x and (x.startswith("estimator") or not moves_with_x(key))]
    groups = _group(grid, points, fixed)
    if x == "estimator":
        return fixed, groups
    moving = {title: group for title, group in groups.items() if len({point.at[x] for point in group}) > 1}
    # A key may follow x across the study, and yet stand still in every panel. Then it belongs in the titles.
    still = [key for key in grid.keys if all(len({p.at[key] for p in group}) == 1 for group in moving.values())]
    return (still, _group(grid, chain(*moving.values()), still)) if moving and still != fixed else (fixed, moving)


def _chosen_bounds(grid: Grid) -> list[str]:
    chosen = grid.choices.bounds if grid.metric == "risk" and grid.baseline is None else False
    if chosen is None:
        rates = {_RATES.get(point.record.estimator["estimator"]) for point in grid.points} - {None}
        return [name for name in BOUNDS if rates and (name in rates or not name.startswith("rate"))]
    return list(BOUNDS) if chosen is True else chosen or []


def _curve(point: Point, x: str) -> str:
    """The estimator's label, less the key that is on the axis."""
    if not x.startswith("estimator.") or point.at[x] is None:
        return point.record.label
    changed, rest = changed_keys(point.record)
    others = ", ".join(f"{key.partition('.')[2]}={value}" for key, value in changed.items() if key != x)
    return point.record.estimator["estimator"] + f"({others})" * bool(others) + rest


def numeric_axes(grid: Grid) -> list[str]:
    """The keys that make a good x without being asked for."""
    return [
        x
        for x in grid.axes
        if grid.is_numeric(x)
        and (x in grid.keys or len({_curve(point, x) for point in grid.points}) <= MOST_CURVES)
        and panels_along(grid, x)[1]
    ]


def numbers(points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
    """The values, with a gap where there is none, and twice their standard errors."""
    values, errors = np.array([(point.value, point.se) for point in points], dtype=float).T
    return np.where(np.isfinite(values), values, np.nan), 2 * np.where(np.isfinite(errors), errors, 0)


def mark(axes: Axes, points: Sequence[Point], xs: Iterable[float], ys: Iterable[float]) -> None:
    """The signs of caveats, beside the points that have them. On a crowded curve the legend alone has them."""
    marked = [(point.marks, x, y) for point, x, y in zip(points, xs, ys) if point.marks and np.isfinite(x + y)]
    for marks, x, y in marked if len(marked) <= 40 else []:
        axes.annotate(marks, (x, y), (3, 2), textcoords="offset points", fontsize=8).set_in_layout(False)


def with_marks(name: str, points: Iterable[Point]) -> str:
    return f"{name} {''.join(dict.fromkeys(''.join(point.marks for point in points)))}".rstrip()


def reference_line(grid: Grid, draw: Any) -> None:
    level = 1 if grid.baseline else grid.target
    if level is not None:
        draw(level, color=GREY, lw=0.6, zorder=0)


def _heights(points: Sequence[Point], bounds: Sequence[str]) -> list[float]:
    values = [
        value for point in points for value in (point.value, *(point.record.bounds.get(b) or None for b in bounds))
    ]
    return [value for value in values if value is not None and np.isfinite(value)]


def _bounds(
    grid: Grid, points: Sequence[Point], place: Callable[[Point], Any], bounds: Sequence[str]
) -> Iterator[tuple[dict[Any, float], Look]]:
    """Each bound at the values of x where it holds. One column has the rates of two theorems, which are kept apart."""
    for name in bounds:
        holding: dict[str, dict[Any, float]] = defaultdict(dict)
        for point in points:
            if bound := point.record.bounds.get(name):
                sobolev = name == "rate" and point.at.get("signal") == "sobolev"
                holding["rate_corollary26" if sobolev else name][place(point)] = bound
        for which, where in holding.items():
            colour, dashes = _BOUND_LOOKS[which]
            label = grid.labels.name(name if name in grid.choices.labels else which)
            yield where, {"color": colour, "ls": dashes, "lw": 0.8, "zorder": 1, "label": label}


def _draw_curve(axes: Axes, points: list[Point], xs: list[Any], look: Look, joined: bool) -> None:
    values, errors = numbers(points)
    band = {"color": look["color"], "alpha": 0.2, "lw": 0}
    if xs[0] is None:  # A rival that lacks the key.
        if np.isfinite(values[0]):
            axes.axhspan(values[0] - errors[0], values[0] + errors[0], **band)
        across: Look = {"transform": axes.get_yaxis_transform(), "markevery": [1, 4, 7]}
        axes.plot(np.linspace(0, 1, 9), np.full(9, values[0]), lw=1.1, **across, **look)
        return
    if joined and len(xs) > 1:
        axes.fill_between(xs, values - errors, values + errors, **band)
    else:
        axes.vlines(xs, values - errors, values + errors, color=look["color"], lw=0.9)
    mark(axes, points, xs, values)
    axes.plot(
        xs, values, lw=1.1, markevery=0.07 if len(xs) > 15 else None, **look if joined else look | {"linestyle": ""}
    )


class Curves:
    """Keys that are neither x nor in `facet` give an estimator one curve for each of their values."""

    def __init__(self, grid: Grid, x: str, facet: list[str] | None, most_panels: int | None = None) -> None:
        self.grid, self.x = grid, x
        fixed, panels = panels_along(grid, x)
        if not panels:
            others = ", ".join([*grid.axes, "estimator"])
            raise InputError(f"{x} does not vary while the other keys stay fixed; choose x from {others}")
        # Where keys move one at a time, the settings of the other keys are not missed.
        wanted = chain(*panels.values()) if one_at_a_time(grid) else grid.points
        self.wanted = [point for point in wanted if point.at[x] is not None]
        if facet is not None:
            if x in facet or "estimator" in facet:
                raise InputError(f"facet takes swept keys other than x: {', '.join(fixed) or 'there are none'}")
            panels = _group(grid, (point for group in panels.values() for point in group), facet)
        self.panels = dict(list(panels.items())[:most_panels])
        self.points = [point for group in self.panels.values() for point in group]
        self.facet = fixed if facet is None else facet
        self.within = [key for key in fixed if key not in self.facet and len({p.at[key] for p in self.points}) > 1]
        self.variants = list(_group(grid, self.points, self.within))
        if len(self.panels) > MOST_PANELS or len(self.variants) > len(DASHES):
            raise InputError(
                f"this plot would have {len(self.panels)} panel(s) and {len(self.variants)} curve(s) an estimator, "
                f"where the most are {MOST_PANELS} and {len(DASHES)}. Fix some of {', '.join(fixed)} with `where`, "
                "or choose the kind `nested`"
            )
        by_curve = defaultdict(list)
        for point in self.points:
            by_curve[_curve(point, x)].append(point)
        names = grid.labels.methods({curve: each[0].record for curve, each in by_curve.items()}, x * ("." in x))
        self.names = {curve: with_marks(name, by_curve[curve]) for curve, name in names.items()}
        self.looks = looks([*(record.label for record in grid.results.records), *names])
        self.numeric = grid.is_numeric(x)
        placed = [point for point in self.points if point.at[x] is not None]
        self.along = [x, *(key for key in grid.keys if key != x and key not in fixed)]
        self.levels = {level: i for i, level in enumerate(ordered([point.at for point in placed], self.along))}
        self.placed = list(dict.fromkeys(_curve(point, x) for point in placed))
        lengths = Counter((_curve(p, x), *(p.at[key] for key in (*self.facet, *self.within))) for p in placed)
        self.joined = self.numeric and min(lengths.values()) > 1

    def _each(self, points: list[Point]) -> Iterator[tuple[int, list[Point], Look]]:
        """Each curve of a panel, with its rank among all the curves."""
        for variant, members in _group(self.grid, points, self.within).items():
            turn = self.variants.index(variant)
            for number, (curve, name) in enumerate(self.names.items()):
                if mine := [point for point in members if _curve(point, self.x) == curve]:
                    rank = number * len(self.variants) + turn
                    # The first estimator lies on top, and the legend follows that order.
                    look = {"label": name + f", {variant}" * bool(variant), "zorder": 2 + 1 / (3 + rank)}
                    look |= {"linestyle": DASHES[turn]} if variant else {}
                    # Dashes cannot tell apart points that no line joins.
                    own = (
                        self.looks[curve] if self.joined or self.x == "estimator" else refilled(self.looks[curve], turn)
                    )
                    yield rank, mine, own | look

    def _place(self, point: Point) -> Any:
        value = point.at[self.x]
        return value if self.numeric or value is None else self.levels[tuple(point.at[key] for key in self.along)]

    def _ticks(self) -> list[str]:
        """Of an axis of names: each with the keys that come with it."""
        labels, places = self.grid.labels, (dict(zip(self.along, level)) for level in self.levels)
        parts = ((labels.value(self.x, at[self.x]), labels.settings(at, self.along[1:])) for at in places)
        return [", ".join(filter(None, each)) for each in parts]

    def _tied(self) -> tuple[str, list[str]]:
        """The name of the axis, with the keys that equal x, and a note on each other key that moves with it."""
        labels = self.grid.labels
        equal, notes = [self.x], []
        for index, key in enumerate(self.along[1:] if self.numeric else [], 1):
            values = [labels.value(key, level[index]) for level in self.levels if level[index] is not None]
            if all(level[0] == level[index] for level in self.levels):
                equal.append(key)
            elif len(set(values)) > 1:
                shown = values if len(values) <= 8 else [*values[:3], "…", values[-1]]
                notes.append(to_plain(f"{labels.key(key)} moves with {labels.key(self.x)}: {', '.join(shown)}."))
        return " = ".join(map(labels.key, equal)), notes

    def _coverage(self) -> list[str]:
        """A file of the plot must say so itself, if it lacks some settings."""
        shown, wanted = (
            len({tuple(point.at[key] for key in self.grid.keys) for point in points if point.at[self.x] is not None})
            for points in (self.points, self.wanted)
        )
        return [f"Shown: {shown:,} of {wanted:,} settings."] * (shown < wanted) + self.grid.left_out

    def _upright(self, axes: Axes, points: list[Point], bounds: list[str]) -> None:
        for rank, mine, look in self._each(points):
            mine.sort(key=lambda point: self._place(point) or 0)
            aside, turns = 0.0, len(self.variants)
            if not self.numeric and (name := _curve(mine[0], self.x)) in self.placed:
                aside = 0.6 * ((self.placed.index(name) + (rank % turns + 0.5) / turns) / len(self.placed) - 0.5)
            xs = [None if (place := self._place(point)) is None else place + aside for point in mine]
            _draw_curve(axes, mine, xs, look, self.numeric)
        for members in _group(self.grid, points, self.within).values():
            for holding, look in _bounds(self.grid, members, self._place, bounds):
                if self.x.startswith("estimator."):
                    axes.axhline(max(holding.values()), **look)
                    continue
                curve = dict(sorted(holding.items()))
                if self.numeric:
                    axes.plot(list(curve), list(curve.values()), marker="_" * (len(curve) == 1), **look)
                else:
                    steps = np.repeat(list(curve.values()), 3) * np.tile([1, 1, np.nan], len(curve))
                    axes.plot(np.add.outer(list(curve), [-0.4, 0.4, 0.5]).ravel(), steps, **look)
        reference_line(self.grid, axes.axhline)
        if self.numeric:
            sheet.scale(axes.xaxis, [point.at[self.x] for point in points if point.at[self.x] is not None], True)

    def _sideways(self, axes: Axes, points: list[Point], bounds: list[str]) -> None:
        """The estimators down the side."""
        for rank, mine, look in self._each(points):
            values, errors = numbers(mine)
            axes.hlines([rank], values - errors, values + errors, color=look["color"], lw=0.9)
            look.update(linestyle="", label=None)
            axes.plot(values, [rank], **look)
            mark(axes, mine, values, [rank])
        for members in _group(self.grid, points, self.within).values():
            for holding, look in _bounds(self.grid, members, self._place, bounds):
                axes.axvline(max(holding.values()), **look)
        reference_line(self.grid, axes.axvline)
        axes.grid(axis="y", lw=0.3, color="0.88")

    def draw(self) -> sheet.Sheet:
        bounds, share = _chosen_bounds(self.grid), self.grid.choices.share
        heights = [_heights(points, bounds) for points in self.panels.values()]
        share = sheet.can_share(heights) if share is None else share
        count, last = len(self.panels), len({point.at[key] for point in self.points for key in self.facet[-1:]})
        columns = last if last in (2, 3, 4) and count % last == 0 and count > 4 else 2 if count == 4 else min(count, 3)
        if sideways := self.x == "estimator":
            names = [name + f", {variant}" * bool(variant) for name in self.names.values() for variant in self.variants]
            ticks = [sheet.fitted(name, 3) for name in names]
            height = 0.6 + 0.18 * len(ticks) * (1 + max(tick.count("\n") for tick in ticks))
            margin = 0.9 + min(3, max(map(ems, names)) / 8)
            figure, panels = sheet.panels(list(self.panels), columns, height, margin, sharex=share, sharey=True)
        else:
            ticks, turn, depth = sheet.side_by_side([] if self.numeric else self._ticks(), (TEXT_WIDTH - 1.5) / columns)
            height = (3, 2.3, 1.9, 1.7)[columns - 1] + depth
            figure, panels = sheet.panels(list(self.panels), columns, height, sharey=share)
        axis_name, notes = self._tied()
        for index, (axes, points) in enumerate(zip(panels, self.panels.values())):
            if sideways:
                self._sideways(axes, points, bounds)
                axes.set_yticks(range(len(ticks)), ticks)
                axes.set_ylim(len(ticks) - 0.5, -0.5)
            else:
                self._upright(axes, points, bounds)
                if ticks:
                    axes.set_xticks(range(len(ticks)), ticks, rotation=turn)
                    axes.set_xlim(-0.5, len(ticks) - 0.5)
            sheet.scale(axes.xaxis if sideways else axes.yaxis, list(chain(*heights)) if share else heights[index])
            if index + columns >= count:
                name = self.grid.title if sideways else axis_name
                axes.set_xlabel(sheet.fitted(name, (TEXT_WIDTH - 2) / columns, 10))
            if index % columns == 0 and not sideways and count == columns:
                axes.set_ylabel(sheet.fitted(self.grid.title, figure.get_figheight() - 0.6, 10))
        if count > columns and not sideways:
            figure.supylabel(sheet.fitted(self.grid.title, figure.get_figheight() - 0.6, 10), fontsize=10)
        return sheet.finish(figure, [*notes, *self._coverage(), *caveat_notes(self.points)])
