"""`camu review`."""

import signal
from argparse import Namespace

from camu_cli.processes import run_until_stopped
from camu_lib.config.settings import Settings, load_settings
from camu_lib.review.server import serve_review


def run_command(arguments: Namespace, settings: Settings) -> int:
    overrides = {name: value for name in ("host", "port") if (value := getattr(arguments, name))}
    with run_until_stopped() as stack:
        message = stack.enter_context(serve_review(load_settings(settings.home, review=overrides)))
        print(f"{message}\nCtrl-C stops it.", flush=True)
        while True:
            signal.pause()
    return 0
