-- The ISO 639 code of the OCR text's language. It is NULL if that is uncertain, and in scores from earlier releases.
ALTER TABLE scores ADD COLUMN language VARCHAR;

-- Decisions that their moderator took back in the review application. They are moved here, and then have no effect.
CREATE TABLE undone_labels AS SELECT *, NULL::TIMESTAMP AS undone_at FROM labels LIMIT 0;
