"""A study's report: report.html, and each of its tables and plots as a file for a paper."""

import base64
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.outputs import publish
from simstudy.reporting.choices import Choices, Statistic, choose
from simstudy.reporting.methods import methods_files
from simstudy.reporting.pages import page
from simstudy.reporting.plots.bounds import chosen_bounds
from simstudy.reporting.plots.boxes import has_boxes
from simstudy.reporting.plots.canvas import JournalFigure
from simstudy.reporting.plots.nested import nested_loop
from simstudy.reporting.plots.panel_plot import panel_plot
from simstudy.reporting.plots.panels import MOST_CURVES, MOST_PANELS, numeric_axes, panels_along
from simstudy.reporting.plots.plot import default_x, plot
from simstudy.reporting.plots.style import journal_style, rendered
from simstudy.reporting.plots.zip_plot import coordinates, zip_plot
from simstudy.reporting.points import caveat_notes
from simstudy.reporting.tables.table import StudyTable
from simstudy.reporting.views import View, chosen_views, make_views
from simstudy.reporting.winners import judged, verdicts
from simstudy.results.alerts import warning_sentences
from simstudy.results.migration import migrate
from simstudy.results.results import Results
from simstudy.results.text import cell_text, plus_minus, shared_decimals

_FEW_PANELS = 6
_MOST_ZIPS = 3
_MOST_ENTRIES = 12_000
_MOST_ROWS = 500
_PERFORMANCE = {
    "bias": "Bias",
    "empirical_se": "Empirical SE",
    "model_se": "Model SE",
    "mse": "MSE",
    "coverage": "Coverage",
    "interval_length": "Interval length",
}

Plot = tuple[str, JournalFigure, str]  # The end of its files' names, the figure and its caption.


def write_report(results: Results, out: Path, **given: Any) -> Path:
    choices = choose(results.request, **given)
    (leading, *further), files = _sections(results, choices), _ReportFiles()
    lead = _lead(leading)
    with journal_style():
        sections = [files.section(views, is_leading=views is leading) for views in (leading, *further)]
        zips = [] if choices.kind == "zip" else [files.zip_image(lead, at) for at in coordinates(lead)[:_MOST_ZIPS]]
    files.content["report.html"] = _page(lead, sections, zips)
    files.content["report.json"] = _as_json(given)
    files.content |= methods_files(results, choices)
    migrate(out)
    source = [(record.series, record.replicates, record.columns) for record in results.records], choices
    publish(out, "report", files.content, repr(source))
    return out / "report.html"


def text_files(results: Results, **given: Any) -> dict[str, bytes]:
    """The tables and the methods paragraph that `write_report` writes, and its page without the plots."""
    choices = choose(results.request, **given)
    (leading, *further), files = _sections(results, choices), _ReportFiles()
    sections = [files.table_section(views, is_leading=views is leading) for views in (leading, *further)]
    return files.content | {"report.html": _page(_lead(leading), sections, [])} | methods_files(results, choices)


def _as_json(given: Mapping[str, Any]) -> bytes:
    """The caller's choices, from which the report can be made again."""
    made = {name: value for name, value in given.items() if value is not None}
    return json.dumps(made, indent=1, default=_plain).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection):
        return list(value)
    return value.item() if isinstance(value, np.generic) else str(value)


def _sections(results: Results, choices: Choices) -> list[list[View]]:
    """The views of each table, the leading one first."""
    leading = chosen_views(results, choices)
    return [leading, *([view] for view in _further_views(_lead(leading), choices) if view.points)]


def _lead(views: Sequence[View]) -> View:
    return next(view for view in views if view.points)


