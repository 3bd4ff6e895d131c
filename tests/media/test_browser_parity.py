"""Chromium and CAMU show the same pixels for files whose metadata changes how they look."""

import base64
import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from camu_lib.media.frames import decode_frames
from fixtures.damaged_files import encode_with_gamma
from fixtures.image_variants import draw_plain_meme, encode_image

pytestmark = pytest.mark.slow
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/></rdf:RDF></x:xmpmeta>'
)


def build_files():
    image, exif = draw_plain_meme("Top", "Bottom"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped_profile = profile.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")
    return {
        **{f"{format}-exif": encode_image(image, format, exif=exif) for format in ("JPEG", "PNG", "WEBP", "AVIF")},
        **{f"{format}-xmp": encode_image(image, format, xmp=XMP) for format in ("JPEG", "WEBP")},
        **{
            f"{format}-icc": encode_image(image, format, icc_profile=swapped_profile)
            for format in ("JPEG", "PNG", "WEBP")
        },
        "PNG-gamma": encode_with_gamma("Top", "Bottom"),
    }


def test_decoded_image_matches_chromium(browser):
    page, differences = browser.new_page(), {}
    for name, content in build_files().items():
        page.set_content(f'<img src="data:image/x;base64,{base64.b64encode(content).decode()}">')
        expected = Image.open(io.BytesIO(page.locator("img").screenshot())).convert("RGB")
        actual = decode_frames(content).images[0]
        is_same_size = actual.size == expected.size
        differences[name] = np.abs(np.asarray(actual, float) - expected).mean() if is_same_size else np.inf
    assert {name: value for name, value in differences.items() if value > 8} == {}
