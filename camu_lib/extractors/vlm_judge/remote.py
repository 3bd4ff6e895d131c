"""Sends memes to a remote judge, within the limits on concurrency and rate."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from camu_lib.config.sections import JudgeSettings
from camu_lib.execution.stage import Metered
from camu_lib.extractors.vlm_judge.answers import Reply, parse_reply
from camu_lib.extractors.vlm_judge.backend import Backend, Features, RetryableError
from camu_lib.extractors.vlm_judge.policy import Policy
from camu_lib.extractors.vlm_judge.prompt import JudgeInput, build_context
from camu_lib.media.decode import decode_image
from camu_lib.media.resize import encode_upload
from camu_lib.types import JudgeAnswer, RejectedError, Rejection

MAX_ATTEMPTS, BACKOFF_SECONDS, MAX_RETRY_DELAY_SECONDS = 3, 1.0, 60
# A circuit breaker: during an outage, every meme would otherwise wait for its timeout.
MAX_CONSECUTIVE_FAILURES, COOLDOWN_SECONDS = 8, 300
MAX_UPLOAD_PIXELS = 1024**2
# A server that answers HTTP 400 gets the next of these.
FEATURE_LEVELS = (Features(True, True), Features(True, False), Features(False, True), Features(False, False))


def create_backend(settings: JudgeSettings, policy: Policy) -> Backend:
    if settings.backend == "gemini":
        from camu_lib.extractors.vlm_judge.gemini_backend import GeminiBackend

        return GeminiBackend(settings, policy)
    from camu_lib.extractors.vlm_judge.openai_backend import OpenAiBackend

    return OpenAiBackend(settings, policy)


class RemoteJudge:
    """Thread-safe. One instance serves a whole run, so that its limits apply to the run."""

    def __init__(self, settings: JudgeSettings, policy: Policy) -> None:
        self.policy = policy
        self.backend = create_backend(settings, policy)
        self._interval_seconds = 60 / settings.requests_per_minute if settings.requests_per_minute else 0
        self._thread_pool = ThreadPoolExecutor(settings.concurrency)
        self._lock = threading.Lock()
        self._feature_levels: Sequence[Features] = FEATURE_LEVELS
        self._next_request_time = self._cooldown_deadline = 0.0
        self._failure_count = 0  # consecutive
        self._last_failure = Rejection("", "")

    def __call__(self, inputs: Sequence[JudgeInput]) -> list[Metered[JudgeAnswer] | Rejection]:
        return list(self._thread_pool.map(self._judge_meme, inputs))

    def _judge_meme(self, item: JudgeInput) -> Metered[JudgeAnswer] | Rejection:
        if time.monotonic() < self._cooldown_deadline:
            return Rejection("skipped", f"{self._last_failure.reason}: {self._last_failure.detail}")
        try:
            jpeg = encode_upload(decode_image(item.meme.content), MAX_UPLOAD_PIXELS)
            reply = self._negotiate_features(jpeg, build_context(item))
            answer = parse_reply(reply, self.policy)
        except RejectedError as error:
            with self._lock:
                self._failure_count += error.rejection.reason != "refused"  # the worst memes are sent together
                self._last_failure = error.rejection
                if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
                    self._cooldown_deadline = max(self._cooldown_deadline, time.monotonic() + COOLDOWN_SECONDS)
            return error.rejection
        self._failure_count = 0
        counts = {"judge_input_tokens": reply.input_token_count, "judge_output_tokens": reply.output_token_count}
        return Metered(answer, counts)

    def _negotiate_features(self, jpeg: bytes, context: str) -> Reply:
        *optional_levels, features = self._feature_levels
        for level in optional_levels:
            try:
                reply = self._send_with_retries(jpeg, context, level)
            except RejectedError as error:
                if error.rejection.reason != "invalid_request":
                    raise
            else:
                self._feature_levels = [level]
                return reply
        reply = self._send_with_retries(jpeg, context, features)
        self._feature_levels = [features]
        return reply

    def _send_with_retries(self, jpeg: bytes, context: str, features: Features) -> Reply:
        attempt = 1
        while True:
            with self._lock:
                start_time = max(self._next_request_time, time.monotonic())
                self._next_request_time = start_time + self._interval_seconds
            time.sleep(max(0, start_time - time.monotonic()))
            try:
                return self.backend.send_request(jpeg, context, features)
            except RetryableError as error:
                resume_time = time.monotonic() + error.delay_seconds
                if error.delay_seconds > MAX_RETRY_DELAY_SECONDS:
                    self._cooldown_deadline = resume_time
                    raise
                with self._lock:  # the server's delay applies to every thread
                    self._next_request_time = max(self._next_request_time, resume_time)
                if attempt == MAX_ATTEMPTS:
                    raise
                time.sleep(0 if error.delay_seconds else BACKOFF_SECONDS * attempt)
            attempt += 1
