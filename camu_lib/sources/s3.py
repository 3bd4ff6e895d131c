"""An object source for S3 and S3-compatible storage."""

import io
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    CredentialRetrievalError,
    NoCredentialsError,
    TokenRetrievalError,
    UnauthorizedSSOTokenError,
)
from urllib3 import HTTPResponse
from urllib3.exceptions import HTTPError

from camu_lib.config.sections import S3Settings
from camu_lib.sources.base import MAX_OBJECT_BYTES, Download, Source, enforce_size_limit
from camu_lib.types import CamuError, RejectedError, StoredObject, convert_to_utc, summarize_error
from camu_lib.utils.file_signatures import HEADER_SIZE

ACCESS_POINT_PATTERN = re.compile(r"s3://(arn:aws[\w-]*:s3:[\w-]*:\d{12}:accesspoint[/:][\w.-]+)(?:/(.*))?", re.DOTALL)
CREDENTIALS_ERROR_CODES = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"}
EXPIRY_ERROR_CODES = {"ExpiredToken", "TokenRefreshRequired"}
REASONS_BY_ERROR_CODE = dict.fromkeys(("NoSuchKey", "NoSuchBucket", "404"), "not_found") | {
    "InvalidObjectState": "archived"
}
MAX_CONNECTIONS = 16
MAX_REQUEST_ATTEMPTS = 5  # with boto3's backoff
MAX_BODY_ATTEMPTS = 3  # boto3 does not retry once the response body has started
CHUNK_BYTES = 2**16
MIN_BYTES_PER_SECOND = 2**16


def split_uri(uri: str) -> tuple[str, str]:
    """Return the bucket, which may be an access point's ARN, and the key. As in the AWS tools, a key is not encoded."""
    if match := ACCESS_POINT_PATTERN.fullmatch(uri):
        return match[1], match[2] or ""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


def normalize_version(etag: str) -> str:
    """Ignore the quotation marks, and the weak-ETag prefix that a proxy can add."""
    return etag.removeprefix("W/").strip('"') if etag.endswith('"') else etag


class S3Client:
    """Reads and writes single objects by URI."""

    def __init__(self, settings: S3Settings) -> None:
        # The import takes 0.2 s, which a directory scan does not need to spend.
        import boto3
        from botocore.config import Config

        self.settings, self.timeout_seconds = settings, settings.timeout_seconds
        self._readable_buckets: set[str] = set()
        self._listing_rights: dict[str, bool] = {}  # by bucket
        self._options = {"RequestPayer": "requester"} if settings.requester_pays else {}
        config = Config(
            retries={"mode": "standard", "total_max_attempts": MAX_REQUEST_ATTEMPTS},
            connect_timeout=self.timeout_seconds / 2,
            read_timeout=self.timeout_seconds,
            max_pool_connections=MAX_CONNECTIONS,
            request_checksum_calculation="when_required",  # Google Cloud Storage refuses the default CRC32
        )
        try:
            self.client = boto3.Session().client("s3", endpoint_url=settings.endpoint_url, config=config)
        except (BotoCoreError, ValueError) as error:
            raise CamuError(f"cannot create the S3 client: {summarize_error(error)}") from error

    def find_object(self, uri: str) -> StoredObject | None:
        """Return None if it does not exist, and raise RejectedError if that is unknown."""
        bucket, key = split_uri(uri)
        try:
            with _translate_errors():
                return _build_stored_object(
                    bucket, key, self.client.head_object(Bucket=bucket, Key=key, **self._options)
                )
        except RejectedError as error:
            if error.rejection.reason == "not_found":
                return None
        try:  # the response to a HEAD request has no body, so only a GET names the cause, such as an expired token
            response = self._get_object(bucket, key)
        except RejectedError as error:
            if error.rejection.reason == "not_found":
                return None
            raise
        response["Body"].close()
        return _build_stored_object(bucket, key, response)

    def fetch_metadata(self, uri: str) -> StoredObject:
        with suppress(RejectedError):
            if stored := self.find_object(uri):
                return stored
        return StoredObject(uri, split_uri(uri)[1], "", None)  # the fetch reports the cause

    def download_file(self, uri: str, path: Path) -> None:
        try:
            with _translate_errors(), self._get_object(*split_uri(uri))["Body"] as body, path.open("wb") as file:
                shutil.copyfileobj(body, file)
        except (RejectedError, HTTPError) as error:
            raise CamuError(f"cannot read {uri}: {summarize_error(error)}") from error

    def fetch_object(self, uri: str) -> Download:
        bucket, key = split_uri(uri)
        for _ in range(MAX_BODY_ATTEMPTS):
            response = self._get_object(bucket, key)
            try:
                return Download(self._read_body(response), _parse_version(response))
            except (BotoCoreError, HTTPError, TimeoutError) as error:
                last_error = summarize_error(error)
        raise RejectedError("fetch_failed", f"the download was interrupted: {last_error}", will_retry=True)

    def put_object(self, uri: str, content: bytes) -> None:
        bucket, key = split_uri(uri)
        with _translate_errors():
            self.client.put_object(Bucket=bucket, Key=key, Body=content, **self._options)

    def _get_object(self, bucket: str, key: str) -> Mapping[str, Any]:
        try:
            with _translate_errors():
                response: Mapping[str, Any] = self.client.get_object(Bucket=bucket, Key=key, **self._options)
        except RejectedError as error:
            if str(error).endswith("(AccessDenied)") and self._hides_missing_keys(bucket, str(error)):
                detail = "there is no such key, or access to it is denied; only s3:ListBucket tells which"
                raise RejectedError("not_found", detail, will_retry=True) from error
            raise
        self._readable_buckets.add(bucket)
        return response

    def _hides_missing_keys(self, bucket: str, denial: str) -> bool:
        """Without the right to list, S3 answers 403 for a missing key. Only within an account does it say why."""
        if "s3:ListBucket" in denial:
            return True
        if bucket in self._readable_buckets and bucket not in self._listing_rights:
            try:
                self.client.list_objects_v2(Bucket=bucket, MaxKeys=1, **self._options)
                self._listing_rights[bucket] = True
            except (BotoCoreError, ClientError) as error:
                self._listing_rights[bucket] = "AccessDenied" not in str(error)
        return not self._listing_rights.get(bucket, True)

    def _read_body(self, response: Mapping[str, Any]) -> bytes:
        """A chunked response has no Content-Length."""
        body, encoding, start = response["Body"], response.get("ContentEncoding", ""), time.monotonic()
        content = bytearray()
        with body:
            enforce_size_limit(
                response.get("ContentLength", 0), lambda count: _decode_content(body.read(count), encoding)
            )
            while chunk := body.read(CHUNK_BYTES):
                content += chunk
                enforce_size_limit(len(content), io.BytesIO(content[:HEADER_SIZE]).read)
                if time.monotonic() - start > self.timeout_seconds + len(content) / MIN_BYTES_PER_SECOND:
                    raise TimeoutError(f"the transfer rate was below {MIN_BYTES_PER_SECOND:,} bytes per second")
        return _decode_content(bytes(content), encoding)


