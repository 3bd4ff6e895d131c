"""Times a `camu` command in a new process."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from camu_lib.utils import worker_process
from fixtures.paths import CAMU_EXECUTABLE


class Timing(NamedTuple):
    seconds: float
    peak_gb: float  # the sampled resident memory of the command and its worker process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s"


def time_command(*arguments: object, **variables: object) -> Timing:
    """`variables` are added to the command's environment."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start, peak_bytes = time.perf_counter(), 0
    with psutil.Popen([CAMU_EXECUTABLE, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL) as command:
        processes: list[psutil.Process] = [command]
        while command.poll() is None:
            with suppress(psutil.Error):
                if time.perf_counter() - start > 5:
                    processes[1:] = [
                        child for child in command.children() if worker_process.__name__ in child.cmdline()
                    ]
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
            time.sleep(0.005 if time.perf_counter() - start < 10 else 0.25)
    if command.returncode:
        sys.exit(f"camu {arguments[0]} failed with exit status {command.returncode}")
    return Timing(time.perf_counter() - start, peak_bytes / 1e9)
