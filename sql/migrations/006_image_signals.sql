-- The score and the description of the strongest image signal. Both are NULL if the model applied no signals.
ALTER TABLE scores ADD COLUMN image_score DOUBLE;
ALTER TABLE scores ADD COLUMN image_signal VARCHAR;

-- The score from a fit that excluded the family. It is NULL unless the family was in the model's comparison set.
ALTER TABLE fitted ADD COLUMN out_of_fold_score DOUBLE;
