-- Creates the view `selected` from the view `entries`, which is a source's listing. The variables are those of a Selection.

-- A URI list can name an object twice. It then has the texts of both posts.
CREATE TEMP VIEW merged_entries AS
FROM (
    SELECT DISTINCT ON (uri) * EXCLUDE (file_row_number, post_text) FROM entries
    ORDER BY uploaded_at DESC NULLS LAST, version, file_row_number DESC
) LEFT JOIN (
    SELECT uri, string_agg(DISTINCT post_text, e'\n\n' ORDER BY post_text) AS post_text FROM entries
    WHERE post_text IS NOT NULL GROUP BY uri
) USING (uri);
CREATE TEMP VIEW unique_entries AS SELECT * EXCLUDE (file_row_number) FROM entries;

CREATE TEMP TABLE unlisted_retries AS
FROM select_due_retries(getvariable('source'), getvariable('is_uri_list')) ANTI JOIN entries USING (uri)
WHERE NOT getvariable('is_complete');

CREATE TEMP MACRO matches_any(key, patterns) AS len(list_filter(patterns, lambda pattern: key GLOB pattern)) > 0;
CREATE TEMP MACRO is_selected(key, uploaded_at) AS
    coalesce(uploaded_at >= getvariable('since'), true)
    AND (len(getvariable('include')) = 0 OR matches_any(key, getvariable('include')))
    AND (len(getvariable('exclude')) = 0 OR NOT matches_any(key, getvariable('exclude')));

CREATE TEMP VIEW selected AS
FROM (FROM query_table(if(getvariable('is_uri_list'), 'merged_entries', 'unique_entries')) UNION ALL BY NAME FROM unlisted_retries)
WHERE is_selected(key, uploaded_at);
