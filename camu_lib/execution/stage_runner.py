"""Runs stages for one run: reads the caches, executes the cache misses, and records metrics."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched
from typing import Any

from camu_lib.config.settings import Settings
from camu_lib.execution.executor import BatchResult, Executor
from camu_lib.execution.in_process_executor import IN_PROCESS_EXECUTOR, LoadedModel, apply_model, load_stage
from camu_lib.execution.stage import Stage
from camu_lib.store.activation_cache import ActivationCache
from camu_lib.store.evidence_cache import EvidenceCache
from camu_lib.types import Results, get_successes
from camu_lib.utils.run_metrics import RunMetrics

log = logging.getLogger(__name__)
PROGRESS_INTERVAL_BATCHES = 10


class StageRunner:
    """Several threads may use it at once, provided that no meme is in two of their batches."""

    def __init__(
        self,
        settings: Settings,
        metrics: RunMetrics | None = None,
        executor: Executor = IN_PROCESS_EXECUTOR,
        activation_cache: ActivationCache | None = None,
    ) -> None:
        self.settings = settings
        self.metrics = metrics or RunMetrics()
        self.executor = executor
        self.activation_cache = activation_cache
        self.evidence_cache = EvidenceCache(settings.home)
        self._network_models: dict[str, LoadedModel[Any, Any]] = {}
        self._lock = threading.Lock()

    def run_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> Results[OutputT]:
        """Return a result for each input, in order. The model is loaded only on a cache miss."""
        cache = {"evidence": self.evidence_cache, "activations": self.activation_cache, None: None}[stage.cache]
        keys = {sha256: stage.list_cache_keys(sha256, item) for sha256, item in inputs.items() if cache}
        results: Results[OutputT] = {}
        for sha256, content in cache.read_outputs(keys).items() if cache else ():
            with suppress(ValueError):  # a corrupt entry is a cache miss
                results[sha256] = stage.deserialize_output(content)
        computed = self._execute_stage(stage, {key: item for key, item in inputs.items() if key not in results})
        if cache and computed:
            entries = [
                (sha256, keys[sha256][0], stage.serialize_output(output))
                for sha256, output in get_successes(computed).items()
                if stage.is_cacheable(output)
            ]
            cache.write_outputs(stage.name, entries)
        results |= computed
        return {sha256: results[sha256] for sha256 in inputs}

    def map_in_batches[T, R](
        self, function: Callable[[Sequence[T]], R], items: Sequence[T], progress_format: str
    ) -> Iterator[R]:
        """`progress_format` is logged periodically, with the number of completed items and the total."""
        batch_size = self.settings.scan.batch_size
        batches = batched(items, batch_size, strict=False)
        for batch_count, result in enumerate(self.executor.map_batches(function, batches), 1):
            if batch_count % PROGRESS_INTERVAL_BATCHES == 0:
                log.info(progress_format, min(batch_count * batch_size, len(items)), len(items))
            yield result

    def _execute_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> Results[OutputT]:
        if not inputs:
            return {}
        batch = (self._run_network_stage if stage.resource == "network" else self.executor.run_stage)(stage, inputs)
        for name, count in {stage.name: len(inputs), **batch.counts}.items():
            self.metrics.add_count(name, count)
        self.metrics.add_seconds(batch.seconds)
        return batch.results

    def _run_network_stage[InputT, OutputT](
        self, stage: Stage[InputT, OutputT], inputs: Mapping[str, InputT]
    ) -> BatchResult[OutputT]:
        with self._lock:
            if stage.name not in self._network_models:
                self._network_models[stage.name] = load_stage(stage)
        with self.metrics.measure_time(stage.name):
            return apply_model(self._network_models[stage.name], inputs)


@contextmanager
def open_caching_runner(
    settings: Settings, metrics: RunMetrics | None = None, executor: Executor = IN_PROCESS_EXECUTOR
) -> Iterator[StageRunner]:
    """Yield a runner that also caches activations, for labelled memes, which are processed repeatedly."""
    with closing(ActivationCache(settings.home)) as activation_cache:
        yield StageRunner(settings, metrics, executor, activation_cache)
