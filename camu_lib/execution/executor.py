"""The interface of an executor, and the crash recovery that the out-of-process executors share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from camu_lib.execution.stage import Stage, WeightsNeededError
from camu_lib.types import CamuError, Rejection, Results
from camu_lib.utils.worker_process import WorkerDiedError


@dataclass
class BatchResult[OutputT]:
    results: Results[OutputT] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def merge(self, other: BatchResult[OutputT]) -> None:
        self.results |= other.results
        self.seconds |= {name: self.seconds.get(name, 0) + duration for name, duration in other.seconds.items()}
        self.counts.update(other.counts)


class Executor(Protocol):
    def run_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        """Return an output or a Rejection for each input. Raise CamuError for a fault that would fail every input."""

    def get_group_size(self) -> int:
        """Return the number of batches that a scan combines, so that its commits keep up with the workers."""
        return 1

    def map_batches[T, R](self, function: Callable[[T], R], batches: Iterable[T], group_size: int = 1) -> Iterator[R]:
        """Apply `function` with bounded concurrency, and yield in order. Each item combines `group_size` batches."""
        return map(function, batches)


def run_with_crash_recovery[InputT, OutputT](
    send_batch: Callable[[Stage[InputT, OutputT], Mapping[str, InputT]], BatchResult[OutputT]],
    stage: Stage[InputT, OutputT],
    inputs: Mapping[str, InputT],
) -> BatchResult[OutputT]:
    """If the worker dies, retry each input alone, and reject those that still kill it."""

    def run_batch(batch: Mapping[str, InputT]) -> BatchResult[OutputT]:
        try:
            return send_batch(stage.strip_weights(), batch)
        except WeightsNeededError:
            return send_batch(stage, batch)

    with suppress(WorkerDiedError):
        return run_batch(inputs)
    try:
        run_batch({})  # only loads the model, so no input is the cause if it dies
    except WorkerDiedError as error:
        raise CamuError(f"cannot load the model for {stage.name}: {error}; it may be out of memory") from error
    combined: BatchResult[OutputT] = BatchResult()
    for key, item in inputs.items():
        try:
            combined.merge(run_batch({key: item}))
        except WorkerDiedError as error:
            combined.results[key] = build_stage_failure(stage, str(error))
    return combined


def build_stage_failure(stage: Stage[Any, Any], cause: str) -> Rejection:
    return Rejection("stage_failed", f"{stage.name}: {cause}", will_retry=True)
