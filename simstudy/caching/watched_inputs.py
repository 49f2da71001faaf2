"""What a user's code reads besides its arguments: files, folders, environment variables and installed packages.

Each input is a name such as `file:data.csv`, with a hash of its content. A stored result stands while they all do.
"""

import importlib.util
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from simstudy.cache_folder import CACHE_FOLDER
from simstudy.caching import contents
from simstudy.caching.fingerprints import digest
from simstudy.caching.sources import is_local, owner

OWN = "its own"  # In place of a hash, for a file that the function itself keeps changing.
_LARGEST_SCRIPT = 2**21  # A larger file is not searched for the files that it names.
_LONGEST_NAME = 300
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/share/", "/usr/lib/", "/bin/sh")
_IN_EVERY_KEY = {"numpy", "numba", "llvmlite", "simstudy"}
_QUOTED = re.compile(r"""["']([^"'\n]{1,300})["']""")
_IMPORTED = re.compile(r"(?:\bfrom|\bimport|-m) +(\w+)")
_SET_BY_US = re.compile(r"\w+_THREADS|PYTHONHASHSEED|KMP_\w+")  # Or by scikit-learn, as it is imported.
_FIRST_ENVIRONMENT = dict(os.environ)  # What a function sets for itself is no input.
_FILE_NAME = re.compile(r"[\w./-]+\.\w+")
_DATASET_READER = re.compile(r"-packages.(pyarrow|polars).")
_SCRIPTS = {"", ".r", ".sh", ".py", ".jl", ".m", ".pl", ".bat", ".do", ".stan"}
_VARIABLE = re.compile(r"(?:(?:getenv|environ(?:\.get)?|ENV)\W+|(?<![\w)\]])\$\{?(?!(?:OLD)?PWD)(?=[A-Za-z]))(\w+)")
_WRITING = re.compile(r"\b(cat|write[\w.]*|sink|save\w*)\(|\bappend\b|> *\S+\.\w+ *$")
_WORD_OF_A_COMMAND = re.compile(r"""[^\s"'=();<|]+""")
# For each event that starts a program, which of its arguments is the command.
_LAUNCHES = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2}
_CONTENT_OF = {
    "file": contents.of_file,
    "folder": contents.of_folder,
    "dataset": contents.of_dataset,
    "package": contents.of_package,
}

_ignored_folders = [str(CACHE_FOLDER)]
_files_read: dict[str, tuple[int, ...]] = {}  # By any function in this process, each with its stamp at the time.


def is_outdated(modules: Iterable[str], started: float) -> bool:
    """Whether a watched function read a file that has changed since, or one of these changed after `started`."""
    try:
        if any(contents.stamp(Path(path).stat()) != stamp for path, stamp in _files_read.items()):
            return True
        return any(contents.changed_after(os.stat(path), started) for path in modules if path not in _files_read)  # noqa: PTH116
    except (OSError, TypeError):
        return True


def ignore_folder(folder: Path) -> None:
    """Nothing in this folder is an input. A worker keeps its scratch files in one."""
    _ignored_folders.append(str(folder))


def is_data(path: str) -> bool:
    """Not the system's, a package's or our own."""
    absolute = str(Path(path).absolute())
    return is_local(absolute) and not absolute.startswith((*_SYSTEM, *_ignored_folders))


def state(name: str) -> str:
    """The hash of an input as it is now."""
    kind, _, what = name.partition(":")
    return digest(os.environ.get(what)) if kind == "variable" else _CONTENT_OF[kind](what)


def changed(inputs: Mapping[str, str]) -> dict[str, str]:
    """Those that differ, as they are now."""
    return {name: now for name, content in inputs.items() if content != OWN and (now := state(name)) != content}


def _is_known_anyway(kind: str, what: str) -> bool:
    if kind == "package":
        return what in _IN_EVERY_KEY
    return kind == "variable" and bool(_SET_BY_US.fullmatch(what))


