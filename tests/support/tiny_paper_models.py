"""The paper profile's real classes with tiny random weights, saved in their publishers' directory layouts."""

import json
import string
import zlib
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from camu_lib.extractors.grounding import tagger

TAGS = ["cat", "Coffee cup", "St. Bernard", "rocket", "wall", "t-shirt"]
TINY_RAM_CONFIG = {
    "embed_dim": 8,
    "depths": (2, 2, 2, 2),
    "head_counts": (1, 2, 4, 8),
    "window_size": 2,
    "width": 32,
    "mlp_width": 48,
    "tag_count": len(TAGS),
}
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{{ '<IMG_CONTEXT>\n' if c.type == 'image' else c.text }}{% endfor %}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


def list_ram_shapes(
    embed_dim, depths, head_counts, window_size, width, mlp_width, tag_count, *, is_published
) -> dict[str, tuple[int, ...]]:
    """Return the keys and shapes of a RAM++ checkpoint. A test compares them with those of the authors' class.

    That class saves `reweight_scale`. The published file has `logit_scale` instead, according to the port that loads
    it: todd/tasks/image_classification/models/ram.py in GitHub's LutingWang/todd.
    """
    shapes = {"label_embed": (tag_count * 51, 512), "logit_scale" if is_published else "reweight_scale": ()}

    def add_layer(name, *shape):
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    add_layer("visual_encoder.patch_embed.proj", embed_dim, 3, 4, 4)
    add_layer("visual_encoder.patch_embed.norm", embed_dim)
    for stage_index, (depth, head_count) in enumerate(zip(depths, head_counts, strict=True)):
        stage, stage_width = f"visual_encoder.layers.{stage_index}", embed_dim * 2**stage_index
        for block_index in range(depth):
            block = f"{stage}.blocks.{block_index}"
            add_layer(f"{block}.attn.qkv", 3 * stage_width, stage_width)
            add_layer(f"{block}.attn.proj", stage_width, stage_width)
            add_layer(f"{block}.mlp.fc1", 4 * stage_width, stage_width)
            add_layer(f"{block}.mlp.fc2", stage_width, 4 * stage_width)
            add_layer(f"{block}.norm1", stage_width)
            add_layer(f"{block}.norm2", stage_width)
            shapes[f"{block}.attn.relative_position_bias_table"] = ((2 * window_size - 1) ** 2, head_count)
            shapes[f"{block}.attn.relative_position_index"] = (window_size**2, window_size**2)
            if block_index % 2 and stage_index < 3:
                shapes[f"{block}.attn_mask"] = (4 ** (3 - stage_index), window_size**2, window_size**2)
        if stage_index < 3:
            shapes[f"{stage}.downsample.reduction.weight"] = (2 * stage_width, 4 * stage_width)
            add_layer(f"{stage}.downsample.norm", 4 * stage_width)
    add_layer("visual_encoder.norm", 8 * embed_dim)
    for layer in ("tagging_head.encoder.layer.0", "tagging_head.encoder.layer.1"):
        add_layer(f"{layer}.crossattention.self.query", width, width)
        add_layer(f"{layer}.crossattention.self.key", width, 512)
        add_layer(f"{layer}.crossattention.self.value", width, 512)
        add_layer(f"{layer}.crossattention.output.dense", width, width)
        add_layer(f"{layer}.crossattention.output.LayerNorm", width)
        add_layer(f"{layer}.intermediate.dense", mlp_width, width)
        add_layer(f"{layer}.output.dense", width, mlp_width)
        add_layer(f"{layer}.output.LayerNorm", width)
    add_layer("wordvec_proj", width, 512)
    add_layer("fc", 1, width)
    add_layer("image_proj", 512, 8 * embed_dim)
    return shapes


