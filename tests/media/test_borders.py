import pytest
from PIL import ImageOps

from camu_lib.media.borders import crop_wide_border
from fixtures.image_variants import draw_with_border, load_background


def test_wide_border_is_cropped():
    image = draw_with_border("Me leaving the office", "at ten past five")
    assert crop_wide_border(image).size == pytest.approx((400, 300), abs=3)


def test_narrow_border_is_not_cropped():
    image = ImageOps.expand(load_background(), 20, "white")
    assert crop_wide_border(image) is image
