"""The back end for OpenAI-compatible servers, such as vLLM, llama.cpp and Ollama."""

import base64
from typing import Any
from urllib.parse import urlsplit

import openai

from camu_lib.config.sections import LOOPBACK_HOSTS, JudgeSettings
from camu_lib.extractors.vlm_judge.answers import Reply, Token
from camu_lib.extractors.vlm_judge.backend import TOP_LOGPROB_COUNT, Features, RetryableError, convert_http_status
from camu_lib.extractors.vlm_judge.policy import Policy
from camu_lib.extractors.vlm_judge.prompt import build_instruction, build_schema
from camu_lib.types import RejectedError


class OpenAiBackend:
    def __init__(self, settings: JudgeSettings, policy: Policy) -> None:
        self.settings = settings
        self.instruction = build_instruction(policy)
        self.schema = {"name": "judgment", "strict": True, "schema": build_schema(policy)}
        is_loopback = urlsplit(settings.base_url).hostname in LOOPBACK_HOSTS
        self.client = openai.OpenAI(
            base_url=settings.base_url,
            # With no key, the client would send OPENAI_API_KEY to this server.
            api_key=settings.api_key.get_secret_value() if settings.api_key else "none",
            timeout=settings.timeout_seconds,
            max_retries=0,
            # Images go only to `base_url`: not to a redirect's target, nor through a proxy to this machine.
            http_client=openai.DefaultHttpxClient(trust_env=not is_loopback, follow_redirects=False),
        )

    def send_request(self, jpeg: bytes, context: str, features: Features) -> Reply:
        image_url = {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"}
        content = [{"type": "image_url", "image_url": image_url}, {"type": "text", "text": context}]
        request: dict[str, Any] = {
            "model": self.settings.model,
            "messages": [{"role": "system", "content": self.instruction}, {"role": "user", "content": content}],
            "max_tokens": self.settings.max_tokens,  # Ollama ignores max_completion_tokens
            "temperature": 0,
        }
        if features.has_schema:
            request["response_format"] = {"type": "json_schema", "json_schema": self.schema}
        if features.has_logprobs:
            request |= {"logprobs": True, "top_logprobs": TOP_LOGPROB_COUNT}
        try:
            return _read_completion(self.client.chat.completions.create(**request))
        except openai.APITimeoutError:
            raise RejectedError("timeout", f"no reply in {self.settings.timeout_seconds:g} s") from None
        except openai.APIConnectionError:
            raise RetryableError("unavailable", "the connection failed") from None
        except openai.APIStatusError as error:
            if error.code == "content_filter":
                raise RejectedError("refused", "the server's content filter blocked the request") from None
            raise convert_http_status(error.status_code, error.response.headers.get("retry-after")) from None
        except AttributeError, IndexError, TypeError, ValueError:  # the client does not validate a response
            raise RejectedError("nonsense", "the response is not a chat completion") from None


def _read_completion(completion: Any) -> Reply:
    choice, usage = completion.choices[0], completion.usage
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise RejectedError("refused", "the reply is a refusal")
    if choice.finish_reason == "length":
        raise RejectedError("nonsense", "the reply reached judge.max_tokens")
    tokens = [
        Token(item.token, [(other.token, float(other.logprob)) for other in item.top_logprobs or ()])
        for item in (choice.logprobs and choice.logprobs.content) or ()
    ]
    token_counts = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
    return Reply(str(choice.message.content or ""), tokens, *token_counts)