def _further_views(lead: View, choices: Choices) -> Iterator[View]:
    """The leading metric with or without a baseline, whichever it was not, and then every metric not yet shown."""
    results = lead.results
    choices = replace(choices, kind=None if choices.kind == "zip" else choices.kind)
    if lead.statistic.baseline:
        yield from make_views(results, choices, [lead.statistic._replace(baseline=None)])
    elif len(lead.methods) > 1:
        (ratios,) = make_views(results, choices, [lead.statistic._replace(baseline=lead.points[0].record.label)])
        if any(point.value is not None for point in ratios.points):
            yield ratios
    for metric in ("risk", *results.metrics):
        if metric not in choices.metric:
            yield from make_views(results, choices, [Statistic(metric)])


def _stem(view: View) -> str:
    """The start of its files' names."""
    statistic = view.statistic
    parts = [statistic.metric]
    if statistic.summary != "mean":
        parts.append(statistic.summary)
    if statistic.baseline:
        parts.append("ratio")
    return "_".join(parts)


class _ReportFiles:
    """The files made so far. Its methods add some, and return what the page shows of them."""

    def __init__(self) -> None:
        self.content: dict[str, bytes] = {}
        self._uses: Counter[str] = Counter()

    def _unique(self, name: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]", "_", name)[:100]
        self._uses[name.lower()] += 1
        uses = self._uses[name.lower()]
        return name if uses == 1 else f"{name}_{uses}"

    def _image(self, name: str, figure: JournalFigure, caption: str) -> dict[str, str]:
        name = self._unique(name)
        figure.settle()
        self.content.update(rendered(figure, f"{name}.png", f"{name}.pdf"))
        png = base64.b64encode(self.content[f"{name}.png"]).decode()
        return {"png": png, "file": f"{name}.pdf", "caption": caption}

    def zip_image(self, view: View, coordinate: int) -> dict[str, str]:
        caption = f"Intervals for coordinate {coordinate}, in at most {2 * _FEW_PANELS} panels."
        return self._image(f"zip_{coordinate}", zip_plot(view, coordinate, 2 * _FEW_PANELS), caption)

    def table(self, views: Sequence[View], is_leading: bool) -> tuple[str, StudyTable | None]:
        """Its name, and the table unless it would be too large."""
        name = self._unique("table" if is_leading else f"table_{_stem(views[0])}")
        if sum(len(view.points) for view in views) > _MOST_ENTRIES:
            return name, None
        table = StudyTable(views)
        self.content[f"{name}.tex"] = table.to_latex().encode()
        self.content[f"{name}.md"] = table.to_markdown().encode()
        return name, table

    def table_section(self, views: Sequence[View], is_leading: bool) -> dict[str, Any]:
        name, table = self.table(views, is_leading)
        title = ", ".join(view.title for view in views)
        return {"title": title, "table": table, "file": f"{name}.tex", "plots": []}

    def section(self, views: Sequence[View], is_leading: bool) -> dict[str, Any]:
        """One table of these views, and the plots of each."""
        section = self.table_section(views, is_leading)
        drawn = [view for view in views if any(point.value is not None for point in view.points)]
        if views[0].choices.kind == "zip":  # It is the same for every metric.
            drawn = drawn[:1]
        images = [
            self._image(f"{_stem(view)}_{end}", figure, caption)
            for view in drawn
            for end, figure, caption in _plots(view, is_leading and view is views[0])
        ]
        return section | {"plots": images}


def _plots(view: View, is_leading: bool) -> list[Plot]:
    """The plot that the user chose, or else one along each key."""
    choices = view.choices
    if choices.kind == "zip":
        return [("zip", plot([view]), "Zip plot.")]
    if choices.kind == "nested":
        return [("nested", plot([view]), f"{view.title}.")] if view.keys or is_leading else []
    x = choices.x
    if x and not (is_leading or panels_along(view, x)[1]):  # Another metric may not vary along it.
        x = "estimator"
    if choices.kind == "box":
        if not has_boxes(view):  # The section without the baseline has them.
            return []
        _, figure, caption = _along(view, x or default_x(view), MOST_PANELS)
        return [("box", figure, caption)]
    return [_along(view, x, MOST_PANELS)] if x else _along_each_key(view, is_leading)


