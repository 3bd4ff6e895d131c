import hashlib
import json
import shutil

import pandas as pd
import pytest

from camu_lib.store.database import DATABASE_FILE_NAME
from camu_lib.store.images import find_stored_image
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, query_rows

ROWS = {"text": ['say "no", twice;\nok', "it's 100% fine"], "label": ["hateful", "benign"]}
EXPECTED_LABELS = dict(zip(*ROWS.values(), strict=True))


@pytest.fixture
def import_file(camu, uploads):
    def write_and_import(content, *options, name="labels.csv", status=0):
        (uploads / name).write_text(content, newline="")
        return camu("labels", "import", uploads / name, *options, status=status)

    return write_and_import


@pytest.mark.parametrize(
    ("name", "write_table"),
    [
        ("a.csv", lambda table, path: table.to_csv(path, index=False)),
        ("a.CSV", lambda table, path: table.to_csv(path, sep=";", encoding="utf-8-sig", lineterminator="\r\n")),
        ("a.tsv", lambda table, path: table.rename(columns=str.upper).to_csv(path, sep="\t")),
        ("a.jsonl", lambda table, path: table.assign(label=[1, 0]).to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda table, path: table.assign(label=[True, False]).to_parquet(path)),
    ],
)
@pytest.mark.slow
def test_every_format_imports_idempotently(camu, home, uploads, name, write_table):
    write_table(pd.DataFrame(ROWS), uploads / name)
    assert "2 labels added" in camu("labels", "import", uploads / name).out
    assert query_column(home, "SELECT text, label FROM labels") == EXPECTED_LABELS
    original_rows = query_rows(home, "FROM labels ORDER BY text")
    assert "0 labels added, 2 already known" in camu("labels", "import", uploads / name).out
    assert query_rows(home, "FROM labels ORDER BY text") == original_rows


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("text,label\nfine,0\nrude,offensive\n", "line 3: unknown label 'offensive'"),
        ("text,label\na,hate\nb,offensive\nc,non-offensive\n", "unknown label 'offensive'"),
        ("text,label\nfine,-1\n", "unknown label '-1'"),
        ("text,label,split\nfine,0,holdout\n", "unknown split 'holdout'"),
        ("text,label,decided_at\nfine,0,01/02/2026\n", "use the form 2026-01-31"),
        ("text,label,decided_at\nfine,0,2999-01-01\n", "in the future"),
        ("text,verdict\nfine,0\n", "its columns are text, verdict"),
        ("words,label\nfine,0\n", "no image, sha256 or text"),
        ("text,label\nyes, no,1\n", "more values than the columns text, label"),
        ('text,label\n"never closed,1\nnext,0\n', "line 2: a quotation mark opens a cell, and none closes it"),
        ("text,label,Label\nfine,0,1\n", "two columns named 'label'"),
        ("sha256,label\nabc,1\n", "not a SHA-256"),
        ("", "it is empty"),
    ],
)
def test_invalid_file_reports_cause_and_stores_nothing(import_file, home, content, expected_message):
    assert expected_message in import_file(content, status=1).err
    assert not (home / "private" / DATABASE_FILE_NAME).exists()


def test_flags_map_label_values_and_blank_labels_are_skipped(import_file, home):
    output = import_file("text,label\na,Offensive\nb,very bad\nc,\n", "--benign", "offensive", "--hateful", "Very Bad")
    assert query_column(home, "SELECT text, label FROM labels") == {"a": "benign", "b": "hateful"}
    assert "1 rows blank" in output.out


def test_latest_decision_and_first_split_apply(import_file, home):
    import_file("text,label,decided_by,decided_at,split\na,1,second,2026-02-01,test\n")
    import_file("text,label,decided_by,decided_at,split\na,0,first,2026-01-01,train\n")
    assert query_rows(home, "SELECT label, decided_by, split FROM labels") == [
        {"label": "hateful", "decided_by": "second", "split": "test"}
    ]


@pytest.mark.slow
def test_undated_decisions_follow_row_and_file_order(import_file, home):
    import_file("text,label\na,1\n")
    import_file("text,label\na,0\nb,1\nb,0\nb,1\n")
    import_file("text,label\na,1\n")  # the first file again
    assert query_column(home, "SELECT text, label FROM labels") == {"a": "benign", "b": "hateful"}


