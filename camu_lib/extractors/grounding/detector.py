"""The closed-set detection stage: finds objects of the classes that a model such as DETR was trained on."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Self

from camu_lib.config.sections import ComputeSettings, get_model_name
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles, resolve_weights
from camu_lib.extractors.base import Extractor
from camu_lib.media.decode import Meme
from camu_lib.types import Detection, Evidence
from camu_lib.utils.stable_hash import KeyPart

if TYPE_CHECKING:
    from torch import Tensor, nn

BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Detector(Extractor[Meme, tuple[Detection, ...]]):
    stage_type = "detect"
    version = 2
    batch_size = 8

    weights: str
    threshold: float
    image_size: int
    compute: ComputeSettings

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        readers = settings.readers
        if not readers.detector or readers.tagger:
            return []
        return [cls(readers.detector, readers.detection_threshold, readers.detection_side, settings.compute)]

    def load_model(self) -> DetectorModel:
        return DetectorModel(self)

    def list_weights(self) -> dict[str, WeightFiles]:
        return {"detector": WeightFiles(self.weights)}

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return self.weights, self.threshold, self.image_size

    def build_input(self, meme: Meme, evidence: Evidence) -> Meme:
        return meme

    def add_output(self, evidence: Evidence, output: tuple[Detection, ...]) -> Evidence:
        return replace(evidence, detections=output)


class DetectorModel:
    def __init__(self, stage: Detector) -> None:
        import torch
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        from camu_lib.execution.devices import resolve_device
        from camu_lib.execution.transformers_loading import load_pretrained

        directory = resolve_weights(stage.weights)
        self.stage = stage
        self.device, self.dtype = resolve_device(stage.compute)
        # One fixed size: padding to the largest image would make a detection depend on its batch.
        size = {"height": stage.image_size, "width": stage.image_size}
        self.processor = AutoImageProcessor.from_pretrained(directory, size=size)
        # Without the copy, the memory-mapped file would stay resident beside the folded weights.
        self.model = deepcopy(load_pretrained(AutoModelForObjectDetection, directory, torch.float32))
        _fold_batch_norms(self.model)
        self.model.to(self.device, self.dtype, memory_format=torch.channels_last)

    def __call__(self, memes: Sequence[Meme]) -> list[tuple[Detection, ...]]:
        from camu_lib.execution.data_parallel import map_chunks

        chunks = [[meme] for meme in memes] if self.device.type == "cpu" else [memes]
        return list(chain(*map_chunks(self._detect_objects, chunks, self.device)))

    def _detect_objects(self, memes: Sequence[Meme]) -> list[tuple[Detection, ...]]:
        import torch

        images = [meme.image.resize((self.stage.image_size,) * 2) for meme in memes]
        with torch.inference_mode():
            outputs = self.model(**self.processor(images=images, return_tensors="pt").to(self.device, self.dtype))
            outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            results = self.processor.post_process_object_detection(outputs, threshold=self.stage.threshold)
        model_name, class_names = get_model_name(self.stage.weights), self.model.config.id2label
        return [
            build_detections(
                model_name,
                [class_names[index] for index in result["labels"].tolist()],
                result["scores"],
                result["boxes"],
            )
            for result in results
        ]


def _fold_batch_norms(model: nn.Module) -> None:
    """In DETR's ResNet each batch norm follows a convolution, and adds half of its cost."""
    from torch import nn
    from torch.nn.utils import fuse_conv_bn_weights
    from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

    for parent in list(model.modules()):
        for (_, convolution), (name, successor) in list(pairwise(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(successor, DetrFrozenBatchNorm2d):
                norm: Any = successor
                statistics = norm.running_mean, norm.running_var, BATCH_NORM_EPSILON, norm.weight, norm.bias
                convolution.weight, convolution.bias = fuse_conv_bn_weights(
                    convolution.weight, convolution.bias, *statistics
                )
                setattr(parent, name, nn.Identity())


def build_detections(
    model_name: str, names: Sequence[str], confidences: Tensor, boxes: Tensor
) -> tuple[Detection, ...]:
    return tuple(
        Detection(model_name, name, round(confidence, 4), tuple(round(edge, 4) for edge in box))
        for name, confidence, box in zip(names, confidences.tolist(), boxes.clip(0, 1).tolist(), strict=True)
    )
