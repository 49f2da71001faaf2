"""A plan is a checked list of jobs, each with the record that will describe it in the summary."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from simstudy.engine.cells import Job
from simstudy.results.records import CONTROLS, Record
from simstudy.validation import InputError

MAX_VALUES = 200_000_000


@dataclass(frozen=True)
class Planned:
    job: Job
    record: Record

    def salted(self, salts: Mapping[str, str]) -> "Planned":
        if not any(salts.values()):
            return self
        job = replace(self.job, salts=salts)
        return Planned(job, replace(self.record, series=job.series, columns=job.columns, code=job.versions))


@dataclass
class Plan:
    name: str
    rows: list[Planned] = field(default_factory=list)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    presentation: dict[str, Any] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [row.record for row in self.rows]


def values_needed(records: list[Record]) -> int:
    values = 0
    for record in records:
        columns = len(record.columns) + CONTROLS if record.controls else len(record.columns)
        values += record.replicates * columns
    return values


def require_values_fit(records: list[Record]) -> None:
    if (values := values_needed(records)) > MAX_VALUES:
        raise InputError(
            f"this study needs {values:,} values (cells × estimators × replicates × metrics and controls); "
            f"the limit is {MAX_VALUES:,}. Split it into several runs"
        )
