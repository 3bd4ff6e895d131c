"""The interface of a remote back end."""

from typing import NamedTuple, Protocol

from camu_lib.extractors.vlm_judge.answers import Reply
from camu_lib.types import RejectedError

TOP_LOGPROB_COUNT = 10


class Features(NamedTuple):
    has_schema: bool
    has_logprobs: bool


class RetryableError(RejectedError):
    def __init__(self, reason: str, detail: str, delay_seconds: float = 0) -> None:
        super().__init__(reason, detail)
        self.delay_seconds = delay_seconds


class Backend(Protocol):
    def send_request(self, jpeg: bytes, context: str, features: Features) -> Reply:
        """Make one attempt. Raise RejectedError with no text from the server, which may quote the API key."""


def convert_http_status(status: int, retry_after: str | None) -> RejectedError:
    """`retry_after` is a number of seconds."""
    if status in (408, 429) or status >= 500:
        delay_seconds = float(retry_after) if retry_after and retry_after.replace(".", "", 1).isdecimal() else 0
        return RetryableError("quota" if status == 429 else "unavailable", f"HTTP {status}", delay_seconds)
    reasons = {400: "invalid_request", 422: "invalid_request", 401: "unauthorized", 403: "unauthorized"}
    return RejectedError(reasons.get(status, "unavailable"), f"HTTP {status}")
