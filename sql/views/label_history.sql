CREATE TABLE label_history AS
SELECT
    sha256, if(sha256 IN (SELECT sha256 FROM quarantined_memes), NULL, text) AS text,
    CASE WHEN undone_at IS NOT NULL THEN 'undone' WHEN hateful THEN 'hateful' WHEN NOT hateful THEN 'benign' WHEN disputed THEN 'escalated' ELSE 'retracted' END
        AS label,
    decided_by, decided_at, origin, imported_at, rule_id, target_groups, note, kind, metadata, scope, source, uri,
    coalesce(quarantined, false) AS quarantined, disputed
FROM (FROM camu.labels UNION ALL BY NAME FROM camu.undone_labels) ORDER BY decided_at, seq;

COMMENT ON TABLE label_history IS
    'Each row is a decision about a meme or a text, including decisions that a later one replaced.';
COMMENT ON COLUMN label_history.sha256 IS 'The SHA-256 of the meme, or NULL for a text that has no image.';
COMMENT ON COLUMN label_history.text IS 'The text that was imported with the decision.';
COMMENT ON COLUMN label_history.label IS 'The decision: `hateful`, `benign`, `retracted`, `escalated`, or `undone` if its moderator took it back.';
COMMENT ON COLUMN label_history.decided_by IS 'The moderator who made the decision, or NULL if none was given.';
COMMENT ON COLUMN label_history.decided_at IS
    'The time of the decision, in UTC. It is the import time if the file gave none.';
COMMENT ON COLUMN label_history.origin IS 'The name of the imported file, or the command that recorded the decision.';
COMMENT ON COLUMN label_history.imported_at IS 'The time of the import, in UTC.';
COMMENT ON COLUMN label_history.rule_id IS 'The rule that the moderator applied.';
COMMENT ON COLUMN label_history.target_groups IS 'The groups that the meme attacks, in lower case.';
COMMENT ON COLUMN label_history.note IS 'The moderator''s note.';
COMMENT ON COLUMN label_history.kind IS 'The kind of decision: `review`, `appeal` or `import`.';
COMMENT ON COLUMN label_history.metadata IS 'The other columns of the row in the label file, as a JSON object.';
COMMENT ON COLUMN label_history.scope IS 'What the decision covers: `meme`, `source` or `object`.';
COMMENT ON COLUMN label_history.source IS 'The source of the object that the moderator named.';
COMMENT ON COLUMN label_history.uri IS 'The URI of the object that the moderator named, or NULL if none was named.';
COMMENT ON COLUMN label_history.quarantined IS 'Whether the decision put the meme in quarantine.';
COMMENT ON COLUMN label_history.disputed IS 'Whether the decision set no verdict, because it was disputed or escalated.';
