-- The captioners that gave no candidate for a score, and why.
ALTER TABLE scores ADD COLUMN masked STRUCT(source VARCHAR, reason VARCHAR)[];
