"""Provides the `[schedules]` settings to prefect.yaml, as a build step."""

from typing import Any

from prefect.client.schemas.schedules import CronSchedule
from pydantic import ValidationError

from camu_lib.config.settings import load_settings
from camu_lib.types import CamuError


def from_settings() -> dict[str, Any]:
    schedules = load_settings().schedules
    for name in ("scan", "retrain"):
        try:
            CronSchedule(cron=getattr(schedules, name), timezone=schedules.time_zone)
        except ValidationError as error:
            detail = error.errors()[0]
            setting = name if detail["loc"] == ("cron",) else "time_zone"
            expected = "a cron expression, such as 0 2 * * *" if setting == name else "a zone, such as Europe/Paris"
            raise CamuError(f"schedules.{setting}: {detail['input']!r} is not {expected}") from error
    return schedules.model_dump()
