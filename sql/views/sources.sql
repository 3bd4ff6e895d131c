CREATE TABLE sources AS SELECT name, source FROM camu.named_sources ORDER BY name;

COMMENT ON TABLE sources IS 'Each row is a named source from the settings.';
COMMENT ON COLUMN sources.name IS 'The NAME of `[sources.NAME]`.';
COMMENT ON COLUMN sources.source IS 'Its value in the `source` column of the other views.';
