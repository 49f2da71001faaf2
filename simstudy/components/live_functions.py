"""Functions that exist only in memory, as in a notebook: how to recognise them again, and how to send them."""

import dis
import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from simstudy.components.sources import is_local


def _is_editable(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    return module is None or module_name == "__main__" or is_local(module.__name__, vars(module).get("__file__"))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _public(namespace: Any) -> dict[str, Any]:
    bookkeeping = ("__builtins__", "__cached__", "__dict__", "__file__", "__loader__", "__spec__", "__weakref__")
    return {name: value for name, value in vars(namespace).items() if name not in (*bookkeeping, "_abc_impl")}


class _Describer(cloudpickle.Pickler):
    """Writes all that a function's answer can depend on, and nothing of where it was typed. Never loaded."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imports: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        state: Any
        if isinstance(thing, CodeType):
            self._note_imports(thing)
            state = thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames, thing.co_exceptiontable
        elif isinstance(thing, FunctionType) and _is_editable(thing.__globals__.get("__name__")):
            names = sorted({name for code in _nested(thing.__code__) for name in code.co_names})
            used = {name: thing.__globals__[name] for name in names if name in thing.__globals__}
            state = thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__, used, vars(thing)
        elif isinstance(thing, type) and _is_editable(thing.__module__):
            state = thing.__bases__, _public(thing)
        elif isinstance(thing, ModuleType) and _is_editable(thing.__name__):
            state = (_public(thing),)
        elif hasattr(type(thing), "__numba__") or (
            hasattr(type(thing), "cache_info") and _is_editable(getattr(thing, "__module__", None))
        ):  # Compiled and memoised functions pickle as a name or a random tag.
            state = (thing.__wrapped__,)
        else:
            return super().reducer_override(thing)
        return list, (), state

    def _note_imports(self, code: CodeType) -> None:
        module = ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                self.imports.add(module := instruction.argval)
            elif instruction.opname == "IMPORT_FROM":
                self.imports.add(f"{module}.{instruction.argval}")


def describe(function: Callable[..., Any]) -> tuple[str, set[str]]:
    """A hash of the function's code, defaults, closure and globals, and the modules it imports when called."""
    buffer = io.BytesIO()
    describer = _Describer(buffer)
    describer.dump(function)
    return hashlib.sha256(buffer.getvalue()).hexdigest(), describer.imports


def pickle_by_value(function: Callable[..., Any]) -> bytes:
    """A worker gets the code that is in memory here, whatever its files say by now."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and name == module.__name__ and name not in registered and _is_editable(name)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(function)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
