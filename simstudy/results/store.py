"""A results folder: replicates/*.parquet, requests/*.json, the traces of users' code, and summary.csv.

Files only ever appear whole, so a run killed at any moment leaves a folder that opens.
"""

import errno
import json
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from simstudy.notices import OutputWarning, warn
from simstudy.outputs import make_folder, remaining, replacing, set_aside, withdraw
from simstudy.results import parquet
from simstudy.results.records import Record, Request, Stretch, Trace
from simstudy.results.values import Values, runs
from simstudy.validation import InputError

_FLUSH_SECONDS = 1.5
_MOST_FILES = 8
_LARGE_FILE = 2**27
_TRACES = "simstudy-inputs.json"
_FAILURES = "part-failures.parquet"  # Apart from the values, so that a replicate which later succeeds can leave it.
_BEFORE_FORMAT_3: dict[str, Any] = {"told": None}  # What an estimator was told was not recorded.
_MERGING = ".replicates-merging"  # The folder's name while it holds some rows twice.


class _Failure(NamedTuple):
    error: str
    warning: str | None


def _parts(directory: Path) -> list[Path]:
    for name in ("replicates", _MERGING, "replicates"):
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(path for path in (directory / name).iterdir() if path.match("part-*.parquet"))
    return []


def request_files(directory: Path) -> list[Path]:
    return sorted((directory / "requests").glob("[0-9]" * 6 + ".json"))


def read_values(directory: Path, series: Collection[str] | None, values: Values) -> Values:
    while True:
        paths = _parts(directory)
        try:
            for path in paths:
                for stretch in parquet.read(path, series):
                    values.put(stretch)
            return values
        except InputError as error:
            if not isinstance(error.__context__, FileNotFoundError) or paths == _parts(directory):
                raise  # Otherwise a run has just merged the files.


def read_requests(directory: Path, latest_only: bool) -> list[Request]:
    """Oldest first."""
    paths = request_files(directory)
    if not paths:
        raise InputError(f"{directory} holds no results of `simstudy run`")
    return [_read_request(path) for path in paths[-1 if latest_only else 0 :]]


def _read_request(path: Path) -> Request:
    try:
        content = json.loads(path.read_bytes())
        parquet.require_known_format(content.pop("format_version"), path)
        records = [Record(**_BEFORE_FORMAT_3 | record) for record in content["records"]]
        return Request(**{**content, "records": records})
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Move it away; the replicates do not depend on it") from None


