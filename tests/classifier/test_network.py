import math

import pytest
import torch

from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.linear_path import hash_character_ngrams
from camu_lib.classifier.network import Network
from camu_lib.classifier.scorer import select_candidates
from camu_lib.classifier.states import ImageStates, MemeStates
from camu_lib.config.sections import ComputeSettings
from camu_lib.config.training_sections import TrainingSettings
from camu_lib.store.manifest import ModelComponents
from camu_lib.training.losses import TrainingLoss
from tests.support.tiny_encoders import IMAGE_DIMENSIONS, save_tiny_clip


@pytest.fixture
def network(tmp_path):
    architecture = save_tiny_clip(tmp_path / "clip")
    text_encoder = load_text_encoder(architecture, ComputeSettings(precision="float32"))
    components = ModelComponents(image_dimensions=IMAGE_DIMENSIONS, linear_path=True, fusion=True)
    return Network(text_encoder, architecture, components).eval()


def build_states(network, *texts, has_image=True):
    image = ImageStates(torch.randn(IMAGE_DIMENSIONS[0]), torch.randn(4, IMAGE_DIMENSIONS[1])) if has_image else None
    return MemeStates(network.text_encoder.compute_frozen_states(texts), image, 1, hash_character_ngrams(texts[0]))


def test_image_contribution_is_initially_zero(network):
    meme = build_states(network, "a cat", "a dog")
    assert network([meme]).logits == network([meme._replace(image=None)]).logits


def test_logit_is_independent_of_batch(network):
    for weight in (network.fusion.output_layer.weight, *network.linear_path.parameters()):
        torch.nn.init.normal_(weight)
    memes = [
        build_states(network, "short"),
        build_states(network, "no image here", "at all", has_image=False),
        build_states(network, "one", "two of these", "a third candidate that is longer than the others"),
    ]
    output = network(memes)
    torch.testing.assert_close(output.logits, torch.cat([network([meme]).logits for meme in memes]))
    assert (output.candidate_weights > 0).sum(1).tolist() == [1, 2, 3]


def test_training_samples_one_candidate_by_softmax():
    torch.manual_seed(0)
    logits = torch.tensor([[0.0, math.log(3), -math.inf]]).repeat(4000, 1).requires_grad_()
    weights = select_candidates(logits, temperature=0.5)
    assert set(weights.detach().round(decimals=5).unique().tolist()) == {0, 1}
    assert weights.mean(0).tolist() == pytest.approx([0.25, 0.75, 0], abs=0.03)
    weights[:, 0].sum().backward()
    assert logits.grad.sum(0).sign().tolist() == [1, -1, 0]


@pytest.mark.parametrize("contrastive", [False, True])
def test_gradients_reach_every_trainable_parameter(network, contrastive):
    network.linear_path.requires_grad_(False)
    parameters = network.get_saved_parameters()
    for weight in parameters.values():
        weight.data += torch.randn_like(weight) * 0.1  # a zero-initialized layer blocks the gradients of earlier ones
    overrides = {"contrastive_weight": 1, "learn_loss_weights": True, "focal_gamma": 2} if contrastive else {}
    criterion = TrainingLoss(TrainingSettings(**overrides))
    memes = [build_states(network, "a cat", "a dog on a log"), build_states(network, "a hen")]
    criterion(network.train()(memes, temperature=1.0), torch.tensor([1.0, 0.0])).backward()
    without_gradient = {name for name, weight in parameters.items() if weight.grad is None or not weight.grad.any()}
    assert without_gradient == {"linear_path.dense_weight", "linear_path.ngram_weight"}
    assert (criterion.log_variances.grad is not None) == contrastive


def test_linear_text_features_exclude_captions(network):
    meme = build_states(network, "the text", "a caption and the text")
    with_caption, without_caption = network([meme, meme._replace(candidates=meme.candidates[:1])]).features.text
    torch.testing.assert_close(with_caption, without_caption)
