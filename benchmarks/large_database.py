"""Fills a private database with synthetic rows, in bulk."""

from pathlib import Path

from camu_lib.store.database import open_database
from camu_lib.store.events import append_events
from camu_lib.store.manifest import read_manifest
from camu_lib.store.registry_records import register_model
from camu_lib.utils.files import STARTER_DIRECTORY, read_sql_script

SOURCE = "s3://uploads"
# 28 days. One object in ten is a duplicate, 3% are hateful, one meme in 200 has a decision, and an older model has also
# scored the first fifth. Object n is at md5(n).jpg, and holds the meme sha256(n) unless n is a multiple of 10.
POPULATE_SQL = """
    CREATE TEMP MACRO sample_uniform(n, salt) AS hash(n, salt) % 1000000 / 1e6;
    CREATE TEMP MACRO sample_score(n, salt) AS CASE WHEN sample_uniform(n, 0) + sample_uniform(n, salt) / 200 < 0.032
        THEN 0.7 + 0.3 * sample_uniform(n, 1) ELSE 0.58 * sample_uniform(n, salt) ** 40 END;
    CREATE TEMP MACRO sample_text(n) AS regexp_replace(sha256('text' || n), '[0-2]', ' ', 'g');
    CREATE TEMP VIEW memes AS SELECT n, sha256(n::VARCHAR) AS sha256 FROM range({count}) t(n) WHERE n % 10 <> 0;
    INSERT INTO objects BY NAME SELECT
        md5(n::VARCHAR) AS version, version || '.jpg' AS key, 's3://uploads/' || key AS uri, 's3://uploads' AS source,
        TIMESTAMP '2026-11-01' + to_seconds(n * 28 * 86400 // {count}) AS uploaded_at, uploaded_at AS scanned_at,
        json_object('user', 'u' || hash(n) % 500000, 'post', n) AS metadata, 'run' AS run_id, false AS will_retry,
        sha256(if(n % 10 = 0, (n * sample_uniform(n, 2) ** 3)::BIGINT // 10 * 10 + 1, n)::VARCHAR) AS sha256
    FROM range({count}) t(n);
    INSERT INTO scores BY NAME SELECT
        sha256, model_version, 'screen' AS depth, sample_score(n, salt) AS score, score AS screen_score,
        sample_text(n) AS text, [('words', text, 1.0)] AS candidates, [] AS detections,
        'run' AS run_id, TIMESTAMP '2026-12-01' AS scored_at
    FROM (SELECT *, 'older' AS model_version, 3 AS salt FROM memes WHERE n < {count} // 5
          UNION ALL SELECT *, (SELECT arg_max(model_version, created_at) FROM models), 4 FROM memes);
    INSERT INTO readings SELECT sha256('ocr' || n), sha256, 'ocr', '["' || sample_text(n) || '", [], false]' FROM memes;
    INSERT INTO fingerprints (sha256, word_0, word_1, word_2, word_3)
    SELECT sha256, hash(sha256, 0), hash(sha256 || 1), hash(sha256 || 2), hash(sha256 || 3) FROM memes;
    INSERT INTO labels BY NAME SELECT
        sha256, sha256 AS label_id, sha256 AS subject, n % 3 = 0 AS hateful, 'train' AS split,
        'moderator-1' AS decided_by,
        TIMESTAMP '2026-12-01' AS decided_at, decided_at AS imported_at, false AS ordinary, 1 AS weight, '' AS origin
    FROM memes WHERE n % 200 = 3;
    INSERT INTO labelled_fingerprints BY NAME FROM fingerprints SEMI JOIN labels USING (sha256);
    CREATE TEMP TABLE changed_verdicts AS FROM derive_all_verdicts();
"""


def populate_database(home: Path, object_count: int) -> None:
    manifest = read_manifest(STARTER_DIRECTORY)
    register_model(home, manifest)
    register_model(home, manifest.model_copy(update={"version": "older", "created_at": manifest.created_at.min}))
    with open_database(home) as db:
        indexes = db.execute("SELECT index_name, sql FROM duckdb_indexes()").fetchall()
        for name, _ in indexes:  # building them afterwards is several times faster
            db.execute(f"DROP INDEX {name}")
        db.execute(read_sql_script("derive_verdicts.sql") + POPULATE_SQL.format(count=object_count))
        append_events(db)
        for _, sql in indexes:
            db.execute(f"{sql} CHECKPOINT")
