"""Sends each event to the webhook as soon as any command has committed it, for the commands that keep running."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from camu_lib.config.settings import load_settings
from camu_lib.enforcement.webhook import send_due_events
from camu_lib.store.database import read_database_stamp
from camu_lib.types import CamuError, summarize_error

log = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.1
RETRY_POLL_INTERVAL_SECONDS = 5  # for the end of a back-off, which changes no file


@contextmanager
def send_events_in_background(home: Path) -> Iterator[None]:
    stop_event = threading.Event()

    def poll_database() -> None:
        last_stamp, last_time = None, 0.0
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            stamp = read_database_stamp(home)
            if stamp != last_stamp or time.monotonic() - last_time > RETRY_POLL_INTERVAL_SECONDS:
                last_stamp, last_time = stamp, time.monotonic()
                try:
                    send_due_events(load_settings(home))  # reloaded, so that a new URL needs no restart
                except (CamuError, OSError) as error:
                    log.warning("Events were not sent to the webhook: %s", summarize_error(error))

    threading.Thread(target=poll_database, name="webhook", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
