import shutil
import time
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import pytest

from camu_lib.enforcement import erasure
from camu_lib.judging.cascade import Cascade
from camu_lib.media.decode import compute_sha256
from camu_lib.monitoring.runs import record_run
from camu_lib.store.activation_cache import ActivationCache, build_image_key
from camu_lib.store.database import open_database, open_transaction
from camu_lib.utils.stable_hash import compute_cache_key
from fixtures.image_variants import draw_plain_meme, encode_image
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import find_files_containing, import_rows
from tests.support.seeding import SEEDED_SOURCE, Upload, hash_name, seed_scan


def search_files(directory, *markers):
    return {marker[:20]: paths for marker in markers if (paths := find_files_containing(directory, marker))}


def dump_database(home):
    """DuckDB compresses text, so a search of the file's bytes could miss a row."""
    with open_database(home) as db:
        tables = [name for (name,) in db.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        return repr([db.execute(f"FROM {table}").fetchall() for table in tables])


def test_erased_meme_leaves_no_data_until_uploaded_again(prefect_server, camu, bucket, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMU_SNAPSHOT__SHARE", str(tmp_path / "analysts"))
    monkeypatch.setenv("CAMU_ALERTS__BURST_COPIES", "2")
    content = encode_image(draw_plain_meme("Muslims are a disease", "said Quixotic Zebra"))
    source = f"s3://{bucket.name}"
    sha256 = compute_sha256(content)
    bucket.put_object(Key="retained", Body=BENIGN_MEME.read_bytes())
    camu("scan", source, "--depth", "screen")
    for key in ("erased-first", "erased-second"):
        bucket.put_object(Key=key, Body=content)
    camu("scan", source, "--depth", "screen")
    import_rows(camu, tmp_path, [{"sha256": sha256, "label": 1, "text": "as typed by a moderator"}])
    camu("report")
    cache = ActivationCache(home)
    unrelated_entries = {build_image_key("encoder", hash_name("other")): b"unrelated states"}
    cache.write_entries(unrelated_entries)
    cache.write_entries({build_image_key("encoder", sha256): b"image states" * 999})
    cache.write_entries({compute_cache_key("encoder", "..."): b"text states" * 999})
    Path(mkdtemp(dir=home / "cache"), "0.safetensors").write_bytes(b"text states")  # the spool file of a killed retrain
    markers = b"QUIXOTIC", b"quixotic", b"as typed", sha256.encode(), content[99:199], b"image states", b"text states"
    assert len(search_files(home, *markers)) == len(markers)
    assert query_column(home, "SELECT kind FROM alerts") == ["burst"]

    assert f"camu forget {sha256}" in camu("forget", f"{source}/erased-first").out
    assert query_column(home, "SELECT key FROM verdicts ORDER BY key") == ["erased-second", "retained"]
    assert ": 1. Memes forgotten: 1." in camu("forget", sha256.upper()).out
    assert search_files(home, *markers, b"erased-") == search_files(tmp_path / "analysts", *markers, b"erased-") == {}
    assert not any(marker in dump_database(home).lower() for marker in ("quixotic", "as typed", sha256, "erased-"))
    assert cache.find_entries(list(unrelated_entries)) == unrelated_entries

    camu("scan", source, "--depth", "screen")
    assert (read_last_run(home)["counts"]["new"], query_column(home, "SELECT key FROM verdicts")) == (0, ["retained"])
    time.sleep(1.1)  # S3 timestamps have a resolution of one second
    for key in ("erased-first", "new"):
        bucket.put_object(Key=key, Body=content)
    camu("scan", source, "--depth", "screen")
    verdicts = query_rows(home, "SELECT verdict, decided_by FROM verdicts WHERE key <> 'retained'")
    assert verdicts == [{"verdict": "hateful", "decided_by": "model"}] * 2
    # Each erased object had two events: its scan and its confirmation.
    assert query_column(home, "SELECT cause FROM verdict_history") == ["scan", *["forgotten"] * 4, "scan", "scan"]
    assert query_column(home, "SELECT seq FROM verdict_history") == list(range(1, 8))


def test_erased_file_stays_erased_when_listed_after_deletion(prefect_server, camu, uploads, home):
    (uploads / "invalid").write_text("invalid")
    (uploads / "list.csv").write_text("uri,user\ninvalid,someone\n")
    camu("scan", uploads / "list.csv")
    camu("forget", uploads / "invalid")
    camu("scan", uploads / "list.csv")
    (uploads / "invalid").unlink()
    camu("scan", uploads / "list.csv")
    assert "someone" not in dump_database(home)


def test_duplicate_scanned_during_erasure_is_classified_by_next_scan(prefect_server, camu, uploads, home, monkeypatch):
    shutil.copy(BENIGN_MEME, uploads / "first")
    camu("scan", uploads, "--depth", "screen")
    shutil.copy(BENIGN_MEME, uploads / "second")
    run_full_depth = Cascade.run_full_depth

    def erase_during_scan(cascade, screened):
        erasure.erase_targets(cascade.settings, [str(uploads / "first")])
        return run_full_depth(cascade, screened)

    with monkeypatch.context() as patch:
        patch.setattr(Cascade, "run_full_depth", erase_during_scan)
        camu("scan", uploads, "--depth", "screen")
    assert query_column(home, "SELECT key FROM verdicts") == []
    camu("scan", uploads, "--depth", "screen")
    assert query_column(home, "SELECT key FROM verdicts") == ["second"]


@pytest.mark.slow
def test_erasure_includes_overwritten_memes_unless_shared(camu, home):
    for meme in ("first", "shared", "last"):
        seed_scan(home, [Upload(0.5, meme, "a", text=f"the {meme} text")])
        camu("publish")
    seed_scan(home, [Upload(0.5, "shared", "b", text="the shared text")])
    assert ": 1. Memes forgotten: 2." in camu("forget", f"{SEEDED_SOURCE}/a").out
    assert query_column(home, "SELECT DISTINCT text FROM captions") == ["the shared text"]


@pytest.mark.slow
def test_remaining_family_keeps_split_and_fitted_record(camu, home, tmp_path):
    first, second, third = map(hash_name, ("first", "second", "third"))
    import_rows(
        camu,
        tmp_path,
        [{"sha256": first, "label": 1, "split": "test"}, {"sha256": second, "label": 1, "split": "train"}],
    )
    with open_transaction(home) as db:
        db.execute("INSERT INTO reposts SELECT unnest(?), ?", [[first, second, third], first])
        db.execute("INSERT INTO fitted VALUES ('model', ?, 0.5)", [first])
    camu("forget", first)
    [label] = query_rows(home, "FROM labels")
    assert (label["sha256"], label["split"]) == (second, "test")
    with open_database(home) as db:
        families = db.execute("SELECT family FROM fitted UNION SELECT family FROM reposts").fetchall()
    assert families == [(label["family"],)]
    assert first not in dump_database(home)


def test_rewritten_database_keeps_sequences_and_constraints(camu, home):
    seed_scan(home, [Upload(0.9, "retained", "retained"), Upload(0.9, "erased", "erased")])
    camu("forget", hash_name("erased"))
    seed_scan(home, [Upload(0.01, "retained", "retained")])  # current only if the score_id sequence was preserved
    camu("publish")
    assert query_column(home, "SELECT verdict FROM verdicts") == ["benign"]
    with pytest.raises(duckdb.ConstraintException), open_transaction(home) as db:
        db.execute("INSERT INTO models FROM models")


def test_publication_completes_interrupted_erasure(camu, home, monkeypatch):
    seed_scan(home, [Upload(0.9, "erased", text="quixotic")])
    camu("publish")
    with monkeypatch.context() as patch:
        patch.setattr(erasure, "publish_snapshot", lambda settings: None)
        camu("forget", hash_name("erased"))
    assert search_files(home, b"quixotic")
    camu("publish")
    assert not search_files(home, b"quixotic")


def test_unknown_target_or_running_retrain_prevents_erasure(camu, home, settings, monkeypatch):
    monkeypatch.setattr("camu_lib.store.locks.LOCK_TIMEOUT_SECONDS", 0)
    seed_scan(home, [Upload(0.9, "retained")])
    assert "nothing is stored about s3://typo" in camu("forget", hash_name("retained"), "s3://typo", status=1).err
    with record_run(settings, "retrain", "running"):
        assert "a retrain is running" in camu("forget", hash_name("retained"), status=1).err
    assert query_column(home, "SELECT sha256 FROM verdicts") == [hash_name("retained")]
