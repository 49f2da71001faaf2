"""Monte Carlo studies of shrinkage estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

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
_MODULES = ("estimators", "isotonic", "metrics", "models", "notices", "regression", "theory")
__all__ = [*_HOMES, *_MODULES]

if TYPE_CHECKING:
    from simstudy import estimators as estimators
    from simstudy import isotonic as isotonic
    from simstudy import metrics as metrics
    from simstudy import models as models
    from simstudy import notices as notices
    from simstudy import regression as regression
    from simstudy import theory as theory
    from simstudy.api import replicate as replicate
    from simstudy.api import run as run
    from simstudy.checking import check as check
    from simstudy.claims.worst import worst as worst
    from simstudy.data.shrink.analysis import shrink as shrink
    from simstudy.estimators.contract import Estimate as Estimate
    from simstudy.estimators.contract import batched as batched
    from simstudy.study import Study as Study
    from simstudy.study import load as load
    from simstudy.validation import InputError as InputError
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"simstudy.{_HOMES[name]}"), name)
        if name in _MODULES:
            return import_module(f"simstudy.{name}")
        raise AttributeError(f"module 'simstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
