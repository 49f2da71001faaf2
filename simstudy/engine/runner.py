"""Computing whatever a plan needs and is not held yet."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.checks import InputError
from simstudy.components.code import UserCode
from simstudy.engine import schedule as tasks
from simstudy.engine.measure import samplers
from simstudy.engine.plan import Plan, Planned, require_values_fit
from simstudy.engine.provenance import provenance
from simstudy.engine.workers import WorkerDiedError, Workers
from simstudy.outputs import csv_bytes, publish
from simstudy.results.records import Request
from simstudy.results.results import Results
from simstudy.results.store import Store, read_values
from simstudy.results.values import Values

_MOST_DEATHS = 3


@contextmanager
def _progress_bar(total: int, title: str) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task(escape(title), total=total)
        yield lambda done: progress.advance(bar, done)


class Runner:
    """Runs plans on one set of workers, into one folder or, without `out`, into memory alone."""

    def __init__(
        self, overrides: list[str], out: Path | None = None, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        self.provenance = provenance(overrides)
        self.values = Values()
        self._out, self._workers = out, Workers(jobs, scheduler)
        self._store: Store | None = None
        self._has_read = False
        self._deaths = 0

    def __enter__(self) -> "Runner":
        with ExitStack() as stack:
            stack.callback(samplers.cache_clear)
            stack.enter_context(self._workers)
            if self._out is not None:
                self._store = stack.enter_context(Store(self._out, self.provenance))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def study(self, plan: Plan) -> Results:
        return Results(Request(plan.name, plan.records, plan.skipped, self.provenance, plan.presentation), self.values)

    def run(self, plan: Plan) -> Results:
        """Compute the plan, and make it the folder's latest request."""
        study = self.study(plan)
        self.read_stored({record.series for record in plan.records})
        self._announce(study)
        self.compute(plan)
        while short := [row for row in plan.rows if self._needs_more(row)]:
            for row in short:
                row.record = replace(row.record, replicates=min(2 * row.record.replicates, row.record.max_replicates))
            study = self.study(plan)
            require_values_fit(plan.records)
            self._announce(study)
            self.compute(Plan(plan.name, short))
        if self._out is not None:
            publish(self._out, "summary", {"summary.csv": csv_bytes(study.rows)})
        return study

    def _announce(self, study: Results) -> None:
        if self._store is not None:
            self._store.write_request(study.request)

    def _needs_more(self, row: Planned) -> bool:
        record = row.record
        if record.precision is None or record.replicates >= record.max_replicates:
            return False
        results = Results(Request("", [record], [], {}), self.values)
        return results.estimate(record).value is not None and not results.precision_met(record)

    def read_stored(self, series: set[str] | None = None) -> None:
        """Load these series from the folder, or all of them. It is done once, before anything is computed."""
        if self._out is not None and not self._has_read:
            read_values(self._out, series, self.values)
        self._has_read = True

    def compute(self, plan: Plan) -> None:
        """Fill in the plan's missing replicates."""
        longest = {
            (row.record.series, *row.record.columns.values()): row
            for row in sorted(plan.rows, key=lambda row: row.record.replicates)
        }
        gaps = self._gaps(list(longest.values()))
        widths = {gap.job.series: gap.key.width for gap in gaps}
        total = sum((gap.stop - gap.start) * gap.key.width for gap in gaps)
        with _progress_bar(total, plan.name) as advance:
            while gaps:  # A task that runs out of time leaves a gap for the next round.
                ours = [gap for gap in gaps if gap.job.built_in]
                self._fill(ours or gaps, not ours, lambda series, count: advance(count * widths[series]))
                unfinished = {gap.job.series for gap in gaps}
                gaps = self._gaps([row for row in longest.values() if row.record.series in unfinished])

    def _gaps(self, rows: list[Planned]) -> list[tasks.Gap]:
        return [
            tasks.Gap(row.job, row.noise_key, start, stop)
            for row in rows
            for start, stop in self.values.gaps(row.record.series, row.record.columns.values(), row.record.replicates)
        ]

    def _fill(self, gaps: list[tasks.Gap], users_code: bool, advance: Callable[[str, int], None]) -> None:
        count = self._workers.count(max(gap.key.width for gap in gaps))
        remote = self._workers.scheduler is not None
        codes = (component.code for gap in gaps for component in gap.job.components)
        if users_code and not all(code.portable for code in codes if isinstance(code, UserCode)):
            if remote:
                raise InputError("your function holds something that cannot be sent to a cluster; put it in a file")
            count = 1
        if not (users_code or remote) and sum(gap.size for gap in gaps) <= tasks.SMALLEST_TASK:
            count = 1
        try:
            with self._workers.running(tasks.cut(gaps, count, users_code), count, users_code) as finished:
                for results in finished:
                    for result in results:
                        new = self.values.put(result)
                        if self._store is not None:
                            self._store.add(new)
                        if result.column == "loss":
                            advance(result.series, len(result.values))
        except WorkerDiedError as error:
            self._deaths += 1
            if self._deaths >= _MOST_DEATHS:
                raise WorkerDiedError(
                    f"workers keep dying, perhaps of a crash or lack of memory in an estimator. {error}"
                ) from None
            print("simstudy: a worker died; starting new ones for what is left", file=sys.stderr)
