"""Which points of a view go in which panel, on which curve, and where along the horizontal axis."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from simstudy.reporting.labels import GROUPS, changed_keys
from simstudy.reporting.markup import to_plain
from simstudy.reporting.plots.estimator_styles import DASHES, Style, estimator_styles, refilled
from simstudy.reporting.points import Point
from simstudy.reporting.tables.layout import one_at_a_time, ordered
from simstudy.reporting.views import Setting, View
from simstudy.validation import InputError

MOST_PANELS = 24
MOST_CURVES = 12  # By default. More cannot be followed.

Groups = dict[str, list[Point]]  # By their titles.


def grouped(view: View, points: Iterable[Point], keys: Sequence[str]) -> Groups:
    groups = defaultdict(list)
    for point in points:
        groups[tuple(point.at[key] for key in keys)].append(point)
    order = ordered([group[0].at for group in groups.values()], keys)
    return {view.labels.settings(groups[values][0].at, keys): groups[values] for values in order}


def _varies(points: Iterable[Point], key: str) -> bool:
    return len({point.at[key] for point in points}) > 1


def _moves_with(points: list[Point], x: str, other: str) -> bool:
    pairs = {(point.at[x], point.at[other]) for point in points}
    follows = len(pairs) == len({pair[0] for pair in pairs}) and _varies(points, other)
    return other.startswith(f"{x}.") or (follows and other not in GROUPS)


def _settings_along(view: View, x: str) -> tuple[list[str], Groups]:
    """The keys that stay fixed while x moves, and the points at each setting of them."""
    if x.startswith("estimator"):
        return view.keys, grouped(view, view.points, view.keys)
    points = [point for point in view.points if point.at[x] is not None]
    fixed = [key for key in view.keys if key != x and not _moves_with(points, x, key)]
    return fixed, grouped(view, points, fixed)


def panels_along(view: View, x: str) -> tuple[list[str], Groups]:
    """The keys that stay fixed while x moves, and the points at each setting of them where it does move."""
    fixed, groups = _settings_along(view, x)
    if x == "estimator":
        return fixed, groups
    moving = {title: group for title, group in groups.items() if _varies(group, x)}
    # A key may follow x across the study, and yet stand still in every panel. Then it belongs in the titles.
    still = [key for key in view.keys if not any(_varies(group, key) for group in moving.values())]
    if moving and still != fixed:
        return still, grouped(view, chain(*moving.values()), still)
    return fixed, moving


def _curve_of(point: Point, x: str) -> str:
    """The estimator's label, less the key that is on the axis."""
    if not x.startswith("estimator.") or point.at[x] is None:
        return point.record.label
    changed, rest = changed_keys(point.record)
    others = ", ".join(f"{key.partition('.')[2]}={value}" for key, value in changed.items() if key != x)
    name = point.record.estimator["estimator"]
    return f"{name}({others}){rest}" if others else name + rest


def numeric_axes(view: View) -> list[str]:
    """The keys that make a good x without being asked for."""
    return [
        x
        for x in view.axes
        if view.is_numeric(x)
        and (x in view.keys or len({_curve_of(point, x) for point in view.points}) <= MOST_CURVES)
        and panels_along(view, x)[1]
    ]


def with_marks(name: str, points: Iterable[Point]) -> str:
    return f"{name} {''.join(dict.fromkeys(''.join(point.marks for point in points)))}".rstrip()


class PanelCurve(NamedTuple):
    rank: int  # Among all the curves of the plot.
    points: list[Point]
    style: Style
    aside: float  # How far it stands from a tick, on an axis of names.


