"""Real open_clip models with tiny random weights, saved in the directory format that `model.clip` accepts."""

import json
from pathlib import Path

import open_clip
import torch
from safetensors.torch import save_file

from camu_lib.config.training_sections import Architecture

VISION = {"image_size": 32, "layers": 1, "width": 32, "head_width": 16, "patch_size": 8}
TEXT = {"context_length": 32, "width": 32, "heads": 2, "layers": 3}
SIGLIP_TEXT = TEXT | {"no_causal_mask": True, "pool_type": "last", "proj_bias": True}
IMAGE_DIMENSIONS = 24, 32  # of the pooled vector and of a patch


def save_tiny_clip(directory: Path, *, siglip: bool = False, **overrides) -> Architecture:
    """Return an architecture that uses the saved model. `overrides` are other fields of Architecture."""
    directory.mkdir(parents=True)
    config = {"embed_dim": IMAGE_DIMENSIONS[0], "vision_cfg": VISION, "text_cfg": SIGLIP_TEXT if siglip else TEXT}
    torch.manual_seed(0)
    model = (open_clip.CustomTextCLIP if siglip else open_clip.CLIP)(**config)
    weights = {name: weight.contiguous() for name, weight in model.state_dict().items()}
    save_file(weights, directory / "open_clip_model.safetensors")
    (directory / "open_clip_config.json").write_text(json.dumps({"model_cfg": config | {"custom_text": siglip}}))
    defaults = {"tuned_layers": 2, "rank": 4, "scorer_widths": (16, 16), "fusion_width": 16, "patch_grid": 2}
    return Architecture(clip=str(directory), text_encoder="", **defaults | overrides)
