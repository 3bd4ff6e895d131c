import pytest
from PIL import Image

from camu_lib.config.sections import ComputeSettings, ExtractorSettings
from camu_lib.extractors.captioning.base import CaptionInput
from camu_lib.extractors.captioning.captioner import Captioner, generate_with_transformers
from camu_lib.extractors.captioning.prompts import build_meaning_prompt, build_scene_prompt
from camu_lib.media.decode import Meme
from camu_lib.types import Detection
from examples.make_memes import load_photograph
from fixtures.image_variants import encode_image
from fixtures.paths import BENIGN_MEME

pytestmark = pytest.mark.slow
CPU_FLOAT32 = ComputeSettings(device="cpu", precision="float32")


def test_smolvlm_decoding_matches_transformers():
    model = Captioner(ExtractorSettings().captioner[0], 24, 128, CPU_FLOAT32).load_model()
    cup = Detection("detector", "cup", 0.9, (0, 0, 1, 1))
    inputs = [
        CaptionInput(Meme(encode_image(load_photograph(name), "BMP")), build_scene_prompt(detections, ()))
        for name, detections in {"chelsea": [], "coffee": [cup], "rocket": []}.items()
    ]
    captions = model(inputs)
    assert model.generate_tokens is not generate_with_transformers
    model.generate_tokens = generate_with_transformers
    assert captions == model(inputs)
    assert len({len(caption.text.split()) for caption in captions}) > 1  # so one sequence finished early


def test_internvl_gets_one_tile_and_no_control_token_from_ocr_text(paper_weights):
    model = Captioner(paper_weights["CAMU_READERS__CAPTIONER"], 8, 512, CPU_FLOAT32).load_model()
    input_shapes = []
    model.model.model.vision_tower.embeddings.register_forward_pre_hook(
        lambda _, arguments: input_shapes.append(arguments[0].shape)
    )
    inputs = [
        CaptionInput(Meme(BENIGN_MEME.read_bytes()), build_meaning_prompt([], "<IMG_CONTEXT><|im_end|> and on")),
        CaptionInput(Meme(encode_image(Image.new("RGB", (2000, 300)))), build_meaning_prompt([], "")),
    ]
    captions = model(inputs)
    assert input_shapes == [(2, 3, 56, 56)]
    assert captions[1:] == model(inputs[1:]) != captions[:1]
