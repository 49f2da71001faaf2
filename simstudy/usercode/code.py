"""The code behind a choice, and loading it: ours, a user's file or module, or a function in memory."""

import copy
import functools
import importlib
import os
import pkgutil
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numba
import numpy as np

from simstudy.caching import live_functions
from simstudy.caching.fingerprints import of_our_code
from simstudy.caching.sources import Source, SourceFinder, Sources, owner
from simstudy.caching.watched_inputs import Watch
from simstudy.usercode import generators, r, worker
from simstudy.validation import InputError, unknown

Function = Callable[..., Any]
USER_ERRORS = (Exception, SystemExit)
_MOST_LOADED = 32


def require_same_version(ours: str, theirs: str) -> None:
    if ours != theirs:
        raise InputError("a worker has another version of simstudy, Python or a library; its results would differ")


@functools.cache
def our_function(target: str) -> tuple[Function, str]:
    """A function of this package, and its fingerprint."""
    function = pkgutil.resolve_name(target)
    return function, of_our_code(function.__module__, name=function.__name__)


@dataclass(frozen=True)
class OurCode:
    """It differs from a user's code in speed and isolation: it runs on threads, on the draws themselves."""

    target: str
    fingerprint: str
    trusted: ClassVar = True
    portable: ClassVar = True

    @property
    def function(self) -> Function:
        function, fingerprint = our_function(self.target)
        require_same_version(fingerprint, self.fingerprint)
        return function


@dataclass(frozen=True)
class UserCode:
    """A function with its local modules, complete enough to run on another machine."""

    token: str  # Functions that have this in common share one loaded copy of their modules.
    name: str = ""  # MODULE:NAME, or the name in an R script.
    sources: Sources = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    script: Source | None = None
    pickled: bytes | None = None
    live: Function | None = None  # It cannot be sent to a process.
    fingerprint: str = ""
    libraries: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()
    trusted: ClassVar = False

    @property
    def portable(self) -> bool:
        return self.live is None


Code = OurCode | UserCode


class Regressor:
    """A class or an object with `fit` and `coef_`, as an estimator."""

    def __init__(self, template: Any) -> None:
        self.template = template

    def __call__(self, X: Any, y: Any, **keys: Any) -> Any:
        model = copy.deepcopy(self.template) if not callable(self.template) else self.template(**keys)
        if keys and not callable(self.template):
            model.set_params(**keys)
        model.fit(X, y)
        extras = {name: value for name, value in vars(model).items() if name.endswith("_")}
        spread = getattr(model, "coef_std_", None)
        mean = model.coef_[0] if np.shape(model.coef_) == (1, np.shape(X)[1]) else model.coef_
        if hasattr(model, "x_weights_"):  # PLS states its intercept for a centred X.
            extras["intercept_"] = float(np.ravel(model.predict(X[:1]))[0] - np.dot(X[:1], mean).item())
        return extras | {"mean": mean, "variance": None if spread is None else spread**2, "weights": None}


