"""Runs stages on the workers of a Dask cluster."""

import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from importlib.metadata import version
from itertools import batched
from typing import Any

import distributed

from camu_lib.execution.executor import BatchResult, Executor, run_with_crash_recovery
from camu_lib.execution.in_process_executor import InProcessExecutor
from camu_lib.execution.stage import Stage, WeightsNeededError
from camu_lib.types import CamuError
from camu_lib.utils.worker_process import WorkerDiedError

# Half a GPU, so that a worker with two threads decodes one batch while its GPU processes another.
GPU_TASK_RESOURCES = {"GPU": 0.5}
BATCHES_PER_WORKER = 3
MAX_CONCURRENT_BATCHES = 256
WORKERS_PER_GROUPED_BATCH, MAX_GROUP_SIZE = 2, 8
GPU_WORKER_TIMEOUT_SECONDS = 30  # long enough for a crashed worker to restart
POLL_INTERVAL_SECONDS = 1
MODELS_PER_STAGE = 2  # a scan's champion, and the challenger of a retrain that shares the worker
CAMU_VERSION = version("camu")

_batch_index: ContextVar[int] = ContextVar("batch_index", default=0)


def run_on_worker(flow_version: str, request: bytes) -> bytes:
    """Take and return pickled bytes, so that the scheduler neither traverses them nor imports their classes.

    An empty response asks for the stage's weights.
    """
    if flow_version != CAMU_VERSION:
        raise CamuError(f"a worker has CAMU {CAMU_VERSION} and the flow has {flow_version}; install the same on both")
    timeout_seconds, stage, inputs = pickle.loads(request)
    try:
        return pickle.dumps(InProcessExecutor(timeout_seconds, MODELS_PER_STAGE).run_stage(stage, inputs))
    except WeightsNeededError:
        return b""


class DaskExecutor(Executor):
    def __init__(self, client: distributed.Client, timeout_seconds: float, task_size: int) -> None:
        """`task_size` is the maximum number of inputs that a worker receives at once."""
        self.client = client
        self.task_size = task_size
        self.timeout_seconds = timeout_seconds
        self._workers: dict[str, Any] = {}
        self._workers_refreshed_at = -float("inf")
        self._gpu_worker_deadline: float | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread_pool = ThreadPoolExecutor(MAX_CONCURRENT_BATCHES)
        self._task_pool = ThreadPoolExecutor(MAX_CONCURRENT_BATCHES)  # separate, since the other's threads wait for it

    def close(self) -> None:
        """Cancel the batches that a failed run left in flight."""
        self._closed.set()
        self._thread_pool.shutdown(cancel_futures=True)
        self._task_pool.shutdown(cancel_futures=True)

    def list_workers(self, *, has_gpu: bool) -> list[str]:
        with self._lock:
            if time.monotonic() - self._workers_refreshed_at > POLL_INTERVAL_SECONDS:
                if self.client.status != "running":
                    raise CamuError("the connection to the Dask scheduler was lost")
                self._workers = self.client.scheduler_info(n_workers=-1)["workers"]
                self._workers_refreshed_at = time.monotonic()
            return [address for address, info in self._workers.items() if bool(info["resources"].get("GPU")) == has_gpu]

    def run_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        def run_task(items: Iterable[tuple[str, InputT]]) -> BatchResult[OutputT]:
            return run_with_crash_recovery(self._send_batch, stage, dict(items))

        tasks = batched(inputs.items(), self.task_size, strict=False)
        futures = [self._task_pool.submit(copy_context().run, run_task, items) for items in tasks]
        combined: BatchResult[OutputT] = BatchResult()
        for future in futures:
            combined.merge(future.result())
        return combined

    def get_group_size(self) -> int:
        return max(1, min(self._count_workers() // WORKERS_PER_GROUPED_BATCH, MAX_GROUP_SIZE))

    def map_batches[T, R](self, function: Callable[[T], R], batches: Iterable[T], group_size: int = 1) -> Iterator[R]:
        """Each batch has a thread, which waits for one stage at a time."""
        in_flight: deque[Future[R]] = deque()
        for index, batch in enumerate(batches):
            context = copy_context()
            context.run(_batch_index.set, index)
            in_flight.append(self._thread_pool.submit(context.run, function, batch))
            while group_size * len(in_flight) >= self._get_concurrency_limit():
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()

    def _get_concurrency_limit(self) -> int:
        return min(BATCHES_PER_WORKER * max(self._count_workers(), 1), MAX_CONCURRENT_BATCHES)

    def _count_workers(self) -> int:
        return len(self.list_workers(has_gpu=True)) + len(self.list_workers(has_gpu=False))

    def _send_batch[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        try:
            response = self._run_task(stage, pickle.dumps((self.timeout_seconds, stage, dict(inputs))))
        except distributed.KilledWorker as error:
            raise WorkerDiedError("every worker that ran the task died") from error
        if not response:
            raise WeightsNeededError
        batch: BatchResult[OutputT] = pickle.loads(response)
        return batch

    def _run_task(self, stage: Stage[Any, Any], request: bytes) -> bytes:
        self._wait_for_gpu_worker()
        future = self.client.submit(
            run_on_worker,
            CAMU_VERSION,
            request,
            key=f"{stage.name}-{uuid.uuid4().hex}",
            priority=-_batch_index.get(),  # results are written in order, so the oldest batch blocks the others
            **self._get_scheduling_options(stage),
        )
        # Polling `future.result` with a short timeout races with its response.
        completed = threading.Event()
        future.add_done_callback(lambda _: completed.set())
        try:
            while not self._closed.is_set():
                if completed.wait(POLL_INTERVAL_SECONDS):
                    with suppress(TimeoutError):  # the worker that held the result died
                        response: bytes = future.result(GPU_WORKER_TIMEOUT_SECONDS)
                        return response
                self._wait_for_gpu_worker()
        except CancelledError as error:
            raise CamuError("the Dask scheduler cancelled a task; it may have been restarted") from error
        finally:
            future.release()
        raise CamuError("the run was stopped")

    def _get_scheduling_options(self, stage: Stage[Any, Any]) -> dict[str, Any]:
        if stage.resource == "gpu":
            return {"resources": GPU_TASK_RESOURCES}
        # On a GPU worker, a CPU stage would leave the GPU idle.
        cpu_workers = self.list_workers(has_gpu=False)
        return {"workers": cpu_workers, "allow_other_workers": True} if cpu_workers else {}

    def _wait_for_gpu_worker(self) -> None:
        """Dask itself has no timeout for a resource that no worker provides."""
        while not self.list_workers(has_gpu=True):
            if self._closed.wait(POLL_INTERVAL_SECONDS):
                return
            deadline = self._gpu_worker_deadline or time.monotonic() + GPU_WORKER_TIMEOUT_SECONDS
            self._gpu_worker_deadline = deadline
            if time.monotonic() > deadline:
                raise CamuError(
                    f"the Dask cluster has had no worker with a GPU resource for {GPU_WORKER_TIMEOUT_SECONDS} s; "
                    "start some with `camu workers SCHEDULER --gpus N`"
                )
        self._gpu_worker_deadline = None
