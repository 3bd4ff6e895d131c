CREATE TABLE alerts AS
SELECT * EXCLUDE (key) FROM camu.alerts LEFT JOIN (
    SELECT alert_id, if(count(delivered_at) = count(*), max(delivered_at), NULL) AS delivered_at,
        string_agg(channel || ': ' || error, '; ' ORDER BY channel) AS delivery_error
    FROM camu.deliveries GROUP BY alert_id
) USING (alert_id) ORDER BY alert_id;

COMMENT ON TABLE alerts IS 'Each row is an event that needs an operator''s attention.';
COMMENT ON COLUMN alerts.alert_id IS 'The id of the alert. Ids increase with each alert.';
COMMENT ON COLUMN alerts.kind IS
    'The type of alert: rate_high, rate_low, rate_shift, no_uploads, rejections, burst, screen_misses, run_failed, worker_died, model_promoted, model_held, model_rejected, export_failed, webhook_failed, judge_failed, judge_unqualified or queue_expiring.';
COMMENT ON COLUMN alerts.source IS 'The source that the alert concerns, or NULL.';
COMMENT ON COLUMN alerts.run_id IS 'The run that the alert concerns, or NULL.';
COMMENT ON COLUMN alerts.raised_at IS 'The time at which the alert was raised, in UTC.';
COMMENT ON COLUMN alerts.message IS 'A description of the event, with its measured values.';
COMMENT ON COLUMN alerts.query IS 'An SQL query with which to start investigating the alert.';
COMMENT ON COLUMN alerts.details IS 'The measured values, as a JSON object.';
COMMENT ON COLUMN alerts.delivered_at IS
    'The time at which the last channel received the alert, in UTC. It is NULL while any channel has not received it.';
COMMENT ON COLUMN alerts.delivery_error IS 'The error of the latest delivery attempt on each channel where it failed.';
