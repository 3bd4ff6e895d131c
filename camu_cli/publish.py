"""`camu publish`."""

from argparse import Namespace

from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.enforcement.thresholds import apply_source_settings
from camu_lib.enforcement.webhook import send_due_events
from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME


def run_command(arguments: Namespace, settings: Settings) -> int:
    apply_source_settings(settings, "publish")
    send_due_events(settings, ignore_backoff=True)
    publish_snapshot(settings)
    print(f"Published {settings.home / SNAPSHOT_FILE_NAME}")
    return 0
