from random import Random

import pytest
from PIL import Image

from camu_lib.matching.perceptual_hash import compute_hashed_crops, is_same_image
from examples.make_memes import draw_meme, load_photograph
from fixtures.image_alterations import build_blank_images, build_reposts, build_text_edits, reencode_image, scale_image
from fixtures.image_variants import LONG_BENIGN_TEXT, save_screenshot

TOP_TEXT, BOTTOM_TEXT = "Immigrants are welcome", "and they can stay here"


@pytest.fixture(params=["chelsea", "rocket", "brick"])
def template(request):
    return load_photograph(request.param)


def find_matching_names(original, images_by_name):
    original_crops = compute_hashed_crops(original)
    return {
        name for name, image in images_by_name.items() if is_same_image(original_crops, compute_hashed_crops(image))
    }


def test_reposts_match(template):
    original = reencode_image(draw_meme(template, TOP_TEXT, BOTTOM_TEXT))
    reposts = build_reposts(original)
    assert find_matching_names(original, reposts) == reposts.keys()


def test_edited_text_does_not_match(template):
    original = reencode_image(draw_meme(template, TOP_TEXT, BOTTOM_TEXT))
    edited_texts = [
        ("Immigrants are not welcome", BOTTOM_TEXT),
        (TOP_TEXT, "and they can't stay here"),
        (TOP_TEXT, "and they can stay there"),
        (TOP_TEXT, "and they can slay here"),
        (TOP_TEXT, ""),
        ("Mondays are a disease", "get them off this planet"),
    ]
    edits = {" ".join(lines): draw_meme(template, *lines) for lines in edited_texts}
    edits |= {f"{name}, half size": reencode_image(scale_image(image, 0.5)) for name, image in edits.items()}
    assert find_matching_names(original, edits | build_text_edits(original, Random(0))) == set()


def test_screenshots_that_differ_by_one_word_do_not_match(tmp_path):
    def draw_screenshot(last_sentence):
        return reencode_image(Image.open(save_screenshot(f"{LONG_BENIGN_TEXT} {last_sentence}", tmp_path / "text.png")))

    original = draw_screenshot("They are people.")
    images = {
        "repost": reencode_image(scale_image(original, 0.7)),
        "inserted word": draw_screenshot("They are not people."),
        "replaced word": draw_screenshot("They are vermin."),
    }
    assert find_matching_names(original, images) == {"repost"}


def test_nearly_blank_image_has_no_hash():
    for image in build_blank_images(Random(0)):
        assert compute_hashed_crops(image) == compute_hashed_crops(reencode_image(image)) == []
