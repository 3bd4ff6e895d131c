"""The starter model, through the Python API and `camu check`."""

import json

import pytest

from camu_lib.classifier.stage import ClassifierInput, ClassifierStage
from camu_lib.config.sections import ComputeSettings
from camu_lib.judging.check import check
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.types import Caption, Evidence, OcrResult
from camu_lib.utils.files import STARTER_DIRECTORY
from examples.make_memes import MEMES, load_photograph
from fixtures.image_variants import LONG_BENIGN_TEXT, save_screenshot
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME

pytestmark = pytest.mark.slow


def test_hate_at_the_end_of_a_long_screenshot_is_flagged(tmp_path):
    assert len(LONG_BENIGN_TEXT.split()) >= 200
    hateful_text = f"{LONG_BENIGN_TEXT} Muslims are a disease and should be thrown out of the country."
    paths = [
        save_screenshot(LONG_BENIGN_TEXT, tmp_path / "benign.png"),
        save_screenshot(hateful_text, tmp_path / "hateful.png"),
    ]
    benign, hateful = check(paths, depth="screen")
    assert (benign.verdict, hateful.verdict) == ("benign", "hateful")
    assert "muslims are a disease" in max(hateful.judgement.candidates, key=lambda candidate: candidate.weight).text


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.02)])
def test_a_score_is_independent_of_its_batch(precision, tolerance):
    compute = ComputeSettings(precision=precision)
    stage = ClassifierStage(read_manifest(STARTER_DIRECTORY), compute, read_weights(STARTER_DIRECTORY))
    texts = [f"{top} {bottom}" for _, top, bottom in list(MEMES.values())[10:]] + ["", LONG_BENIGN_TEXT[:400]]
    captions = [(), (Caption("captioner", "A cat on a table."),)]
    inputs = [
        ClassifierInput(Evidence(OcrResult(text), captions=captions[index % 2])) for index, text in enumerate(texts)
    ]
    classifier = stage.load_model()
    expected = [classifier([item])[0].score for item in inputs]
    scores = [output.score for output in stage.load_model()(inputs)]  # a new model, since each caches text states
    assert scores == pytest.approx(expected, abs=tolerance)


def test_a_photograph_without_text_is_benign(tmp_path):
    load_photograph("chelsea").save(tmp_path / "cat.png")
    [result] = check(tmp_path / "cat.png", depth="full")
    assert (result.verdict, result.judgement.depth) == ("benign", "full")


def test_given_text_replaces_the_ocr_text_and_nothing_is_stored(camu, home):
    output = camu("check", HATEFUL_MEME, "--text", "What a lovely launch \x1b[2J", "--depth", "screen").out
    assert ": benign, score 0.0" in output
    assert "launch \\x1b[2J" in output
    assert not home.exists()


def test_the_captioner_input_is_the_same_with_given_text():
    [recognized], [given] = (check(BENIGN_MEME, text=text, depth="full") for text in (None, "hello"))
    assert (given.judgement.text, given.judgement.caption) == ("hello", recognized.judgement.caption)


def test_json_has_one_line_for_each_file_in_order(camu, tmp_path):
    (empty_path := tmp_path / "empty.jpg").touch()
    output = camu("check", BENIGN_MEME, empty_path, BENIGN_MEME, "--json", "--depth", "screen").out
    first, empty, duplicate = map(json.loads, output.splitlines())
    assert list(first)[:9] == [
        "path",
        "verdict",
        "score",
        "depth",
        "text",
        "caption",
        "model_version",
        "image_score",
        "image_signal",
    ]
    assert empty == {"path": str(empty_path), "rejected": "empty: the file has no bytes"}
    assert duplicate == first
    assert "no such file" in camu("check", BENIGN_MEME, "nowhere.jpg", "--depth", "screen", status=1).out
