"""Terminates a worker that exceeds a timeout. Nothing else can interrupt a loop inside a decoder or a model."""

import faulthandler
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STDERR_DESCRIPTOR = 2
_deadlines: list[float] = []  # one for each active thread
_lock = threading.Lock()


@contextmanager
def exit_on_timeout(timeout_seconds: float | None) -> Iterator[None]:
    """On timeout, print each thread's stack and exit with status 1. None disables the timeout."""
    if timeout_seconds is None:
        yield
        return
    with _lock:
        _deadlines.append(deadline := time.monotonic() + timeout_seconds)
        _reset_timer()
    try:
        yield
    finally:
        with _lock:
            _deadlines.remove(deadline)
            _reset_timer()


def _reset_timer() -> None:
    if _deadlines:  # faulthandler's thread does not need the GIL, which the blocked code may hold
        remaining_seconds = max(min(_deadlines) - time.monotonic(), 0.01)
        faulthandler.dump_traceback_later(remaining_seconds, file=STDERR_DESCRIPTOR, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
