"""Identifiers that release 0.3.0 persisted. The expected values were recorded at commit 8794bd0; never regenerate them.

tests/classifier checks the weight keys, and tests/monitoring checks the keys of alert details.
"""

import json
from datetime import datetime
from pathlib import Path

import pytest

from camu_cli.evaluate import serialize_evaluation
from camu_lib.classifier.encoders.image_encoder import ImageEncoder
from camu_lib.config.settings import load_settings
from camu_lib.execution.executor import BatchResult, Executor
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.ocr import extractor as ocr_extractor
from camu_lib.extractors.pipeline import extract_evidence
from camu_lib.labels.storage import store_decisions
from camu_lib.media.decode import Meme
from camu_lib.store.database import open_database
from camu_lib.store.manifest import Manifest
from camu_lib.training.evaluation import Evaluation
from camu_lib.types import Caption, Detection, Evidence, Label, OcrResult
from camu_lib.utils.intervals import Estimate
from camu_lib.utils.stable_hash import compute_cache_key
from fixtures.paths import BENIGN_MEME

EXPECTED = json.loads(Path(__file__).with_name("0.3.0-identifiers.json").read_text())
TEXT = 'It\'s "MY" plan\\\n梗 <b> \x00 \u200b 😀'
STAGE_OUTPUTS = {
    "ocr": OcrResult(TEXT, ((0.0, 0.025, 0.5, 1.0), (1e-05, 0.5, 0.9, 0.75)), True),
    "tag": ("cup", "St. Bernard"),
    "detect": (Detection("detector", "cup", 0.9123, (0.0, 0.25, 0.5, 1.0)),),
    "caption": Caption("captioner", "A cup."),
    "caption_2": Caption("second", "A mug."),
}
SETTINGS = {
    "compact": {"gemini": {"model": ""}},
    "paper": {"profile": "paper"},
    "custom": {
        "gemini": {"model": ""},
        "readers": {"scripts": ["thai"], "detector": "", "captioner": ["a/one@1", "b/two@2"]},
    },
}


class FixedOutputExecutor(Executor):
    def run_stage(self, stage, inputs):
        return BatchResult(dict.fromkeys(inputs, STAGE_OUTPUTS[stage.name]))


@pytest.fixture
def set_rapidocr_version(monkeypatch):
    def set_version(version):
        monkeypatch.setattr(ocr_extractor, "version", lambda _: version)
        ocr_extractor._list_compatible_releases.cache_clear()

    yield set_version
    ocr_extractor._list_compatible_releases.cache_clear()


def extract_at_both_depths(settings):
    """Return the evidence, and the names of the stages that missed the cache."""
    runner, meme = StageRunner(settings, executor=FixedOutputExecutor()), Meme(BENIGN_MEME.read_bytes())
    evidence = {meme.sha256: Evidence()}
    with runner.evidence_cache.buffer_entries([meme.sha256]):
        for depth in ("screen", "full"):
            evidence = extract_evidence(runner, {meme.sha256: meme}, evidence, depth)
    return evidence, set(runner.metrics.counts)


@pytest.mark.parametrize("name", SETTINGS)
def test_evidence_keys_and_values(name, gemini, home, set_rapidocr_version):
    set_rapidocr_version(EXPECTED["rapidocr"])
    evidence, _ = extract_at_both_depths(settings := load_settings(**SETTINGS[name]))
    with open_database(home) as db:
        rows = db.execute("SELECT stage, key, value FROM readings ORDER BY stage").fetchall()
    # OCR has a newer version, whose keys differ so that it runs again.
    assert [list(row) for row in rows if row[0] != "ocr"] == [
        row for row in EXPECTED["evidence"][name] if row[0] != "ocr"
    ]
    assert extract_at_both_depths(settings) == (evidence, set())


def test_ocr_evidence_survives_a_patch_release_of_rapidocr(settings, set_rapidocr_version):
    cache_misses = []
    for version in ("3.10.0", "3.10.2", "3.11.0"):
        set_rapidocr_version(version)
        cache_misses.append(extract_at_both_depths(settings)[1])
    assert cache_misses == [{"ocr", "detect", "caption"}, set(), {"ocr"}]


def test_activation_keys(settings):
    import torch

    from camu_lib.training.data.dataset import build_text_key_parts

    image_key = ImageEncoder.from_architecture(settings.model, settings.compute).build_cache_key("a" * 64)
    text_keys = [
        compute_cache_key(build_text_key_parts(settings.model, frozen_layers, 64, dtype), TEXT)
        for frozen_layers, dtype in ((("20270104-061105-eec314", 12), torch.float32), ((None, 4), torch.bfloat16))
    ]
    assert (image_key, text_keys) == (EXPECTED["image_activations"], EXPECTED["text_activations"])


def test_label_subjects_and_splits(home):
    labels = [
        Label("a" * 64, None, True),
        Label(None, TEXT, False, "test", "O'Neil", datetime(2026, 1, 31), True, 0.25),
        Label("b" * 64, None, None, None, "m2", datetime(2026, 1, 31, 14, 0, 7)),
        Label("c" * 64, None, True, None, None, datetime(2026, 1, 31, 14, 0, 0, 250)),
    ]
    with open_database(home) as db:
        store_decisions(db, labels, "labels.csv")
        rows = db.execute("SELECT subject, split FROM labels ORDER BY seq").fetchall()
    assert list(map(list, rows)) == [row[1:] for row in EXPECTED["labels"]]


def test_manifest_keys():
    manifest = Manifest.model_validate(EXPECTED["manifest"])
    assert manifest.components.image_dimensions == (24, 32)
    assert json.loads(manifest.model_dump_json()) == EXPECTED["manifest"]


def test_evaluate_json_keys():
    evaluation = Evaluation("v", 5, 4, 3, 2, 0.5, {"auroc": Estimate(0.75, 0.5, 1.0)})
    assert serialize_evaluation(evaluation, "test").items() >= EXPECTED["evaluate"].items()
