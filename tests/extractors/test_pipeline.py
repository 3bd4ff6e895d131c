"""Tests the extractors of the compact profile together, with their pretrained weights."""

import re

import pytest

from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.pipeline import build_initial_evidence, extract_evidence
from camu_lib.media.decode import Meme
from fixtures.paths import EXAMPLES_DIRECTORY


def extract_at_both_depths(settings, memes):
    """Return each meme's evidence, and each stage's number of cache misses."""
    runner, memes_by_hash = StageRunner(settings), {meme.sha256: meme for meme in memes}
    evidence = dict.fromkeys(memes_by_hash, build_initial_evidence())
    with runner.evidence_cache.buffer_entries(memes_by_hash):
        for depth in ("screen", "full"):
            evidence = extract_evidence(runner, memes_by_hash, evidence, depth)
    return list(evidence.values()), runner.metrics.counts


@pytest.mark.slow
def test_evidence_is_correct_and_cached_per_stage(settings):
    memes = [Meme((EXAMPLES_DIRECTORY / name).read_bytes()) for name in ("cat-keyboard.jpg", "coffee-plan.jpg")]
    results, counts = extract_at_both_depths(settings, memes)
    assert counts == {"ocr": 2, "detect": 2, "caption": 2}
    for evidence, class_name in zip(results, ("cat", "cup"), strict=True):
        left, top, right, bottom = next(item.box for item in evidence.detections if item.name == class_name)
        assert left < 0.5 < right
        assert top < 0.5 < bottom
        # The wording depends on the precision.
        assert re.search({"cat": "cat|animal", "cup": "cup"}[class_name], evidence.captions[0].text)
    assert extract_at_both_depths(settings, memes) == (results, {})
    readers = settings.readers.model_copy(update={"caption_tokens": 3})
    assert extract_at_both_depths(settings.model_copy(update={"readers": readers}), memes[:1])[1] == {"caption": 1}
