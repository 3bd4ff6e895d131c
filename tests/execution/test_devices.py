"""CUDA's faults, simulated at PyTorch's API as its source reports them, since the tests need no GPU."""

import pytest
import torch

from camu_lib.config.sections import ComputeSettings
from camu_lib.execution import in_process_executor
from camu_lib.execution.devices import prefers_int8, resolve_device
from camu_lib.execution.in_process_executor import REGROWTH_BATCH_COUNT, apply_model, load_stage
from camu_lib.types import CamuError
from tests.support.toy_stages import FaultStage, ReciprocalStage


def raise_cuda_error(*_, **__):
    raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")


def test_listed_gpu_that_runs_no_kernel_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    with pytest.raises(CamuError, match=r"cannot run PyTorch.*no kernel image"):
        resolve_device.__wrapped__(ComputeSettings())


@pytest.mark.parametrize(("timeout_seconds", "expected"), [(None, CamuError), (60, SystemExit)])
def test_device_fault_ends_the_worker_instead_of_failing_every_meme(monkeypatch, timeout_seconds, expected):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", raise_cuda_error)
    monkeypatch.setattr(in_process_executor.os, "_exit", in_process_executor.sys.exit)
    with pytest.raises(expected):
        apply_model(load_stage(FaultStage()), {"a": "exception"}, timeout_seconds)


def test_batch_grows_again_after_an_out_of_memory_error():
    loaded, inputs = load_stage(ReciprocalStage(memory_limit=2)), {str(number): number for number in range(1, 9)}
    apply_model(loaded, inputs)
    loaded.model = ReciprocalStage().load_model()
    sizes = [apply_model(loaded, inputs).results["1"].batch_size for _ in range(REGROWTH_BATCH_COUNT)]
    assert (sizes[0], sizes[-1]) == (2, 8)


@pytest.mark.parametrize(
    ("flags", "precision", "expected"),
    [
        (["avx2"], "auto", True),
        (["avx2", "avx512_bf16"], "auto", True),
        (["avx2", "avx512_bf16", "amx_bf16"], "auto", False),
        (["neon"], "auto", False),
        (["avx2"], "float32", False),
    ],
)
def test_int8_is_preferred_by_processor_and_setting(flags, precision, expected, monkeypatch):
    resolve_device(compute := ComputeSettings(device="cpu", precision=precision))  # caches the real dtype
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    assert prefers_int8(compute) is expected
