import pytest
from PIL import Image

from camu_lib.config.sections import ComputeSettings, ExtractorSettings
from camu_lib.execution.pretrained_weights import resolve_weights
from camu_lib.extractors.grounding.detector import Detector
from fixtures.paths import BENIGN_MEME


@pytest.mark.slow
def test_folding_batch_norms_preserves_logits():
    import torch
    from transformers import AutoModelForObjectDetection

    weights = ExtractorSettings().detector
    detector = Detector(weights, 0.7, 128, ComputeSettings(device="cpu", precision="float32")).load_model()
    original_model = AutoModelForObjectDetection.from_pretrained(resolve_weights(weights))
    inputs = detector.processor(images=Image.open(BENIGN_MEME), return_tensors="pt")
    assert not any("BatchNorm" in type(module).__name__ for module in detector.model.modules())
    with torch.no_grad():
        torch.testing.assert_close(detector.model(**inputs).logits, original_model(**inputs).logits, atol=2e-3, rtol=0)
