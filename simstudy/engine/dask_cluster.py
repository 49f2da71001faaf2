"""`--scheduler ADDRESS`: joblib's Dask backend on that cluster, with plain messages when the cluster fails."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

import joblib

from simstudy.engine.progress import say
from simstudy.validation import InputError

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKERS_SECONDS = 600
_WATCH_EVERY_SECONDS = 0.1
_LOGS = ("distributed", "distributed.client", "tornado.application")  # Dask's event loop is Tornado's.


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Within it, joblib sends its tasks to the cluster. It gives Dask's client."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install simstudy with its [dask] extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with _quiet_logs(), client:
        if not client.nthreads():
            say(f"waiting up to ten minutes for a worker to join {address}")
            try:
                client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
            except TimeoutError:
                raise ConnectionError(f"the Dask scheduler at {address} has had no worker for ten minutes") from None
        with joblib.parallel_config(backend=_backend(client)):
            yield client


def _backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class AlwaysOnTheCluster(DaskDistributedBackend):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            """joblib would take a cluster of one thread as a reason to compute here."""
            return max(2, int(super().effective_n_jobs(n_jobs)))

        def submit(self, func: Any, callback: Callable[[Any], None]) -> Any:
            task = super().submit(func, callback)
            client.loop.add_callback(_report_if_lost, client, task, callback)
            return task

    return AlwaysOnTheCluster(client=client, wait_for_workers_timeout=_WAIT_FOR_WORKERS_SECONDS)


async def _report_if_lost(client: Any, task: Future[Any], report: Callable[[Any], None]) -> None:
    """joblib hears only of tasks that give a result. It would wait for ever for one that the cluster has lost."""
    while not task.done():
        if client.status != "running":
            report(ConnectionError())
            return
        await asyncio.sleep(_WATCH_EVERY_SECONDS)
    error = task.exception()
    if error is not None:
        report(error)


@contextmanager
def _quiet_logs() -> Iterator[None]:
    """They print a traceback where we give a message."""
    levels = {log: log.level for log in map(logging.getLogger, _LOGS)}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


@contextmanager
def plain_errors(client: Any, address: str | None) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise ChildProcessError("Dask's workers keep dying, perhaps for lack of memory") from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError | ConnectionError):
            raise
        raise ConnectionError(f"the Dask scheduler at {address} has gone") from None
