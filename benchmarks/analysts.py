"""Times queries and the report on synthetic verdicts: `uv run python -m benchmarks.analysts [MILLIONS]`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command_timing import time_command
from benchmarks.large_database import populate_database
from benchmarks.tables import print_row
from camu_lib.reporting.queries import read_shipped_queries
from camu_lib.store.snapshot import open_snapshot


def main(home: Path, object_count: int) -> None:
    populate_database(home, object_count)
    print_row("camu publish", time_command("publish"))
    print_row("The snapshot", f"{(home / 'verdicts.duckdb').stat().st_size / 1e9:.1f} GB")
    for name in read_shipped_queries():
        print_row(f"camu sql {name}", time_command("sql", name))
    with open_snapshot(home) as db:
        [(uri,)] = db.execute("SELECT uri FROM review_queue LIMIT 1").fetchall()
    print_row("camu explain", time_command("explain", uri))
    print_row("camu labels export", time_command("labels", "export"))
    print_row("camu forget", time_command("forget", uri))
    print_row("camu report", time_command("report"))


if __name__ == "__main__":
    millions = float(sys.argv[1]) if len(sys.argv) > 1 else 5
    with TemporaryDirectory() as directory:
        os.environ["CAMU_HOME"] = directory
        main(Path(directory), int(millions * 1e6))
