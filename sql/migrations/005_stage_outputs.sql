-- The JSON output of each extractor that has no column of its own, by stage name.
ALTER TABLE scores ADD COLUMN stage_outputs STRUCT(stage VARCHAR, value VARCHAR)[];
