"""`camu export`."""

import re
from argparse import Namespace
from pathlib import Path

from camu_cli.printing import sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.enforcement.warehouse_export import export_to_warehouse
from camu_lib.types import CamuError


def run_command(arguments: Namespace, settings: Settings) -> int:
    if re.match(r"(?!s3:)\w+://", destination := arguments.destination):
        raise CamuError("the destination must be a directory or an s3:// prefix")
    destination = (
        destination.rstrip("/") if destination.startswith("s3://") else str(Path(destination).expanduser().resolve())
    )
    print(f"Events exported to {sanitize_text(destination)}: {export_to_warehouse(settings, destination):,}.")
    return 0
