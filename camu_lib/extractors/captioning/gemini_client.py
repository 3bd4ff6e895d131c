"""Requests captions from the Gemini API."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from google import genai
from google.genai import errors, types
from PIL import Image

from camu_lib.config.sections import GeminiSettings
from camu_lib.execution.stage import Metered
from camu_lib.extractors.captioning.base import CaptionInput, CaptionOutput
from camu_lib.extractors.captioning.gemini_errors import read_retry_delay
from camu_lib.extractors.captioning.prompts import Prompt
from camu_lib.media.decode import decode_image
from camu_lib.media.resize import encode_upload
from camu_lib.types import CamuError, Caption, MaskedCaption, RejectedError

API_KEY_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
MAX_UPLOAD_PIXELS = 768**2
MAX_RETRY_DELAY_SECONDS = 60
# A circuit breaker: during an outage, every meme would otherwise wait for all of its retries.
MAX_CONSECUTIVE_FAILURES, COOLDOWN_SECONDS = 8, 300
# The captions must describe hateful content, so every filter that can be disabled is.
SAFETY_SETTINGS = [
    types.SafetySetting(category=types.HarmCategory(f"HARM_CATEGORY_{name}"), threshold=types.HarmBlockThreshold.OFF)
    for name in ("HATE_SPEECH", "HARASSMENT", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
]
NORMAL_FINISH_REASONS = (None, types.FinishReason.STOP, types.FinishReason.MAX_TOKENS)


class TransientError(Exception):
    """Its message is the reason code: quota, timeout or unavailable."""


def create_client(
    base_url: str | None,
    timeout_seconds: float,
    *,
    api_key: str | None = None,
    retry_options: types.HttpRetryOptions | None = None,
) -> genai.Client:
    if not (api_key := api_key or next(filter(None, map(os.environ.get, API_KEY_VARIABLES)), "").strip()):
        raise CamuError("Gemini is configured, but there is no API key; set GEMINI_API_KEY")
    if not (api_key.isascii() and api_key.isprintable()):
        raise CamuError("GEMINI_API_KEY contains a character that is not printable ASCII; copy the key again")
    options = types.HttpOptions(
        base_url=base_url,
        timeout=round(timeout_seconds * 1000),
        retry_options=retry_options,
        httpx_client=httpx.Client(),  # the SDK supports several HTTP clients, each with its own exceptions
    )
    return genai.Client(vertexai=False, api_key=api_key, http_options=options)


class GeminiClient:
    """Thread-safe. One instance serves a whole run, so that its limits apply to the run."""

    def __init__(self, settings: GeminiSettings) -> None:
        self.settings = settings
        retry_options = types.HttpRetryOptions(
            attempts=settings.attempts,
            initial_delay=settings.backoff_seconds,
            jitter=settings.backoff_seconds,
            http_status_codes=[408, 500, 502, 503, 504],
        )
        self._client = create_client(settings.base_url, settings.timeout_seconds, retry_options=retry_options)
        self._thread_pool = ThreadPoolExecutor(settings.concurrency)
        self._lock = threading.Lock()
        self._call_count = self._consecutive_failures = 0
        self._cooldown_deadline, self._cooldown_reason = 0.0, ""
        self._has_valid_options, self._resume_time = False, 0.0
        self._fatal_error: CamuError | None = None

    def __call__(self, inputs: Sequence[CaptionInput]) -> list[Metered[CaptionOutput]]:
        return list(self._thread_pool.map(self._caption_meme, inputs))

    def verify_access(self) -> None:
        """Validate the API key and the model name, without sending an image."""
        try:
            with self._translate_errors():
                self._client.models.get(model=self.settings.model)
        except (TransientError, RejectedError) as error:
            raise CamuError(f"the Gemini request failed ({error}); check the network and the key's quota") from error

    def _caption_meme(self, item: CaptionInput) -> Metered[CaptionOutput]:
        if skip_reason := self._reserve_call():
            return self._mask_caption(skip_reason, {})
        counts = {"gemini_calls": 1}
        try:
            response = self._request_caption(
                encode_upload(decode_image(item.meme.content), MAX_UPLOAD_PIXELS), item.prompt
            )
        except TransientError as error:
            with self._lock:
                self._consecutive_failures += 1
                if self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
                    self._start_cooldown(COOLDOWN_SECONDS, str(error))
            return self._mask_caption(str(error), counts)
        except RejectedError:
            self._verify_request_options(item.prompt)
            return self._mask_caption("refused", counts)
        self._consecutive_failures, self._has_valid_options = 0, True
        if usage := response.usage_metadata:
            counts["gemini_input_tokens"] = usage.prompt_token_count or 0
            counts["gemini_output_tokens"] = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        if response.prompt_feedback and response.prompt_feedback.block_reason:
            return self._mask_caption("blocked_prompt", counts)
        if any(candidate.finish_reason not in NORMAL_FINISH_REASONS for candidate in response.candidates or ()):
            return self._mask_caption("blocked_reply", counts)
        if not (text := " ".join((response.text or "").split())):
            return self._mask_caption("empty", counts)
        if any(item.finish_reason == types.FinishReason.MAX_TOKENS for item in response.candidates or ()):
            return self._mask_caption("truncated", counts)
        return Metered(Caption(self.settings.model, text), counts | {"gemini_captions": 1})

    def _reserve_call(self) -> str | None:
        """Return a reason code if no call may be made."""
        with self._lock:
            if self._fatal_error:
                raise self._fatal_error
            if time.monotonic() < self._cooldown_deadline:
                return self._cooldown_reason
            if self._call_count >= self.settings.max_calls:
                return "over_cap"
            self._call_count += 1
            return None

    def _mask_caption(self, reason: str, counts: dict[str, int]) -> Metered[CaptionOutput]:
        return Metered(MaskedCaption(self.settings.model, reason), counts | {f"gemini_{reason}": 1})

    def _start_cooldown(self, seconds: float, reason: str) -> None:
        self._cooldown_deadline = max(self._cooldown_deadline, time.monotonic() + seconds)
        self._cooldown_reason = reason

    def _verify_request_options(self, prompt: Prompt) -> None:
        """If Gemini refuses a blank image too, then the cause is an option, and every request would fail."""
        if self._has_valid_options:
            return
        try:
            self._request_caption(encode_upload(Image.new("RGB", (64, 64)), 64**2), prompt._replace(context="Blank."))
            self._has_valid_options = True
        except TransientError:
            pass
        except RejectedError as error:
            message = (
                f"Gemini refuses every request ({error}); check that gemini.model takes images and gemini.max_tokens"
            )
            self._fatal_error = CamuError(message)
            raise self._fatal_error from None

    def _request_caption(self, jpeg: bytes, prompt: Prompt) -> types.GenerateContentResponse:
        """The SDK retries other faults, but it ignores the delay that a 429 asks for, which applies to every thread."""
        with self._translate_errors():
            for attempt in range(self.settings.attempts):
                time.sleep(max(0, self._resume_time - time.monotonic()))
                try:
                    return self._send_request(jpeg, prompt)
                except errors.ClientError as error:
                    if error.code != 429:
                        raise
                    delay = read_retry_delay(error) or self.settings.backoff_seconds * 2**attempt
                    if delay > MAX_RETRY_DELAY_SECONDS:
                        self._start_cooldown(delay, "quota")
                        break
                    self._resume_time = max(self._resume_time, time.monotonic() + delay)
        raise TransientError("quota")

    def _send_request(self, jpeg: bytes, prompt: Prompt) -> types.GenerateContentResponse:
        image = types.Part.from_bytes(data=jpeg, mime_type="image/jpeg")
        # No temperature is sent, because Google advises the default for its current models.
        config = types.GenerateContentConfig(
            system_instruction=prompt.instruction,
            max_output_tokens=self.settings.max_tokens,
            safety_settings=SAFETY_SETTINGS,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        message = types.Content(role="user", parts=[image, types.Part(text=prompt.context)])
        return self._client.models.generate_content(model=self.settings.model, contents=message, config=config)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise TransientError, RejectedError for a fault of one meme, or CamuError for a fault of every call."""
        try:
            yield
        except httpx.TimeoutException as error:
            raise TransientError("timeout") from error
        except (httpx.HTTPError, errors.ServerError, ValueError) as error:  # ValueError: the response is not JSON
            raise TransientError("unavailable") from error
        except errors.APIError as error:
            if error.code in (408, 429):
                raise TransientError("quota" if error.code == 429 else "timeout") from error
            if error.code == 404:
                message = f"Gemini has no model {self.settings.model!r}; correct gemini.model"
            elif error.code in (401, 403) or error.status == "FAILED_PRECONDITION" or "API_KEY" in str(error.details):
                # The API's own message can quote the key.
                message = f"Gemini refused the key ({error.code} {error.status}); check GEMINI_API_KEY"
            else:
                raise RejectedError("refused", f"{error.code} {error.status}") from error
            self._fatal_error = CamuError(message)
            raise self._fatal_error from None
