"""The zip plot of Morris, White and Crowther (2019): every interval for one coordinate, ranked by how far it misses."""

import numpy as np
from matplotlib.axes import Axes

from simstudy.reporting.plots import canvas
from simstudy.reporting.plots.panels import MOST_PANELS, with_marks
from simstudy.reporting.plots.style import BLACK, SKY, VERMILION
from simstudy.reporting.points import Point, caveat_notes
from simstudy.reporting.views import View
from simstudy.results.performance import Kept, measures
from simstudy.results.text import plus_minus
from simstudy.validation import Array, InputError

_MOST_INTERVALS = 1000  # More would only overlap.


def _intervals(view: View, coordinate: int) -> list[tuple[Point, Kept]]:
    points = (point for points in view.settings.values() for point in points if coordinate in point.record.keep)
    found = ((point, view.results.kept(point.record, coordinate).with_intervals()) for point in points)
    return [(point, kept) for point, kept in found if len(kept.estimate)]


def coordinates(view: View) -> list[int]:
    """Those that can be drawn: the one chosen, or else all that are kept and have intervals."""
    kept = {coordinate for point in view.points for coordinate in point.record.keep}
    wanted = [view.choices.coordinate] if view.choices.coordinate else sorted(kept)
    return [coordinate for coordinate in wanted if _intervals(view, coordinate)]


def zip_plot(view: View, coordinate: int, most_panels: int | None = None) -> canvas.JournalFigure:
    shown = _intervals(view, coordinate)[:most_panels]
    if not shown:
        raise InputError("a zip plot needs a study run with keep=[1,2], and an estimator that gives an interval")
    if len(shown) > MOST_PANELS:
        raise InputError(
            f"a zip plot has at most {MOST_PANELS} panels, not {len(shown)}; narrow it with where or estimators"
        )
    points = [point for point, _ in shown]
    methods = len({point.record.label for point in points})
    columns = methods if 2 <= methods <= 4 else min(len(shown), 3)
    # Errors are compared across estimators, but their scale may change with the setting.
    sharing = {"sharey": True, "sharex": "row" if columns == methods else False}
    figure, panels = canvas.panels([_title(view, point) for point in points], columns, 2.1, 1.2, **sharing)
    for index, (axes, (point, kept)) in enumerate(zip(panels, shown)):
        _draw_intervals(axes, kept)
        _draw_coverage(axes, kept, point.record.level)
        if index % columns == 0:
            axes.set_ylabel("Centile of $|z|$")
        if index + columns >= len(shown):
            axes.set_xlabel(f"{100 * point.record.level:g}% interval $-\\ \\theta_{{{coordinate}}}$")
    return canvas.finish(figure, caveat_notes(points), "Coverage ±2 standard errors")


def _title(view: View, point: Point) -> str:
    name, setting = with_marks(view.methods[point.record.label], [point]), view.labels.settings(point.at, view.keys)
    return f"{name}, {setting}" if setting else name


def _by_distance(kept: Kept) -> Array:
    """The replicates in order of how far θ lies from the middle of the interval, in half-lengths. Misses come last."""
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = np.abs(kept.lower + kept.upper - 2 * kept.theta) / (kept.upper - kept.lower)
    return np.lexsort((np.nan_to_num(distance), ~kept.covers))


def _draw_intervals(axes: Axes, kept: Kept) -> None:
    count = len(kept.theta)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_INTERVALS).round().astype(int))
    drawn, centiles = _by_distance(kept)[ranks], 100 * (ranks + 0.5) / count
    lower, upper, covers = (kept.lower - kept.theta)[drawn], (kept.upper - kept.theta)[drawn], kept.covers[drawn]
    # A one-sided interval runs to the edge of the panel.
    finite = np.r_[0, lower[np.isfinite(lower)], upper[np.isfinite(upper)]]
    lower, upper = np.clip([lower, upper], finite.min(), finite.max())
    for chosen, colour, name in ((covers, SKY, "Covers"), (~covers, VERMILION, "Misses")):
        # The caps keep an interval of length 0 in sight.
        ends = lower[chosen], upper[chosen]
        axes.hlines(centiles[chosen], *ends, color=colour, lw=0.5, capstyle="projecting", rasterized=True)
        axes.plot([], [], color=colour, lw=3, label=name)
    axes.axvline(0, color=BLACK, lw=0.6)


def _draw_coverage(axes: Axes, kept: Kept, level: float) -> None:
    axes.axhline(100 * level, color=BLACK, lw=0.6, ls="--", label=f"Nominal {100 * level:g}%")
    coverage, se = measures(kept)["coverage"]
    assert coverage is not None
    axes.axhspan(100 * (coverage - 2 * (se or 0)), 100 * (coverage + 2 * (se or 0)), color=BLACK, alpha=0.15, lw=0)
    axes.set_title(f"{axes.get_title('left')}\ncoverage {plus_minus(coverage, se)}", fontsize=9, y=1)
    ticks = [tick for tick in (0, 25, 50, 75, 100) if abs(tick - 100 * level) > 12]
    axes.set(ylim=(0, 101), yticks=sorted([*ticks, round(100 * level, 6)]))
