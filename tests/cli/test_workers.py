import signal

import pytest

from camu_cli.workers import GpuDevice, plan_workers


@pytest.mark.slow
@pytest.mark.parametrize("command", [["up"], ["workers", "tcp://127.0.0.1:1"]])
def test_requesting_more_gpus_than_exist_is_an_error(camu, command, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "--gpus is 1, but PyTorch finds 0" in camu(*command, "--gpus", 1, status=1).err


@pytest.mark.parametrize(
    ("gigabytes", "ocr_worker_count", "expected_counts"),
    [
        ([85], None, {"0": 14}),
        ([24], None, {"0": 4, "": 10}),
        ([85, 85], 5, {"0": 3, "1": 2}),
        ([4], None, {"": 14}),
        ([], None, {"": 16}),
        ([85], 0, {}),
    ],
)
def test_ocr_workers_share_a_third_of_each_gpu(gigabytes, ocr_worker_count, expected_counts, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    devices = [GpuDevice(str(index), size * 10**9) for index, size in enumerate(gigabytes)]
    groups = plan_workers(devices, ocr_worker_count)
    assert [group.device_name for group in groups if "GPU=1" in group.options] == [item.name for item in devices]
    assert {name: int(options[-1]) for name, _, options in groups if "--nworkers" in options} == expected_counts
