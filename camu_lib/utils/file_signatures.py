"""Identifies an upload's format by its file signature."""

import re
from typing import Literal

from camu_lib.types import RejectedError

type MediaKind = Literal["image", "jpeg_xl", "video"]
HEADER_SIZE = 4096  # bytes
# The media type of each format that browsers show. The first match applies.
BROWSER_SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftyp(?:....){0,12}?avi[fs]",
    "video/mp4": rb"....ftyp(?!heic|heix|heim|heis|hevc|hevx|mif1|msf1|crx )",
    "video/webm": rb"\x1a\x45\xdf\xa3",
}
OTHER_SIGNATURES: dict[MediaKind, bytes] = {
    "jpeg_xl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "image": rb"....ftyp|BM.{12}[\x0c-\x7c]\0\0\0|II[*+]\0|MM\0[*+]|\0\0[\x01\x02]\0[^\0]\0",  # HEIC, BMP, TIFF, ICO
    "video": rb"....(?:moov|mdat|wide|free|skip|styp)|RIFF....AVI |FLV\x01|OggS|\0\0\x01[\xba\xb3]|\x30\x26\xb2\x75"
    rb"|(?:G.{187}){4}",
}
# Browsers show these too, but they are documents, which CAMU does not render.
DOCUMENT_SIGNATURES = {
    "an SVG drawing": rb"(?:\xef\xbb\xbf)?\s*(?=<)(?!.*<html).*<svg[\s>]",
    "a PDF document": rb"%PDF",
}


def _find_match[K](signatures: dict[K, bytes], content: bytes) -> K | None:
    header = content[:HEADER_SIZE]
    return next((key for key, pattern in signatures.items() if re.match(pattern, header, re.DOTALL)), None)


def find_browser_media_type(content: bytes) -> str | None:
    return _find_match(BROWSER_SIGNATURES, content)


def identify_media(content: bytes) -> MediaKind:
    """Raise RejectedError if `content`, or its first HEADER_SIZE bytes, is in no supported format."""
    if media_type := find_browser_media_type(content):
        return "video" if media_type.startswith("video/") else "image"
    if kind := _find_match(OTHER_SIGNATURES, content):
        return kind
    if description := _find_match(DOCUMENT_SIGNATURES, content):
        detail = f"the content is {description}, which CAMU does not classify"
        raise RejectedError("not_a_picture", detail, may_be_viewable=True)
    raise RejectedError("not_a_picture", "the content is not in a supported image or video format")
