import stat

import pytest

from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.monitoring.runs import record_run
from camu_lib.store import migrations
from camu_lib.store.database import open_database, open_transaction
from camu_lib.types import CamuError
from fixtures.snapshot_queries import query_column


def test_every_view_and_column_has_a_comment(settings, home):
    publish_snapshot(settings)
    views = query_column(home, "SELECT table_name, comment FROM duckdb_tables()")
    assert {"verdicts", "verdict_history", "rejections", "runs", "captions", "detections"} <= views.keys()
    assert all(views.values())
    assert query_column(home, "SELECT column_name FROM duckdb_columns() WHERE NOT internal AND comment IS NULL") == []


def test_snapshot_uses_duckdb_1_storage_format(settings, home):
    publish_snapshot(settings)
    assert int.from_bytes((home / "verdicts.duckdb").read_bytes()[12:20], "little") == 64


@pytest.mark.slow
def test_home_is_private_and_old_snapshots_are_pruned(settings, home):
    for _ in range(3):
        publish_snapshot(settings)
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert len(list((home / "snapshots").iterdir())) == 2


def test_database_from_newer_release_is_rejected_unmodified(settings, home):
    with open_transaction(home) as db:
        db.execute("INSERT INTO migrations VALUES ('999_future.sql', now())")
    original_content = (home / "private" / "camu.duckdb").read_bytes()
    with pytest.raises(CamuError, match="newer release"):
        publish_snapshot(settings)
    assert (home / "private" / "camu.duckdb").read_bytes() == original_content


def test_failed_migration_leaves_database_unchanged(settings, home, tmp_path, monkeypatch):
    with record_run(settings, "scan", "existing"):
        pass
    migrations_directory = tmp_path / "sql" / "migrations"
    migrations_directory.mkdir(parents=True)
    for path in migrations.MIGRATIONS_DIRECTORY.iterdir():
        (migrations_directory / path.name).symlink_to(path)
    (migrations_directory / "900_valid.sql").write_text("DELETE FROM runs;")
    (migrations_directory / "901_invalid.sql").write_text("SELECT unknown_column;")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS_DIRECTORY", migrations_directory)
        with pytest.raises(CamuError, match=r"901_invalid\.sql failed"), open_database(home):
            pass
    publish_snapshot(settings)
    assert query_column(home, "SELECT run_id FROM runs") == ["existing"]


@pytest.mark.slow
def test_run_lock_excludes_same_kind_and_killed_run_is_marked(settings, home, monkeypatch):
    monkeypatch.setattr("camu_lib.store.locks.LOCK_TIMEOUT_SECONDS", 0)
    with record_run(settings, "scan", "first"):
        with pytest.raises(CamuError, match="another scan is running"), record_run(settings, "scan", "second"):
            pass
        with record_run(settings, "retrain", "concurrent"):
            pass
    with open_transaction(home) as db:
        db.execute("UPDATE runs SET status = 'running' WHERE run_id = 'first'")  # the state after SIGKILL
    with record_run(settings, "scan", "third"):
        pass
    statuses = query_column(home, "SELECT run_id, status FROM runs")
    assert statuses == {"first": "interrupted", "concurrent": "completed", "third": "completed"}
