"""A module as its top-level statements: what each defines, and what it mentions."""

import ast
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from simstudy.caching.sources import Source, called_name, imports_in, package_of, parsed

_DECORATORS_WITHOUT_EFFECT = {"batched", "cache", "dataclass", "estimator", "jit", "kernel", "lru_cache", "njit"}
_CALLS_WITHOUT_EFFECT = {"arange", "array", "geomspace", "linspace", "logspace", "ones", "zeros", "exp", "log", "sqrt"}
_CALLS_WITHOUT_EFFECT |= {"Path", "dict", "float", "int", "len", "partial", "range"}
_QUIET_PACKAGES = {"dataclasses", "functools", "itertools", "math", "os", "pathlib", "sys", "time", "typing"}
_QUIET_PACKAGES |= {"matplotlib", "numba", "numpy", "pandas", "scipy", "simstudy", "sklearn"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Mentions(NamedTuple):
    text: str  # The statement's syntax tree, without docstrings.
    names: set[str]
    modules: set[str]
    strings: set[str]


@dataclass(eq=False)
class TopLevelStatement:
    node: ast.stmt
    package: str
    defines: set[str] | None  # The names that it binds, or None if it may do more than bind names.

    @cached_property
    def mentions(self) -> Mentions:
        nodes, names, strings = [], set(), set()
        for node in ast.walk(self.node):
            nodes.append(node)
            if isinstance(node, _DEFINITIONS) and _is_docstring(node.body[0]):
                del node.body[0]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.add(node.value)
            elif isinstance(node, ast.alias):
                names.add(node.name)
            elif isinstance(node, ast.Name | ast.Attribute):
                names.add(called_name(node))
        modules = set(imports_in(nodes, self.package))
        return Mentions(ast.dump(self.node, annotate_fields=False), names, modules, strings)


@lru_cache(maxsize=512)
def statements_of(module: str, source: Source, is_ours: bool) -> list[TopLevelStatement]:
    nodes: list[ast.stmt] = []
    for node in parsed(source).body:
        if is_ours and isinstance(node, ast.ImportFrom):  # Each name stands alone, so that adding one changes no other.
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        else:
            nodes.append(node)
    return [TopLevelStatement(node, package_of(module, source), _only_defines(node, is_ours)) for node in nodes]


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _runs_only_as_a_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _only_defines(node: ast.stmt, is_ours: bool) -> set[str] | None:
    """The names that a statement binds, if it has no other effect."""
    if _is_docstring(node) or _runs_only_as_a_script(node):
        return set()
    if isinstance(node, ast.Import | ast.ImportFrom):
        return _imported_names(node, is_ours)
    names = _assigned_names(node, is_ours) if isinstance(node, ast.Assign) else _defined_name(node, is_ours)
    if names is None or any(name.startswith("__") for name in names):  # Python itself reads __getattr__ and the like.
        return None
    return names


def _imported_names(node: ast.Import | ast.ImportFrom, is_ours: bool) -> set[str] | None:
    if is_ours or all(map(_is_quiet, imports_in([node], "."))):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    return None


def _is_quiet(imported: str) -> bool:
    """Whether importing it does nothing but bind a name."""
    return imported.partition(".")[0] in _QUIET_PACKAGES and not imported.endswith("*")


def _assigned_names(node: ast.Assign, is_ours: bool) -> set[str] | None:
    if all(isinstance(target, ast.Name) for target in node.targets) and (is_ours or not _may_have_effect(node.value)):
        return {called_name(target) for target in node.targets}
    return None


def _defined_name(node: ast.stmt, is_ours: bool) -> set[str] | None:
    """The body of a user's class runs when it is defined, and so do the defaults of a function."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return None
    if not set(map(called_name, node.decorator_list)) <= _DECORATORS_WITHOUT_EFFECT:
        return None
    if is_ours or (isinstance(node, ast.FunctionDef) and not _may_have_effect(node.args)):
        return {node.name}
    return None


def _may_have_effect(expression: ast.AST) -> bool:
    calls = {called_name(node) for node in ast.walk(expression) if isinstance(node, ast.Call)}
    return not calls <= _CALLS_WITHOUT_EFFECT
