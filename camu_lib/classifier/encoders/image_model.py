"""Runs the image encoder, in int8 where that is faster and an input allows it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch.nn import functional

from camu_lib.classifier.encoders.clip_checkpoints import resolve_clip
from camu_lib.classifier.encoders.image_encoder import ImageEncoder, ImageInput
from camu_lib.classifier.encoders.siglip import SiglipEncoder, is_siglip_model
from camu_lib.classifier.states import STATE_DTYPE, ImageStates
from camu_lib.execution.data_parallel import map_chunks
from camu_lib.execution.devices import prefers_int8, resolve_device
from camu_lib.execution.quantization import PackedLinear, replace_linear_layers
from camu_lib.media.borders import crop_wide_border
from camu_lib.utils.cpu import map_in_threads

CPU_CHUNK_SIZE = 2  # images; their activations fit in the CPU cache


class ImageModel:
    def __init__(self, stage: ImageEncoder) -> None:
        self.stage = stage
        self.device, self.dtype = resolve_device(stage.compute)
        self._int8_encoder: SiglipEncoder | None = None
        if is_siglip_model(checkpoint := resolve_clip(stage.clip)):
            self._encoder: Any = SiglipEncoder(checkpoint, self.dtype).to(self.device)
            if self.device.type == "cpu" and self.dtype == torch.bfloat16 and stage.compute.precision == "auto":
                replace_linear_layers(self._encoder.blocks, PackedLinear)  # which is as fast as int8
            elif prefers_int8(stage.compute):
                self._int8_encoder = self._encoder.create_int8_copy()
        else:
            from camu_lib.classifier.encoders.open_clip_adapter import OpenClipImageEncoder

            self._encoder = OpenClipImageEncoder(checkpoint, self.dtype).to(self.device)

    def __call__(self, inputs: Sequence[ImageInput]) -> list[bytes]:
        groups = groupby(inputs, lambda item: self._encoder if item.is_exact else self._int8_encoder or self._encoder)
        return [states.to_bytes() for encoder, group in groups for states in self._encode_images(encoder, list(group))]

    def _encode_images(self, encoder: Any, inputs: Sequence[ImageInput]) -> list[ImageStates]:
        images = map_in_threads(lambda item: encoder.transform_image(crop_wide_border(item.meme.image)), inputs)
        pixels, states = torch.stack(images).to(self.device, self.dtype), []
        chunks = pixels.split(CPU_CHUNK_SIZE if pixels.is_cpu else len(pixels))
        for pooled, patches in map_chunks(encoder, chunks, self.device):
            if self.stage.patch_grid:
                patches = functional.adaptive_avg_pool2d(patches.float(), self.stage.patch_grid).flatten(2).mT
            else:
                patches = pooled[:, None].clone()
            pairs = zip(pooled.to("cpu", STATE_DTYPE), patches.to("cpu", STATE_DTYPE), strict=True)
            states += [ImageStates(vector, grid.contiguous(), encoder is self._int8_encoder) for vector, grid in pairs]
        return states
