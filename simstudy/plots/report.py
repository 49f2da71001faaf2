"""A study's report: report.html, table.tex, and its plots as PDF and PNG."""

import re
from pathlib import Path

from simstudy.engine.files import make_folder, replacing
from simstudy.engine.records import display_label
from simstudy.engine.study import Study
from simstudy.engine.text import cell_text, plus_minus, summary_table
from simstudy.plots import latex
from simstudy.plots.pages import write_page
from simstudy.plots.risk import risk_plots
from simstudy.plots.style import data_uri, journal_style, save

_MOST_ROWS = 2000


def _comparisons(study: Study) -> list[dict[str, str]]:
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


def _plot_files(out: Path, key: str) -> list[Path]:
    return [out / f"risk_vs_{re.sub(r'[^A-Za-z0-9]', '_', key)}.{suffix}" for suffix in ("pdf", "png")]


def write_report(study: Study, out: Path) -> Path:
    make_folder(out)
    # Earlier plots show another request. Only our own names go: a renamed copy is the user's.
    for key in study.rows[0]:
        if key in study.cell_keys or key.startswith("estimator"):
            for earlier in _plot_files(out, key):
                earlier.unlink(missing_ok=True)
    plots = []
    with journal_style():
        for plot in risk_plots(study):
            for path in _plot_files(out, plot.key):
                save(plot.figure, path)
            plots.append({"image": data_uri(plot.figure), "caption": plot.caption})
    with replacing(out / "table.tex") as file:
        file.write(latex.table(study).encode())
    fixed = dict.fromkeys((key, cell_text(value)) for record in study.records for key, value in record.cell.items())
    write_page(
        out / "report.html",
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
    return out / "report.html"
