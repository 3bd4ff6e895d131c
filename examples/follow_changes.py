"""Synchronizes a table of hidden uploads with CAMU's change feed: `python follow_changes.py SNAPSHOT STATE`.

The cursor is updated in the same transaction as the changes, so each change is applied exactly once, even if the
program is killed. If your consumer calls a service instead, send `seq` as the idempotency key of the request.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import duckdb


def follow(snapshot_path: Path, state_path: Path) -> list[int]:
    """Apply the changes after the stored cursor, and return their sequence numbers."""
    with (
        closing(sqlite3.connect(state_path)) as state_db,
        duckdb.connect(snapshot_path.resolve(), read_only=True) as snapshot_db,
    ):
        state_db.executescript("""
            CREATE TABLE IF NOT EXISTS hidden (uri TEXT PRIMARY KEY);
            CREATE TABLE IF NOT EXISTS cursor AS SELECT 0 AS seq;
        """)
        [(cursor,)] = state_db.execute("SELECT seq FROM cursor")
        changes = snapshot_db.execute(
            "SELECT seq, uri, verdict FROM verdict_history WHERE seq > ? ORDER BY seq", [cursor]
        )
        applied_seqs = []
        while batch := changes.fetchmany(1000):
            with state_db:
                for seq, uri, verdict in batch:
                    if verdict == "hateful":
                        state_db.execute("REPLACE INTO hidden VALUES (?)", [uri])
                    else:
                        state_db.execute("DELETE FROM hidden WHERE uri = ?", [uri])
                    applied_seqs.append(seq)
                state_db.execute("UPDATE cursor SET seq = ?", [applied_seqs[-1]])
    return applied_seqs


if __name__ == "__main__":
    print(f"Applied {len(follow(Path(sys.argv[1]), Path(sys.argv[2])))} changes.")
