"""Scans on a real Dask scheduler and worker processes."""

import os
import re
import shutil
import signal
import sys
from contextlib import closing

import pytest

from camu_lib.execution import dask_executor, subprocess_executor
from camu_lib.store.database import open_database
from fixtures.dask_cluster import find_free_port, start_dask_cluster
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_meme

pytestmark = [pytest.mark.usefixtures("prefect_server"), pytest.mark.xdist_group("cluster")]
RESULTS_QUERY = "SELECT key, verdict, depth, text, caption, score FROM verdicts ORDER BY key"


@pytest.fixture
def cluster(dask_client, monkeypatch):
    monkeypatch.setenv("CAMU_CLUSTER__SCHEDULER", dask_client.scheduler.address)
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "2")
    monkeypatch.setenv("CAMU_COMPUTE__DEVICE", "cpu")
    return dask_client


def count_loaded_models():
    return len(sys.modules["camu_lib.execution.in_process_executor"]._loaded_models)


def test_cluster_and_subprocess_give_the_same_verdicts(
    cluster, tiny_extractors, camu, uploads, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("CAMU_COMPUTE__PRECISION", "float32")
    for path in (BENIGN_MEME, HATEFUL_MEME):
        shutil.copy(path, uploads)
    shutil.copy(HATEFUL_MEME, uploads / "duplicate")
    for index in range(3):
        (uploads / f"invalid-{index}").write_text("invalid")
    with monkeypatch.context() as patch:
        patch.setattr(subprocess_executor, "SubprocessExecutor", lambda *_, **__: pytest.fail("the stages ran locally"))
        camu("scan", uploads)
    counts = read_last_run(home)["counts"]
    assert (counts["ocr"], counts["judged"]) == (2, 3)
    assert query_column(home, "SELECT reason FROM rejections") == ["not_a_picture"] * 3
    assert set(query_column(home, "SELECT depth FROM verdicts")) == {"screen", "full"}
    assert all(cluster.run(count_loaded_models).values())

    monkeypatch.delenv("CAMU_CLUSTER__SCHEDULER")
    monkeypatch.setenv("CAMU_HOME", str(local_home := tmp_path / "local"))
    camu("scan", uploads)
    expected = [row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in query_rows(local_home, RESULTS_QUERY)]
    assert query_rows(home, RESULTS_QUERY) == expected


def test_a_killed_worker_loses_and_duplicates_nothing(cluster, camu, uploads, home, monkeypatch):
    from camu_lib.scanning.scanner import Scanner

    numbers = range(11, 27)
    for number in numbers:
        (uploads / f"{number}.png").write_bytes(build_meme(f"upload number {number}"))
    write_batch, pids, killed_addresses = Scanner.write_batch, cluster.run(os.getpid), []

    def kill_busy_worker_and_write(*arguments):
        if not killed_addresses and (busy := [address for address, tasks in cluster.processing().items() if tasks]):
            killed_addresses.append(busy[0])
            os.kill(pids[busy[0]], signal.SIGKILL)
        write_batch(*arguments)

    monkeypatch.setattr(Scanner, "write_batch", kill_busy_worker_and_write)
    camu("scan", uploads, "--depth", "screen")
    assert killed_addresses
    texts = query_column(home, "SELECT key, replace(text, chr(10), ' ') FROM verdicts")
    assert texts == {f"{number}.png": f"UPLOAD NUMBER {number}" for number in numbers}
    with open_database(home) as db:
        for table in ("objects", "scores", "readings", "verdict_history"):
            assert db.execute(f"SELECT count(*) FROM {table}").fetchall() == [(len(numbers),)]


def test_a_large_cluster_commits_groups_of_batches_and_receives_single_ones(cluster, camu, uploads, home, monkeypatch):
    task_sizes, send_batch = [], dask_executor.DaskExecutor._send_batch

    def record_batch(executor, stage, inputs):
        task_sizes.append(len(inputs))
        return send_batch(executor, stage, inputs)

    monkeypatch.setattr(dask_executor.DaskExecutor, "_send_batch", record_batch)
    monkeypatch.setattr(dask_executor.DaskExecutor, "_count_workers", lambda _: 6)
    for index in range(8):
        (uploads / f"{index}.png").write_bytes(build_meme(f"NUMBER {index % 7 + 2}"))
    progress = camu("scan", uploads, "--depth", "screen").err
    assert re.findall(r"Scanned (\d) of 8", progress) == ["6", "8"]
    assert max(task_sizes) == 2
    texts = query_column(home, "SELECT key, text FROM verdicts")
    assert texts == {f"{index}.png": f"NUMBER {index % 7 + 2}" for index in range(8)}


def test_doctor_checks_each_worker(cluster, camu, monkeypatch):
    monkeypatch.setenv("CAMU_MODEL__CLIP", "nowhere")
    output = camu("doctor", status=1).out
    assert "ok    cluster: 2 workers with a GPU resource" in output
    assert output.count("next CLIP: weights must be a directory") == output.count("device: cpu in") == 2


def test_a_worker_with_another_version_is_refused(cluster, camu, uploads, monkeypatch):
    shutil.copy(BENIGN_MEME, uploads)
    monkeypatch.setattr(dask_executor, "CAMU_VERSION", "9.9")
    assert "install the same on both" in camu("scan", uploads, status=1).err


def test_map_batches_bounds_the_batches_in_flight(cluster):
    batches = iter(range(20))
    with closing(dask_executor.DaskExecutor(cluster, 60, 2)) as executor:
        assert next(executor.map_batches(str, batches)) == "0"
    assert next(batches) == 2 * dask_executor.BATCHES_PER_WORKER


def test_a_cluster_with_no_gpu_worker_is_an_error(camu, uploads, home, monkeypatch):
    assert dask_executor.GPU_WORKER_TIMEOUT_SECONDS <= 30
    monkeypatch.setattr(dask_executor, "GPU_WORKER_TIMEOUT_SECONDS", 0.1)
    shutil.copy(BENIGN_MEME, uploads)
    with start_dask_cluster(gpus=0, cpus=1) as client:
        monkeypatch.setenv("CAMU_CLUSTER__SCHEDULER", client.scheduler.address)
        assert "no worker with a GPU resource" in camu("scan", uploads, status=1).err
        assert "To fix: run `camu workers" in camu("doctor", status=1).out
    assert (read_last_run(home)["status"], query_rows(home, "FROM rejections")) == ("failed", [])


def test_an_unreachable_scheduler_is_named(camu, uploads, monkeypatch):
    monkeypatch.setattr("flows.executors.CONNECT_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setenv("CAMU_CLUSTER__SCHEDULER", f"tcp://127.0.0.1:{find_free_port()}")
    shutil.copy(BENIGN_MEME, uploads)
    assert "cannot reach the Dask scheduler at tcp://127.0.0.1" in camu("scan", uploads, status=1).err
