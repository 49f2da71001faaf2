"""Worker processes for users' code, so that a crash, an exit or a hang costs one replicate.

They outlive a run, and serve the next one unless the environment or something that they loaded has changed.
"""

import atexit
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
_IDLE_SECONDS = 300
_BOOT = "import sys; sys.path[:] = sys.argv[3:]; from simstudy.usercode.worker import serve; serve(*sys.argv[1:3])"
_PRELOAD = "simstudy.engine.measure"
# A thread count changes the last bits of a dot product, and a hash seed the order of a set.
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS")
_FIXED = dict.fromkeys(_THREADS, "1") | {"PYTHONHASHSEED": "0"}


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
    """A call that is taking long. It goes on, and `revisit(ticket)` asks after it."""

    place: Place
    seconds: float
    ticket: str


def _surroundings() -> tuple[Any, ...]:
    return dict(os.environ), [str(entry) for entry in sys.path], os.getpid()


class _Worker:
    def __init__(self) -> None:
        environment, path, _ = self.surroundings = _surroundings()
        self.folder = Path(tempfile.mkdtemp(prefix="simstudy-"))
        (self.folder / "place").write_bytes(bytes(inside.PLACE_BYTES))
        # A group of its own keeps Ctrl-C away from users' code, which might swallow it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, str(self.folder), _PRELOAD, *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | _FIXED,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.answers = queue.SimpleQueue[bytes]()
        self.run, self.rested_at = "", time.monotonic()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as pipe:
            inside.receive_into(self.answers, pipe)

    def begin(self, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float | None = None) -> None:
        self.timeout, self.place, self.since = timeout, Place(0, 0, 0), time.monotonic()
        with suppress(OSError):  # If it has died, `follow` says so.
            inside.send(self.process.stdin, (Path.cwd(), function, arguments))  # type: ignore[arg-type]

    def _look(self) -> float:
        """How long the present call has taken."""
        with suppress(OSError):
            if (place := Place(*memoryview((self.folder / "place").read_bytes()).cast("q"))) != self.place:
                self.place, self.since = place, time.monotonic()
        return time.monotonic() - self.since

    def follow(self, patience: float) -> Any:
        """The answer, a Death, or Stalled once a single call has taken `patience` seconds."""
        while self.run not in _abandoned:
            try:
                if answer := self.answers.get(timeout=_POLL_SECONDS):
                    value, error = pickle.loads(answer)
                    if error is not None:
                        raise error
                    return value
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(1)
                break
            except queue.Empty:
                if self.process.poll() is not None:  # A child of its own may hold the pipe open.
                    break
            seconds = self._look()
            if self.place.site and self.timeout is not None and seconds > self.timeout * self.place.rows:
                self.end()
                return Death(self.place, f"it took longer than timeout={self.timeout:g} seconds", False)
            if self.place.site and seconds >= patience:
                return Stalled(self.place, seconds, uuid.uuid4().hex)
        self._look()
        self.end()
        code = self.process.returncode
        name = signal.Signals(-code).name if -code in signal.valid_signals() and -code < 32 else ""
        cause = f"its process was ended by {name}" if name else f"its process exited with status {code}"
        cause += ", as happens when memory runs out" * (name == "SIGKILL")
        return Death(self.place, cause, name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP"))

    def end(self) -> None:
        if self.surroundings[2] == os.getpid() and self.folder.exists():
            with suppress(OSError):
                self.process.kill() if sys.platform == "win32" else os.killpg(self.process.pid, signal.SIGKILL)
            with suppress(OSError):
                self.process.stdin.close()  # type: ignore[union-attr]
            self.process.wait()
            shutil.rmtree(self.folder, ignore_errors=True)


_changes = threading.Condition()
_idle: list[_Worker] = []
_starting: list[_Worker] = []
_parked: dict[str, _Worker] = {}
_abandoned: set[str] = set()
_waiting = 0


def _rest(worker: _Worker, ticket: str = "") -> None:
    with _changes:
        worker.rested_at = time.monotonic()
        _parked.update({ticket: worker}) if ticket else _idle.append(worker)
        _changes.notify_all()


def _start_one() -> None:
    """Start a worker in the background. Whoever is waiting takes it, or another that is free sooner."""
    worker = _Worker()
    _starting.append(worker)

    def look_after() -> None:
        worker.answers.get()
        with _changes:
            _starting.remove(worker)
            _rest(worker)
        while worker.process.poll() is None:
            time.sleep(5)
            with _changes:  # Nobody has asked after it for minutes.
                if time.monotonic() - worker.rested_at > _IDLE_SECONDS and worker in (*_idle, *_parked.values()):
                    _idle[:] = [each for each in _idle if each is not worker]
                    worker.end()

    threading.Thread(target=look_after, daemon=True).start()


def have_one_ready() -> None:
    with _changes:
        if not (_idle or _starting):
            _start_one()


def _take(run: str) -> _Worker:
    global _waiting
    for _ in range(len(_idle) + len(_starting) + 3):
        with _changes:
            _waiting += 1
            try:
                while not _idle:
                    if len(_starting) < _waiting:
                        _start_one()
                    _changes.wait(1)
            finally:
                _waiting -= 1
            worker = _idle.pop()
        if worker.surroundings == _surroundings() and worker.process.poll() is None:
            if worker.run == run:
                return worker
            worker.run = run
            worker.begin(inside.is_outdated, ())
            if worker.follow(float("inf")) is False or run in _abandoned:
                return worker
        worker.end()
    raise ChildProcessError("no worker process could be started")


def _settle(worker: _Worker, patience: float) -> Any:
    try:
        outcome = worker.follow(patience)
    except Exception:
        _rest(worker)
        raise
    except BaseException:
        worker.end()
        raise
    if not isinstance(outcome, Death):
        _rest(worker, outcome.ticket if isinstance(outcome, Stalled) else "")
    return outcome


def attempt(
    run: str,
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float | None = None,
    patience: float = float("inf"),
) -> Any:
    """`function(*arguments)` in a worker: its value, a Death, or Stalled. `run` names the caller, for `abandon`."""
    worker = _take(run)
    worker.begin(function, arguments, timeout)
    return _settle(worker, patience)


def revisit(ticket: str, patience: float = 0) -> Any:
    """What `attempt` gives, by default without waiting. None if the call is no longer here."""
    worker = _parked.pop(ticket, None)
    return worker and _settle(worker, patience)


def abandon(run: str) -> None:
    """Stop whatever is still running for this caller."""
    _abandoned.add(run)
    for ticket, worker in list(_parked.items()):
        if worker.run == run:
            _parked.pop(ticket, worker).end()


@atexit.register
def _end_all() -> None:
    for worker in (*_idle, *_starting, *_parked.values()):
        worker.end()


def _forget_all() -> None:
    for workers in (_idle, _starting, _parked):
        workers.clear()


if sys.platform != "win32":  # A forked child starts workers of its own.
    os.register_at_fork(after_in_child=_forget_all)
