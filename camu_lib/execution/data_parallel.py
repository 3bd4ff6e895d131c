"""Runs the chunks of a batch on separate cores.

PyTorch divides each operation among the cores and waits for the slowest, which wastes time where virtual cores differ
in speed. Chunks need no such synchronization.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from camu_lib.utils.cpu import get_core_count, get_thread_count


def map_chunks[T, R](function: Callable[[T], R], chunks: Sequence[T], device: torch.device) -> list[R]:
    """Apply `function` without gradients. With fewer chunks than threads, each chunk uses all cores."""
    function = torch.no_grad()(function)
    if device.type != "cpu" or not 1 < get_thread_count() <= len(chunks):
        return list(map(function, chunks))
    caller_thread_count = torch.get_num_threads()
    try:
        return list(_get_chunk_pool().map(function, chunks))
    finally:
        torch.set_num_threads(caller_thread_count)  # PyTorch gives the last value that was set to each new thread


@cache
def _get_chunk_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_thread_count(), initializer=_limit_operation_threads)


def _limit_operation_threads() -> None:
    torch.get_num_threads()  # a thread's first call would otherwise reset the limit
    torch.set_num_threads(get_core_count() // get_thread_count())
