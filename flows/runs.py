"""Records a flow's run in CAMU's database and in Prefect."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from textwrap import indent
from uuid import UUID, uuid4

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run

from camu_lib.config.settings import load_settings
from camu_lib.monitoring.runs import Run, list_killed_runs, record_run
from camu_lib.scanning.pruning import prune_expired_files
from camu_lib.types import CamuError, summarize_error
from camu_lib.utils.logs import configure_logging
from camu_lib.utils.run_metrics import RunMetrics
from flows.alerts import send_alerts
from flows.dead_runs import mark_runs_crashed

UUID_LENGTH = 36  # a run id is its flow run's UUID, with a suffix on a retry


@contextmanager
def report_run(kind: str) -> Iterator[Run]:
    """Create an artifact, prune expired files and send the pending alerts, whether or not the run succeeds."""
    # A retry from Prefect's UI keeps the flow run's id.
    run_id = str(flow_run.id or uuid4()) if flow_run.run_count <= 1 else f"{flow_run.id}-{flow_run.run_count}"
    logging.getLogger("camu_lib").setLevel(logging.INFO)  # progress, for the worker's log
    metrics, settings = RunMetrics(), None
    try:
        with record_run(settings := load_settings(), kind, run_id) as run:
            metrics = run.metrics
            if settings.logging.format == "json":  # a worker runs the flow without the command
                configure_logging("json")
            if flow_run.id:
                killed_ids = {UUID(killed[:UUID_LENGTH]) for killed in list_killed_runs(settings.home)}
                mark_runs_crashed(list(killed_ids - {UUID(flow_run.id)}))
            yield run
    except BaseException as error:
        if isinstance(error, Exception):
            _create_artifact(kind, f"Failed: {summarize_error(error)}", metrics)
        if settings:
            with suppress(CamuError, OSError):  # the run's fault, such as a full disk, can fail this too
                prune_expired_files(settings)
                send_alerts(settings)
        raise
    _create_artifact(kind, run.summary, metrics)
    prune_expired_files(settings)
    send_alerts(settings)


def _create_artifact(kind: str, summary: str, metrics: RunMetrics) -> None:
    if not flow_run.id:  # the flow's function was called directly
        return
    get_run_logger().info("%s", summary)
    counts = [f"| {name} | {count:,} |" for name, count in metrics.counts.items()]
    seconds = [f"| Seconds in {name} | {duration:.1f} |" for name, duration in metrics.seconds.items()]
    # Indentation makes a code block, so an object key or an error message is not interpreted as Markdown.
    lines = [f"# camu {kind}", "", indent(summary, "    "), "", "| | |", "|---|---|", *counts, *seconds]
    create_markdown_artifact("\n".join(lines), key=f"camu-{kind}", description=f"The summary of a {kind}")
