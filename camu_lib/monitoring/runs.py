"""Records runs, and allows only one run of each kind at a time."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any

from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.enforcement.webhook import register_webhook
from camu_lib.labels.journal import apply_journal
from camu_lib.store.database import insert_rows, open_database, open_transaction
from camu_lib.store.locks import LOCK_TIMEOUT_SECONDS, MARK_INTERRUPTED_SQL, acquire_run_lock, mark_dead_runs
from camu_lib.store.registry_records import flush_champion_history
from camu_lib.types import CamuError, Rejection, get_utc_now, summarize_error
from camu_lib.utils.logs import JsonFormatter
from camu_lib.utils.run_metrics import RunMetrics

PUBLISH_INTERVAL_SECONDS, ANNOUNCE_SECONDS = 3600, 10
MAX_KILLED_RUN_COUNT = 100
SENSITIVE_SETTINGS: dict[str, Any] = {"s3": True, "gemini": {"base_url"}}  # a URL can contain credentials


class Run:
    def __init__(self, settings: Settings, run_id: str) -> None:
        self.settings = settings
        self.id = run_id
        self.metrics = RunMetrics()
        self.summary = ""
        self.reports: list[Any] = []  # for the command that started it
        self._budget_start = 0, 0  # the failed and completed counts that the failure budget ignores
        self._start_time = self._last_publish_time = time.monotonic()

    def with_settings(self, settings: Settings) -> Run:
        """Return a view of this run for one source, with a failure budget of its own."""
        run = copy(self)
        run.settings = settings
        run.reset_failure_budget()
        return run

    def reset_failure_budget(self) -> None:
        counts = self.metrics.counts
        self._budget_start = counts.get("failed", 0), counts.get("judged", 0) + counts.get("rejected", 0)

    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def apply_time_limit[T](self, max_hours: float | None, batches: Iterable[T]) -> Iterator[T]:
        """Yield batches until the run has lasted `max_hours`, and always at least one."""
        for batch in batches:
            yield batch
            if max_hours is not None and self.get_elapsed_seconds() >= max_hours * 3600:
                return

    def enforce_failure_budget(self, batch_failures: Sequence[Rejection], completed_count: int) -> None:
        """The `failed` count must already include `batch_failures`."""
        scan, failed_count = self.settings.scan, self.metrics.counts["failed"] - self._budget_start[0]
        completed_count -= self._budget_start[1]
        if batch_failures and failed_count > max(scan.failure_allowance, scan.failure_budget * completed_count):
            raise CamuError(
                f"{failed_count} of {completed_count} failed, which is over the budget "
                f"(scan.failure_budget={scan.failure_budget:g}); last failure: {batch_failures[-1].detail}"
            )

    def publish_if_due(self) -> None:
        if time.monotonic() - self._last_publish_time >= PUBLISH_INTERVAL_SECONDS:
            self.publish_status("running")

    def publish_status(self, status: str, error: str | None = None) -> None:
        seconds = {**self.metrics.seconds, "total": self.get_elapsed_seconds()}
        with open_transaction(self.settings.home) as db:
            db.execute(
                """UPDATE runs SET status = ?, finished_at = ?, counts = ?, seconds = ?, summary = ?, error = ?
                   WHERE run_id = ?""",
                [
                    status,
                    None if status == "running" else get_utc_now(),
                    json.dumps(dict(self.metrics.counts)),
                    json.dumps({name: round(duration, 3) for name, duration in seconds.items()}),
                    self.summary or None,
                    error,
                    self.id,
                ],
            )
        publish_snapshot(self.settings)
        self._last_publish_time = time.monotonic()


@contextmanager
def record_run(settings: Settings, kind: str, run_id: str) -> Iterator[Run]:
    """Publish the run's results on exit, whether it completes, fails or is interrupted."""
    with acquire_run_lock(settings.home, kind, f"another {kind} is running in {settings.home}"):
        register_webhook(settings)
        apply_journal(settings.home)
        with open_transaction(settings.home) as db:
            db.execute(MARK_INTERRUPTED_SQL, [kind])
            mark_dead_runs(db, settings.home)
            flush_champion_history(db, settings.home)
            row = {"run_id": run_id, "kind": kind, "status": "running", "started_at": get_utc_now()}
            settings_json = settings.model_dump_json(exclude=SENSITIVE_SETTINGS)
            insert_rows(db, "runs", [{**row, "counts": "{}", "seconds": "{}", "settings": settings_json}])
        run, JsonFormatter.run_id = Run(settings, run_id), run_id
        try:
            with _announce_run(run):
                yield run
            run.publish_status("completed")
        except BaseException as error:
            with suppress(CamuError, OSError):  # a full disk fails this too; keep the original error
                run.publish_status("failed" if isinstance(error, Exception) else "interrupted", summarize_error(error))
            raise


@contextmanager
def _announce_run(run: Run) -> Iterator[None]:
    """Publish once a run has lasted ANNOUNCE_SECONDS, so that `runs` shows it and a short run publishes only once."""

    def publish_running() -> None:
        with suppress(CamuError, OSError):  # the run itself reports a full disk
            run.publish_status("running")

    (timer := threading.Timer(ANNOUNCE_SECONDS, publish_running)).start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def close_dead_runs(settings: Settings) -> None:
    """Mark killed runs as interrupted, and publish the results that they committed."""
    with open_database(settings.home) as db:
        has_dead_runs = mark_dead_runs(db, settings.home, LOCK_TIMEOUT_SECONDS)
    if has_dead_runs:
        publish_snapshot(settings)


def list_killed_runs(home: Path) -> list[str]:
    """Return the ids of the most recent killed runs."""
    query = "SELECT run_id FROM runs WHERE status = 'interrupted' AND finished_at IS NULL ORDER BY started_at DESC"
    with open_database(home) as db:
        return [run_id for (run_id,) in db.execute(query).fetchmany(MAX_KILLED_RUN_COUNT)]
