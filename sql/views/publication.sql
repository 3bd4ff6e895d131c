CREATE TABLE publication AS SELECT getvariable('now') AS published_at, last_seq FROM camu.feed_position;

COMMENT ON TABLE publication IS 'Its one row describes this snapshot.';
COMMENT ON COLUMN publication.published_at IS 'The time, in UTC, up to which the snapshot has every change.';
COMMENT ON COLUMN publication.last_seq IS 'Every later event has a higher `seq` than this.';
