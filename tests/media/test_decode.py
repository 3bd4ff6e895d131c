import struct
import zlib
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFile

from camu_lib.media.decode import Meme, decode_image, decoder
from camu_lib.media.frames import decode_frames
from camu_lib.media.reader import MAX_DECODED_PIXELS
from camu_lib.types import RejectedError
from fixtures.damaged_files import PARTIAL_VARIANTS, build_small_files, corrupt_content
from fixtures.image_variants import FORMAT_VARIANTS, build_minimal_gif, draw_plain_meme, encode_image
from fixtures.paths import BENIGN_MEME
from fixtures.videos import draw_moving_scenes, encode_video
from tests.support.toy_stages import crash_process

SMALL_FILES = build_small_files()
# pytest resets the warning filter that decode.py installs.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.Image", "ignore:::PIL.TiffImagePlugin")


def get_rejection(content):
    with pytest.raises(RejectedError) as raised:
        decode_frames(content)
    return raised.value.rejection


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_every_format_decodes_to_same_image(name):
    lines = "Me leaving the office", "at ten past five"
    actual, expected = decode_image(FORMAT_VARIANTS[name](*lines)), draw_plain_meme(*lines)
    assert np.abs(np.asarray(actual, float) - np.asarray(expected)).mean() < (20 if name == "png-palette" else 5)


@pytest.mark.parametrize(
    ("content", "reason", "may_be_viewable"),
    [
        (b"", "empty", False),
        (b"%PDF-1.7\n", "not_a_picture", True),
        (b'\xef\xbb\xbf<?xml version="1.0"?>\r\n<!-- drawn -->\r\n<svg\r\n/>', "not_a_picture", True),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not_a_picture", False),
        (b"#EXTM3U\n#EXTINF:1,\nfile.ts\n", "not_a_picture", False),
        (BENIGN_MEME.read_bytes()[:300], "damaged", True),
        (b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41", "damaged", True),
    ],
    ids=["empty", "pdf", "svg", "postscript", "playlist", "jpeg-header", "mp4-header"],
)
def test_invalid_content_has_reason_code(content, reason, may_be_viewable):
    rejection = get_rejection(content)
    assert (rejection.reason, rejection.may_be_viewable) == (reason, may_be_viewable)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_pixel_limit_is_checked_from_header(side):
    png = bytearray(encode_image(Image.new("L", (1, 1))))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert get_rejection(bytes(png)).reason == "too_large"


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (build_minimal_gif(8, 4_000_000), "10,000 frames"),
        (build_minimal_gif(10_000, 11), "pixels across all frames"),
        (build_minimal_gif(12_000, 1), "120,000,000 pixels"),
        (encode_video([Image.new("RGB", (16, 16))] * 3, "mp4", Fraction(1, 3600)), "360 seconds"),
        (encode_image(Image.new("1", (1, 70_000))), "65,535 pixels per side"),
    ],
    ids=["frames", "all-pixels", "pixels", "duration", "side"],
)
def test_decompression_bomb_is_rejected_before_decoding(content, limit, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("a frame was decoded"))
    assert limit in get_rejection(content).detail


def test_animation_at_frame_limit_is_decoded():
    assert decode_image(build_minimal_gif(8, 10_000)).size == (8, 8)


def test_large_image_is_downscaled_by_area():
    image = decode_image(encode_image(Image.new("RGB", (1000, 10_000)), "JPEG"))
    assert image.width * image.height == pytest.approx(MAX_DECODED_PIXELS, rel=0.01)
    assert image.height / image.width == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("gray_level", [0, 255])
def test_shape_on_transparent_background_stays_visible(gray_level):
    image = Image.new("RGBA", (40, 40), (gray_level, gray_level, gray_level, 0))
    ImageDraw.Draw(image).rectangle((10, 10, 20, 20), (gray_level, gray_level, gray_level, 255))
    assert decode_image(encode_image(image)).convert("L").getextrema() == (0, 255)


def test_16_bit_values_are_scaled():
    image = Image.fromarray(np.array([[0x3000, 0xFFFF]], np.uint16))
    assert decode_image(encode_image(image)).convert("L").getextrema() == (0x30, 0xFF)


@pytest.mark.parametrize("format", SMALL_FILES)
def test_corrupt_content_is_decoded_or_rejected(format):
    rng, outcomes = Random(0), set()
    assert not decode_frames(SMALL_FILES[format]).is_partial
    for _ in range(60):
        try:
            outcomes.add(Meme(corrupt_content(SMALL_FILES[format], rng)).image.mode)
        except RejectedError as error:
            outcomes.add(error.rejection.reason)
    assert len(outcomes) > 1
    assert outcomes <= {"RGB", "damaged", "not_a_picture", "too_large"}


@pytest.mark.parametrize("name", PARTIAL_VARIANTS)
def test_damaged_file_shows_what_is_intact(name):
    frames, expected = decode_frames(PARTIAL_VARIANTS[name]("Top", "Bottom")), draw_plain_meme("Top", "Bottom")
    assert frames.is_partial
    assert np.abs(np.asarray(frames.primary_image, float)[:480] - np.asarray(expected)).mean() < 8
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


def test_truncated_video_keeps_its_first_frames():
    content = encode_video(draw_moving_scenes("", 0, 4, (160, 120), 10), "webm")
    frames = decode_frames(content[: len(content) // 2])
    assert frames.is_partial
    assert 0 < frames.timeline[-1].seconds < 2


def test_video_rotation_is_applied():
    content = bytearray(encode_video([Image.new("RGB", (64, 32))] * 2))
    offset = content.index(b"tkhd") + 44
    content[offset : offset + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)
    assert decode_image(bytes(content)).size == (32, 64)


def test_shape_in_the_alpha_channel_of_a_video_stays_visible():
    frame = Image.new("RGBA", (64, 64))
    ImageDraw.Draw(frame).rectangle((16, 16, 48, 48), (0, 0, 0, 255))
    low, high = decode_image(encode_video([frame] * 2, "webm")).convert("L").getextrema()
    assert high - low > 200


def test_decoder_that_crashes_rejects_one_upload_and_is_replaced():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("camu_lib.media.decode._decode_in_worker", crash_process)
        patch.setattr(decoder, "is_in_worker", False)
        with pytest.raises(RejectedError, match="terminated by SIGKILL"):
            decode_image(SMALL_FILES["JPEG"])
    assert decode_image(SMALL_FILES["JPEG"]).size == (64, 48)
