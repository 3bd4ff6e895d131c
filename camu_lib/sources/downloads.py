"""Gives a local path for a list or a manifest, which may be on S3."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from camu_lib.config.sections import S3Settings
from camu_lib.sources.directory import convert_uri_to_path
from camu_lib.sources.s3 import S3Client


@contextmanager
def open_local_copy(uri: str, settings: S3Settings, directory: Path | None = None) -> Iterator[Path]:
    """A download has the object's file name, and is in a temporary subdirectory of `directory`."""
    if not uri.startswith("s3://"):
        yield convert_uri_to_path(uri)
        return
    with TemporaryDirectory(dir=directory) as name:
        S3Client(settings).download_file(uri, path := Path(name, Path(uri).name))
        yield path
