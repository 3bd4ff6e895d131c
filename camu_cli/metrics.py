"""`camu metrics`."""

import signal
from argparse import Namespace

from prometheus_client import CollectorRegistry, generate_latest, start_http_server

from camu_cli.processes import run_until_stopped
from camu_lib.config.settings import Settings
from camu_lib.monitoring.prometheus import SnapshotCollector


def run_command(arguments: Namespace, settings: Settings) -> int:
    (registry := CollectorRegistry()).register(SnapshotCollector(settings.home))
    if not arguments.port:
        print(generate_latest(registry).decode(), end="")
        return 0
    with run_until_stopped():
        start_http_server(arguments.port, arguments.host, registry)
        print(f"Serving metrics at http://{arguments.host}:{arguments.port}/metrics", flush=True)
        signal.pause()
    return 0
