"""The scan flow."""

from contextlib import ExitStack
from itertools import batched

from prefect import flow

from camu_lib.enforcement.retention import erase_expired_content
from camu_lib.enforcement.thresholds import apply_source_settings
from camu_lib.matching.reposts import backfill_hashes
from camu_lib.monitoring.operational_alerts import check_source_activity
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.deletions import apply_presence_file
from camu_lib.scanning.event_consumer import EventConsumer
from camu_lib.scanning.metadata import merge_listed_metadata
from camu_lib.scanning.selection import Selection, find_pending_objects
from camu_lib.scanning.summary import ScanSummary, summarize_scan
from camu_lib.sources.factory import ScanTarget, list_scan_targets
from camu_lib.sources.s3 import S3Source
from camu_lib.store.scores import list_incomplete_memes
from camu_lib.types import CamuError, DepthChoice
from flows.alerts import send_heartbeat
from flows.classification import SourcePipeline
from flows.runs import report_run

DRAIN_WAIT_SECONDS = 2  # a wait makes SQS ask all of its servers


@flow(name="camu", flow_run_name="scan", persist_result=False)
def scan(
    source: str | None = None,
    depth: DepthChoice | None = None,
    selection: Selection | None = None,
    max_hours: float | None = None,
) -> ScanSummary:
    """Classify the new objects of a source, or of every source, publish the verdicts, and check them for drift."""
    with report_run("scan") as run:
        run.metrics.counts.update(listed=0, new=0, judged=0, rejected=0)
        targets, errors = list_scan_targets(source, run.settings), []
        uncaptioned = (
            list_incomplete_memes(run.settings.home, run.settings.gemini.max_calls) if run.settings.gemini.model else []
        )
        for index, target in enumerate(targets):
            try:  # one source's fault must not stop the others, and its backlog must not take their time
                hours = max_hours and max_hours * (index + 1) / len(targets)
                scan_target(run.with_settings(target.settings), target, depth, selection or Selection(), hours)
            except CamuError as error:
                errors.append(error)
        if uncaptioned := uncaptioned[
            : max(0, run.settings.gemini.max_calls - run.metrics.counts.get("gemini_calls", 0))
        ]:
            from flows.rescore import retry_captions

            retry_captions(run, uncaptioned, max_hours)
        with run.metrics.measure_time("reposts"):
            backfill_hashes(run.settings)
        erase_expired_content(run.settings)
        summary = summarize_scan(run)
        run.summary = summary.format_headline()
        if errors:
            raise CamuError("; ".join(map(str, errors))) from errors[0]
    send_heartbeat(run.settings)
    return summary


def scan_target(
    run: Run, target: ScanTarget, depth: DepthChoice | None, selection: Selection, max_hours: float | None
) -> None:
    if selection != Selection():  # a filter applies to a listing, since an event that it skipped would be lost
        target = target._replace(queue_url="")
    source, previous_count = target.open_source(), run.metrics.counts["listed"]
    apply_source_settings(run.settings, "scan", source.name)
    with ExitStack() as stack:
        pipeline = SourcePipeline(stack, run, source, depth)
        if target.queue_url and isinstance(source, S3Source):
            consumer = EventConsumer(run, source, target.queue_url)
            retry_objects(pipeline, consumer)
            for objects in run.apply_time_limit(max_hours, consumer.receive_batches(DRAIN_WAIT_SECONDS)):
                pipeline.classify_objects([objects])
            run.metrics.add_count("backlog", consumer.queue.count_messages())
        else:
            scan_listing(pipeline, selection, max_hours)
        pipeline.drain_judge_queue(max_hours)
        pipeline.run_nightly_checks()
    check_source_activity(run, source.name, has_objects=run.metrics.counts["listed"] > previous_count)
    source.enforce_complete_listing(selection.exclude)


def scan_listing(pipeline: SourcePipeline, selection: Selection, max_hours: float | None) -> None:
    run, source, home = pipeline.run, pipeline.source, pipeline.run.settings.home
    with ExitStack() as stack:
        with run.metrics.measure_time("list"):
            pending = stack.enter_context(find_pending_objects(home, source, selection))
        run.metrics.add_count("listed", pending.listed_count)
        run.metrics.add_count("new", pending.count)
        run.metrics.add_count("deleted", apply_presence_file(home, pending.get_path("presence.parquet")))
        if pending.count:
            pipeline.classify_objects(pending.iterate_batches(run.settings.scan.batch_size), max_hours)
        run.metrics.add_count("backlog", pending.backlog_count - sum(count for count, _ in pipeline.batch_timings))
        if source.is_uri_list:
            merge_listed_metadata(home, pending.get_path("listing") / "0.parquet")
        if selection.sample:
            from camu_lib.scanning.backlog_estimate import estimate_backlog

            run.reports.append(estimate_backlog(home, source.name, pending, pipeline.batch_timings))


def retry_objects(pipeline: SourcePipeline, consumer: EventConsumer) -> None:
    if retries := consumer.list_due_retries():
        pipeline.run.metrics.add_count("new", len(retries))
        pipeline.classify_objects(map(list, batched(retries, pipeline.run.settings.scan.batch_size, strict=False)))
