"""Alerts that need no statistics: an inactive source, a failed run or worker, and the outcome of a retrain."""

from datetime import timedelta

from camu_lib.config.settings import Settings
from camu_lib.monitoring.night_queries import get_last_scan_time
from camu_lib.monitoring.runs import Run
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import open_transaction
from camu_lib.types import get_utc_now

# Runs and promotions from a release that had no such alerts are not reported after an upgrade.
MONITORING_START_SQL = "(SELECT applied_at FROM migrations WHERE name = '003_monitoring.sql')"
REJECTION_ALERTS_START_SQL = "(SELECT applied_at FROM migrations WHERE name = '005_stage_outputs.sql')"
CANCELLATION_ALERTS_START_SQL = "(SELECT applied_at FROM migrations WHERE name = '011_platform.sql')"
# A killed run has no `finished_at`. Prefect cancels a run with SIGTERM, also when its server restarts, so only Ctrl-C
# and the end of a follow run count as deliberate.
UNREPORTED_FAILURES_SQL = f"""
    SELECT run_id, kind, if(status = 'failed', 'failed', if(finished_at IS NULL, 'was killed', 'was cancelled')),
        started_at
    FROM runs WHERE (status = 'failed' OR status = 'interrupted' AND (
        finished_at IS NULL
        OR error <> 'KeyboardInterrupt' AND kind <> 'follow' AND started_at >= {CANCELLATION_ALERTS_START_SQL}))
    AND started_at >= {MONITORING_START_SQL}
    AND run_id NOT IN (SELECT key FROM alerts WHERE kind = 'run_failed') ORDER BY started_at
"""
UNREPORTED_PROMOTIONS_SQL = f"""
    SELECT model_version, outcome, reason FROM promotions
    WHERE decided_by = 'retrain'
    AND decided_at >= if(outcome = 'rejected', {REJECTION_ALERTS_START_SQL}, {MONITORING_START_SQL})
    AND model_version NOT IN (SELECT key FROM alerts) ORDER BY seq
"""


def check_source_activity(run: Run, source: str, *, has_objects: bool) -> None:
    """Raise one `no_uploads` alert for each period of inactivity."""
    max_idle_time = timedelta(hours=run.settings.alerts.quiet_hours)
    with open_transaction(run.settings.home) as db:
        last_scan_time = get_last_scan_time(db, source)
        # With no scan time, the listed objects may all have been scanned as part of another source.
        is_inactive = get_utc_now() - last_scan_time >= max_idle_time if last_scan_time else not has_objects
        if is_inactive:
            period = f"since {last_scan_time:%F %R} UTC" if last_scan_time else "yet"
            message = f"No scan has found an upload in {source} {period}."
            query = "FROM daily_rates ORDER BY day DESC LIMIT 14"
            alert = Alert("no_uploads", f"{source} {last_scan_time}", message, query, {}, source, run.id)
            add_alerts(db, run.settings, [alert])


def record_worker_death(settings: Settings) -> None:
    """It is raised even if no run was in progress."""
    now = get_utc_now()
    message = f"The Prefect worker died at {now:%F %R} UTC, which ended any run in progress."
    alert = Alert("worker_died", str(now), message, "SELECT kind, status, started_at FROM runs ORDER BY 3 DESC LIMIT 5")
    with open_transaction(settings.home) as db:
        add_alerts(db, settings, [alert])


def raise_run_and_model_alerts(settings: Settings) -> None:
    """These alerts are derived from stored rows, so that the next run reports one that was killed."""
    with open_transaction(settings.home) as db:
        alerts = []
        for run_id, kind, outcome, started_at in db.execute(UNREPORTED_FAILURES_SQL).fetchall():
            message = f"The {kind} that started at {started_at:%F %R} UTC {outcome}."
            query = f"SELECT status, error, counts FROM runs WHERE run_id = '{run_id}'"
            alerts.append(Alert("run_failed", run_id, message, query, run_id=run_id))
        for version, outcome, reason in db.execute(UNREPORTED_PROMOTIONS_SQL).fetchall():
            hint = f" To scan with it: camu models promote {version}" if outcome == "held" else ""
            query = f"FROM promotions WHERE model_version = '{version}'"
            alerts.append(Alert(f"model_{outcome}", version, f"Model {version} was {outcome}: {reason}.{hint}", query))
        add_alerts(db, settings, alerts)
