"""The inside of a worker process: it runs what it is sent, and keeps a note of the call that it is in."""

import gc
import mmap
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

PLACE_BYTES = 24
# The site of the call in progress or 0, its first replicate, and how many it covers. The parent reads it after a crash.
place = memoryview(bytearray(PLACE_BYTES)).cast("q")
scratch: Path | None = None  # A folder that goes when the worker does. None in any other process.
_started = time.time()


def send(pipe: IO[bytes], message: Any) -> None:
    content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    pipe.write(len(content).to_bytes(8))
    pipe.write(content)
    pipe.flush()


def receive_into(inbox: "queue.SimpleQueue[bytes]", pipe: IO[bytes]) -> None:
    """Until the other end closes, which an empty message stands for."""
    while size := int.from_bytes(pipe.read(8)):
        content = pipe.read(size)
        if len(content) < size:
            break
        inbox.put(content)
    inbox.put(b"")


def end_with_children(pid: int) -> None:
    """End a worker, and R or any other program that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        os.killpg(pid, signal.SIGKILL)


def is_outdated() -> bool:
    """Whether a module that this process holds, or a file that one read, has changed since it started."""
    from simstudy.caching import watched_inputs

    paths = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    return watched_inputs.is_outdated({path for path in paths if path}, _started)


def serve(folder: str, preload: str) -> None:
    global place, scratch
    requests, answers = _take_over_standard_streams()
    scratch, inbox = Path(folder), queue.SimpleQueue[bytes]()
    with (scratch / "place").open("r+b") as file:
        place = memoryview(mmap.mmap(file.fileno(), PLACE_BYTES)).cast("q")

    def listen() -> None:  # The pipe closes when the parent ends, however it ends, and on every system.
        receive_into(inbox, requests)
        shutil.rmtree(folder, ignore_errors=True)
        end_with_children(os.getpid())

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    gc.disable()  # Libraries leave little garbage, and searching them for it is slow.
    import_module(preload).warm_up()
    import_module("simstudy.caching.watched_inputs").ignore_folder(scratch)
    gc.freeze()
    gc.enable()
    sys.dont_write_bytecode = True  # Bytecode is matched by size and second, which a quick edit can leave the same.
    send(answers, (None, None))
    while request := inbox.get():
        answer = _value_and_error(request)
        with suppress(OSError):
            send(answers, answer)
    listener.join()


def _take_over_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """The pipes to the parent. What a function prints is a message, not a result, so it goes to standard error."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]
    return requests, answers


def _value_and_error(request: bytes) -> tuple[Any, BaseException | None]:
    try:
        directory, function, arguments = pickle.loads(request)
        os.chdir(directory)
        return function(*arguments), None
    except BaseException as error:
        if type(error).__module__ in ("builtins", "simstudy.validation"):
            return None, error
        return None, RuntimeError(repr(error))  # The parent may be unable to load its class.
