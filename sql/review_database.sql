-- The schema of private/review.sqlite, at user_version 1. Times are Unix times.

-- Secrets are stored as hashes. A session is valid while its cookie has the user's session_key.
CREATE TABLE IF NOT EXISTS users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    role TEXT NOT NULL,
    session_key TEXT NOT NULL,
    password_hash TEXT,
    token_hash TEXT,        -- of a one-time link, or of a platform's API token
    token_expires_at REAL
);

-- Acknowledged decisions, in order. `label` is a JSON object. Applied rows are kept for a day, for undo and retries.
CREATE TABLE IF NOT EXISTS journal (
    position INTEGER PRIMARY KEY,
    decision_id TEXT NOT NULL UNIQUE,
    moderator TEXT NOT NULL,
    item_key TEXT,
    sha256 TEXT NOT NULL,
    uri TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at REAL NOT NULL,
    is_undone INTEGER NOT NULL DEFAULT 0,
    is_applied INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS unapplied_decisions ON journal (position) WHERE NOT is_applied;

-- An item's key is its meme's SHA-256, or 'appeal-' and the id of an appeal.
CREATE TABLE IF NOT EXISTS leases (
    item_key TEXT PRIMARY KEY,
    moderator TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    uri TEXT NOT NULL,
    source TEXT NOT NULL,
    expires_at REAL NOT NULL,
    is_closed INTEGER NOT NULL DEFAULT 0    -- by a decision or a skip; an undo opens it again
);

CREATE TABLE IF NOT EXISTS skips (
    item_key TEXT NOT NULL,
    moderator TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (moderator, item_key)
);

CREATE TABLE IF NOT EXISTS appeals (
    appeal_id INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256 TEXT NOT NULL,
    uri TEXT NOT NULL,
    reason TEXT NOT NULL,
    first_moderator TEXT,
    filed_at REAL NOT NULL,
    is_escalated INTEGER NOT NULL DEFAULT 0,
    decision_id TEXT        -- NULL while it is open
);
CREATE UNIQUE INDEX IF NOT EXISTS open_appeals ON appeals (uri) WHERE decision_id IS NULL;

PRAGMA user_version = 1;
