"""The contract suite for all sources, followed by the tests of directories and URI lists."""

import json
import os
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import pandas as pd
import pytest

from camu_lib.config.settings import load_settings
from camu_lib.sources import base
from camu_lib.sources.factory import open_source
from camu_lib.types import CamuError, RejectedError, get_utc_now

SPECIAL_CHARACTER_KEYS = ["a.jpg", "deep/er/b", "it's 100%25 + #1?.png", "梗 图.jpg"]


class Storage(NamedTuple):
    name: str
    put_object: Callable[[str, bytes], None]
    delete_object: Callable[[str], None]

    def open_source(self):
        return open_source(self.name, load_settings())


@pytest.fixture(params=["directory", "s3", "list of paths", "list of s3 uris"])
def storage(request, uploads):
    bucket = request.getfixturevalue("bucket") if "s3" in request.param else None
    list_path = uploads / ("list.parquet" if bucket else "list.csv")
    entries = {}

    def put_object(key, content):
        if bucket:
            bucket.put_object(Key=key, Body=content)
        else:
            (uploads / key).parent.mkdir(parents=True, exist_ok=True)
            (uploads / key).write_bytes(content)
        if "list" in request.param:
            entries[key] = f"s3://{bucket.name}/{key}" if bucket else key
            table = pd.DataFrame({"uri": entries.values()})
            (table.to_parquet if bucket else table.to_csv)(list_path, index=False)

    def delete_object(key):
        if bucket:
            bucket.Object(key).delete()
        else:
            (uploads / key).unlink()

    root = f"s3://{bucket.name}" if bucket else uploads
    return Storage(str(list_path if "list" in request.param else root), put_object, delete_object)


def test_lists_and_fetches_any_key(storage):
    for key in SPECIAL_CHARACTER_KEYS:
        storage.put_object(key, key.encode())
    source = storage.open_source()
    objects = list(source.list_objects())
    assert sorted(listed.key for listed in objects) == sorted(SPECIAL_CHARACTER_KEYS)
    for listed in objects:
        assert source.fetch_object(listed.uri) == (listed.key.encode(), listed.version)
        assert abs(listed.uploaded_at - get_utc_now()) < timedelta(minutes=5)


def test_version_changes_only_when_overwritten(storage):
    storage.put_object("a", b"first")
    [before] = storage.open_source().list_objects()
    assert list(storage.open_source().list_objects()) == [before]
    storage.put_object("a", b"second")
    [after] = storage.open_source().list_objects()
    assert after.uri == before.uri
    assert after.version != before.version


def test_object_deleted_after_listing_is_rejected(storage):
    storage.put_object("a", b"x")
    source = storage.open_source()
    [listed] = source.list_objects()
    storage.delete_object("a")
    with pytest.raises(RejectedError) as raised:
        source.fetch_object(listed.uri)
    assert raised.value.rejection.reason == "not_found"


def test_oversized_object_is_rejected(storage, monkeypatch):
    monkeypatch.setattr(base, "MAX_OBJECT_BYTES", 10)
    storage.put_object("a", b"GIF89a12345")
    source = storage.open_source()
    with pytest.raises(RejectedError, match="exceeds the limit: 11 bytes, maximum 10"):
        source.fetch_object(uri := next(source.list_objects()).uri)
    storage.put_object("a", b"PK an archive")
    with pytest.raises(RejectedError, match="not in a supported"):
        source.fetch_object(uri)


def test_directory_lists_special_files_and_excludes_home(uploads):
    settings = load_settings(uploads / "home")
    (uploads / "home").mkdir()
    (uploads / "home" / "camu.toml").touch()
    (uploads / os.fsdecode(b"caf\xe9.jpg")).write_bytes(b"latin-1")
    (uploads / "two\nlines").touch()
    os.mkfifo(uploads / "pipe")
    source = open_source(str(uploads), settings)
    uris = {listed.key: listed.uri for listed in source.list_objects()}
    assert set(uris) == {"caf\\xe9.jpg", "two\nlines", "pipe"}
    assert source.fetch_object(uris["caf\\xe9.jpg"]).content == b"latin-1"
    with pytest.raises(RejectedError, match="not a regular file"):
        source.fetch_object(uris["pipe"])


def test_extra_list_columns_become_metadata(uploads, settings):
    (uploads / "list.csv").write_text(
        "\ufeffURI;post;user;Uploaded At;version\r\nnowhere.jpg;007;O'Neil;2026-05-01T12:00+02:00;v1\r\n;;;;\r\n"
    )
    [listed] = open_source(str(uploads / "list.csv"), settings).list_objects()
    assert json.loads(listed.metadata) == {"post": "007", "user": "O'Neil"}
    assert (listed.version, listed.uploaded_at) == ("v1", datetime(2026, 5, 1, 10))


def test_list_rejects_http_uri(uploads, settings, s3_endpoint):
    (uploads / "list.csv").write_text(f"uri\n{s3_endpoint}/\n")
    source = open_source(str(uploads / "list.csv"), settings)
    with pytest.raises(RejectedError, match="only s3://"):
        source.fetch_object(next(source.list_objects()).uri)


def test_list_requires_uri_column(uploads, settings):
    (uploads / "list.csv").write_text("image,post\na.jpg,1\n")
    with pytest.raises(CamuError, match="needs a column named uri, and has image, post"):
        open_source(str(uploads / "list.csv"), settings)


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("no-such-directory", "cannot scan the directory no-such-directory: No such file"),
        ("no-such-list.csv", "No such file"),
        ("s3://no-such-bucket/memes", "bucket does not exist"),
        ("s3://", "names no bucket"),
    ],
)
def test_missing_source_gives_one_line_error(camu, bucket, source, expected_message):
    [line] = camu("scan", source, status=1).err.splitlines()
    assert expected_message in line
