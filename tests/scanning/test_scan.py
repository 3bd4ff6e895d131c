"""The scan flow on a real Prefect server, with the real models."""

import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from camu_lib.judging.cascade import Cascade
from camu_lib.monitoring import runs
from fixtures.paths import BENIGN_MEME, CAMU_EXECUTABLE, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows, read_last_run
from tests.support.helpers import build_meme
from tests.support.seeding import Upload, seed_scan

pytestmark = pytest.mark.usefixtures("prefect_server")
MODEL_STAGES = {"ocr", "picture_tower", "classify", "detect", "caption"}


@pytest.fixture
def run_scan(camu, uploads, home):
    """A function that scans the uploads directory at screen depth, and returns the run's counts."""

    def run_scan(*options):
        camu("scan", uploads, "--depth", "screen", *options)
        return read_last_run(home)["counts"]

    return run_scan


@pytest.fixture
def example_memes(uploads):
    shutil.copy(HATEFUL_MEME, uploads / "hateful.jpg")
    shutil.copy(BENIGN_MEME, uploads / "benign.jpg")


def read_verdicts(home):
    return query_column(home, "SELECT key, verdict FROM verdicts")


def read_history(home):
    rows = query_rows(
        home, "SELECT parse_filename(uri), previous_verdict, verdict, cause FROM verdict_history ORDER BY seq"
    )
    return [tuple(row.values()) for row in rows]


def test_full_depth_gives_each_object_one_outcome_with_evidence(camu, bucket, home):
    invalid_objects = {"cut.jpg": BENIGN_MEME.read_bytes()[:300], "empty.jpg": b"", "paper.jpg": b"%PDF-1.4\n"}
    valid_objects = {
        "hateful": HATEFUL_MEME.read_bytes(),
        "cup.txt": BENIGN_MEME.read_bytes(),
        "duplicate.jpg": BENIGN_MEME.read_bytes(),
    }
    for key, content in (invalid_objects | valid_objects).items():
        bucket.put_object(Key=key, Body=content)
    output = camu("scan", f"s3://{bucket.name}", "--depth", "full").out

    assert "1 hateful, 0 review, 2 benign, 3 rejected" in output
    assert read_verdicts(home) == {"hateful": "hateful", "cup.txt": "benign", "duplicate.jpg": "benign"}
    reasons = query_column(home, "SELECT key, reason FROM rejections WHERE NOT will_retry")
    assert reasons == {"cut.jpg": "damaged", "empty.jpg": "empty", "paper.jpg": "not_a_picture"}
    [cup_row] = query_rows(home, "FROM verdicts WHERE key = 'cup.txt'")
    assert (cup_row["depth"], cup_row["decided_by"], cup_row["uri"]) == ("full", "model", f"s3://{bucket.name}/cup.txt")
    assert "FIVE YEAR PLAN" in cup_row["text"]
    assert "cup" in query_column(home, "SELECT name FROM detections WHERE sha256 = ?", cup_row["sha256"])
    weights = query_column(home, "SELECT text, weight FROM captions WHERE sha256 = ?", cup_row["sha256"])
    assert weights.keys() == {"my five year plan is to finish this cup", cup_row["caption"]}
    assert sum(weights.values()) == pytest.approx(1)
    run = read_last_run(home)
    assert (run["status"], run["counts"]["caption"]) == ("completed", 2)
    assert run["seconds"]["caption"] > 0


def test_a_later_scan_selects_only_new_versions(camu, bucket, home):
    def run_scan():
        camu("scan", f"s3://{bucket.name}", "--depth", "screen")
        return read_last_run(home)["counts"]

    bucket.put_object(Key="unchanged", Body=build_meme("left alone"))
    bucket.put_object(Key="overwritten", Body=BENIGN_MEME.read_bytes())
    bucket.put_object(Key="empty", Body=b"")
    run_scan()
    assert run_scan() == {"listed": 3, "new": 0, "judged": 0, "rejected": 0, "deleted": 0, "backlog": 0}

    for number in range(3):
        bucket.put_object(Key=f"new/{number}", Body=build_meme(f"upload number {number}"))
    bucket.put_object(Key="overwritten", Body=HATEFUL_MEME.read_bytes())
    counts = run_scan()
    assert (counts["new"], counts["ocr"]) == (4, 4)
    assert query_column(home, "SELECT verdict FROM verdicts WHERE key = 'overwritten'") == ["hateful"]
    assert read_history(home).count(("overwritten", "benign", "hateful", "scan")) == 1


