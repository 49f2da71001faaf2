"""Where tasks run: threads for our kernels, processes for users' code, or a Dask cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any
from warnings import catch_warnings, filterwarnings

from joblib import Parallel, cpu_count, delayed, parallel_config

from simstudy.checks import InputError, Range, checked
from simstudy.engine.measure import Task, run_task
from simstudy.results.records import Stretch

# Each worker holds a few arrays of length p. By default their number is kept within this many coordinates.
_COORDINATES_IN_MEMORY = 25_000_000


class WorkerDiedError(ChildProcessError):
    pass


def _set_up_worker(parent: int, folder: Path) -> None:
    """A worker ends when its parent does, even by kill -9. joblib reuses workers only while `folder` is the same."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """`jobs` local workers (all cores by default), or those of the Dask scheduler at `scheduler`."""

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.jobs = None if jobs in (None, -1) else checked("jobs", jobs, Annotated[int, Range(1, 1024)])
        self.scheduler = scheduler
        self._client: Any = None
        self._deaths: tuple[type[Exception], ...] = (BrokenExecutor,)

    def __enter__(self) -> "Workers":
        if self.scheduler is not None:
            try:
                from distributed import Client, KilledWorker
            except ImportError:
                raise InputError("--scheduler needs Dask: install simstudy with its [dask] extra") from None
            try:
                self._client = Client(self.scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach the Dask scheduler at {self.scheduler}: {error}") from None
            self._deaths = (KilledWorker,)
            if not self._client.nthreads():
                print(f"simstudy: waiting up to ten minutes for a worker to join {self.scheduler}", file=sys.stderr)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._client is not None:
            self._client.close()

    def count(self, width: int) -> int:
        """How many tasks run at once, when a replicate has `width` coordinates."""
        if self._client is not None:
            return max(2, sum(self._client.nthreads().values()))
        return self.jobs or min(cpu_count(), max(2, _COORDINATES_IN_MEMORY // width))

    @contextmanager
    def running(self, tasks: Iterable[Task], count: int, users_code: bool) -> Iterator[Iterator[list[Stretch]]]:
        """The results of each task as it finishes. With `count` 1, tasks run in this process."""
        if count == 1:
            yield map(run_task, tasks)
            return
        backend: dict[str, Any] = {"backend": "threading"}
        if self._client is not None:
            backend = {"backend": "dask", "client": self._client, "wait_for_workers_timeout": 600}
        elif users_code:
            backend = {"backend": "loky", "inner_max_num_threads": 1}
            backend |= {"initializer": _set_up_worker, "initargs": (os.getpid(), Path.cwd())}
        with ExitStack() as stack:
            stack.enter_context(parallel_config(**backend))
            parallel = Parallel(count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            results = None
            try:
                results = parallel(delayed(run_task)(task) for task in tasks)
                yield results
            except self._deaths as error:
                raise WorkerDiedError(str(error).splitlines()[0]) from None
            finally:
                if results is not None:
                    with catch_warnings():  # Leaving early is deliberate, and stops the workers.
                        filterwarnings("ignore", module="joblib")
                        results.close()
