"""The caption scorer, and the selection among a meme's candidates."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm


def build_caption_scorer(input_size: int, hidden_sizes: Sequence[int]) -> nn.Sequential:
    """Build an MLP that maps a candidate's vector to one logit."""
    sizes = [input_size, *hidden_sizes]
    dropout_rates = torch.linspace(0.5, 0.3, len(hidden_sizes), device="cpu").tolist()
    layers: list[nn.Module] = []
    for (in_size, out_size), rate in zip(pairwise(sizes), dropout_rates, strict=True):
        layers += [weight_norm(nn.Linear(in_size, out_size)), nn.LayerNorm(out_size), nn.GELU(), nn.Dropout(rate)]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], 1))


def select_candidates(logits: Tensor, temperature: float | None) -> Tensor:
    """Return a weight for each candidate. Padding has the logit -inf, and so the weight 0.

    Training passes a `temperature`, which samples one candidate by straight-through Gumbel-softmax.
    """
    if temperature is None:
        return logits.softmax(-1)
    return functional.gumbel_softmax(logits, tau=temperature, hard=True)
