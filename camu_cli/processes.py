"""Starts and supervises child processes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from camu_lib.types import CamuError

type Process = subprocess.Popen[bytes]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SHUTDOWN_TIMEOUT_SECONDS = 20


@contextmanager
def run_until_stopped() -> Iterator[ExitStack]:
    """Yield an ExitStack that unwinds on any of STOP_SIGNALS."""

    def handle_signal(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C would interrupt the shutdown and orphan processes
        raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        signal.signal(number, handle_signal)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        yield stack
    print("Stopped.")


@contextmanager
def start_process(
    *module_and_arguments: str, environment: Mapping[str, str], log_file: IO[str] | None = None, cwd: Path | None = None
) -> Iterator[Process]:
    """Run a Python module in a new session, so that this process controls the shutdown order on Ctrl-C."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", *module_and_arguments],
        env=environment,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=log_file,
        stderr=log_file,
        start_new_session=True,
    )
    guard = kill_on_parent_exit(-process.pid)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        with guard:
            guard.kill()


def kill_on_parent_exit(pid: int) -> Process:
    """Start a guard that kills `pid` when its stdin closes, as it does even on SIGKILL. A negative `pid` is a group."""
    command = ["/bin/sh", "-c", f"read line; kill -9 {pid}"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)


def watch_processes(exit_messages: Mapping[Process, str], until: Process | None = None) -> None:
    """Block until `until` exits. If another process exits first, raise CamuError with its message."""
    while until is None or until.poll() is None:
        for process, message in exit_messages.items():
            if process.poll() is not None:
                raise CamuError(message)
        time.sleep(0.5)
