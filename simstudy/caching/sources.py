"""A user's source files, read once, so that what is hashed is what runs, here or on a cluster."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_OUR_FOLDER = Path(__file__).resolve().parents[1]


class Source(NamedTuple):
    path: str
    text: bytes
    is_package: bool = False


Sources = dict[str, Source]


@cache
def owner(path: str) -> Literal["python", "simstudy", "installed", "user"]:
    """Whose file this is. Links are followed, since Homebrew reaches Python through one."""
    if path.startswith("<"):
        return "python" if path.startswith("<frozen") else "user"
    real = Path(os.path.realpath(path))
    if real.is_relative_to(_OUR_FOLDER):
        return "simstudy"
    if not {"site-packages", "dist-packages"}.isdisjoint((*real.parts, *Path(path).parts)):
        return "installed"
    return "python" if real.is_relative_to(_STANDARD_LIBRARY) else "user"


def is_local(path: str | None) -> bool:
    """Whether a module's file is the user's own, and so may be edited between runs."""
    return isinstance(path, str) and owner(path) == "user"


def collect(sources: Sources, names: Iterable[str], folders: Sequence[str]) -> Sources:
    """`sources` with the local modules among `names`, and all that these import, however indirectly."""
    importlib.invalidate_caches()
    search = [*folders, *sys.path]
    sources, seen = dict(sources), set()
    pending = [*names, *(found for name, source in sources.items() for found in imports_of(name, source))]
    while pending:
        parts = pending.pop().split(".")
        for depth in range(1, len(parts) + 1):  # a.b.c needs a, and then a.b.
            name = ".".join(parts[:depth])
            if name not in sources and name not in seen:
                seen.add(name)
                if source := _local_source(name, sources, search):
                    sources[name] = source
                    pending.extend(imports_of(name, source))
            if name not in sources:
                break
    return sources


def _local_source(name: str, sources: Sources, search: Sequence[str]) -> Source | None:
    """Of a module whose package, if it has one, is among `sources`."""
    package, _, last = name.rpartition(".")
    if not package:
        return None if name == "simstudy" else _read(find(name, search))
    parent = sources[package]
    return _read(PathFinder.find_spec(last, [str(Path(parent.path).parent)])) if parent.is_package else None


def find(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Where a top-level module would come from."""
    if name in sys.builtin_module_names or not name.isidentifier() or name == "__main__":
        return None
    if name in sys.stdlib_module_names and name in sys.modules:
        return None
    # A package installed in editable mode is known only to a finder of its own.
    others = (finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, SourceFinder))
    return PathFinder.find_spec(name, folders) or next(filter(None, others), None)


def _read(spec: ModuleSpec | None) -> Source | None:
    if spec is None:
        return None
    folders = list(spec.submodule_search_locations or [])
    path = spec.origin or (str(Path(folders[0], "__init__.py")) if folders else "")
    if not (path.endswith(".py") and is_local(path)):
        return None
    return Source(path, Path(path).read_bytes() if spec.origin else b"", bool(folders))


def parsed(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text)
    except (SyntaxError, ValueError):  # Importing it will say so, if it is ever imported.
        return ast.Module([], [])


def package_of(module: str, source: Source) -> str:
    """Where the module's relative imports start from."""
    return module if source.is_package else module.rpartition(".")[0]


def imports_of(module: str, source: Source) -> Iterator[str]:
    return imports_in(ast.walk(parsed(source)), package_of(module, source))


def imports_in(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    """Every module that the nodes name. `from a import b` gives a.b, whether b is a module or not."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from _imported_from(node, package)
        elif isinstance(node, ast.Call) and called_name(node) in ("import_module", "__import__"):
            yield from (str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant))


def _imported_from(node: ast.ImportFrom, package: str) -> list[str]:
    parts = [node.module] if node.module else []
    if node.level:
        if not package:
            return []
        parts.insert(0, package.rsplit(".", node.level - 1)[0])
    return [".".join([*parts, alias.name]) for alias in node.names]


def called_name(node: ast.AST) -> str:
    """`njit` for numba.njit and for numba.njit(cache=True)."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", "")


class SourceFinder(MetaPathFinder, Loader):
    """Imports modules from memory, so no stale bytecode is read."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self.sources.get(name)
        if source is None:
            return None
        folders = [str(Path(source.path).parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            name, source.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        exec(compile(source.text, source.path, "exec"), vars(module))
