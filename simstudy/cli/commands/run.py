import sys
from argparse import Namespace
from pathlib import Path

from simstudy.api import prepare
from simstudy.engine.plan import Plan
from simstudy.engine.runner import Runner
from simstudy.results.alerts import warn_about
from simstudy.results.records import display_label
from simstudy.results.text import aligned, cell_text, summary_table

_MOST_LINES = 500


def main(arguments: Namespace) -> int:
    prepared = prepare(arguments.words, arguments.config_dir)
    if arguments.cfg:
        from simstudy.cli.commands.run_config import composed_yaml

        print(composed_yaml(prepared), end="")
        return 0
    out = arguments.out or Path("results", prepared.experiment.name)
    if arguments.dry_run:
        _dry_run(prepared.plan, out, arguments)
        return 0
    results = prepared.run(out, arguments.jobs, arguments.scheduler)
    table = summary_table(results)
    print(aligned(table[:_MOST_LINES]))
    if len(table) > _MOST_LINES:
        print(f"… and {len(table) - _MOST_LINES:,} more rows")
    warn_about(results)
    written = str(out / "summary.csv")
    if prepared.experiment.report:
        written += f" and {out / 'report.html'}"
    print(f"simstudy: wrote {written}", file=sys.stderr)
    return 1 if results.failure_rows else 0


def _dry_run(plan: Plan, out: Path, arguments: Namespace) -> None:
    with Runner([], out, arguments.jobs, arguments.scheduler) as runner:
        results = runner.survey(plan)
    keys = [key for key in results.cell_keys if key in ("model", "signal", "p", "noise", *results.swept)]
    table = []
    for record in results.records:
        gaps = results.held.gaps(record.series, record.columns.values(), record.replicates)
        missing = sum(stop - start for start, stop in gaps)
        line = {key: cell_text(record.cell.get(key)) for key in keys}
        line["estimator"] = display_label(record.label, record.form)
        table.append(line | {"stored": str(record.replicates - missing), "to compute": str(missing)})
    print(aligned(table))
    print(f"{len({record.draws for record in plan.records})} cell(s), {len(table)} row(s), into {out}")
    warn_about(results)
