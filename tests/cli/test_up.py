"""A real Prefect server and worker, driven by the commands in the manual."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from urllib.error import HTTPError

import psutil
import pytest

from camu_lib.utils.files import DEPLOYMENTS_PATH
from fixtures.dask_cluster import find_free_port
from fixtures.paths import CAMU_EXECUTABLE
from fixtures.polling import wait_until
from fixtures.snapshot_queries import query_column, read_last_run
from tests.support.helpers import (
    build_fruit_labels,
    build_meme,
    build_standalone_environment,
    import_rows,
    list_prefect_objects,
    list_surviving_processes,
    read_newest_manifest,
)

pytestmark = pytest.mark.slow
SETTINGS = """
[scan]
source = "uploads"
depth = "screen"
batch_size = 4

[compute]  # the Dask worker runs without a GPU
device = "cpu"

[schedules]  # on a leap day, so that neither fires during a test
scan = "30 3 29 2 *"
retrain = "0 9 29 2 *"
time_zone = "Asia/Tokyo"
"""


@pytest.fixture(autouse=True)
def settings_file(home):
    home.mkdir()
    (home / "camu.toml").write_text(SETTINGS)


def run_shell(command, cwd=None, **variables):
    path = os.pathsep.join([str(CAMU_EXECUTABLE.parent), os.environ["PATH"]])
    environment = build_standalone_environment(PATH=path, PREFECT_HOME=os.environ["PREFECT_HOME"], **variables)
    process = subprocess.run(command, shell=True, env=environment, cwd=cwd, capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stdout + process.stderr


def run_deployment(arguments):
    run_shell(f'eval "$(camu env)" && prefect deployment run {arguments}')


def assert_deployed(deployments):
    actual = {
        deployment["name"]: (
            [(item["schedule"]["cron"], item["schedule"]["timezone"]) for item in deployment["schedules"]],
            deployment["global_concurrency_limit"]["limit"],
            deployment["parameters"],
        )
        for deployment in deployments
    }
    assert actual == {
        "scan": ([("30 3 29 2 *", "Asia/Tokyo")], 1, {"max_hours": 20}),
        "retrain": ([("0 9 29 2 *", "Asia/Tokyo")], 1, {}),
    }


@contextmanager
def start_camu_up(directory):
    port, log_path = find_free_port(), directory / "up.log"
    with log_path.open("w") as log_file:
        command = [CAMU_EXECUTABLE, "up", "--port", str(port), "--gpus", "1"]
        process = psutil.Popen(
            command, env=build_standalone_environment(), cwd=directory, stdout=log_file, stderr=log_file
        )
    try:
        wait_until(lambda: "CAMU is up" in log_path.read_text() or process.poll() is not None, 300)
        yield f"http://127.0.0.1:{port}/api", process
    finally:
        children = process.children(recursive=True)
        process.send_signal(signal.SIGTERM)
        print(process.wait(90), log_path.read_text())
    assert process.returncode == 0
    assert not list_surviving_processes(children)


@pytest.mark.xdist_group("up")
def test_camu_up_retrains_scans_and_recovers_from_a_killed_worker(camu, tiny_encoders, uploads, tmp_path, home):
    from distributed import Client

    import_rows(camu, tmp_path, build_fruit_labels(200))
    for fruit in ("turnip", "mango"):
        (uploads / f"{fruit}.png").write_bytes(build_meme(f"{fruit} number 900"))
    with start_camu_up(tmp_path) as (api_url, process):
        auth_string = (home / "prefect" / "auth_string").read_text().strip()
        for invalid_auth_string in (None, "camu:wrong"):
            with pytest.raises(HTTPError, match="401"):
                list_prefect_objects(api_url, "deployments", auth_string=invalid_auth_string)
        list_objects = partial(list_prefect_objects, api_url, auth_string=auth_string)
        assert_deployed(list_objects("deployments"))
        connections = [
            connection for child in process.children(recursive=True) for connection in child.net_connections()
        ]
        assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}
        second = subprocess.run(
            [CAMU_EXECUTABLE, "up"], env=build_standalone_environment(), capture_output=True, text=True
        )
        assert "already running" in second.stderr

        run_deployment("camu/retrain --watch --watch-interval 1")
        version = read_newest_manifest(home).version
        assert query_column(home, "SELECT model_version FROM models WHERE champion") == [version]

        run_shell("camu scan", cwd=tmp_path)  # uses the server, its secret and its cluster
        assert query_column(home, "SELECT key, verdict FROM verdicts") == {
            "turnip.png": "hateful",
            "mango.png": "benign",
        }
        assert set(query_column(home, "SELECT model_version FROM verdicts")) == {version}
        scheduler = json.loads((home / "prefect" / "addresses.json").read_text())["CAMU_CLUSTER__SCHEDULER"]
        assert json.loads(read_last_run(home)["settings"])["cluster"]["scheduler"] == scheduler
        with pytest.raises(OSError, match=r"reset|closed"):  # without the certificate
            Client(scheduler.replace("tls:", "tcp:"), timeout=1)

        artifacts = {artifact["key"]: artifact["data"] for artifact in list_objects("artifacts")}
        assert f"Trained {version} and promoted it" in artifacts["camu-retrain"]
        assert "1 hateful, 0 review, 1 benign" in artifacts["camu-scan"]
        assert "TURNIP" not in artifacts["camu-scan"]

        def start_scan(scan_count):
            run_deployment("camu/scan")
            wait_until(lambda: (tmp_path / "up.log").read_text().count("Scanned 4 of") >= scan_count)

        # The worker is killed during one scan, and `camu up` is stopped during the next.
        for number in range(200):
            (uploads / f"{number}.png").write_bytes(build_meme(f"mango number {number}"))
        start_scan(1)
        [worker] = [child for child in process.children() if "process" in child.cmdline()]
        orphans = worker.children(recursive=True)
        worker.kill()
        start_scan(2)
        assert not list_surviving_processes(orphans)
    assert query_column(home, "SELECT status FROM runs ORDER BY started_at")[-2:] == ["interrupted"] * 2
    assert query_column(home, "SELECT count(*) FROM verdicts")[0] >= 10
    assert "worker_died" in query_column(home, "SELECT kind FROM alerts")
    assert any("was cancelled" in message for message in query_column(home, "SELECT message FROM alerts"))
    assert list((home / "prefect" / "ui").rglob("index.html"))
    with closing(sqlite3.connect(home / "prefect" / "prefect.db")) as db:
        assert db.execute("SELECT sum(active_slots) FROM concurrency_limit_v2").fetchall() == [(0,)]
    for log_path in (tmp_path / "up.log", *home.glob("prefect/*.log")):
        assert auth_string not in log_path.read_text()


def test_deployment_to_an_existing_server(prefect_server):
    from prefect.settings import get_current_settings

    api_url = get_current_settings().api.url
    command = "prefect work-pool create camu --type process && prefect deploy --all"
    run_shell(command, cwd=DEPLOYMENTS_PATH.parent, PREFECT_API_URL=api_url)
    assert_deployed(list_prefect_objects(api_url, "deployments"))


def test_an_invalid_schedule_stops_camu_up():
    command, environment = [CAMU_EXECUTABLE, "up", "--port", str(find_free_port())], build_standalone_environment()
    process = subprocess.run(
        command, env=environment | {"CAMU_SCHEDULES__SCAN": "nightly"}, capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, "schedules.scan: 'nightly' is not a cron expression" in process.stderr) == (1, True)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        process = subprocess.run(
            [CAMU_EXECUTABLE, "up", "--port", str(port)], capture_output=True, text=True, timeout=120
        )
    assert (process.returncode, process.stderr.startswith(f"camu: cannot listen on port {port}")) == (1, True)
