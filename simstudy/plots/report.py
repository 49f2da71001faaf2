"""A study's report: report.html, table.tex, and its plots as PDF and PNG."""

import re
from pathlib import Path

from simstudy.outputs import publish
from simstudy.plots import latex
from simstudy.plots.pages import page
from simstudy.plots.risk import risk_plots
from simstudy.plots.style import data_uri, journal_style, rendered
from simstudy.results.records import display_label
from simstudy.results.results import Results
from simstudy.results.text import cell_text, plus_minus, summary_table

_MOST_ROWS = 2000


def _comparisons(study: Results) -> list[dict[str, str]]:
    """Every estimator against the first."""
    names = {record.label: display_label(record.label, record.form) for record in study.records}
    reference, *others = names
    table = []
    for label in others:
        for row in study.comparison_rows(label, reference):
            line = {key: cell_text(row[key]) for key in study.swept}
            line |= {
                "estimator": names[label],
                "against": names[reference],
                "shared replicates": str(row["replicates"]),
            }
            table.append(line | {name: plus_minus(row[name], row[f"{name}_se"]) for name in ("difference", "ratio")})
        if len(table) > _MOST_ROWS:
            break
    return table


def write_report(study: Results, out: Path) -> Path:
    plots, files = [], {"table.tex": latex.table(study).encode()}
    with journal_style():
        for plot in risk_plots(study):
            stem = f"risk_vs_{re.sub(r'[^A-Za-z0-9]', '_', plot.key)}"
            files |= rendered(plot.figure, f"{stem}.pdf", f"{stem}.png")
            plots.append({"image": data_uri(plot.figure), "caption": plot.caption})
    fixed = dict.fromkeys((key, cell_text(value)) for record in study.records for key, value in record.cell.items())
    files["report.html"] = page(
        "report.html",
        title=f"Risk study: {study.request.name}",
        fixed=[f"{key}={value}" for key, value in fixed if key not in study.swept],
        incomplete=any(row["replicates"] < record.replicates for row, record in zip(study.rows, study.records)),
        plots=plots,
        summary=summary_table(study),
        comparisons=_comparisons(study),
        failures=[{key: cell_text(value) for key, value in row.items()} for row in study.failure_rows],
        skipped=study.request.skipped,
        provenance=study.request.provenance,
        most_rows=_MOST_ROWS,
    )
    publish(out, "report", files)
    return out / "report.html"
