"""Secrets appear in nothing that CAMU writes, and CAMU_HOME is private to its owner."""

import json
import logging
import shutil
import stat

import duckdb
import pytest
from prefect.settings import get_current_settings

from fixtures.dask_cluster import find_free_port
from fixtures.paths import HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.helpers import find_files_containing, list_prefect_objects
from tests.support.seeding import Upload, seed_scan

SECRET = "hunter2hunter2"


def test_no_secret_is_logged_stored_or_reported(
    prefect_server, camu, bucket, gemini, uploads, home, monkeypatch, caplog
):
    unreachable_url = f"http://127.0.0.1:{find_free_port()}"
    monkeypatch.setenv(
        "CAMU_ALERTS", json.dumps(dict.fromkeys(("webhook_url", "heartbeat_url"), f"{unreachable_url}/{SECRET}"))
    )
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("CAMU_READERS", '{"detector": "", "captioner": []}')
    caplog.set_level(logging.INFO)
    bucket.put_object(Key="a", Body=HATEFUL_MEME.read_bytes())
    signed_url = f"https://user:{SECRET}@example.invalid/a.jpg?X-Amz-Signature={SECRET}"
    (uploads / "list.csv").write_text(f"uri,label\ns3://{bucket.name}/a,1\n{signed_url},1\n")
    outputs = [
        camu("scan", uploads / "list.csv", "--depth", "full", status=1),  # Gemini refuses the key
        camu("scan", uploads / "list.csv", "--depth", "screen"),
        camu("scan", f"s3://key:{SECRET}@bucket", status=1),
        camu("scan", signed_url, status=1),
        camu("labels", "import", uploads / "list.csv"),
        camu("report"),
    ]
    assert query_column(home, "SELECT kind FROM alerts") == ["run_failed"]
    assert query_column(home, "SELECT uri FROM rejections") == ["https://example.invalid/a.jpg"]
    tables = [query_rows(home, f"FROM {name}") for name in query_column(home, "SHOW TABLES")]
    prefect_records = [
        list_prefect_objects(get_current_settings().api.url, kind)
        for kind in ("flow_runs", "task_runs", "artifacts", "logs")
    ]
    for content in (outputs, caplog.text, tables, prefect_records):
        assert SECRET not in str(content)
    assert find_files_containing(home, SECRET.encode()) == []


@pytest.mark.parametrize("setting", ["S3__ENDPOINT_URL", "SCAN__SOURCE", "ENFORCEMENT__CHANGES"])
def test_a_password_in_a_uri_is_refused_and_not_printed(camu, setting, monkeypatch):
    monkeypatch.setenv(f"CAMU_{setting}", f"{'http' if 'URL' in setting else 's3'}://key:{SECRET}@host/")
    error = camu("publish", status=1).err
    assert ("no key or password" in error, SECRET in error) == (True, False)


def test_an_existing_home_becomes_private(camu, home):
    home.mkdir()
    home.chmod(0o755)
    camu("publish")
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


def test_the_share_directory_gets_only_a_read_only_snapshot(camu, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMU_SNAPSHOT__SHARE", str(share_directory := tmp_path / "analysts"))
    camu("publish")
    seed_scan(home, [Upload(0.9)])
    camu("publish")
    shutil.rmtree(home)
    [snapshot_copy] = share_directory.iterdir()
    assert (stat.S_IMODE(share_directory.stat().st_mode) & 0o007, stat.S_IMODE(snapshot_copy.stat().st_mode)) == (
        0,
        0o444,
    )
    with duckdb.connect(snapshot_copy, read_only=True) as db:
        assert db.execute("SELECT verdict FROM verdicts").fetchall() == [("hateful",)]
