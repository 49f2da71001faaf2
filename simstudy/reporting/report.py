"""A study's report: report.html, and each of its tables and plots as a file for a paper."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.outputs import publish
from simstudy.reporting.choices import Choices, choose
from simstudy.reporting.pages import page
from simstudy.reporting.plots.canvas import Sheet
from simstudy.reporting.plots.curves import MOST_CURVES, MOST_PANELS, Curves, numeric_axes, panels_along
from simstudy.reporting.plots.nested import nested_loop
from simstudy.reporting.plots.plot import plot
from simstudy.reporting.plots.style import journal_style, rendered
from simstudy.reporting.plots.zip_plot import coordinates, zip_plot
from simstudy.reporting.shown import Grid, caveat_notes
from simstudy.reporting.tables.table import Table
from simstudy.reporting.winners import answer, judged
from simstudy.results.migration import migrate
from simstudy.results.results import Results
from simstudy.results.text import cell_text, plus_minus

_FEW_PANELS = 6
_MOST_ZIPS = 3
_MOST_ENTRIES = 12_000
_MOST_ROWS = 500

Plot = tuple[str, Sheet, str]  # The end of its files' names, the figure and its caption.


def _plots(grid: Grid, leading: bool) -> Iterator[Plot]:
    """The plot that the user chose, or else one along each key. A large factorial study gets a nested-loop plot."""
    choices = grid.choices
    if choices.kind in ("nested", "zip"):
        yield choices.kind, plot(grid), f"{grid.title}." if choices.kind == "nested" else "Zip plot."
        return
    # A key whose values are names makes panels, if there is a numeric one to go along.
    axes = [choices.x] if choices.x else numeric_axes(grid) or grid.keys * (len(grid.methods) <= MOST_CURVES)
    counts = {x: count for x in axes if (count := len(panels_along(grid, x)[1])) or (choices.x and leading)}
    counts = counts or {"estimator": len(grid.settings)}
    crowded = max(counts.values()) > 2 * _FEW_PANELS and len(grid.keys) > 1 and len(grid.methods) <= MOST_CURVES
    if crowded and not choices.x:
        yield "nested", nested_loop(grid, []), f"{grid.title} in every setting. The steps below it show each key."
    for x, count in counts.items():
        if choices.x or leading or not crowded:
            facet = None if choices.facet is None else [key for key in choices.facet if key != x]
            most = None if facet else _FEW_PANELS if crowded and not choices.x else MOST_PANELS
            caption = f"{grid.title} against {grid.labels.key(x)}." if x != "estimator" else f"{grid.title}."
            caption += f" These are the first {most} of {count} panels; choose others with --where." * (
                most is not None and count > most
            )
            yield f"vs_{x}", Curves(grid, x, facet, most).draw(), caption


def _grids(results: Results, choices: Choices) -> Iterator[Grid]:
    """The chosen metric, its ratio to a baseline, and then every other metric."""
    first = Grid(results, choices).require_points()
    yield first
    others = replace(choices, baseline=None, kind=None if choices.kind == "zip" else choices.kind)
    if choices.baseline:
        yield Grid(results, others)
    elif len(first.methods) > 1:
        ratios = Grid(results, replace(others, baseline=next(iter(first.methods))))
        yield from [ratios] * any(point.value is not None for point in ratios.points)
    for metric in ("risk", *results.metrics):
        if metric != choices.metric:
            yield Grid(results, replace(others, metric=metric, best=None))


def _performance(grid: Grid) -> list[dict[str, str]]:
    results, rows = grid.results, []
    measures = {
        "bias": "Bias",
        "empirical_se": "Empirical SE",
        "model_se": "Model SE",
        "mse": "MSE",
        "coverage": "Coverage",
    }
    shown = {id(point.record): point for point in grid.points}
    records = (record for record in results.records for _ in record.keep)
    for record, row in zip(records, results.performance_rows):
        if point := shown.get(id(record)):
            line = {"Setting": grid.labels.settings(point.at, grid.keys)} if grid.keys else {}
            line |= {"Method": f"{grid.methods[record.label]} {point.marks}", "Coordinate": str(row["coordinate"])}
            line |= {title: plus_minus(row[name], row[f"{name}_se"]) for name, title in measures.items()}
            rows.append(line | {"Caveat": "" if row["se_usable"] else "± not usable"})
    return rows


def write_report(results: Results, out: Path, **given: Any) -> Path:
    choices = choose(results.request, **given)
    files: dict[str, bytes] = {}
    uses: dict[str, int] = defaultdict(int)

    def unique(name: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]", "_", name)[:100]
        uses[name.lower()] += 1
        return name + f"_{uses[name.lower()]}" * (uses[name.lower()] > 1)

    def image(name: str, figure: Sheet, caption: str) -> dict[str, str]:
        name = unique(name)
        figure.settle()
        files.update(rendered(figure, f"{name}.png", f"{name}.pdf"))
        return {"png": base64.b64encode(files[f"{name}.png"]).decode(), "file": f"{name}.pdf", "caption": caption}

    sections: list[dict[str, Any]] = []
    grids = [grid for grid in _grids(results, choices) if grid.points]
    with journal_style():
        for grid in grids:
            stem, leading, table = grid.metric + "_ratio" * bool(grid.baseline), grid is grids[0], None
            name = unique("table" if leading else f"table_{stem}")
            if len(grid.points) <= _MOST_ENTRIES:
                table = Table(grid)
                files[f"{name}.tex"] = table.to_latex().encode()
                files[f"{name}.md"] = table.to_markdown().encode()
            drawn = _plots(grid, leading) if any(point.value is not None for point in grid.points) else iter(())
            plots = [image(f"{stem}_{end}", figure, caption) for end, figure, caption in drawn]
            sections.append({"title": grid.title, "table": table, "file": f"{name}.tex", "plots": plots})
        lead = grids[0]
        kept = [] if choices.kind == "zip" else coordinates(lead)[:_MOST_ZIPS]
        caption = f"Intervals for coordinate {{}}, in at most {2 * _FEW_PANELS} panels."
        zips = [image(f"zip_{at}", zip_plot(lead, at, 2 * _FEW_PANELS), caption.format(at)) for at in kept]
    shown = [point.at for point in lead.points]
    files["report.html"] = page(
        "report.html",
        title="Simulation study" + f": {results.request.name}" * (results.request.name != "default"),
        answer=answer(lead),
        judged=judged(lead),
        caveats=caveat_notes(lead.points, advice=True),
        unfinished=results.unfinished,
        imprecise=sum(not results.precision_met(record) for record in results.records if record.precision),
        sections=sections,
        performance=_performance(lead),
        zips=zips,
        fixed=dict.fromkeys(
            f"{key}={cell_text(at[key])}"
            for at in shown
            for key in results.cell_keys
            if key not in lead.keys and at[key] is not None
        ),
        methods=lead.methods,
        failures=[{key: cell_text(value) for key, value in row.items()} for row in results.failure_rows],
        skipped=results.request.skipped,
        provenance=results.request.provenance,
        most_rows=_MOST_ROWS,
        most_entries=_MOST_ENTRIES,
    )
    migrate(out)
    publish(out, "report", files)
    return out / "report.html"
