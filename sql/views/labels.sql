CREATE TABLE labels AS
SELECT
    sha256, if(sha256 IN (SELECT sha256 FROM quarantined_memes), NULL, text) AS text,
    CASE WHEN hateful THEN 'hateful' ELSE 'benign' END AS label,
    split, family, decided_by, decided_at, ordinary, weight, origin, imported_at,
    rule_id, target_groups, note, kind, metadata, disputed
FROM select_current_labels() WHERE hateful IS NOT NULL;

COMMENT ON TABLE labels IS 'Each row is the latest decision with the scope `meme` about a meme or a text. Retracted labels are omitted.';
COMMENT ON COLUMN labels.sha256 IS 'The SHA-256 of the meme, or NULL for a text that has no image.';
COMMENT ON COLUMN labels.text IS 'The text that was imported with this label or, if it had none, with an earlier one.';
COMMENT ON COLUMN labels.label IS 'The decision: `hateful` or `benign`.';
COMMENT ON COLUMN labels.split IS 'The data split: `train`, `validation` or `test`.';
COMMENT ON COLUMN labels.family IS 'An id that a meme shares with its reposts.';
COMMENT ON COLUMN labels.decided_by IS 'The moderator who made the decision, or NULL if none was given.';
COMMENT ON COLUMN labels.decided_at IS 'The time of the decision, in UTC. It is the import time if the file gave none.';
COMMENT ON COLUMN labels.ordinary IS 'Whether the label was imported as representative of uploads, with `--ordinary`.';
COMMENT ON COLUMN labels.weight IS 'The fraction of epochs that train on the label.';
COMMENT ON COLUMN labels.origin IS 'The name of the imported file, or the command that recorded the decision.';
COMMENT ON COLUMN labels.imported_at IS 'The time of the import, in UTC.';
COMMENT ON COLUMN labels.rule_id IS 'The rule that the moderator applied.';
COMMENT ON COLUMN labels.target_groups IS 'The groups that the meme attacks, in lower case.';
COMMENT ON COLUMN labels.note IS 'The moderator''s note.';
COMMENT ON COLUMN labels.kind IS 'The kind of decision: `review`, `appeal` or `import`.';
COMMENT ON COLUMN labels.metadata IS 'The other columns of the row in the label file, as a JSON object.';
COMMENT ON COLUMN labels.disputed IS 'Whether the label is disputed. It then trains no model.';
