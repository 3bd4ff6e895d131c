"""Runs stages in one child process, so that an input that crashes or hangs a model does not end the run."""

import threading
from collections.abc import Mapping, Sequence

from camu_lib.execution.executor import BatchResult, Executor, run_with_crash_recovery
from camu_lib.execution.in_process_executor import InProcessExecutor
from camu_lib.execution.stage import Stage, WeightsNeededError, get_meme
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError
from camu_lib.utils.progress_bars import use_thread_lock_for_progress_bars
from camu_lib.utils.worker_process import WorkerProcess

# Unpickling reuses a Meme that is still referenced, so a worker decodes a batch once for all of its stages.
_retained_memes: set[Meme] = set()


class SubprocessExecutor(Executor):
    """All instances share one worker, which keeps its models loaded between runs."""

    _worker: WorkerProcess | None = None
    _lock = threading.Lock()

    def __init__(self, timeout_seconds: float, preload_modules: Sequence[str] = ()) -> None:
        """The worker starts now and imports `preload_modules`, so that its start-up overlaps the caller's."""
        self.timeout_seconds = timeout_seconds
        self._ensure_worker(preload_modules)

    def run_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        with self._lock:
            return run_with_crash_recovery(self._send_batch, stage, inputs)

    def _ensure_worker(self, preload_modules: Sequence[str] = ()) -> WorkerProcess:
        if SubprocessExecutor._worker is None or not SubprocessExecutor._worker.is_alive():
            SubprocessExecutor._worker = WorkerProcess(preload_modules)
        return SubprocessExecutor._worker

    def _send_batch[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        timeout_name = f"scan.hang_seconds={self.timeout_seconds:g}"
        return self._ensure_worker().call_function(
            _run_in_worker, self.timeout_seconds, stage, dict(inputs), timeout_name=timeout_name
        )


def _run_in_worker[InputT, OutputT](
    timeout_seconds: float, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
) -> BatchResult[OutputT] | Exception:
    use_thread_lock_for_progress_bars()
    if not (memes := set(filter(None, map(get_meme, inputs.values())))) <= _retained_memes:
        _retained_memes.clear()
        _retained_memes.update(memes)
    try:
        return InProcessExecutor(timeout_seconds).run_stage(stage, inputs)
    except (CamuError, WeightsNeededError) as error:
        return error
