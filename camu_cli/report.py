"""`camu report`."""

from argparse import Namespace

from camu_lib.config.settings import Settings
from camu_lib.reporting.report import build_report
from camu_lib.utils.files import write_atomically


def run_command(arguments: Namespace, settings: Settings) -> int:
    path = arguments.output or settings.home / "report.html"
    write_atomically(path, build_report(settings).encode())
    print(f"Wrote {path}. Moderators review the queue in `camu review`.")
    return 0
