"""The temporary Prefect server of a command that runs without `camu up`."""

import sqlite3
import subprocess
from contextlib import closing
from urllib.error import HTTPError

import psutil
import pytest

from fixtures.paths import CAMU_EXECUTABLE
from fixtures.polling import wait_until
from fixtures.snapshot_queries import query_rows
from tests.support.helpers import (
    build_meme,
    build_standalone_environment,
    list_prefect_objects,
    list_surviving_processes,
)


@pytest.mark.slow
def test_the_server_requires_the_secret_and_exits_with_a_killed_command(uploads, home):
    (uploads / "a.png").write_bytes(build_meme("good morning"))
    command = [CAMU_EXECUTABLE, "scan", uploads]
    with psutil.Popen(command, env=build_standalone_environment(), stdout=subprocess.DEVNULL) as scan:
        try:
            wait_until(lambda: any("camu_lib.utils.worker_process" in child.cmdline() for child in scan.children()))
            children = scan.children(recursive=True)
            [server_command] = [child.cmdline() for child in children if "uvicorn" in child.cmdline()]
            [server] = [child for child in children if "uvicorn" in child.cmdline()]
            assert str(home / "prefect" / "temporary-server.log") in {
                file.path for file in server.open_files() if file.fd == 2
            }
            api_url = f"http://127.0.0.1:{server_command[server_command.index('--port') + 1]}/api"
            with pytest.raises(HTTPError, match="401"):
                list_prefect_objects(api_url, "flow_runs")
            auth_string = (home / "prefect" / "auth_string").read_text().strip()
            assert len(list_prefect_objects(api_url, "flow_runs", auth_string=auth_string)) == 1
        finally:
            scan.kill()
    assert not list_surviving_processes(children)


@pytest.mark.slow
def test_a_scan_with_nothing_new_starts_a_server_only_to_send_an_alert(prefect_server, camu, uploads, home):
    def scan_without_server(**variables):
        subprocess.run([CAMU_EXECUTABLE, "scan", uploads], env=build_standalone_environment(**variables), check=True)

    (uploads / "a.png").write_bytes(build_meme("good morning"))
    camu("scan", uploads, "--depth", "screen")
    scan_without_server()
    assert not (home / "prefect" / "temporary-server.log").exists()
    assert query_rows(home, "SELECT status FROM runs") == [{"status": "completed"}] * 2

    scan_without_server(CAMU_ALERTS__QUIET_HOURS="0.0001")
    with closing(sqlite3.connect(home / "prefect" / "prefect.db")) as db:
        assert db.execute("SELECT event FROM events WHERE event LIKE 'camu%'").fetchall() == [
            ("camu.alert.no_uploads",)
        ]
