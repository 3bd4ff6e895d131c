import json
import os
import stat
from unittest import mock

import pytest

from camu_cli.prefect_connection import (
    apply_connection_variables,
    build_auth_variables,
    get_connection_path,
    get_server_lock,
)

API_URL, AUTH_STRING = "http://127.0.0.1:4200/api", "camu:it's secret"


@pytest.fixture
def running_server(settings):
    """The lock and the connection file of a running `camu up`."""
    get_connection_path(settings).write_text(
        json.dumps({"PREFECT_API_URL": API_URL, "PREFECT_API_AUTH_STRING": AUTH_STRING})
    )
    with get_server_lock(settings), mock.patch.dict(os.environ):
        yield


def test_the_secret_is_generated_once_and_is_private(settings, home, monkeypatch):
    monkeypatch.delenv("PREFECT_SERVER_API_AUTH_STRING", raising=False)
    variables, path = build_auth_variables(settings), home / "prefect" / "auth_string"
    assert set(variables.values()) == {path.read_text().strip()}
    assert (len(path.read_text()) > 40, stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)
    assert build_auth_variables(settings) == variables
    path.write_text("\n")
    assert len(build_auth_variables(settings)["PREFECT_API_AUTH_STRING"]) > 40
    assert build_auth_variables(settings) != variables


def test_a_configured_secret_replaces_the_generated_one(settings, monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "admin:password")
    assert set(build_auth_variables(settings).values()) == {"admin:password"}


@pytest.mark.parametrize(
    ("api_url", "expected"),
    [
        (None, AUTH_STRING),
        (API_URL, AUTH_STRING),
        ("http://localhost:4200/api/", AUTH_STRING),
        ("http://127.0.0.1:1/api", None),
    ],
)
def test_the_secret_is_sent_only_to_the_server_of_camu_up(running_server, settings, api_url, expected):
    if api_url:
        os.environ["PREFECT_API_URL"] = api_url
    apply_connection_variables(settings)
    assert os.environ.get("PREFECT_API_AUTH_STRING") == expected


def test_env_prints_quoted_shell_variables(running_server, camu):
    assert (
        camu("env").out
        == f"export PREFECT_API_URL={API_URL}\nexport PREFECT_API_AUTH_STRING='camu:it'\"'\"'s secret'\n"
    )


def test_env_ignores_a_stale_connection_file(camu, settings):
    get_connection_path(settings).write_text(
        json.dumps({"PREFECT_API_URL": API_URL, "PREFECT_API_AUTH_STRING": AUTH_STRING})
    )
    assert "`camu up` is not running" in camu("env", status=1).err


def test_no_run_starts_on_a_full_disk(camu, uploads, monkeypatch):
    monkeypatch.setattr("camu_cli.prefect_connection.MIN_FREE_MEGABYTES", 10**12)
    assert "is full" in camu("scan", uploads, status=1).err
