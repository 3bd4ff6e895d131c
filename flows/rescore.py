"""The rescore flow."""

from collections.abc import Sequence
from datetime import datetime
from itertools import batched

from prefect import flow

from camu_lib.matching.reposts import backfill_hashes
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.rescorer import Rescorer
from camu_lib.store.scores import INCOMPLETE_EXTRACTOR_KEY
from camu_lib.types import get_successes
from flows.executors import open_executor
from flows.runs import report_run
from flows.tasks import run_task


@flow(name="camu", flow_run_name="rescore", persist_result=False)
def rescore(since: datetime | None = None, max_hours: float | None = None) -> str:
    """Apply the champion, the current extractors and the judge's policy to the memes that earlier ones processed."""
    with report_run("rescore") as run, open_executor(run.settings) as executor:
        rescorer = Rescorer(run, executor)
        batches = run.apply_time_limit(max_hours, rescorer.iterate_batches(since))
        for rescored in executor.map_batches(lambda batch: run_task(rescorer.rescore_batch, batch), batches):
            run_task(rescorer.write_batch, rescored)
            run.publish_if_due()
        for judge_queue in rescorer.iterate_judge_queues():
            run_task(judge_queue.enqueue_all_objects, since)
            run_task(judge_queue.drain_queue, max_hours)
        backfill_hashes(run.settings)
        run.summary = rescorer.format_summary()
    return run.summary


def retry_captions(run: Run, hashes: Sequence[str], max_hours: float | None) -> None:
    """Ask Gemini again about these memes. Stop once it is unavailable, since each attempt stores a score."""
    with open_executor(run.settings) as executor:
        rescorer = Rescorer(run.with_settings(run.settings), executor)
        for batch in run.apply_time_limit(max_hours, batched(hashes, run.settings.scan.batch_size, strict=False)):
            run_task(rescorer.write_batch, rescored := run_task(rescorer.rescore_batch, batch))
            keys = {item.extractor_key for item in get_successes(rescored.results).values()}
            if keys == {INCOMPLETE_EXTRACTOR_KEY}:
                break
