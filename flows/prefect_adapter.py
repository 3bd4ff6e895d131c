"""Every use of Prefect's private API."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from prefect.server.api.server import SubprocessASGIServer


def observe_temporary_server(on_start: Callable[[int], object], log_path: Path) -> None:
    """Call `on_start` with the process id of Prefect's temporary server, and keep a reference to its result.

    The server's output goes to `log_path`, because it can log the tracebacks of tasks that its shutdown cancels.
    """

    class ObservedServer(SubprocessASGIServer):
        def _run_uvicorn_command(self) -> subprocess.Popen[bytes]:
            with log_path.open("w") as log_file:
                redirected = SimpleNamespace(Popen=partial(subprocess.Popen, stdout=log_file, stderr=log_file))
                with patch("prefect.server.api.server.subprocess", redirected):
                    process = super()._run_uvicorn_command()
            self.observer = on_start(process.pid)
            return process

    ObservedServer()  # Prefect keeps this singleton, and starts it when a flow needs a server
