"""`camu restore`."""

from argparse import Namespace

from camu_lib.config.settings import Settings, load_settings
from camu_lib.enforcement.backup import restore_backup
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.labels.journal import apply_journal


def run_command(arguments: Namespace, settings: Settings) -> int:
    restore_backup(settings.home, arguments.file)
    apply_journal(settings.home)
    publish_snapshot(load_settings(settings.home))  # reloaded, because the backup may have supplied camu.toml
    print(f"Restored {arguments.file} to {settings.home}.")
    return 0
