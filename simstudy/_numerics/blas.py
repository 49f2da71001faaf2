"""Holding BLAS to one thread for a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_limit_lock, _limits = threading.Lock(), list[Any]()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding them takes longer than a small fit, so it is done again only once more modules are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The thread count changes the last bits of a product. Of overlapping users, the last to end restores it."""
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _libraries(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
