"""Trains a challenger model from labels."""

import hashlib
import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from camu_lib.classifier.encoders.clip_checkpoints import pin_clip_revision
from camu_lib.classifier.encoders.text_encoder import load_text_encoder
from camu_lib.classifier.inference import serialize_weights
from camu_lib.classifier.network import Network
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import pin_revision
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.store.manifest import Manifest, ModelComponents
from camu_lib.training.calibration import calibrate_model
from camu_lib.training.data.dataset import TrainingDataset
from camu_lib.training.data.general_examples import read_regression_set
from camu_lib.training.data.splits import require_both_classes
from camu_lib.training.linear_fit import TEXT_OFFSET_SCALE
from camu_lib.training.metrics import compute_auroc
from camu_lib.training.parent_model import load_parent_model
from camu_lib.training.screening_threshold import exempt_textless_images
from camu_lib.training.trainer import Trainer
from camu_lib.types import CamuError, Label, get_utc_now

log = logging.getLogger(__name__)


def train_challenger(trainer: Trainer, comparison_labels: Sequence[Label] = ()) -> tuple[Manifest, bytes]:
    """Return the model's manifest and serialized weights. `Trainer.fit_network` describes `comparison_labels`."""
    dataset, network = trainer.dataset, trainer.network
    settings = dataset.settings
    fit = trainer.fit_network(comparison_labels)
    train_labels, validation_labels = trainer.train_labels, [example.label for example in trainer.validation_examples]
    hateful_rate = fmean(bool(label.hateful) for label in (*train_labels, *validation_labels))
    depth_examples = dataset.build_examples_at_both_depths(validation_labels)
    screen_logits, full_logits = map(trainer.predict_out_of_fold_logits, depth_examples)
    (slope, offset), thresholds = calibrate_model(
        fit.logits, (screen_logits, full_logits), validation_labels, hateful_rate, settings.training
    )
    image_dimensions = dataset.read_image_dimensions()
    if image_dimensions is None:
        [empty_logit] = trainer.predict_logits(dataset.build_examples_at_both_depths([Label(None, "", False)])[0])
        thresholds = exempt_textless_images(thresholds, float(expit(slope * empty_logit + offset)))
    weights, now = serialize_weights(network, trainer.parent.signal_directions), get_utc_now()
    sha256 = hashlib.sha256(weights).hexdigest()
    train_count = len(train_labels) if fit.epoch_count else len(trainer.optimism)
    counts = {"train_labels": train_count, "validation_labels": len(validation_labels), "epochs": fit.epoch_count}
    manifest = Manifest(
        version=f"{now:%Y%m%d-%H%M%S}-{sha256[:6]}",
        created_at=now,
        weights_sha256=sha256,
        architecture=settings.model,
        components=ModelComponents(
            image_dimensions=image_dimensions,
            linear_path=network.linear_path is not None,
            fusion=network.fusion is not None,
            text_offset_scale=TEXT_OFFSET_SCALE if network.linear_path else 1,
        ),
        calibration=(slope, offset),
        thresholds=thresholds,
        metrics={"validation_auroc": fit.auroc, "regression_auroc": _compute_regression_auroc(trainer)},
        training={
            **counts,
            "validation_hateful_labels": int(trainer.validation_targets.sum()),
            "parent": trainer.parent.version,
            "settings": settings.training.model_dump(),
        },
        image_signals=trainer.parent.image_signals,
    )
    dataset.runner.metrics.counts.update(counts)
    return manifest, weights


def _compute_regression_auroc(trainer: Trainer) -> float:
    """The sentences are paired with labelled images, because a model that relies on the image ignores them."""
    examples = trainer.dataset.build_examples_over_images(read_regression_set())
    return compute_auroc(np.array([example.label.hateful for example in examples]), trainer.predict_logits(examples))


def prepare_trainer(runner: StageRunner, train_labels: Sequence[Label], validation_labels: Sequence[Label]) -> Trainer:
    """Load the labelled memes and build the network."""
    assert runner.activation_cache is not None
    settings, training = runner.settings, runner.settings.training
    torch.manual_seed(training.seed)
    parent = load_parent_model(settings)
    text_encoder = load_text_encoder(settings.model, settings.compute)
    frozen_layer_count = max(text_encoder.frozen_layer_count, text_encoder.layer_count - training.layers)
    dataset = TrainingDataset(text_encoder, (parent.version, frozen_layer_count), runner, runner.activation_cache)
    train_labels = dataset.load_memes(train_labels, training.depth)
    validation_labels = dataset.load_memes(validation_labels, training.depth, force_ocr=True)
    require_both_classes([*train_labels, *validation_labels])
    if any(len({label.hateful for label in labels}) < 2 for labels in (train_labels, validation_labels)):
        raise CamuError(
            "too few labels have a readable image or a text: training and validation each need both classes"
        )
    log.info("Training on %d labels, validating on %d", len(train_labels), len(validation_labels))
    dimensions = dataset.read_image_dimensions()
    components = ModelComponents(
        image_dimensions=dimensions,
        linear_path=training.linear_path,
        fusion=dimensions is not None,
        text_offset_scale=TEXT_OFFSET_SCALE,
    )
    network = Network(text_encoder, settings.model, components)
    if components.linear_path and not parent.version:
        # These layers are untrained, and the linear path would fit their random output as if it were signal.
        for weight in (*network.text_head.parameters(), *network.caption_scorer[-1].parameters()):
            nn.init.zeros_(weight)
    network.load_state_dict(parent.weights, strict=False)
    text_encoder.freeze_layers(frozen_layer_count)
    return Trainer(network, dataset, train_labels, validation_labels, parent)


def pin_encoder_revisions(settings: Settings) -> Settings:
    """A model's manifest must name the exact pretrained weights that it was trained with."""
    architecture = settings.model
    pinned = {
        "clip": pin_clip_revision(architecture.clip),
        "text_encoder": architecture.text_encoder and pin_revision(architecture.text_encoder),
    }
    return settings.model_copy(update={"model": architecture.model_copy(update=pinned)})
