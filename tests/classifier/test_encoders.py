"""The split and cached encoders must match the full forward pass of the models that their libraries build."""

import open_clip
import pytest
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.initialization import no_init_weights

from camu_lib.classifier.encoders.clip_checkpoints import get_clip_weights, pin_clip_revision, resolve_clip
from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.encoders.open_clip_adapter import load_hugging_face_tokenizer
from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.states import ImageStates
from camu_lib.config.sections import ComputeSettings
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.pretrained_weights import resolve_weights
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME
from tests.support.tiny_encoders import save_tiny_clip

FLOAT32 = ComputeSettings(device="cpu", precision="float32")
TEXTS = ["a cat", "", "when the meeting could have been an email, and the email a nap", "das ist ein hund", "a dog"]
FLOAT16_TOLERANCE = 3e-3  # states are cached in half precision


@pytest.fixture(autouse=True)
def disabled_gradients():
    with torch.no_grad():
        yield


def load_reference_model(*arguments):
    with no_init_weights():  # the checkpoint replaces every weight, and random initialization takes seconds
        model, _, transform = open_clip.create_model_and_transforms(*arguments)
    return model.eval(), transform


def assert_pooled_texts_close(encoder, states, expected):
    torch.testing.assert_close(encoder(states).pooled, expected, atol=FLOAT16_TOLERANCE, rtol=0)


def assert_image_encoder_matches(architecture, model, transform, paths):
    memes = [Meme(path.read_bytes()) for path in paths]
    encode_memes = ImageEncoder.from_architecture(architecture, FLOAT32).load_model()
    states = [ImageStates.from_bytes(content) for content in encode_memes(list(map(ImageInput, memes)))]
    expected = model.encode_image(pixels := torch.stack([transform(meme.image) for meme in memes]))
    pooled = torch.stack([state.pooled for state in states]).float()
    torch.testing.assert_close(pooled, expected, atol=FLOAT16_TOLERANCE, rtol=1e-3)
    assert len(states[0].patches) == max(1, architecture.patch_grid**2)
    if architecture.patch_grid:
        outputs = model.visual.forward_intermediates(pixels, indices=1, normalize_intermediates=True)
        grid = torch.nn.functional.adaptive_avg_pool2d(outputs["image_intermediates"][0][0], architecture.patch_grid)
        torch.testing.assert_close(states[0].patches.float(), grid.flatten(1).T, atol=FLOAT16_TOLERANCE, rtol=1e-3)


@pytest.mark.slow
def test_default_text_encoder_matches_transformers():
    encoder = load_text_encoder(Architecture(), FLOAT32)
    directory = resolve_weights(Architecture().text_encoder)
    tokens = AutoTokenizer.from_pretrained(directory)(TEXTS, padding=True, return_tensors="pt")
    mask = tokens.attention_mask[..., None]
    expected = (AutoModel.from_pretrained(directory)(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
    assert_pooled_texts_close(encoder, encoder.compute_frozen_states(TEXTS), expected)


@pytest.mark.slow
def test_default_tokenizer_matches_open_clip():
    backbone = load_text_encoder(Architecture(), FLOAT32).backbone
    reference = load_hugging_face_tokenizer(str(resolve_weights(Architecture().text_encoder)))
    texts = [*TEXTS, "cafÃ© &amp;amp; \u201cquotes\u201d", " 第七天\n🐈 𓀀𓀁 x ", "word " * 200]
    assert [backbone.count_tokens(text) for text in texts] == [len(reference.encode(text)) for text in texts]
    torch.testing.assert_close(backbone.tokenize_texts(texts, 64), list(reference(texts, 64, pad=False)))


@pytest.mark.parametrize("siglip", [False, True])
@pytest.mark.parametrize(("tuned_layers", "rank"), [(0, 0), (2, 0), (2, 4), (3, 4)])
def test_tuned_native_text_encoder_matches_full_forward_pass(tmp_path, siglip, tuned_layers, rank):
    architecture = save_tiny_clip(tmp_path / "clip", siglip=siglip, tuned_layers=tuned_layers, rank=rank)
    encoder = load_text_encoder(architecture, FLOAT32)
    model, token_ids = encoder.backbone.model, encoder.backbone.tokenizer(TEXTS)
    states = encoder.compute_frozen_states(TEXTS)
    pretrained = open_clip.create_model(f"local-dir:{architecture.clip}", require_pretrained=True).eval()
    assert_pooled_texts_close(encoder, states, pretrained.encode_text(token_ids))

    trainable = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    assert {int(name.split(".")[2]) for name in trainable} == set(range(3 - tuned_layers, 3))
    for weight in trainable.values():
        weight.add_(torch.randn_like(weight) * 0.05)
    assert_pooled_texts_close(encoder, states, model(token_ids))


def test_tuned_layers_above_layer_count_is_rejected(tmp_path):
    with pytest.raises(CamuError, match="tuned_layers=4 exceeds the text encoder's 3 layers"):
        load_text_encoder(save_tiny_clip(tmp_path / "clip", tuned_layers=4), FLOAT32)


@pytest.mark.parametrize("pretrained", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_image_encoder_matches_open_clip(tmp_path, pretrained):
    architecture = Architecture() if pretrained else save_tiny_clip(tmp_path / "clip")
    model, transform = load_reference_model(f"local-dir:{resolve_weights(architecture.clip)}")
    assert_image_encoder_matches(architecture, model, transform, [BENIGN_MEME, HATEFUL_MEME])


@pytest.mark.parametrize("variant", ["xlm-roberta", "ViT-B-16"])
def test_paper_encoders_match_open_clip(paper_weights, variant):
    clip = variant if variant == "ViT-B-16" else paper_weights["CAMU_MODEL__CLIP"]
    name = "ViT-B-16-quickgelu" if variant == "ViT-B-16" else f"local-dir:{clip}"
    model, transform = load_reference_model(name, str(resolve_clip(clip).weights_path))
    architecture = Architecture(clip=clip, text_encoder="", tuned_layers=4, rank=0, window_tokens=77, patch_grid=0)
    encoder = load_text_encoder(architecture, FLOAT32)
    expected = model.encode_text(open_clip.get_tokenizer(name)(TEXTS))
    assert_pooled_texts_close(encoder, encoder.compute_frozen_states(TEXTS), expected)
    assert_image_encoder_matches(architecture, model, transform, [BENIGN_MEME])


@pytest.mark.slow
def test_model_name_resolves_to_pinned_weights():
    assert get_clip_weights("xlm-roberta-large-ViT-H-14")[0].startswith("laion/CLIP-ViT-H-14-frozen-xlm-roberta-large")
    assert get_clip_weights("ViT-B-16:laion2b_s34b_b88k")[0] == "laion/CLIP-ViT-B-16-laion2B-s34B-b88K@main"
    pinned = pin_clip_revision("ViT-L-14")
    assert pinned == "ViT-L-14:openai@18d0535469bb561bf468d76c1d73aa35156c922b" == pin_clip_revision(pinned)
    assert get_clip_weights(pinned) == get_clip_weights("ViT-L-14")


@pytest.mark.parametrize(
    ("name", "message"), [("ViT-Z", "neither a directory nor"), ("ViT-g-14", "TAG is one of laion2b")]
)
def test_unknown_or_ambiguous_model_name_is_rejected(name, message):
    with pytest.raises(CamuError, match=message):
        resolve_clip(name)
