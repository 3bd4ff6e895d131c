"""The open-set detection stage: locates an image's tags with GroundingDINO."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple, Self

from PIL.Image import Image

from camu_lib.config.sections import ComputeSettings, get_model_name
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles, resolve_weights
from camu_lib.extractors.base import Extractor
from camu_lib.extractors.grounding.detector import build_detections
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError, Detection, Evidence
from camu_lib.utils.stable_hash import KeyPart

if TYPE_CHECKING:
    from torch import Tensor

# Images are resized to the nearest of a few aspect ratios, so that a batch needs no padding, which changes detections.
ASPECT_RATIO_STEP, MAX_ASPECT_RATIO_STEPS = 1.2, 6


class GrounderInput(NamedTuple):
    meme: Meme
    tags: tuple[str, ...]


class TagQuery(NamedTuple):
    """Tags joined by full stops."""

    token_ids: list[int]
    tag_spans: dict[str, slice]


@dataclass(frozen=True)
class Grounder(Extractor[GrounderInput, tuple[Detection, ...]]):
    stage_type = "detect"
    version = 2
    batch_size = 8

    weights: str
    threshold: float
    compute: ComputeSettings

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        readers = settings.readers
        if not (readers.detector and readers.tagger):
            return []
        return [cls(readers.detector, readers.detection_threshold, settings.compute)]

    def load_model(self) -> GrounderModel:
        return GrounderModel(self)

    def list_weights(self) -> dict[str, WeightFiles]:
        return {"detector": WeightFiles(self.weights)}

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return self.weights, self.threshold

    def get_key_inputs(self, item: GrounderInput) -> tuple[KeyPart, ...]:
        return (item.tags,)

    def build_input(self, meme: Meme, evidence: Evidence) -> GrounderInput:
        return GrounderInput(meme, evidence.tags)

    def add_output(self, evidence: Evidence, output: tuple[Detection, ...]) -> Evidence:
        return replace(evidence, detections=output)


class GrounderModel:
    def __init__(self, stage: Grounder) -> None:
        import torch
        from transformers import AutoConfig, AutoProcessor, GroundingDinoForObjectDetection

        from camu_lib.execution.devices import resolve_device
        from camu_lib.execution.transformers_loading import load_pretrained

        directory = resolve_weights(stage.weights)
        if AutoConfig.from_pretrained(directory).model_type != "grounding-dino":
            raise CamuError(
                f"{stage.weights} takes no tags; with readers.tagger set, readers.detector must be GroundingDINO"
            )
        self.stage = stage
        self.device = resolve_device(stage.compute)[0]
        processor = AutoProcessor.from_pretrained(directory)
        self.tokenizer, self.image_processor = processor.tokenizer, processor.image_processor
        # Its sampling positions need float32, so the weights stay in float32 and autocast narrows the rest.
        self.model = load_pretrained(GroundingDinoForObjectDetection, directory, torch.float32).to(self.device)

    def __call__(self, inputs: Sequence[GrounderInput]) -> list[tuple[Detection, ...]]:
        queries_by_size: dict[tuple[int, int], list[tuple[int, TagQuery]]] = defaultdict(list)
        for index, (meme, tags) in enumerate(inputs):
            queries_by_size[self._select_size(meme.image)] += [(index, query) for query in self.build_queries(tags)]
        detections: list[tuple[Detection, ...]] = [() for _ in inputs]
        for size, indexed_queries in queries_by_size.items():
            for batch in batched(indexed_queries, len(inputs), strict=False):
                indices, queries = zip(*batch, strict=True)
                images = [inputs[index].meme.image.resize(size) for index in indices]
                for index, query_detections in zip(indices, self._detect_tags(images, queries), strict=True):
                    detections[index] += query_detections
        return detections

    def build_queries(self, tags: Sequence[str]) -> Iterator[TagQuery]:
        """Pack the tags into the fewest queries that fit the model's token limit."""
        tokenizer, max_tokens = self.tokenizer, self.model.config.max_text_len - 1
        token_ids, tag_spans = [tokenizer.cls_token_id], dict[str, slice]()
        for tag in dict.fromkeys(tags):
            phrase = tag.lower().replace(".", " ").replace("?", " ")  # both characters delimit phrases
            if not (tag_ids := tokenizer.encode(phrase, add_special_tokens=False)[: max_tokens - 2]):
                continue
            if len(token_ids) + len(tag_ids) + 1 > max_tokens:
                yield TagQuery([*token_ids, tokenizer.sep_token_id], tag_spans)
                token_ids, tag_spans = [tokenizer.cls_token_id], {}
            tag_spans[tag] = slice(len(token_ids), len(token_ids) + len(tag_ids))
            token_ids += [*tag_ids, tokenizer.convert_tokens_to_ids(".")]
        if tag_spans:
            yield TagQuery([*token_ids, tokenizer.sep_token_id], tag_spans)

    def assign_tags(self, query: TagQuery, logits: Tensor, boxes: Tensor) -> tuple[Detection, ...]:
        """Name each box after the tag with its highest token logit. Decoded tokens give fragments and merged tags."""
        import torch

        tag_logits = torch.stack([logits[:, span].amax(1) for span in query.tag_spans.values()])
        confidences, tag_indices = tag_logits.sigmoid().max(0)
        is_kept, tags = confidences > self.stage.threshold, list(query.tag_spans)
        names = [tags[index] for index in tag_indices[is_kept].tolist()]
        return build_detections(get_model_name(self.stage.weights), names, confidences[is_kept], boxes[is_kept])

    def _select_size(self, image: Image) -> tuple[int, int]:
        step_count = round(math.log(image.width / image.height, ASPECT_RATIO_STEP))
        aspect_ratio = ASPECT_RATIO_STEP ** min(abs(step_count), MAX_ASPECT_RATIO_STEPS)
        limits = self.image_processor.size
        short_side = min(limits["shortest_edge"], limits["longest_edge"] / aspect_ratio)
        landscape_size = round(short_side * aspect_ratio), round(short_side)
        return landscape_size if step_count > 0 else landscape_size[::-1]

    def _detect_tags(self, images: Sequence[Image], queries: Sequence[TagQuery]) -> list[tuple[Detection, ...]]:
        import torch
        from torchvision.ops import box_convert

        from camu_lib.execution.devices import create_autocast

        pixels = self.image_processor(images, do_resize=False, return_tensors="pt")
        tokens = self.tokenizer.pad({"input_ids": [query.token_ids for query in queries]}, return_tensors="pt")
        with torch.no_grad(), create_autocast(self.stage.compute):
            outputs = self.model(**pixels.to(self.device), **tokens.to(self.device))
        boxes = box_convert(outputs.pred_boxes.float().cpu(), "cxcywh", "xyxy")
        return list(map(self.assign_tags, queries, outputs.logits.float().cpu(), boxes, strict=True))
