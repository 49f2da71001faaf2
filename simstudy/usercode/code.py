"""The code behind a choice: a function of ours, or a user's file, module or function in memory."""

import functools
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from simstudy.caching.fingerprints import of_our_code
from simstudy.caching.sources import Source, Sources
from simstudy.validation import InputError


def require_same_version(ours: str, theirs: str) -> None:
    if ours != theirs:
        raise InputError("a worker has another version of simstudy, Python or a library; its results would differ")


@functools.cache
def our_function(target: str) -> tuple[Callable[..., Any], str]:
    """A function of this package, and its fingerprint."""
    function = pkgutil.resolve_name(target)
    return function, of_our_code(function.__module__, name=function.__name__)


@dataclass(frozen=True)
class OurCode:
    target: str
    fingerprint: str

    @property
    def function(self) -> Callable[..., Any]:
        function, fingerprint = our_function(self.target)
        require_same_version(fingerprint, self.fingerprint)
        return function


@dataclass(frozen=True)
class UserCode:
    """A function with its local modules, complete enough to run on another machine."""

    token: str  # Functions that have this in common share one loaded copy of their modules.
    name: str = ""  # MODULE:NAME, or the name in an R script.
    sources: Sources = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    script: Source | None = None
    pickled: bytes | None = None
    live: Callable[..., Any] | None = None  # The function itself, if it cannot be sent to a process.
    fingerprint: str = ""
    libraries: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()


Code = OurCode | UserCode
