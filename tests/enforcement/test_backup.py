import shutil
import sqlite3
import stat
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from camu_lib.store import database_copy
from camu_lib.store.database import fetch_column, get_database_path
from camu_lib.store.images import find_stored_image
from examples.follow_changes import follow
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.seeding import Upload, hash_name, read_events, seed_scan

SOURCE = "seeded://forum"
pytestmark = pytest.mark.slow


def test_consumers_get_each_new_event_after_a_restore(camu, home, tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("CAMU_ENFORCEMENT__CHANGES", str(tmp_path / "changes"))
    seed_scan(home, [Upload(0.9, "a", "a"), Upload(0.01, "b", "b")], source=SOURCE)
    (home / "camu.toml").write_text("[review]\nkeep_days = 7\n")
    (home / "policy.md").write_text("## Slurs")
    camu("labels", "set", BENIGN_MEME, "benign", "--by", "m1")
    labels = query_rows(home, "FROM label_history")
    camu("backup", path := tmp_path / "backup.tar")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "already has a database" in camu("restore", path, status=1).err
    camu("labels", "set", hash_name("a"), "hateful", "--by", "m1")  # lost with the directory
    assert follow(home / "verdicts.duckdb", tmp_path / "state") == [1, 2, 3]

    shutil.rmtree(home)
    (tmp_path / "truncated.tar").write_bytes(path.read_bytes()[:20_000])
    assert "not a complete backup" in camu("restore", tmp_path / "truncated.tar", status=1).err
    camu("restore", path)
    assert query_rows(home, "FROM label_history") == labels
    assert find_stored_image(home, labels[0]["sha256"]).read_bytes() == BENIGN_MEME.read_bytes()
    assert (home / "policy.md").exists()
    assert "keep_days" in (home / "camu.toml").read_text()
    camu("labels", "set", hash_name("b"), "hateful", "--by", "m1")
    [seq] = follow(home / "verdicts.duckdb", tmp_path / "state")
    with closing(sqlite3.connect(tmp_path / "state")) as state_db:
        assert len(state_db.execute("SELECT * FROM hidden").fetchall()) == 2
    assert [event["seq"] for event in receiver.events] == [3, seq]
    assert [pq.read_table(file)["seq"].to_pylist() for file in sorted((tmp_path / "changes").iterdir())] == [
        [1, 2],
        [3],
        [seq],
    ]


def test_writes_during_a_copy_neither_wait_nor_change_the_file(camu, home, monkeypatch):
    seed_scan(home, [Upload(0.9, key="before")])
    copy_file = database_copy._copy_file

    def write_and_copy(source, destination):
        content = source.read_bytes()
        for key in ("during", "before"):
            seed_scan(home, [Upload(0.01, key=key)])
        assert get_database_path(home).read_bytes() == content
        return copy_file(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(database_copy, "_copy_file", write_and_copy)
        with database_copy.open_database_copy(home) as db:
            assert fetch_column(db, "SELECT key FROM objects") == ["before"]
    assert [event["previous_verdict"] for event in read_events(home)] == [None, None, "hateful"]
    camu("publish")
    assert query_column(home, "SELECT verdict FROM verdicts") == ["benign", "benign"]
