"""Times the listing of a large S3 Inventory report: `uv run python -m benchmarks.inventory [MILLIONS]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3

from benchmarks.command_timing import time_command
from benchmarks.tables import print_row
from fixtures.inventory import write_inventory
from fixtures.moto_server import S3_VARIABLES, start_moto_server
from fixtures.snapshot_queries import read_last_run

ROWS_PER_FILE = 2_000_000
ROWS_SQL = """
    SELECT 'uploads' AS bucket, 'memes/' || md5(i::VARCHAR)[:16] || '.jpg' AS key, true AS is_latest,
        false AS is_delete_marker, 50000 + i % 99991 AS size, md5((-i)::VARCHAR) AS e_tag
    FROM range({start}, {stop}) t(i)
"""


def main(directory: Path, row_count: int) -> None:
    """The bucket is empty, so the sample's objects are rejected, and the models add nothing to the peak memory."""
    starts = range(0, row_count, ROWS_PER_FILE)
    queries = [ROWS_SQL.format(start=start, stop=min(start + ROWS_PER_FILE, row_count)) for start in starts]
    manifest_path, home = write_inventory(directory, queries, "CSV"), directory / "home"
    with start_moto_server() as endpoint:
        boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="a", aws_secret_access_key="b"
        ).create_bucket(Bucket="uploads")
        variables = S3_VARIABLES | {"CAMU_HOME": home, "CAMU_S3__ENDPOINT_URL": endpoint}
        for options in (["--dry-run"], ["--sample", "1000"]):
            timing = time_command("scan", manifest_path, *options, **variables)
            print_row(" ".join(options), timing, f"{timing.peak_gb:.2f} GB")
    print(f"Listing took {read_last_run(home)['seconds']['list']:.0f} s of the last command.")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name), round(float(sys.argv[1] if len(sys.argv) > 1 else 40) * 1e6))
