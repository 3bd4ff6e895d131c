"""Named sources, deletions, retention and the faults of listings, through `camu scan`."""

import json
import os
import shutil

import pytest

from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, read_last_run
from fixtures.webhook_receiver import WebhookReceiver
from tests.support.helpers import find_files_containing

VERDICTS_QUERY = "SELECT name, verdict FROM verdicts JOIN sources USING (source)"


@pytest.fixture(autouse=True)
def screen_depth(prefect_server, monkeypatch):
    monkeypatch.setenv("CAMU_SCAN__DEPTH", "screen")


def write_sources(home, tmp_path, meme, **sections):
    home.mkdir(exist_ok=True)
    for name in sections:
        (tmp_path / name).mkdir(exist_ok=True)
        shutil.copy(meme, tmp_path / name)
    text = "".join(f'[sources.{name}]\nuri = "{tmp_path / name}"\n{lines}\n' for name, lines in sections.items())
    (home / "camu.toml").write_text(text)


def test_communities_share_one_pass_and_have_their_own_thresholds_and_webhooks(
    camu, home, tmp_path, receiver, monkeypatch
):
    monkeypatch.setenv("CAMU_ENFORCEMENT__WEBHOOK_EVENTS", "all")
    with WebhookReceiver() as own_receiver:
        webhook = f'webhook_url = "{own_receiver.url}"\nwebhook_secret = "{own_receiver.secret}"'
        write_sources(home, tmp_path, HATEFUL_MEME, missing="", strict="", lenient=f"thresholds.hateful = 1\n{webhook}")
        shutil.rmtree(tmp_path / "missing")
        assert "cannot scan the directory" in camu("scan", status=1).err
        assert query_column(home, VERDICTS_QUERY) == {"strict": "hateful", "lenient": "review"}
        assert (read_last_run(home)["counts"]["ocr"], query_column(home, "SELECT count(*) FROM nights")) == (1, [2])
        for arguments in (["publish"], ["scan", tmp_path / "lenient"], ["scan", "strict"]):
            camu(*arguments)
        assert [[event["verdict"] for event in item.events] for item in (receiver, own_receiver)] == [
            ["hateful"],
            ["review"],
        ]


def test_each_community_is_judged_under_its_own_policy(camu, home, tmp_path, judge_server, monkeypatch):
    monkeypatch.setenv("CAMU_SCAN__DEPTH", "auto")
    monkeypatch.setenv("CAMU_READERS", json.dumps({"detector": "", "captioner": []}))
    write_sources(home, tmp_path, HATEFUL_MEME, general="", own='policy_path = "own.md"')
    judge_server.probabilities = {"DISEASE": 0.97}
    (home / "own.md").write_text("## house-rule: Be kind\nAttack nobody.\n")
    camu("scan")
    assert query_column(home, "SELECT count(DISTINCT policy_hash) FROM judgments") == [2]
    # The simulated judge names a rule of the default policy, which the other policy lacks.
    query = "SELECT name, rule_id NOT NULL FROM verdicts JOIN sources USING (source) WHERE judge_score > 0.5"
    assert query_column(home, query) == {"general": True, "own": False}
    assert read_last_run(home)["counts"]["ocr"] == 1


def test_deleted_object_leaves_the_queue_and_then_loses_its_content(camu, uploads, home, monkeypatch):
    shutil.copy(HATEFUL_MEME, uploads / "hate.jpg")
    shutil.copy(BENIGN_MEME, uploads / "kept.jpg")
    camu("scan", uploads)
    [text] = query_column(home, "SELECT text FROM verdicts WHERE key = 'hate.jpg'")
    moved = uploads.rename(uploads.with_name("moved"))
    uploads.mkdir()
    camu("scan", uploads)  # an empty listing
    (moved / "kept.jpg").rename(uploads / "kept.jpg")
    assert query_column(home, "SELECT count(deleted_at) FROM verdicts") == [0]

    camu("scan", uploads, "--exclude", "kept*")
    assert query_column(home, "SELECT key, verdict FROM verdicts WHERE deleted_at NOT NULL") == {"hate.jpg": "hateful"}
    assert query_column(home, "SELECT uri FROM review_queue") == []
    assert len(list((home / "queued").iterdir())) == 1

    monkeypatch.setenv("CAMU_RETENTION__DELETED_DAYS", "0")
    camu("scan", uploads)
    assert query_column(home, "SELECT key, verdict FROM verdicts WHERE text = ''") == {"hate.jpg": "hateful"}
    assert not find_files_containing(home, text.split("\n")[0].encode())
    assert not list((home / "queued").iterdir())
    shutil.copy(HATEFUL_MEME, uploads / "again.jpg")
    camu("scan", uploads)
    assert query_column(home, "SELECT text FROM verdicts WHERE key = 'again.jpg'") == [text]


def test_unreadable_subdirectory_fails_the_run_and_marks_no_deletion(camu, uploads, home, monkeypatch):
    (uploads / "locked").mkdir()
    for key in ("locked/a.jpg", "b.jpg"):
        shutil.copy(BENIGN_MEME, uploads / key)
    camu("scan", uploads)
    shutil.copy(BENIGN_MEME, uploads / "c.jpg")
    scandir = os.scandir

    def deny_access(path="."):  # permissions do not apply to root, which CI runs as
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_access)
    assert "cannot read locked/: Permission denied" in camu("scan", uploads, status=1).err
    assert query_column(home, "SELECT count(*) FROM verdicts WHERE deleted_at IS NULL") == [3]
    assert query_column(home, "SELECT kind FROM alerts") == ["run_failed"]
    camu("scan", uploads, "--exclude", "locked/*")


def test_missing_object_is_retried_although_the_next_list_omits_it(camu, uploads, home):
    shutil.copy(BENIGN_MEME, uploads / "other.jpg")
    for name, key in (("monday.csv", "late.jpg"), ("tuesday.csv", "other.jpg")):
        (uploads / name).write_text(f"uri,user\n{key},u17\n")
        camu("scan", uploads / name)
        shutil.copy(BENIGN_MEME, uploads / "late.jpg")
    assert query_column(home, "SELECT key, metadata ->> 'user' FROM verdicts") == {
        "late.jpg": "u17",
        "other.jpg": "u17",
    }


def test_quoted_etag_is_the_same_version_even_after_an_erasure(camu, bucket, uploads):
    etags = {key: bucket.put_object(Key=key, Body=BENIGN_MEME.read_bytes()).e_tag for key in "ab"}
    rows = [json.dumps({"uri": f"s3://{bucket.name}/{key}", "version": etag}) for key, etag in etags.items()]
    (uploads / "list.jsonl").write_text("\n".join(rows))
    camu("scan", f"s3://{bucket.name}")
    camu("forget", f"s3://{bucket.name}/a")
    assert "would process 0." in camu("scan", uploads / "list.jsonl", "--dry-run").out
