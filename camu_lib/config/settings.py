"""Loads the settings: `camu.toml` in CAMU_HOME, overridden by `CAMU_*` variables, overridden by arguments."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from camu_lib.config import sections, source_sections, training_sections
from camu_lib.config.profiles import PRESETS, PROFILES
from camu_lib.config.settings_file import read_settings_file
from camu_lib.types import CamuError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(frozen=True, extra="forbid", env_prefix="CAMU_", env_nested_delimiter="__")

    home: Path
    profile: Literal["compact", "paper"] = Field(
        default="compact", description="Selects the default extractors, and the default encoders of the next retrain."
    )
    preset: Literal["default", "paper"] = Field(
        default="default", description="`paper` selects the published training settings as the defaults."
    )
    scan: sections.ScanSettings = sections.ScanSettings()
    sources: dict[source_sections.SourceName, source_sections.NamedSource] = {}
    thresholds: sections.ThresholdOverrides = sections.ThresholdOverrides()
    s3: sections.S3Settings = sections.S3Settings()
    compute: sections.ComputeSettings = sections.ComputeSettings()
    readers: sections.ExtractorSettings = sections.ExtractorSettings()
    gemini: sections.GeminiSettings = sections.GeminiSettings()
    judge: sections.JudgeSettings = sections.JudgeSettings()
    cluster: sections.ClusterSettings = sections.ClusterSettings()
    model: training_sections.Architecture = training_sections.Architecture()
    training: training_sections.TrainingSettings = training_sections.TrainingSettings()
    promotion: training_sections.PromotionSettings = training_sections.PromotionSettings()
    alerts: sections.AlertSettings = sections.AlertSettings()
    review: sections.ReviewSettings = sections.ReviewSettings()
    enforcement: sections.EnforcementSettings = sections.EnforcementSettings()
    snapshot: sections.SnapshotSettings = sections.SnapshotSettings()
    schedules: sections.ScheduleSettings = sections.ScheduleSettings()
    server: sections.ServerSettings = sections.ServerSettings()
    retention: source_sections.RetentionSettings = source_sections.RetentionSettings()
    logging: source_sections.LoggingSettings = source_sections.LoggingSettings()

    def apply_source(self, name: str | None) -> Self:
        """Return these settings with the overrides of the named source, if there is one."""
        if not (source := self.sources.get(name or "")):
            return self
        thresholds = self.thresholds.model_dump() | source.thresholds.model_dump(exclude_none=True)
        capacity = self.review.daily_capacity if source.daily_capacity is None else source.daily_capacity
        return self.model_copy(
            update={
                "thresholds": sections.ThresholdOverrides(**thresholds),
                "judge": self.judge.model_copy(update={"policy_path": source.policy_path or self.judge.policy_path}),
                "review": self.review.model_copy(update={"daily_capacity": capacity}),
            }
        )

    @model_validator(mode="after")
    def _validate_sources(self) -> Self:
        queue_urls = [source.queue_url for source in self.sources.values() if source.queue_url]
        if len(set(queue_urls)) < len(queue_urls):
            raise ValueError("two sources have the same queue_url, so each would delete the other's messages")
        for name in self.sources:
            try:
                self.apply_source(name)
            except ValidationError as error:
                raise ValueError(f"sources.{name}.thresholds: {error.errors()[0]['msg']}") from None
        return self

    @model_validator(mode="before")
    @classmethod
    def _apply_profile_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        for field, choices in (("preset", PRESETS), ("profile", PROFILES)):
            for section, defaults in choices.get(str(values.get(field)), {}).items():
                if isinstance(overrides := values.get(section, {}), dict):
                    values = values | {section: defaults | overrides}
        return values

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        file_settings = InitSettingsSource(settings_cls, read_settings_file(init_settings()["home"]))
        return init_settings, env_settings, file_settings


def load_settings(home: Path | None = None, **overrides: Any) -> Settings:
    home = Path(home or os.environ.get("CAMU_HOME") or "~/.camu").expanduser().resolve()
    try:
        return Settings(home=home, **overrides)
    except ValidationError as error:
        details = "; ".join(
            ".".join(map(str, detail["loc"]))
            + ": "
            + ("unknown setting" if detail["type"] == "extra_forbidden" else detail["msg"])
            for detail in error.errors()
        )
        # The cause is suppressed because pydantic's error quotes the values, and some are secrets.
        raise CamuError(f"invalid settings in {home / 'camu.toml'} or CAMU_* variables: {details}") from None
    except SettingsError as error:
        raise CamuError(f"invalid CAMU_* variable: {error}") from error
