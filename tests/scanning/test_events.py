"""Uploads that arrive as S3 notifications, from moto's S3 and SQS."""

import json
import uuid

import boto3
import pytest

from camu_lib.scanning.scanner import Scanner
from camu_lib.sources.notifications import parse_uris
from camu_lib.types import CamuError
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.seeding import read_events


def build_event(bucket_name, key, name="ObjectCreated:Put"):
    return json.dumps(
        {"Records": [{"eventName": name, "s3": {"bucket": {"name": bucket_name}, "object": {"key": key}}}]}
    )


@pytest.fixture
def queue(bucket, s3_endpoint, monkeypatch):
    sqs = boto3.resource("sqs", endpoint_url=s3_endpoint, region_name="us-east-1")
    queue = sqs.create_queue(QueueName=uuid.uuid4().hex, Attributes={"VisibilityTimeout": "1"})
    configuration = {"QueueArn": queue.attributes["QueueArn"], "Events": ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]}
    bucket.Notification().put(NotificationConfiguration={"QueueConfigurations": [configuration]})
    monkeypatch.setenv(
        "CAMU_SOURCES", json.dumps({"forum": {"uri": f"s3://{bucket.name}/memes/", "queue_url": queue.url}})
    )
    monkeypatch.setenv("CAMU_SCAN__DEPTH", "screen")
    monkeypatch.setattr("flows.scan.DRAIN_WAIT_SECONDS", 1)
    return queue


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (build_event("b", "a+b%2B.jpg"), ["s3://b/a b+.jpg"]),
        (json.dumps({"Type": "Notification", "Message": build_event("b", "k")}), ["s3://b/k"]),
        (json.dumps({"source": "aws.s3", "detail": {"bucket": {"name": "b"}, "object": {"key": "k"}}}), ["s3://b/k"]),
        (json.dumps({"Service": "Amazon S3", "Event": "s3:TestEvent"}), []),
        *((body, None) for body in ("hello", "[]", '{"Records": [1]}')),
    ],
)
def test_notification_forms(body, expected):
    assert parse_uris(body) == expected


def test_scan_drains_the_queue_whatever_the_order_of_events(prefect_server, camu, bucket, queue, home, monkeypatch):
    for key in ("memes/a b.jpg", "memes/deleted.jpg", "other/c.jpg"):
        bucket.put_object(Key=key, Body=HATEFUL_MEME.read_bytes())

    def fail_write(*_):
        raise CamuError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Scanner, "write_batch", fail_write)
        camu("scan", status=1)
    camu("scan")  # the messages of the failed scan were not deleted
    assert query_column(home, "SELECT key FROM verdicts ORDER BY key") == ["memes/a b.jpg", "memes/deleted.jpg"]

    bucket.Object("memes/deleted.jpg").delete()
    for body in (
        build_event(bucket.name, "memes/deleted.jpg"),
        build_event(bucket.name, "memes/a+b.jpg", "ObjectRemoved:Delete"),
        build_event(bucket.name, "memes/a+b.jpg"),
        "not a notification",
    ):
        queue.send_message(MessageBody=body)
    assert "stays in the queue" in camu("scan", "forum").err
    assert query_column(home, "SELECT key FROM verdicts WHERE deleted_at NOT NULL") == ["memes/deleted.jpg"]
    assert len(read_events(home)) == 2
    assert [message.body for message in queue.receive_messages(WaitTimeSeconds=3, MaxNumberOfMessages=10)] == [
        "not a notification"
    ]


def test_follow_scans_an_upload_and_the_nightly_scan_measures_it(
    prefect_server, camu, bucket, queue, home, monkeypatch
):
    from flows.follow import Follower

    process_batch = Follower.process_batch

    def upload_and_process(self):
        if self.run.metrics.counts["judged"]:
            raise KeyboardInterrupt
        bucket.put_object(Key="memes/live.jpg", Body=BENIGN_MEME.read_bytes())
        process_batch(self)

    monkeypatch.setattr(Follower, "process_batch", upload_and_process)
    camu("scan", "--follow", status=1)
    assert query_rows(home, "SELECT key, verdict FROM verdict_history") == [
        {"key": "memes/live.jpg", "verdict": "benign"}
    ]
    camu("scan")
    assert query_column(home, "SELECT count(*) FROM nights") == [1]
    assert "run_failed" not in query_column(home, "SELECT kind FROM alerts")
