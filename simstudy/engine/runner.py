"""Computing whatever a plan needs and is not held yet."""

import itertools
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.engine import schedule
from simstudy.engine.dispatch import Dispatcher
from simstudy.engine.executors import Executor
from simstudy.engine.plan import Plan, Planned, require_values_fit
from simstudy.engine.progress import Progress
from simstudy.engine.provenance import provenance
from simstudy.engine.trust import Auditor
from simstudy.outputs import csv_bytes, publish, require_free
from simstudy.results.migration import migrate
from simstudy.results.records import Record, Request
from simstudy.results.results import Results
from simstudy.results.store import Store, read_traces, read_values
from simstudy.results.values import Values


class Runner:
    """Runs plans on one set of workers, into one folder or, without `out`, into memory alone."""

    def __init__(
        self, overrides: list[str], out: Path | None = None, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        self.provenance, self.values = provenance(overrides, out is not None), Values()
        self._out, self._dispatcher = out, Dispatcher(Executor(jobs, scheduler))
        self._auditor = Auditor(self._dispatcher, self.values, {})
        self._store: Store | None = None
        self._read: set[str] | None = set()  # The series that have been looked for in the folder. None is all.
        self._retried: set[str] = set()

    def __enter__(self) -> "Runner":
        self._stack = ExitStack()
        self._stack.enter_context(self._dispatcher.executor)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _open(self) -> None:
        if self._out is not None and self._store is None:
            self._store = self._stack.enter_context(Store(self._out, self.provenance))
            self._auditor.traces = self._store.traces
            migrate(self._out)
            require_free(self._out, ["summary.csv"])

    def read_stored(self, series: set[str] | None = None) -> None:
        """Load these series from the folder, or all of them."""
        if series is None:
            self._open()
        if self._out is not None and self._read is not None and not (series is not None and series <= self._read):
            read_values(self._out, series and series - self._read, self.values)
            self._read = series and series | self._read

    def study(self, plan: Plan) -> Results:
        """What is held of the plan."""
        records = [self._auditor.current(row).record for row in plan.rows]
        return Results(Request(plan.name, records, plan.skipped, self.provenance, plan.presentation), self.values)

    def survey(self, plan: Plan) -> Results:
        """What of the plan is stored and still stands. Nothing is written."""
        if self._out is not None:
            self._auditor.traces = read_traces(self._out)
        self._judge(plan)
        return self.study(plan)

    def run(self, plan: Plan) -> Results:
        """Compute the plan, and make it the folder's latest request."""
        self._auditor.require_shapes_agree(plan.rows)
        self._open()
        self._judge(plan)
        while True:
            if self._store is not None:
                self._store.write_request(self.study(plan).request)
            study = self.compute(plan)
            short = [_needs_more(study, record) for record in study.records]
            if not any(short):
                break
            plan = replace(plan, rows=[_doubled(row) if more else row for row, more in zip(plan.rows, short)])
            require_values_fit(plan.records)
        if self._store is not None:
            self._store.finish(study.request)
            publish(self._store.directory, "summary", {"summary.csv": csv_bytes(study.rows)})
        return study

    def _judge(self, plan: Plan) -> list[Planned]:
        """The rows under the keys of the inputs as they are now, with all that is stored for them loaded."""
        auditor = self._auditor
        self.read_stored({auditor.current(row).record.series for row in plan.rows})
        stale = auditor.stale(plan.rows)
        for reason in dict.fromkeys(stale.values()):
            print(f"simstudy: {reason}", file=sys.stderr)
        auditor.renew(stale)
        rows = [auditor.current(row) for row in plan.rows]
        for record in (row.record for row in rows):  # A failure's cause may have gone, so each run tries it again.
            for column in record.columns.values():
                if (name := f"{record.series} {column}") not in self._retried:
                    self._retried.add(name)
                    self.values.forget_failures(record.series, column)
        return rows

    def compute(self, plan: Plan) -> Results:
        """Fill in the plan's missing replicates."""
        self._open()
        rows = sorted(self._judge(plan), key=lambda row: row.record.replicates)
        rows = list({(row.record.series, *row.record.columns.values()): row for row in rows}.values())
        gaps = [
            schedule.Gap(row.job, start, stop)
            for row in rows
            for start, stop in self.values.gaps(row.record.series, row.record.columns.values(), row.record.replicates)
        ]
        if gaps:
            began, grown = time.monotonic(), self._fill(plan.name, gaps)
            fresh = [row for row in rows if row.record.series in grown and not row.job.trusted]
            self._auditor.check_repeatable(fresh, time.monotonic() - began)
        return self.study(plan)

    def _fill(self, title: str, gaps: list[schedule.Gap]) -> set[str]:
        """Compute the gaps, and return the series that gained values."""
        executor, grown = self._dispatcher.executor, set[str]()
        widths = {gap.job.series: gap.job.offer.width for gap in gaps}
        ours, theirs = ([gap for gap in gaps if gap.job.trusted == trusted] for trusted in (True, False))
        alone = not (theirs or executor.scheduler) and sum(gap.size for gap in gaps) <= schedule.SMALLEST_TASK
        count = 1 if alone else executor.capacity(max(widths.values()))
        tasks = itertools.chain(schedule.cut(ours, count, False), schedule.cut(theirs, count, True))
        with Progress(title, sum((gap.stop - gap.start) * gap.job.offer.width for gap in gaps)) as progress:
            for task, outcome in self._dispatcher.run(tasks, max(widths.values()), progress, alone):
                if not task.jobs[0][0].trusted:
                    self._auditor.observe(task, outcome)
                new = [part for stretch in outcome.stretches for part in self.values.put(stretch)]
                if self._store is not None:
                    self._store.add(new)
                grown.update(each.series for each in new if len(each.errors) < len(each.values))
                progress.advance(
                    sum(len(each.values) * widths[each.series] for each in outcome.stretches if each.column == "loss")
                )
        return grown


def _needs_more(study: Results, record: Record) -> bool:
    if record.precision is None or record.replicates >= record.max_replicates:
        return False
    return study.estimate(record).value is not None and not study.precision_met(record)


def _doubled(row: Planned) -> Planned:
    return replace(
        row, record=replace(row.record, replicates=min(2 * row.record.replicates, row.record.max_replicates))
    )
