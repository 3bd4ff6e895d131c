"""Times uploads through `camu scan --follow`, which is killed twice: `uv run python -m benchmarks.events DATA`."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
import numpy as np

from benchmarks.real_uploads import list_stream
from benchmarks.tables import print_row
from fixtures.moto_server import S3_VARIABLES, start_moto_server
from fixtures.paths import CAMU_EXECUTABLE
from fixtures.polling import wait_until
from fixtures.snapshot_queries import query_column
from fixtures.webhook_receiver import WebhookReceiver

TIMED_COUNT, INTERVAL_SECONDS = 60, 1.0  # distinct memes, at a rate that two cores sustain
TOTAL_COUNT = 1000  # the rest are duplicates of those and of a few more, and arrive at once


def start_consumer() -> subprocess.Popen:
    process = subprocess.Popen([CAMU_EXECUTABLE, "scan", "--follow"], stderr=subprocess.PIPE, text=True)
    next(line for line in process.stderr if line.startswith("Following"))
    return process


def main(data_directory: Path, home: Path, endpoint: str, receiver: WebhookReceiver) -> None:
    os.environ.update(S3_VARIABLES, AWS_DEFAULT_REGION="us-east-1", CAMU_HOME=str(home), CAMU_S3__ENDPOINT_URL=endpoint)
    bucket = boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket="uploads")
    queue = boto3.resource("sqs", endpoint_url=endpoint).create_queue(QueueName="uploads")
    configuration = {"QueueArn": queue.attributes["QueueArn"], "Events": ["s3:ObjectCreated:*"]}
    bucket.Notification().put(NotificationConfiguration={"QueueConfigurations": [configuration]})
    os.environ["CAMU_SOURCES"] = json.dumps({"forum": {"uri": "s3://uploads/", "queue_url": queue.url}})
    os.environ["CAMU_ENFORCEMENT"] = json.dumps(
        {"webhook_url": receiver.url, "webhook_secret": receiver.secret, "webhook_events": "all"}
    )
    contents = [path.read_bytes() for path in list_stream(data_directory, "evaluation")[: TIMED_COUNT + 20]]
    consumer, upload_times = start_consumer(), {}
    try:
        for index in range(TIMED_COUNT):
            upload_times[str(index)] = time.perf_counter()
            bucket.put_object(Key=str(index), Body=contents[index])
            time.sleep(INTERVAL_SECONDS)
        wait_until(lambda: len(receiver.events) == TIMED_COUNT)
        pairs = zip(receiver.events, receiver.arrival_times, strict=True)
        delays = [arrival_time - upload_times[event["key"]] for event, arrival_time in pairs]
        print_row(
            "From an upload to its webhook: median; 95th percentile",
            "{:.1f} s; {:.1f} s".format(*np.percentile(delays, [50, 95])),
        )
        for index in range(TIMED_COUNT, TOTAL_COUNT):
            bucket.put_object(Key=str(index), Body=contents[index % len(contents)])
            if index in (TOTAL_COUNT // 3, 2 * TOTAL_COUNT // 3):
                consumer.kill()
                consumer.communicate()
                consumer = start_consumer()
        wait_until(lambda: len({event["key"] for event in receiver.events}) == TOTAL_COUNT, 600)
    finally:
        consumer.terminate()
        consumer.communicate()
    subprocess.run([CAMU_EXECUTABLE, "publish"], check=True)
    event_counts = query_column(home, "SELECT count(*) FROM verdict_history GROUP BY uri")
    print_row("Objects by their number of events", dict(Counter(event_counts)))


if __name__ == "__main__":
    with TemporaryDirectory() as name, start_moto_server() as url, WebhookReceiver() as webhook_receiver:
        main(Path(sys.argv[1]), Path(name), url, webhook_receiver)
