"""The figure that a study's plots are drawn on: its panels, scales, legend and notes."""

import io
import math
import re
import string
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter, NullLocator

from simstudy.reporting.markup import to_figure, to_plain
from simstudy.reporting.plots.style import FONTS, GREY, TEXT_WIDTH, journal_style
from simstudy.reporting.tables.page_fit import ems, wrap

_LOG_BEYOND = 15


class JournalFigure(Figure):
    """Matplotlib reads fonts and tick styles when it draws, so this figure brings its own at that moment."""

    def draw(self, renderer: Any) -> None:
        with journal_style():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with journal_style():
            super().savefig(*args, **options)

    def settle(self) -> None:
        """Lay out once. With any layout engine, each `savefig` would draw twice."""
        FigureCanvasAgg(self)  # The PNG then reuses the sizes of the texts.
        self.set_dpi(rcParams["savefig.dpi"])
        if engine := self.get_layout_engine():
            engine.execute(self)
        with rc_context({"figure.constrained_layout.use": False}):
            self.set_layout_engine(None)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A notebook shows it without pyplot."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue(), {"width": round(100 * self.get_figwidth())}


@cache
def _printable(character: str) -> str:
    fonts = (get_font(findfont(FontProperties(family=[name]))) for name in FONTS)
    return character if any(font.get_char_index(ord(character)) for font in fonts) else f"[U+{ord(character):04X}]"


def printable(text: str) -> str:
    """A character that the fonts lack is printed as its code point, as under pdfLaTeX."""
    return re.sub(r"[^\0-\x7f]", lambda match: _printable(match[0]), text)


def fitted(label: str, inches: float, size: float = 9) -> str:
    """A label for Matplotlib, in lines of at most this width. Its font is narrower than TeX's."""
    return printable("\n".join(map(to_figure, wrap(label, 1.1 * 72 * inches / size))))


def side_by_side(names: Sequence[str], inches: float) -> tuple[list[str], int, float]:
    """Tick labels for an axis this long: their texts, their rotation, and the inches they need beyond one line."""
    slot = inches / max(len(names), 1)
    if all(ems(word) <= 1.25 * 8 * slot for name in names for word in name.split()):
        ticks = [fitted(name, slot) for name in names]
        return ticks, 0, 0.15 * max((tick.count("\n") for tick in ticks), default=0)
    longest = max(map(ems, names)) / 8
    depth = max(min(longest, 1.2), min(longest / max(1, int(slot / 0.16)), 3))
    return [fitted(name, depth) for name in names], 90, depth


def panels(
    titles: Sequence[str], columns: int, height: float, margin: float = 1.2, **sharing: Any
) -> tuple[JournalFigure, list[Axes]]:
    """`height` is each panel's, and `margin` the width that labels take from them all, in inches."""
    lines = math.ceil(len(titles) / columns)
    letters = [f"({letter}) " for letter in string.ascii_lowercase] if len(titles) > 1 else [""]
    titles = [fitted(letter + title, (TEXT_WIDTH - margin) / columns) for letter, title in zip(letters, titles)]
    figure = JournalFigure((TEXT_WIDTH, lines * (height + 0.16 * max(title.count("\n") for title in titles)) + 0.3))
    grid = figure.subplots(lines, columns, squeeze=False, **sharing).ravel()
    for axes, title in zip(grid, titles):
        axes.set_title(title, fontsize=9, y=1)
        axes.xaxis.set_tick_params(labelbottom=True)
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure, list(grid[: len(titles)])


def is_wide(values: Iterable[float]) -> bool:
    """Whether they call for a logarithmic axis."""
    values = list(values)
    return bool(values) and min(values) > 0 and max(values) >= _LOG_BEYOND * min(values)


def can_share(groups: Sequence[Sequence[float]]) -> bool:
    """Whether panels with these values can share an axis, without flattening what the typical one shows."""
    log = is_wide(value for group in groups for value in group)
    ends = np.array([(min(group), max(group)) for group in groups if group] or [(0, 0)], dtype=float)
    ends = np.log(ends) if log else ends
    return bool(np.median(np.ptp(ends, axis=1)) >= 0.08 * np.ptp(ends))


