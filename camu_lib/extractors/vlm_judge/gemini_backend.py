"""The back end for the Gemini API."""

import httpx
from google.genai import errors, types

from camu_lib.config.sections import JudgeSettings
from camu_lib.extractors.captioning.gemini_client import SAFETY_SETTINGS, create_client
from camu_lib.extractors.captioning.gemini_errors import read_retry_delay
from camu_lib.extractors.vlm_judge.answers import Reply, Token
from camu_lib.extractors.vlm_judge.backend import TOP_LOGPROB_COUNT, Features, RetryableError, convert_http_status
from camu_lib.extractors.vlm_judge.policy import Policy
from camu_lib.extractors.vlm_judge.prompt import build_instruction, build_schema
from camu_lib.types import RejectedError


class GeminiBackend:
    def __init__(self, settings: JudgeSettings, policy: Policy) -> None:
        self.settings = settings
        self.policy = policy
        api_key = settings.api_key.get_secret_value() if settings.api_key else None
        self.client = create_client(settings.base_url or None, settings.timeout_seconds, api_key=api_key)

    def send_request(self, jpeg: bytes, context: str, features: Features) -> Reply:
        # No temperature is sent, because Google advises the default for its current models.
        config = types.GenerateContentConfig(
            system_instruction=build_instruction(self.policy),
            max_output_tokens=self.settings.max_tokens,
            safety_settings=SAFETY_SETTINGS,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        if features.has_schema:
            config.response_mime_type, config.response_json_schema = "application/json", build_schema(self.policy)
        if features.has_logprobs:
            config.response_logprobs, config.logprobs = True, TOP_LOGPROB_COUNT
        parts = [types.Part.from_bytes(data=jpeg, mime_type="image/jpeg"), types.Part(text=context)]
        message = types.Content(role="user", parts=parts)
        try:
            response = self.client.models.generate_content(model=self.settings.model, contents=message, config=config)
        except httpx.TimeoutException:
            raise RejectedError("timeout", f"no reply in {self.settings.timeout_seconds:g} s") from None
        except httpx.HTTPError:
            raise RetryableError("unavailable", "the connection failed") from None
        except errors.APIError as error:
            delay = read_retry_delay(error)
            status = 401 if "API_KEY" in str(error.details) else error.code  # an invalid key gives HTTP 400
            raise convert_http_status(status, str(delay) if delay else None) from None
        except ValueError:
            raise RejectedError("nonsense", "the response is not JSON") from None
        return _read_response(response)


def _read_response(response: types.GenerateContentResponse) -> Reply:
    candidate = next(iter(response.candidates or ()), types.Candidate())
    if candidate.finish_reason == types.FinishReason.MAX_TOKENS:
        raise RejectedError("nonsense", "the reply reached judge.max_tokens")
    is_blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    if is_blocked or candidate.finish_reason not in (None, types.FinishReason.STOP):
        raise RejectedError("refused", "a safety filter blocked it")
    logprobs = candidate.logprobs_result or types.LogprobsResult()
    tokens = [
        Token(chosen.token or "", [(item.token or "", item.log_probability or 0) for item in top.candidates or ()])
        for chosen, top in zip(logprobs.chosen_candidates or (), logprobs.top_candidates or (), strict=False)
    ]
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    output_token_count = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    return Reply(response.text or "", tokens, usage.prompt_token_count or 0, output_token_count)
