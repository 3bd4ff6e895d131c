"""Connects a command to the server and cluster of `camu up`, or to a temporary Prefect server."""

import json
import os
import secrets
import shutil
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from camu_cli.processes import kill_on_parent_exit
from camu_lib.config.settings import Settings, load_settings
from camu_lib.types import CamuError
from camu_lib.utils.files import PRIVATE_FILE_MODE, ensure_directory, write_atomically

MIN_FREE_MEGABYTES = 100
CLIENT_VARIABLES = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")


def get_server_lock(settings: Settings) -> BaseFileLock:
    """`camu up` holds it while it runs, which distinguishes its connection file from a stale one."""
    return FileLock(ensure_directory(settings.home, "prefect") / "server.lock")


def get_connection_path(settings: Settings) -> Path:
    """The file holds the environment variables that connect to the server and the cluster of `camu up`."""
    return ensure_directory(settings.home, "prefect") / "addresses.json"


def read_connection_variables(settings: Settings) -> dict[str, str]:
    """Return no variables unless `camu up` is running."""
    try:
        with get_server_lock(settings).acquire(timeout=0):
            return {}
    except Timeout:
        return json.loads(path.read_bytes()) if (path := get_connection_path(settings)).exists() else {}


def build_auth_variables(settings: Settings) -> dict[str, str]:
    """Return the variables that make a server require the secret, and its clients send it.

    Any local user can connect to a loopback port, and whoever can call the API can run code as this user.
    """
    if not (auth_string := os.environ.get("PREFECT_SERVER_API_AUTH_STRING")):
        path = ensure_directory(settings.home, "prefect") / "auth_string"
        with FileLock(path.with_suffix(".lock")):
            if not (path.exists() and path.read_text().strip()):
                write_atomically(path, f"camu:{secrets.token_urlsafe(32)}\n".encode(), PRIVATE_FILE_MODE)
            auth_string = path.read_text().strip()
    return dict.fromkeys(("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"), auth_string)


def apply_connection_variables(settings: Settings) -> Settings:
    """Use the server and cluster of `camu up` unless the environment names others. Returns the reloaded settings."""
    variables = read_connection_variables(settings)
    auth_string = variables.pop("PREFECT_API_AUTH_STRING", None)
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    api_url = os.environ.get("PREFECT_API_URL", "").replace("//localhost:", "//127.0.0.1:").rstrip("/")
    if auth_string and api_url == variables["PREFECT_API_URL"]:  # another server must not receive the secret
        os.environ["PREFECT_API_AUTH_STRING"] = auth_string
    return load_settings()


def require_free_disk_space(settings: Settings) -> None:
    """On a full disk, Prefect's server fails with an error that names no cause."""
    free_megabytes = shutil.disk_usage(ensure_directory(settings.home, "prefect")).free // 10**6
    if free_megabytes < MIN_FREE_MEGABYTES:
        raise CamuError(
            f"the disk of {settings.home} is full: {free_megabytes} MB free, minimum {MIN_FREE_MEGABYTES} MB"
        )


def prepare_prefect(settings: Settings) -> bool:
    """Select PREFECT_API_URL, else the server of `camu up`, else a temporary one. Call it before importing a flow.

    Return whether the server is temporary. It starts on first use.
    """
    require_free_disk_space(settings)
    defaults = {
        "PREFECT_HOME": str(ensure_directory(settings.home, "prefect")),
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        # The command reports a failure in one line; Prefect would log the traceback several times.
        "PREFECT_LOGGING_LEVEL": "CRITICAL",
        "PYTHONSAFEPATH": "1",  # the server must not import from the working directory, which may hold uploads
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    apply_connection_variables(settings)
    from prefect.context import refresh_global_settings_context
    from prefect.settings import get_current_settings

    if is_temporary := not get_current_settings().api.url:
        from flows.prefect_adapter import observe_temporary_server

        # It shares the database of `camu up`, whose worker would execute any deployment that was added to it.
        os.environ.update(build_auth_variables(settings))
        refresh_global_settings_context()
        # Without the guard, it would outlive a command that is killed.
        observe_temporary_server(kill_on_parent_exit, settings.home / "prefect" / "temporary-server.log")
    return is_temporary
