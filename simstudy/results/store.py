"""A results folder: replicates/*.parquet, requests/*.json and summary.csv.

Files are only ever added whole, so a run killed at any moment leaves a folder that opens.
"""

import json
import sys
import threading
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simstudy.checks import InputError
from simstudy.outputs import make_folder, replacing, withdraw
from simstudy.results import parquet
from simstudy.results.records import Record, Request, Stretch
from simstudy.results.values import Values

_FLUSH_SECONDS = 1.5
_MOST_FILES = 8
_LARGE_FILE = 2**27


def _parts(directory: Path) -> list[Path]:
    return sorted((directory / "replicates").glob("part-*.parquet"))


def _request_files(directory: Path) -> list[Path]:
    return sorted((directory / "requests").glob("[0-9]" * 6 + ".json"))


def read_values(directory: Path, series: Collection[str] | None, values: Values) -> Values:
    for path in _parts(directory):
        for result in parquet.read(path, series):
            values.put(result)
    return values


def read_requests(directory: Path, latest_only: bool) -> list[Request]:
    """Oldest first."""
    paths = _request_files(directory)
    if not paths:
        raise InputError(f"{directory} holds no results of `simstudy run`")
    return [_read_request(path) for path in paths[-1 if latest_only else 0 :]]


def _read_request(path: Path) -> Request:
    try:
        content = json.loads(path.read_bytes())
        parquet.require_known_format(content.pop("format_version"), path)
        return Request(**{**content, "records": [Record(**record) for record in content["records"]]})
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Move it away; the replicates do not depend on it") from None


class Store:
    """A results folder opened for one run at a time. New values reach the disk within two seconds."""

    def __init__(self, directory: Path, provenance: dict[str, Any]) -> None:
        self.directory, self.provenance = directory, provenance
        self._lock = FileLock(make_folder(directory) / ".lock")
        self._pending: list[Stretch] = []
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_regularly, daemon=True)
        self._failure: Exception | None = None
        self._request_path: Path | None = None

    def __enter__(self) -> "Store":
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            print(f"simstudy: waiting for another run that is writing to {self.directory}", file=sys.stderr)
            self._lock.acquire()
        try:
            self._tidy()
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
                self._merge_small_files()
        finally:
            self._lock.release()

    def add(self, results: Iterable[Stretch]) -> None:
        self._pending.extend(results)
        if self._failure is not None:
            raise self._failure

    def write_request(self, request: Request) -> None:
        """Make this the folder's latest request. Writing again during a run updates it."""
        content = {**vars(request), "records": [vars(record) for record in request.records]}
        if self._request_path is None:
            earlier = _request_files(self.directory)
            repeated = earlier and _read_request(earlier[-1]).records == request.records
            number = int(earlier[-1].stem) + (not repeated) if earlier else 1
            self._request_path = self.directory / "requests" / f"{number:06}.json"
            if not repeated:  # Until this run ends, the old summary would pass for its result.
                withdraw(self.directory, "summary")
        with replacing(self._request_path) as file:
            file.write(json.dumps({"format_version": parquet.FORMAT_VERSION, **content}).encode())

    def _tidy(self) -> None:
        """Finish what a killed run left undone."""
        for name in ("replicates", "requests"):
            for partial in make_folder(self.directory / name).glob(".*.partial"):
                partial.unlink()
        parts = _parts(self.directory)
        merged = {name for path in parts for name in parquet.metadata(path).get("replaces", [])}
        for path in parts:
            if path.name in merged:
                path.unlink()

    def _flush_regularly(self) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                self._flush()
        except Exception as error:  # A full disk. The run stops at its next result.
            self._failure = error

    def _flush(self) -> None:
        if count := len(self._pending):
            self._write_part(self._pending[:count], {"provenance": self.provenance})
            del self._pending[:count]

    def _write_part(self, results: Iterable[Stretch], metadata: dict[str, Any]) -> None:
        with replacing(self.directory / "replicates" / f"part-{uuid.uuid4().hex}.parquet") as file:
            parquet.write(file, results, metadata)

    def _merge_small_files(self) -> None:
        small = [path for path in _parts(self.directory) if path.stat().st_size < _LARGE_FILE]
        if len(small) > _MOST_FILES:
            metadata = {"provenance": self.provenance, "replaces": [path.name for path in small]}
            self._write_part((result for path in small for result in parquet.read(path)), metadata)
            for path in small:
                path.unlink()
