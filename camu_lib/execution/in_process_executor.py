"""Runs stages in the calling process. The other executors run it on their workers."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from camu_lib.execution.executor import BatchResult, Executor, build_stage_failure
from camu_lib.execution.stage import Metered, Model, Stage, WeightsNeededError, get_meme
from camu_lib.media.decode import decoder
from camu_lib.types import CamuError, RejectedError, Rejection, summarize_error
from camu_lib.utils.cpu import map_in_threads, release_freed_memory, reuse_freed_memory
from camu_lib.utils.watchdog import exit_on_timeout

REGROWTH_BATCH_COUNT = 20


@dataclass
class LoadedModel[InputT, OutputT]:
    stage: Stage[InputT, OutputT]
    model: Model[InputT, OutputT]
    batch_size: int  # reduced after an out-of-memory error
    success_count: int = 0  # batches since its last change


_loaded_models: dict[str, list[LoadedModel[Any, Any]]] = {}  # by stage name, the most recently used last
# One batch at a time uses each resource. Another thread can decode the next batch meanwhile.
_resource_locks = {"gpu": threading.Lock(), "cpu": threading.Lock()}


class InProcessExecutor(Executor):
    def __init__(self, timeout_seconds: float | None = None, models_per_stage: int = 1) -> None:
        """The process exits if one model call exceeds `timeout_seconds`, so only a worker sets it."""
        self.models_per_stage = models_per_stage
        self.timeout_seconds = timeout_seconds
        decoder.is_in_worker |= timeout_seconds is not None

    def run_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        reuse_freed_memory()
        start = time.perf_counter()
        with exit_on_timeout(self.timeout_seconds):
            decode_errors = dict(zip(inputs, map_in_threads(_decode_input, inputs.values()), strict=True))
        decode_seconds = time.perf_counter() - start
        decoded_inputs = {key: item for key, item in inputs.items() if not decode_errors[key]}
        with _resource_locks[stage.resource]:
            start = time.perf_counter()
            loaded = _get_loaded_model(stage, self.models_per_stage)
            load_seconds = time.perf_counter() - start
            batch = apply_model(loaded, decoded_inputs, self.timeout_seconds)
            release_freed_memory()
            stage_seconds = time.perf_counter() - start - load_seconds
        batch.results |= {key: error for key, error in decode_errors.items() if error}
        batch.seconds = {"decode": decode_seconds, "load_models": load_seconds, stage.name: stage_seconds}
        return batch


IN_PROCESS_EXECUTOR = InProcessExecutor()


def load_stage[InputT, OutputT](stage: Stage[InputT, OutputT]) -> LoadedModel[InputT, OutputT]:
    try:
        return LoadedModel(stage, stage.load_model(), stage.batch_size)
    except CamuError, WeightsNeededError:
        raise
    except Exception as error:
        raise CamuError(f"cannot load the model for {stage.name}: {summarize_error(error)}") from error


def apply_model[InputT, OutputT](
    loaded: LoadedModel[InputT, OutputT], inputs: Mapping[str, InputT], timeout_seconds: float | None = None
) -> BatchResult[OutputT]:
    """Bisect a batch that raises, until it fits in memory or the failing input is isolated."""
    batch: BatchResult[OutputT] = BatchResult()
    pending = [list(inputs)] if inputs else []
    if loaded.success_count >= REGROWTH_BATCH_COUNT:  # the memory may have been taken by one large input
        loaded.batch_size, loaded.success_count = min(2 * loaded.batch_size, loaded.stage.batch_size), 0
    while pending:
        keys = pending.pop()
        middle = (len(keys) + 1) // 2
        if len(keys) > loaded.batch_size:
            pending += [keys[middle:], keys[:middle]]
            continue
        try:
            with exit_on_timeout(timeout_seconds):
                results = list(zip(keys, loaded.model([inputs[key] for key in keys]), strict=True))
        except Exception as error:
            if isinstance(error, CamuError) and not isinstance(error, RejectedError):
                raise
            _stop_after_device_fault(is_worker=timeout_seconds is not None)
            if len(keys) > 1:
                pending += [keys[middle:], keys[:middle]]
                if _is_out_of_memory(error):
                    loaded.batch_size, loaded.success_count = middle, 0
            elif isinstance(error, RejectedError):
                batch.results[keys[0]] = error.rejection
            else:
                batch.results[keys[0]] = build_stage_failure(loaded.stage, summarize_error(error))
            continue
        loaded.success_count += 1
        for key, result in results:
            if isinstance(result, Metered):
                batch.counts.update(result.counts)
            batch.results[key] = result.output if isinstance(result, Metered) else result
    return batch


def _decode_input(item: object) -> Rejection | None:
    try:
        if meme := get_meme(item):
            _ = meme.frames
    except RejectedError as error:
        return error.rejection
    return None


def _get_loaded_model[InputT, OutputT](stage: Stage[InputT, OutputT], max_count: int) -> LoadedModel[InputT, OutputT]:
    models = _loaded_models.setdefault(stage.name, [])
    models.sort(key=lambda loaded: loaded.stage == stage)
    while not models or models[-1].stage != stage:
        del models[: max(0, len(models) - max_count + 1)]  # first, since the new model may need the memory
        try:
            models.append(load_stage(stage))
        except CamuError as error:
            if not (models and isinstance(error.__cause__, Exception) and _is_out_of_memory(error.__cause__)):
                raise
            models.clear()
        release_freed_memory()
    return models[-1]


def _stop_after_device_fault(*, is_worker: bool) -> None:
    """After a fault such as an illegal address, every CUDA call in the process fails, so a worker must be replaced."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            message = f"the GPU is unusable in this process after a fault: {summarize_error(error)}"
            if not is_worker:
                raise CamuError(message) from error
            print(message, file=sys.stderr, flush=True)
            os._exit(1)


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")
    is_gpu_error = torch is not None and isinstance(error, torch.OutOfMemoryError)
    return is_gpu_error or isinstance(error, MemoryError) or "allocate memory" in str(error)