class S3Source(S3Client, Source):
    is_complete = True

    def __init__(self, uri: str, settings: S3Settings, *, is_listed: bool = True) -> None:
        """A source that receives notifications is not listed, and so needs no right to list."""
        super().__init__(settings)
        self.name = uri
        self.bucket, self.prefix = split_uri(uri)
        if not (re.fullmatch(r"[\w.-]+", self.bucket) or ACCESS_POINT_PATTERN.fullmatch(uri)):
            raise CamuError("the source names no bucket; write s3://bucket/prefix, without credentials")
        self._listing_options = {"Bucket": self.bucket, "Prefix": self.prefix, **self._options}
        if is_listed:
            with self._translate_listing_errors():
                self.client.list_objects_v2(**self._listing_options, MaxKeys=1)

    def list_objects(self) -> Iterator[StoredObject]:
        with self._translate_listing_errors():
            for page in self.client.get_paginator("list_objects_v2").paginate(**self._listing_options):
                for entry in page.get("Contents", []):
                    if entry["Size"] or not entry["Key"].endswith("/"):  # S3 consoles create empty directory markers
                        yield _build_stored_object(self.bucket, entry["Key"], entry)

    @contextmanager
    def _translate_listing_errors(self) -> Iterator[None]:
        try:
            with _translate_errors():
                yield
        except RejectedError as error:
            raise CamuError(f"cannot list {self.name}: {error}") from error


def _decode_content(content: bytes, encoding: str) -> bytes:
    """Undo a Content-Encoding, as a browser does. Content that is not in that encoding is returned unchanged."""
    if not encoding:
        return content
    try:
        response = HTTPResponse(io.BytesIO(content), {"content-encoding": encoding}, preload_content=False)
        content = response.read(MAX_OBJECT_BYTES + 1)
    except HTTPError:
        return content
    enforce_size_limit(len(content), lambda size: content[:size])
    return content


def _build_stored_object(bucket: str, key: str, entry: Mapping[str, Any]) -> StoredObject:
    uploaded_at = convert_to_utc(entry["LastModified"]) if "LastModified" in entry else None
    size = entry.get("Size", entry.get("ContentLength"))
    return StoredObject(f"s3://{bucket}/{key}", key, _parse_version(entry), uploaded_at, size=size)


def _parse_version(entry: Mapping[str, Any]) -> str:
    return normalize_version(entry.get("ETag", ""))


@contextmanager
def _translate_errors() -> Iterator[None]:
    """A credentials error fails the run. Any other error rejects one object."""
    try:
        yield
    except NoCredentialsError as error:
        raise CamuError("no S3 credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY") from error
    except (CredentialRetrievalError, TokenRetrievalError, UnauthorizedSSOTokenError, RuntimeError) as error:
        # botocore raises RuntimeError if the credentials that it has just renewed have expired too.
        raise CamuError(f"the temporary S3 credentials could not be renewed: {summarize_error(error)}") from error
    except ClientError as error:
        code, message = (error.response["Error"].get(field, "") for field in ("Code", "Message"))
        if error.operation_name.startswith(("AssumeRole", "GetRoleCredentials")):
            raise CamuError(f"the temporary S3 credentials could not be renewed: {summarize_error(error)}") from error
        if code in EXPIRY_ERROR_CODES:
            raise CamuError(f"the temporary S3 credentials have expired ({code}); renew them, or use a role") from error
        if code in CREDENTIALS_ERROR_CODES:
            raise CamuError(
                f"S3 rejected the credentials ({code}); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from error
        raise RejectedError(
            REASONS_BY_ERROR_CODE.get(code, "fetch_failed"), f"{message} ({code})", will_retry=True
        ) from error
    except BotoCoreError as error:
        raise RejectedError("fetch_failed", summarize_error(error), will_retry=True) from error
