-- Whether the meme has writing that OCR found and could not read.
ALTER TABLE scores ADD COLUMN unreadable BOOLEAN DEFAULT false;

-- How many scans in a row a stage has failed on this version.
ALTER TABLE objects ADD COLUMN failures INTEGER DEFAULT 0;

-- Objects that no scan may bring back, unless they were uploaded again after `until`. The mark hashes URI and version.
CREATE TABLE forgotten (
    mark VARCHAR NOT NULL,
    until TIMESTAMP NOT NULL
);

-- A row stands here while deleted rows may still lie in the bytes of the database or of a snapshot.
CREATE TABLE erasures (
    id UUID NOT NULL
);

-- A line of champions that has been decided, and may not be in models/champions yet.
CREATE TABLE successions (
    names VARCHAR NOT NULL
);
