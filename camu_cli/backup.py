"""`camu backup`."""

from argparse import Namespace

from camu_lib.config.settings import Settings
from camu_lib.enforcement.backup import create_backup


def run_command(arguments: Namespace, settings: Settings) -> int:
    create_backup(settings.home, arguments.file)
    print(f"Wrote {arguments.file} ({arguments.file.stat().st_size / 1e6:,.1f} MB).")
    return 0
