"""The commands for on-call and the warehouse, and `camu forget` with a filter."""

import json
import subprocess
import time
from datetime import timedelta

import duckdb
import pytest

from camu_lib.monitoring import runs
from camu_lib.types import get_utc_now
from fixtures.local_server import JsonHandler, LocalServer
from fixtures.paths import CAMU_EXECUTABLE, REPOSITORY_ROOT
from fixtures.polling import wait_until
from fixtures.snapshot_queries import query_column
from tests.support.helpers import build_standalone_environment
from tests.support.seeding import SEEDED_SOURCE, Upload, seed_scan

pytestmark = pytest.mark.slow


def test_forget_shows_the_count_before_it_erases(camu, home, tmp_path):
    seed_scan(
        home,
        [
            Upload(0.5, key=key, user=user)
            for key, user in {"a/1": "u17", "a/2": "u2", "b/1": "u17", "c": "u3", "d": "u3"}.items()
        ],
    )
    assert "nothing was erased" in camu("forget", f"{SEEDED_SOURCE}/c", f"{SEEDED_SOURCE}/unknown", status=1).err
    output = camu("forget", "--where", "User=u17", status=1)
    assert ("match: 2." in output.out, "nothing was erased" in output.err) == (True, True)
    (tmp_path / "list.txt").write_text(f"\ufeff{SEEDED_SOURCE}/c\r\n{SEEDED_SOURCE}/unknown\r\n")
    for options in (["--where", "user=u17", "--prefix", f"{SEEDED_SOURCE}/a/"], ["--list", tmp_path / "list.txt"]):
        assert "Objects forgotten: 1." in camu("forget", *options, "--yes").out
    assert query_column(home, "SELECT key FROM verdicts ORDER BY key") == ["a/2", "b/1", "d"]


def test_export_writes_each_event_once_in_date_partitions(camu, home, tmp_path):
    seed_scan(home, [Upload(0.9, key="a"), Upload(0.01, key="b")])
    assert camu("export", tmp_path / "out").out.endswith(": 2.\n")
    camu("labels", "set", f"{SEEDED_SOURCE}/a", "benign", "--by", "m1", "--no-snapshot")
    assert [camu("export", tmp_path / "out").out[-3:] for _ in range(2)] == ["1.\n", "0.\n"]
    query = "SELECT seq, key, verdict, date = ? FROM read_parquet(?) ORDER BY seq"
    for name in ("events", "verdicts"):
        rows = duckdb.execute(query, [get_utc_now().date(), f"{tmp_path}/out/{name}/*/*.parquet"]).fetchall()
        assert rows == [(1, "a", "hateful", True), (2, "b", "benign", True), (3, "a", "benign", True)]


def test_promtool_accepts_the_metrics_and_the_rules(camu, home, settings, monkeypatch):
    monkeypatch.setattr(runs, "ANNOUNCE_SECONDS", 0)
    camu("publish")
    with runs.record_run(settings, "scan", "run") as run:
        wait_until(lambda: query_column(home, "SELECT status FROM runs") == ["running"], 30)
        run.metrics.counts.update(judged=3, failed=1, backlog=7)
        seed_scan(home, [Upload(0.9)])
    text = camu("metrics").out
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert float(values['camu_last_success_timestamp_seconds{kind="scan"}']) == pytest.approx(time.time(), abs=120)
    assert (values["camu_backlog_objects"], values["camu_review_queue_memes"]) == ("7.0", "1.0")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", REPOSITORY_ROOT / "deployments/prometheus-rules.yaml"], check=True)


def test_shipped_queries_give_the_same_rows_in_any_time_zone(camu, home):
    seed_scan(
        home, [Upload(0.9, uploaded_at=get_utc_now() - timedelta(hours=hours), user="u") for hours in range(0, 60, 5)]
    )
    seed_scan(home, [Upload(0.9, key="decided")])
    camu("labels", "set", f"{SEEDED_SOURCE}/decided", "hateful", "--by", "m1")
    results = []
    for zone in ("UTC", "Asia/Tokyo", "Pacific/Honolulu"):
        with duckdb.connect(home / "verdicts.duckdb", read_only=True) as db:
            db.execute(f"SET TimeZone = '{zone}'")
            paths = sorted((REPOSITORY_ROOT / "sql" / "queries").glob("*.sql"))
            results.append([sorted(map(str, db.execute(path.read_text()).fetchall())) for path in paths])
            assert db.execute(
                "SELECT count(*) FROM verdicts WHERE scanned_at > utc_now() - INTERVAL 1 HOUR"
            ).fetchall() == [(13,)]
    assert results[0] == results[1] == results[2]


class ProxyHandler(JsonHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_json(502, {})

    do_POST = do_GET


def test_json_scan_has_no_plain_line_and_bypasses_a_proxy(uploads, home):
    with LocalServer(ProxyHandler) as proxy:
        proxy.request_count = 0
        variables = dict.fromkeys(("HTTP_PROXY", "http_proxy"), proxy.url) | {"NO_PROXY": "", "no_proxy": ""}
        environment = build_standalone_environment(**variables, PREFECT_LOGGING_LEVEL="INFO")
        command = [CAMU_EXECUTABLE, "scan", uploads, "--json"]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200, check=True)
    result, records = json.loads(process.stdout), list(map(json.loads, process.stderr.splitlines()))
    assert (result["counts"]["listed"], proxy.request_count) == (0, 0)
    assert {record["run_id"] for record in records} == {None, result["run_id"]}
    assert "output" in {record["logger"] for record in records}  # Prefect's own lines
