import hashlib
import shutil

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.types import CamuError
from camu_lib.utils.files import STARTER_DIRECTORY


def test_auto_selects_high_scores_and_a_two_percent_audit_sample(settings):
    cascade = Cascade(StageRunner(settings), STARTER_DIRECTORY, "auto")
    hashes = [hashlib.sha256(str(number).encode()).hexdigest() for number in range(10_000)]
    assert all(cascade.needs_full_depth(sha256, cascade.thresholds.screen) for sha256 in hashes)
    assert sum(cascade.needs_full_depth(sha256, 0.0) for sha256 in hashes) == pytest.approx(200, abs=40)


def test_corrupt_model_weights_are_refused(tmp_path, settings):
    weights_path = shutil.copytree(STARTER_DIRECTORY, tmp_path / "model") / "weights.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:-1] + b"?")
    with pytest.raises(CamuError, match="does not match its manifest"):
        Cascade(StageRunner(settings), weights_path.parent, "screen")


def test_the_starter_is_under_30_megabytes():
    assert sum(path.stat().st_size for path in STARTER_DIRECTORY.iterdir()) <= 30e6


def test_compact_captions_are_made_only_near_the_review_threshold():
    def is_selected(score=0.1, **overrides):
        return Cascade(StageRunner(load_settings(**overrides)), STARTER_DIRECTORY, "auto").needs_full_depth(
            "f" * 64, score
        )

    assert not is_selected()
    assert is_selected(0.2)
    assert is_selected(readers={"captioner": "a/large-model@1"})
    assert is_selected(judge={"backend": "transformers"})
