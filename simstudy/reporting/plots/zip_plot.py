"""The zip plot of Morris, White and Crowther (2019): every interval for one coordinate, ranked by how far it misses."""

import numpy as np

from simstudy.reporting.plots import canvas as sheet
from simstudy.reporting.plots.curves import MOST_PANELS, with_marks
from simstudy.reporting.plots.style import BLACK, SKY, VERMILION
from simstudy.reporting.shown import Grid, Point, caveat_notes
from simstudy.results.performance import measures
from simstudy.results.statistics import NORMAL_975
from simstudy.results.text import plus_minus
from simstudy.validation import Array, InputError

_MOST_INTERVALS = 1000  # More would only overlap.


def _intervals(grid: Grid, coordinate: int) -> list[tuple[Point, tuple[Array, Array, Array]]]:
    points = (point for points in grid.settings.values() for point in points if coordinate in point.record.keep)
    kept = ((point, grid.results.kept(point.record, coordinate)) for point in points)
    return [(point, arrays) for point, arrays in kept if np.isfinite(sum(arrays)).any()]


def coordinates(grid: Grid) -> list[int]:
    """Those that can be drawn: the one chosen, or else all that are kept and have intervals."""
    kept = [grid.choices.coordinate] if grid.choices.coordinate else {at for p in grid.points for at in p.record.keep}
    return [at for at in sorted(kept) if _intervals(grid, at)]


def zip_plot(grid: Grid, coordinate: int, most_panels: int | None = None) -> sheet.Sheet:
    kept = _intervals(grid, coordinate)[:most_panels]
    if not kept:
        raise InputError("a zip plot needs a study run with keep=[1,2], and an estimator that returns a variance")
    if len(kept) > MOST_PANELS:
        raise InputError(
            f"a zip plot has at most {MOST_PANELS} panels, not {len(kept)}; narrow it with where or estimators"
        )
    titles = [
        ", ".join(filter(None, [with_marks(grid.methods[p.record.label], [p]), grid.labels.settings(p.at, grid.keys)]))
        for p, _ in kept
    ]
    methods = len({point.record.label for point, _ in kept})
    columns = methods if 2 <= methods <= 4 else min(len(kept), 3)
    # Errors are compared across estimators, but their scale may change with the setting.
    figure, panels = sheet.panels(titles, columns, 2.1, sharey=True, sharex="row" if columns == methods else False)
    for index, (axes, (_, arrays)) in enumerate(zip(panels, kept)):
        estimate, sd, theta = (array[np.isfinite(sum(arrays))] for array in arrays)
        error = estimate - theta
        with np.errstate(divide="ignore", invalid="ignore"):
            ranked = np.argsort(np.where(error == 0, 0, np.abs(error) / sd), kind="stable")
        ranks = np.unique(np.linspace(0, len(ranked) - 1, _MOST_INTERVALS).round().astype(int))
        centre, half = error[ranked[ranks]], NORMAL_975 * sd[ranked[ranks]]
        centiles, covers = 100 * (ranks + 0.5) / len(ranked), np.abs(centre) <= half
        for chosen, colour, name in ((covers, SKY, "Covers"), (~covers, VERMILION, "Misses")):
            ends = centre[chosen] - half[chosen], centre[chosen] + half[chosen]
            # The caps keep an interval of length 0 in sight.
            axes.hlines(centiles[chosen], *ends, color=colour, lw=0.5, capstyle="projecting", rasterized=True)
            axes.plot([], [], color=colour, lw=3, label=name)
        axes.axvline(0, color=BLACK, lw=0.6)
        axes.axhline(95, color=BLACK, lw=0.6, ls="--", label="Nominal 95%")
        coverage, se = measures(estimate, sd, theta)["coverage"]
        assert coverage is not None
        axes.axhspan(100 * (coverage - 2 * (se or 0)), 100 * (coverage + 2 * (se or 0)), color=BLACK, alpha=0.15, lw=0)
        axes.set_title(f"{axes.get_title('left')}\ncoverage {plus_minus(coverage, se)}", fontsize=9, y=1)
        axes.set(ylim=(0, 101), yticks=[0, 25, 50, 75, 95], ylabel="Centile of $|z|$" * (index % columns == 0))
        if index + columns >= len(kept):
            axes.set_xlabel(f"95% interval $-\\ \\theta_{{{coordinate}}}$")
    return sheet.finish(figure, caveat_notes(point for point, _ in kept), "Coverage ±2 standard errors")
