import pytest
import torch
from torch import nn

from camu_lib.execution.quantization import Int8Linear, PackedLinear


@torch.no_grad()
def test_int8_output_is_close_and_independent_of_the_batch():
    torch.manual_seed(0)
    linear, rows = nn.Linear(64, 48), torch.randn(2, 5, 64) * torch.logspace(-2, 2, 5)[:, None]
    rows[1, 0] = 0
    quantized, expected = Int8Linear(linear), linear(rows)
    assert ((quantized(rows) - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.025
    torch.testing.assert_close(quantized(rows[:1, :1]), quantized(rows)[:1, :1])


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_bf16"), reason="the CPU has no bfloat16")
@torch.no_grad()
def test_packed_output_equals_that_of_the_layer():
    torch.manual_seed(0)
    linear, rows = nn.Linear(64, 48).bfloat16(), torch.randn(2, 5, 64).bfloat16()
    torch.testing.assert_close(PackedLinear(linear)(rows), linear(rows))