def test_images_are_stored_and_missing_ones_are_reported(import_file, home):
    output = import_file(f"image,label\n{BENIGN_MEME.name},0\nmissing.jpg,1\n", "--images", BENIGN_MEME.parent)
    assert "line 3: missing.jpg" in output.err
    sha256 = hashlib.sha256(BENIGN_MEME.read_bytes()).hexdigest()
    assert query_column(home, "SELECT sha256, label FROM labels") == {sha256: "benign"}
    assert find_stored_image(home, sha256).read_bytes() == BENIGN_MEME.read_bytes()


def test_unpaired_surrogate_and_nul_in_path_do_not_fail_import(import_file, home):
    output = import_file('{"text": "cut \\ud83d", "label": 1}\n{"img": "a\\u0000b", "label": 0}\n', name="a.jsonl")
    assert query_column(home, "SELECT text FROM labels") == ["cut ?"]
    assert "a\\x00b: there is no such file" in output.err
    assert "1 have no image" in output.out


def format_json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "image_directory", "content"),
    [
        (
            "train.jsonl",
            "img",
            format_json_lines(
                {"id": 1, "img": "img/a.png", "label": 1, "text": "one"},
                {"id": 2, "img": "img/b.png", "label": 0, "text": "two"},
            ),
        ),
        (
            "train.jsonl",
            "images",
            format_json_lines(
                {"id": "a", "image": "a.png", "labels": ["somewhat harmful", "individual"], "text": "one\n"},
                {"id": "b", "image": "b.png", "labels": ["not harmful"], "text": "two\n"},
            ),
        ),
        ("a.csv", "images", "image_name,sentence,label\na.png,one ,offensive\nb.png,two ,Non-offensiv\n"),
        ("en.csv", "en", "image,text,label,template\na.png,one,1,x\nb.png,two,0,x\n"),
    ],
    ids=["Hateful Memes", "HarMeme", "MultiOFF", "Multi3Hate"],
)
def test_public_data_set_layouts_import_unmodified(import_file, uploads, home, name, image_directory, content):
    (uploads / image_directory).mkdir()
    shutil.copy(HATEFUL_MEME, uploads / image_directory / "a.png")
    shutil.copy(BENIGN_MEME, uploads / image_directory / "b.png")
    import_file(content, name=name)
    assert query_column(home, "SELECT text, label FROM labels WHERE sha256 NOT NULL") == {
        "one": "hateful",
        "two": "benign",
    }


def test_column_flag_selects_column(import_file, home):
    content = "Words,Outcome,label,Moderator\na,hate,old,m1\n"
    assert "no column 'result'" in import_file(content, "--column", "label=result", status=1).err
    import_file(content, "--column", "label=outcome", "--column", "text=Words")
    assert query_rows(home, "SELECT text, label, decided_by FROM labels") == [
        {"text": "a", "label": "hateful", "decided_by": "m1"}
    ]


def test_blank_label_is_not_filled_from_another_column(import_file, home):
    import_file("text,label,class\na,,1\nb,0,1\n")
    assert query_column(home, "SELECT text, label FROM labels") == {"b": "benign"}


@pytest.mark.slow
def test_retraction_is_recorded_as_a_decision(import_file, camu, home):
    first_content = f"image,text,label\n{BENIGN_MEME},cup,1\n"
    import_file(first_content)
    camu("labels", "retract", BENIGN_MEME, "--by", "m2")
    import_file(first_content)
    assert query_rows(home, "FROM labels") == []
    assert "no label of its own" in camu("labels", "retract", BENIGN_MEME, status=1).err
    import_file(f"image,label\n{BENIGN_MEME},0\n")
    assert query_column(home, "SELECT text, label FROM labels") == {"cup": "benign"}
    import_file(f"image,label\n{BENIGN_MEME},Retracted\n")
    assert query_rows(home, "FROM labels") == []
    assert query_column(home, "SELECT label FROM label_history") == ["hateful", "retracted", "benign", "retracted"]
    assert query_column(home, "SELECT decided_by FROM label_history")[1] == "m2"
