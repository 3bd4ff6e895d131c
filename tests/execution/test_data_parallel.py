import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from camu_lib.execution import data_parallel
from camu_lib.execution.data_parallel import map_chunks

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    data_parallel._get_chunk_pool.cache_clear()
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(original_thread_count)


def test_chunks_run_concurrently_on_one_core_each_without_gradients():
    barrier = threading.Barrier(2, timeout=30)

    def describe_chunk(chunk):
        barrier.wait()
        return chunk, torch.get_num_threads(), torch.is_grad_enabled()

    assert map_chunks(describe_chunk, "abcd", CPU) == [(chunk, 1, False) for chunk in "abcd"]


def test_a_single_chunk_and_later_threads_keep_all_cores():
    with pytest.raises(ZeroDivisionError):
        map_chunks(lambda number: 1 / number, [1, 0], CPU)
    assert map_chunks(lambda _: torch.get_num_threads(), "a", CPU) == [2]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2
