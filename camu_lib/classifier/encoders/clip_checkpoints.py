"""Resolves an open_clip model's configuration, weights and tokenizer."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from camu_lib.execution.pretrained_weights import CONFIG_PATTERNS, WeightFiles, pin_revision, resolve_weights
from camu_lib.types import CamuError

CONFIG_FILE_NAME = "open_clip_config.json"
SAFETENSORS_FILE_NAME, PICKLE_FILE_NAME = "open_clip_model.safetensors", "open_clip_pytorch_model.bin"
PREPROCESS_KEYS = ("mean", "std", "interpolation", "resize_mode")
# The repositories that open_clip names for the paper's encoders. Any other resolves to its main branch.
PINNED_REVISIONS = {
    "timm/vit_base_patch16_clip_224.openai": "timm/vit_base_patch16_clip_224.openai"
    "@977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
    "timm/vit_large_patch14_clip_224.openai": "timm/vit_large_patch14_clip_224.openai"
    "@18d0535469bb561bf468d76c1d73aa35156c922b",
    "xlm-roberta-large": "FacebookAI/xlm-roberta-large@c23d21b0620b635a76227c604d44e43a9f0ee389",
}


class ClipCheckpoint(NamedTuple):
    model_config: dict[str, Any]
    preprocess_config: dict[str, Any]
    weights_path: Path
    locate_tokenizer: Callable[[], Path]  # it may download the directory


def resolve_clip(clip: str) -> ClipCheckpoint:
    """`clip` is a directory, a `repository@revision`, or an open_clip model name as `NAME[:TAG][@revision]`."""
    if _is_model_name(clip):
        return _resolve_named_clip(clip)
    directory = resolve_weights(clip)
    if not (directory / CONFIG_FILE_NAME).is_file():
        raise CamuError(f"{clip} is not an open_clip model: it has no {CONFIG_FILE_NAME}")
    config = json.loads((directory / CONFIG_FILE_NAME).read_text())
    return ClipCheckpoint(
        config["model_cfg"],
        config.get("preprocess_cfg", {}),
        _resolve_weights_file(clip),
        lambda: directory,
    )


def pin_clip_revision(clip: str) -> str:
    if not _is_model_name(clip):
        return pin_revision(clip)
    name, tag, reference = _parse_model_name(clip)
    return f"{name}:{tag}@{pin_revision(reference, (SAFETENSORS_FILE_NAME,)).rpartition('@')[2]}"


def get_clip_weights(clip: str) -> WeightFiles:
    """Return the model's directory or repository, with the weights file that `resolve_clip` tries first."""
    return WeightFiles(_parse_model_name(clip)[2] if _is_model_name(clip) else clip, (SAFETENSORS_FILE_NAME,))


def _is_model_name(clip: str) -> bool:
    return "/" not in clip and not Path(clip).is_dir()


def _parse_model_name(clip: str) -> tuple[str, str, str]:
    """Return the name, the pretrained tag, and the weights as `repository@revision`."""
    import open_clip

    tagged_name, _, revision = clip.partition("@")
    name, _, tag = tagged_name.partition(":")
    if not (tags := open_clip.list_pretrained_tags_by_model(name)):
        raise CamuError(f"model.clip: {name!r} is neither a directory nor one of open_clip's pretrained models")
    tag = tag or (tags[0] if len(tags) == 1 else "openai")
    if not (repository := open_clip.get_pretrained_cfg(name, tag).get("hf_hub", "").rstrip("/")):
        raise CamuError(f"model.clip: use {name}:TAG, where TAG is one of {', '.join(tags)}")
    return name, tag, f"{repository}@{revision}" if revision else _add_default_revision(repository)


def _add_default_revision(repository: str) -> str:
    return PINNED_REVISIONS.get(repository, f"{repository}@main")


def _resolve_named_clip(clip: str) -> ClipCheckpoint:
    import open_clip

    name, tag, reference = _parse_model_name(clip)
    pretrained_config, model_config = open_clip.get_pretrained_cfg(name, tag), open_clip.get_model_config(name)
    # OpenAI's weights require QuickGELU, which the model configuration omits unless the name ends in -quickgelu.
    model_config["quick_gelu"] = pretrained_config.get("quick_gelu", model_config.get("quick_gelu", False))
    text_config = model_config["text_cfg"]
    if text_repository := text_config.get("hf_model_name"):
        text_config["hf_model_name"] = str(resolve_weights(_add_default_revision(text_repository), CONFIG_PATTERNS))

    def locate_tokenizer() -> Path:
        return Path(text_config["hf_model_name"]) if text_repository else resolve_weights(reference, CONFIG_PATTERNS)

    preprocess_config = {key: pretrained_config[key] for key in PREPROCESS_KEYS}
    return ClipCheckpoint(model_config, preprocess_config, _resolve_weights_file(reference), locate_tokenizer)


def _resolve_weights_file(reference: str) -> Path:
    for file_name in (SAFETENSORS_FILE_NAME, PICKLE_FILE_NAME):
        if (path := resolve_weights(reference, (file_name,)) / file_name).is_file():
            return path
    raise CamuError(f"{reference} is not an open_clip model: it has no {SAFETENSORS_FILE_NAME}")
