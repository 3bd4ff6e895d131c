"""Classifies the objects of one source, for the scan flow and the follow flow."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import batched, chain
from typing import TYPE_CHECKING

from camu_lib.monitoring.night_queries import has_new_arrivals
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.fetching import prefetch_batches
from camu_lib.scanning.judge_queue import count_queued_uploads
from camu_lib.sources.base import Source
from camu_lib.types import Classification, DepthChoice, Results, StoredObject
from flows.executors import open_executor
from flows.tasks import run_task

if TYPE_CHECKING:
    from camu_lib.scanning.scanner import ScanBatch, Scanner


class SourcePipeline:
    """It starts the executor and imports the models on first use, so a scan with no new objects does neither."""

    def __init__(self, stack: ExitStack, run: Run, source: Source, depth: DepthChoice | None) -> None:
        self.stack, self.run, self.source = stack, run, source
        self.depth = depth or run.settings.scan.depth
        self.batch_timings: list[tuple[int, float]] = []  # the object count and the seconds

    @cached_property
    def scanner(self) -> Scanner:
        executor = self.stack.enter_context(open_executor(self.run.settings))
        with self.run.metrics.measure_time("load_models"):
            from camu_lib.scanning.scanner import Scanner

            return Scanner(self.run, executor, self.source.name, self.depth)

    def classify_objects(self, batches: Iterable[list[StoredObject]], max_hours: float | None = None) -> None:
        scanner, run = self.scanner, self.run
        group_size = (executor := scanner.runner.executor).get_group_size()
        groups = (list(chain(*group)) for group in batched(batches, group_size, strict=False))
        with closing(prefetch_batches(self.source, groups, run.metrics)) as fetched:
            claimed, start = map(scanner.claim_batch, run.apply_time_limit(max_hours, fetched)), self._read_clock()
            for batch, results in executor.map_batches(self._classify_batch, claimed, group_size):
                run_task(scanner.write_batch, batch, run_task(scanner.validate_batch, results))
                self.batch_timings.append((len(batch.fetched.outcomes), max(0, self._read_clock() - start)))
                run.publish_if_due()
                start = self._read_clock()

    def renew_scanner(self) -> None:
        from camu_lib.scanning.scanner import Scanner

        self.scanner = Scanner(self.run, self.scanner.runner.executor, self.source.name, self.depth)
        self.batch_timings.clear()

    def drain_judge_queue(self, max_hours: float | None) -> None:
        settings = self.run.settings
        has_work = settings.judge.is_enabled and (self.batch_timings or count_queued_uploads(settings.home))
        if has_work and self.scanner.judge_queue:
            run_task(self.scanner.judge_queue.drain_queue, max_hours)

    def run_nightly_checks(self) -> None:
        if has_new_arrivals(self.run.settings.home, self.source.name):
            from camu_lib.monitoring.nightly_checks import NightlyChecks

            with self.run.metrics.measure_time("drift"):
                run_task(NightlyChecks(self.run, self.source.name, self.scanner.cascade).run_checks)

    def _classify_batch(self, batch: ScanBatch) -> tuple[ScanBatch, Results[Classification]]:
        scanner = self.scanner
        results = run_task(scanner.cascade.run_full_depth, run_task(scanner.screen_batch, batch))
        scanner.match_batch(batch)
        scanner.classify_posts(batch)
        scanner.judge_batch(batch, results)
        return batch, results

    def _read_clock(self) -> float:
        """It stops while a model loads."""
        return time.perf_counter() - self.run.metrics.seconds.get("load_models", 0)
