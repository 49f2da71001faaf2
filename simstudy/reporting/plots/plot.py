"""The one plot that a set of choices describes."""

from simstudy.reporting.plots.canvas import Sheet
from simstudy.reporting.plots.curves import MOST_PANELS, Curves, numeric_axes, panels_along
from simstudy.reporting.plots.nested import nested_loop
from simstudy.reporting.plots.style import journal_style
from simstudy.reporting.plots.zip_plot import coordinates, zip_plot
from simstudy.reporting.shown import Grid


def _default_x(grid: Grid) -> str:
    """The numeric key with the most values. Without one, the estimators go down the side."""
    keys = [key for key in numeric_axes(grid) if key not in (grid.choices.facet or []) and key != "seed"]
    return max(keys, key=lambda key: len({point.at[key] for point in grid.points}), default="estimator")


def plot(grid: Grid) -> Sheet:
    choices = grid.choices
    with journal_style():
        if choices.kind == "zip":
            return zip_plot(grid, next(iter(coordinates(grid)), 0))
        x = choices.x or _default_x(grid)
        unguided = not (choices.kind or choices.x or choices.facet is not None)
        if choices.kind == "nested" or (unguided and len(panels_along(grid, x)[1]) > MOST_PANELS // 2):
            return nested_loop(grid, choices.facet or [])
        return Curves(grid, x, choices.facet).draw()
