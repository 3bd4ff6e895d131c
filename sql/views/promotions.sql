CREATE TABLE promotions AS SELECT * EXCLUDE (seq, last_score_id) FROM camu.promotions ORDER BY seq;

COMMENT ON TABLE promotions IS 'Each row is the outcome of considering a model for champion.';
COMMENT ON COLUMN promotions.model_version IS 'The version of the model.';
COMMENT ON COLUMN promotions.outcome IS
    'The outcome: `promoted`, `held` for manual approval, `rejected`, or `restored` by a rollback.';
COMMENT ON COLUMN promotions.reason IS 'A sentence that explains the outcome.';
COMMENT ON COLUMN promotions.evidence IS 'The metrics on which a retrain based the outcome, as a JSON object.';
COMMENT ON COLUMN promotions.decided_by IS
    'The initiator: `retrain` if the outcome was automatic, or `person` if it came from a command.';
COMMENT ON COLUMN promotions.decided_at IS 'The time of the outcome, in UTC.';
