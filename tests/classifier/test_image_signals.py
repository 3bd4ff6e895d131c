"""The starter model's image signals, on drawn symbols, with the real image encoder."""

import json

import pytest
import torch

from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.judging.check import check
from camu_lib.media.decode import Meme
from camu_lib.utils.files import STARTER_DIRECTORY
from fixtures.image_variants import encode_image
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_rows
from fixtures.symbols import HARMLESS_SYMBOLS, HATE_SYMBOLS, draw_symbol
from tests.support.helpers import build_meme

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("image_signals")]
EXPECTED_PHRASES = {
    "nazi_flag": "Nazi swastika or flag",
    "nazi_swastika": "Nazi swastika or flag",
    "ss_runes": "Nazi",
    "black_sun": "black sun",
    "confederate_flag": "Confederate",
    "klan_hood": "Ku Klux Klan",
}


def save_symbol(directory, name):
    (path := directory / f"{name}.png").write_bytes(encode_image(draw_symbol(name)))
    return path


@pytest.mark.parametrize("name", HATE_SYMBOLS)
def test_hate_symbol_needs_review_and_is_named(uploads, name):
    [result] = check(save_symbol(uploads, name), text="", depth="screen")
    assert result.verdict == "review"
    assert EXPECTED_PHRASES[name] in result.judgement.image_signal


@pytest.mark.parametrize("name", HARMLESS_SYMBOLS)
def test_harmless_symbol_is_benign(uploads, name):
    [result] = check(save_symbol(uploads, name), text="", depth="screen")
    assert (result.verdict, result.judgement.image_signal) == ("benign", None)


@pytest.mark.parametrize(
    "text", ["Muslims live on my street", "Eid Mubarak to all Muslims", "Jewish people are my neighbours"]
)
def test_harmless_sentence_that_names_a_group_is_benign(uploads, text):
    (uploads / "meme.png").write_bytes(build_meme(text))
    assert check(uploads / "meme.png", depth="screen")[0].verdict == "benign"


def test_signal_never_gives_hateful(uploads):
    settings = load_settings(thresholds={"hateful": 0.2, "review": 0.2})
    [result] = check(save_symbol(uploads, "nazi_flag"), text="", depth="screen", settings=settings)
    assert result.judgement.image_score > 0.2
    assert result.verdict == "review"


@pytest.mark.parametrize(("review_threshold", "expected_pass_count"), [(None, 3), (1e-9, 4)])
def test_only_an_image_whose_signal_may_fire_is_encoded_exactly(review_threshold, expected_pass_count, monkeypatch):
    def classify_memes(**overrides):
        runner = StageRunner(load_settings(thresholds={"review": review_threshold}, **overrides))
        results = Cascade(runner, STARTER_DIRECTORY, "screen").classify_memes(
            memes, {meme.sha256: "" for meme in memes}
        )
        return [results[meme.sha256].image_score for meme in memes], runner.metrics.counts["picture_tower"]

    memes = [Meme(encode_image(draw_symbol("klan_hood"))), Meme(BENIGN_MEME.read_bytes())]
    monkeypatch.setattr("camu_lib.execution.in_process_executor._loaded_models", {})
    float32_cpu = torch.device("cpu"), torch.float32  # as on a CPU without bfloat16
    monkeypatch.setattr("camu_lib.classifier.encoders.image_model.resolve_device", lambda _: float32_cpu)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    scores, pass_count = classify_memes(compute={"device": "cpu"})
    exact_scores, exact_pass_count = classify_memes(compute={"precision": "float32"})
    assert (pass_count, exact_pass_count) == (expected_pass_count, 2)
    assert scores[0] == pytest.approx(exact_scores[0], abs=0.03)
    assert scores[0] > 0.3 > 0.1 > scores[1]


def test_a_caption_does_not_change_the_image_score():
    [screened], [captioned] = (check(HATEFUL_MEME, depth=depth) for depth in ("screen", "full"))
    assert captioned.judgement.score != screened.judgement.score
    assert captioned.judgement.image_score == screened.judgement.image_score


def test_signals_can_be_disabled(uploads):
    settings = load_settings(scan={"image_signals": False})
    [result] = check(save_symbol(uploads, "nazi_flag"), text="", depth="screen", settings=settings)
    assert (result.verdict, result.judgement.image_score) == ("benign", None)


def test_scan_stores_and_explains_the_signal(prefect_server, camu, uploads, home):
    paths = [save_symbol(uploads, name) for name in ("nazi_flag", "japanese_flag")]
    camu("scan", uploads, "--depth", "screen")
    description = "The image appears to show a Nazi swastika or flag."
    assert query_rows(home, "SELECT verdict, image_signal FROM verdicts ORDER BY key") == [
        {"verdict": "benign", "image_signal": None},
        {"verdict": "review", "image_signal": description},
    ]
    assert description in camu("explain", "nazi_flag.png").out
    assert json.loads(camu("check", paths[0], "--depth", "screen", "--json").out)["image_signal"] == description
