import os
import resource
from contextlib import contextmanager

import pytest

from fixtures.snapshot_queries import query_column, query_rows
from tests.support.seeding import Upload, hash_name, seed_scan


@contextmanager
def limit_file_size(max_bytes):
    """Simulate a full disk with RLIMIT_FSIZE, because mounting a small file system requires root."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("max_bytes", [100, 13_000, 300_000])
@pytest.mark.slow
def test_full_disk_is_reported_and_loses_no_data(max_bytes, camu, home, tmp_path):
    seed_scan(home, [Upload(0.9, "a", "a")])
    camu("publish")
    (tmp_path / "labels.csv").write_text(f"sha256,label\n{hash_name('a')},0\n")
    with limit_file_size(max_bytes):
        error = camu("labels", "import", tmp_path / "labels.csv", status=1).err
    assert "File too large" in error
    assert query_column(home, "SELECT verdict FROM verdicts") == ["hateful"]
    assert len(os.listdir(home / "snapshots")) == 1
    camu("labels", "import", tmp_path / "labels.csv")
    assert query_column(home, "SELECT verdict FROM verdict_history") == ["hateful", "benign"]


def test_full_disk_during_creation_leaves_no_partial_database(camu, home):
    with limit_file_size(5_000):
        camu("publish", status=1)
    camu("publish")
    assert query_rows(home, "FROM verdicts") == []
