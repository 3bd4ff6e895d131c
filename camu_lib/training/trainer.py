"""Fits the linear path, trains the rest by gradient descent, and keeps the weights that validate best."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from camu_lib.classifier.network import Network, NetworkOutput
from camu_lib.execution.devices import resolve_device
from camu_lib.training.data.dataset import Example, TrainingDataset
from camu_lib.training.data.general_examples import generate_general_examples
from camu_lib.training.linear_fit import FeatureChunk, fit_linear_path
from camu_lib.training.losses import TrainingLoss
from camu_lib.training.metrics import FloatArray, compute_auroc, estimate_auroc_gain
from camu_lib.training.parent_model import ParentModel
from camu_lib.types import CamuError, Label
from camu_lib.utils.files import ensure_directory

log = logging.getLogger(__name__)
MAX_GRADIENT_NORM = 2.0
WARMUP_FRACTION = 0.03  # of the whole schedule
MIN_BATCHES_BEFORE_EARLY_STOP = 200  # the fusion head starts on a loss plateau
SUFFICIENT_AUROC_GAIN = 0.05
MIN_BATCHES_PER_EPOCH = 10  # a small dataset needs as many steps to leave that plateau
AUGMENTATION_COUNT = 4  # distinct augmentations of a text; later epochs reuse their cached states
INFERENCE_BATCH_SIZE = 128
MAX_REPLAY_COUNT = 1000
LOG_INTERVAL_SECONDS = 120


class FitResult(NamedTuple):
    epoch_count: int  # 0 if only the linear path was fitted
    auroc: float
    logits: FloatArray  # one for each validation label, from weights that were not fitted to it


class Trainer:
    def __init__(
        self,
        network: Network,
        dataset: TrainingDataset,
        train_labels: Sequence[Label],
        validation_labels: Sequence[Label],
        parent: ParentModel,
    ) -> None:
        self.parent = parent
        self.network = network
        self.dataset = dataset
        self.train_labels = train_labels
        self.settings = dataset.settings.training
        self.rng = Random(self.settings.seed)
        # Only training the text layers can erase what the parent knows about text.
        replay_count = min(len(train_labels) // 2, MAX_REPLAY_COUNT) if parent.version and self.settings.layers else 0
        self.descent_labels = [*train_labels, *generate_general_examples(replay_count, 0.5, "replay")]
        self.sampling_offsets = [self.rng.random() for _ in self.descent_labels]
        self.validation_examples = dataset.sample_examples(
            validation_labels, _list_filler_texts(validation_labels), "validation", self.settings.caption_dropout
        )
        self.validation_targets = np.array([label.hateful for label in validation_labels])
        self.optimism: Mapping[str, float] = {}  # by family
        self.criterion = TrainingLoss(self.settings).to(network.text_head.weight.device)

    def fit_network(self, comparison_labels: Sequence[Label] = ()) -> FitResult:
        """Gradient descent holds out the validation and comparison labels. The linear path alone is fitted to all."""
        if self.network.linear_path is None:
            return self._run_gradient_descent()
        if self.settings.epochs and (self.network.fusion or self.settings.layers) and (fit := self._try_descent()):
            return fit
        self.network.fusion = None
        comparison_labels = self.dataset.load_memes(comparison_labels, self.settings.depth, force_ocr=True)
        self.fit_linear_path([*self.validation_examples, *self._sample_examples(comparison_labels, 0)])
        return self._run_validation(0)

    def predict_out_of_fold_logits(self, examples: Sequence[Example]) -> FloatArray:
        return self.predict_logits(examples) - self._get_optimism(examples)

    def _get_optimism(self, examples: Sequence[Example]) -> FloatArray:
        """Subtracting it from a logit gives the out-of-fold logit. It is 0 for a label that was not fitted."""
        return np.array([self.optimism.get(example.label.family, 0.0) for example in examples])

    def _try_descent(self) -> FitResult | None:
        """Return None, and restore the weights, if gradient descent does not improve on the linear path."""
        self.fit_linear_path()
        linear_fit, linear_weights = self._run_validation(0), self._copy_weights()
        descent_fit = self._run_gradient_descent()
        # The best of many epochs can show a gain by chance, so a small gain must exceed three standard errors.
        gain = estimate_auroc_gain(self.validation_targets, descent_fit.logits, linear_fit.logits)
        if not self.settings.require_gain or gain.low > min(max(gain.value, 0) / 3, SUFFICIENT_AUROC_GAIN):
            return descent_fit
        log.info("No epoch significantly improved validation AUROC; keeping only the linear path")
        self.network.load_state_dict(linear_weights, strict=False)
        return None

    def fit_linear_path(self, extra_examples: Sequence[Example] = ()) -> None:
        network, examples = self.network, [*self._sample_examples(self.train_labels, 0), *extra_examples]
        assert network.linear_path is not None
        chunks = (
            FeatureChunk(output.features, _build_targets(batch), torch.tensor([item.label.weight for item in batch]))
            for batch, output in self._iterate_outputs(examples)
        )
        cache_directory = ensure_directory(self.dataset.settings.home, "cache")
        with (
            self.dataset.runner.metrics.measure_time("linear_path"),
            TemporaryDirectory(dir=cache_directory) as spool_directory,
        ):
            direction = self.parent.get_zero_shot_direction() if network.pooled_image_size else None
            fit = fit_linear_path(chunks, Path(spool_directory), direction)
        network.linear_path.load_state_dict(fit.state_dict)
        for module in (network.linear_path, network.text_head, network.candidate_norm):
            module.requires_grad_(False)
        self.optimism = dict(zip((item.label.family for item in examples), fit.optimism.tolist(), strict=True))

    def create_optimizer(self) -> torch.optim.Optimizer:
        parameters = (*self.network.parameters(), *self.criterion.parameters())
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        return torch.optim.AdamW(trainable, weight_decay=self.settings.weight_decay, fused=True)

    @cached_property
    def gradient_scaler(self) -> torch.amp.GradScaler:
        """In float16, the small gradients of the text layers underflow to zero unless the loss is scaled."""
        device, dtype = resolve_device(self.network.text_encoder.compute)
        return torch.amp.GradScaler(device.type, init_scale=2**12, enabled=dtype == torch.float16)

    def run_epoch(self, optimizer: torch.optim.Optimizer, epoch_index: int, epoch_count: int) -> int:
        """Return the number of batches."""
        settings, scaler = self.settings, self.gradient_scaler
        # Systematic sampling: a label of weight 1/3 is in every third epoch, so training covers all of a large file.
        labels = [
            label
            for label, offset in zip(self.descent_labels, self.sampling_offsets, strict=True)
            if int(offset + (epoch_index + 1) * label.weight) > int(offset + epoch_index * label.weight)
        ]
        batches = _build_batches(self._sample_examples(labels, epoch_index), settings.batch_size, self.rng)
        self.network.train()
        logged_at, losses = time.monotonic(), []
        with self.dataset.runner.metrics.measure_time("train"):
            for step, batch in enumerate(batches, 1):
                progress = (epoch_index + (step - 0.5) / len(batches)) / epoch_count
                loss = self._compute_loss(batch, temperature=0.1**progress)
                scaler.scale(loss / settings.accumulate).backward()
                if step % settings.accumulate == 0 or step == len(batches):
                    [group] = optimizer.param_groups
                    group["lr"] = settings.learning_rate * min(progress / WARMUP_FRACTION, 1 - progress)
                    scaler.unscale_(optimizer)
                    torch.nn.utils.clip_grad_norm_(group["params"], MAX_GRADIENT_NORM, foreach=True)
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
                losses.append(loss.item())
                if time.monotonic() - logged_at > LOG_INTERVAL_SECONDS:
                    message = "Epoch %d: batch %d of %d, loss %.3f"
                    log.info(message, epoch_index + 1, step, len(batches), np.mean(losses))
                    logged_at, losses = time.monotonic(), []
        return len(batches)

    def predict_logits(self, examples: Sequence[Example]) -> FloatArray:
        return torch.cat([output.logits for _, output in self._iterate_outputs(examples)]).double().cpu().numpy()

    def _compute_loss(self, batch: Sequence[Example], temperature: float) -> Tensor:
        output = self.network([self.dataset.read_states(example) for example in batch], temperature=temperature)
        # The linear path was fitted to these rows. Subtracting its optimism trains the rest on out-of-fold residuals.
        optimism = output.logits.new_tensor(self._get_optimism(batch))
        targets = _build_targets(batch).to(optimism)
        loss: Tensor = self.criterion(output._replace(logits=output.logits - optimism), targets)
        return loss

    def _run_gradient_descent(self) -> FitResult:
        optimizer, batch_count = self.create_optimizer(), 0
        best_fit, best_weights = FitResult(0, -math.inf, np.empty(0)), {}
        for epoch in range(1, self.settings.epochs + 1):
            batch_count += self.run_epoch(optimizer, epoch - 1, self.settings.epochs)
            # Of two epochs with equal AUROC, the later is more confident.
            if (fit := self._run_validation(epoch)).auroc >= best_fit.auroc:
                best_fit, best_weights = fit, self._copy_weights()
            elif (
                epoch - best_fit.epoch_count >= self.settings.patience and batch_count >= MIN_BATCHES_BEFORE_EARLY_STOP
            ):
                break
        self.network.load_state_dict(best_weights, strict=False)
        return best_fit

    def _run_validation(self, epoch_count: int) -> FitResult:
        logits = self.predict_out_of_fold_logits(self.validation_examples)
        if not np.isfinite(logits).all():
            raise CamuError(f"training diverged; lower training.learning_rate, which is {self.settings.learning_rate}")
        auroc = compute_auroc(self.validation_targets, logits)
        log.info("%s: validation AUROC %.4f", f"Epoch {epoch_count}" if epoch_count else "Linear path", auroc)
        return FitResult(epoch_count, auroc, logits)

    def _iterate_outputs(self, examples: Sequence[Example]) -> Iterator[tuple[Sequence[Example], NetworkOutput]]:
        self.network.eval()
        for batch in batched(examples, INFERENCE_BATCH_SIZE, strict=False):
            with torch.no_grad():
                output = self.network([self.dataset.read_states(example) for example in batch])
            yield batch, output

    def _sample_examples(self, labels: Sequence[Label], epoch_index: int) -> list[Example]:
        seed = f"{self.settings.seed} {epoch_index % AUGMENTATION_COUNT}"
        filler_texts = _list_filler_texts(self.train_labels)
        return self.dataset.sample_examples(labels, filler_texts, seed, self.settings.caption_dropout)

    def _copy_weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.network.get_saved_parameters().items()}


def _build_targets(examples: Sequence[Example]) -> Tensor:
    return torch.tensor([example.label.hateful for example in examples], dtype=torch.float32)


def _build_batches(examples: Sequence[Example], max_batch_size: int, rng: Random) -> list[tuple[Example, ...]]:
    """Return shuffled batches, each of similar text lengths to minimize padding."""
    batch_size = min(max_batch_size, max(2, len(examples) // MIN_BATCHES_PER_EPOCH))
    ordered = sorted(examples, key=lambda item: len(item.candidates[0].text) * rng.uniform(0.9, 1.1) + rng.random())
    batches = list(batched(ordered, batch_size, strict=False))
    rng.shuffle(batches)
    return batches


def _list_filler_texts(labels: Sequence[Label]) -> list[str]:
    return [label.text for label in labels if label.text and label.ordinary and not label.hateful]
