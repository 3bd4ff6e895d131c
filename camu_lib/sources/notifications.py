"""Reads S3 notifications from an SQS queue, whether they come directly, through SNS or through EventBridge."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple
from urllib.parse import unquote_plus, urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from camu_lib.types import CamuError, summarize_error

MAX_MESSAGES_PER_REQUEST = 10  # SQS's limit


class Message(NamedTuple):
    id: str
    receipt: str
    uris: list[str] | None  # of the objects that changed; None if it is not an S3 notification


class NotificationQueue:
    def __init__(self, url: str) -> None:
        import boto3  # which a scan of a directory does not need

        self.url, parts, session = url, urlsplit(url), boto3.Session()
        match = re.search(r"\b[a-z]{2}(?:-[a-z]+)+-\d\b", parts.netloc)
        region = match[0] if match else session.region_name or "us-east-1"
        self._client = session.client("sqs", region, endpoint_url=f"{parts.scheme}://{parts.netloc}")

    def receive_messages(self, max_count: int, wait_seconds: int) -> list[Message]:
        """Wait for the first message, and then take only those that are ready."""
        messages: list[Message] = []
        while count := min(max_count - len(messages), MAX_MESSAGES_PER_REQUEST):
            with self._translate_errors():
                response = self._client.receive_message(
                    QueueUrl=self.url, MaxNumberOfMessages=count, WaitTimeSeconds=0 if messages else wait_seconds
                )
            if not (items := response.get("Messages")):
                break
            messages += [Message(item["MessageId"], item["ReceiptHandle"], parse_uris(item["Body"])) for item in items]
        return messages

    def delete_messages(self, messages: Sequence[Message]) -> None:
        """A message whose deletion fails is received again, which changes nothing."""
        for batch in batched(messages, MAX_MESSAGES_PER_REQUEST, strict=False):
            entries = [{"Id": str(index), "ReceiptHandle": item.receipt} for index, item in enumerate(batch)]
            with self._translate_errors():
                self._client.delete_message_batch(QueueUrl=self.url, Entries=entries)

    def count_messages(self) -> int:
        with self._translate_errors():
            response = self._client.get_queue_attributes(
                QueueUrl=self.url, AttributeNames=["ApproximateNumberOfMessages"]
            )
        return int(response["Attributes"]["ApproximateNumberOfMessages"])

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise CamuError(f"cannot read the queue {self.url}: {summarize_error(error)}") from error


def parse_uris(body: str) -> list[str] | None:
    """The kind and the order of events are ignored, because a scan asks S3 for each object's present state."""
    try:
        event: dict[str, Any] = json.loads(body)
        if event.get("Type") == "Notification":
            event = json.loads(event["Message"])
        if event.get("Event") == "s3:TestEvent":
            return []
        if event.get("source") == "aws.s3":
            bucket, key = event["detail"]["bucket"]["name"], event["detail"]["object"]["key"]
            # AWS's documents differ on whether EventBridge encodes the key. The form that does not exist is ignored.
            return [f"s3://{bucket}/{form}" for form in dict.fromkeys((key, unquote_plus(key)))]
        entities = [record["s3"] for record in event["Records"]]
        return [f"s3://{item['bucket']['name']}/{unquote_plus(item['object']['key'])}" for item in entities]
    except ValueError, KeyError, TypeError, AttributeError:
        return None
