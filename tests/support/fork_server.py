"""Starts `camu` commands without their import time, by forking a process that has already imported everything.

Stages run in the command's own process, so that their models are preloaded too. OCR logs each meme that it processes.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module

from fixtures.paths import BENIGN_MEME, REPOSITORY_ROOT

PRELOADED_MODULES = (
    *("flows.scan", "flows.retrain", "camu_cli.scan", "camu_cli.models", "camu_lib.training.retrain"),
    *("camu_lib.scanning.scanner", "camu_lib.monitoring.nightly_checks", "prefect.flow_engine", "prefect.task_engine"),
    "fastapi",
)


class ForkServer:
    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "ready\n"

    def start_command(self, *arguments, **variables) -> int:
        """Return the command's process id, which is not reused until `wait_for_exit` is called."""
        print(json.dumps([list(map(str, arguments)), variables]), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def wait_for_exit(self) -> int:
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@contextmanager
def start_fork_server(**variables):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": REPOSITORY_ROOT}
    environment = os.environ | variables | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, "-m", __name__], env=environment, **options) as process:
        yield ForkServer(process)


def serve_commands() -> None:
    import gc

    from camu_cli.main import main
    from camu_lib.execution import subprocess_executor
    from camu_lib.execution.in_process_executor import IN_PROCESS_EXECUTOR
    from camu_lib.extractors.ocr.engine import OcrEngine
    from camu_lib.judging import verdict_rule
    from camu_lib.judging.check import check
    from camu_lib.utils import cpu

    gc.set_threshold(100_000)  # as the installed command does
    for name in PRELOADED_MODULES:
        import_module(name)
    check(BENIGN_MEME, depth="screen")
    cpu._get_thread_pool(1).shutdown()  # threads do not survive a fork
    cpu._get_thread_pool.cache_clear()
    verdict_rule._get_memory_connection.cache_clear()
    subprocess_executor.SubprocessExecutor = lambda *_, **__: IN_PROCESS_EXECUTOR
    read_still = OcrEngine._read_still

    def log_and_read_still(engine, meme):
        with open(os.environ["OCR_LOG"], "a") as log_file:
            print(meme.sha256, file=log_file)
        return read_still(engine, meme)

    OcrEngine._read_still = log_and_read_still
    gc.freeze()  # a collection in a child would copy every page
    print("ready", flush=True)
    while line := sys.stdin.readline():
        arguments, variables = json.loads(line)
        if not (pid := os.fork()):
            os.dup2(2, 1)
            os.environ.update(variables)
            exit_status = 3
            try:
                exit_status = main(arguments)
            finally:
                os._exit(exit_status)
        print(pid, flush=True)
        sys.stdin.readline()
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    serve_commands()