def _tick(value: float, as_power: bool = False) -> str:
    if value == 0 or (1e-3 <= abs(value) < 1e5 and not as_power):
        return f"{value:g}".replace("-", "−")
    first, power = f"{value:.2e}".split("e")
    factor = "" if float(first) == 1 else f"{float(first):g}{{\\times}}"
    return f"${factor}10^{{{int(power)}}}$"


def scale(axis: Axis, values: Sequence[float], at_values: bool = False) -> None:
    """A linear or logarithmic axis. With `at_values`, a few values that lie apart are themselves the ticks."""
    distinct = np.unique(np.array(values, dtype=float))
    is_log = is_wide(values) or (at_values and _are_more_even_on_a_log_axis(distinct))
    if is_log:
        _make_logarithmic(axis, distinct[0], distinct[-1])
    elif at_values:
        axis.set_major_locator(MaxNLocator(5, integer=bool((distinct % 1 == 0).all()), steps=[1, 2, 5, 10]))
    gaps = np.diff(np.log(distinct) if is_log else distinct)
    if at_values and len(distinct) <= 7 and all(gaps >= 0.13 * gaps.sum()) and max(map(len, map(_tick, distinct))) < 10:
        axis.set_major_locator(FixedLocator(list(distinct)))


def _are_more_even_on_a_log_axis(rising: np.ndarray) -> bool:
    if len(rising) <= 2 or rising[0] <= 0 or rising[-1] < 4 * rising[0]:
        return False
    linear, logarithmic = (gaps.max() / gaps.sum() for gaps in (np.diff(rising), np.diff(np.log(rising))))
    return bool(logarithmic < linear)


def _make_logarithmic(axis: Axis, least: float, most: float) -> None:
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    is_short = most < 150 * least  # It may hold a single power of ten.
    axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12) if is_short else LogLocator(subs=(1,), numticks=7))
    as_power = not is_short and (least < 2e-4 or most > 5e4)
    axis.set_major_formatter(lambda value, _: _tick(value, as_power))
    axis.set_minor_formatter(NullFormatter())
    axis.set_minor_locator(NullLocator())


def finish(figure: JournalFigure, notes: Iterable[str], band: str | None = "±2 standard errors") -> JournalFigure:
    """The legend and the notes go below the panels, which keep their size."""
    handles = _legend_handles(figure, band)
    names, lines = [fitted(name, TEXT_WIDTH - 1) for name in handles], _legend_lines(list(handles))
    note = "\n".join(line for text in notes for line in textwrap.wrap(printable(to_plain(text)), 135))
    below = 0.135 * len(note.splitlines()) + 0.17 + 0.19 * (lines + sum(name.count("\n") for name in names))
    height = figure.get_figheight() + below
    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, below / height, 1, 1 - below / height))
    if handles:
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, below / height), "borderaxespad": 0}
        place |= {"ncols": math.ceil(len(names) / lines), "handlelength": 2.8, "columnspacing": 1.2}
        # Matplotlib would leave out a name that starts with an underscore.
        figure.legend(handles.values(), [f" {name}" if name.startswith("_") else name for name in names], **place)
    if note:
        figure.text(0.01, 0.03 / height, note, fontsize=8, va="bottom", parse_math=False)
    return figure


def _legend_handles(figure: JournalFigure, band: str | None) -> dict[str, Any]:
    drawn = sorted((line for axes in figure.axes for line in axes.lines), key=lambda line: -line.get_zorder())
    handles: dict[str, Any] = {str(line.get_label()): line for line in drawn}
    handles = {name: line for name, line in handles.items() if not re.fullmatch(r"_child\d+|None|", name)}
    if band:
        handles[band] = Patch(color=GREY, alpha=0.3, lw=0)
    return handles


def _legend_lines(names: list[str]) -> int:
    """The fewest in which its columns fit the page."""
    widths = [9 / 72 * (0.93 * ems(name) + 4.8) for name in names]

    def fits(lines: int) -> bool:
        return sum(max(widths[start : start + lines]) for start in range(0, len(widths), lines)) <= TEXT_WIDTH

    return next(filter(fits, range(1, len(widths))), len(widths))
