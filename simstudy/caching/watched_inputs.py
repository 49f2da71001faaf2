"""What a user's code reads besides its arguments: files, folders, environment variables and installed packages.

Each input is a name such as `file:data.csv`, with a hash of its content. A stored result stands while they all do.
"""

import hashlib
import importlib.util
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, wraps
from pathlib import Path
from typing import Any

from simstudy.cache_folder import CACHE_FOLDER
from simstudy.caching.fingerprints import digest
from simstudy.caching.sources import find, is_local, owner

OWN = "its own"  # In place of a hash, for a file that the function itself keeps changing.
_SMALL = 2**21  # A package of this size is hashed whole, and a script of this size is searched for the files it names.
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/share/", "/usr/lib/")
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
_LAUNCHES = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2}

_ignored_folders = [str(CACHE_FOLDER)]
_files_read: dict[str, tuple[int, ...]] = {}  # By any function in this process, each with its stamp at the time.


@lru_cache(maxsize=4096)
def _content(path: str, stamp: tuple[int, ...]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _changed_after(status: os.stat_result, moment: float) -> bool:
    """On Windows st_ctime is the time of creation, so st_mtime counts too, unless a wrong clock put it ahead."""
    return moment < status.st_ctime or moment < status.st_mtime <= time.time()


def is_outdated(modules: Iterable[str], started: float) -> bool:
    """Whether a watched function read a file that has changed since, or one of these changed after `started`."""
    try:
        if any(_stamp(Path(path).stat()) != stamp for path, stamp in _files_read.items()):
            return True
        return any(_changed_after(os.stat(path), started) for path in modules if path not in _files_read)  # noqa: PTH116
    except (OSError, TypeError):
        return True


def _file(path: str) -> str:
    try:
        status = Path(path).stat()
        stamp = _stamp(status)
        # A file's times have coarse steps, so one that has just changed may change again unseen.
        if _changed_after(status, time.time() - 2):
            stamp += (time.time_ns(),)
        return _content(path, stamp) if Path(path).is_file() else "not a file"
    except (OSError, ValueError):
        return "absent"


def _package(name: str) -> str:
    spec = find(name, sys.path)
    if spec is None:
        return "absent"
    if not spec.submodule_search_locations:
        return _file(spec.origin or "")
    sizes: dict[tuple[str, str], tuple[str, int]] = {}
    for root in spec.submodule_search_locations:
        for folder, below, names in os.walk(root):
            below[:] = [each for each in below if each not in ("__pycache__", "tests")]
            sizes |= {
                (folder[len(root) :], each): (path := f"{folder}/{each}", os.lstat(path).st_size) for each in names
            }
    small = sum(size for _, size in sizes.values()) < _SMALL
    return digest(
        [
            (key, _file(path) if small or (not key[0] and re.match(r"_*(version|init)", key[1])) else size)
            for key, (path, size) in sorted(sizes.items())
        ]
    )


def ignore_folder(folder: Path) -> None:
    """Nothing in this folder is an input. A worker keeps its scratch files in one."""
    _ignored_folders.append(str(folder))


def is_data(path: str) -> bool:
    """Not the system's, a package's or our own."""
    absolute = str(Path(path).absolute())
    return is_local(absolute) and not absolute.startswith((*_SYSTEM, *_ignored_folders))


def state(name: str) -> str:
    kind, _, what = name.partition(":")
    if kind == "dataset":
        return digest([(path.name, _file(str(path))) for path in sorted(Path(what).rglob("*"))])
    if kind == "folder":
        return digest(sorted(path.name for path in Path(what).iterdir())) if Path(what).is_dir() else "absent"
    return digest(os.environ.get(what)) if kind == "variable" else _file(what) if kind == "file" else _package(what)


def changed(inputs: Mapping[str, str]) -> dict[str, str]:
    """Those that differ, as they are now."""
    return {name: now for name, content in inputs.items() if content != OWN and (now := state(name)) != content}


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
        if name in self.seen or name in self._ignored:
            return
        if (kind == "package" and what in _IN_EVERY_KEY) or (kind == "variable" and _SET_BY_US.fullmatch(what)):
            return
        if kind in ("file", "folder") and os.path.exists(what):  # noqa: PTH110
            if self._since < (status := Path(what).stat()).st_mtime <= time.time():
                return  # The function's own product, such as a subprocess's answer.
            _files_read[str(Path(what).resolve())] = _stamp(status)
        self.seen[name] = digest(_FIRST_ENVIRONMENT.get(what)) if kind == "variable" else state(f"{kind}:{what}")

    def note_written(self, path: str) -> None:
        self._ignored.add(name := self._name("file", path))
        if self.seen.pop(name, None):
            self._made.add(name)

    def note_named(self, words: Iterable[Any], folders: Iterable[str] = ("",)) -> None:
        """The files among these words, since compiled code and other programs open files unseen."""
        for word in words:
            if not (isinstance(word, str) and 0 < len(word) < 300):
                continue
            for path in (Path(folder, word) for folder in folders):
                if os.path.isfile(path) and is_data(str(path)):  # noqa: PTH113
                    count = len(self.seen)
                    self.note("file", str(path))
                    if len(self.seen) > count and path.suffix.lower() in _SCRIPTS and path.stat().st_size < _SMALL:
                        self.note_script(path.read_text("utf-8", "replace"), str(path.parent))

    def note_script(self, text: str, folder: str) -> None:
        if "\0" not in text:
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
        command = arguments[_LAUNCHES[event]]
        parts = [os.fsdecode(each) for each in (command if isinstance(command, list | tuple) else [command])]
        words = [*parts, *(word for part in parts for word in re.findall(r"""[^\s"'=();<|]+""", part))]
        folder = os.fsdecode(arguments[2] or "") if event == "subprocess.Popen" else ""
        modules = (f"{name}.py" for name in _IMPORTED.findall(" ".join(parts)))
        watch.note_named([shutil.which(parts[0]), *words, *modules], (folder,))
    elif event == "variable":
        if _reader() == "user":
            watch.note("variable", arguments[0])
    elif isinstance(arguments[0], str | bytes | os.PathLike):
        path = os.fsdecode(arguments[event == "os.rename"])
        if event in ("os.mkdir", "os.remove", "os.rename") or (
            event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
        ):
            watch.note_written(path)
        elif event in ("stat", "fspath"):  # Compiled code opens files unseen, but their names pass through here.
            if os.path.isdir(path) and _DATASET_READER.search(_reading_file()) and is_data(path):  # noqa: PTH112
                watch.note("dataset", path)
            elif (os.path.isfile(path) or (event == "stat" and _reader() == "user")) and is_data(path):  # noqa: PTH113
                watch.note("file", path)
        elif not is_data(path):
            return
        elif event in ("os.listdir", "os.scandir"):
            if _reader() == "user":
                watch.note("folder", path)
        else:
            watch.note("file", importlib.util.source_from_cache(path) if path.endswith(".pyc") else path)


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
