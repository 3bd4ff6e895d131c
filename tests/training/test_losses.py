import math

import pytest
import torch

from camu_lib.training.losses import compute_contrastive_loss, compute_focal_loss, pool_relevance


def test_focal_loss_matches_closed_form():
    assert compute_focal_loss(torch.zeros(1), torch.ones(1), 0) == pytest.approx(math.log(2))
    assert compute_focal_loss(torch.zeros(1), torch.ones(1), 2) == pytest.approx(math.log(2) / 4)


def test_relevance_pooling_ignores_padding():
    relevance = torch.tensor([[1.0, 3.0, -math.inf]])
    assert pool_relevance(relevance, "mean") == 2
    assert pool_relevance(relevance, "logsumexp") == pytest.approx(math.log(math.e + math.e**3))


def test_contrastive_loss_matches_closed_form():
    assert compute_contrastive_loss(torch.ones(4, 3), torch.ones(4, 3)) == pytest.approx(math.log(4))
    assert compute_contrastive_loss(torch.eye(4), torch.eye(4)) < 1e-5
