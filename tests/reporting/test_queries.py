"""The views, the shipped queries, `camu sql` and `camu explain`, on seeded scores."""

import csv
import io
import json
import shutil
from datetime import datetime

import pytest

from camu_cli.main import main
from camu_lib.reporting.queries import read_shipped_queries
from camu_lib.store.database import open_transaction
from docs import make_dictionary
from fixtures.snapshot_queries import query_column
from tests.support.seeding import SEEDED_SOURCE, STARTER_VERSION, Upload, hash_name, seed_scan

MONDAY, TUESDAY = datetime(2026, 3, 2, 9), datetime(2026, 3, 3, 23, 59)
FORMULA = '=cmd("a");=1+1'


@pytest.fixture(scope="module")
def template_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("template")
    duplicates = [
        Upload(0.95, "viral", f"viral-{index}", uploaded_at=MONDAY, user=user) for index, user in enumerate("aab")
    ]
    for uploads in (
        duplicates,
        [Upload(0.001, "benign", "benign", uploaded_at=MONDAY), Upload(None, key="corrupt")],
        [Upload(0.5, "uncertain", "uncertain", FORMULA, TUESDAY), Upload(0.72, "single", "single", "x", TUESDAY, "a")],
        [
            Upload(0.99, "false-positive", "false-positive", uploaded_at=TUESDAY),
            Upload(0.01, "false-negative", "false-negative", "", TUESDAY),
        ],
    ):
        seed_scan(home, uploads)
    seed_scan(home, [Upload(0.2, "other-source", "single", uploaded_at=TUESDAY)], source="s3://other")
    labels_path = tmp_path_factory.mktemp("labels") / "labels.csv"
    labels_path.write_text(
        "sha256,label,decided_by\n"
        f"{hash_name('false-positive')},0,moderator-1\n{hash_name('false-negative')},1,moderator-1\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMU_HOME", str(home))
        assert main(["publish"]) == main(["labels", "import", str(labels_path)]) == 0
    return home


@pytest.fixture(autouse=True)
def seeded_home(template_home, home):
    shutil.copytree(template_home, home, symlinks=True)


@pytest.fixture
def run_query(camu):
    """A function that runs a shipped query, and returns the values of `columns` in each row."""

    def run_query(name, *columns, **variables):
        options = [argument for variable in variables.items() for argument in ("--set", "=".join(variable))]
        rows = json.loads(camu("sql", name, "--json", *options).out)
        return [tuple(row[column] for column in columns) for row in rows]

    return run_query


def read_stage_outputs(camu, key):
    return json.loads(camu("explain", key, "--json").out)["stage_outputs"]


def test_rates_count_distinct_memes_by_the_models_verdict(run_query):
    assert run_query("rate_by_day", "day", "source", "memes", "hateful_rate") == [
        ("2026-03-03", "s3://other", 1, 0),
        ("2026-03-03", SEEDED_SOURCE, 4, 0.5),
        ("2026-03-02", SEEDED_SOURCE, 2, 0.5),
    ]
    assert len(run_query("rate_by_day", days="1")) == 2


def test_most_copied_and_repeat_offenders(run_query):
    assert run_query("most_copied", "sha256", "copies", top="1") == [(hash_name("viral"), 3)]
    assert len(run_query("most_copied")) == 3
    assert run_query("repeat_offenders", "offender", "hateful_uploads", "memes") == [("a", 3, 2)]
    assert run_query("repeat_offenders", field="'; DROP TABLE verdicts") == []


def test_flags_by_threshold(run_query):
    flags = dict(run_query("flags_by_threshold", "threshold", "flags_a_night"))
    assert [flags[threshold] for threshold in (0.05, 0.2, 0.25, 0.5, 0.7, 0.95)] == [2.5, 2.5, 2, 2, 1.5, 1]


def test_overruled_lists_contradicting_labels(run_query):
    assert sorted(run_query("overruled", "model_verdict", "label", "uri")) == [
        ("benign", "hateful", f"{SEEDED_SOURCE}/false-negative"),
        ("hateful", "benign", f"{SEEDED_SOURCE}/false-positive"),
    ]


def test_model_changes_compares_two_models(run_query, camu, home):
    seed_scan(
        home,
        [Upload(0.9, "uncertain", "uncertain"), Upload(0.002, "benign", "benign"), Upload(0.3, "single", "single")],
        "newer",
    )
    camu("publish")
    changes = run_query("model_changes", "new_model", "old_verdict", "new_verdict", "memes", "most_changed")
    assert changes == [
        ("newer", "hateful", "review", 1, hash_name("single")),
        ("newer", "review", "hateful", 1, hash_name("uncertain")),
    ]
    assert run_query("model_changes", "new_model", old="newer", new=STARTER_VERSION) == [(STARTER_VERSION,)] * 2


