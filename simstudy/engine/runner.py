"""Computing whatever a plan needs and is not held yet."""

import itertools
import math
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.engine import eligibility, schedule
from simstudy.engine.controlled import Pilots
from simstudy.engine.dispatch import Dispatcher
from simstudy.engine.executors import Executor
from simstudy.engine.plan import Plan, Planned, require_values_fit
from simstudy.engine.progress import Progress
from simstudy.engine.provenance import provenance
from simstudy.engine.recheck import Auditor
from simstudy.outputs import csv_bytes, publish, require_free
from simstudy.results.migration import migrate
from simstudy.results.records import Record, Request
from simstudy.results.results import Results
from simstudy.results.store import Store, read_traces, read_values
from simstudy.results.values import Values

_LONG_SECONDS = 5.0


class Runner:
    """Runs plans on one set of workers, into one folder or, without `out`, into memory alone."""

    def __init__(
        self, overrides: list[str], out: Path | None = None, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        self.provenance, self.values = provenance(overrides, out is not None), Values()
        self._out, self._dispatcher = out, Dispatcher(Executor(jobs, scheduler))
        self._auditor = Auditor(self._dispatcher, self.values, {})
        self._pilots = Pilots(self._dispatcher, self.values)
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
        began, advised = time.monotonic(), False
        while True:
            if self._store is not None:
                self._store.write_request(self.study(plan).request)
            study = self.compute(plan)
            if any(record.controls for record in plan.records):
                plan = self._with_controls(plan)
                study = self.study(plan)
            short = [_needs_more(study, record) for record in study.records]
            if not any(short):
                break
            if not advised and time.monotonic() - began > _LONG_SECONDS:
                advised = _advise_controls(list(itertools.compress(plan.rows, short)))
            rows = zip(plan.rows, study.records, short)
            plan = replace(plan, rows=[_extended(row, study, record) if more else row for row, record, more in rows])
            require_values_fit(plan.records)
        if self._store is not None:
            self._store.finish(study.request)
            publish(self._store.directory, "summary", {"summary.csv": csv_bytes(study.rows)})
        return study

    def _with_controls(self, plan: Plan) -> Plan:
        """Compute the controls of the replicates so far, and return the plan with the sizes of its pilots."""
        current = self._auditor.current
        plan = replace(plan, rows=[self._pilots.sized(row, current(row).record.series) for row in plan.rows])
        rows = sorted(map(current, plan.rows), key=lambda row: row.record.replicates)
        longest = {(row.record.series, row.record.control_key): row for row in rows}
        if gaps := [gap for row in longest.values() for gap in self._pilots.gaps(row)]:
            self._fill("controls", gaps)
        return plan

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

    def compute(self, plan: Plan, frugal: bool = False) -> Results:
        """Fill in the plan's missing replicates. If `frugal`, our own code runs on one thread, to spare memory."""
        self._open()
        rows = sorted(self._judge(plan), key=lambda row: row.record.replicates)
        rows = list({(row.record.series, *row.record.columns.values()): row for row in rows}.values())
        gaps = [
            schedule.Gap(row.job, start, stop)
            for row in rows
            for start, stop in self.values.gaps(row.record.series, row.record.columns.values(), row.record.replicates)
        ]
        if gaps:
            began, grown = time.monotonic(), self._fill(plan.name, gaps, frugal)
            fresh = [row for row in rows if row.record.series in grown and not row.job.trusted]
            self._auditor.check_repeatable(fresh, time.monotonic() - began)
        return self.study(plan)

    def _fill(self, title: str, gaps: list[schedule.Gap], frugal: bool = False) -> set[str]:
        """Compute the gaps, and return the series that gained values."""
        executor, grown = self._dispatcher.executor, set[str]()
        widths = {gap.job.series: gap.job.offer.width for gap in gaps}
        leading = {next(iter(gap.job.columns.values())) for gap in gaps}
        ours, theirs = ([gap for gap in gaps if gap.job.trusted == trusted] for trusted in (True, False))
        is_small = sum(gap.size for gap in gaps) <= schedule.SMALLEST_TASK
        alone = not (theirs or executor.scheduler) and (frugal or is_small)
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
                    sum(len(each.values) * widths[each.series] for each in outcome.stretches if each.column in leading)
                )
        return grown


def _needs_more(study: Results, record: Record) -> bool:
    if record.precision is None or record.replicates >= record.max_replicates:
        return False
    return study.estimate(record).value is not None and not study.precision_met(record)


def _extended(row: Planned, study: Results, record: Record) -> Planned:
    """With twice the replicates, or under `controls` as many as seem to be needed.

    The controls gain from more replicates, so the need is overstated, and a step adds at most a half.
    """
    (risk, se), growth = study.estimate(record), 2.0
    if record.controls and risk and se and record.precision and se > record.precision * abs(risk):
        growth = min(1.5, 0.05 + (se / risk / record.precision) ** 2)
    replicates = min(math.ceil(growth * record.replicates), record.max_replicates)
    return replace(row, record=replace(row.record, replicates=replicates))


def _advise_controls(rows: list[Planned]) -> bool:
    if could := any(not (row.record.controls or eligibility.obstacle_to_controls(row.job.cell)) for row in rows):
        advice = "controls=true usually reaches this precision with several times fewer replicates"
        print(f"simstudy: {advice}, and keeps those that are stored", file=sys.stderr)
    return could
