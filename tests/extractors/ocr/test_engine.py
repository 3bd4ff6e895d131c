import pytest
from PIL import Image, ImageDraw, ImageFont

from camu_lib.extractors.captioning.prompts import blur_text_boxes
from camu_lib.extractors.ocr.engine import OcrEngine
from fixtures.image_variants import draw_plain_meme
from fixtures.paths import BENIGN_MEME

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def engine():
    return OcrEngine()


def test_lines_are_in_order_and_boxes_cover_them(engine):
    image = Image.open(BENIGN_MEME)
    result = engine.recognize_image(image)
    assert result.text == "MY FIVE YEAR PLAN\nIS TO FINISH THIS CUP"
    blurred_result = engine.recognize_image(blur_text_boxes(image, result.boxes))
    assert not set(blurred_result.text.split()) & set(result.text.split())


def test_tightly_spaced_words_are_separated(engine):
    image, font, left = Image.new("RGB", (640, 120), "navy"), ImageFont.load_default(40), 20.0
    sentence = "NOBODY EXPECTS THE MONDAY"
    for word in sentence.split():
        ImageDraw.Draw(image).text((left, 35), word, "white", font, stroke_width=2, stroke_fill="black")
        left += font.getlength(word) + 6
    assert engine.recognize_image(image).text == sentence


@pytest.mark.parametrize("size", [(1, 1), (640, 3), (3, 640), (300, 300), (65_535, 40), (1, 65_535)])
def test_blank_image_has_no_text(engine, size):
    assert engine.recognize_image(Image.new("RGB", size, "gray")).text == ""


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_boxes_cover_rotated_text(engine, degrees):
    image = draw_plain_meme("All snails love", "").crop((0, 0, 640, 400)).rotate(degrees, expand=True)
    result = engine.recognize_image(image)
    assert result.text == "ALL SNAILS LOVE"
    assert engine.recognize_image(blur_text_boxes(image, result.boxes)).text == ""
