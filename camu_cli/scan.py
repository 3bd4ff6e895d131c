"""`camu scan`."""

import json
import logging
from argparse import Namespace

from camu_cli.prefect_connection import prepare_prefect
from camu_cli.printing import print_table, sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.scanning.idle_check import is_scan_idle
from camu_lib.scanning.selection import Selection, find_pending_objects
from camu_lib.scanning.summary import ScanSummary
from camu_lib.sources.factory import ScanTarget, list_scan_targets
from camu_lib.sources.notifications import NotificationQueue
from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME
from camu_lib.types import CamuError

log = logging.getLogger("camu_lib.scan")
SUGGESTED_QUERY = "SELECT key, verdict, score, text FROM verdicts ORDER BY score DESC LIMIT 20"
MAX_TEXT_WIDTH = 70


def run_command(arguments: Namespace, settings: Settings) -> int:
    targets = list_scan_targets(arguments.source, settings)
    selection = Selection(**{name: getattr(arguments, name) for name in Selection.model_fields})
    if selection.sample and selection.limit:
        raise CamuError("--limit would bias --sample; give only one of them")
    if arguments.follow:
        if arguments.dry_run or selection != Selection() or not any(target.queue_url for target in targets):
            raise CamuError("--follow needs a named source with a queue_url, and takes no filter")
        return follow_queues(arguments, settings)
    if arguments.dry_run:
        for target in targets:
            print_dry_run(target, selection, as_json=arguments.json, is_labelled=len(targets) > 1)
        return 0
    if len(targets) == 1:
        targets[0].open_source()  # an invalid source fails here, before Prefect starts

    has_temporary_server = prepare_prefect(settings)
    from flows.scan import scan

    # Starting a server would take most of the time of a scan that finds nothing, so that scan is not a flow run.
    if not (is_idle := has_temporary_server and is_scan_idle(settings.home, targets, selection)):
        log.info("Starting Prefect")
    summary = (scan.fn if is_idle else scan)(arguments.source, arguments.depth, selection, arguments.max_hours)
    if arguments.json:
        print(json.dumps(summary.serialize_fields()))
    else:
        print_summary(summary)
        print(f'\nThe verdicts are in {settings.home / SNAPSHOT_FILE_NAME}. Try:\n  camu sql "{SUGGESTED_QUERY}"')
    return 0


def follow_queues(arguments: Namespace, settings: Settings) -> int:
    prepare_prefect(settings)
    from flows.follow import follow

    summary = follow(arguments.source, arguments.depth, arguments.max_hours)
    print(json.dumps({"summary": summary}) if arguments.json else summary)
    return 0


def print_dry_run(target: ScanTarget, selection: Selection, *, as_json: bool, is_labelled: bool) -> None:
    if target.queue_url and selection == Selection():
        counts = {"messages": NotificationQueue(target.queue_url).count_messages()}
        text = f"About {counts['messages']:,} messages are in the queue."
    else:
        source = target._replace(queue_url="").open_source()
        with find_pending_objects(target.settings.home, source, selection, count_only=True) as pending:
            counts = {"listed": pending.listed_count, "new": pending.count}
        source.enforce_complete_listing(selection.exclude)
        text = f"{counts['listed']:,} objects listed; a scan would process {counts['new']:,}."
    print(
        json.dumps({"source": target.uri, **counts})
        if as_json
        else f"{sanitize_text(target.uri)}: " * is_labelled + text
    )


def print_summary(summary: ScanSummary) -> None:
    print(f"\n{summary.format_headline()}")
    if summary.flagged:
        print()
        rows = [(verdict, f"{score:.2f}", key, _truncate_text(text)) for verdict, score, key, text in summary.flagged]
        print_table(("verdict", "score", "key", "text"), rows)
    if summary.rejected:
        print()
        print_table(("rejected", "reason", "detail"), summary.rejected)
    for estimate in summary.estimates:
        print("", *estimate.format_lines(), sep="\n")


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_WIDTH else text[: MAX_TEXT_WIDTH - 3] + "..."
