"""A model on disk: `weights.safetensors`, and a manifest that pins everything else that a score depends on."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from camu_lib.config.sections import ScanSettings
from camu_lib.config.training_sections import Architecture
from camu_lib.types import CamuError, Thresholds, summarize_error
from camu_lib.utils.intervals import estimate_auroc_from_counts

MODEL_FORMAT = 2  # format 1 lacks `image_signals` and `text_offset_scale`
MANIFEST_FILE_NAME, WEIGHTS_FILE_NAME = "manifest.json", "weights.safetensors"
# An alias is the key in manifest.json. An unknown key is an error, so that a renamed field cannot load as its default.
STORED_FORMAT = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)


class ModelComponents(BaseModel):
    """The optional components of a model, in addition to its text term."""

    model_config = STORED_FORMAT

    # Of the pooled vector and of a patch. None if the model does not use images.
    image_dimensions: Annotated[tuple[int, int] | None, Field(alias="picture_sizes")] = None
    linear_path: bool = False
    fusion: bool = False
    # It multiplies the text logit in the linear path's offset.
    text_offset_scale: Annotated[float, Field(exclude_if=lambda scale: scale == 1)] = 1


class SignalCondition(BaseModel):
    """It is met if `direction @ image_embedding + text_weight * text_logit >= threshold`."""

    model_config = STORED_FORMAT

    threshold: float
    text_weight: float = 0


class ImageSignal(BaseModel):
    """It fires if all its conditions are met. Their directions are in the weights file."""

    model_config = STORED_FORMAT

    name: str
    description: str  # a sentence for moderators
    conditions: tuple[SignalCondition, ...]


class Manifest(BaseModel):
    model_config = STORED_FORMAT

    format: int = MODEL_FORMAT
    version: str
    created_at: datetime
    weights_sha256: str
    architecture: Architecture
    components: Annotated[ModelComponents, Field(alias="parts")]
    calibration: tuple[float, float]  # score = sigmoid(slope * logit + offset)
    thresholds: Thresholds
    metrics: dict[str, float]
    training: dict[str, Any]
    image_signals: Annotated[tuple[ImageSignal, ...], Field(exclude_if=lambda signals: not signals)] = ()

    def uses_images(self, scan: ScanSettings) -> bool:
        return self.components.image_dimensions is not None or (scan.image_signals and bool(self.image_signals))

    def format_validation_auroc(self) -> str:
        if "validation_auroc" not in self.metrics:
            return "not measured: its labels came from the judge"
        auroc, label_count = self.metrics["validation_auroc"], self.training["validation_labels"]
        if (hateful_count := self.training.get("validation_hateful_labels")) is None:  # trained before release 0.4.0
            return f"{auroc:.3f} (interval not recorded) on {label_count:,} validation labels"
        estimate = estimate_auroc_from_counts(auroc, hateful_count, label_count - hateful_count)
        return f"{estimate} on {label_count:,} validation labels, {hateful_count:,} of them hateful"

    def to_row(self) -> dict[str, Any]:
        return {
            "model_version": self.version,
            "created_at": self.created_at,
            "hateful_threshold": self.thresholds.hateful,
            "review_threshold": self.thresholds.review,
            "manifest": self.model_dump_json(),
        }


def read_manifest(model_directory: Path) -> Manifest:
    path = model_directory / MANIFEST_FILE_NAME
    try:
        values = json.loads(path.read_bytes())
        if values["format"] > MODEL_FORMAT:
            raise CamuError(f"the model in {model_directory} is from a newer release; upgrade CAMU")
        return Manifest.model_validate(values)
    except ValidationError as error:
        details = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise CamuError(f"cannot read {path}: {details}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CamuError(f"cannot read {path}: {summarize_error(error)}") from error


def read_weights(model_directory: Path) -> bytes:
    path = model_directory / WEIGHTS_FILE_NAME
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != read_manifest(model_directory).weights_sha256:
        raise CamuError(f"{path} is missing or corrupt: its SHA-256 does not match its manifest")
    return content
