"""Finding the code that a name stands for, and reading its signature. A user's code is imported only in a worker."""

import sys
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.caching import live_functions
from simstudy.caching.fingerprints import digest, reach
from simstudy.caching.sources import Source, Sources, collect, find, is_local
from simstudy.usercode import isolation, r
from simstudy.usercode.code import Code, OurCode, UserCode, our_function
from simstudy.usercode.failures import USER_ERRORS, failure_from
from simstudy.usercode.loading import Loaded, running
from simstudy.usercode.regressors import Regressor, as_function
from simstudy.usercode.signatures import Parameter, Signature, plain_default, read_signature
from simstudy.usercode.worker_process import Death
from simstudy.validation import InputError


class Described(NamedTuple):
    code: Code
    signature: Signature


def find_file(name: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if (path := folder / Path(name).expanduser()).is_file():
            return path.resolve()
    raise InputError(f"there is no file {name}")


def from_target(target: str, folders: Sequence[Path], run: str) -> Described:
    """`FILE.py:FUNCTION`, `FILE.R:FUNCTION` or `module.function`, looked for in `folders` and then on the path."""
    file, colon, name = target.rpartition(":")
    try:
        if colon:
            return _in_worker(run, _describe_file, find_file(file, folders), name, run)
        if target.startswith("simstudy.") and target.islower():  # Our classes are called as others' are.
            function, fingerprint = our_function(target)
            return Described(OurCode(target, fingerprint), read_signature(function, ours=True))
        module, _, name = target.rpartition(".")
        search = tuple(str(folder.resolve()) for folder in folders)
        return _in_worker(run, _describe, UserCode(digest(run, module, search), f"{module}:{name}", folders=search))
    except InputError as error:
        raise InputError(f"cannot load {target}: {error}") from None
    except (ImportError, AttributeError, KeyError, ValueError) as error:
        raise InputError(f"cannot load {target}: {failure_from(error)}") from None


def from_function(function: Any, run: str) -> Described:
    if not callable(as_function(function)):
        raise InputError(f"{function!r} is not a function")
    signature, token = _signature(as_function(function)), uuid.uuid4().hex
    try:
        snapshot = live_functions.snapshot(function)
        sent = UserCode(token, pickled=snapshot.pickled)
        code = _in_worker(run, _describe, sent, snapshot._replace(pickled=b"")).code
    except Exception:  # It holds a lock, an open file or the like: run it here, and never reuse its results.
        code = UserCode(token, live=function, fingerprint=token)
    return Described(code, signature)


def _in_worker(run: str, function: Any, *arguments: Any) -> Described:
    outcome = isolation.attempt(run, function, *arguments)
    if isinstance(outcome, Death):
        raise InputError(outcome.cause)
    return outcome  # type: ignore[no-any-return]


def _signature(function: Any) -> Signature:
    if isinstance(function, r.RFunction):
        return function.signature()
    if isinstance(function, Regressor):
        return _signature_of_regressor(function.template)
    if isinstance(function, type) or not callable(function):
        raise InputError("it is neither a function nor a class with `fit`")
    return read_signature(function)


def _signature_of_regressor(template: Any) -> Signature:
    """X and y, and its own parameters as keys. Those of a pipeline's steps, such as `lasso__alpha`, can be set too."""
    keys = []
    if callable(template):
        keys = [parameter._replace(positional=False) for parameter in read_signature(template).parameters]
    elif hasattr(template, "get_params"):
        defaults = {name: plain_default(value) for name, value in template.get_params(deep=False).items()}
        keys = [Parameter(name, False, False, defaults.get(name, ...)) for name in template.get_params()]
    data = Parameter("X", True, True), Parameter("y", True, True)
    return Signature((*data, *keys), bound=frozenset(key.name for key in keys if not key.required), reads_types=True)


def _describe_file(path: Path, name: str, run: str) -> Described:
    source, token = Source(str(path), path.read_bytes()), digest(run, str(path))
    if path.suffix.lower() == ".r":
        return _describe(UserCode(token, name, script=source))
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    # The file keeps its own name, which multiprocessing and numba rely on, unless that would shadow a library.
    *package, stem = path.relative_to(root).with_suffix("").parts
    if not package and _is_a_library(stem):
        stem = f"_{stem}_"
    module = ".".join([*package, stem.replace(".", "_")])
    return _describe(UserCode(token, f"{module}:{name}", {module: source}, (str(root), str(path.parent))))


def _is_a_library(name: str) -> bool:
    if name in sys.stdlib_module_names or name == "__main__":
        return True
    found = find(name, sys.path)
    return bool(found and found.origin and not is_local(found.origin))


def _describe(code: UserCode, snapshot: live_functions.Snapshot | None = None) -> Described:
    """Load the code, and complete it with its sources and its fingerprint. A function from memory has a snapshot."""
    module, _, name = code.name.rpartition(":")
    modules = snapshot.modules if snapshot else {module}
    code = replace(code, sources=collect(code.sources, modules, code.folders))
    try:
        with running(code) as (function, loaded):
            signature = _signature(function)
    except InputError:
        raise
    except USER_ERRORS as error:
        raise InputError(failure_from(error)) from None
    if isinstance(function, r.RFunction):
        return Described(replace(code, fingerprint=digest(name, function.reachable())), signature)
    if snapshot:
        sources, identity, strings = code.sources, snapshot.digest, snapshot.strings
        names = snapshot.names | snapshot.strings
    else:
        sources, identity, strings = _with_imported_sources(code, loaded), code.name, set[str]()
        names = set(name.split("."))
    reached = reach(sources, modules, names)
    complete = replace(
        code,
        sources=sources,
        fingerprint=digest(identity, reached.fingerprint),
        libraries=frozenset(reached.libraries),
        strings=frozenset(reached.strings | strings),
    )
    return Described(complete, signature)


def _with_imported_sources(code: UserCode, loaded: Loaded) -> Sources:
    """Importing a file has found what reading it cannot: imports by a computed name, or after editing sys.path."""
    found = {}
    for name, module in loaded.modules.items():
        path = vars(module).get("__file__") or ""
        if name not in code.sources and path.endswith(".py"):
            found[name] = Source(path, Path(path).read_bytes(), path.endswith("__init__.py"))
    return collect(found | code.sources, found, code.folders)
