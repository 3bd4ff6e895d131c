"""The server's background work: applying the journal, following the database, and publishing snapshots."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from camu_lib.config.settings import load_settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.labels.decisions import propagate_decisions
from camu_lib.labels.journal import apply_journal, read_applied_time
from camu_lib.review.precedents import Precedents
from camu_lib.review.queue_index import QueueIndex
from camu_lib.store.database import read_database_stamp
from camu_lib.store.snapshot import SNAPSHOT_FILE_NAME, is_snapshot_outdated
from camu_lib.types import summarize_error

log = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.2
ERROR_DELAY_SECONDS = MATCH_PAUSE_SECONDS = 2
BACKGROUND_NICENESS = 5  # these threads take the database lock, so a busy machine must not starve them
JOIN_TIMEOUT_SECONDS = 10  # a step that takes longer is safe to kill
PUBLICATION_PAUSE_FACTOR = 5  # times the duration of the last publication, which bounds its share of the machine


class ReviewWorkers:
    def __init__(self, home: Path, author_field: str) -> None:
        self.home = home
        self.author_field = author_field
        self.index = QueueIndex(home)
        self.precedents: Precedents | None = None
        self._stop_event = threading.Event()
        self._has_unmatched_decisions = self._has_unpublished_decisions = False
        self._database_stamp: tuple[int, ...] = ()
        self._index_snapshot = self._precedents_snapshot = Path()
        self._next_publication_time = 0.0

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Each step has its own thread, so that a slow one delays no decision."""
        steps = (self._apply_journal, self._follow_database, self._match_reposts, self._publish, self._load_precedents)
        threads = [threading.Thread(target=self._repeat_step, args=[step], daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
        for thread in threads:
            thread.join(JOIN_TIMEOUT_SECONDS)
        self._apply_journal()
        if self._has_unmatched_decisions or self._has_unpublished_decisions:
            propagate_decisions(load_settings(self.home))

    def _repeat_step(self, step: Callable[[], bool | None]) -> None:
        """A step returns true if it has more to do."""
        if step in (self._publish, self._load_precedents):
            with suppress(OSError):  # on Linux this lowers only this thread, and the DuckDB threads that it starts
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), BACKGROUND_NICENESS)
        delay = 0.0
        while not self._stop_event.wait(delay):
            try:
                delay = 0 if step() else POLL_INTERVAL_SECONDS
            except Exception as error:  # the thread must outlive a full disk, or settings that are being edited
                log.warning("The review server's %s failed, and is retried: %s", step.__name__, summarize_error(error))
                delay = ERROR_DELAY_SECONDS

    def _get_snapshot_path(self) -> Path | None:
        path = self.home / SNAPSHOT_FILE_NAME
        return path.resolve() if path.exists() and not is_snapshot_outdated(self.home) else None

    def _apply_journal(self) -> None:
        if apply_journal(self.home):
            self._has_unmatched_decisions = self._has_unpublished_decisions = True

    def _follow_database(self) -> bool:
        if not (path := self._get_snapshot_path()):
            return False
        journal_time, stamp = read_applied_time(self.home), read_database_stamp(self.home)  # in this order
        if path != self._index_snapshot:
            self.index.load_snapshot()
        elif stamp != self._database_stamp:
            self.index.find_changes()
        self._index_snapshot, self._database_stamp, self.index.journal_time = path, stamp, journal_time
        return self.index.refresh_stale_items()

    def _match_reposts(self) -> None:
        if self._has_unmatched_decisions:
            self._has_unmatched_decisions = False
            self._has_unpublished_decisions |= bool(propagate_decisions(load_settings(self.home), publish=False))
            self._stop_event.wait(MATCH_PAUSE_SECONDS)  # later decisions share one search

    def _publish(self) -> None:
        is_due = self._has_unpublished_decisions and time.monotonic() >= self._next_publication_time
        if is_due or not self._get_snapshot_path():
            start_time, self._has_unpublished_decisions = time.monotonic(), False
            try:
                publish_snapshot(load_settings(self.home))
            except BaseException:
                self._has_unpublished_decisions = True
                raise
            self._next_publication_time = time.monotonic() + PUBLICATION_PAUSE_FACTOR * (time.monotonic() - start_time)

    def _load_precedents(self) -> None:
        if self.index.is_loaded.is_set() and (path := self._get_snapshot_path()) and path != self._precedents_snapshot:
            self.precedents, self._precedents_snapshot = Precedents(self.home, self.author_field), path
