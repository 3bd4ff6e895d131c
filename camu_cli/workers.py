"""`camu workers`: one Dask worker for each GPU, and workers for OCR on the remaining cores."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from camu_cli.processes import Process, run_until_stopped, start_process, watch_processes
from camu_lib.config.settings import Settings
from camu_lib.types import CamuError
from camu_lib.utils.cpu import get_core_count

CORES_PER_GPU = 2
OCR_WORKER_BYTES = 2 * 10**9  # of GPU memory: a CUDA context, and the activations of the largest batch
MAX_OCR_MEMORY_FRACTION = 1 / 3  # the rest of a 40 GB GPU holds the paper profile
LIST_MEMORY_SCRIPT = """from torch import cuda
print([cuda.get_device_properties(index).total_memory for index in range(cuda.device_count())])"""
# Even without a dashboard, each Dask process serves health and metrics endpoints.
NO_DASHBOARD_OPTIONS = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# By default each worker profiles itself a hundred times a second.
LOW_OVERHEAD_VARIABLES = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}


class GpuDevice(NamedTuple):
    name: str  # a value of CUDA_VISIBLE_DEVICES
    memory_bytes: int


class WorkerGroup(NamedTuple):
    device_name: str  # empty for the CPU
    thread_count: int
    options: list[str]  # of `dask worker`


def run_command(arguments: Namespace, settings: Settings) -> int:
    gpu_devices = list_gpu_devices(arguments.gpus, settings)
    options = [arguments.scheduler, *build_tls_options(settings.cluster.certificate)]
    with run_until_stopped() as stack:
        watch_processes(start_workers(stack, options, gpu_devices, arguments.cpus))
    return 0


def list_gpu_devices(gpu_count: int, settings: Settings) -> list[GpuDevice]:
    if settings.compute.device == "cpu" or not gpu_count:
        return [GpuDevice("", 0)] * gpu_count
    # In a subprocess, because this process is long-lived and does not otherwise import PyTorch.
    sizes = json.loads(subprocess.check_output([sys.executable, "-P", "-c", LIST_MEMORY_SCRIPT]))
    if len(sizes) < gpu_count:
        raise CamuError(
            f"--gpus is {gpu_count}, but PyTorch finds {len(sizes)}; to run without a GPU, set compute.device to cpu"
        )
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible_devices.split(",") if visible_devices else map(str, range(gpu_count))
    return list(map(GpuDevice, names, sizes[:gpu_count], strict=False))


def plan_workers(gpu_devices: list[GpuDevice], ocr_worker_count: int | None) -> list[WorkerGroup]:
    """OCR's workers share the GPUs as far as their memory allows, and the others run its networks on the CPU."""
    if ocr_worker_count is None:
        ocr_worker_count = max(0, get_core_count() - CORES_PER_GPU * len(gpu_devices))
    threads_per_gpu = max(1, (get_core_count() - ocr_worker_count) // max(1, len(gpu_devices)))
    groups, ocr_counts = [], {}
    for index, (name, memory_bytes) in enumerate(gpu_devices):
        groups.append(WorkerGroup(name, threads_per_gpu, ["--nthreads", "2", "--resources", "GPU=1"]))
        even_share = len(range(index, ocr_worker_count, len(gpu_devices)))
        ocr_counts[name] = min(even_share, int(MAX_OCR_MEMORY_FRACTION * memory_bytes / OCR_WORKER_BYTES))
    ocr_counts[""] = ocr_worker_count - sum(ocr_counts.values())
    return groups + [
        WorkerGroup(name, 1, ["--nthreads", "1", "--nworkers", str(count)])
        for name, count in ocr_counts.items()
        if count
    ]


def build_tls_options(certificate: Path | None) -> list[str]:
    if certificate is None:
        return []
    if not (path := certificate.expanduser().absolute()).is_file():
        raise CamuError(f"cluster.certificate: there is no file {path}")
    return ["--tls-ca-file", str(path), "--tls-cert", str(path), "--tls-key", str(path)]


def start_workers(
    stack: ExitStack,
    options: list[str],
    gpu_devices: list[GpuDevice],
    ocr_worker_count: int | None,
    log_file: IO[str] | None = None,
) -> dict[Process, str]:
    """Return each process with its exit message. Dask itself restarts a worker that dies."""
    if not (groups := plan_workers(gpu_devices, ocr_worker_count)):
        raise CamuError("no worker to start; give --gpus or --cpus")
    # Dask counts a loaded model as unmanaged memory, and would restart the worker at its memory limit.
    command = ["dask", "worker", *options, *NO_DASHBOARD_OPTIONS, "--memory-limit", "0"]
    exit_messages = {}
    for device, thread_count, worker_options in groups:
        thread_limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(thread_count))
        environment = LOW_OVERHEAD_VARIABLES | os.environ | thread_limits | {"CUDA_VISIBLE_DEVICES": device}
        process = stack.enter_context(
            start_process(*command, *worker_options, environment=environment, log_file=log_file)
        )
        exit_messages[process] = "a Dask worker stopped" + (f"; see {log_file.name}" if log_file else "")
    return exit_messages
