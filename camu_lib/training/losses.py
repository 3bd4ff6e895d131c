"""The classification, relevance and contrastive losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from camu_lib.classifier.network import NetworkOutput
from camu_lib.config.training_sections import TrainingSettings

CONTRASTIVE_TEMPERATURE = 0.07


def compute_focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    # The clamp keeps the gradient finite where a prediction equals its target.
    return ((1 - torch.exp(-cross_entropy)).clamp_min(1e-8) ** gamma * cross_entropy).mean()


def pool_relevance(relevance: Tensor, pooling: str) -> Tensor:
    """Under log-sum-exp one hateful candidate suffices, so the scorer learns to rank them. The paper uses the mean."""
    if pooling == "logsumexp":
        return relevance.logsumexp(-1)
    mask = relevance.isfinite()
    return relevance.masked_fill(~mask, 0).sum(-1) / mask.sum(-1)


def compute_contrastive_loss(images: Tensor, texts: Tensor) -> Tensor:
    """Compute the symmetric InfoNCE loss of paired embeddings."""
    logits = functional.normalize(images, dim=-1) @ functional.normalize(texts, dim=-1).T / CONTRASTIVE_TEMPERATURE
    targets = torch.arange(len(logits), device=logits.device)
    return (functional.cross_entropy(logits, targets) + functional.cross_entropy(logits.T, targets)) / 2


class TrainingLoss(nn.Module):
    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.settings = settings
        self.log_variances = nn.Parameter(torch.zeros(3), requires_grad=settings.learn_loss_weights)

    def forward(self, output: NetworkOutput, targets: Tensor) -> Tensor:
        settings, log_variances = self.settings, self.log_variances
        losses = {0: compute_focal_loss(output.logits, targets, settings.focal_gamma)}  # by index in log_variances
        if settings.relevance_weight:
            pooled = pool_relevance(output.relevance, settings.relevance_pooling)
            losses[1] = settings.relevance_weight * compute_focal_loss(pooled, targets, settings.focal_gamma)
        if settings.contrastive_weight and output.embeddings is not None:
            losses[2] = settings.contrastive_weight * compute_contrastive_loss(*output.embeddings)
        terms = [loss * torch.exp(-log_variances[index]) + log_variances[index] for index, loss in losses.items()]
        return torch.stack(terms).sum()
