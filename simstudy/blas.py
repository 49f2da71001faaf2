"""Holding BLAS to one thread for a while."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_limit_lock, _limits = threading.Lock(), list[Any]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The thread count changes the last bits of a product. Of overlapping users, the last to end restores it."""
    from threadpoolctl import threadpool_limits

    with _limit_lock:
        _limits.append(_limits[0] if _limits else threadpool_limits(1))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
