"""Computing whatever a plan needs and is not held yet."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.engine import cutting, eligibility, readings
from simstudy.engine.controlled import Pilots
from simstudy.engine.plan import MAX_VALUES, Plan, Planned, values_needed
from simstudy.engine.progress import Progress, say
from simstudy.engine.provenance import provenance, r_versions
from simstudy.engine.recheck import Rechecker
from simstudy.engine.rounds import Rounds
from simstudy.engine.workers import Workers
from simstudy.notices import StandardErrorWarning, warn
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
        self._out, self._workers = out, Workers(jobs, scheduler)
        self._rounds = Rounds(self._workers)
        self._rechecker = Rechecker(self._rounds, self.values)
        self._pilots = Pilots(self._rounds, self.values)
        self._store: Store | None = None
        self._series_read: set[str] = set()
        self._has_read_all = False
        self._retried: set[tuple[str, str]] = set()
        self._functions_shown: set[str] = set()

    def __enter__(self) -> "Runner":
        self._stack = ExitStack()
        self._stack.enter_context(self._workers)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _open(self) -> None:
        if self._out is not None and self._store is None:
            self._store = self._stack.enter_context(Store(self._out, self.provenance))
            self._rechecker.traces = self._store.traces
            migrate(self._out)
            require_free(self._out, ["summary.csv"])

    def read_stored(self) -> None:
        """Load all that the folder holds, which is quicker than a series at a time when many plans will follow."""
        self._open()
        if self._out is not None and not self._has_read_all:
            read_values(self._out, None, self.values)
            self._has_read_all = True

    def _read_series(self, series: set[str]) -> None:
        if self._out is not None and not self._has_read_all and (unread := series - self._series_read):
            read_values(self._out, unread, self.values)
            self._series_read |= unread

    def study(self, plan: Plan) -> Results:
        """What is held of the plan."""
        records = [self._rechecker.current(row).record for row in plan.rows]
        return Results(Request(plan.name, records, plan.skipped, self.provenance, plan.presentation), self.values)

    def survey(self, plan: Plan) -> Results:
        """What of the plan is stored and still stands. Nothing is written."""
        self.show_arguments(plan)
        if self._out is not None:
            self._rechecker.traces = read_traces(self._out)
        self._standing_rows(plan)
        return self.study(plan)

    def show_arguments(self, plan: Plan) -> None:
        """Say what the parameters of the user's functions get, once for each function."""
        for function, line in readings.what_each_gets(row.job for row in plan.rows).items():
            if function not in self._functions_shown:
                self._functions_shown.add(function)
                say(line)

    def run(self, plan: Plan) -> Results:
        """Compute the plan, and make it the folder's latest request."""
        self.show_arguments(plan)
        self._rechecker.require_shapes_agree(plan.rows)
        self._open()
        self._standing_rows(plan)
        plan = self._to_its_precision(plan)
        self.provenance["versions"] |= r_versions(self._rechecker.inputs_of(plan.rows))
        study = self.study(plan)
        if self._store is not None:
            self._store.finish(study.request)
            publish(self._store.directory, "summary", {"summary.csv": csv_bytes(study.rows)})
        return study

    def _to_its_precision(self, plan: Plan) -> Plan:
        """Compute the plan, and extend its rows until each meets its precision. It returns the plan so extended."""
        began, has_advised = time.monotonic(), False
        while True:
            if self._store is not None:
                self._store.write_request(self.study(plan).request)
            study = self.compute(plan)
            if any(record.controls for record in plan.records):
                plan = self._with_controls(plan)
                study = self.study(plan)
            short = {index: record for index, record in enumerate(study.records) if _needs_more(study, record)}
            if not short:
                return plan
            is_slow = time.monotonic() - began > _LONG_SECONDS
            if is_slow and not has_advised and any(_could_use_controls(plan.rows[index]) for index in short):
                say(
                    "controls=true usually reaches this precision with several times fewer replicates, "
                    "and keeps those that are stored"
                )
                has_advised = True
            rows = list(plan.rows)
            for index, record in short.items():
                rows[index] = _extended(rows[index], study, record)
            if values_needed([row.record for row in rows]) > MAX_VALUES:
                limit = f"more replicates would pass the limit of {MAX_VALUES:,} values in one run"
                warn(f"{len(short):,} row(s) stopped short of their precision: {limit}", StandardErrorWarning)
                return plan
            plan = replace(plan, rows=rows)

    def _with_controls(self, plan: Plan) -> Plan:
        """Compute the controls of the replicates so far, and return the plan with the sizes of its pilots."""
        current = self._rechecker.current
        plan = replace(plan, rows=[self._pilots.sized(row, current(row).record.series) for row in plan.rows])
        rows = sorted(map(current, plan.rows), key=lambda row: row.record.replicates)
        longest = {(row.record.series, row.record.control_key): row for row in rows}
        if gaps := [gap for row in longest.values() for gap in self._pilots.gaps(row)]:
            self._fill("controls", gaps)
        return plan

    def _standing_rows(self, plan: Plan) -> list[Planned]:
        """The rows under the keys of the inputs as they are now, with all that is stored for them loaded."""
        current = self._rechecker.current
        self._read_series({current(row).record.series for row in plan.rows})
        for reason in self._rechecker.discard_stale(plan.rows):
            say(reason)
        rows = [current(row) for row in plan.rows]
        # A failure's cause may have gone, so each run tries it again.
        columns = {(row.record.series, column) for row in rows for column in row.record.columns.values()}
        for series, column in columns - self._retried:
            self.values.forget_failures(series, column)
        self._retried |= columns
        return rows

    def compute(self, plan: Plan, frugal: bool = False) -> Results:
        """Fill in the plan's missing replicates. If `frugal`, our own code runs on one thread, to spare memory."""
        self.show_arguments(plan)
        self._open()
        by_length = sorted(self._standing_rows(plan), key=lambda row: row.record.replicates)
        rows = list({(row.record.series, *row.record.columns.values()): row for row in by_length}.values())
        gaps = [
            cutting.Gap(row.job, start, stop)
            for row in rows
            for start, stop in self.values.gaps(row.record.series, row.record.columns.values(), row.record.replicates)
        ]
        if gaps:
            began = time.monotonic()
            grown = self._fill(plan.name, gaps, frugal)
            fresh = [row for row in rows if row.record.series in grown and row.job.users_functions]
            self._rechecker.check_repeatable(fresh, time.monotonic() - began)
        return self.study(plan)

    def _fill(self, title: str, gaps: list[cutting.Gap], frugal: bool = False) -> set[str]:
        """Compute the gaps, and return the series that gained values."""
        count, grown = self._worker_count(gaps, frugal), set[str]()
        widths = {gap.job.series: gap.job.offer.width for gap in gaps}
        counted_columns = {next(iter(gap.job.columns.values())) for gap in gaps}
        with Progress(title, sum((gap.stop - gap.start) * gap.job.offer.width for gap in gaps)) as progress:
            for task, result in self._rounds.run(cutting.cut(gaps, count), count, progress):
                self._rechecker.observe(task, result)
                new = [part for stretch in result.stretches for part in self.values.put(stretch)]
                if self._store is not None:
                    self._store.add(new)
                grown.update(part.series for part in new if len(part.errors) < len(part.values))
                counted = (stretch for stretch in result.stretches if stretch.column in counted_columns)
                progress.advance(sum(len(stretch.values) * widths[stretch.series] for stretch in counted))
        return grown

    def _worker_count(self, gaps: list[cutting.Gap], frugal: bool) -> int:
        is_all_ours = not any(gap.job.users_functions for gap in gaps)
        is_small = sum(gap.size for gap in gaps) <= cutting.SMALLEST_TASK
        if self._workers.are_threads and is_all_ours and (frugal or is_small):
            return 1
        return self._workers.count(max(gap.job.offer.width for gap in gaps))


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


def _could_use_controls(row: Planned) -> bool:
    return not (row.record.controls or eligibility.obstacle_to_controls(row.job.cell))
