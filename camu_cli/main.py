"""The entry point. The exit status is 0 for success, 1 for a failure and 2 for a usage error."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module

from camu_cli.arguments import build_parser
from camu_lib.types import CamuError
from camu_lib.utils.logs import configure_logging, convert_output_to_json
from camu_lib.utils.proxies import bypass_proxy_for_loopback

log = logging.getLogger("camu_lib")
# The commands that emit events outside a flow.
EVENT_COMMANDS = ("labels", "quarantine", "models", "publish", "forget", "hashes", "up", "review")
SERVICE_COMMANDS = ("up", "workers", "review")  # their standard output is a log too
SNAPSHOT_COMMANDS = ("sql", "explain", "report", "metrics")  # they need the columns of this release


def launch() -> int:
    # Loading the models creates a million long-lived objects. Collecting them doubles the time of a short command.
    gc.set_threshold(100_000)
    exit_status: int | None = None
    finalizers: list[Callable[[], None]] = []

    @atexit.register  # registered first, so that it runs after the libraries' exit handlers
    def skip_finalization() -> None:
        """Destroying those objects takes over a second, and gc.freeze() would make Triton report them as leaks."""
        for finalize in finalizers:
            finalize()
        if exit_status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(BrokenPipeError):
                    stream.flush()
            os._exit(exit_status)

    exit_status = main(None, lambda descriptor: finalizers.append(convert_output_to_json(descriptor)))
    return exit_status


def main(argv: Sequence[str] | None = None, on_json_output: Callable[[int], object] = lambda _: None) -> int:
    """`on_json_output` receives each file descriptor that must carry only JSON lines."""
    if sys.platform == "win32":  # CAMU needs POSIX signals, process groups and symbolic links
        print("camu: Windows is not supported; install and run CAMU in WSL", file=sys.stderr)
        return 1
    arguments = build_parser().parse_args(argv)

    from camu_cli.printing import sanitize_text
    from camu_lib.config.settings import load_settings
    from camu_lib.store.snapshot import is_snapshot_outdated

    bypass_proxy_for_loopback()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not encode the OCR text
    is_json = arguments.command in ("scan", "retrain") and arguments.json
    configure_logging("json" if is_json else "text")
    try:
        # Each command imports only what it needs. `doctor` loads the settings itself, to report errors in them.
        run_command = import_module(f"camu_cli.{arguments.command}").run_command
        if arguments.command == "doctor":
            return int(run_command(arguments))
        settings = load_settings()
        if is_json or settings.logging.format == "json":
            configure_logging("json")
            for descriptor in (1, 2) if arguments.command in SERVICE_COMMANDS else (2,):
                on_json_output(descriptor)
        if arguments.command in EVENT_COMMANDS:
            import_module("camu_lib.enforcement.webhook").register_webhook(settings)
            if arguments.command != "review":  # the server applies it in the background, so that it starts at once
                import_module("camu_lib.labels.journal").apply_journal(settings.home)  # of a killed review server
        if arguments.command in SNAPSHOT_COMMANDS and is_snapshot_outdated(settings.home):
            print("Upgrading the database and the snapshot", file=sys.stderr)
            import_module("camu_lib.enforcement.publication").publish_snapshot(settings)
        exit_status: int = run_command(arguments, settings)
    except BrokenPipeError:  # as in `camu sql ... | head`
        sys.stdout = None
        return 0
    except (CamuError, OSError) as error:
        log.error("camu: %s", sanitize_text(error))
        return 1
    except KeyboardInterrupt:
        log.error("camu: interrupted")
        return 1
    return exit_status
