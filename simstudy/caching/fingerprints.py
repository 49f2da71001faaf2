"""The identity of code, ours or a user's: a hash of the statements that it can reach.

Comments, docstrings, layout and definitions that nothing mentions are left out, so editing them discards no result.
"""

import hashlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import simstudy
from simstudy.caching.sources import Source, Sources
from simstudy.caching.statements import TopLevelStatement, statements_of

# These parts of the package compute no replicate, so an import that leads there is not followed.
_PLUMBING = re.compile(
    r"simstudy\.(api|cache_folder|caching|cli|config|data\.reading|engine|reporting|results|study|usercode)\b"
)
# Code that uses one of these may reach a definition without naming it.
_REFLECTION = {"globals", "locals", "vars", "getattr", "eval", "exec", "modules", "inspect", "__dict__", "__doc__"}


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


class Reach(NamedTuple):
    fingerprint: str
    libraries: set[str]  # The installed packages that a user's part imports.
    strings: set[str]  # Its string constants, some of which may name files.


def reach(sources: Sources, modules: Iterable[str], names: Iterable[str]) -> Reach:
    """Hash what `names` lead to in a user's `sources`, in `modules`, and in whatever of ours these import."""
    modules, names = set(modules), set(names)
    search = _Search(sources, entered={*sources, *(modules & _OURS.keys())}, wanted=names, users_imports=modules)
    if not modules <= sources.keys():
        search.users_names |= names
    while search.keep_wanted_statements() + search.enter_imported_modules():
        pass
    versions = [
        (library, getattr(import_module(library), "__version__", ""))
        for library in sorted(_libraries(search.our_imports))
    ]
    libraries = _libraries(search.users_imports) - sources.keys()
    return Reach(digest(search.texts(), versions), libraries, search.users_strings)


@dataclass
class _Search:
    """A statement is kept if it defines a wanted name or may have an effect. What it mentions is then wanted too."""

    sources: Sources  # The user's modules.
    entered: set[str]  # The modules whose statements are looked at.
    wanted: set[str]
    users_imports: set[str]
    our_imports: set[str] = field(default_factory=set)
    users_names: set[str] = field(default_factory=set)  # They may be attributes of simstudy.
    users_strings: set[str] = field(default_factory=set)
    uses_reflection: bool = False
    kept: set[TopLevelStatement] = field(default_factory=set)

    def _statements(self) -> Iterable[tuple[str, TopLevelStatement]]:
        for module in sorted(self.entered):
            for statement in statements_of(module, self.sources.get(module) or _OURS[module], module in _OURS):
                yield module, statement

    def keep_wanted_statements(self) -> int:
        """Return how many more are kept."""
        before = len(self.kept)
        for module, statement in self._statements():
            if statement not in self.kept and self._is_wanted(statement.defines):
                self._keep(statement, is_users=module in self.sources)
        return len(self.kept) - before

    def _is_wanted(self, defines: set[str] | None) -> bool:
        if defines is None:
            return True
        return bool(defines if self.uses_reflection else defines & self.wanted)

    def _keep(self, statement: TopLevelStatement, is_users: bool) -> None:
        self.kept.add(statement)
        _, names, modules, strings = statement.mentions
        self.wanted |= names
        if not is_users:
            self.our_imports |= modules
            return
        self.wanted |= strings  # A user may look a function up by its name.
        self.users_imports |= modules
        self.users_names |= names | strings
        self.users_strings |= strings
        if names & _REFLECTION:
            self.uses_reflection = True

    def enter_imported_modules(self) -> int:
        """Return how many more modules of ours are entered."""
        before, paths = len(self.entered), self.users_imports | self.our_imports
        if any(path.partition(".")[0] == "simstudy" for path in self.users_imports):
            paths |= self._reached_as_attributes()
        for path in paths:
            module = path if path in _OURS else path.rpartition(".")[0]
            if module in _OURS and not _PLUMBING.match(module):
                self.entered.add(module)
        return len(self.entered) - before

    def _reached_as_attributes(self) -> set[str]:
        """After `import simstudy` a user may write simstudy.regression, with no import of its own."""
        public = {f"simstudy.{simstudy._HOMES.get(name, name)}" for name in self.users_names}
        below = {f"{module}.{name}" for module in self.entered & _OURS.keys() for name in self.wanted}
        return public | (below & _OURS.keys())

    def texts(self) -> list[tuple[str, str]]:
        texts = [
            (module, statement.mentions.text) for module, statement in self._statements() if statement in self.kept
        ]
        if self.uses_reflection and "__doc__" in self.wanted:
            texts += sorted((module, repr(source.text)) for module, source in self.sources.items())
        return texts


def _libraries(imports: set[str]) -> set[str]:
    return {name.partition(".")[0] for name in imports} - {"simstudy", "__main__", *sys.stdlib_module_names}


@lru_cache(maxsize=256)
def of_our_code(*modules: str, name: str = "") -> str:
    """The fingerprint of one function of this package, or of whole modules."""
    if name:
        return reach({}, modules, [name]).fingerprint
    statements = [statement for module in modules for statement in statements_of(module, _OURS[module], True)]
    return reach({}, modules, [name for statement in statements for name in statement.defines or ()]).fingerprint