def read_traces(directory: Path) -> dict[str, Trace]:
    path = directory / _TRACES
    if not path.exists():
        return {}
    try:
        return {key: Trace(**trace) for key, trace in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Move it away, and users' code is computed again") from None


def _locked(lock: BaseFileLock) -> BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        message = f"waiting for another run that is writing to {Path(lock.lock_file).parent}"
        if isinstance(lock, SoftFileLock):
            message += f" (if none is, delete {lock.lock_file})"
        warn(message, OutputWarning)
        lock.acquire()
    return lock


def _repeats(records: list[Record], earlier: list[Record]) -> bool:
    """Whether they ask for the same. Under a precision target a request starts with fewer replicates than it ended."""

    def asked(record: Record) -> Any:
        if record.precision:
            return record.series, record.columns, record.precision, record.controls
        return record

    return list(map(asked, records)) == list(map(asked, earlier))


class Store:
    """A results folder opened for one run at a time. New values reach the disk within two seconds."""

    def __init__(self, directory: Path, provenance: dict[str, Any]) -> None:
        self.directory, self.provenance = make_folder(directory), provenance
        self._pending: list[Stretch] = []
        self._closing, self._writing = threading.Event(), threading.Lock()
        self._flusher = threading.Thread(target=self._flush_regularly, daemon=True)
        self._trouble: Exception | None = None
        self._request_path: Path | None = None
        self._request_text, self._has_changed = b"", False
        self._latest: list[Record] = []  # Of the request before this one.
        self._failures: dict[tuple[str, str], dict[int, _Failure]] = {}

    def __enter__(self) -> "Store":
        try:
            self._lock = _locked(FileLock(self.directory / ".lock"))
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            self._lock = _locked(SoftFileLock(self.directory / ".lock-held"))  # Some network file systems lock nothing.
        try:
            self._tidy()
            self.traces = read_traces(self.directory)
            self._traces_text = self._traces_as_text()
            self._read_failures()
        except BaseException:
            self._lock.release()
            raise
        self._flusher.start()
        return self

    def __exit__(self, kind: Any, *exception: Any) -> None:
        try:
            self._closing.set()
            self._flusher.join()
            self._flush()
            if kind is None:
                self._merge()
        finally:
            self._lock.release()

    def add(self, stretches: Iterable[Stretch]) -> None:
        self._pending.extend(stretches)
        if self._trouble is not None:
            raise self._trouble

    def write_request(self, request: Request) -> None:
        """Make this the folder's latest request. Writing again during a run updates it."""
        self._flush()
        content = {**vars(request), "records": [vars(record) for record in request.records]}
        if self._request_path is None:
            earlier = request_files(self.directory)
            self._latest = _read_request(earlier[-1]).records if earlier else []
            repeated = _repeats(request.records, self._latest)
            number = int(earlier[-1].stem) if earlier else 0
            if not (earlier and repeated):
                number += 1
            self._request_path = self.directory / "requests" / f"{number:06}.json"
            self._has_changed |= not repeated
        if self._has_changed:
            self.outdate()
        text = json.dumps({"format_version": parquet.FORMAT_VERSION, **content}).encode()
        if text != self._request_text:
            with replacing(self._request_path) as file:
                file.write(text)
        self._request_text = text

    def finish(self, request: Request) -> None:
        self._has_changed |= request.records != self._latest
        self.write_request(request)
        withdraw(self.directory, "summary")  # The run now writes it again.

    def outdate(self) -> None:
        """The summary and the report of the folder as it was would pass for its present numbers."""
        self._has_changed = True
        if folder := set_aside(self.directory, "report", along_with="summary"):
            renew = f"For a new one: simstudy report {self.directory}"
            warn(f"this run outdates the report, which has moved to {folder}. {renew}", OutputWarning)
            for path in remaining(self.directory, "report"):
                warn(f"{path} was edited, so it stays, with the older numbers", OutputWarning)
        withdraw(self.directory, "summary")

    def _read_failures(self) -> None:
        path = self.directory / "replicates" / _FAILURES
        if not path.exists():
            return
        for stretch in parquet.read(path):
            self._note_failures(stretch)
        if parquet.metadata(path)["format_version"] < parquet.FORMAT_VERSION:
            self._write_part(path, self._failed())  # So that all the files have the same columns.

    def _tidy(self) -> None:
        """Finish what a killed run left undone."""
        parts = _parts(self.directory)
        merged = {name for path in parts for name in parquet.metadata(path).get("replaces", [])}
        for path in parts:
            if path.name in merged:
                path.unlink()
        if (self.directory / _MERGING).exists():
            (self.directory / _MERGING).rename(self.directory / "replicates")
        for name in ("replicates", "requests"):
            for partial in make_folder(self.directory / name).glob(".*.partial"):
                partial.unlink()

    def _flush_regularly(self) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                self._flush()
        except Exception as error:  # A full disk. The run stops at its next result.
            self._trouble = error

    def _traces_as_text(self) -> bytes:
        return json.dumps({key: vars(trace) for key, trace in list(self.traces.items())}, indent=1).encode()

    def _flush(self) -> None:
        with self._writing:
            stretches = self._pending[:]
            if (text := self._traces_as_text()) != self._traces_text:  # Before the values that rest on them.
                with replacing(self.directory / _TRACES) as file:
                    file.write(text)
                self._traces_text = text
            failures_changed = [self._note_failures(stretch) for stretch in stretches]
            values = [part for stretch in stretches for part in stretch.successes()]
            if (values or any(failures_changed)) and not self._has_changed:
                self.outdate()
            if any(failures_changed):
                self._write_part(self.directory / "replicates" / _FAILURES, self._failed())
            if values:
                self._write_part(self.directory / "replicates" / f"part-{uuid.uuid4().hex}.parquet", values)
            del self._pending[: len(stretches)]

    def _note_failures(self, stretch: Stretch) -> bool:
        """Let the stretch replace what was known of its replicates, and say whether that changed anything."""
        key = stretch.series, stretch.column
        known = self._failures.get(key, {})
        if not (known or stretch.errors):
            return False
        inside = range(stretch.start, stretch.start + len(stretch.values))
        outside = {index: failure for index, failure in known.items() if index not in inside}
        new = {index: _Failure(error, stretch.warnings.get(index)) for index, error in stretch.errors.items()}
        self._failures[key] = outside | new
        return self._failures[key] != known

    def _failed(self) -> Iterator[Stretch]:
        for (series, column), failures in self._failures.items():
            has_failed = np.zeros(max(failures, default=-1) + 1, dtype=bool)
            has_failed[list(failures)] = True
            for start, stop in runs(has_failed):
                errors = {index: failures[index].error for index in range(start, stop)}
                warnings = {index: text for index in errors if (text := failures[index].warning)}
                yield Stretch(series, column, start, np.full(stop - start, np.nan), errors, warnings)

    def _write_part(self, path: Path, stretches: Iterable[Stretch], **metadata: Any) -> None:
        with replacing(path) as file:
            parquet.write(file, stretches, {"provenance": self.provenance, **metadata})

    def _merge(self) -> None:
        """Merge small files. Those of older formats go with them, since R and pandas expect one set of columns."""
        parts = [path for path in _parts(self.directory) if path.name != _FAILURES]
        older = [path for path in parts if parquet.metadata(path)["format_version"] < parquet.FORMAT_VERSION]
        small = [path for path in parts if path.stat().st_size < _LARGE_FILE or path in older]
        if older or len(small) >= _MOST_FILES:
            self._replace_by_one(small)

    def _replace_by_one(self, paths: list[Path]) -> None:
        folder, name = self.directory / "replicates", f"part-{uuid.uuid4().hex}.parquet"
        stretches = (stretch for path in paths for stretch in parquet.read(path))
        self._write_part(folder / f".{name}.partial", stretches, replaces=[path.name for path in paths])
        with suppress(PermissionError):  # On Windows a reader holds the folder, and a later run merges.
            folder = folder.rename(self.directory / _MERGING)
            (folder / f".{name}.partial").rename(folder / name)
        self._tidy()
