"""Configures the progress bars that libraries create, even when they are hidden."""

import threading

from tqdm import tqdm

_lock = threading.RLock()


def use_thread_lock_for_progress_bars() -> None:
    """tqdm's default lock is a named semaphore, which leaks with a warning if a signal ends the process."""
    tqdm.set_lock(_lock)
