"""Whether stored values still stand, and whether new ones can be repeated.

A fingerprint covers the code, and a trace covers what that code was seen to read. No watch sees everything, so a few
replicates are also computed again: before stored ones are used, and on a fresh copy of the code after new ones.

A lineage is the users' functions behind one column of a row. It goes by a hash of their fingerprints.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from simstudy.caching import watched_inputs
from simstudy.caching.fingerprints import digest
from simstudy.engine.measure import Task, TaskResult
from simstudy.engine.plan import Planned
from simstudy.engine.progress import Progress
from simstudy.engine.rounds import Rounds
from simstudy.results.records import Stretch, Trace
from simstudy.results.values import Values
from simstudy.usercode.component import Component
from simstudy.usercode.failures import Failure, FailureKind
from simstudy.validation import InputError

# Beyond one row of each function, more rows are probed for this long, or for this share of the time of a run.
_STORED_SECONDS = 0.1
_SHARE_OF_A_RUN = 0.02
_UNSEEDED_PROBED = 3
_MOST_LATE_REPLICATES = 50
_DATA = ("file:", "folder:", "dataset:")


def _key(lineage: list[Component]) -> str:
    return digest([function.code.fingerprint for function in lineage])


def _keys(row: Planned) -> set[str]:
    return set(map(_key, row.job.lineages.values()))


def _only_data(inputs: Mapping[str, str]) -> dict[str, str]:
    return {name: content for name, content in inputs.items() if name.startswith(_DATA)}


class Rechecker:
    """`traces` has an entry for each lineage. It is updated in place."""

    def __init__(self, rounds: Rounds, values: Values) -> None:
        self.rounds, self.values = rounds, values
        self.traces: dict[str, Trace] = {}
        self._judged: set[str] = set()
        self._repeated: set[tuple[str, bool]] = set()
        self._unseeded: dict[str, set[int]] = defaultdict(set)  # Replicates, by series.
        self._same_as_here: set[tuple[str, str]] = set()

    def current(self, row: Planned) -> Planned:
        """The row under the keys of the inputs as they are now, and marked if it cannot be repeated."""
        job = row.job
        traces = {name: self.traces.get(_key(lineage), Trace()) for name, lineage in job.lineages.items()}
        salts = {name: trace.salt for name, trace in traces.items()}
        for name, metric in job.measures.items():
            if name != "loss" and name not in salts:  # Our metric has its plain name for the first version seen.
                first = self.traces.setdefault(f"metric {name}", Trace(metric.identity)).salt
                salts[name] = "" if first == metric.identity else metric.identity
        row = row.salted(salts)
        marks = {
            name: " or ".join(function.name for function in job.lineages[name])
            for name, trace in traces.items()
            if not trace.repeatable
        }
        return replace(row, record=replace(row.record, unrepeatable=marks)) if marks else row

    def inputs_of(self, rows: list[Planned]) -> set[str]:
        """The names of all that the users' code behind these rows was seen to read."""
        keys = {key for row in rows for key in _keys(row)} & self.traces.keys()
        return {name for key in keys for name in self.traces[key].inputs}

    def discard_stale(self, rows: list[Planned]) -> list[str]:
        """Give new keys to the lineages whose stored values do not stand, and say why. Each is judged once."""
        names, reasons = {}, {}
        for row in rows:
            for column, lineage in row.job.lineages.items():
                if (key := _key(lineage)) in self._judged:
                    continue
                names[key] = " with ".join(function.name for function in lineage)
                if key not in self.traces and self.values.holds(row.record.series, row.record.columns[column]):
                    reasons[key] = "the record of its inputs is missing"
        if not names:
            return []
        for key in names.keys() & self.traces.keys():
            if reason := self._reason_against(self.traces[key]):
                reasons[key] = reason
        doubtful = [self.current(row) for row in rows if _keys(row) & names.keys() and _keys(row).isdisjoint(reasons)]
        reasons |= dict.fromkeys(self._differing(doubtful, _STORED_SECONDS, ""), "it gives other numbers now")
        self._judged |= names.keys()
        self.traces.update({key: Trace(uuid.uuid4().hex[:12]) for key in reasons})
        messages = (f"{names.get(key, 'a function')} is computed again, since {why}" for key, why in reasons.items())
        return list(dict.fromkeys(messages))

    def _reason_against(self, trace: Trace) -> str | None:
        if not trace.repeatable:
            return "it could not be repeated"
        # Data are those of this machine. Variables and packages are those of the workers.
        data = _only_data(trace.inputs)
        changed = watched_inputs.changed(data)
        if others := {name: content for name, content in trace.inputs.items() if name not in data}:
            changed |= self.rounds.workers.call(watched_inputs.changed, others)
        return f"the {min(changed).replace(':', ' ', 1)} has changed" if changed else None

    def observe(self, task: Task, result: TaskResult) -> None:
        """Note what the task's functions read, and where they drew from a generator of their own."""
        context = result.context
        if not self.rounds.workers.are_local:
            for seen in context.inputs.values():
                self._require_same_data_here(seen)
        for job in task.all_jobs:
            for lineage in job.lineages.values():
                trace = self.traces.setdefault(_key(lineage), Trace())
                for function in lineage:
                    seen = context.inputs.get(function.code.fingerprint, {})
                    if not seen.keys() <= trace.inputs.keys():
                        trace.inputs = seen | trace.inputs
            for site in job.sites.keys() & context.drew_unseeded.keys():
                if len(self._unseeded[job.series]) < _UNSEEDED_PROBED:
                    self._unseeded[job.series].update(context.drew_unseeded[site][-_UNSEEDED_PROBED:])

    def _require_same_data_here(self, seen_on_a_worker: Mapping[str, str]) -> None:
        unchecked = dict(_only_data(seen_on_a_worker).items() - self._same_as_here)
        if differing := watched_inputs.changed(unchecked):
            raise InputError(
                f"the {min(differing).replace(':', ' ', 1)} is not the same on a worker as here, so its results would "
                "differ. Give every worker the same file, or run from a folder that they share"
            )
        self._same_as_here |= unchecked.items()

    def check_repeatable(self, rows: list[Planned], seconds: float) -> None:
        """Mark the lineages that give other values on a fresh copy of their code, or whose data were edited."""
        rows = self._not_yet_repeated(rows)
        keys = {key for row in rows for key in _keys(row)} & self.traces.keys()
        read = {name: content for key in keys for name, content in self.traces[key].inputs.items()}
        edited = watched_inputs.changed({name: content for name, content in read.items() if name.startswith("file:")})
        differing = self._differing(rows, _SHARE_OF_A_RUN * seconds, uuid.uuid4().hex)
        # A file that changes again is the function's own, such as a log. Any other was edited during the run.
        own = watched_inputs.changed(edited)
        for key in keys:
            inputs = self.traces[key].inputs
            inputs.update(dict.fromkeys(own.keys() & inputs.keys(), watched_inputs.OWN))
            if any(inputs[name] not in ("absent", watched_inputs.OWN) for name in edited.keys() & inputs.keys()):
                differing.add(key)
        for key in differing:
            self.traces[key].repeatable = False

    def _not_yet_repeated(self, rows: list[Planned]) -> list[Planned]:
        """A lineage is repeated once, and once more if it is later seen to use a generator of its own."""

        def is_unseeded(row: Planned) -> bool:
            return bool(self._unseeded[row.record.series])

        # The last row comes first, so that what one row left behind for the next is missing.
        rows = sorted(rows, key=is_unseeded)[::-1]
        subjects = [{(key, is_unseeded(row)) for key in _keys(row)} for row in rows]
        new = [row for row, subject in zip(rows, subjects) if not subject <= self._repeated]
        self._repeated.update(*subjects)
        return new

    def _differing(self, rows: list[Planned], seconds: float, copy_name: str) -> set[str]:
        """The lineages that give other values than those held: in one row of each, and in more for `seconds`."""
        held = dict(enumerate(row for row in rows if self.values.holds(row.record.series, "loss")))
        first_of_each = {key: index for index, row in reversed(held.items()) for key in _keys(row)}
        differing = self._probe([held.pop(index) for index in sorted(set(first_of_each.values()))], copy_name)
        rest = [row for row in held.values() if not _keys(row) <= differing]
        # The first probe of a function paid for loading it, so the clock starts after it.
        count, deadline = 1, time.monotonic() + seconds
        while rest and (count == 1 or time.monotonic() < deadline):
            picked = range(len(rest) - 1, -1, -max(1, len(rest) // count))[:count]
            differing |= self._probe([rest.pop(index) for index in picked], copy_name)
            count *= 2
        return differing

    def _probe(self, rows: list[Planned], copy_name: str) -> set[str]:
        tasks = [
            Task([[row.job]], 0, 0, spans=spans, copy_name=copy_name)
            for row in rows
            if (spans := self._spans_to_repeat(row, thorough=bool(copy_name)))
        ]
        differing, without_an_answer = set(), {task.all_jobs[0] for task in tasks}
        for task, result in self._run(tasks):
            (job,) = task.all_jobs
            without_an_answer.discard(job)
            lineages = {job.columns[name]: lineage for name, lineage in job.lineages.items()}
            for stretch in result.stretches:
                if stretch.column in lineages and not self._agrees(stretch):
                    differing.add(_key(lineages[stretch.column]))
        if not copy_name:  # It crashes where it once ran. A fresh copy may only have timed out as it compiled again.
            differing.update(_key(lineage) for job in without_an_answer for lineage in job.lineages.values())
        return differing

    def _spans_to_repeat(self, row: Planned, thorough: bool) -> tuple[tuple[int, int], ...]:
        """Late replicates come first, so that state carried between calls has another history."""
        series = row.record.series
        done = self.values.succeeded(series, "loss", row.record.replicates).tolist()
        if not done:
            return ()
        late = done[-min(max(2, len(done) // 100), _MOST_LATE_REPLICATES) :] if thorough else done[-2:]
        are_consecutive = late[-1] - late[0] < len(late)
        spans = [(late[0] if are_consecutive else late[-1], late[-1] + 1)]
        if not row.job.needs_whole_blocks:
            # These go twice, since a generator with a fixed seed would give the first round the same draws again.
            unseeded = sorted(self._unseeded[series])[:_UNSEEDED_PROBED]
            spans += [(replicate, replicate + 1) for replicate in (*unseeded, *unseeded, done[0])]
        return tuple(spans)

    def _agrees(self, stretch: Stretch) -> bool:
        held = self.values.at(stretch.series, stretch.column, stretch.start, len(stretch.values))
        known = ~np.isnan(held)
        return np.allclose(stretch.values[known], held[known], rtol=1e-10, atol=0)

    def _run(self, tasks: list[Task]) -> Iterator[tuple[Task, TaskResult]]:
        if not tasks:
            return iter(())
        workers = self.rounds.workers
        count = workers.count(max(task.jobs[0][0].offer.width for task in tasks))
        return self.rounds.run(tasks, min(count, len(tasks)) if workers.are_threads else count, Progress("", 0))

    def require_shapes_agree(self, rows: Iterable[Planned]) -> None:
        """Where a user's y and θ differ in shape, only a call can tell whether their estimator bridges them."""
        doubtful: dict[str, Task] = {}
        for job in (row.job for row in rows):
            if job.cell.has_users_model and not job.estimator.is_ours and job.offer.entries["y"] != job.offer.shape:
                doubtful.setdefault(job.estimator.identity, Task([[job]], 0, 0, spans=((0, 1),)))
        for task, result in self._run(list(doubtful.values())):
            (job,), failure = task.all_jobs, result.stretches[0].errors.get(0)
            if isinstance(failure, Failure) and failure.kind is FailureKind.WRONG_SHAPE:
                raise InputError(f"{job.estimator.name} {failure}. The model offers {job.offer}")