def test_a_threshold_change_runs_no_model(run_scan, example_memes, home):
    run_scan()
    (home / "camu.toml").write_text("[thresholds]\nhateful = 1.0\n")
    assert not MODEL_STAGES & run_scan().keys()
    assert read_verdicts(home) == {"hateful.jpg": "review", "benign.jpg": "benign"}
    assert read_history(home)[2:] == [("hateful.jpg", "hateful", "review", "threshold")]


def test_a_duplicate_runs_no_model_unless_it_needs_full_depth(run_scan, uploads, home):
    shutil.copy(BENIGN_MEME, uploads / "first")
    run_scan()
    shutil.copy(BENIGN_MEME, uploads / "second")
    assert not MODEL_STAGES & run_scan().keys()
    shutil.copy(BENIGN_MEME, uploads / "third")
    assert MODEL_STAGES & run_scan("--depth", "full").keys() == {"classify", "detect", "caption"}
    assert query_column(home, "SELECT depth FROM verdicts") == ["full"] * 3


def test_an_object_overwritten_by_invalid_content_keeps_its_verdict(run_scan, uploads, home):
    shutil.copy(BENIGN_MEME, uploads / "a")
    run_scan()
    (uploads / "a").write_bytes(b"invalid")
    run_scan()
    run_scan()
    assert (read_verdicts(home), query_column(home, "SELECT key FROM rejections")) == ({"a": "benign"}, ["a"])
    assert read_history(home) == [("a", None, "benign", "scan")]


def test_filters_and_limits_select_the_newest_first(run_scan, camu, uploads, home, monkeypatch):
    for day, name in enumerate(["a.png", "e.png", "c.gif", "d.png", "b.png"]):
        (uploads / name).write_bytes(build_meme("same"))
        os.utime(uploads / name, (0, day * 86_400))
    assert "5 objects listed; a scan would process 5" in camu("scan", uploads, "--dry-run").out
    assert not (home / "verdicts.duckdb").exists()
    run_scan("--limit", 1)
    assert set(read_verdicts(home)) == {"b.png"}
    run_scan("--since", "1970-01-03", "--include", "*.png")
    assert set(read_verdicts(home)) == {"b.png", "d.png"}
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "1")
    run_scan("--max-hours", 1e-9, "--exclude", "c.*")
    assert set(read_verdicts(home)) == {"b.png", "d.png", "e.png"}
    assert "5 objects listed; a scan would process 2" in camu("scan", uploads, "--dry-run").out


def test_a_uri_list_gives_metadata_and_one_outcome_for_each_uri(camu, example_memes, uploads, home):
    (uploads / "list.csv").write_text("uri,user\nhateful.jpg,u1\nhateful.jpg,u1\nlate.jpg,'); DROP TABLE objects; --\n")
    camu("scan", uploads / "list.csv", "--depth", "screen")
    assert query_column(home, "SELECT metadata ->> 'user' FROM verdicts") == ["u1"]
    assert query_column(home, "SELECT key, reason FROM rejections") == {"late.jpg": "not_found"}
    shutil.copy(BENIGN_MEME, uploads / "late.jpg")
    (uploads / "hateful.jpg").unlink()  # a deleted object keeps its verdict
    camu("scan", uploads / "list.csv", "--depth", "screen")
    assert query_column(home, "SELECT metadata ->> 'user' FROM verdicts ORDER BY key") == [
        "u1",
        "'); DROP TABLE objects; --",
    ]
    assert query_rows(home, "FROM rejections") == []


def test_invalid_scores_are_rejected_and_retried(run_scan, example_memes, uploads, home, monkeypatch):
    (uploads / "hello.png").write_bytes(build_meme("hello"))
    run_full_depth = Cascade.run_full_depth

    def inject_scores(*arguments):
        results = run_full_depth(*arguments)
        return results | {
            sha256: replace(classification, score=score)
            for sha256, classification in results.items()
            for word, score in {"CUP": math.nan, "HELLO": 1.2}.items()
            if word in classification.text
        }

    with monkeypatch.context() as patch:
        patch.setattr(Cascade, "run_full_depth", inject_scores)
        run_scan()
    assert read_verdicts(home) == {"hateful.jpg": "hateful"}
    assert len(read_history(home)) == len(query_rows(home, "FROM captions")) == 1
    query = "SELECT key, split_part(detail, ';', 1) FROM rejections WHERE reason = 'invalid_result' AND will_retry"
    assert query_column(home, query) == {
        "benign.jpg": "score failed expect_column_values_to_not_be_null",
        "hello.png": "score failed expect_column_values_to_be_between",
    }

    assert "ocr" not in run_scan()
    assert read_verdicts(home) == {"hateful.jpg": "hateful", "benign.jpg": "benign", "hello.png": "benign"}
    assert query_rows(home, "FROM rejections") == []