def test_queue_partitions_cover_each_unlabelled_meme_once(camu, home):
    queue = query_column(home, "SELECT sha256 FROM review_queue WHERE label IS NULL")
    [rejected] = query_column(home, "SELECT sha256 FROM review_queue WHERE reason = 'rejected'")
    assert queue == [*map(hash_name, ("viral", "single", "uncertain", "other-source")), rejected]
    seed_scan(home, [Upload(0.5, "uncertain") for _ in range(2)])
    camu("publish")
    assert query_column(home, "SELECT sha256 FROM review_queue")[1] == hash_name("uncertain")

    def export_hashes(*options):
        return [row["sha256"] for row in csv.DictReader(io.StringIO(camu("labels", "export", *options).out))]

    partitions = [export_hashes("--part", f"{number}/3") for number in (1, 2, 3)]
    assert sorted(sha256 for partition in partitions for sha256 in partition) == sorted(queue)
    assert max(map(len, partitions)) < 4
    assert export_hashes("--limit", 1) == [hash_name("viral")]


def test_a_formula_is_escaped_on_export_and_restored_on_import(camu, tmp_path, home, bucket):
    camu("labels", "export", file := tmp_path / "queue.csv", "--limit", 3)
    *_, row = csv.DictReader(io.StringIO(content := file.read_text(encoding="utf-8-sig")))
    assert (row["text"], row["label"]) == (f"'{FORMULA}", "")
    assert "File exists" in camu("labels", "export", file, status=1).err
    file.write_text(content.removesuffix('""\n') + "hateful\n")
    camu("labels", "import", file)
    assert query_column(home, "SELECT text, label FROM labels WHERE sha256 = ?", hash_name("uncertain")) == {
        FORMULA: "hateful"
    }


def test_sql_prints_csv_and_json_and_lists_its_queries(camu):
    sql = "SELECT -1 AS n, '-1' AS \"=t\", 'nan'::DOUBLE AS x, [1.5::DOUBLE] AS l FROM range(2)"
    assert camu("sql", sql, "--csv").out.splitlines()[:2] == ["n,'=t,x,l", '-1,"\'-1",nan,"[1.5]"']
    assert json.loads(camu("sql", sql, "--json").out) == [{"n": -1, "=t": "-1", "x": None, "l": [1.5]}] * 2
    assert json.loads(camu("sql", "SELECT metadata FROM rejections", "--json").out) == [{"metadata": {"user": ""}}]
    assert all(name in camu("sql").out for name in read_shipped_queries())
    assert "no variable 'tpo'; it has top" in camu("sql", "most_copied", "--set", "tpo=1", status=1).err


def test_explain_shows_label_score_and_history(camu):
    output = camu("explain", f"{SEEDED_SOURCE}/false-positive").out
    assert "The verdict is benign.\nmoderator-1 labelled this meme benign" in output
    assert "scored it 0.990 at screen depth, and its verdict is hateful: the review threshold is 0.094" in output
    explanation = json.loads(camu("explain", hash_name("false-positive"), "--json").out)
    assert [(change["verdict"], change["cause"]) for change in explanation["history"]] == [
        ("hateful", "scan"),
        ("benign", "label"),
    ]
    assert "rejected as damaged: truncated" in camu("explain", "corrupt").out
    assert "more than one object has the key single" in camu("explain", "single", status=1).err
    assert "no scanned object has the URI, key or SHA-256 nowhere" in camu("explain", "nowhere", status=1).err


def test_explain_shows_stage_outputs(camu, home):
    outputs = [{"stage": "tag", "value": '["cup"]'}, {"stage": "brightness", "value": "0.39"}]
    with open_transaction(home) as db:
        db.execute("UPDATE scores SET stage_outputs = ? WHERE sha256 = ?", [outputs, hash_name("benign")])
    camu("publish")
    assert 'Stage outputs\nstage       value\nbrightness  0.39\ntag         ["cup"]\n' in camu("explain", "benign").out
    assert read_stage_outputs(camu, "benign") == [
        {"stage": "brightness", "value": 0.39},
        {"stage": "tag", "value": ["cup"]},
    ]
    for key in ("uncertain", "corrupt"):
        assert "Stage outputs" not in camu("explain", key).out
        assert read_stage_outputs(camu, key) == []


def test_the_dictionary_is_up_to_date():
    assert make_dictionary.PAGE.read_text(encoding="utf-8") == make_dictionary.build_dictionary()
