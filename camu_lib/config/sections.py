"""The sections of the settings that control scans and operations. docs/settings.md is generated from them."""

import json
import logging
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SecretStr,
    model_validator,
)
from pydantic_settings import NoDecode

from camu_lib.types import JUDGE_CANDIDATE_SOURCE, OCR_CANDIDATE_SOURCE, DepthChoice, redact_secrets

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
# The scripts that OCR can add to Latin, Chinese and Japanese, and RapidOCR's language code for each.
OCR_SCRIPTS = {name: name for name in ("arabic", "cyrillic", "devanagari", "korean")}
OCR_SCRIPTS |= {"greek": "el", "tamil": "ta", "telugu": "te", "thai": "th"}


def get_model_name(weights: str) -> str:
    """Return the name under which a model's evidence is stored."""
    return Path(weights.partition("@")[0]).name


def _parse_list(value: Any) -> Any:
    """A string is a JSON array, a single item, or empty."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [value] if value else []


def _validate_http_url(url: SecretStr) -> SecretStr:
    if url and not url.get_secret_value().startswith(("http://", "https://")):
        raise ValueError("it must start with https:// or http://")
    return url


def _validate_alert_url(url: SecretStr) -> SecretStr:
    if url and not url.get_secret_value().startswith(("http://", "https://")):
        from apprise import Apprise

        logging.getLogger("apprise").disabled = True  # it logs the URL
        if not Apprise.instantiate(url.get_secret_value()):
            raise ValueError("it must start with https:// or http://, or be an Apprise URL")
    return url


def _validate_webhook_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]?=?)?", secret.get_secret_value()):
        raise ValueError("it must be whsec_ followed by at least 24 bytes in base64")
    return secret


def _validate_api_key(api_key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]*", text := api_key.get_secret_value().strip()):
        raise ValueError("it contains a character that is not printable ASCII; copy the key again")
    return SecretStr(text)


def _validate_no_credentials(uri: str) -> str:
    if redact_secrets(uri) != uri:
        raise ValueError("it must hold no key or password; use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    return uri


def _validate_script(name: str) -> str:
    if name.lower() not in OCR_SCRIPTS and not name.endswith(".onnx"):
        raise ValueError(f"it must be one of {', '.join(OCR_SCRIPTS)}, or the path of an .onnx recognizer")
    return name.lower() if name.lower() in OCR_SCRIPTS else name


Fraction = Annotated[float, Field(ge=0, le=1)]
PositiveCount = Annotated[int, Field(ge=1)]
Count = Annotated[int, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]
SecretUrl = Annotated[SecretStr, AfterValidator(_validate_http_url)]
PublicUri = Annotated[str, AfterValidator(_validate_no_credentials)]  # shown in errors, and stored with each run
WebhookSecret = Annotated[SecretStr, AfterValidator(_validate_webhook_secret)]
Script = Annotated[str, AfterValidator(_validate_script)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ScanSettings(Section):
    """These settings control what a scan reads and how it handles failures."""

    source: PublicUri | None = Field(
        default=None,
        description="A source that scheduled scans, and `camu scan` with no argument, scan with `[sources]`.",
    )
    depth: DepthChoice = Field(
        default="auto",
        description="The default depth of `camu scan`, `camu check` and `camu evaluate`, and the depth at which a "
        "retrain compares two models.",
    )
    image_signals: bool = Field(
        default=True,
        description="Whether the model's image signals can send a meme to `review`. Without them, the starter model is "
        "faster, and misses hate that lies in the image.",
    )
    batch_size: PositiveCount = Field(
        default=32,
        description="The number of objects that are fetched, classified and committed together. A scan on a cluster "
        "commits up to 8 batches at once.",
    )
    audit_rate: Fraction = Field(
        default=0.02,
        description="The fraction of memes under the screening threshold that `auto` runs at full depth anyway.",
    )
    failure_budget: Fraction = Field(
        default=0.2,
        description="A run fails when its failures exceed both this fraction of its objects and `failure_allowance`.",
    )
    failure_allowance: Count = Field(default=5, description="The number of failures that never fail a run.")
    hang_seconds: Seconds = Field(
        default=300,
        description="The timeout for one stage on one batch, after which the worker is restarted. Raise it for large"
        " models on a CPU.",
    )


class ThresholdOverrides(Section):
    """Each of these replaces the corresponding threshold of the model."""

    hateful: Fraction | None = Field(default=None, description="The minimum score for the verdict `hateful`.")
    review: Fraction | None = Field(default=None, description="The minimum score for the verdict `review`.")
    screen: Fraction | None = Field(
        default=None, description="The minimum screening score at which `auto` runs full depth."
    )

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.hateful is not None and self.review is not None and self.review > self.hateful:
            raise ValueError(f"review must not be above hateful: review={self.review}, hateful={self.hateful}")
        return self


class S3Settings(Section):
    """boto3 reads the credentials from its usual locations, so they are not settings."""

    endpoint_url: PublicUri | None = Field(
        default=None, description="The URL of an S3-compatible server. When it is unset, AWS is used."
    )
    timeout_seconds: Seconds = Field(default=20, description="The read timeout of a request.")
    requester_pays: bool = Field(
        default=False, description="Whether your account accepts the charges of reading a requester-pays bucket."
    )


class ComputeSettings(Section):
    """These settings select where models run."""

    device: str = Field(
        default="auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="One of `auto`, `cpu`, `cuda` and `cuda:N`. `auto` uses CUDA if it is available.",
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto",
        description="`auto` uses bfloat16 if the device supports it, and otherwise float16 on CUDA and float32 on a "
        "CPU. On a CPU it also uses int8 where that is faster.",
    )


class ExtractorSettings(Section):
    """These settings configure the extractors. Weights are a directory, or a Hugging Face `repository@revision`."""

    scripts: Annotated[tuple[Script, ...], NoDecode, BeforeValidator(_parse_list)] = Field(
        default=(),
        description=f"Additional scripts for OCR: any of {', '.join(sorted(OCR_SCRIPTS))},"
        " or the path of an `.onnx` recognizer.",
    )
    tagger: str = Field(
        default="", description="The RAM++ weights. When they are set, the detector must be GroundingDINO."
    )
    detector: str = Field(
        default="facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        description="The weights of the object detector. An empty string disables detection.",
    )
    captioner: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_list)] = Field(
        default=("HuggingFaceTB/SmolVLM-256M-Instruct@d039ab0d4b9311b617e8ffec1d06c8464364aeb3",),
        description="The weights of one captioner, or a list of them. Each captioner adds a candidate.",
    )
    prompt: Literal["scene", "meaning"] = Field(
        default="scene", description="`scene` asks what the image shows, and `meaning` asks what the meme means."
    )
    detection_threshold: Fraction = Field(default=0.7, description="The minimum confidence of a detection.")
    caption_tokens: PositiveCount = Field(default=40, description="The maximum length of a caption, in tokens.")
    detection_side: int = Field(
        default=384,
        ge=64,
        le=1600,
        description="The input size of DETR, in pixels. 480 finds more detail at a higher cost.",
    )
    caption_side: int = Field(
        default=320,
        ge=64,
        le=512,
        description="The input size of SmolVLM, in pixels. 512 finds more detail at over twice the cost.",
    )

    @model_validator(mode="after")
    def _validate_unique_captioners(self) -> Self:
        if (
            len({OCR_CANDIDATE_SOURCE, JUDGE_CANDIDATE_SOURCE, *map(get_model_name, self.captioner)})
            < len(self.captioner) + 2
        ):
            raise ValueError(
                "each captioner needs a unique directory or repository name, "
                f"other than {OCR_CANDIDATE_SOURCE} and {JUDGE_CANDIDATE_SOURCE}"
            )
        return self


class GeminiSettings(Section):
    """Gemini is an optional captioner. Its API key is read from `GEMINI_API_KEY`, so it is not a setting."""

    model: str = Field(
        default="",
        pattern=r"^[\w./-]*$",
        description="The Gemini model. While it is empty, nothing is sent, even if an API key is present.",
    )
    concurrency: PositiveCount = Field(default=8, description="The maximum number of concurrent requests.")
    max_calls: Count = Field(
        default=10_000, description="The maximum number of memes that one run sends. Retries are not counted."
    )
    max_tokens: PositiveCount = Field(
        default=2048,
        description="The output token limit. Thinking tokens count towards it, so a small limit gives empty responses.",
    )
    attempts: PositiveCount = Field(default=5, description="The maximum number of attempts for one meme.")
    backoff_seconds: Seconds = Field(
        default=1.0, description="The delay before the first retry. It doubles with each attempt."
    )
    timeout_seconds: Seconds = Field(default=60.0, description="The timeout of one attempt.")
    base_url: str | None = Field(
        default=None, description="The URL of a proxy. When it is unset, Google's endpoint is used."
    )


class JudgeSettings(Section):
    """These settings configure the VLM judge. It is off, and nothing is sent, until `base_url` or `backend` is set."""

    backend: Literal["openai", "gemini", "transformers"] | None = Field(
        default=None,
        description="`openai` is any OpenAI-compatible server, and is the default when `base_url` is set. "
        "`transformers` runs the model on CAMU's own workers.",
    )
    base_url: PublicUri = Field(
        default="",
        pattern=r"^(https?://[^\s/]+\S*)?$",
        description="The URL of the server that receives the images, such as `http://localhost:8000/v1`.",
    )
    model: str = Field(
        default="",
        description="The name of the model. For `transformers` it is weights, and defaults to the first captioner.",
    )
    api_key: Annotated[SecretStr, AfterValidator(_validate_api_key)] | None = Field(
        default=None, description="The server's API key. For `gemini`, it defaults to `GEMINI_API_KEY`."
    )
    policy_path: Path | None = Field(
        default=None, description="A Markdown file that replaces the default policy. A relative path is in `CAMU_HOME`."
    )
    concurrency: PositiveCount = Field(default=8, description="The maximum number of concurrent requests.")
    requests_per_minute: Count = Field(default=0, description="The maximum rate of requests. 0 sets no limit.")
    memes_per_day: Count = Field(
        default=20_000, description="The maximum number of memes that scans and rescores have judged in one UTC day."
    )
    max_tokens: PositiveCount = Field(default=1024, description="The output token limit, including thinking tokens.")
    timeout_seconds: Seconds = Field(default=60.0, description="The timeout of one request.")

    @property
    def is_enabled(self) -> bool:
        return bool(self.backend or self.base_url)

    @model_validator(mode="after")
    def _validate_destination(self) -> Self:
        if not self.base_url and (self.backend == "openai" or (self.model and not self.backend)):
            raise ValueError("set base_url, or set backend to gemini or transformers")
        if self.is_enabled and self.backend != "transformers" and not self.model:
            raise ValueError("model must name the server's model")
        return self


class ClusterSettings(Section):
    """These settings connect a flow to a Dask cluster."""

    scheduler: str = Field(
        default="",
        description="The address of the Dask scheduler. While it is empty, stages run in a subprocess of the flow.",
    )
    certificate: Path | None = Field(
        default=None, description="A PEM file with the private key and the certificate that the whole cluster shares."
    )


class AlertSettings(Section):
    """These settings control when alerts are raised and where they are sent."""

    webhook_url: Annotated[SecretStr, AfterValidator(_validate_alert_url)] | None = Field(
        default=None,
        description="The URL that receives each alert as a JSON POST request, or a Discord or Apprise URL.",
    )
    block: str = Field(
        default="",
        pattern=r"^([\w-]+/[\w-]+)?$",
        description="A Prefect notification block that receives each alert, such as `sendgrid-email/on-call`.",
    )
    heartbeat_url: SecretUrl | None = Field(
        default=None, description="The URL that receives a GET request after each completed scan."
    )
    quiet_hours: float = Field(
        default=20,
        gt=0,
        le=1e6,
        description="The time without uploads that raises `no_uploads`. The default is under a day, so that the "
        "first empty night counts.",
    )
    burst_copies: int = Field(
        default=20, ge=2, description="The number of duplicates of a hateful meme in one night that raises `burst`."
    )
    screen_misses: Fraction = Field(
        default=0.05,
        description="The fraction of the flags of full depth that screening may miss before `screen_misses` is raised.",
    )


class ReviewSettings(Section):
    """These settings control the review queue, and the web application that serves it."""

    keep_days: float = Field(
        default=30,
        ge=0,
        description="The number of days that the images of queued memes are stored, since platforms delete them. 0 "
        "stores none.",
    )
    random_memes: Count = Field(
        default=10,
        description="The maximum number of benign memes that a scan samples for review, at a rate of one in 50.",
    )
    daily_capacity: Count = Field(
        default=0,
        description="The number of memes that your moderators can review in a day. `camu doctor` and the report give "
        "the `review` threshold that fits it. It changes no verdict, and 0 leaves it unstated.",
    )
    host: str = Field(
        default="127.0.0.1",
        min_length=1,
        description="The address to listen on. Any but loopback needs TLS or a trusted proxy.",
    )
    port: int = Field(default=4300, ge=1, le=65535, description="The port to listen on. `--port` overrides it.")
    url: str = Field(
        default="",
        pattern=r"^(https?://[^\s/]+/?)?$",
        description="The URL at which moderators reach the application, if it is not that of `host` and `port`.",
    )
    tls_certificate: Path | None = Field(default=None, description="A PEM file with the server's certificate chain.")
    tls_key: Path | None = Field(default=None, description="A PEM file with its private key, if that is separate.")
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_parse_list)] = Field(
        default=(), description="The addresses or networks of the reverse proxies that terminate TLS."
    )
    user_header: str = Field(
        default="",
        pattern=r"^[\w-]*$",
        description="The header in which a trusted proxy names the user that it has authenticated.",
    )
    lease_minutes: float = Field(
        default=10, gt=0, le=1440, description="The time after which an undecided meme can go to another moderator."
    )
    author_field: str = Field(default="user", description="The key of `metadata` that names an upload's author.")
    post_field: str = Field(default="post", description="The key of `metadata` that identifies an upload's post.")

    @property
    def is_loopback(self) -> bool:
        return self.host in LOOPBACK_HOSTS

    def get_url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.url.rstrip("/") or f"http{'s' if self.tls_certificate else ''}://{host}:{self.port}"


class EnforcementSettings(Section):
    """These settings control the delivery of the change feed."""

    webhook_url: SecretUrl | None = Field(
        default=None, description="The URL that receives each event as a signed POST request."
    )
    webhook_events: Literal["decisions", "all"] = Field(
        default="decisions",
        description="`decisions` sends what a moderator decided, and each later event of the same object. `all` also "
        "sends the model's verdicts.",
    )
    webhook_secret: WebhookSecret | None = Field(
        default=None,
        description="The signing secret. When it is unset, CAMU generates one in `CAMU_HOME/private/webhook_secret`.",
    )
    changes: PublicUri = Field(
        default="",
        description="The `s3://` prefix or absolute directory path that receives the change feed as Parquet files.",
    )

    @model_validator(mode="after")
    def _validate_absolute_destination(self) -> Self:
        if self.changes and not self.changes.startswith(("s3://", "/", "~")):
            raise ValueError("changes must be an s3:// prefix or an absolute directory path")
        return self


class SnapshotSettings(Section):
    """These settings control who can read the snapshot."""

    share: str = Field(
        default="",
        pattern=r"^($|[/~])",
        description="The absolute path of a directory that receives a read-only copy of each snapshot, for analysts.",
    )


class ScheduleSettings(Section):
    """These settings take effect when the deployments are created. All others are read at the start of each run."""

    scan: str = Field(default="0 2 * * *", description="The cron expression of `camu/scan`.")
    retrain: str = Field(default="0 14 * * *", description="The cron expression of `camu/retrain`.")
    time_zone: str = Field(default="UTC", description="The time zone of both schedules.")
    scan_hours: float = Field(
        default=20,
        gt=0,
        description="The time limit of a scheduled scan, so that a backlog does not delay the next night's uploads.",
    )


class ServerSettings(Section):
    """These settings configure the Prefect server of `camu up`."""

    port: int = Field(default=4200, ge=1, le=65535, description="The port on 127.0.0.1. `--port` overrides it.")
