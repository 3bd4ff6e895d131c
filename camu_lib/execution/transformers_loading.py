"""Loads a model with transformers, and silences its progress bars and warnings."""

from pathlib import Path
from typing import Any

import torch
import transformers

from camu_lib.execution.model_loading import translate_weight_errors
from camu_lib.types import CamuError

transformers.logging.set_verbosity_error()
transformers.logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))


def load_pretrained(model_class: Any, directory: Path, dtype: torch.dtype | str) -> Any:
    """Raise CamuError for a missing weight, which transformers would initialize randomly and only log."""
    with translate_weight_errors(directory):
        model, info = model_class.from_pretrained(
            directory, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
    if missing := [name for name in info["missing_keys"] if not name.startswith("pooler.")]:  # the pooler is unused
        raise CamuError(f"{directory} lacks the weight {min(missing)}")
    return model
