"""Loads pretrained weights into a model, and reports those that are missing or corrupt."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from camu_lib.types import CamuError


class _SkipInitialization(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if getattr(func, "__module__", None) == nn.init.__name__ else func(*args, **kwargs or {})


@contextmanager
def omit_weights() -> Iterator[None]:
    """Build modules for `assign_weights`. Even on the meta device, a random initialization would import SymPy."""
    with torch.device("meta"), _SkipInitialization():
        yield


def assign_weights(model: nn.Module, path: Path, dtype: torch.dtype, prefix: str = "") -> None:
    """Freeze the model with the file's weights, which stay memory-mapped unless they are converted to `dtype`."""
    with translate_weight_errors(path):
        state_dict = _read_state_dict(path)
    # The original CLIP class stores its text weights with no prefix.
    prefix = prefix if any(key.startswith(prefix) for key in state_dict) else ""
    names = model.state_dict().keys()
    if missing := [name for name in names if prefix + name not in state_dict]:
        raise CamuError(f"{path} lacks the weight {prefix}{missing[0]}")
    # Vectors are copied, so that the file is unmapped once the matrices have been replaced, as by quantization.
    weights = {name: item.clone() if (item := state_dict[prefix + name]).ndim == 1 else item for name in names}
    model.load_state_dict(weights, assign=True)
    model.to(dtype).requires_grad_(False).eval()


@contextmanager
def translate_weight_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except safetensors.SafetensorError as error:
        remedy = "replace them, or if they were downloaded, remove them with `hf cache rm`"
        raise CamuError(f"the weights in {path} are corrupt ({error}); {remedy}") from error


def _read_state_dict(path: Path) -> Mapping[str, Tensor]:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    state_dict: Mapping[str, Tensor] = torch.load(path, "cpu", weights_only=True, mmap=True)
    return state_dict