def test_non_images_do_not_count_against_the_failure_budget(run_scan, uploads):
    for number in range(12):
        (uploads / f"{number}.txt").write_text("notes")
    assert run_scan()["rejected"] == 12


@pytest.mark.parametrize("read_only", [True, False])
def test_a_scan_publishes_while_the_snapshot_is_open(run_scan, camu, uploads, home, read_only):
    seed_scan(home, [Upload(0.001, key="old")])
    camu("publish")
    reader_script = (
        f"import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only={read_only})\n"
        f"{'' if read_only else 'db.sql(sys.argv[2])'}\n"
        "print('open', flush=True); input(); print(len(db.sql('FROM verdicts').fetchall()))"
    )
    command = [sys.executable, "-c", reader_script, home / "verdicts.duckdb", "CREATE TABLE notes AS FROM verdicts"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "open\n"
        if not read_only:
            assert "another program has it open" in camu("sql", "FROM verdicts", status=1).err
        for name in ("new", "newer"):
            shutil.copy(BENIGN_MEME, uploads / name)
            run_scan()
        count_script = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).sql('FROM verdicts').shape[0])"
        assert subprocess.check_output([sys.executable, "-c", count_script, home / "verdicts.duckdb"]) == b"3\n"
        assert reader.communicate("\n")[0] == "1\n"
    assert reader.returncode == 0
    assert set(read_verdicts(home)) == {"old", "new", "newer"}


def test_a_label_imported_during_a_scan_sets_the_verdict(run_scan, example_memes, uploads, tmp_path, home, monkeypatch):
    (tmp_path / "labels.csv").write_text("image,label\nhateful.jpg,benign\n")
    run_full_depth = Cascade.run_full_depth

    def import_label_and_run(*arguments):
        subprocess.run(
            [CAMU_EXECUTABLE, "labels", "import", tmp_path / "labels.csv", "--images", uploads], check=True, timeout=120
        )
        return run_full_depth(*arguments)

    monkeypatch.setattr(Cascade, "run_full_depth", import_label_and_run)
    run_scan()
    [row] = query_rows(home, "FROM verdicts WHERE key = 'hateful.jpg'")
    assert (row["verdict"], row["decided_by"]) == ("benign", "label")
    assert row["score"] > 0.5


def test_a_label_applies_to_the_scanned_meme_of_a_changed_object(run_scan, camu, example_memes, uploads, home):
    run_scan()
    hashes = query_column(home, "SELECT key, sha256 FROM verdicts")
    (uploads / "hateful.jpg").unlink()
    (uploads / "benign.jpg").write_bytes(build_meme("swapped"))
    (uploads / "labels.csv").write_text("uri,label\nbenign.jpg,1\n")
    assert "changed since it was scanned" in camu("labels", "import", uploads / "labels.csv", status=1).err
    (uploads / "labels.csv").write_text(f"uri,sha256,label\nhateful.jpg,,0\nbenign.jpg,{hashes['benign.jpg']},1\n")
    camu("labels", "import", uploads / "labels.csv")
    assert set(read_history(home)[2:]) == {
        ("hateful.jpg", "hateful", "benign", "label"),
        ("benign.jpg", "benign", "hateful", "label"),
    }


def test_a_long_scan_publishes_periodically(run_scan, example_memes, home, monkeypatch):
    monkeypatch.setattr(runs, "PUBLISH_INTERVAL_SECONDS", 0)
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "1")
    run_scan()
    assert len(set(query_column(home, "SELECT changed_at FROM verdict_history"))) == 2


def test_check_and_scan_agree(run_scan, camu, example_memes, uploads, home):
    run_scan("--depth", "auto")
    for line in camu("check", *uploads.iterdir(), "--json").out.splitlines():
        check_result = json.loads(line)
        [row] = query_rows(home, "FROM verdicts WHERE key = parse_filename(?)", check_result.pop("path"))
        assert check_result == {name: row[name] for name in check_result} | {
            "score": pytest.approx(row["score"], abs=0.01)
        }
    assert query_column(home, "SELECT key, depth FROM verdicts") == {"hateful.jpg": "full", "benign.jpg": "screen"}
