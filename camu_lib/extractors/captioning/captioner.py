"""The local captioning stage: describes an image with a vision-language model, such as SmolVLM or InternVL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from camu_lib.config.sections import ComputeSettings, get_model_name
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles, resolve_weights
from camu_lib.extractors.captioning.base import CaptionExtractor, CaptionInput
from camu_lib.extractors.captioning.prompts import Prompt, blur_text_boxes, build_meaning_prompt, build_scene_prompt
from camu_lib.media.decode import Meme
from camu_lib.types import Caption, Evidence
from camu_lib.utils.stable_hash import KeyPart

if TYPE_CHECKING:
    from torch import Tensor

TILE_SIZE = 512
# The processor options that disable tiling, by model type. Tiling multiplies the cost by ten.
SINGLE_TILE_OPTIONS: dict[str, dict[str, object]] = {
    "idefics3": {"do_image_splitting": False, "size": {"longest_edge": TILE_SIZE}},
    "smolvlm": {"do_image_splitting": False, "size": {"longest_edge": TILE_SIZE}},
    "internvl": {"crop_to_patches": False},
}


@dataclass(frozen=True)
class Captioner(CaptionExtractor):
    stage_type = "caption"
    version = 2
    batch_size = 16

    weights: str
    max_tokens: int
    image_size: int
    compute: ComputeSettings
    prompt_style: Literal["scene", "meaning"] = "scene"
    position: int = 1  # in readers.captioner

    @property
    def name(self) -> str:
        return self.stage_type if self.position == 1 else f"{self.stage_type}_{self.position}"

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        readers = settings.readers
        return [
            cls(weights, readers.caption_tokens, readers.caption_side, settings.compute, readers.prompt, position)
            for position, weights in enumerate(readers.captioner, 1)
        ]

    def load_model(self) -> CaptionerModel:
        return CaptionerModel(self)

    def list_weights(self) -> dict[str, WeightFiles]:
        return {f"captioner {self.position}": WeightFiles(self.weights)}

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return self.weights, self.max_tokens, self.image_size

    def build_input(self, meme: Meme, evidence: Evidence) -> CaptionInput:
        if self.prompt_style == "scene":
            return CaptionInput(meme, build_scene_prompt(evidence.detections, evidence.ocr.boxes))
        return CaptionInput(meme, build_meaning_prompt(evidence.detections, evidence.ocr.text))


class CaptionerModel:
    def __init__(self, stage: Captioner) -> None:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor

        from camu_lib.execution.devices import prefers_int8, resolve_device
        from camu_lib.execution.transformers_loading import load_pretrained
        from camu_lib.extractors.captioning import smolvlm

        directory = resolve_weights(stage.weights)
        self.stage = stage
        self.device, self.dtype = resolve_device(stage.compute)
        self.processor = AutoProcessor.from_pretrained(directory)
        self.processor.tokenizer.padding_side = "left"
        use_int8 = prefers_int8(stage.compute)
        # Weights that will be quantized are loaded in their stored dtype, to avoid a float32 copy.
        self.model = load_pretrained(AutoModelForImageTextToText, directory, "auto" if use_int8 else self.dtype)
        self.tile_options = SINGLE_TILE_OPTIONS.get(self.model.config.model_type, {})
        self.generate_tokens = generate_with_transformers
        if self.model.config.model_type == "idefics3":
            self.generate_tokens = smolvlm.generate_tokens
            smolvlm.optimize_vision_encoder(self.model, stage.image_size)
            if use_int8:
                smolvlm.quantize_model(self.model)
                self.dtype = torch.float32  # of the activations
        self.model.to(self.device, self.dtype if use_int8 else None)
        self.stop_ids = list_stop_ids(self.processor.tokenizer, self.model)
        self.full_stop_id = self.processor.tokenizer.convert_tokens_to_ids(".")

    def __call__(self, inputs: Sequence[CaptionInput]) -> list[Caption]:
        import torch

        images = [
            [blur_text_boxes(meme.image.resize((TILE_SIZE,) * 2), prompt.blurred_boxes)] for meme, prompt in inputs
        ]
        chats = [self._format_chat(item.prompt) for item in inputs]
        stop_ids = [*self.stop_ids, self.full_stop_id] if inputs[0].prompt.response_prefix else self.stop_ids
        with torch.inference_mode():
            batch = self.processor(text=chats, images=images, padding=True, return_tensors="pt", **self.tile_options)
            tokens = self.generate_tokens(
                self.model, batch.to(self.device, self.dtype), self.stage.max_tokens, stop_ids
            )
        texts = [" ".join(text.split()) for text in self.processor.batch_decode(tokens, skip_special_tokens=True)]
        return [Caption(get_model_name(self.stage.weights), text[:1].upper() + text[1:]) for text in texts]

    def _format_chat(self, prompt: Prompt) -> str:
        text = "\n".join(filter(None, (prompt.context, prompt.instruction)))
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        chat: str = self.processor.apply_chat_template([message], add_generation_prompt=True)
        return f"{chat} {prompt.response_prefix}" if prompt.response_prefix else chat


def list_stop_ids(tokenizer: Any, model: Any) -> list[int]:
    """A chat model can end its turn with a different token than its tokenizer's."""
    model_ids = model.generation_config.eos_token_id
    model_ids = model_ids if isinstance(model_ids, list) else [model_ids]
    return [token_id for token_id in (tokenizer.eos_token_id, *model_ids) if token_id]


def generate_with_transformers(
    model: Any, inputs: Mapping[str, Tensor], max_tokens: int, stop_ids: Sequence[int]
) -> list[list[int]]:
    sequences = model.generate(
        **inputs, max_new_tokens=max_tokens, do_sample=False, eos_token_id=stop_ids, pad_token_id=stop_ids[0]
    )
    new_tokens: list[list[int]] = sequences[:, inputs["input_ids"].shape[1] :].tolist()
    return new_tokens
