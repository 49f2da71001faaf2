"""Computing an archive's replicates again, and comparing them with those that it holds."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from simstudy.archive import rows
from simstudy.archive.manifest import Manifest
from simstudy.archive.stored import lengths
from simstudy.engine import cutting
from simstudy.engine.controlled import Pilots
from simstudy.engine.plan import Planned
from simstudy.engine.progress import Progress
from simstudy.engine.rounds import Rounds
from simstudy.engine.workers import Workers
from simstudy.results.records import Record
from simstudy.results.results import Results
from simstudy.results.values import Values, runs
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import Array, InputError

ROUNDING = 1e-8  # Of a value, or of the mean size of its column if that is larger.
_SHARE_SAMPLED = 0.02
_FEWEST_SAMPLED = 4
_DIED = "did not return"  # How a stored failure speaks of a crash or a timeout.

Agreement = Literal["identical", "differs only by rounding", "DIFFERS", "unchecked"]


@dataclass
class RowVerdict:
    agreement: Agreement
    replicates: int = 0  # How many were computed again.
    notes: list[str] = field(default_factory=list)


class _ArchiveCatalogue(Catalogue):
    """Knows only the archive's names. This is the one place where a name could lead to the archive's code."""

    def __init__(self, manifest: Manifest, workdir: Path, run_code: bool) -> None:
        super().__init__()
        self.manifest, self.workdir, self.run_code = manifest, workdir, run_code

    def is_allowed(self, group: str, name: str) -> bool:
        definition = self.manifest.definitions.get(group, {}).get(name)
        return definition is not None and (self.run_code or definition.is_ours)

    def definition(self, group: str, name: str, folders: list[Path]) -> tuple[Mapping[str, Any], list[Path]]:
        if not self.is_allowed(group, name):
            raise InputError(f"the {group} {name} is not one of simstudy's own")
        definition = self.manifest.definitions[group][name]
        return definition.config, [self.workdir / folder for folder in definition.folders]


class Recomputation:
    """`inputs` has the names of what the archive's code read on the way."""

    def __init__(self, results: Results, manifest: Manifest, root: Path, run_code: bool) -> None:
        self.results, self.manifest, self.root = results, manifest, root
        self.catalogue = _ArchiveCatalogue(manifest, root / manifest.workdir, run_code)
        self.verdicts = [RowVerdict("unchecked") for _ in results.records]
        self.inputs: set[str] = set()
        self._fresh = Values()

    def run(self, everything: bool, jobs: int | None) -> list[RowVerdict]:
        plan = self._plan()
        samples = _Samples(everything)
        asked = {index: self._spans(self.results.records[index], samples) for index in plan}
        with Workers(jobs) as workers:
            rounds = Rounds(workers)
            self._compute(rounds, [cutting.Gap(plan[index].job, *span) for index in plan for span in asked[index]])
            if everything:
                self._compute(rounds, self._controls(rounds, plan))
        for index, row in plan.items():
            self._judge(index, row, asked[index], everything)
        return self.verdicts

    def _plan(self) -> dict[int, Planned]:
        """By their positions. Rows with the same functions are planned together, so a fault stops no others."""
        groups: dict[tuple[str, ...], dict[int, Any]] = defaultdict(dict)
        for index, record in enumerate(self.results.records):
            choices = rows.choices_of(record)
            barred = [name for group, name in choices.items() if not self.catalogue.is_allowed(group, name)]
            if barred:
                self.verdicts[index].notes.append(f"it needs --run-code for {' and '.join(barred)}")
                continue
            without = [name for name in rows.metrics_of(record) if not self.catalogue.is_allowed("metric", name)]
            if without:
                self.verdicts[index].notes.append(f"{' and '.join(without)} unchecked, without --run-code")
            settings = rows.settings_of(record, without, index in self.manifest.with_arrays)
            groups[(*choices.values(), str(record.cell.get("model.design")))][index] = settings
        plan: dict[int, Planned] = {}
        for entries in groups.values():
            try:
                plan |= dict(zip(entries, self._planned(list(entries.values()))))
            except InputError as error:
                for index in entries:
                    self._cannot_run(index, str(error).replace(str(self.root), "…"))
        return plan

    def _planned(self, entries: list[Any]) -> list[Planned]:
        workdir = self.root / self.manifest.workdir
        folder = workdir / self.manifest.experiment_folder
        for entry in entries:
            (design,) = entry.get("model.design", [None])
            if "signal" in entry and rows.is_design_file(design):
                entry["model.design"] = [self._packed(design, [folder, workdir])]
        return rows.planned(entries, self.catalogue, folder)

    def _packed(self, name: str, folders: list[Path]) -> str:
        for folder in folders:
            path = Path(os.path.normpath(folder / name))
            if path.is_relative_to(self.root) and path.is_file():
                return str(path)
        raise InputError(f"{name} is not in the archive")

    def _cannot_run(self, index: int, reason: str) -> None:
        """With all its files there, a row that cannot be computed again has failed its check."""
        verdict = self.verdicts[index]
        needs = (*self.manifest.left_out, *self.manifest.variables, *self.manifest.programs)
        is_excused = any(name in reason for name in needs) or "no Rscript" in reason
        verdict.agreement = "unchecked" if is_excused else "DIFFERS"
        verdict.notes.insert(0, f"it cannot be computed again: {reason}")

    def _spans(self, record: Record, samples: "_Samples") -> list[tuple[int, int]]:
        """A replicate that crashed or ran out of time is not tried again, since it might never end."""
        wanted = samples.of(record).copy()
        for column in record.columns.values():
            errors = self.results.held.errors(record.series, column, record.replicates)
            wanted[[replicate for replicate, error in errors.items() if _DIED in error]] = False
        return runs(wanted)

    def _compute(self, rounds: Rounds, gaps: list[cutting.Gap]) -> None:
        if not gaps:
            return
        count = rounds.workers.count(max(gap.job.offer.width for gap in gaps))
        with Progress("verify", sum(gap.stop - gap.start for gap in gaps)) as progress:
            for _, result in rounds.run(cutting.cut(gaps, count), count, progress):
                for stretch in result.stretches:
                    self._fresh.put(stretch)
                self.inputs.update(*result.context.inputs.values())
                progress.advance(sum(len(stretch.values) for stretch in result.stretches if stretch.column == "loss"))

    def _controls(self, rounds: Rounds, plan: dict[int, Planned]) -> list[cutting.Gap]:
        pilots, gaps = Pilots(rounds, self._fresh), []
        for index, row in plan.items():
            gaps += pilots.gaps(replace(row, record=replace(self.results.records[index], series=row.job.series)))
        return gaps

    def _judge(self, index: int, row: Planned, spans: list[tuple[int, int]], everything: bool) -> None:
        record, verdict = self.results.records[index], self.verdicts[index]
        if not spans:
            verdict.notes.append("its replicates crashed or ran out of time")
            return
        replicates = np.concatenate([np.arange(*span) for span in spans])
        verdict.replicates = len(replicates)
        compared = [(name, record.columns[name], column, replicates) for name, column in row.job.columns.items()]
        if everything:
            controls = {name: length for name, length in lengths(record).items() if name not in record.columns.values()}
            compared += [(name, name, name, np.arange(length)) for name, length in controls.items()]
        largest = 0.0
        for name, stored_as, computed_as, at in compared:
            if name == "seconds":  # No two runs take the same time.
                continue
            held = self.results.held.at(record.series, stored_as, 0, at[-1] + 1)[at]
            fresh = self._fresh.at(row.job.series, computed_as, 0, at[-1] + 1)[at]
            differences = _relative_differences(held, fresh)
            worst = int(differences.argmax())
            if differences[worst] > ROUNDING:
                error = self._fresh.errors(row.job.series, computed_as, at[-1] + 1).get(at[worst])
                if error:
                    return self._cannot_run(index, error.replace(str(self.root), "…"))
                verdict.agreement = "DIFFERS"
                verdict.notes.insert(0, f"{name} of replicate {at[worst]} is {held[worst]}, and {fresh[worst]} here")
                return
            largest = max(largest, differences[worst])
        verdict.agreement = "differs only by rounding" if largest else "identical"
        if largest:
            verdict.notes.insert(0, f"by at most {largest:.0e} of a value")


