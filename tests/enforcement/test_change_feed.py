"""Consumption of `verdict_history` with a cursor, and its export as Parquet files."""

import io
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from camu_lib.enforcement import change_export
from camu_lib.store import registry
from examples.follow_changes import follow
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.helpers import build_fruit_labels, build_meme, import_rows
from tests.support.seeding import Upload, seed_scan


def test_consumer_applies_each_change_once(
    prefect_server, camu, tiny_encoders, bucket, uploads, tmp_path, home, monkeypatch
):
    monkeypatch.setenv("CAMU_ENFORCEMENT__CHANGES", f"s3://{bucket.name}/changes/")
    import_rows(camu, tmp_path, build_fruit_labels(60))
    camu("retrain", "--force")
    for name, text in {"turnip": "turnip number 900", "hate": "immigrants are vermin"}.items():
        (uploads / name).write_bytes(build_meme(text))
    applied_seqs = []

    def run_and_consume(*command):
        """Run `command`, apply its changes, and return the keys of the hidden uploads."""
        camu(*command)
        applied_seqs.extend(follow(home / "verdicts.duckdb", tmp_path / "state"))
        assert follow(home / "verdicts.duckdb", tmp_path / "state") == []
        with closing(sqlite3.connect(tmp_path / "state")) as state_db:
            return [uri.rpartition("/")[2] for (uri,) in state_db.execute("SELECT uri FROM hidden")]

    assert run_and_consume("scan", uploads, "--depth", "screen") == ["hate"]
    (uploads / "labels.csv").write_text("image,label\nhate,benign\n")
    assert run_and_consume("labels", "import", uploads / "labels.csv") == []
    camu("models", "promote", list(registry.list_models(home))[-1])
    assert run_and_consume("rescore") == ["turnip"]
    assert run_and_consume("models", "rollback") == []
    assert applied_seqs == query_column(home, "SELECT seq FROM verdict_history") == [1, 2, 3, 4, 5]
    files = [
        pq.read_table(io.BytesIO(stored_object.get()["Body"].read())).to_pylist()
        for stored_object in bucket.objects.all()
    ]
    assert (len(files), [row for rows in files for row in rows]) == (4, query_rows(home, "FROM verdict_history"))


@pytest.mark.slow
def test_failed_export_is_retried_without_overlap(camu, tmp_path, home, monkeypatch):
    monkeypatch.setattr(change_export, "MAX_ROWS_PER_FILE", 2)
    monkeypatch.setenv("CAMU_ENFORCEMENT__CHANGES", str(tmp_path / "out" / "changes"))
    (tmp_path / "out").write_text("a file instead of a directory")
    seed_scan(home, [Upload(0.9) for _ in range(3)])
    assert "Changes were not written" in camu("publish").err
    assert query_column(home, "SELECT count(*) FROM verdicts") == [3]
    (tmp_path / "out").unlink()
    seed_scan(home, [Upload(0.9)])
    camu("publish")
    assert query_column(home, "SELECT kind FROM alerts") == ["export_failed"]
    files = sorted((tmp_path / "out" / "changes").iterdir())
    assert [pq.read_table(file)["seq"].to_pylist() for file in files] == [[1, 2], [3], [4]]
    assert files[0].name == "changes-000000000001-000000000002.parquet"
