"""Interprets the errors of the Gemini API, for the captioner and the judge."""

import re

from google.genai import errors

DAILY_QUOTA_SECONDS = 3600  # until it is tried again; the quota itself resets at midnight, Pacific time


def read_retry_delay(error: errors.APIError) -> float | None:
    """Return the seconds that a 429 asks for. A daily quota names only a few, although it lasts until tomorrow."""
    details = str(error.details)
    if re.search(r"'quotaId': '[^']*PerDay", details):
        return DAILY_QUOTA_SECONDS
    return float(match[1]) if (match := re.search(r"'retryDelay': '([\d.]+)s'", details)) else None
