"""Selects the device and precision that models run in. It imports torch."""

from functools import cache

import torch

from camu_lib.config.sections import ComputeSettings
from camu_lib.types import CamuError, summarize_error


@cache
def resolve_device(compute: ComputeSettings) -> tuple[torch.device, torch.dtype]:
    """Return the device and the dtype. `auto` selects the narrowest dtype that the device multiplies natively."""
    has_cuda = torch.cuda.is_available()
    device = torch.device(("cuda" if has_cuda else "cpu") if compute.device == "auto" else compute.device)
    if device.type == "cuda" and not has_cuda:
        raise CamuError(f"compute.device is {compute.device}, but PyTorch finds no CUDA device")
    if device.type == "cuda":
        _run_test_kernel(device)
    if compute.precision != "auto":
        return device, getattr(torch, compute.precision)
    if device.type == "cuda":
        return device, torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return device, torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def _run_test_kernel(device: torch.device) -> None:
    """PyTorch lists a GPU whose architecture its build has dropped, or whose driver is too old for its kernels."""
    try:
        matrix = torch.ones(8, 8, device=device)
        (matrix @ matrix).sum().item()
    except (RuntimeError, AssertionError) as error:
        raise CamuError(
            f"the GPU {device} cannot run PyTorch {torch.__version__} ({summarize_error(error)}); "
            "update the driver, install a build for this GPU, or set compute.device to cpu"
        ) from error


def prefers_int8(compute: ComputeSettings) -> bool:
    """With AMX, a bfloat16 product takes so little time that quantizing its input would cost more than it saves."""
    capabilities = torch.cpu.get_capabilities()
    is_suitable_cpu = bool(capabilities.get("avx2") and not capabilities.get("amx_bf16"))
    return compute.precision == "auto" and resolve_device(compute)[0].type == "cpu" and is_suitable_cpu


def create_autocast(compute: ComputeSettings) -> torch.autocast:
    device, dtype = resolve_device(compute)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
