"""The code behind a choice: ours, a user's file, or a function in memory."""

import hashlib
import importlib
import pickle
import random
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from simstudy.checks import InputError, unknown
from simstudy.components import live_functions
from simstudy.components.sources import Source, SourceFinder, Sources, collect, is_local

Function = Callable[..., Any]
USER_ERRORS = (Exception, SystemExit)

# A user's code shares sys.modules and the global generators, so only one piece runs at a time.
_turn = threading.RLock()
_loaded: dict[str, tuple[dict[str, ModuleType], list[Function]]] = {}
_MOST_LOADED = 64


@dataclass(frozen=True)
class BuiltIn:
    """A function of this package. The package's own hash covers it."""

    fingerprint: str

    @cached_property
    def function(self) -> Function:
        module, _, name = self.fingerprint.rpartition(".")
        return getattr(importlib.import_module(module), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltIn, (self.fingerprint,)


@dataclass(frozen=True)
class UserCode:
    """A user's function with its local modules, complete enough to run on another machine."""

    sources: Sources
    location: str  # MODULE:NAME, or the hash of a function in memory.
    pickled: bytes | None = None
    live: Function | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def fingerprint(self) -> str:
        texts = sorted((name, source.text) for name, source in self.sources.items())
        return hashlib.sha256(repr((self.location, texts)).encode()).hexdigest()[:16]

    @property
    def portable(self) -> bool:
        return self.live is None or self.pickled is not None

    @property
    def function(self) -> Function:
        with self.active() as function:
            return function

    def __reduce__(self) -> tuple[Any, ...]:
        return UserCode, (self.sources, self.location, self.pickled, None, self.token)

    @contextmanager
    def active(self) -> Iterator[Function]:
        """The function, with its own modules importable. The caller's modules and generators come back after."""
        with _turn:
            modules, found = _loaded[self.token] = _loaded.pop(self.token, ({}, []))
            if len(_loaded) > _MOST_LOADED:
                del _loaded[next(iter(_loaded))]
            displaced = {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}
            sys.modules.update(modules)
            sys.meta_path.insert(0, finder := SourceFinder(self.sources))
            numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
            try:
                if not found:
                    found.append(self.live or self._load())
                yield found[0]
            finally:
                np.random.set_state(numpy_state)  # noqa: NPY002
                random.setstate(python_state)
                sys.meta_path.remove(finder)
                modules.update({name: sys.modules.pop(name) for name in self.sources if name in sys.modules})
                sys.modules.update(displaced)

    def _load(self) -> Function:
        if self.pickled is not None:
            return pickle.loads(self.pickled)
        name, _, attribute = self.location.partition(":")
        module: Any = importlib.import_module(name)
        if not hasattr(module, attribute.partition(".")[0]):
            own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
            raise unknown("function", attribute, own)
        return reduce(getattr, attribute.split("."), module)


Code = BuiltIn | UserCode


def error_text(error: BaseException) -> str:
    """One line: what was raised, and where in the user's own files."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_local("", frame.filename)]
    own = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{where}"


def from_function(function: Function) -> UserCode:
    if not callable(function):
        raise InputError(f"{function!r} is not a function")
    try:
        digest, imports = live_functions.describe(function)
        pickled = live_functions.pickle_by_value(function)
    except Exception:  # It holds a lock, an open file or the like: run it here, and never reuse its results.
        return UserCode({}, uuid.uuid4().hex, live=function)
    return UserCode(collect({}, imports, []), digest, pickled, function)


def from_target(target: str, folders: Sequence[Path]) -> Code:
    """`FILE.py:FUNCTION` or `module.function`, looked for in `folders` and then on the import path."""
    try:
        if target.startswith("simstudy.") and ".py:" not in target:
            code: Code = BuiltIn(target)
        elif ".py:" in target:
            code = _from_file(target, folders)
        else:
            module, _, attribute = target.rpartition(".")
            code = _discover(collect({}, [module], folders, module.partition(".")[0]), module, attribute, folders)
        if isinstance(code.function, type) or not callable(code.function):
            raise InputError("it is not a function")
    except InputError as error:
        raise InputError(f"cannot load {target}: {error}") from None
    except USER_ERRORS as error:
        raise InputError(f"cannot load {target}: {error_text(error)}") from None
    return code


def find_file(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if (path := folder / Path(name).expanduser()).is_file():
            return path.resolve()
    raise InputError(f"there is no file {name}")


def _from_file(target: str, folders: Sequence[Path]) -> UserCode:
    name, _, attribute = target.rpartition(":")
    path = find_file(name, folders)
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    # Alone, the file gets a name that can shadow no library. In a package it keeps its place, for relative imports.
    *package, stem = path.relative_to(root).parts
    module = ".".join([*package, f"_user_{stem.removesuffix('.py').replace('.', '_')}"])
    search = [root, path.parent]
    return _discover(
        collect({module: Source(str(path), path.read_bytes())}, [module], search), module, attribute, search
    )


def _discover(sources: Sources, module: str, attribute: str, folders: Sequence[Path]) -> UserCode:
    """Import the code once, to catch what reading it cannot: imports by computed name, or after editing sys.path."""
    code = UserCode(sources, f"{module}:{attribute}")
    known, path, wrote_bytecode = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = [str(folder.resolve()) for folder in folders], True
    try:
        with code.active():
            pass
        new = [
            name for name in set(sys.modules) - known if is_local(name, getattr(sys.modules[name], "__file__", None))
        ]
        complete = collect(sources, new, [])
    finally:
        sys.path[:], sys.dont_write_bytecode = path, wrote_bytecode
    for name in complete.keys() - known:
        sys.modules.pop(name, None)
    return code if complete.keys() == sources.keys() else UserCode(complete, code.location)
