"""Decisions from commands and files, and the events that they cause."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.enforcement.thresholds import apply_source_settings
from camu_lib.labels.queries import read_current_labels
from camu_lib.media.decode import compute_sha256
from camu_lib.store.retrieval import MemeRetriever
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column, query_rows
from tests.support.helpers import import_rows
from tests.support.seeding import Upload, hash_name, read_events, replay_events, seed_reposts, seed_scan

SOURCE, OTHER_SOURCE = "seeded://forum", "seeded://chat"  # nothing tries to fetch this scheme
pytestmark = [pytest.mark.usefixtures("no_snapshots"), pytest.mark.slow]


@pytest.fixture(autouse=True)
def seeded_home(home):
    seed_scan(home, [Upload(0.9, "a", "a"), Upload(0.01, "b", "b"), Upload(0.01, "b", "b2")], source=SOURCE)


def build_row(key, label, **columns):
    return {"uri": f"{SOURCE}/{key}", "label": label, **columns}


def set_label(camu, key, outcome, *options, status=0):
    return camu("labels", "set", f"{SOURCE}/{key}", outcome, "--moderator", "m1", *options, status=status)


def test_known_row_never_overrides_a_later_decision(camu, home, tmp_path):
    sheet = [build_row("a", "hateful", moderator="m1")]
    import_rows(camu, tmp_path, sheet)
    import_rows(camu, tmp_path, [build_row("a", "benign", kind="appeal")])
    grown_sheet = [build_row("b", "hateful"), sheet[0] | {"moderator": "M1", "note": "added later"}, sheet[0]]
    output = import_rows(camu, tmp_path, grown_sheet, "--ordinary").out
    assert "1 labels added" in output
    assert "1 known rows contradict a later decision" in output
    assert replay_events(home) == {"a": "benign", "b": "hateful", "b2": "hateful"}


def test_confirmation_is_an_event_with_the_decision(camu, home):
    set_label(camu, "a", "hateful", "--rule-id", "R2", "--target-group", "Women", "--note", "it's 100% <b>hate</b>")
    expected = {
        "previous_verdict": "hateful",
        "verdict": "hateful",
        "cause": "label",
        "decided_by": "label",
        "moderator": "m1",
        "confirmed": True,
        "rule_id": "R2",
        "target_groups": ["women"],
        "score": 0.9,
        "rationale": "it's 100% <b>hate</b>",
        "source": SOURCE,
        "key": "a",
        "metadata": '{"user": ""}',
    }
    assert read_events(home)[-1].items() >= expected.items()


def test_narrowest_scope_applies(camu, home):
    seed_scan(home, [Upload(0.01, "b", "b3")], source=OTHER_SOURCE)
    set_label(camu, "b", "hateful", "--scope", "source")
    assert replay_events(home) == {"a": "hateful", "b": "hateful", "b2": "hateful", "b3": "benign"}
    set_label(camu, "b2", "benign", "--scope", "object", "--kind", "appeal")
    set_label(camu, "b", "hateful")
    assert replay_events(home) == {"a": "hateful", "b": "hateful", "b2": "benign", "b3": "hateful"}
    assert "no label of its own" in camu("labels", "retract", f"{SOURCE}/b", "--scope", "object", status=1).err
    camu("labels", "retract", f"{SOURCE}/b2", "--scope", "object")
    assert replay_events(home)["b2"] == "hateful"


def test_decision_outranks_one_from_a_clock_that_is_ahead(camu, home, tmp_path):
    import_rows(camu, tmp_path, [build_row("a", "benign", decided_at=datetime.now(UTC) + timedelta(minutes=5))])
    set_label(camu, "a", "hateful")
    assert replay_events(home)["a"] == "hateful"


def test_invalid_target_stores_nothing(camu, home):
    assert "no scanned or labelled meme" in camu("labels", "set", "0" * 64, "hateful", "--by", "m1", status=1).err
    assert "needs the URI of a scanned" in set_label(camu, "typo", "hateful", "--scope", "object", status=1).err
    assert "applies everywhere" in set_label(camu, "a", "quarantine", "--scope", "source", status=1).err
    assert len(read_events(home)) == 3


def test_disagreement_is_reported_and_queued(camu, home, tmp_path):
    rows = [build_row(key, label, moderator=f"m{label}") for key in "ab" for label in (1, 0)]
    assert f"disagree about {SOURCE}/a: m1 says hateful, m0 says benign" in import_rows(camu, tmp_path, rows).out
    assert replay_events(home, "verdict", "confirmed") == {
        "a": ("hateful", False),
        **dict.fromkeys(("b", "b2"), ("review", False)),
    }
    set_label(camu, "b", "benign")
    assert "disagree" not in import_rows(camu, tmp_path, rows).out
    camu("publish")
    assert query_column(home, "SELECT uri, reason FROM review_queue") == {f"{SOURCE}/a": "disputed"}
    assert query_column(home, "SELECT sha256 FROM labels") == [hash_name("b")]
    assert query_column(home, "SELECT label FROM label_history WHERE disputed") == ["hateful", "benign"] * 2


def test_dissent_in_a_grown_sheet_leaves_the_decision_standing(camu, home, tmp_path):
    rows = [build_row("b", 1, moderator="m1", split="train"), build_row("b", 0, moderator="m2", split="train")]
    import_rows(camu, tmp_path, rows[:1])
    assert "It is disputed" in import_rows(camu, tmp_path, rows).out
    assert replay_events(home, "verdict", "moderator")["b"] == ("hateful", "m1")
    assert read_current_labels(home, "train") == []


def test_dated_reversal_and_appeal_are_not_disputes(camu, home, tmp_path):
    rows = [
        build_row("a", 0, moderator="m2", decided_at="2026-02-01"),
        build_row("a", 1, moderator="m1", decided_at="2026-01-01"),
        build_row("b", 0, moderator="m1"),
        build_row("b", 1, moderator="m2", kind="appeal"),
    ]
    assert import_rows(camu, tmp_path, rows).out.count("The latest applies") == 1
    assert replay_events(home) == {"a": "benign", "b": "hateful", "b2": "hateful"}


def test_files_import_in_order_and_keep_every_column(camu, home, tmp_path):
    (tmp_path / "1.csv").write_text(
        f"uri,label,Rule,target_group,note,Ticket,kind,split\n{SOURCE}/a,1,R1,Jews; women,n, T-7,cartoon,dev_seen\n"
    )
    (tmp_path / "2.jsonl").write_text(json.dumps(build_row("b", "hateful", scope="object", target_groups=["Roma"])))
    (tmp_path / "3.csv").write_text("uri,label,scope\na,1,object\nb,1,objet\n")
    assert "unknown scope 'objet'" in camu("labels", "import", tmp_path / "1.csv", tmp_path / "3.csv", status=1).err
    assert len(read_events(home)) == 3
    camu("labels", "import", tmp_path / "1.csv", tmp_path / "2.jsonl")
    camu("publish")
    assert [
        list(row.values())
        for row in query_rows(home, "SELECT rule_id, target_groups, note, metadata, scope FROM label_history")
    ] == [
        ["R1", ["jews", "women"], "n", '{"ticket": "T-7", "kind": "cartoon"}', "meme"],
        [None, ["roma"], None, None, "object"],
    ]
    assert query_column(home, "SELECT split FROM labels") == ["validation"]


def test_repost_keeps_only_the_outcome_of_an_erased_meme(camu, home):
    set_label(camu, "a", "hateful", "--note", "quixotic", "--rule-id", "R9")
    seed_reposts(home, "a", "b")
    event_count = len(read_events(home))
    camu("forget", f"{SOURCE}/a")
    assert query_column(home, "SELECT key, verdict || decided_by FROM verdicts") == dict.fromkeys(
        ("b", "b2"), "hatefulrepost"
    )
    assert len(read_events(home)) == event_count
    published = repr([query_rows(home, f"FROM {view}") for view in ("verdicts", "verdict_history", "label_history")])
    assert not any(marker in published for marker in ("quixotic", "R9", "'m1'", hash_name("a")))


def test_quarantine_hides_the_meme_until_released(camu, home, settings, tmp_path):
    sha256 = compute_sha256(BENIGN_MEME.read_bytes())
    set_label(camu, "b", "quarantine")
    camu("labels", "set", BENIGN_MEME, "quarantine", "--by", "m1")
    assert "stays hateful" in set_label(camu, "b", "benign", "--scope", "object").out
    import_rows(camu, tmp_path, [build_row("b", "benign")])
    assert "quarantine release" in camu("labels", "retract", f"{SOURCE}/b", status=1).err
    camu("publish")
    assert query_column(home, "SELECT key, verdict || text FROM verdicts WHERE quarantined") == {
        "b": "hateful",
        "b2": "hateful",
    }
    assert query_column(home, "SELECT sha256 FROM captions") == [hash_name("a")]
    assert read_current_labels(home, "train", "validation", "test") == []
    assert MemeRetriever(settings).fetch_contents([sha256]) == {}

    camu("quarantine", "hold", f"{SOURCE}/b", "--by", "admin", "--note", "case 7")
    assert "case 7" in camu("quarantine", "list").out
    for command in (("forget", f"{SOURCE}/b2"), ("quarantine", "erase", hash_name("b"))):
        assert "is on legal hold" in camu(*command, status=1).err
    camu("quarantine", "unhold", f"{SOURCE}/b", "--by", "admin")
    camu("quarantine", "release", f"{SOURCE}/b", "--by", "admin")
    assert replay_events(home, "verdict", "quarantined")["b2"] == ("hateful", False)
    camu("quarantine", "erase", sha256)
    assert not (home / "pictures" / sha256).exists()


def test_only_scan_and_publish_apply_thresholds(camu, home, tmp_path, monkeypatch):
    seed_scan(home, [Upload(0.9, "a", "a2")], source=OTHER_SOURCE)
    monkeypatch.setenv("CAMU_THRESHOLDS__HATEFUL", "0.95")
    publish_snapshot(load_settings())  # as every other command does
    assert len(read_events(home)) == 4
    apply_source_settings(load_settings(), "scan", OTHER_SOURCE)
    publish_snapshot(load_settings())
    assert query_column(home, "SELECT key FROM verdicts WHERE verdict = 'review'") == ["a2"]
    camu("publish")
    assert [(event["key"], event["cause"]) for event in read_events(home)[4:]] == [
        ("a2", "threshold"),
        ("a", "threshold"),
    ]
    assert query_column(home, "SELECT command, source FROM threshold_changes") == {
        "scan": OTHER_SOURCE,
        "publish": None,
    }


def test_team_lead_queries(camu, home, tmp_path):
    import_rows(camu, tmp_path, [build_row("b", 1, moderator="m1", rule_id="R1", target_groups="jews;roma")])
    import_rows(camu, tmp_path, [build_row("b", 1, moderator="m2", rule_id="R1", target_groups="jews;roma")])
    set_label(camu, "a", "benign", "--kind", "appeal")
    camu("publish")

    def run_query(name, *columns, options=()):
        return [
            tuple(row[column] for column in columns) for row in json.loads(camu("sql", name, "--json", *options).out)
        ]

    assert run_query("rate_by_day", "memes", "hateful", "final_hateful") == [(2, 1, 1)]
    assert run_query("flags_by_rule", "rule_id", "target_group", "confirmed") == [("R1", "jews", 2), ("R1", "roma", 2)]
    assert run_query("trending", "sha256", "growth", "verdict") == [(hash_name("b"), 2, "hateful")]
    [(upload_count, hours)] = run_query("time_to_decision", "uploads", "max_hours")
    assert (upload_count, 0 < hours < 0.1) == (3, True)
    assert run_query("appeal_outcomes", "was_automated", "appeals", "reversals") == [(True, 1, 1)]
    assert run_query("moderator_agreement", "moderator", "other_moderator", "memes", "agreement") == [
        ("m1", "m2", 1, 1)
    ]
    columns = ("flagged", "actioned_automatically", "actioned_by_moderators", "restored", "appealed", "reversed")
    assert run_query("transparency", *columns) == [(3, 1, 2, 1, 1, 1)]
    assert run_query("transparency", *columns, options=("--set", "to=2026-01-01")) == [(0,) * 6]
