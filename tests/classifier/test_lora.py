import copy

import pytest
import torch
from torch import nn

from camu_lib.classifier.encoders.lora import LoraLinear, make_tunable, merge_lora_updates


def build_tuned_layer(dtype):
    torch.manual_seed(0)
    layer = nn.Sequential(nn.Linear(8, 6, dtype=dtype))
    make_tunable(layer, rank=2)
    nn.init.normal_(layer[0].lora_b.weight)
    return layer


def test_merge_preserves_output():
    layer, inputs = build_tuned_layer(torch.float32), torch.randn(3, 8)
    merged = copy.deepcopy(layer)
    merge_lora_updates(merged)
    assert not isinstance(merged[0], LoraLinear)
    torch.testing.assert_close(merged(inputs), layer(inputs))
    torch.testing.assert_close((merged[0].weight, merged[0].bias), (layer[0].weight, layer[0].bias))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_merge_skips_16_bit_layers(dtype):
    layer = build_tuned_layer(dtype)
    merge_lora_updates(layer)
    assert isinstance(layer[0], LoraLinear)
    assert layer[0].lora_a.weight.dtype == torch.float32