class Watch:
    """The inputs of one function, each as it was when first read."""

    def __init__(self, ignored: Iterable[str]) -> None:
        self.seen: dict[str, str] = {}
        self._made: set[str] = set()  # Files that it read or looked for and then wrote, as it would a cache.
        self._root, self._since = Path.cwd(), time.time()
        self._ignored = {self._name("file", path) for path in ignored}

    def _name(self, kind: str, what: str) -> str:
        if kind in ("file", "folder", "dataset"):  # Relative where it can be, so that a project may move.
            path = Path(os.path.abspath(what))  # noqa: PTH100
            what = str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)
        return f"{kind}:{what}"

    def note(self, kind: str, what: str) -> None:
        name = self._name(kind, what)
        if name in self.seen or name in self._ignored or _is_known_anyway(kind, what):
            return
        if kind in ("file", "folder") and os.path.exists(what):  # noqa: PTH110
            status = Path(what).stat()
            if self._since < status.st_mtime <= time.time():
                return  # The function's own product, such as a subprocess's answer.
            _files_read[str(Path(what).resolve())] = contents.stamp(status)
        self.seen[name] = digest(_FIRST_ENVIRONMENT.get(what)) if kind == "variable" else state(f"{kind}:{what}")

    def note_written(self, path: str) -> None:
        self._ignored.add(name := self._name("file", path))
        if self.seen.pop(name, None):
            self._made.add(name)

    def note_named(self, words: Iterable[Any], folders: Iterable[str] = ("",)) -> None:
        """The files among these words, since compiled code and other programs open files unseen."""
        for word in words:
            if isinstance(word, str) and 0 < len(word) < _LONGEST_NAME:
                for folder in folders:
                    self._note_if_file(Path(folder, word))

    def _note_if_file(self, path: Path) -> None:
        if not (os.path.isfile(path) and is_data(str(path))):  # noqa: PTH113
            return
        count = len(self.seen)
        self.note("file", str(path))
        is_new = len(self.seen) > count
        if is_new and path.suffix.lower() in _SCRIPTS and path.stat().st_size < _LARGEST_SCRIPT:
            self.note_script(path.read_text("utf-8", "replace"), str(path.parent))

    def note_script(self, text: str, folder: str) -> None:
        """The files and variables that a script in another language names, but for those that it only writes."""
        if "\0" in text:  # It is a compiled program.
            return
        lines = "\n".join(line for line in text.splitlines() if not _WRITING.search(line) or "read" in line)
        modules = (f"{name}.py" for name in _IMPORTED.findall(lines))
        self.note_named({*_QUOTED.findall(lines), *_FILE_NAME.findall(lines), *modules}, ("", folder))
        for name in _VARIABLE.findall(text):
            self.note("variable", name)

    @contextmanager
    def watching(self) -> Iterator[None]:
        global _watch
        _install_hooks()
        _watch, self._since = self, time.time()
        try:
            yield
        finally:
            _watch = None
            self.seen |= {name: state(name) for name in self._made}
            self._made.clear()


_watch: Watch | None = None
_busy = threading.local()


def _reading_file() -> str:
    """That of the nearest caller that is not Python's own library."""
    frame: Any = sys._getframe(2)
    while frame and (frame.f_code.co_filename == __file__ or owner(frame.f_code.co_filename) == "python"):
        if frame.f_code.co_name == "_fill_cache":
            return os.__file__  # The import system lists every folder on the path.
        frame = frame.f_back
    return frame.f_code.co_filename if frame else os.__file__


def _reader() -> str:
    return owner(_reading_file())


def _observe(watch: Watch, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LAUNCHES:
        _observe_launch(watch, event, arguments)
    elif event == "variable":
        if _reader() == "user":
            watch.note("variable", arguments[0])
    elif isinstance(arguments[0], str | bytes | os.PathLike):  # Otherwise it is a file that is open already.
        path = os.fsdecode(arguments[1] if event == "os.rename" else arguments[0])
        if _is_writing(event, arguments):
            watch.note_written(path)
        elif event in ("stat", "fspath"):
            _observe_name(watch, event, path)
        elif is_data(path):
            _observe_reading(watch, event, path)


def _observe_launch(watch: Watch, event: str, arguments: tuple[Any, ...]) -> None:
    """Another program reads unseen, so the files that its command line names count."""
    command = arguments[_LAUNCHES[event]]
    parts = list(map(os.fsdecode, command if isinstance(command, list | tuple) else [command]))
    words = [*parts, *(word for part in parts for word in _WORD_OF_A_COMMAND.findall(part))]
    folder = os.fsdecode(arguments[2] or "") if event == "subprocess.Popen" else ""
    modules = (f"{name}.py" for name in _IMPORTED.findall(" ".join(parts)))
    watch.note_named([shutil.which(parts[0]), *words, *modules], (folder,))


def _is_writing(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "open":
        return bool(arguments[2] & (os.O_WRONLY | os.O_CREAT))
    return event in ("os.mkdir", "os.remove", "os.rename")


def _observe_name(watch: Watch, event: str, path: str) -> None:
    """Compiled code opens files unseen, but their names pass through os.stat or os.fspath."""
    if os.path.isdir(path) and _DATASET_READER.search(_reading_file()) and is_data(path):  # noqa: PTH112
        watch.note("dataset", path)
    elif (os.path.isfile(path) or (event == "stat" and _reader() == "user")) and is_data(path):  # noqa: PTH113
        watch.note("file", path)


def _observe_reading(watch: Watch, event: str, path: str) -> None:
    if event not in ("os.listdir", "os.scandir"):
        watch.note("file", importlib.util.source_from_cache(path) if path.endswith(".pyc") else path)
    elif _reader() == "user":
        watch.note("folder", path)


_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "sqlite3.connect", "ctypes.dlopen"}
_EVENTS |= {*_LAUNCHES, "variable", "stat", "fspath"}  # Python does not announce the last three.


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (watch := _watch) is not None and not getattr(_busy, "now", False):
        _busy.now = True
        try:
            with suppress(OSError, ValueError):  # Looking on must not break the code that is watched.
                _observe(watch, event, arguments)
        finally:
            _busy.now = False


@cache
def _install_hooks() -> None:
    """Once, and only in a worker process, since an audit hook cannot be removed."""

    class Watched(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> str:
            if _watch is not None and f"variable:{name}" not in _watch.seen:
                _hook("variable", (name,))
            return super().__getitem__(name)  # type: ignore[no-any-return]

    def announced(function: Any) -> Any:
        @wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
        def call(path: Any, **options: Any) -> Any:
            _hook(function.__name__, (path,))
            return function(path, **options)

        call.__module__ = "os"  # Where pickle will find it.
        return call

    os.environ.__class__ = Watched
    os.stat, os.fspath = announced(os.stat), announced(os.fspath)
    sys.addaudithook(_hook)
