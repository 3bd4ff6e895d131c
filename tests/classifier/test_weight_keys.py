"""The safetensors keys must equal those that release 0.3.0 persisted."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.image_signals import split_signal_directions
from camu_lib.classifier.inference import Classifier, serialize_weights
from camu_lib.classifier.network import Network
from camu_lib.classifier.states import ImageStates
from camu_lib.classifier.weight_keys import convert_to_parameter_names, convert_to_stored_keys
from camu_lib.config.sections import ComputeSettings
from camu_lib.store.manifest import ModelComponents, read_manifest, read_weights
from camu_lib.types import CamuError
from camu_lib.utils.files import STARTER_DIRECTORY
from tests.support.tiny_encoders import IMAGE_DIMENSIONS, save_tiny_clip

GOLDEN = json.loads((Path(__file__).parents[1] / "released" / "0.3.0-identifiers.json").read_text())
COMPONENTS = ModelComponents(image_dimensions=IMAGE_DIMENSIONS, linear_path=True, fusion=True)
FLOAT32 = ComputeSettings(precision="float32")


def build_network(architecture):
    return Network(load_text_encoder(architecture, FLOAT32), architecture, COMPONENTS)


@pytest.mark.parametrize("rank", [0, 4])
def test_weight_keys_match_release_in_both_directions(tmp_path, rank):
    network = build_network(save_tiny_clip(tmp_path / "clip", rank=rank, tuned_layers=1))
    stored = safetensors.torch.load(serialize_weights(network))
    assert sorted(stored) == GOLDEN["weights"][f"rank {rank}"]
    expected = {name: weight.half() for name, weight in network.get_saved_parameters().items()}
    torch.testing.assert_close(convert_to_parameter_names(stored), expected, atol=0, rtol=0)


def test_starter_keys_round_trip():
    stored, _ = split_signal_directions(safetensors.torch.load(read_weights(STARTER_DIRECTORY)))
    assert convert_to_stored_keys(convert_to_parameter_names(stored)).keys() == stored.keys()


def test_unmapped_parameter_name_is_rejected():
    with pytest.raises(ValueError, match=r"no mapping for the weight renamed\.bias"):
        convert_to_stored_keys({"renamed.bias": 0})


@pytest.mark.parametrize("key", ["text_term.bias", "unknown.bias"])
def test_classifier_rejects_missing_or_unexpected_key(tmp_path, key):
    architecture = save_tiny_clip(tmp_path / "clip")
    stored = safetensors.torch.load(serialize_weights(build_network(architecture)))
    if stored.pop(key, None) is None:
        stored[key] = torch.zeros(1)
    manifest = read_manifest(STARTER_DIRECTORY).model_copy(
        update={"architecture": architecture, "components": COMPONENTS}
    )
    with pytest.raises(CamuError, match=f"the key {key} is missing or unexpected"):
        Classifier(manifest, FLOAT32, safetensors.torch.save(stored))


def test_image_state_keys_match_release():
    states = ImageStates(pooled=torch.zeros(2), patches=torch.ones(3, 2))
    stored = safetensors.torch.load(states.to_bytes())
    assert sorted(stored) == GOLDEN["image_states"]
    torch.testing.assert_close((stored["pooled"], stored["patches"]), (states.pooled, states.patches))
    torch.testing.assert_close(ImageStates.from_bytes(states.to_bytes()), states)
