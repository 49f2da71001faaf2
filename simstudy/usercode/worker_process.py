"""One worker process, as its parent sees it."""

import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.usercode import worker as inside

_POLL_SECONDS = 0.05
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from simstudy.usercode.worker import serve; serve(*sys.argv[1:3])"
_PRELOAD = "simstudy.engine.measure"
# A thread count changes the last bits of a dot product, and a hash seed the order of a set.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS")
_FIXED = dict.fromkeys(_THREADS, "1") | {"PYTHONHASHSEED": "0"}
_SENT_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")


class Surroundings(NamedTuple):
    """What a user's code sees of the process that asked for it."""

    folder: Path
    variables: dict[str, str]
    import_path: list[str]

    @classmethod
    def here(cls) -> "Surroundings":
        return cls(Path.cwd(), dict(os.environ), [str(entry) for entry in sys.path])


class Place(NamedTuple):
    """A call of a user's function. Site 0 is anything else."""

    site: int
    first: int
    rows: int


class Death(NamedTuple):
    place: Place
    cause: str
    from_outside: bool  # Someone may have killed it, so it is no proof against the replicate.


class Stalled(NamedTuple):
    """A call that is taking long. It goes on, and `isolation.resume(ticket)` waits for it again."""

    place: Place
    seconds: float
    ticket: str


class WorkerProcess:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.scratch = Path(tempfile.mkdtemp(prefix="simstudy-"))
        (self.scratch / "place").write_bytes(bytes(inside.PLACE_BYTES))
        # A group of its own keeps Ctrl-C away from users' code, which might swallow it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(self.scratch), _PRELOAD, *surroundings.import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=surroundings.variables | _FIXED,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._answers = queue.SimpleQueue[bytes]()
        self.run = ""  # The latest one that it served.
        self.rested_at = time.monotonic()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            inside.receive_into(self._answers, pipe)

    def wait_until_ready(self) -> None:
        self._answers.get()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def suits(self, surroundings: Surroundings) -> bool:
        own = self.surroundings
        return own.variables == surroundings.variables and own.import_path == surroundings.import_path

    def begin(
        self, folder: Path, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float | None = None
    ) -> None:
        self._timeout, self._place, self._since = timeout, Place(0, 0, 0), time.monotonic()
        with suppress(OSError):  # If it has died, `follow` says so.
            inside.send(self._process.stdin, (folder, function, arguments))  # type: ignore[arg-type]

    def follow(self, patience: float, is_wanted: Callable[[], bool]) -> Any:
        """The answer, a Death, or Stalled once a single call has taken `patience` seconds."""
        while is_wanted():
            try:
                answer = self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if not self.is_alive:  # A child of its own may hold the pipe open.
                    break
                if overdue := self._overdue(patience):
                    return overdue
                continue
            if not answer:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
                break
            value, error = pickle.loads(answer)
            if error is not None:
                raise error
            return value
        return self._death()

    def _read_place(self) -> None:
        with suppress(OSError):
            place = Place(*memoryview((self.scratch / "place").read_bytes()).cast("q"))
            if place != self._place:
                self._place, self._since = place, time.monotonic()

    def _overdue(self, patience: float) -> Death | Stalled | None:
        self._read_place()
        if not self._place.site:
            return None
        seconds = time.monotonic() - self._since
        if self._timeout is not None and seconds > self._timeout * self._place.rows:
            self.end()
            return Death(self._place, f"it took longer than timeout={self._timeout:g} seconds", from_outside=False)
        if seconds >= patience:
            return Stalled(self._place, seconds, uuid.uuid4().hex)
        return None

    def _death(self) -> Death:
        self._read_place()
        self.end()
        status = self._process.returncode
        if -status not in set(signal.Signals):
            return Death(self._place, f"its process exited with status {status}", from_outside=False)
        name = signal.Signals(-status).name
        cause = f"its process was ended by {name}"
        if name == "SIGKILL":
            cause += ", as happens when memory runs out"
        return Death(self._place, cause, from_outside=name in _SENT_FROM_OUTSIDE)

    def end(self) -> None:
        if not self.scratch.exists():  # It has been ended, and its number may be another's by now.
            self._process.poll()
            return
        with suppress(OSError):
            inside.end_with_children(self._process.pid)
        with suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]
        self._process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)
