"""Monte Carlo studies of shrinkage estimators."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `simstudy --help` loads no numerical library.
_HOMES = {
    "run": "api",
    "load": "study",
    "check": "checking",
    "worst": "claims.worst",
    "replicate": "api",
    "shrink": "data.shrink.analysis",
    "Study": "study",
    "batched": "estimators.contract",
    "Estimate": "estimators.contract",
    "InputError": "validation",
}
_MODULES = ("estimators", "isotonic", "metrics", "models", "regression", "theory")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"simstudy.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"simstudy.{name}")
    raise AttributeError(f"module 'simstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