def _along_each_key(view: View, is_leading: bool) -> list[Plot]:
    """A large factorial study gets a nested-loop plot, and for the leading metric a few panels along each key."""
    has_few_methods = len(view.methods) <= MOST_CURVES
    # A key whose values are names makes panels, if there is a numeric one to go along.
    keys = numeric_axes(view) or (view.keys if has_few_methods else [])
    counts = {x: count for x in keys if (count := len(panels_along(view, x)[1]))}
    counts = counts or {"estimator": len(view.settings)}
    if max(counts.values()) <= 2 * _FEW_PANELS or len(view.keys) == 1 or not has_few_methods:
        return [_along(view, x, MOST_PANELS) for x in counts]
    plots = [("nested", nested_loop(view, []), f"{view.title} in every setting. The steps below it show each key.")]
    if is_leading:
        plots += [_along(view, x, _FEW_PANELS) for x in counts]
    return plots


def _along(view: View, x: str, most_panels: int) -> Plot:
    facet = None if view.choices.facet is None else [key for key in view.choices.facet if key != x]
    if view.choices.kind == "box":
        caption = "Box plots over the replicates."
    elif x == "estimator":
        caption = f"{view.title}."
    else:
        caption = f"{view.title} against {view.labels.key(x)}."
    if not facet and (count := len(panels_along(view, x)[1])) > most_panels:
        caption += f" These are the first {most_panels} of {count} panels; choose others with --where."
    return f"vs_{x}", panel_plot([view], x, facet, None if facet else most_panels), caption


def _performance(view: View) -> list[dict[str, str]]:
    results, shown = view.results, {id(point.record): point for point in view.points}
    records = (record for record in results.records for _ in record.keep)
    rows = [(shown[id(record)], row) for record, row in zip(records, results.performance_rows) if id(record) in shown]
    decimals = {name: shared_decimals((row[name], row[f"{name}_se"]) for _, row in rows) for name in _PERFORMANCE}
    lines = []
    for point, row in rows:
        line = {"Setting": view.labels.settings(point.at, view.keys)} if view.keys else {}
        line |= {"Method": f"{view.methods[point.record.label]} {point.marks}", "Coordinate": str(row["coordinate"])}
        for name, title in _PERFORMANCE.items():
            line[title] = plus_minus(row[name], row[f"{name}_se"], decimals[name])
        lines.append(line | {"Caveat": "" if row["se_usable"] else "± not usable"})
    return lines


def _fixed_keys(view: View) -> list[str]:
    keys = [key for key in view.results.cell_keys if key not in view.keys]
    places = (point.at for point in view.points)
    return list(dict.fromkeys(f"{key}={cell_text(at[key])}" for at in places for key in keys if at[key] is not None))


def _page(lead: View, sections: list[dict[str, Any]], zips: list[dict[str, str]]) -> bytes:
    results, request = lead.results, lead.results.request
    return page(
        "report.html",
        title="Simulation study" if request.name == "default" else f"Simulation study: {request.name}",
        verdicts=verdicts(lead),
        judged=judged(lead),
        caveats=caveat_notes(lead.points, advice=True),
        unfinished=results.unfinished,
        imprecise=sum(not results.precision_met(record) for record in results.records if record.precision),
        sections=sections,
        performance=_performance(lead),
        zips=zips,
        has_bounds=bool(chosen_bounds(replace(lead, statistic=Statistic()))),
        fixed=_fixed_keys(lead),
        methods=lead.methods,
        failures=[{key: cell_text(value) for key, value in row.items()} for row in results.failure_rows],
        warnings=warning_sentences(results),
        skipped=request.skipped,
        provenance=request.provenance,
        most_rows=_MOST_ROWS,
        most_entries=_MOST_ENTRIES,
    )
