CREATE TABLE runs AS FROM camu.runs ORDER BY started_at;

COMMENT ON TABLE runs IS 'Each row is one execution of a flow.';
COMMENT ON COLUMN runs.run_id IS 'The id of the Prefect flow run, or a random one for a scan that needed no Prefect server. On a retry, the attempt number is appended.';
COMMENT ON COLUMN runs.kind IS 'The flow: `scan`, `follow`, `retrain` or `rescore`.';
COMMENT ON COLUMN runs.status IS 'The status: `running`, `completed`, `failed` or `interrupted`.';
COMMENT ON COLUMN runs.started_at IS 'The start time, in UTC.';
COMMENT ON COLUMN runs.finished_at IS
    'The end time, in UTC. It is NULL while the run is in progress, and if the run was killed.';
COMMENT ON COLUMN runs.counts IS 'The run''s counters, as a JSON object.';
COMMENT ON COLUMN runs.seconds IS 'The seconds spent in each stage, as a JSON object.';
COMMENT ON COLUMN runs.summary IS 'A short description of the run''s result.';
COMMENT ON COLUMN runs.error IS 'The error message, if the run failed.';
COMMENT ON COLUMN runs.settings IS 'The settings that the run used, as JSON.';
