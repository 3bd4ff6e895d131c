"""Loads what a challenger inherits from the starter model."""

import logging
from dataclasses import dataclass, field

import safetensors.torch
from torch import Tensor

from camu_lib.classifier.image_signals import SIGNAL_KEY_PREFIX, split_signal_directions
from camu_lib.classifier.weight_keys import convert_to_parameter_names
from camu_lib.config.settings import Settings
from camu_lib.store.manifest import ImageSignal, read_manifest, read_weights
from camu_lib.utils.files import STARTER_DIRECTORY

log = logging.getLogger(__name__)
TEXT_ARCHITECTURE_FIELDS = {"text_encoder", "tuned_layers", "rank", "window_tokens", "scorer_widths"}


@dataclass(frozen=True)
class ParentModel:
    """The defaults describe a challenger that starts from the pretrained encoders alone."""

    version: str | None = None
    weights: dict[str, Tensor] = field(default_factory=dict)  # by parameter name
    image_signals: tuple[ImageSignal, ...] = ()
    signal_directions: dict[str, Tensor] = field(default_factory=dict)  # by stored key

    def get_zero_shot_direction(self) -> Tensor | None:
        """Return the first direction of the first signal, which contrasts hateful memes with ordinary ones."""
        return self.signal_directions[SIGNAL_KEY_PREFIX + self.image_signals[0].name][0] if self.image_signals else None


def load_parent_model(settings: Settings) -> ParentModel:
    """The parent is never the champion, whose weights would retain retracted labels and leak its validation rows."""
    if settings.training.start == "pretrained":
        return ParentModel()
    starter, fields = read_manifest(STARTER_DIRECTORY), TEXT_ARCHITECTURE_FIELDS
    if starter.architecture.model_dump(include=fields) != settings.model.model_dump(include=fields):
        log.info("Not initializing from the starter: the [model] settings select a different text encoder or scorer")
        return ParentModel()
    weights, directions = split_signal_directions(safetensors.torch.load(read_weights(STARTER_DIRECTORY)))
    if starter.architecture.clip != settings.model.clip:
        log.info("Not inheriting the starter's image signals: model.clip selects a different image encoder")
        return ParentModel(starter.version, convert_to_parameter_names(weights))
    return ParentModel(starter.version, convert_to_parameter_names(weights), starter.image_signals, directions)
