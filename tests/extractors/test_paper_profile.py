"""Tests the paper profile end to end, with its real classes and tiny random weights."""

import json
import shutil

import pytest
from PIL import Image

from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from fixtures.snapshot_queries import query_column, read_last_run
from tests.support.gemini_server import CAPTION, MODEL
from tests.support.helpers import import_rows, read_newest_manifest
from tests.support.seeding import STARTER_VERSION

pytestmark = pytest.mark.usefixtures("prefect_server", "paper_profile")


def save_colored_images(directory, indices):
    """Return label rows in which red images are hateful and blue images are benign, whatever their text."""
    directory.mkdir()
    for index in indices:
        red = 250 * (index % 2)
        Image.new("RGB", (32, 32), (red, index, 250 - red)).save(directory / f"{index}.png")
    return [
        {"img": f"{directory.name}/{index}.png", "text": f"text {index // 2}", "label": index % 2} for index in indices
    ]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_scan_uses_paper_extractors_with_starter_model(
    paper_weights, gemini, camu, uploads, home, tmp_path, monkeypatch, precision
):
    from tests.support.tiny_paper_models import TAGS, save_tiny_internvl

    captioners = [paper_weights["CAMU_READERS__CAPTIONER"], save_tiny_internvl(tmp_path / "second", seed=1)]
    monkeypatch.setenv("CAMU_READERS__CAPTIONER", json.dumps(captioners))
    monkeypatch.setenv("CAMU_COMPUTE__PRECISION", precision)
    monkeypatch.setenv("CAMU_MODEL__CLIP", "nowhere/unloadable")
    for path in (BENIGN_MEME, HATEFUL_MEME):
        shutil.copy(path, uploads)
    camu("scan", uploads, "--depth", "full")
    verdicts = query_column(home, "SELECT key, verdict FROM verdicts")
    assert verdicts == {BENIGN_MEME.name: "benign", HATEFUL_MEME.name: "hateful"}
    assert set(query_column(home, "SELECT model_version FROM verdicts")) == {STARTER_VERSION}
    candidate_counts = query_column(home, "SELECT source, count(*) FROM captions GROUP BY ALL")
    assert candidate_counts == dict.fromkeys(("words", "internvl", "second", MODEL), 2)
    detected_tags = query_column(home, "SELECT DISTINCT name FROM detections WHERE source = 'dino'")
    assert set() < set(detected_tags) <= set(TAGS[:3])
    contexts = [request["contents"][0]["parts"][1]["text"] for request in gemini.requests]
    assert any("FIVE YEAR PLAN" in context and "certainty" in context for context in contexts)
    assert read_last_run(home)["counts"]["gemini_input_tokens"] == 600


def test_retrain_uses_paper_encoders(gemini, camu, tmp_path, home, monkeypatch):
    monkeypatch.setenv("CAMU_TRAINING", json.dumps({"epochs": 2, "require_gain": False}))
    import_rows(camu, tmp_path, save_colored_images(tmp_path / "img", range(22)), "--split", "train")
    camu("retrain", "--force")
    manifest, counts = read_newest_manifest(home), read_last_run(home)["counts"]
    assert [counts[name] for name in ("tag", "detect", "caption", "gemini_captions", "picture_tower")] == [22] * 5
    assert manifest.architecture.clip.endswith("clip")
    assert (manifest.components.fusion, manifest.training["parent"]) == (True, None)

    camu("models", "promote", manifest.version)
    save_colored_images(tmp_path / "new", range(100, 102))
    camu("scan", tmp_path / "new", "--depth", "full")
    query = "SELECT key FROM verdicts WHERE model_version = ? ORDER BY score"
    assert query_column(home, query, manifest.version) == ["100.png", "101.png"]
    assert query_column(home, "SELECT text FROM captions WHERE source = ?", MODEL) == [CAPTION] * 2
