"""Loading a user's code in a worker, so that each file behaves as if it had the process to itself."""

import functools
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np

from simstudy.caching import live_functions
from simstudy.caching.sources import SourceFinder, owner
from simstudy.caching.watched_inputs import Watch
from simstudy.usercode import generators, r, worker
from simstudy.usercode.code import UserCode
from simstudy.usercode.regressors import as_function
from simstudy.validation import unknown

_MOST_LOADED = 32


class Loaded:
    """One copy of a user's modules, with the settings of the process as they left them."""

    def __init__(self, code: UserCode) -> None:
        sources = [*code.sources.values(), *filter(None, [code.script])]
        self.watch = Watch([source.path for source in sources])
        self.modules: dict[str, ModuleType] = {}
        # What is known of its functions, by fingerprint, and of its batched calls, by site.
        self.uses_global_generators: set[str] = set()
        self.has_run: set[str] = set()
        self.checked_batches: set[int] = set()
        self._functions: dict[str, Any] = {}
        self._script: r.Script | None = None
        self._noted: set[str] = set()
        self._path = [*code.folders, *sys.path]
        self._numpy_errors, self._filters = np.geterr(), warnings.filters[:]
        self._variables: dict[str, str] = {}

    @contextmanager
    def in_place(self, code: UserCode) -> Iterator[None]:
        """Its modules and settings are those of the worker, and afterwards the others' again."""
        # Numba's cache would not notice a change in a global that it froze, so it lasts for one run.
        numba.config.CACHE_DIR = str(Path(worker.scratch or "", code.token))  # type: ignore[attr-defined]
        with (
            self._own_modules(code),
            self._own_path(code),
            self._own_variables(),
            self._own_error_handling(),
            self.watch.watching(),
        ):
            yield

    @contextmanager
    def _own_modules(self, code: UserCode) -> Iterator[None]:
        names = {*code.sources, *self.modules}
        displaced = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        main = displaced.get("__main__") or sys.modules["__main__"]
        sys.modules.update(self.modules)
        before = list(sys.modules)
        try:
            yield
        finally:
            if len(sys.modules) != len(before):
                names |= self._sort_new_modules(sys.modules.keys() - before)
            if sys.modules["__main__"] is not main:
                names.add("__main__")
            self.modules = {name: sys.modules.pop(name) for name in names if name in sys.modules}
            sys.modules.update(displaced | {"__main__": main})

    def _sort_new_modules(self, names: set[str]) -> set[str]:
        """Note the packages among these modules as inputs, and return the user's own."""
        own = set()
        for name in names:
            namespace = getattr(sys.modules[name], "__dict__", {})
            path = namespace.get("__file__") or next(iter(namespace.get("__path__") or []), None)
            if not isinstance(path, str):
                continue
            if owner(path) == "installed":
                self.watch.note("package", name.partition(".")[0])
            elif owner(path) == "user":
                self.watch.note("file", path)
                if not path.endswith((".so", ".pyd")):  # A compiled module cannot be loaded twice.
                    own.add(name)
        return own

    @contextmanager
    def _own_path(self, code: UserCode) -> Iterator[None]:
        outer_path, finder = sys.path[:], SourceFinder(code.sources)
        sys.path[:] = self._path
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            self._path = sys.path[:]
            sys.path[:] = outer_path

    @contextmanager
    def _own_variables(self) -> Iterator[None]:
        before = _raw_environment()
        os.environ.update(self._variables)
        try:
            yield
        finally:
            if _raw_environment() != before:
                outer = {os.fsdecode(name): os.fsdecode(value) for name, value in before.items()}
                self._variables = dict(os.environ.items() - outer.items())
                os.environ.clear()
                os.environ.update(outer)

    @contextmanager
    def _own_error_handling(self) -> Iterator[None]:
        with np.errstate(**self._numpy_errors), warnings.catch_warnings():
            warnings.filters[:] = self._filters  # type: ignore[index]
            try:
                yield
            finally:
                self._numpy_errors, self._filters = np.geterr(), warnings.filters[:]

    def function(self, code: UserCode) -> Any:
        if code.name not in self._functions:
            generators.seed_all(0)
            self._functions[code.name] = as_function(self._load(code))
        if code.fingerprint not in self._noted:
            self._noted.add(code.fingerprint)
            self.watch.note_named(code.strings, ("", *code.folders))
            for library in code.libraries:
                self.watch.note("package", library)
        return self._functions[code.name]

    def _load(self, code: UserCode) -> Any:
        if code.script is not None:
            self._script = self._script or r.Script(code.script, self.watch)
            return r.RFunction(self._script, code.name)
        if code.pickled is not None:
            return live_functions.restore(code.pickled)
        importlib.invalidate_caches()
        module_name, _, attribute = code.name.rpartition(":")
        module: Any = importlib.import_module(module_name)
        if not hasattr(module, attribute.partition(".")[0]):
            own = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
            raise unknown("function", attribute, own)
        return functools.reduce(getattr, attribute.split("."), module)


def _raw_environment() -> dict[Any, Any]:
    return dict(getattr(os.environ, "_data", os.environ))  # Its own table is copied in a hundredth of the time.


_recently_loaded: dict[tuple[str, str], Loaded] = {}  # The latest is last.
_turn = threading.RLock()


@contextmanager
def running(code: UserCode, copy_name: str = "") -> Iterator[tuple[Any, Loaded]]:
    """The function, ready to call. Each `copy_name` gets modules of its own, loaded afresh."""
    with _turn:
        if code.live is not None:
            with generators.restored():
                yield as_function(code.live), Loaded(code)
            return
        generators.count_entropy_draws()
        key = code.token, copy_name
        loaded = _recently_loaded.pop(key, None) or Loaded(code)
        _recently_loaded[key] = loaded
        if len(_recently_loaded) > _MOST_LOADED:
            del _recently_loaded[next(iter(_recently_loaded))]
        with loaded.in_place(code):
            yield loaded.function(code), loaded
