"""A child process that calls functions for its parent, so that a crash or a hang ends only the child."""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection

EXIT_TIMEOUT_SECONDS = 10


class WorkerDiedError(Exception):
    pass


class WorkerProcess:
    """It serves one call at a time."""

    def __init__(self, preload_modules: Sequence[str] = ()) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                # -P excludes the working directory, which may hold uploads, from the import path.
                [sys.executable, "-P", "-m", __name__, str(child_connection.fileno()), *preload_modules],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,  # closes when this process ends, even on SIGKILL
                pass_fds=[child_connection.fileno()],
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call_function[R](self, function: Callable[..., R | Exception], *args: object, timeout_name: str) -> R:
        """Raise an exception that `function` returns. `timeout_name` describes the timeout that `function` enforces."""
        try:
            self._connection.send((function, args))
            response: R | Exception = self._connection.recv()
        except (EOFError, OSError) as error:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_TIMEOUT_SECONDS)
            if (exit_status := self._kill_process()) < 0:
                raise WorkerDiedError(f"the worker was terminated by {signal.Signals(-exit_status).name}") from error
            raise WorkerDiedError(f"the worker exited, or exceeded {timeout_name}") from error
        except BaseException:
            self._kill_process()  # otherwise the next request would receive this one's response
            raise
        if isinstance(response, Exception):
            raise response
        return response

    def _kill_process(self) -> int:
        with self._process, self._connection:
            self._process.kill()
        return self._process.returncode


def _serve_request(connection: Connection) -> None:
    function, args = connection.recv()
    connection.send(function(*args))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    gc.set_threshold(100_000)  # see camu_cli.main
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for module_name in sys.argv[2:]:
        import_module(module_name)
    with suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as parent_connection:
        while True:
            _serve_request(parent_connection)
