"""Whether stored values still stand, and whether new ones can be repeated.

A fingerprint covers the code, and a trace covers what that code was seen to read. No watch sees everything, so a few
replicates are also computed again: before stored ones are used, and on a fresh copy of the code after new ones.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from simstudy.caching import watched_inputs as inputs
from simstudy.caching.fingerprints import digest
from simstudy.engine.dispatch import Dispatcher
from simstudy.engine.measure import Outcome, Task
from simstudy.engine.plan import Planned
from simstudy.engine.progress import Progress
from simstudy.results.records import Trace
from simstudy.results.values import Values
from simstudy.usercode.catalogue import Component
from simstudy.validation import InputError

# Beyond one row of each function, more rows are probed for this long, or for this share of the time of a run.
_STORED_SECONDS = 0.1
_SHARE_OF_A_RUN = 0.02


def _key(lineage: list[Component]) -> str:
    return digest([each.code.fingerprint for each in lineage])


class Auditor:
    """`traces` has an entry for each lineage: the users' functions behind a column. It is updated in place."""

    def __init__(self, dispatcher: Dispatcher, values: Values, traces: dict[str, Trace]) -> None:
        self.dispatcher, self.values, self.traces = dispatcher, values, traces
        self._trusted: set[str] = set()
        self._repeated: set[tuple[str, bool]] = set()
        self._unseeded: dict[str, set[int]] = defaultdict(set)  # Replicates, by series.

    def current(self, row: Planned) -> Planned:
        """The row under the keys of the inputs as they are now, and marked if it cannot be repeated."""
        job = row.job
        traces = {name: self.traces.get(_key(lineage), Trace()) for name, lineage in job.lineages.items()}
        salts = {name: trace.salt for name, trace in traces.items()}
        # Our metric has its plain name for the first version that a folder saw.
        for name, each in job.measures.items():
            if name != "loss" and name not in salts:
                first = self.traces.setdefault(f"metric {name}", Trace(each.identity)).salt
                salts[name] = "" if first == each.identity else each.identity
        row = row.salted(salts)
        marks = {
            name: " or ".join(each.name for each in job.lineages[name])
            for name, trace in traces.items()
            if not trace.repeatable
        }
        return replace(row, record=replace(row.record, unrepeatable=marks)) if marks else row

    def stale(self, rows: list[Planned]) -> dict[str, str]:
        """For lineages that have not been judged yet, why their stored values do not stand. The rest are trusted."""
        reasons, unjudged = {}, {}
        for row in rows:
            for name, lineage in row.job.lineages.items():
                if (key := _key(lineage)) not in self._trusted:
                    unjudged[key] = " with ".join(each.name for each in lineage)
                    if key not in self.traces and self.values.holds(row.record.series, row.record.columns[name]):
                        reasons[key] = "the record of its inputs is missing"
        for key in unjudged.keys() & self.traces.keys():
            trace = self.traces[key]
            if not trace.repeatable:
                reasons[key] = "it could not be repeated"
            elif trace.inputs and (changed := self.dispatcher.executor.call(inputs.changed, trace.inputs)):
                reasons[key] = f"the {min(changed).replace(':', ' ', 1)} has changed"
        candidates = [
            row for row in map(self.current, rows) if not _keys(row) & reasons.keys() and _keys(row) & unjudged.keys()
        ]
        for key in self._differing(candidates, _STORED_SECONDS, ""):
            reasons[key] = "it gives other numbers now"
        self._trusted |= unjudged.keys()
        return {
            key: f"{unjudged.get(key, 'a function')} is computed again, since {why}" for key, why in reasons.items()
        }

    def renew(self, keys: Iterable[str]) -> None:
        self.traces.update({key: Trace(uuid.uuid4().hex[:12]) for key in keys})

    def observe(self, task: Task, outcome: Outcome) -> None:
        for job in task.all_jobs:
            for lineage in job.lineages.values():
                trace = self.traces.setdefault(_key(lineage), Trace())
                for each in lineage:
                    seen = outcome.context.inputs.get(each.code.fingerprint, {})
                    if not seen.keys() <= trace.inputs.keys():
                        trace.inputs = seen | trace.inputs
            for site in job.sites.keys() & outcome.context.drew_unseeded.keys():
                if len(self._unseeded[job.series]) < 3:
                    self._unseeded[job.series].update(outcome.context.drew_unseeded[site][-3:])

    def check_repeatable(self, rows: list[Planned], seconds: float) -> None:
        """Once for each lineage, and once more if it is later seen to use a generator of its own."""
        # The last row comes first, so that what one row left behind for the next is missing.
        rows = sorted(rows, key=lambda row: bool(self._unseeded[row.record.series]))[::-1]
        subjects = [{(key, bool(self._unseeded[row.record.series])) for key in _keys(row)} for row in rows]
        rows = [row for row, subject in zip(rows, subjects) if not subject <= self._repeated]
        self._repeated.update(*subjects)
        keys, call = {key for row in rows for key in _keys(row)} & self.traces.keys(), self.dispatcher.executor.call
        files = {name: at for key in keys for name, at in self.traces[key].inputs.items() if name.startswith("file:")}
        edited = call(inputs.changed, files) if files else {}
        differing = self._differing(rows, _SHARE_OF_A_RUN * seconds, uuid.uuid4().hex)
        # A file that changes again is the function's own, such as a log. Any other was edited during the run.
        own = call(inputs.changed, edited) if edited else {}
        for key in keys:
            read = self.traces[key].inputs
            read.update(dict.fromkeys(own.keys() & read.keys(), inputs.OWN))
            differing |= {key for name in edited.keys() & read.keys() if read[name] not in ("absent", inputs.OWN)}
        for key in differing:
            self.traces[key].repeatable = False

    def _differing(self, rows: list[Planned], seconds: float, copy_name: str) -> set[str]:
        """The lineages that give other values than those held."""
        held = [row for row in rows if self.values.holds(row.record.series, "loss")]
        first = list({key: row for row in reversed(held) for key in _keys(row)}.values())
        first = list({id(row): row for row in first}.values())
        began = time.monotonic()
        differing = self._probe(first, copy_name)
        rest = [row for row in held if all(row is not each for each in first) and not _keys(row) <= differing]
        # The second probe of a function no longer pays for loading it, so the pace is measured again.
        count = 1
        while rest and time.monotonic() - began < (seconds if count > 1 else float("inf")):
            began = time.monotonic() if count == 1 else began
            picked = rest[:: -max(1, len(rest) // count)][:count]
            differing |= self._probe(picked, copy_name)
            rest, count = [row for row in rest if all(row is not each for each in picked)], 2 * count
        return differing

    def _probe(self, rows: list[Planned], copy_name: str) -> set[str]:
        tasks, differing = [], set()
        for row in rows:
            record = row.record
            done = self.values.succeeded(record.series, "loss", record.replicates)
            if not len(done):
                continue
            # Late replicates come first, so that state carried between calls has another history.
            late = done[-min(max(2, len(done) // 100), 50) if copy_name else -2 :]
            spans = (
                [(int(late[0]), int(late[-1]) + 1)]
                if late[-1] - late[0] < len(late)
                else [(int(late[-1]), int(late[-1]) + 1)]
            )
            if not row.job.needs_whole_blocks:
                # A generator with a fixed seed would give the first round the same draws again.
                twice = 2 * sorted(self._unseeded[record.series])[:3]
                spans += [(index, index + 1) for index in (*twice, int(done[0]))]
            tasks.append(Task([[row.job]], 0, 0, spans=tuple(spans), copy_name=copy_name))
        width = max((row.job.offer.width for row in rows), default=1)
        for task, outcome in self.dispatcher.run(tasks, width, Progress("", 0)) if tasks else ():
            (job,) = task.all_jobs
            names = {column: name for name, column in job.columns.items() if name in job.lineages}
            for each in (each for each in outcome.stretches if each.column in names):
                held = self.values.at(each.series, each.column, each.start, len(each.values))
                known = ~np.isnan(held)
                if not np.allclose(each.values[known], held[known], rtol=1e-10, atol=0):
                    differing.add(_key(job.lineages[names[each.column]]))
        return differing

    def require_shapes_agree(self, rows: list[Planned]) -> None:
        """Where y and θ differ in shape, only a call can tell whether a user's estimator bridges them."""
        doubtful = {
            row.job.estimator.identity: row.job
            for row in reversed(rows)
            if not (row.job.estimator.code.trusted or row.job.cell.signal)
            and row.job.offer.entries["y"] != row.job.offer.shape
        }
        tasks = [Task([[job]], 0, 0, spans=((0, 1),)) for job in doubtful.values()]
        for task, outcome in self.dispatcher.run(tasks, 1, Progress("", 0)) if tasks else ():
            (job,), error = task.all_jobs, outcome.stretches[0].errors.get(0, "")
            if error.startswith("ValueError: returned shape"):
                raise InputError(f"{job.estimator.name} {error.partition(' ')[2]}. The model offers {job.offer}")


def _keys(row: Planned) -> set[str]:
    return set(map(_key, row.job.lineages.values()))
