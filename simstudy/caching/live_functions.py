"""Functions that exist only in memory, as in a notebook: how to recognise them again, and how to send them."""

import dis
import functools
import hashlib
import io
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numba.extending
import numpy as np

from simstudy.caching.sources import is_local

_LOOKUPS_BY_STRING = {"globals", "eval", "exec"}


class Snapshot(NamedTuple):
    pickled: bytes
    digest: str  # Of its code, defaults, closure and globals.
    modules: set[str]
    names: set[str]
    strings: set[str]


def _is_editable(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if (module_name or "").partition(".")[0] == "simstudy":
        return False
    return module is None or module_name == "__main__" or is_local(vars(module).get("__file__"))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _public(namespace: Any) -> dict[str, Any]:
    bookkeeping = ("__builtins__", "__cached__", "__dict__", "__doc__", "__file__", "__firstlineno__", "__loader__")
    more = ("__slotnames__", "__spec__", "__weakref__", "__warningregistry__", "_abc_impl")
    return {name: value for name, value in vars(namespace).items() if name not in (*bookkeeping, *more)}


def _global_generator(index: int) -> Any:
    return (np.random.normal.__self__, random.random.__self__)[index]  # type: ignore[attr-defined]


def _compiled(function: Any, options: dict[str, Any], signatures: Any) -> Any:
    return numba.jit(signatures, **options)(function)


def _memoised(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Sender(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        for index in (0, 1):  # A copy would escape the seeding. SciPy's distributions hold NumPy's.
            if thing is _global_generator(index):
                return _global_generator, (index,)
        if numba.extending.is_jitted(thing):
            if _is_editable(thing.py_func.__module__):  # Compiled anew, since numba froze the globals of its day.
                signatures = None if thing._can_compile else thing.nopython_signatures  # type: ignore[attr-defined]
                return _compiled, (thing.py_func, thing.targetoptions | {"locals": thing.locals}, signatures)
        elif hasattr(type(thing), "cache_info") and _is_editable(getattr(thing, "__module__", None)):
            return _memoised, (thing.__wrapped__, thing.cache_parameters())  # By default it would travel as a name.
        return super().reducer_override(thing)


class _Describer(_Sender):
    """Writes all that a function's answer can depend on, and nothing of where it was typed. Never loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.strings: set[str] = set()
        self.hidden_globals: list[tuple[Any, dict[str, Any]]] = []

    def persistent_id(self, thing: Any) -> Any:
        """Equal strings and sets are written alike, whatever their addresses and hashes in this process."""
        if type(thing) is str:
            self.strings.add(thing)
            return thing.encode(errors="replace")
        return [b"set", *sorted(thing, key=repr)] if type(thing) in (set, frozenset) else None

    def reducer_override(self, thing: Any) -> Any:
        state = self._state(thing)
        if state is not None:
            return list, (), state
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
        elif isinstance(thing, FunctionType | type) and thing.__module__ != __name__:
            self.modules.add(str(thing.__module__))
            self.names.add(thing.__name__)
        return super().reducer_override(thing)

    def _state(self, thing: Any) -> tuple[Any, ...] | None:
        """What is written for a user's code. None for anything that is pickled as usual."""
        if isinstance(thing, CodeType):
            self._note_imports(thing)
            self.names.update(thing.co_names)
            return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames, thing.co_exceptiontable
        if isinstance(thing, FunctionType) and _is_editable(thing.__globals__.get("__name__")):
            used = self._globals_used(thing)
            return thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__, used, vars(thing)
        if isinstance(thing, type) and _is_editable(thing.__module__):
            return thing.__bases__, _public(thing)
        if isinstance(thing, ModuleType) and _is_editable(thing.__name__):
            return (_public(thing),)
        if hasattr(type(thing), "__numba__"):  # A compiled function pickles with a random tag.
            return thing.__wrapped__, getattr(thing, "targetoptions", None)
        return None

    def _globals_used(self, function: FunctionType) -> dict[str, Any]:
        names = {name for code in _nested(function.__code__) for name in code.co_names}
        used = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        if names & _LOOKUPS_BY_STRING:
            used = _sendable(function.__globals__) | used
            self.hidden_globals.append((function, used))
        return used

    def _note_imports(self, code: CodeType) -> None:
        module = ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                self.modules.add(module := instruction.argval)
            elif instruction.opname == "IMPORT_FROM":
                self.modules.add(f"{module}.{instruction.argval}")


def _sendable(namespace: dict[str, Any]) -> dict[str, Any]:
    """The globals that a lookup by string might find, without a notebook's history and earlier studies."""
    found = {}
    for name, value in sorted(namespace.items()):
        if name.startswith("_") or name in ("In", "Out") or type(value).__module__.startswith(("simstudy", "IPython")):
            continue
        try:
            _Sender(io.BytesIO()).dump(value)
        except Exception:  # If the function needs it, it fails in the worker and says so.
            continue
        found[name] = value
    return found


def snapshot(function: Callable[..., Any]) -> Snapshot:
    """A worker gets the code that is in memory here, whatever its files say by now."""
    described, pickled = io.BytesIO(), io.BytesIO()
    describer = _Describer(described)
    describer.dump(function)
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and name == module.__name__ and name not in registered and _is_editable(name)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Sender(pickled).dump((function, describer.hidden_globals))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    digest = hashlib.sha256(described.getbuffer()).hexdigest()
    return Snapshot(pickled.getvalue(), digest, describer.modules, describer.names, describer.strings)


def restore(pickled: bytes) -> Any:
    """The function again. Its globals become a module, where multiprocessing looks for the helpers that it sends."""
    function, hidden_globals = pickle.loads(pickled)
    for helper, namespace in hidden_globals:
        helper.__globals__.update(namespace)
    namespace = getattr(getattr(function, "func", function), "__globals__", {})
    if (name := namespace.get("__name__")) == "__main__" or (name and name not in sys.modules):
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(namespace)
    return function
