"""Turns a queue's notifications into the objects that a scan processes."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from camu_lib.monitoring.runs import Run
from camu_lib.scanning.deletions import record_presence
from camu_lib.sources.base import build_listing_table
from camu_lib.sources.notifications import Message, NotificationQueue
from camu_lib.sources.s3 import MAX_CONNECTIONS, S3Source
from camu_lib.store.database import fetch_column, fetch_records, open_database, open_transaction, select_by_key
from camu_lib.types import RejectedError, StoredObject, get_utc_now
from camu_lib.utils.files import read_sql_script

log = logging.getLogger(__name__)


class EventConsumer:
    def __init__(self, run: Run, source: S3Source, queue_url: str) -> None:
        self.run, self.source = run, source
        self.queue = NotificationQueue(queue_url)
        self._ignored_ids: set[str] = set()

    def receive_batches(self, wait_seconds: int, max_batches: int | None = None) -> Iterator[list[StoredObject]]:
        """Yield the new objects of each batch of messages, until the queue is empty.

        The messages are deleted when the caller resumes the iteration, so it must have committed the results by then.
        """
        for messages in islice(iter(lambda: self._receive_messages(wait_seconds), []), max_batches):
            uris = {uri for message in messages for uri in message.uris or () if uri.startswith(self.source.name)}
            objects, failed_uris = self._find_pending_objects(uris)
            if objects:
                yield objects
            self.queue.delete_messages([item for item in messages if failed_uris.isdisjoint(item.uris or ())])
            self._ignored_ids.update(item.id for item in messages if not failed_uris.isdisjoint(item.uris or ()))

    def list_due_retries(self) -> list[StoredObject]:
        """No later event names a rejected object, so its retry comes from the ledger."""
        with open_database(self.run.settings.home) as db:
            db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
            db.execute(read_sql_script("pending_objects.sql"))
            return [
                StoredObject(**row)
                for row in fetch_records(db, "FROM select_due_retries(?, false)", [self.source.name])
            ]

    def _receive_messages(self, wait_seconds: int) -> list[Message]:
        """Other messages stay in the queue, for its dead-letter policy. Return none once only those remain."""
        while messages := self.queue.receive_messages(self.run.settings.scan.batch_size, wait_seconds):
            new_messages = [item for item in messages if item.id not in self._ignored_ids]
            for message in (item for item in new_messages if item.uris is None):
                log.warning("The message %s is not an S3 notification, so it stays in the queue", message.id)
                self._ignored_ids.add(message.id)
            if not new_messages:
                self._ignored_ids.difference_update(item.id for item in messages if item.uris is not None)
                break
            if notifications := [item for item in new_messages if item.uris is not None]:
                return notifications
        return []

    def _find_pending_objects(self, uris: set[str]) -> tuple[list[StoredObject], set[str]]:
        """Also return the URIs whose state S3 did not give."""
        failed_uris = set()

        def find_object(uri: str) -> StoredObject | None:
            try:
                return self.source.find_object(uri)
            except RejectedError as error:
                self.run.metrics.add_count("failed")
                log.warning("The message about %r stays in the queue: %s", uri, error)
                failed_uris.add(uri)
                return None

        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            present = {
                item.uri: item for item in pool.map(find_object, uris) if item and (item.size or item.key[-1] != "/")
            }
        with open_transaction(self.run.settings.home) as db:
            select_by_key(db, "objects", "uri", uris)
            known_uris, marked_uris = (
                set(fetch_column(db, f"SELECT uri FROM selected_objects WHERE deleted_at IS {state}"))
                for state in ("NULL", "NOT NULL")
            )
            record_presence(db, deleted_uris := known_uris - present.keys() - failed_uris, marked_uris & present.keys())
            db.register("notified", build_listing_table(present.values()))
            db.execute("SET VARIABLE now = ?::TIMESTAMP", [get_utc_now()])
            db.execute(read_sql_script("pending_objects.sql"))
            pending_uris = fetch_column(db, "SELECT uri FROM select_pending_objects('notified', 'selected_objects')")
        for name, count in {"listed": len(uris), "new": len(pending_uris), "deleted": len(deleted_uris)}.items():
            self.run.metrics.add_count(name, count)
        return [present[uri] for uri in pending_uris], failed_uris
