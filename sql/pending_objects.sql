-- The objects of `listed_table` that a scan must process, given the rows of `object_table`. Requires the variable `now`.
CREATE OR REPLACE TEMP MACRO select_pending_objects(listed_table, object_table) AS TABLE
-- The version that was seen last. An object that returns to its classified version is scanned again.
WITH known AS (
    FROM query_table(object_table)
    WHERE reason IS NOT NULL OR uri NOT IN (SELECT uri FROM query_table(object_table) WHERE reason IS NOT NULL)
),
changed AS (
    SELECT listed.*, known.scanned_at AS attempted_at
    FROM query_table(listed_table) listed LEFT JOIN known USING (uri, version)
    WHERE (known.uri IS NULL
            OR known.reason IS NULL AND listed.post_text <> coalesce(known.post_text, '')
            OR known.will_retry AND compute_retry_time(scanned_at, failures) <= greatest(getvariable('now'), scanned_at))
        -- A URI list can name an object that has since been deleted, which keeps its verdict.
        AND NOT (version = '' AND uri IN (SELECT uri FROM query_table(object_table) WHERE sha256 IS NOT NULL))
),
erased AS (SELECT mark, max(until) AS until FROM camu.forgotten GROUP BY mark)
-- Before release 0.6.0, a version from a list could have quotation marks. The hashes are slow, so they are conditional.
SELECT changed.* FROM changed CROSS JOIN (SELECT count(*) > 0 AS has_marks FROM camu.forgotten)
LEFT JOIN erased plain ON plain.mark = if(has_marks, hash_object_version(uri, version), NULL)
LEFT JOIN erased quoted ON quoted.mark = if(has_marks, hash_object_version(uri, '"' || version || '"'), NULL)
WHERE greatest(plain.until, quoted.until) IS NULL OR greatest(plain.until, quoted.until) < uploaded_at;

-- The rejections that are due for a retry, in the form of a listing. A list's are retried by a scan of any list.
CREATE OR REPLACE TEMP MACRO select_due_retries(source_name, is_uri_list) AS TABLE
SELECT uri, key, version, uploaded_at, metadata::VARCHAR AS metadata, post_text, size FROM camu.objects
WHERE will_retry AND deleted_at IS NULL
AND (source = source_name OR is_uri_list AND regexp_matches(source, '(?i)\.(csv|tsv|jsonl|ndjson|parquet)(\.\w+)?$'))
AND compute_retry_time(scanned_at, failures) <= greatest(getvariable('now'), scanned_at);
