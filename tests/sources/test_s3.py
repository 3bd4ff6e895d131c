"""The S3 source: pagination, credentials, retries and archived objects."""

import gzip
import json
import zlib
from compression import zstd
from contextlib import contextmanager
from types import SimpleNamespace

import brotli
import pytest

from camu_lib.config.sections import S3Settings
from camu_lib.config.settings import load_settings
from camu_lib.sources.factory import open_source
from camu_lib.sources.s3 import S3Client, S3Source, split_uri
from camu_lib.types import CamuError, RejectedError
from fixtures.moto_server import start_moto_server
from fixtures.paths import BENIGN_MEME
from fixtures.snapshot_queries import query_column
from tests.support.faulty_s3_server import BODY, FaultyS3Server
from tests.support.helpers import serve_in_thread


def fetch_with_faults(faults):
    with serve_in_thread(FaultyS3Server(*faults)) as server:
        return S3Client(S3Settings(endpoint_url=server.url, timeout_seconds=0.5)).fetch_object("s3://bucket/key")


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda seconds: None))


@pytest.mark.parametrize(
    "faults",
    [["throttle"] * 4, ["no_response"], ["no_length"], ["stall"], ["truncate", "throttle", "truncate"]],
    ids="-".join,
)
def test_transient_fault_is_retried(faults, no_backoff):
    assert fetch_with_faults(faults) == (BODY, "1")


@pytest.mark.parametrize(
    ("fault", "reason"), [("throttle", "fetch_failed"), ("truncate", "fetch_failed"), ("archived", "archived")]
)
def test_persistent_fault_is_a_retryable_rejection(fault, reason, no_backoff):
    with pytest.raises(RejectedError) as raised:
        fetch_with_faults([fault] * 20)
    assert (raised.value.rejection.reason, raised.value.rejection.will_retry) == (reason, True)


def test_archived_objects_use_no_failure_budget_and_are_classified_once_restored(prefect_server, camu, bucket, home):
    for index in range(8):
        bucket.put_object(Key=str(index), Body=BENIGN_MEME.read_bytes(), StorageClass="GLACIER")
    camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    assert query_column(home, "SELECT reason FROM rejections") == ["archived"] * 8
    bucket.Object("3").restore_object(RestoreRequest={"Days": 1})
    camu("scan", f"s3://{bucket.name}", "--depth", "screen")
    assert query_column(home, "SELECT key FROM verdicts") == ["3"]


def test_listing_is_paginated_and_skips_directory_markers(bucket):
    keys = [f"memes/{index}" for index in range(7)]
    for key in [*keys, "memes/", "other/1"]:
        bucket.put_object(Key=key, Body=b"")
    source = open_source(f"s3://{bucket.name}/memes/", load_settings())
    requests = []

    def limit_page_size(params, **_):
        params["MaxKeys"] = 3
        requests.append(params)

    source.client.meta.events.register("before-parameter-build.s3.ListObjectsV2", limit_page_size)
    assert sorted(listed.key for listed in source.list_objects()) == keys
    assert len(requests) == 3


@pytest.mark.slow
def test_invalid_credentials_give_one_line_error(camu, monkeypatch):
    with start_moto_server(INITIAL_NO_AUTH_ACTION_COUNT="0") as endpoint:  # enables moto's authentication
        monkeypatch.setenv("CAMU_S3__ENDPOINT_URL", endpoint)
        [line] = camu("scan", "s3://memes", status=1).err.splitlines()
    assert "rejected the credentials" in line


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", zstd.compress),
        ("gzip", bytes),
    ],
)
def test_content_encoding_is_undone(bucket, encoding, encode):
    content = BENIGN_MEME.read_bytes()
    bucket.put_object(Key="meme", Body=encode(content), ContentEncoding=encoding)
    assert S3Client(load_settings().s3).fetch_object(f"s3://{bucket.name}/meme").content == content


def test_encoded_content_has_the_size_limit(bucket):
    bucket.put_object(Key="bomb", Body=gzip.compress(b"GIF89a" + bytes(2**27), 1), ContentEncoding="gzip")
    with pytest.raises(RejectedError, match="object size exceeds the limit"):
        S3Client(load_settings().s3).fetch_object(f"s3://{bucket.name}/bomb")


@contextmanager
def open_faulty_client(*faults, **settings):
    with serve_in_thread(FaultyS3Server(*faults)) as server:
        yield S3Client(S3Settings(endpoint_url=server.url, **settings)), server


@pytest.mark.parametrize(("listing_fault", "reason"), [("denied", "not_found"), ("throttle", "fetch_failed")])
def test_denial_means_a_missing_key_only_without_the_right_to_list(listing_fault, reason, no_backoff):
    with open_faulty_client(None, "denied", *[listing_fault] * 5) as (client, _):
        client.fetch_object("s3://bucket/present")
        with pytest.raises(RejectedError) as raised:
            client.fetch_object("s3://bucket/deleted")
    assert raised.value.rejection.reason == reason


def test_expired_token_is_named_although_a_head_response_has_no_body():
    with (
        open_faulty_client(*["expired"] * 9) as (client, _),
        pytest.raises(CamuError, match="credentials have expired"),
    ):
        client.fetch_metadata("s3://bucket/key")


def test_failed_renewal_of_credentials_is_named(tmp_path, monkeypatch):
    marker, config_path = tmp_path / "used", tmp_path / "config"
    credentials = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": "2020-01-01T00:00:00Z"}
    (tmp_path / "provider.sh").write_text(f"mkdir {marker} && echo '{json.dumps(credentials)}'")
    config_path.write_text(f"[default]\ncredential_process = sh {tmp_path / 'provider.sh'}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config_path))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with open_faulty_client() as (client, _), pytest.raises(CamuError, match="could not be renewed"):
        client.fetch_object("s3://bucket/key")


def test_requests_accept_charges_if_configured_and_send_no_crc32():
    with open_faulty_client(requester_pays=True) as (client, server):
        client.fetch_metadata("s3://bucket/key")
        client.fetch_object("s3://bucket/key")
        client.put_object("s3://bucket/key", b"content")
    assert [request["x-amz-request-payer"] for request in server.requests] == ["requester"] * 3
    assert "crc32" not in str(server.requests[-1]).lower()


def test_access_point_is_addressed_by_its_own_host():
    arn = "arn:aws:s3:eu-west-1:123456789012:accesspoint/memes"
    bucket, key = split_uri(f"s3://{arn}/a/b.jpg")
    source = S3Source(f"s3://{arn}/a/", S3Settings(), is_listed=False)
    url = source.client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key})  # it sends no request
    assert url.startswith("https://memes-123456789012.s3-accesspoint.eu-west-1.amazonaws.com/a/b.jpg?")
