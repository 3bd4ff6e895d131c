"""An object source that lists a directory recursively."""

import os
import stat
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from camu_lib.sources.base import Download, Source, enforce_size_limit
from camu_lib.types import CamuError, RejectedError, StoredObject

EPOCH = datetime(1970, 1, 1)


class DirectorySource(Source):
    is_complete = True

    def __init__(self, root: Path, excluded_directory: Path) -> None:
        """`excluded_directory` is CAMU_HOME, which may be inside `root`."""
        self.root = root.resolve()
        self.excluded_directory = excluded_directory
        self.name = self.root.as_uri()
        try:
            os.scandir(self.root).close()
        except NotADirectoryError as error:
            raise CamuError(
                f"cannot scan {root}: a file must be a URI list, such as a .csv, or a manifest.json"
            ) from error
        except OSError as error:
            raise CamuError(f"cannot scan the directory {root}: {error.strerror}") from error

    def list_objects(self) -> Iterator[StoredObject]:
        def record_error(error: OSError) -> None:
            key = escape_file_name(os.path.relpath(error.filename, self.root)) + "/"
            if key != "lost+found/" and not isinstance(error, FileNotFoundError):  # that one was deleted meanwhile
                self.unlisted_keys = [*self.unlisted_keys, (key, str(error.strerror))]

        self.unlisted_keys = []
        for parent, subdirectories, file_names in os.walk(self.root, onerror=record_error):
            subdirectories[:] = [name for name in subdirectories if Path(parent, name) != self.excluded_directory]
            # Use strings, because constructing a Path for each file would dominate the listing time.
            key_prefix = "".join(f"{part}/" for part in Path(parent).relative_to(self.root).parts)
            for name in file_names:
                yield read_file_metadata(os.path.join(parent, name), escape_file_name(key_prefix + name))

    def fetch_object(self, uri: str) -> Download:
        return read_file(convert_uri_to_path(uri))


def escape_file_name(name: str) -> str:
    """Escape the bytes that are not valid UTF-8, which file names allow and the database does not."""
    return os.fsencode(name).decode(errors="backslashreplace")


def convert_uri_to_path(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def list_candidate_uris(target: str) -> list[str]:
    """Return the stored URIs that `target`, a URI or a path from the user, may refer to."""
    return [escape_file_name(target), Path(target).absolute().as_uri(), Path(os.path.realpath(target)).as_uri()]


def read_file_metadata(path: str | Path, key: str) -> StoredObject:
    uri = f"file://{quote_from_bytes(os.fsencode(path))}"
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return StoredObject(uri, key, "", None)  # the fetch reports the cause
    return StoredObject(
        uri, key, _format_version(status), EPOCH + timedelta(seconds=status.st_mtime), size=status.st_size
    )


def read_file(path: Path) -> Download:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # reading a pipe could block forever
            raise RejectedError("not_a_picture", "the path is not a regular file")
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            enforce_size_limit(status.st_size, file.read)
            return Download(file.read(), _format_version(status))
    except (FileNotFoundError, ValueError) as error:  # ValueError: the path is invalid, as with a NUL byte
        raise RejectedError("not_found", "there is no such file", will_retry=True) from error
    except OSError as error:
        raise RejectedError("fetch_failed", error.strerror or "the file cannot be read", will_retry=True) from error


def _format_version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"
