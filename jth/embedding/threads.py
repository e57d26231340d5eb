"""Keeping matrix products on the calling thread. BLAS's own threads spin, and crawl on a machine that is busy."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, so the last thread to leave gives the host program its setting back."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
