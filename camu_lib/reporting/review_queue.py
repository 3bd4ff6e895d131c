"""Partitions the review queue among moderators."""

from typing import NamedTuple


class QueuePartition(NamedTuple):
    """Memes are partitioned by hash, so partitions are disjoint even if they are read from different snapshots."""

    number: int = 1  # from 1 to `partition_count`
    partition_count: int = 1

    def build_query(self, limit: int | None) -> tuple[str, dict[str, int | None]]:
        """Return the SQL and its parameters."""
        sql = """SELECT position, sha256, uri, score, verdict, copies, reason, text, label
                 FROM review_queue WHERE ('0x' || sha256[9:16])::BIGINT % $partition_count = $number - 1
                 ORDER BY position LIMIT $limit"""
        return sql, self._asdict() | {"limit": limit}
