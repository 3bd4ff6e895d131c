"""The counters and timers of a run."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class RunMetrics:
    """Thread-safe. The names are stored in `runs.counts` and `runs.seconds`."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.seconds: dict[str, float] = {}
        self._lock = threading.Lock()

    def add_count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self.counts[name] = self.counts.get(name, 0) + amount

    def add_seconds(self, seconds: Mapping[str, float]) -> None:
        with self._lock:
            for name, duration in seconds.items():
                self.seconds[name] = self.seconds.get(name, 0.0) + duration

    @contextmanager
    def measure_time(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add_seconds({name: time.perf_counter() - start})