def _relative_differences(held: Array, fresh: Array) -> Array:
    """A failure agrees only with a failure."""
    sizes = np.abs(held[np.isfinite(held)])
    with np.errstate(all="ignore"):
        differences = np.abs(held - fresh) / np.maximum(np.abs(held), sizes.mean() if len(sizes) else 0)
    are_equal = (held == fresh) | (np.isnan(held) & np.isnan(fresh))
    return np.where(are_equal, 0, np.nan_to_num(differences, nan=math.inf))


def sample(count: int, rng: np.random.Generator) -> Array:
    """A mask of the replicates to check: two stretches that do not overlap. The first replicate follows the last."""
    length = math.ceil(max(_FEWEST_SAMPLED, _SHARE_SAMPLED * count) / 2)
    unsampled = max(count - 2 * length, 0)
    first = rng.integers(count)
    second = first + length + rng.integers(unsampled + 1)
    wanted = np.zeros(count, dtype=bool)
    for start in (first, second):
        wanted[(start + np.arange(length)) % count] = True
    return wanted


class _Samples:
    """Replicates at places that no author can foresee. The rows of a cell share them."""

    def __init__(self, everything: bool) -> None:
        self._everything = everything
        self._rng = np.random.default_rng()
        self._drawn: dict[tuple[str, int], Array] = {}

    def of(self, record: Record) -> Array:
        key, count = (record.draws, record.replicates), record.replicates
        if self._everything:
            return np.ones(count, dtype=bool)
        if key not in self._drawn:
            self._drawn[key] = sample(count, self._rng)
        return self._drawn[key]
