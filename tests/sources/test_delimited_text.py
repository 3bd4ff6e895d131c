import csv
import gzip
import io
import json
from random import Random

import pytest

from camu_lib.sources.factory import open_source
from camu_lib.sources.tables import read_rows
from camu_lib.types import CamuError


def read_texts(path, content):
    path.write_bytes(content.encode())
    return [row["text"] for _, row in read_rows(path, ["uri"])]


@pytest.mark.parametrize(
    "texts",
    [
        ['"so it begins', "plain", 'he is 6 foot 2"', "plain"],
        ['"Nice" he said', "plain"],
        ['"never closed', "plain", 'a "quoted" word'],
        ['"', '"'],
    ],
)
def test_unquoted_tsv_keeps_every_row(texts, tmp_path):
    lines = ["uri\ttext", *(f"{index}.png\t{text}" for index, text in enumerate(texts))]
    assert read_texts(tmp_path / "list.tsv", "\n".join(lines)) == texts


@pytest.mark.parametrize(("suffix", "dialect"), [("tsv", "excel-tab"), ("csv", "excel")])
def test_spreadsheet_quoting_round_trips(suffix, dialect, tmp_path):
    rng = Random(0)
    texts = ["".join(rng.choices(["a", " ", '"', "\n", "\r\n", ",", ";"], k=rng.randrange(8))) for _ in range(500)]
    csv.writer(file := io.StringIO(), dialect).writerows([("uri", "text"), *(("a.png", text) for text in texts)])
    assert read_texts(tmp_path / f"list.{suffix}", file.getvalue()) == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.tsv", 'uri\ttext\na.png\t"one\nb.png\ttwo\nthree"\n'),
        ("list.csv", 'uri,text\na.png,"so it begins\nb.png,plain\nc.png,6 foot 2"\n'),
        ("list.csv", 'uri,text\na.png,"never closed\n'),
    ],
)
def test_ambiguous_quote_names_its_line(name, content, tmp_path):
    with pytest.raises(CamuError, match="line 2: a quotation mark opens a cell"):
        read_texts(tmp_path / name, content)


def test_compressed_list_on_s3_skips_blank_uris_and_names_no_local_file(bucket, settings):
    content = 'uri,version,user\n,,u1\na.png,"""abc""",u2\nfile:///etc/hostname,1,u3\n'
    bucket.put_object(Key="lists/posts.csv.gz", Body=gzip.compress(content.encode()))
    first, second = open_source(f"s3://{bucket.name}/lists/posts.csv.gz", settings).list_objects()
    assert (first.uri, first.version, json.loads(first.metadata)) == (
        f"s3://{bucket.name}/lists/a.png",
        "abc",
        {"user": "u2"},
    )
    assert second.uri.startswith("s3://")


def test_inventory_data_file_points_to_its_manifest(camu, tmp_path):
    (path := tmp_path / "inventory.csv.gz").write_bytes(gzip.compress(b'"bucket","a.png"\n"bucket","b.png"\n'))
    assert "scan its manifest.json" in camu("scan", path, status=1).err
