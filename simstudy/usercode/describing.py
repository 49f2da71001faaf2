"""Finding the code that a name stands for, and reading its signature. A user's code is imported only in a worker."""

import sys
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.caching import live_functions
from simstudy.caching.fingerprints import digest, reach
from simstudy.caching.sources import Source, collect, find, is_local
from simstudy.usercode import isolation, r
from simstudy.usercode.code import (
    USER_ERRORS,
    Code,
    OurCode,
    Regressor,
    UserCode,
    as_function,
    error_text,
    our_function,
    running,
)
from simstudy.usercode.signatures import Parameter, Signature, plain_default, read_signature
from simstudy.validation import InputError

Described = tuple[Code, Signature]


def find_file(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if (path := folder / Path(name).expanduser()).is_file():
            return path.resolve()
    raise InputError(f"there is no file {name}")


def from_target(target: str, folders: Sequence[Path], run: str) -> Described:
    """`FILE.py:FUNCTION`, `FILE.R:FUNCTION` or `module.function`, looked for in `folders` and then on the path."""
    file, colon, name = target.rpartition(":")
    try:
        if not colon and target.startswith("simstudy.") and target.islower():  # Our classes are called as others' are.
            function, fingerprint = our_function(target)
            return OurCode(target, fingerprint), read_signature(function, ours=True)
        if colon:
            return _in_worker(run, _describe_file, find_file(file, folders), name, run)
        module, _, name = target.rpartition(".")
        search = tuple(str(folder.resolve()) for folder in folders)
        return _in_worker(run, _describe, UserCode(digest(run, module, search), f"{module}:{name}", folders=search))
    except InputError as error:
        raise InputError(f"cannot load {target}: {error}") from None
    except (ImportError, AttributeError, KeyError, ValueError) as error:
        raise InputError(f"cannot load {target}: {error_text(error)}") from None


def from_function(function: Any, run: str) -> Described:
    if not callable(as_function(function)):
        raise InputError(f"{function!r} is not a function")
    signature, token = _signature(as_function(function)), uuid.uuid4().hex
    try:
        snapshot = live_functions.snapshot(function)
        code = UserCode(token, pickled=snapshot.pickled)
        return _in_worker(run, _describe, code, snapshot._replace(pickled=b""))[0], signature
    except Exception:  # It holds a lock, an open file or the like: run it here, and never reuse its results.
        return UserCode(token, live=function, fingerprint=token), signature


def _in_worker(run: str, function: Any, *arguments: Any) -> Described:
    outcome = isolation.attempt(run, function, *arguments)
    if isinstance(outcome, isolation.Death):
        raise InputError(outcome.cause)
    return outcome  # type: ignore[no-any-return]


def _signature(function: Any) -> Signature:
    if isinstance(function, r.RFunction):
        return function.signature()
    if not isinstance(function, Regressor):
        if isinstance(function, type) or not callable(function):
            raise InputError("it is neither a function nor a class with `fit`")
        return read_signature(function)
    template = function.template
    if callable(template):
        keys = [each._replace(positional=False) for each in read_signature(template).parameters]
    else:
        own = template.get_params(deep=False) if hasattr(template, "get_params") else {}
        keys = [Parameter(name, False, False, plain_default(value)) for name, value in own.items()]
    data = Parameter("X", True, True), Parameter("y", True, True)
    return Signature((*data, *keys), bound=frozenset(each.name for each in keys if not each.required))


def _describe_file(path: Path, name: str, run: str) -> Described:
    source, token = Source(str(path), path.read_bytes()), digest(run, str(path))
    if path.suffix.lower() == ".r":
        return _describe(UserCode(token, name, script=source))
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    # The file keeps its own name, which multiprocessing and numba rely on, unless that would shadow a library.
    *package, stem = path.relative_to(root).with_suffix("").parts
    rival = None if package else find(stem, sys.path)
    if not package and (
        stem in sys.stdlib_module_names or stem == "__main__" or (rival and rival.origin and not is_local(rival.origin))
    ):
        stem = f"_{stem}_"
    module = ".".join([*package, stem.replace(".", "_")])
    return _describe(UserCode(token, f"{module}:{name}", {module: source}, (str(root), str(path.parent))))


def _describe(code: UserCode, snapshot: live_functions.Snapshot | None = None) -> Described:
    module, _, name = code.name.rpartition(":")
    modules, names = (snapshot.modules, snapshot.names) if snapshot else ({module}, set(name.split(".")))
    code = replace(code, sources=collect(code.sources, modules, code.folders))
    try:
        with running(code) as (function, loaded):
            signature = _signature(function)
    except InputError:
        raise
    except USER_ERRORS as error:
        raise InputError(error_text(error)) from None
    if isinstance(function, r.RFunction):
        return replace(code, fingerprint=digest(name, function.reachable())), signature
    # Importing it has found what reading it cannot: imports by a computed name, or after editing sys.path.
    found = {
        key: Source(path, Path(path).read_bytes(), path.endswith("__init__.py"))
        for key, each in loaded.modules.items()
        if not (snapshot or key in code.sources) and (path := vars(each).get("__file__") or "").endswith(".py")
    }
    sources = collect(found | code.sources, found, code.folders)
    reached = reach(sources, modules, names | (snapshot.strings if snapshot else set()))
    return replace(
        code,
        sources=sources,
        fingerprint=digest(snapshot.digest if snapshot else code.name, reached.fingerprint),
        libraries=frozenset(reached.libraries),
        strings=frozenset(reached.strings | (snapshot.strings if snapshot else set())),
    ), signature
