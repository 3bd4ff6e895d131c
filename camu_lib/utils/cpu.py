"""The process's thread pool and memory allocator settings."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

MAX_THREAD_COUNT = 8  # OCR can use 300 MB in each thread
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's mallopt parameters


def get_core_count() -> int:
    """OMP_NUM_THREADS overrides the count, as it does for PyTorch."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return os.process_cpu_count() or 1


def get_thread_count() -> int:
    return min(get_core_count(), MAX_THREAD_COUNT)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int | None = None) -> list[R]:
    """Only a `function` that releases the GIL gains from it."""
    return list(_get_thread_pool(thread_count or get_thread_count()).map(function, items))


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count)


@cache
def reuse_freed_memory() -> None:
    """By default glibc unmaps large blocks on free, so every image and tensor would incur page faults."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**28)


def release_freed_memory() -> None:
    """The blocks that one stage frees seldom match the sizes or the arena that the next stage uses."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
