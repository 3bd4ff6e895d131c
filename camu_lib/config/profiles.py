"""Named sets of settings. They replace the defaults, so any value that the user sets overrides them."""

from typing import Any

type Sections = dict[str, dict[str, Any]]

PROFILES: dict[str, Sections] = {
    "compact": {},
    "paper": {
        "readers": {
            "tagger": "xinyu1205/recognize-anything-plus-model@6afd703f04b23e1c18d4c7d9882c4f5f954848f8",
            "detector": "IDEA-Research/grounding-dino-base@12bdfa3120f3e7ec7b434d90674b3396eccf88eb",
            "captioner": "OpenGVLab/InternVL2_5-8B-MPO-hf@543db189852edd2dbf0c0395c6afe4159cdc842f",
            "prompt": "meaning",
            "detection_threshold": 0.4,
            "caption_tokens": 77,
        },
        "model": {
            "clip": "xlm-roberta-large-ViT-H-14",
            "text_encoder": "",
            "tuned_layers": 4,
            "rank": 0,
            "window_tokens": 77,
            "scorer_widths": (1024, 1024, 1024, 512),
            "fusion_width": 1024,
        },
        "training": {"depth": "full", "layers": 4, "learning_rate": 1e-4},
    },
}

# The published run with the best result: n = 4, and no contrastive loss.
PRESETS: dict[str, Sections] = {
    "default": {},
    "paper": {
        "model": {"patch_grid": 0},
        "training": PROFILES["paper"]["training"]
        | {
            "start": "pretrained",
            "linear_path": False,
            "epochs": 30,
            "patience": 5,
            "batch_size": 64,
            "accumulate": 8,
            "weight_decay": 0.01,
            "focal_gamma": 2.0,
            "relevance_weight": 1.0,
            "relevance_pooling": "mean",
            "contrastive_weight": 0.0,
            "learn_loss_weights": True,
            "caption_dropout": 0.0,
        },
    },
}
