"""Rates, bounds and exact calculations.

`minimax` bounds the minimax risk of a class from below. The modules `exact`, `rates`, `pinsker`, `table1` and
`variance_components` hold the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simstudy.theory.lower_bounds import minimax

__all__ = ["exact", "minimax", "pinsker", "rates", "table1", "variance_components"]

if TYPE_CHECKING:
    from simstudy.theory import exact, pinsker, rates, table1, variance_components
else:

    def __getattr__(name: str) -> Any:
        """A module is imported on first use, since opening results must not load numba."""
        if name in __all__:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
