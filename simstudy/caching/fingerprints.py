"""The identity of code, ours or a user's: a hash of the statements that it can reach.

Comments, docstrings, layout and definitions that nothing mentions are left out, so editing them discards no result.
"""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import simstudy
from simstudy.caching.sources import Source, Sources, called_name, imports_in, parsed

# These parts of the package compute no replicate, so an import that leads there is not followed.
_PLUMBING = re.compile(
    r"simstudy\.(api|cache_folder|caching|cli|config|data\.reading|engine|reporting|results|study|usercode)\b"
)
_DECORATORS_WITHOUT_EFFECT = {"batched", "cache", "dataclass", "estimator", "jit", "kernel", "lru_cache", "njit"}
_CALLS_WITHOUT_EFFECT = {"arange", "array", "geomspace", "linspace", "logspace", "ones", "zeros", "exp", "log", "sqrt"}
_CALLS_WITHOUT_EFFECT |= {"Path", "dict", "float", "int", "len", "partial", "range"}
_QUIET_PACKAGES = {"dataclasses", "functools", "itertools", "math", "os", "pathlib", "sys", "time", "typing"}
_QUIET_PACKAGES |= {"matplotlib", "numba", "numpy", "pandas", "scipy", "simstudy", "sklearn"}
# Code that uses one of these may reach a definition without naming it.
_REFLECTION = {"globals", "locals", "vars", "getattr", "eval", "exec", "modules", "inspect", "__dict__", "__doc__"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=10).hexdigest()


def _our_sources() -> Sources:
    folder, sources = Path(simstudy.__file__).parent, {}
    for path in folder.rglob("*.py"):
        name = ".".join(["simstudy", *path.relative_to(folder).with_suffix("").parts])
        sources[name.removesuffix(".__init__")] = Source(str(path), path.read_bytes(), path.stem == "__init__")
    del sources["simstudy"]  # It holds the version, and names that are imported on first use.
    return sources


# Read at import, so that they describe the code in memory even if the files are edited later.
_OURS = _our_sources()


class _Statement:
    """A statement at the top of a module."""

    def __init__(self, node: ast.stmt, package: str, ours: bool) -> None:
        self.node, self.package = node, package
        self.defines = _only_defines(node, ours)

    @cached_property
    def content(self) -> tuple[str, set[str], set[str], set[str]]:
        """Its text without documentation, and the names, modules and strings that it mentions."""
        nodes, names, strings = [], set(), set()
        for node in ast.walk(self.node):
            nodes.append(node)
            if isinstance(node, _DEFINITIONS) and _is_docstring(node.body[0]):
                del node.body[0]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.add(node.value)
            elif isinstance(node, ast.Name | ast.Attribute | ast.alias):
                names.add(node.name if isinstance(node, ast.alias) else called_name(node))
        return ast.dump(self.node, annotate_fields=False), names, set(imports_in(nodes, self.package)), strings


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_quiet(imported: str) -> bool:
    """Whether importing it does nothing but bind a name."""
    return imported.partition(".")[0] in _QUIET_PACKAGES and not imported.endswith("*")


def _only_defines(node: ast.stmt, ours: bool) -> set[str] | None:
    """The names that a statement binds, if it has no other effect."""
    is_script = isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"
    if is_script or _is_docstring(node):
        return set()
    evaluated: list[Any]
    if isinstance(node, ast.FunctionDef) or (ours and isinstance(node, ast.ClassDef)):
        if not {called_name(each) for each in node.decorator_list} <= _DECORATORS_WITHOUT_EFFECT:
            return None
        names, evaluated = {node.name}, [node.args] if isinstance(node, ast.FunctionDef) else []
    elif isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets):
        names, evaluated = {called_name(each) for each in node.targets}, [node.value]
    elif isinstance(node, ast.Import | ast.ImportFrom) and (ours or all(map(_is_quiet, imports_in([node], ".")))):
        return {each.asname or each.name.partition(".")[0] for each in node.names}
    else:
        return None
    calls = (called_name(each) for part in evaluated for each in ast.walk(part) if isinstance(each, ast.Call))
    has_effect = not ours and not set(calls) <= _CALLS_WITHOUT_EFFECT
    return None if has_effect or any(name.startswith("__") for name in names) else names


@lru_cache(maxsize=512)
def _statements(name: str, source: Source) -> list[_Statement]:
    package, nodes = name if source.is_package else name.rpartition(".")[0], list[ast.stmt]()
    for node in parsed(source).body:  # Each imported name stands alone, so that adding one changes no other.
        is_list = name in _OURS and isinstance(node, ast.ImportFrom)
        nodes += [ast.ImportFrom(node.module, [each], node.level) for each in node.names] if is_list else [node]  # type: ignore[attr-defined]
    return [_Statement(node, package, name in _OURS) for node in nodes]


class Reach(NamedTuple):
    fingerprint: str
    libraries: set[str]  # The installed packages that a user's part imports.
    strings: set[str]  # Its string constants, some of which may name files.


def reach(sources: Sources, modules: Iterable[str], names: Iterable[str], reflective: bool = False) -> Reach:
    """Hash what `names` lead to in a user's `sources`, in `modules`, and in whatever of ours these import."""
    wanted, imported, strings = set(names), set(modules), set()
    entered, own_imports, our_imports = {*sources, *(imported & _OURS.keys())}, set(imported), set[str]()
    kept: set[_Statement] = set()
    own_names = set() if imported <= sources.keys() else set(wanted)  # Those that may be attributes of simstudy.
    while True:
        count = len(kept), len(entered)
        for module in sorted(entered):
            for statement in _statements(module, sources.get(module) or _OURS[module]):
                defines = statement.defines
                if statement not in kept and (defines is None or (defines and reflective) or defines & wanted):
                    kept.add(statement)
                    _, mentioned, imports, constants = statement.content
                    wanted |= mentioned
                    (own_imports if module in sources else our_imports).update(imports)
                    if module in sources:
                        strings |= constants
                        wanted |= constants
                        own_names |= mentioned | constants
                        reflective |= bool(mentioned & _REFLECTION)
        paths = {*own_imports, *our_imports}
        if any(name.partition(".")[0] == "simstudy" for name in own_imports):  # It may write simstudy.regression.
            paths |= {f"simstudy.{simstudy._HOMES.get(name, name)}" for name in own_names}
            paths |= {f"{module}.{name}" for module in entered if module in _OURS for name in wanted} & _OURS.keys()
        nearest = (path if path in _OURS else path.rpartition(".")[0] for path in paths)
        entered |= {path for path in nearest if path in _OURS and not _PLUMBING.match(path)}
        if count == (len(kept), len(entered)):
            break
    texts = [
        (module, statement.content[0])
        for module in sorted(entered)
        for statement in _statements(module, sources.get(module) or _OURS[module])
        if statement in kept
    ]
    if reflective and "__doc__" in wanted:
        texts += sorted((name, repr(source.text)) for name, source in sources.items())
    versions = [(name, getattr(import_module(name), "__version__", "")) for name in sorted(_libraries(our_imports))]
    return Reach(digest(texts, versions), _libraries(own_imports) - sources.keys(), strings)


def _libraries(imports: set[str]) -> set[str]:
    return {name.partition(".")[0] for name in imports} - {"simstudy", "__main__", *sys.stdlib_module_names}


@lru_cache(maxsize=256)
def of_our_code(*modules: str, name: str = "") -> str:
    """The fingerprint of one function of this package, or of whole modules."""
    statements = (each for module in modules for each in _statements(module, _OURS[module]))
    return reach({}, modules, [name] if name else [word for each in statements for word in each.defines or ()])[0]
