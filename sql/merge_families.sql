-- Gives each meme in `merged`, and each member of the family that it names, its new family.
-- Returns the memes that have moved. If one of those has a decision, the rest of its new family is affected too.
CREATE OR REPLACE TEMP TABLE moved_memes AS
SELECT sha256, family FROM merged ANTI JOIN reposts USING (sha256) WHERE sha256 <> family
UNION ALL
SELECT reposts.sha256, merged.family FROM reposts JOIN merged ON reposts.family = merged.sha256
WHERE reposts.family <> merged.family;

UPDATE reposts SET family = moved_memes.family FROM moved_memes WHERE reposts.sha256 = moved_memes.sha256;
INSERT INTO reposts FROM merged ANTI JOIN reposts USING (sha256);

SELECT sha256 FROM moved_memes
UNION
SELECT sha256 FROM reposts WHERE family IN (SELECT family FROM moved_memes SEMI JOIN labels USING (sha256));
