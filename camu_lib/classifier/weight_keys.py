"""Maps the network's parameter names to the keys in `weights.safetensors`, and back.

To rename a module attribute, change its left column here. The right column is persisted, and never changes.
"""

from collections.abc import Iterable, Mapping

PREFIXES = {
    "text_encoder.backbone.model.": "text.tower.",  # the rest is the pretrained model's own parameter name
    "candidate_norm.": "normalise.",
    "caption_scorer.": "scorer.",
    "text_head.": "text_term.",
    "linear_path.dense_weight": "linear.dense",
    "linear_path.ngram_weight": "linear.grams",
    "fusion.patch_projection.": "fusion.project_patches.",
    "fusion.token_projection.": "fusion.project_tokens.",
    "fusion.image_projection.": "fusion.embed_picture.",
    "fusion.text_projection.": "fusion.embed_text.",
    "fusion.image_to_text_attention.": "fusion.picture_reads_text.",
    "fusion.text_to_image_attention.": "fusion.text_reads_picture.",
    "fusion.mlp.": "fusion.head.",
    "fusion.output_layer.": "fusion.logit.",
}
SUFFIXES = {".lora_a.weight": ".down.weight", ".lora_b.weight": ".up.weight"}


def convert_to_stored_keys[T](by_parameter_name: Mapping[str, T]) -> dict[str, T]:
    return {_rename(name, PREFIXES.items(), SUFFIXES.items()): value for name, value in by_parameter_name.items()}


def convert_to_parameter_names[T](by_stored_key: Mapping[str, T]) -> dict[str, T]:
    prefixes, suffixes = ([(key, name) for name, key in table.items()] for table in (PREFIXES, SUFFIXES))
    return {_rename(key, prefixes, suffixes): value for key, value in by_stored_key.items()}


def _rename(name: str, prefixes: Iterable[tuple[str, str]], suffixes: Iterable[tuple[str, str]]) -> str:
    for old, new in prefixes:
        if name.startswith(old):
            renamed = new + name.removeprefix(old)
            return next((renamed.removesuffix(old) + new for old, new in suffixes if name.endswith(old)), renamed)
    raise ValueError(f"the model format has no mapping for the weight {name}")
