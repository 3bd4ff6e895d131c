import json

import duckdb
import pytest

from camu_lib.scanning.backlog_estimate import estimate_share
from camu_lib.scanning.selection import draw_sample
from fixtures.inventory import write_inventory
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column


@pytest.mark.parametrize("file_format", ["CSV", "Parquet"])
def test_inventory_is_sampled_and_scanned_at_the_versions_of_its_bucket(
    file_format, prefect_server, bucket, camu, home, tmp_path
):
    contents = {
        "a b+c%.jpg": HATEFUL_MEME.read_bytes(),
        **{f"梗/{index}.jpg": BENIGN_MEME.read_bytes() for index in range(5)},
    }
    rows = [
        f"('{key}', true, false, {len(content)}, '{bucket.put_object(Key=f'memes/{key}', Body=content).e_tag}')"
        for key, content in contents.items()
    ]
    rows += [
        "('old', false, false, 1, 'x')",
        "('marker', true, true, NULL, NULL)",
        "('directory/', true, false, 0, 'x')",
    ]
    queries = [
        f"""SELECT '{bucket.name}' AS bucket, * REPLACE ('memes/' || key AS key)
            FROM (VALUES {", ".join(part)}) t(key, is_latest, is_delete_marker, size, e_tag)"""
        for part in (rows[:2], rows[2:])
    ]
    manifest_path = write_inventory(directory := tmp_path / "report", queries, file_format, bucket.name)
    for path in (path for path in directory.rglob("*") if path.is_file()):
        bucket.upload_file(str(path), str(path.relative_to(directory)))
    assert "6 objects listed; a scan would process 6." in camu("scan", manifest_path, "--dry-run").out

    uri = f"s3://{bucket.name}/{manifest_path.relative_to(directory)}"
    [estimate] = json.loads(camu("scan", uri, "--sample", 4, "--depth", "screen", "--json").out)["estimates"]
    assert (estimate["object_count"], estimate["sample_size"], estimate["unscanned_count"]) == (6, 4, 2)
    assert estimate["hateful_share"][1] < 1 / 6 < estimate["hateful_share"][2]
    assert "Hateful share      16.7%" in camu("scan", uri, "--sample", 100, "--depth", "screen").out
    assert query_column(home, "SELECT key FROM verdicts WHERE verdict = 'hateful'") == ["memes/a b+c%.jpg"]
    assert "would process 0." in camu("scan", f"s3://{bucket.name}/memes/", "--dry-run").out

    next(directory.rglob("0.*")).write_bytes(b"corrupt")
    assert "MD5 checksum" in camu("scan", manifest_path, "--dry-run", status=1).err


def test_interval_covers_the_hateful_share_although_hate_is_clustered():
    db, covered_count = duckdb.connect(), 0
    db.execute(
        "CREATE TABLE selected AS SELECT 's3://uploads/' || i AS uri, i < 1000 AS is_hateful FROM range(20000) t(i)"
    )
    for seed in range(100):
        draw_sample(db, 400, seed)
        estimate = estimate_share([flag for (flag,) in db.execute("SELECT is_hateful FROM sampled").fetchall()])
        covered_count += estimate.low <= 0.05 <= estimate.high
    assert covered_count >= 90
