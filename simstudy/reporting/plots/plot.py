"""The one plot that a set of choices describes."""

from collections.abc import Sequence

from simstudy.reporting.plots.canvas import JournalFigure
from simstudy.reporting.plots.nested import nested_loop
from simstudy.reporting.plots.panel_plot import panel_plot
from simstudy.reporting.plots.panels import MOST_PANELS, numeric_axes, panels_along
from simstudy.reporting.plots.style import journal_style
from simstudy.reporting.plots.zip_plot import coordinates, zip_plot
from simstudy.reporting.views import View
from simstudy.validation import InputError

_MOST_PANELS_OF_NAMED_BOXES = 6


def default_x(view: View) -> str:
    """The numeric key with the most values. Without one, the estimators go down the side.

    So do boxes, while the panels are few. Otherwise any key will do for them.
    """
    if view.choices.kind != "box":
        keys = numeric_axes(view)
    elif len(view.settings) > _MOST_PANELS_OF_NAMED_BOXES:
        keys = [key for key in view.keys if panels_along(view, key)[1]]
    else:
        keys = []
    keys = [key for key in keys if key not in (view.choices.facet or []) and key != "seed"]
    return max(keys, key=lambda key: len({point.at[key] for point in view.points}), default="estimator")


def _is_better_nested(view: View, x: str) -> bool:
    """Whether the panels would be many, and the user did not ask for them."""
    is_asked_for = view.choices.kind or view.choices.x or view.choices.facet is not None
    return not is_asked_for and len(panels_along(view, x)[1]) > MOST_PANELS // 2


def plot(views: Sequence[View]) -> JournalFigure:
    """A metric that applies nowhere has no panel."""
    views = [view for view in views if view.points]
    first, choices = views[0], views[0].choices
    if len(views) > 1 and choices.kind in ("nested", "zip"):
        raise InputError(f"a {choices.kind} plot shows one metric; choose one of {', '.join(choices.metric)}")
    with journal_style():
        if choices.kind == "zip":
            return zip_plot(first, next(iter(coordinates(first)), 0))
        x = choices.x or default_x(first)
        if choices.kind == "nested" or (len(views) == 1 and _is_better_nested(first, x)):
            return nested_loop(first, choices.facet or [])
        return panel_plot(views, x, choices.facet)
