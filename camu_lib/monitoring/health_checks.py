"""The checks of `camu doctor`. They download no weights and send no image."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import islice
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Literal, NamedTuple

from huggingface_hub import model_info

from camu_lib.config.sections import ComputeSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles, find_local_weights, translate_download_errors
from camu_lib.extractors.pipeline import build_extractors
from camu_lib.extractors.vlm_judge.stage import JudgeStage
from camu_lib.judging.qualification import get_overall_status, read_qualification
from camu_lib.monitoring.review_capacity import advise_review_threshold
from camu_lib.sources.factory import ScanTarget, list_scan_targets, map_source_names
from camu_lib.sources.notifications import NotificationQueue
from camu_lib.store.database import open_database
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.store.registry import get_champion, get_model_version
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import CamuError, RejectedError, summarize_error
from camu_lib.utils.files import ensure_directory

if TYPE_CHECKING:
    from camu_lib.execution.dask_executor import DaskExecutor

MIN_FREE_GB = 1
HUB_TIMEOUT_SECONDS = 20


class HealthCheckResult(NamedTuple):
    status: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str
    remedy: str = ""


def run_health_check(subject: str, probe: Callable[[], object], remedy: str) -> HealthCheckResult:
    """`probe` returns the detail to print, or raises."""
    try:
        return HealthCheckResult("ok", subject, str(probe()))
    except Exception as error:
        return HealthCheckResult("FAIL", subject, summarize_error(error), remedy)


def check_home(settings: Settings) -> HealthCheckResult:
    def probe_home() -> str:
        TemporaryFile(dir=ensure_directory(settings.home, "private")).close()
        if (free_gb := shutil.disk_usage(settings.home).free / 1e9) < MIN_FREE_GB:
            raise CamuError(f"{settings.home} has {free_gb:.1f} GB free, minimum {MIN_FREE_GB} GB")
        return f"{settings.home} is writable, and has {free_gb:,.0f} GB free"

    return run_health_check("home", probe_home, "set CAMU_HOME to a writable directory on a disk with free space")


def check_storage(settings: Settings) -> Iterator[HealthCheckResult]:
    def probe_database() -> str:
        with open_database(settings.home) as db:
            return f"{db.execute('SELECT count(*) FROM objects').fetchall()[0][0]:,} objects"

    def probe_champion() -> str:
        read_weights(get_champion(settings.home))
        return get_model_version(get_champion(settings.home))

    def probe_source(target: ScanTarget) -> str:
        if target.queue_url:
            return f"{target.queue_url} has about {NotificationQueue(target.queue_url).count_messages():,} messages"
        source = target.open_source()
        for stored in islice(source.list_objects(), 1):
            try:
                source.fetch_object(stored.uri)
            except RejectedError as error:
                if error.rejection.reason == "fetch_failed":
                    raise CamuError(f"{source.name} can be listed, but not read: {error}") from error
            return f"{source.name} can be listed and read"
        return f"{source.name} can be listed, and is empty"

    yield run_health_check(
        "database", probe_database, "upgrade CAMU if the database is newer; otherwise restore private/ from a backup"
    )
    yield run_health_check(
        "champion", probe_champion, "restore models/ from a backup, or run `camu models promote starter`"
    )
    if settings.scan.source or settings.sources:
        remedy = "correct the source or s3.endpoint_url, or use credentials that can list and get objects"
        for target in list_scan_targets(None, settings):
            yield run_health_check("source", partial(probe_source, target), remedy)
    else:
        yield HealthCheckResult("note", "source", "scheduled scans have no source", "set scan.source in camu.toml")


def check_review_capacity(settings: Settings) -> Iterator[HealthCheckResult]:
    """Check the whole queue, and each source that has a capacity of its own."""
    names = {key: name for key, name in map_source_names(settings).items() if settings.sources[name].daily_capacity}
    for source in (None, *names):
        subject = f"review of {names[source]}" if source else "review"
        capacity = settings.apply_source(names.get(source or "")).review.daily_capacity
        try:
            with open_snapshot(settings.home) as snapshot:
                advice = advise_review_threshold(snapshot, capacity, source)
        except CamuError as error:
            yield HealthCheckResult("note", subject, f"the workload is unknown: {error}")
            return
        remedy = "raise [thresholds], and run `camu publish`" * advice.is_exceeded
        yield HealthCheckResult("note" if advice.is_exceeded else "ok", subject, advice.message, remedy)


def list_required_weights(settings: Settings) -> dict[str, WeightFiles]:
    """Return the weights that a scan and the next retrain will load, by role."""
    from camu_lib.classifier.encoders.clip_checkpoints import get_clip_weights

    required = {
        role: files for extractor in build_extractors(settings) for role, files in extractor.list_weights().items()
    }
    with suppress(CamuError):  # `check_judge` reports it
        required |= stage.list_weights() if (stage := JudgeStage.from_settings(settings)) else {}
    architectures = {"next": (settings.model, True)}
    with suppress(CamuError):  # `check_storage` reports it
        manifest = read_manifest(get_champion(settings.home))
        architectures["champion's"] = manifest.architecture, manifest.uses_images(settings.scan)
    for prefix, (architecture, uses_images) in architectures.items():
        if architecture.text_encoder:
            required[f"{prefix} text encoder"] = WeightFiles(architecture.text_encoder)
        if uses_images or not architecture.text_encoder:
            try:
                required[f"{prefix} CLIP"] = get_clip_weights(architecture.clip)
            except CamuError:
                required[f"{prefix} CLIP"] = WeightFiles(architecture.clip)  # `check_machine` reports it
    return required


def check_machine(
    compute: ComputeSettings, required_weights: Mapping[str, WeightFiles], needs_gpu: bool
) -> list[HealthCheckResult]:
    """Call it on the machine that will load the models."""
    from camu_lib.execution.devices import resolve_device

    def probe_weights(reference: str, patterns: tuple[str, ...]) -> str:
        if find_local_weights(reference, patterns):
            return f"{reference} is on disk"
        repository, _, revision = reference.partition("@")
        with translate_download_errors(repository):
            model_info(repository, revision=revision, timeout=HUB_TIMEOUT_SECONDS)
        return f"{reference} can be downloaded"

    remedy = "correct the name, allow this machine to reach Hugging Face, or name a directory that contains the weights"
    weight_results = [
        run_health_check(role, partial(probe_weights, *files), remedy) for role, files in required_weights.items()
    ]
    gpu_remedy = "install the NVIDIA driver and a CUDA build of PyTorch, or set compute.device to cpu"
    device_result = run_health_check("device", lambda: "{} in {}".format(*resolve_device(compute)), gpu_remedy)
    if needs_gpu and compute.device == "auto" and device_result.detail.startswith("cpu"):
        device_result = HealthCheckResult("FAIL", "device", "PyTorch finds no GPU", gpu_remedy)
    return [*weight_results, device_result]


def check_cluster(settings: Settings, executor: DaskExecutor) -> Iterator[HealthCheckResult]:
    gpu_workers, cpu_workers = executor.list_workers(has_gpu=True), executor.list_workers(has_gpu=False)
    detail = f"{len(gpu_workers)} workers with a GPU resource, and {len(cpu_workers)} without"
    if not gpu_workers:
        yield HealthCheckResult("FAIL", "cluster", detail, f"run `camu workers {settings.cluster.scheduler} --gpus N`")
        return
    yield HealthCheckResult("ok", "cluster", detail)
    local_version, required_weights = version("camu"), list_required_weights(settings)
    for address, worker_version in executor.client.run(version, "camu", on_error="return").items():
        if worker_version != local_version:
            detail = f"the worker does not have CAMU {local_version}"
            yield HealthCheckResult("FAIL", address, detail, "install the same release on the worker")
        elif address in gpu_workers:
            results = executor.client.submit(
                check_machine, settings.compute, required_weights, True, workers=[address], pure=False
            ).result()
            yield from (result._replace(subject=f"{address} {result.subject}") for result in results)


def check_gemini(settings: Settings) -> HealthCheckResult:
    def probe_gemini() -> str:
        from camu_lib.extractors.captioning.gemini_client import GeminiClient

        GeminiClient(settings.gemini).verify_access()
        return f"{settings.gemini.model} accepts the API key; images that run at full depth are sent to it"

    if not settings.gemini.model:
        return HealthCheckResult("ok", "Gemini", "the captioner is disabled, so it is sent no image")
    return run_health_check("Gemini", probe_gemini, "correct that error, or remove gemini.model to disable Gemini")


def check_judge(settings: Settings) -> HealthCheckResult:
    try:
        stage = JudgeStage.from_settings(settings)
    except CamuError as error:
        return HealthCheckResult("FAIL", "judge", str(error), "correct [judge] in camu.toml")
    if not stage:
        return HealthCheckResult("ok", "judge", "disabled, so it is sent no image")
    destinations = {"transformers": "CAMU's own workers", "gemini": settings.judge.base_url or "Google's Gemini API"}
    detail = (
        f"images, OCR text and posts go to {stage.model} at "
        f"{destinations.get(settings.judge.backend or '', settings.judge.base_url)}, "
        f"with a policy of {len(stage.policy.rules)} rules"
    )
    match get_overall_status(read_qualification(settings.home, stage.key)):
        case "passed":
            return HealthCheckResult("ok", "judge", f"{detail}; it has qualified")
        case "failed":
            return HealthCheckResult("FAIL", "judge", f"{detail}; it failed its qualification", "use a larger model")
    return HealthCheckResult("note", "judge", f"{detail}; it has yet to qualify", "run `camu judge evaluate`")
