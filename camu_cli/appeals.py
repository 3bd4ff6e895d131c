"""`camu appeals`."""

from argparse import Namespace
from datetime import UTC, datetime

from camu_cli.printing import print_table
from camu_lib.config.settings import Settings
from camu_lib.review.appeals import file_appeal, list_open_appeals


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.action == "file":
        print(f"Appeal {file_appeal(settings.home, arguments.uri, arguments.reason)} is in the review queue.")
        return 0
    rows = (
        (row["appeal_id"], f"{datetime.fromtimestamp(row['filed_at'], UTC):%F %R}", row["uri"], row["reason"])
        for row in list_open_appeals(settings.home)
    )
    print_table(("appeal_id", "filed_at", "uri", "reason"), rows)
    return 0
