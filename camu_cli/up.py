"""`camu up`: a Prefect server on loopback, a work pool, the deployments, a worker, and optionally a Dask cluster."""

import json
import os
import socket
import sys
import time
from argparse import Namespace
from contextlib import AbstractContextManager, ExitStack, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import IO, Any

from filelock import Timeout

from camu_cli.prefect_connection import (
    CLIENT_VARIABLES,
    build_auth_variables,
    get_connection_path,
    get_server_lock,
    require_free_disk_space,
)
from camu_cli.processes import Process, run_until_stopped, start_process, watch_processes
from camu_cli.workers import NO_DASHBOARD_OPTIONS, GpuDevice, build_tls_options, list_gpu_devices, start_workers
from camu_lib.config.settings import Settings
from camu_lib.enforcement.webhook_thread import send_events_in_background
from camu_lib.monitoring.operational_alerts import record_worker_death
from camu_lib.monitoring.runs import close_dead_runs
from camu_lib.review.server import serve_review
from camu_lib.types import CamuError
from camu_lib.utils.files import DEPLOYMENTS_PATH, PRIVATE_FILE_MODE, ensure_directory, write_atomically

HOST, WORK_POOL = "127.0.0.1", "camu"
STARTUP_TIMEOUT_SECONDS = 180
MAX_WORKER_EXITS, WORKER_EXIT_WINDOW_SECONDS = 3, 300


def run_command(arguments: Namespace, settings: Settings) -> int:
    if arguments.gpus and settings.cluster.scheduler:
        raise CamuError("--gpus starts a cluster, but cluster.scheduler names another; join it with `camu workers`")
    with run_until_stopped() as stack:
        run_services(
            stack, settings, arguments.port or settings.server.port, list_gpu_devices(arguments.gpus, settings)
        )
    return 0


def run_services(stack: ExitStack, settings: Settings, port: int, gpu_devices: list[GpuDevice]) -> None:
    prefect_directory, url = ensure_directory(settings.home, "prefect"), f"http://{HOST}:{port}"
    try:
        stack.enter_context(get_server_lock(settings).acquire(timeout=1))
    except Timeout as error:
        raise CamuError(f"`camu up` is already running in {settings.home}") from error
    get_connection_path(settings).unlink(missing_ok=True)
    require_free_disk_space(settings)
    require_free_port(port)
    stack.enter_context(send_events_in_background(settings.home))
    environment = build_environment(settings, url)
    client_variables = {name: environment[name] for name in CLIENT_VARIABLES}
    os.environ.update(client_variables, PREFECT_HOME=environment["PREFECT_HOME"])
    from flows.alerts import send_alerts
    from flows.dead_runs import mark_pool_runs_crashed
    from flows.schedules import from_settings

    schedules = from_settings()

    def start_prefect(log_file: IO[str] | None, *command: str) -> AbstractContextManager[Process]:
        # This working directory has no prefect.toml or .env file to override the environment.
        options: dict[str, Any] = {"environment": environment, "log_file": log_file, "cwd": prefect_directory}
        return start_process("prefect", "--no-prompt", *command, **options)

    print("Starting Prefect", file=sys.stderr)
    log_file = stack.enter_context((prefect_directory / "server.log").open("w"))
    server = stack.enter_context(start_prefect(log_file, "server", "start", "--host", HOST, "--port", str(port)))
    cluster_variables, exit_messages = start_cluster(stack, prefect_directory, gpu_devices) if gpu_devices else ({}, {})
    exit_messages[server] = f"the Prefect server stopped; see {log_file.name}"
    environment |= cluster_variables
    wait_until_healthy(server, port, log_file)
    for command in (
        ("work-pool", "create", WORK_POOL, "--type", "process", "--overwrite"),
        ("deploy", "--all", "--prefect-file", str(DEPLOYMENTS_PATH)),
    ):
        with start_prefect(log_file, *command) as process:
            if process.wait():
                raise CamuError(f"`prefect {command[0]}` failed; see {log_file.name}")

    def clean_up_runs() -> None:
        if server.poll() is None:
            mark_pool_runs_crashed(f"{url}/api", environment["PREFECT_API_AUTH_STRING"], WORK_POOL)
        close_dead_runs(settings)

    clean_up_runs()
    stack.callback(clean_up_runs)  # runs after the worker stops and before the server does
    connection = json.dumps(client_variables | cluster_variables).encode()
    write_atomically(get_connection_path(settings), connection, PRIVATE_FILE_MODE)
    try:
        print(stack.enter_context(serve_review(settings)))
    except CamuError as error:  # scans do not depend on it, and `camu review` may be running already
        print(f"The review application was not started: {error}", file=sys.stderr)
    print_banner(settings, schedules, url)
    exit_times: list[float] = []
    while len(exit_times) < MAX_WORKER_EXITS:
        with start_prefect(None, "worker", "start", "--pool", WORK_POOL, "--type", "process") as worker:
            watch_processes(exit_messages, until=worker)
        clean_up_runs()
        record_worker_death(settings)
        send_alerts(settings)
        now = time.monotonic()
        exit_times = [*(exit_time for exit_time in exit_times if now - exit_time < WORKER_EXIT_WINDOW_SECONDS), now]
    raise CamuError(f"the worker stopped {MAX_WORKER_EXITS} times in {WORKER_EXIT_WINDOW_SECONDS} s")


