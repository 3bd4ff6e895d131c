"""Writes the log as text, or as one JSON object on each line."""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from datetime import UTC, datetime

JSON_PREFIX = b'{"time": "'
DRAIN_TIMEOUT_SECONDS = 1  # a child process that is still running keeps the pipe open


class JsonFormatter(logging.Formatter):
    run_id: str | None = None  # of the run in this process

    def format(self, record: logging.LogRecord) -> str:
        return format_json_line(record.levelname.lower(), record.name, super().format(record))


def format_json_line(level: str, logger: str, message: str) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps(
        {"time": time, "level": level, "logger": logger, "run_id": JsonFormatter.run_id, "message": message}
    )


def configure_logging(log_format: str) -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("camu_lib")
    handler.setFormatter(JsonFormatter() if log_format == "json" else None)
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)


def convert_output_to_json(descriptor: int) -> Callable[[], None]:
    """Wrap each plain line that a library or a child process writes to `descriptor`. Return a function that ends it."""
    original_descriptor, (read_descriptor, write_descriptor) = os.dup(descriptor), os.pipe()
    os.dup2(write_descriptor, descriptor)
    os.close(write_descriptor)

    def convert_lines() -> None:
        with open(read_descriptor, "rb") as lines, open(original_descriptor, "wb", 0, closefd=False) as output:
            for line in filter(bytes.strip, lines):
                is_json = line.startswith(JSON_PREFIX)
                message = line.decode(errors="replace").rstrip()
                output.write(line if is_json else f"{format_json_line('info', 'output', message)}\n".encode())

    def restore_descriptor() -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os.dup2(original_descriptor, descriptor)
        thread.join(DRAIN_TIMEOUT_SECONDS)

    (thread := threading.Thread(target=convert_lines, daemon=True)).start()
    return restore_descriptor