@dataclass(frozen=True, eq=False)
class PanelPlan:
    """Keys that are neither x nor in `facet` give an estimator one curve for each of their values."""

    view: View
    x: str
    fixed: list[str]  # The keys that do not move with x.
    facet: list[str]
    panels: Groups
    offered: list[Point]  # What the plot would show without a limit on its panels.
    beside: Sequence[Point] = ()  # The points of other metrics that share the legend.

    @cached_property
    def points(self) -> list[Point]:
        return list(chain(*self.panels.values()))

    @cached_property
    def within(self) -> list[str]:
        """The keys that vary inside a panel, from curve to curve."""
        return [key for key in self.fixed if key not in self.facet and _varies(self.points, key)]

    @cached_property
    def variants(self) -> list[str]:
        return list(grouped(self.view, self.points, self.within))

    @cached_property
    def names(self) -> dict[str, str]:
        """What the legend calls each estimator's curve."""
        by_curve = defaultdict(list)
        for point in [*self.beside, *self.points]:
            by_curve[_curve_of(point, self.x)].append(point)
        records = {curve: points[0].record for curve, points in by_curve.items()}
        names = self.view.labels.methods(records, self.x if "." in self.x else "")
        return {curve: with_marks(name, by_curve[curve]) for curve, name in names.items()}

    @cached_property
    def curve_names(self) -> list[str]:
        """Of all the curves, by rank."""
        return [f"{name}, {variant}" if variant else name for name in self.names.values() for variant in self.variants]

    @cached_property
    def _styles(self) -> dict[str, Style]:
        return estimator_styles([*(record.label for record in self.view.results.records), *self.names])

    @cached_property
    def is_numeric(self) -> bool:
        """Whether x is drawn to scale. Boxes stand evenly spaced."""
        return self.view.is_numeric(self.x) and self.view.choices.kind != "box"

    @cached_property
    def _on_axis(self) -> list[Point]:
        """A rival that lacks the key is not."""
        return [point for point in self.points if point.at[self.x] is not None]

    @cached_property
    def _along(self) -> list[str]:
        """x, and the keys that move with it."""
        return [self.x, *(key for key in self.view.keys if key != self.x and key not in self.fixed)]

    @cached_property
    def _levels(self) -> dict[Setting, int]:
        return {level: i for i, level in enumerate(ordered([point.at for point in self._on_axis], self._along))}

    @cached_property
    def _dodging(self) -> list[str]:
        """The estimators that stand side by side at a tick."""
        return list(dict.fromkeys(_curve_of(point, self.x) for point in self._on_axis))

    @property
    def slot(self) -> float:
        """The room for each curve at a tick, on an axis of names."""
        spread = 0.8 if self.view.choices.kind == "box" else 0.6
        return spread / (len(self._dodging) * len(self.variants))

    @cached_property
    def _dashes_show(self) -> bool:
        """Dashes cannot tell apart points that no line joins."""
        keys = [*self.facet, *self.within]
        lengths = Counter((_curve_of(point, self.x), *(point.at[key] for key in keys)) for point in self._on_axis)
        return self.x == "estimator" or (self.is_numeric and min(lengths.values()) > 1)

    def curves(self, points: list[Point]) -> Iterator[PanelCurve]:
        """Those of one panel."""
        for variant, members in grouped(self.view, points, self.within).items():
            turn = self.variants.index(variant)
            for number, curve in enumerate(self.names):
                if mine := [point for point in members if _curve_of(point, self.x) == curve]:
                    rank = number * len(self.variants) + turn
                    mine.sort(key=lambda point: self.position(point) or 0)
                    yield PanelCurve(rank, mine, self._style(curve, rank, turn), self._aside(curve, turn))

    def _style(self, curve: str, rank: int, turn: int) -> Style:
        style = self._styles[curve] if self._dashes_show else refilled(self._styles[curve], turn)
        if self.variants[turn]:
            style = style | {"linestyle": DASHES[turn]}
        # The first estimator lies on top, and the legend follows that order.
        return style | {"label": self.curve_names[rank], "zorder": 2 + 1 / (3 + rank)}

    def _aside(self, curve: str, turn: int) -> float:
        if self.is_numeric or curve not in self._dodging:
            return 0.0
        turns = len(self.variants)
        return self.slot * (self._dodging.index(curve) * turns + turn + 0.5 - len(self._dodging) * turns / 2)

    def position(self, point: Point) -> Any:
        value = point.at[self.x]
        return value if self.is_numeric or value is None else self._levels[tuple(point.at[key] for key in self._along)]

    def ticks(self) -> list[str]:
        """Of an axis of names: each with the keys that come with it."""
        if self.is_numeric:
            return []
        labels, places = self.view.labels, (dict(zip(self._along, level)) for level in self._levels)
        parts = ((labels.value(self.x, at[self.x]), labels.settings(at, self._along[1:])) for at in places)
        return [", ".join(filter(None, texts)) for texts in parts]

    def _equal_to_x(self) -> list[str]:
        if not self.is_numeric:
            return [self.x]
        return [key for i, key in enumerate(self._along) if all(level[0] == level[i] for level in self._levels)]

    def axis_name(self) -> str:
        return " = ".join(map(self.view.labels.key, self._equal_to_x()))

    def notes(self) -> list[str]:
        """A file of the plot must say itself what moves with x, and whether it lacks some settings."""
        notes = self._notes_on_ties() if self.is_numeric else []
        shown, offered = (
            len({tuple(point.at[key] for key in self.view.keys) for point in points if point.at[self.x] is not None})
            for points in (self.points, self.offered)
        )
        if shown < offered:
            notes.append(f"Shown: {shown:,} of {offered:,} settings.")
        return notes + self.view.left_out

    def _notes_on_ties(self) -> list[str]:
        labels, equal, notes = self.view.labels, self._equal_to_x(), []
        for index, key in enumerate(self._along):
            values = [labels.value(key, level[index]) for level in self._levels if level[index] is not None]
            if key not in equal and len(set(values)) > 1:
                shown = values if len(values) <= 8 else [*values[:3], "…", values[-1]]
                notes.append(to_plain(f"{labels.key(key)} moves with {labels.key(self.x)}: {', '.join(shown)}."))
        return notes


def plan_panels(
    view: View, x: str, facet: list[str] | None, most_panels: int | None = None, beside: Sequence[Point] = ()
) -> PanelPlan:
    fixed, panels = panels_along(view, x)
    if not panels and beside:  # This metric may apply at one value of x alone, where the others have several.
        fixed, panels = _settings_along(view, x)
    if not panels:
        others = ", ".join([*view.axes, "estimator"])
        raise InputError(f"{x} does not vary while the other keys stay fixed; choose x from {others}")
    # Where keys move one at a time, the settings of the other keys are not missed.
    offered = list(chain(*panels.values())) if one_at_a_time([view]) else view.points
    if facet is not None:
        if x in facet or "estimator" in facet:
            raise InputError(f"facet takes swept keys other than x: {', '.join(fixed) or 'there are none'}")
        panels = grouped(view, chain(*panels.values()), facet)
    panels = dict(list(panels.items())[:most_panels])
    plan = PanelPlan(view, x, fixed, fixed if facet is None else facet, panels, offered, beside)
    if len(panels) > MOST_PANELS or len(plan.variants) > len(DASHES):
        raise InputError(
            f"this plot would have {len(panels)} panel(s) and {len(plan.variants)} curve(s) an estimator, "
            f"where the most are {MOST_PANELS} and {len(DASHES)}. Fix some of {', '.join(fixed)} with `where`, "
            "or choose the kind `nested`"
        )
    return plan
