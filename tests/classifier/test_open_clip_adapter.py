"""The adapter, which uses open_clip's private API, must match the models that its public API builds."""

import shutil

import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel

from camu_lib.classifier.encoders import open_clip_adapter as adapter
from camu_lib.classifier.encoders.clip_checkpoints import resolve_clip
from camu_lib.types import CamuError
from fixtures.paths import BENIGN_MEME
from tests.support.tiny_encoders import save_tiny_clip

CPU = torch.device("cpu")
TEXT = "das ist ein hund"


@pytest.fixture(params=["clip", "siglip", pytest.param("xlm-roberta", marks=pytest.mark.slow)])
def clip(request, tmp_path):
    if request.param == "xlm-roberta":
        return request.getfixturevalue("paper_weights")["CAMU_MODEL__CLIP"]
    return save_tiny_clip(tmp_path / "clip", siglip=request.param == "siglip").clip


def remove_weights(path, substring):
    save_file({name: weight.clone() for name, weight in load_file(path).items() if substring not in name}, path)


def test_text_backbone_matches_public_api(clip):
    backbone = adapter.load_clip_backbone(resolve_clip(clip), CPU, torch.float32)
    token_ids = torch.stack(backbone.tokenize_texts([TEXT], 32))
    mask = torch.ones_like(token_ids, dtype=torch.bool)
    hidden = backbone.run_layers(backbone.get_layers(), backbone.embed_tokens(token_ids), mask)
    pooled, tokens = backbone.pool_tokens(hidden, mask)
    name = f"local-dir:{clip}"
    model = open_clip.create_model(name, require_pretrained=True).eval()
    torch.testing.assert_close(pooled, model.encode_text(open_clip.get_tokenizer(name)([TEXT])))
    assert backbone.dimensions == (pooled.shape[-1], tokens.shape[-1])


def test_vision_encoder_and_transform_match_public_api(clip):
    checkpoint, image = resolve_clip(clip), Image.open(BENIGN_MEME)
    encoder = adapter.OpenClipImageEncoder(checkpoint, torch.float32)
    pixels = encoder.transform_image(image)
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{clip}")
    torch.testing.assert_close(pixels, transform(image))
    torch.testing.assert_close(encoder(pixels[None])[0], model.eval().encode_image(pixels[None]))


def test_hugging_face_tokenizer_matches_public_api(paper_weights):
    clip = paper_weights["CAMU_MODEL__CLIP"]
    expected = open_clip.get_tokenizer(f"local-dir:{clip}")([TEXT])
    torch.testing.assert_close(adapter.load_hugging_face_tokenizer(clip)([TEXT]), expected)


def test_unsupported_pooling_is_rejected(tmp_path):
    checkpoint = resolve_clip(save_tiny_clip(tmp_path / "clip").clip)
    checkpoint.model_config["text_cfg"]["pool_type"] = "first"
    with pytest.raises(CamuError, match="pool_type='first' is unsupported"):
        adapter.load_clip_backbone(checkpoint, CPU, torch.float32)


def test_missing_clip_weight_is_rejected(tmp_path):
    checkpoint = resolve_clip(save_tiny_clip(tmp_path / "clip").clip)
    remove_weights(checkpoint.weights_path, "visual.proj")
    with pytest.raises(CamuError, match=r"lacks the weight visual\.proj"):
        adapter.OpenClipImageEncoder(checkpoint, torch.float32)


def test_missing_standalone_weight_is_rejected(tmp_path, paper_weights):
    directory = shutil.copytree(paper_weights["CAMU_MODEL__CLIP"], tmp_path / "encoder")
    AutoModel.from_config(AutoConfig.from_pretrained(directory)).save_pretrained(directory)
    remove_weights(directory / "model.safetensors", "layer.3.output")
    with pytest.raises(CamuError, match=r"lacks the weight encoder\.layer\.3"):
        adapter.load_standalone_backbone(directory, 64, CPU, torch.float32)