def print_banner(settings: Settings, schedules: dict[str, Any], url: str) -> None:
    for name in ("scan", "retrain"):
        print(f"camu/{name} runs at {schedules[name]} ({schedules['time_zone']}).")
    if not (settings.scan.source or settings.sources):
        print(f"Scans will fail until scan.source is set in {settings.home / 'camu.toml'}.")
    print('To run one now: eval "$(camu env)" && prefect deployment run camu/scan')
    print(f"CAMU is up at {url}; `camu env` prints its credentials. Ctrl-C stops it.", flush=True)


def start_cluster(
    stack: ExitStack, prefect_directory: Path, gpu_devices: list[GpuDevice]
) -> tuple[dict[str, str], dict[Process, str]]:
    """Return the variables that connect to it, and its processes. Any Dask client can run code, so it requires TLS."""
    from distributed import Security

    security, certificate = Security.temporary(), prefect_directory / "cluster.pem"
    write_atomically(certificate, (security.tls_client_key + security.tls_client_cert).encode(), PRIVATE_FILE_MODE)
    with socket.create_server((HOST, 0)) as probe:
        address = f"tls://{HOST}:{probe.getsockname()[1]}"
    log_file = stack.enter_context((prefect_directory / "cluster.log").open("w"))
    tls_options = build_tls_options(certificate)
    command = ("dask", "scheduler", "--host", address, *tls_options, *NO_DASHBOARD_OPTIONS)
    scheduler = stack.enter_context(start_process(*command, environment=os.environ, log_file=log_file))
    exit_messages = start_workers(stack, [address, "--host", HOST, *tls_options], gpu_devices, None, log_file)
    variables = {"CAMU_CLUSTER__SCHEDULER": address, "CAMU_CLUSTER__CERTIFICATE": str(certificate)}
    return variables, {scheduler: f"the Dask scheduler stopped; see {log_file.name}"} | exit_messages


def build_environment(settings: Settings, url: str) -> dict[str, str]:
    # These would point Prefect at another server, or send that server's API key to this one.
    excluded_names = ("PREFECT_API_KEY", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH")
    environment = {name: value for name, value in os.environ.items() if name not in excluded_names} | {
        "CAMU_HOME": str(settings.home),
        "PREFECT_HOME": str(settings.home / "prefect"),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(settings.home / "prefect" / "ui"),  # the default is in its package
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,  # the default allows every origin
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # otherwise its database grows without bound
        **build_auth_variables(settings),
    }
    sources = {f"CAMU_SOURCES__{name.upper()}__URI": item.uri for name, item in settings.sources.items()}
    for name, source in (sources | {"CAMU_SCAN__SOURCE": settings.scan.source or ""}).items():
        if source and "://" not in source and not Path(source).expanduser().is_absolute():
            environment[name] = str(Path(source).resolve())  # runs start in a temporary directory
    return environment


def require_free_port(port: int) -> None:
    """Otherwise the secret and the deployments would be sent to the process that already listens there."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise CamuError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; try --port") from error


def wait_until_healthy(server: Process, port: int, log_file: IO[str]) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, port, timeout=5)
        with suppress(OSError, HTTPException):
            connection.request("GET", "/api/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    raise CamuError(f"the Prefect server did not start; see {log_file.name}")