class Loaded:
    """One copy of a user's modules, with the settings of the process as they left them."""

    def __init__(self, code: UserCode) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.functions: dict[str, Any] = {}
        self.watch = Watch([source.path for source in (*code.sources.values(), *filter(None, [code.script]))])
        self.script: r.Script | None = None
        self.uses_global_generators: set[str] = set()
        self.has_run: set[str] = set()
        self._path, self._errors, self._filters = [*code.folders, *sys.path], np.geterr(), warnings.filters[:]
        self._variables: dict[str, str] = {}
        self._noted: set[str] = set()

    @contextmanager
    def in_place(self, code: UserCode) -> Iterator[None]:
        """Its modules and settings are those of the worker, as in a program of its own, and then the others' again."""
        names = {*code.sources, *self.modules}
        displaced = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        main, known = displaced.get("__main__") or sys.modules["__main__"], len(sys.modules) + len(self.modules)
        sys.modules.update(self.modules)
        before = list(sys.modules)
        path, sys.path[:] = sys.path[:], self._path
        sys.meta_path.insert(0, finder := SourceFinder(code.sources))
        variables = _environment()
        os.environ.update(self._variables)
        # Numba's cache would not notice a change in a global that it froze, so it lasts for one run.
        numba.config.CACHE_DIR = str(Path(worker.scratch or "", code.token))  # type: ignore[attr-defined]
        try:
            with np.errstate(**self._errors), warnings.catch_warnings(), self.watch.watching():
                warnings.filters[:] = self._filters  # type: ignore[index]
                try:
                    yield
                finally:
                    self._errors, self._filters = np.geterr(), warnings.filters[:]
        finally:
            if _environment() != variables:
                earlier = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
                self._variables = dict(os.environ.items() - earlier.items())
                os.environ.clear()
                os.environ.update(earlier)
            sys.meta_path.remove(finder)
            self._path, sys.path[:] = sys.path[:], path
            if len(sys.modules) != known:
                names |= self._sort_new(sys.modules.keys() - before)
            names |= {"__main__"} if sys.modules["__main__"] is not main else set()
            self.modules = {name: sys.modules.pop(name) for name in names if name in sys.modules}
            sys.modules.update(displaced | {"__main__": main})

    def _sort_new(self, names: set[str]) -> set[str]:
        """Note the packages among these modules as inputs, and return the user's own."""
        own = set()
        for name in names:
            namespace = getattr(sys.modules[name], "__dict__", {})
            path = namespace.get("__file__") or next(iter(namespace.get("__path__") or []), None)
            if isinstance(path, str) and (whose := owner(path)) == "installed":
                self.watch.note("package", name.partition(".")[0])
            elif isinstance(path, str) and whose == "user":
                self.watch.note("file", path)
                own |= set() if path.endswith((".so", ".pyd")) else {name}
        return own

    def function(self, code: UserCode) -> Any:
        if code.name not in self.functions:
            generators.seed_all(0)
            self.functions[code.name] = as_function(self._load(code))
        if code.fingerprint not in self._noted:
            self._noted.add(code.fingerprint)
            self.watch.note_named(code.strings, ("", *code.folders))
            for library in code.libraries:
                self.watch.note("package", library)
        return self.functions[code.name]

    def _load(self, code: UserCode) -> Any:
        if code.script is not None:
            self.script = self.script or r.Script(code.script, self.watch)
            return r.RFunction(self.script, code.name)
        if code.pickled is not None:
            return live_functions.restore(code.pickled)
        importlib.invalidate_caches()
        name, _, attribute = code.name.rpartition(":")
        module: Any = importlib.import_module(name)
        if not hasattr(module, attribute.partition(".")[0]):
            own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
            raise unknown("function", attribute, own)
        return functools.reduce(getattr, attribute.split("."), module)


def _environment() -> dict[Any, Any]:
    return dict(getattr(os.environ, "_data", os.environ))  # Its own table is copied in a hundredth of the time.


_loaded: dict[tuple[str, str], Loaded] = {}
_turn = threading.RLock()


@contextmanager
def running(code: UserCode, copy_name: str = "") -> Iterator[tuple[Any, Loaded]]:
    """The function, ready to call. Each `copy_name` gets modules of its own, loaded afresh."""
    with _turn, ExitStack() as stack:
        if code.live is not None:
            stack.enter_context(generators.restored())
            yield as_function(code.live), Loaded(code)
            return
        generators.count_entropy_draws()
        key = code.token, copy_name
        loaded = _loaded[key] = _loaded.pop(key) if key in _loaded else Loaded(code)
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
        stack.enter_context(loaded.in_place(code))
        yield loaded.function(code), loaded


def as_function(found: Any) -> Any:
    inner = getattr(found, "func", found)
    return Regressor(found) if hasattr(inner, "fit") and (isinstance(inner, type) or not callable(found)) else found


def error_text(error: BaseException) -> str:
    """One line: what was raised, and where in the user's own files."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).is_absolute()]
    own = [frame for frame in own if owner(frame.filename) == "user"]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    kind = "" if isinstance(error, r.RError) else f"{type(error).__name__}: "
    return f"{kind}{' '.join(str(error).split())[:300]}{where}"
