import sys
from argparse import Namespace
from pathlib import Path

from simstudy.api import Prepared
from simstudy.engine.plan import Plan
from simstudy.engine.runner import Runner
from simstudy.results.records import display_label
from simstudy.results.text import aligned, cell_text, notices, summary_table

_MOST_LINES = 500


def main(arguments: Namespace) -> int:
    prepared = Prepared(arguments.words, arguments.config_dir)
    out = arguments.out or Path("results", prepared.plan.name)
    if arguments.dry_run:
        _dry_run(prepared.plan, out, arguments)
        return 0
    study = prepared.run(out, arguments.jobs, arguments.scheduler)
    table = summary_table(study)
    print(aligned(table[:_MOST_LINES]))
    if len(table) > _MOST_LINES:
        print(f"… and {len(table) - _MOST_LINES:,} more rows")
    written = [out / "summary.csv", *([out / "report.html"] if prepared.experiment.report else [])]
    for notice in [*notices(study), f"wrote {' and '.join(map(str, written))}"]:
        print(f"simstudy: {notice}", file=sys.stderr)
    return 1 if study.failure_rows else 0


def _dry_run(plan: Plan, out: Path, arguments: Namespace) -> None:
    with Runner([], out, arguments.jobs, arguments.scheduler) as runner:
        study = runner.survey(plan)
    keys = [key for key in study.cell_keys if key in ("model", "signal", "p", "noise", *study.swept)]
    table = []
    for record in study.records:
        gaps = study.held.gaps(record.series, record.columns.values(), record.replicates)
        missing = sum(stop - start for start, stop in gaps)
        line = {key: cell_text(record.cell.get(key)) for key in keys}
        line["estimator"] = display_label(record.label, record.form)
        table.append(line | {"stored": str(record.replicates - missing), "to compute": str(missing)})
    print(aligned(table))
    print(f"{len({record.draws for record in plan.records})} cell(s), {len(table)} row(s), into {out}")
    for notice in notices(study):
        print(f"simstudy: {notice}", file=sys.stderr)
