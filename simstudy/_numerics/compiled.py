"""One way to compile a numba kernel: without the GIL, cached on disk, and announced on first use."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from simstudy.cache_folder import CACHE_FOLDER


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and str(compilation.data["dispatcher"].py_func.__module__).startswith("simstudy."):
            self.announced = True
            print("simstudy: compiling numerical kernels; later runs reuse them", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function`. It may call only kernels of its own file: numba's cache watches no other.

    There is no fastmath, so sums keep their order and every machine gives the same bits.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy", forceinline=True)(function)
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        compiled.enable_caching()
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        pass
    finally:
        config.CACHE_DIR = previous
    return compiled
