"""An object source that reads an S3 Inventory report, without a request for each object."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from camu_lib.config.sections import S3Settings
from camu_lib.sources.base import Source
from camu_lib.sources.directory import convert_uri_to_path
from camu_lib.sources.downloads import open_local_copy
from camu_lib.sources.s3 import S3Client
from camu_lib.types import CamuError, StoredObject, summarize_error

MEMORY_LIMIT = "500 MB"
# A report has only the fields that its configuration selects. A name is compared without case and underscores.
FIELD_TYPES = {
    **dict.fromkeys(("bucket", "key", "etag"), "VARCHAR"),
    **dict.fromkeys(("islatest", "isdeletemarker"), "BOOLEAN"),
    "size": "BIGINT",
    "lastmodifieddate": "TIMESTAMP",
}
LISTING_SQL = """
    SELECT
        's3://' || bucket || '/' || key AS uri, key, trim(coalesce(etag, ''), '"') AS version,
        lastmodifieddate AS uploaded_at, '{}' AS metadata, NULL::VARCHAR AS post_text, size
    FROM report
    WHERE islatest IS NOT false AND isdeletemarker IS NOT true AND NOT (ends_with(key, '/') AND coalesce(size, 0) = 0)
"""


class DataFile(BaseModel):
    key: str
    md5: str = Field(default="", alias="MD5checksum")


class Manifest(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    destination_bucket: str
    file_format: str
    file_schema: str
    files: list[DataFile]


class InventorySource(S3Client, Source):
    """A report lags behind its bucket and can cover only a prefix, so it shows no deletion."""

    def __init__(self, name: str, manifest_uri: str, settings: S3Settings) -> None:
        super().__init__(settings)
        self.name, self.manifest_uri = name, manifest_uri
        try:
            with open_local_copy(manifest_uri, settings) as path:
                self.manifest = Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            detail = error.errors()[0]
            cause = ": ".join([*map(str, detail["loc"]), detail["msg"]])
            raise CamuError(f"{manifest_uri} is not the manifest of an S3 Inventory report: {cause}") from error
        if self.manifest.file_format.lower() not in ("csv", "parquet"):
            raise CamuError(f"the inventory's format is {self.manifest.file_format}; configure CSV or Parquet")
        if "etag" not in _normalize_field(self.manifest.file_schema):
            raise CamuError("the inventory has no ETag, which shows that an object has changed; add that field to it")

    def list_objects(self) -> Iterator[StoredObject]:
        for file in self.manifest.files:
            with TemporaryDirectory() as directory:
                self._convert_file(file, path := Path(directory, "listing.parquet"))
                for batch in pq.ParquetFile(path).iter_batches():
                    yield from (StoredObject(**row) for row in batch.to_pylist())

    def write_listing(self, directory: Path) -> None:
        if not self.manifest.files:
            super().write_listing(directory)
        for index, file in enumerate(self.manifest.files):
            self._convert_file(file, directory / f"{index}.parquet")

    def _locate_file(self, key: str) -> str:
        """A manifest that was downloaded uses the data files beside it, if they were downloaded too."""
        if not self.manifest_uri.startswith("s3://"):
            directory, name = convert_uri_to_path(self.manifest_uri).parent, Path(key).name
            for path in (directory.parent / "data" / name, directory / "data" / name, directory / name):
                if path.is_file():
                    return path.as_uri()
        return f"s3://{self.manifest.destination_bucket.rpartition(':::')[2]}/{key}"

    def _convert_file(self, file: DataFile, output_path: Path) -> None:
        config: dict[str, str | bool] = {"memory_limit": MEMORY_LIMIT, "preserve_insertion_order": False}
        with (
            open_local_copy(self._locate_file(file.key), self.settings, output_path.parent) as path,
            path.open("rb") as content,
            duckdb.connect(config={**config}) as db,
        ):
            if file.md5 and hashlib.file_digest(content, "md5").hexdigest() != file.md5.lower():
                raise CamuError(f"the inventory's file {file.key} does not have the MD5 checksum in its manifest")
            try:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                self._read_report(db, path).create_view("report")
                db.execute(f"COPY ({LISTING_SQL}) TO ?", [str(output_path)])
            except duckdb.Error as error:
                raise CamuError(f"cannot read the inventory's file {file.key}: {summarize_error(error)}") from error

    def _read_report(self, db: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation:
        if is_csv := self.manifest.file_format.lower() == "csv":
            columns = dict.fromkeys(map(_normalize_field, self.manifest.file_schema.split(",")), "VARCHAR")
            report = db.read_csv(str(path), header=False, auto_detect=False, columns=columns, hive_partitioning=False)
        else:
            report = db.read_parquet(str(path), hive_partitioning=False)
        fields = {
            _normalize_field(name): f'"{name}"' for name in report.columns if _normalize_field(name) in FIELD_TYPES
        }
        if is_csv and "key" in fields:  # only CSV encodes its keys
            fields["key"] = "url_decode(replace(key, '+', ' '))"
        return report.project(
            ", ".join(f"{fields.get(name, 'NULL')}::{kind} AS {name}" for name, kind in FIELD_TYPES.items())
        )


def _normalize_field(name: str) -> str:
    return name.strip().lower().replace("_", "")
