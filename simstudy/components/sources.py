"""A user's source files, read once, so that what is hashed is what runs, here or on a cluster."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Source(NamedTuple):
    path: str
    text: bytes
    is_package: bool = False


Sources = dict[str, Source]


def is_local(name: str, path: str | None) -> bool:
    """Whether a module is the user's own, and so may be edited between runs."""
    if path is None or name.partition(".")[0] == "simstudy":
        return False
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return not installed and Path(path).is_absolute() and not Path(path).is_relative_to(_STANDARD_LIBRARY)


def collect(sources: Sources, names: Iterable[str], folders: Sequence[Path], own: str = "") -> Sources:
    """`sources` with the local modules among `names`, and all that these import, however indirectly.

    The package called `own` counts as local even if it is installed.
    """
    importlib.invalidate_caches()
    search = [*(str(folder.resolve()) for folder in folders), *sys.path]
    sources, seen = dict(sources), set()
    pending = [*names, *(found for name, source in sources.items() for found in _imports(name, source))]
    while pending:
        parts = pending.pop().split(".")
        for depth, part in enumerate(parts):
            name, parent = ".".join(parts[: depth + 1]), sources.get(".".join(parts[:depth]))
            if name in sources:
                continue
            if name in seen or (parent and not parent.is_package):
                break
            seen.add(name)
            source = _read(
                _find(part, [str(Path(parent.path).parent)]) if parent else _find_top(part, search), name, own
            )
            if source is None:
                break
            sources[name] = source
            pending.extend(_imports(name, source))
    return sources


def _find(name: str, folders: list[str]) -> ModuleSpec | None:
    return PathFinder.find_spec(name, folders) if name.isidentifier() else None


def _find_top(name: str, folders: list[str]) -> ModuleSpec | None:
    if name in sys.builtin_module_names or not name.isidentifier() or name == "__main__":
        return None
    # A package installed in editable mode is known only to a finder of its own.
    others = (finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, SourceFinder))
    return _find(name, folders) or next(filter(None, others), None)


def _read(spec: ModuleSpec | None, name: str, own: str) -> Source | None:
    if spec is None:
        return None
    folders = list(spec.submodule_search_locations or [])
    path = spec.origin or (str(Path(folders[0], "__init__.py")) if folders else "")
    if not path.endswith(".py") or not (is_local(name, path) or name.partition(".")[0] == own):
        return None
    return Source(path, Path(path).read_bytes() if spec.origin else b"", bool(folders))


def _imports(name: str, source: Source) -> Iterator[str]:
    """Every module that the source names, inside its functions too."""
    package = name if source.is_package else name.rpartition(".")[0]
    try:
        tree = ast.parse(source.text)
    except (SyntaxError, ValueError):  # Importing it will say so, if it is ever imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            anchor = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            base = ".".join([*anchor, *filter(None, [node.module])])
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (str(first.value) for first in node.args[:1] if isinstance(first, ast.Constant))


class SourceFinder(MetaPathFinder, Loader):
    """Imports modules from memory. No stale bytecode is read, and none is written."""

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
