"""`camu rescore` extracts again where an extractor has changed."""

from camu_lib.store.database import fetch_column, open_database
from fixtures.image_variants import draw_outlined_text, draw_plain_meme
from fixtures.snapshot_queries import query_column, read_last_run


def test_new_script_reaches_old_memes_starting_with_the_unreadable(
    prefect_server, camu, uploads, home, monkeypatch, tmp_path
):
    draw_outlined_text("मेरी बिल्ली फिर से सो रही है", "Lohit-Devanagari.ttf", 44).save(uploads / "hindi.png")
    for name in ("english", "deleted"):
        draw_plain_meme("Me leaving the office", name).save(uploads / f"{name}.png")
    with monkeypatch.context() as patch:
        patch.setenv("TESSDATA_PREFIX", str(tmp_path))  # as if no language were installed
        camu("scan", uploads, "--depth", "screen")
        assert "Memes to rescore: 0." in camu("rescore", "--dry-run").out
    assert query_column(home, "SELECT key FROM verdicts WHERE verdict = 'review'") == ["hindi.png"]
    (uploads / "deleted.png").unlink()

    assert "To extract again: 3, starting with 1 that" in camu("rescore", "--dry-run").out
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "1")
    assert "1 older evidence. 1 were deleted" in camu("rescore").out
    assert read_last_run(home)["counts"]["ocr"] == 2
    assert query_column(home, "SELECT language FROM verdicts WHERE key = 'hindi.png' AND verdict = 'benign'") == ["hi"]
    with open_database(home) as db:
        assert fetch_column(db, "SELECT key FROM scores JOIN objects USING (sha256) ORDER BY score_id")[3:] == [
            "hindi.png",
            "english.png",
        ]
