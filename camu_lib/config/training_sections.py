"""The sections of the settings that control a retrain. docs/settings.md is generated from them."""

from typing import Literal, Self

from pydantic import Field, model_validator

from camu_lib.config.sections import Count, Fraction, PositiveCount, Section
from camu_lib.types import Depth


class Architecture(Section):
    """These settings define the architecture of the next model. A trained model stores its own in its manifest."""

    clip: str = Field(
        default="timm/ViT-B-16-SigLIP2@eee10eff6dd8cabae2d7f379d4e8cfcd352030aa",
        min_length=1,
        description="The open_clip model: a directory, a `repository@revision`, or an open_clip name as `NAME` or "
        "`NAME:TAG`.",
    )
    text_encoder: str = Field(
        default="sentence-transformers/paraphrase-multilingual-mpnet-base-v2@4328cf26390c98c5e3c738b4460a05b95f4911f5",
        description="The weights of a BERT-style text encoder. An empty string selects the text encoder of `clip`.",
    )
    tuned_layers: Count = Field(default=8, description="The number of final text layers that can be fine-tuned.")
    rank: Count = Field(
        default=32,
        description="The LoRA rank in those layers. 0 fine-tunes them in full, which needs a learning rate near 1e-4.",
    )
    window_tokens: int = Field(default=64, ge=24, description="The maximum length of a candidate, in tokens.")
    scorer_widths: tuple[PositiveCount, ...] = Field(
        default=(256, 256, 128), description="The hidden sizes of the caption scorer."
    )
    fusion_width: int = Field(default=256, ge=8, multiple_of=8, description="The hidden size of the fusion head.")
    patch_grid: Count = Field(
        default=4,
        description="The number of image patches per side that cross-attention receives. 0 uses the pooled vector.",
    )


class TrainingSettings(Section):
    """These settings control how a challenger is trained and calibrated."""

    min_new_labels: PositiveCount = Field(
        default=200, description="The number of new labels that `camu retrain` waits for."
    )
    start: Literal["starter", "pretrained"] = Field(
        default="starter",
        description="The initial weights. `pretrained` is also used if `[model]` selects a different text encoder or"
        " scorer than the starter's.",
    )
    depth: Depth = Field(
        default="screen", description="`full` also grounds and captions the labelled memes, and trains on the captions."
    )
    layers: Count = Field(
        default=0,
        description="The number of final text layers that train, up to `model.tuned_layers`. It is the paper's n.",
    )
    judge_labels: bool = Field(
        default=True, description="Whether a retrain also learns from the judge's confident answers."
    )
    linear_path: bool = Field(default=True, description="Whether to fit the linear path before gradient descent.")
    require_gain: bool = Field(
        default=True, description="Whether an epoch must clearly beat the linear path on validation to be kept."
    )
    epochs: Count = Field(default=20, description="The maximum number of epochs.")
    patience: PositiveCount = Field(
        default=5,
        description="The number of epochs without improvement that stops training, once 200 batches have run.",
    )
    batch_size: PositiveCount = Field(
        default=32, description="The number of rows in a batch, which is capped at a tenth of the labels."
    )
    accumulate: PositiveCount = Field(default=1, description="The number of batches for each optimizer step.")
    learning_rate: float = Field(
        default=1e-3, gt=0, description="The peak learning rate of AdamW. The rate warms up and then decays to zero."
    )
    weight_decay: float = Field(default=0.01, ge=0, description="The weight decay of AdamW.")
    focal_gamma: float = Field(default=0.0, ge=0, description="The exponent of the focal loss. 0 gives cross-entropy.")
    relevance_weight: float = Field(default=0.5, ge=0, description="The weight of the caption scorer's loss.")
    relevance_pooling: Literal["logsumexp", "mean"] = Field(
        default="logsumexp", description="How that loss pools the candidates' logits. The paper uses `mean`."
    )
    contrastive_weight: float = Field(
        default=0.0, ge=0, description="The weight of the contrastive loss between an image and its selected candidate."
    )
    learn_loss_weights: bool = Field(default=False, description="Whether to learn a log-variance for each loss.")
    caption_dropout: Fraction = Field(
        default=0.5, description="The probability that a caption is withheld, so that one model serves both depths."
    )
    expected_hateful_rate: float = Field(
        default=0.05, gt=0, lt=0.5, description="The hateful rate of the upload stream that scores are calibrated to."
    )
    false_hateful_rate: Fraction = Field(
        default=0.003, description="The fraction of ordinary benign rows that may be classified as `hateful`."
    )
    false_flag_rate: Fraction = Field(
        default=0.036,
        description="The fraction of ordinary benign rows that may be classified as `hateful` or `review`.",
    )
    cache_gb: float = Field(
        default=10.0,
        ge=0,
        description="The size of the activation cache between retrains, in gigabytes. It grows as needed during one.",
    )
    seed: int = Field(default=0, description="The random seed.")

    @model_validator(mode="after")
    def _validate_has_trainable_component(self) -> Self:
        if not (self.epochs or self.linear_path):
            raise ValueError("nothing would train with epochs=0 and linear_path=false")
        return self


class PromotionSettings(Section):
    """These settings control when a challenger replaces the champion."""

    automatic: bool = Field(
        default=True,
        description="Whether a challenger that passes is promoted. Otherwise it is held for `camu models promote`.",
    )
    min_regression_auroc: Fraction = Field(
        default=0.95,
        description="A challenger is held if its AUROC on the regression set is below both this and the champion's.",
    )
    uploads_sampled: PositiveCount = Field(
        default=500, description="The number of recent uploads on which the two models are compared."
    )
    flag_ratio: float = Field(
        default=2.0,
        ge=1,
        description="The maximum ratio between the numbers of those uploads that the two models flag.",
    )
