"""The follow flow, which scans each upload as its notification arrives."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

from prefect import flow

from camu_lib.config.settings import Settings
from camu_lib.enforcement.change_export import export_changes
from camu_lib.enforcement.thresholds import apply_source_settings
from camu_lib.enforcement.webhook_thread import send_events_in_background
from camu_lib.matching.reposts import backfill_hashes
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.event_consumer import EventConsumer
from camu_lib.sources.factory import ScanTarget, list_scan_targets
from camu_lib.sources.s3 import S3Source
from camu_lib.store.registry import get_champion
from camu_lib.types import CamuError, DepthChoice, summarize_error
from flows.classification import SourcePipeline
from flows.runs import report_run
from flows.scan import retry_objects

log = logging.getLogger("camu_lib.follow")
WAIT_SECONDS = 1
MAINTENANCE_INTERVAL_SECONDS = 300
MIN_PUBLICATION_PAUSE_SECONDS, PUBLICATION_PAUSE_FACTOR = 2, 5  # the factor multiplies a publication's duration


@flow(name="camu", flow_run_name="follow", persist_result=False)
def follow(source: str | None = None, depth: DepthChoice | None = None, max_hours: float | None = None) -> str:
    """Consume the queue of a source, or of every source that has one, until the process is stopped."""
    with report_run("follow") as run, ExitStack() as stack:
        run.metrics.counts.update(listed=0, new=0, judged=0, rejected=0)
        followers = [Follower(stack, run, target, depth) for target in list_followed_targets(source, run.settings)]
        stack.enter_context(send_events_in_background(run.settings.home))
        stack.enter_context(publish_in_background(run))
        log.info("Following %s", ", ".join(item.pipeline.source.name for item in followers))
        while max_hours is None or run.get_elapsed_seconds() < max_hours * 3600:
            for follower in followers:
                follower.process_batch()
        run.summary = f"Scanned {run.metrics.counts['judged'] + run.metrics.counts['rejected']:,} new objects."
    return run.summary


def list_followed_targets(source: str | None, settings: Settings) -> list[ScanTarget]:
    if not (targets := [target for target in list_scan_targets(source, settings) if target.queue_url]):
        raise CamuError("--follow needs a named source with a queue_url")
    return targets


class Follower:
    def __init__(self, stack: ExitStack, run: Run, target: ScanTarget, depth: DepthChoice | None) -> None:
        self.run = run.with_settings(target.settings)
        source = S3Source(target.uri, target.settings.s3, is_listed=False)
        apply_source_settings(target.settings, "scan", source.name)
        self.consumer = EventConsumer(self.run, source, target.queue_url)
        self.pipeline = SourcePipeline(stack, self.run, source, depth)
        self.pipeline.scanner.cascade.load_models()
        self._maintenance_time = 0.0

    def process_batch(self) -> None:
        """Take one batch, so that a busy source does not starve the others."""
        pipeline, settings = self.pipeline, self.run.settings
        if time.monotonic() >= self._maintenance_time:
            self._maintenance_time = time.monotonic() + MAINTENANCE_INTERVAL_SECONDS
            self.run.reset_failure_budget()
            pipeline.renew_scanner()  # which applies a new champion, and the judge's new daily limit
            retry_objects(pipeline, self.consumer)
            backfill_hashes(settings)
        for objects in self.consumer.receive_batches(WAIT_SECONDS, max_batches=1):
            if get_champion(settings.home) != pipeline.scanner.cascade.model_directory:
                pipeline.renew_scanner()
            pipeline.classify_objects([objects])
            pipeline.drain_judge_queue(max_hours=0)
            if settings.enforcement.changes:
                export_changes(settings)


@contextmanager
def publish_in_background(run: Run) -> Iterator[None]:
    stop_event = Event()

    def publish_repeatedly() -> None:
        pause, published_counts = 0.0, None
        while not stop_event.wait(max(pause, MIN_PUBLICATION_PAUSE_SECONDS)):
            start, counts = time.monotonic(), dict(run.metrics.counts)
            try:
                if counts != published_counts:
                    run.publish_status("running")
            except (CamuError, OSError) as error:
                log.warning("The snapshot was not published: %s", summarize_error(error))
            pause, published_counts = PUBLICATION_PAUSE_FACTOR * (time.monotonic() - start), counts

    (thread := Thread(target=publish_repeatedly, daemon=True)).start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