def generate_seeded_tensor(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    """The values are the same on every platform, and are scaled so that every layer affects the output."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith("weight"):
        values = values / np.prod(shape[1:]) ** 0.5 if len(shape) > 1 else 1 + values / 10
    elif name.endswith("bias"):
        values = values / 10
    return torch.tensor(values, dtype=torch.float32)


def generate_ram_weights(*, is_published: bool = True) -> dict[str, torch.Tensor]:
    shapes = list_ram_shapes(**TINY_RAM_CONFIG, is_published=is_published)
    return {key: generate_seeded_tensor(key, shape) for key, shape in shapes.items()}


def save_tiny_ram(directory: Path) -> str:
    directory.mkdir(parents=True)
    torch.save({"model": generate_ram_weights(), "epoch": 3}, directory / tagger.CHECKPOINT_FILE)
    (directory / tagger.TAG_NAMES_FILE).write_text("\n".join(TAGS))
    (directory / tagger.TAG_THRESHOLDS_FILE).write_text("0\n0\n0\n1\n1\n1\n")  # every image has the first three
    return str(directory)


def save_tiny_grounding_dino(directory: Path) -> str:
    # The model hard-codes the ids of BERT's special tokens and punctuation.
    tokens_by_id = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
    tokens_by_id |= dict(
        enumerate([*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)], 200)
    )
    tokenizer = hf.BertTokenizer(
        {tokens_by_id.get(token_id, f"[unused{token_id}]"): token_id for token_id in range(1030)}
    )
    swin_config = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    bert_config = hf.BertConfig(
        vocab_size=1030, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    sizes = {"layers": 2, "ffn_dim": 32, "attention_heads": 2}
    config = hf.GroundingDinoConfig(
        backbone_config=swin_config,
        text_config=bert_config,
        d_model=32,
        num_queries=5,
        max_text_len=20,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
    )
    torch.manual_seed(0)
    hf.GroundingDinoForObjectDetection(config).save_pretrained(directory)
    image_processor = hf.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 256})
    hf.GroundingDinoProcessor(image_processor, tokenizer).save_pretrained(directory)
    return str(directory)


def build_byte_tokenizer(special_tokens: list[str], template: str = "$A", **token_roles) -> hf.PreTrainedTokenizerFast:
    tokens = [*special_tokens, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens(special_tokens)
    tokenizer.post_processor = processors.TemplateProcessing(
        template, None, [(token, vocabulary[token]) for token in special_tokens]
    )
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **token_roles)


def save_tiny_internvl(directory: Path, seed: int = 0) -> str:
    media_tokens = {"start_image": "<img>", "end_image": "</img>", "context_image": "<IMG_CONTEXT>", "video": "<video>"}
    tokenizer = build_byte_tokenizer(
        ["<pad>", "<|im_start|>", "<|im_end|>", *media_tokens.values()],
        pad_token="<pad>",
        eos_token="<|im_end|>",
        extra_special_tokens={f"{name}_token": token for name, token in media_tokens.items()},
    )
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.InternVLConfig(
        vision_config=hf.InternVLVisionConfig(image_size=56, patch_size=14, **sizes),
        text_config=hf.LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, eos_token_id=2, **sizes),
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    torch.manual_seed(seed)
    hf.InternVLForConditionalGeneration(config).save_pretrained(directory)
    image_processor = hf.GotOcr2ImageProcessor(size={"height": 56, "width": 56})
    hf.InternVLProcessor(image_processor, tokenizer, hf.InternVLVideoProcessor(), 4, CHAT_TEMPLATE).save_pretrained(
        directory
    )
    return str(directory)


def save_tiny_xlm_roberta_clip(directory: Path) -> str:
    """Like the paper's model, it has an XLM-R text encoder with a projection, and pickled weights."""
    import open_clip

    from tests.support.tiny_encoders import VISION

    token_roles = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}
    tokenizer = build_byte_tokenizer(list(token_roles.values()), "<s> $A </s>", **token_roles)
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 5, "num_attention_heads": 2}
    hf.XLMRobertaConfig(vocab_size=len(tokenizer), **sizes).save_pretrained(directory)
    text_config = {
        "hf_model_name": str(directory),
        "hf_tokenizer_name": str(directory),
        "hf_pooler_type": "mean_pooler",
    }
    config = {"embed_dim": 24, "vision_cfg": VISION, "text_cfg": text_config | {"hf_model_pretrained": False}}
    torch.manual_seed(0)
    torch.save(open_clip.CustomTextCLIP(**config).state_dict(), directory / "open_clip_pytorch_model.bin")
    (directory / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return str(directory)
