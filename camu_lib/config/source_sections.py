"""The sections of the settings that name sources, and that limit retention. docs/settings.md is generated from them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from camu_lib.config.sections import Count, PublicUri, SecretUrl, Section, ThresholdOverrides, WebhookSecret

SourceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$")]


class NamedSource(Section):
    """Each `[sources.NAME]` is one community. A setting that it omits has its general value."""

    uri: PublicUri = Field(min_length=1, description="The source, in any form that `camu scan` takes.")
    queue_url: PublicUri = Field(
        default="",
        pattern=r"^(https?://\S+)?$",
        description="An SQS queue of the bucket's notifications, which a scan drains instead of listing the bucket.",
    )
    thresholds: ThresholdOverrides = Field(
        default=ThresholdOverrides(), description="A table with any of `hateful`, `review` and `screen`."
    )
    policy_path: Path | None = Field(default=None, description="It replaces `judge.policy_path`.")
    daily_capacity: Count | None = Field(default=None, description="It replaces `review.daily_capacity`.")
    webhook_url: SecretUrl | None = Field(
        default=None, description="It receives this source's events, instead of `enforcement.webhook_url`."
    )
    webhook_secret: WebhookSecret | None = Field(
        default=None,
        description="Its signing secret. When it is unset, CAMU generates `CAMU_HOME/private/webhook_secret.NAME`.",
    )

    @model_validator(mode="after")
    def _validate_queue(self) -> Self:
        if self.queue_url and not self.uri.startswith("s3://"):
            raise ValueError("queue_url needs a uri that is an s3:// prefix")
        return self


class RetentionSettings(Section):
    """These settings limit how long the content of deleted uploads is kept."""

    deleted_days: float | None = Field(
        default=None,
        ge=0,
        le=1e5,
        description="The number of days after an object's deletion at which a scan erases its text and image. When it "
        "is unset, they are kept.",
    )


class LoggingSettings(Section):
    """These settings control what is written to standard error."""

    format: Literal["text", "json"] = Field(
        default="text", description="`json` writes one JSON object on each line. `--json` on a run selects it too."
    )
