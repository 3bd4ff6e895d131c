"""Reads a meme's image in a format that every browser shows."""

from typing import NamedTuple

from camu_lib.config.settings import Settings
from camu_lib.store.images import find_stored_image
from camu_lib.utils.file_signatures import find_browser_media_type

MAX_CONVERTED_PIXELS = 2048**2


class BrowserImage(NamedTuple):
    content: bytes
    media_type: str


def read_browser_image(settings: Settings, sha256: str, *, is_queued: bool, as_jpeg: bool) -> BrowserImage | None:
    """Return None if the meme is in quarantine, or cannot be fetched.

    A queued meme is not in quarantine, so its stored image is read without waiting for the database.
    `as_jpeg` converts it even if its format is one that browsers show, since a browser may lack its codec.
    """
    # These imports would delay the server's start.
    from camu_lib.media.decode import decode_image
    from camu_lib.media.resize import encode_upload
    from camu_lib.store.retrieval import MemeRetriever

    path = find_stored_image(settings.home, sha256) if is_queued else None
    if not (content := path.read_bytes() if path else MemeRetriever(settings).fetch_contents([sha256]).get(sha256)):
        return None
    if not as_jpeg and (media_type := find_browser_media_type(content)):
        return BrowserImage(content, media_type)  # unchanged, so that a moderator sees what a viewer saw
    return BrowserImage(encode_upload(decode_image(content), MAX_CONVERTED_PIXELS), "image/jpeg")
