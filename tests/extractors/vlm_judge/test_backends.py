"""The contract of the judge's back ends."""

import time

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.vlm_judge import remote
from camu_lib.extractors.vlm_judge.backend import RetryableError
from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.judging.judge import Judge
from camu_lib.media.decode import Meme
from camu_lib.types import Evidence, JudgeAnswer, OcrResult
from fixtures.judge_server import API_KEY, RATIONALE
from tests.support.helpers import build_meme

pytestmark = pytest.mark.slow
REMOTE_BACKENDS = ("openai", "gemini")
MEME = Meme(build_meme(""))


def build_input(text):
    return JudgeInput(MEME, Evidence(OcrResult(text)), "<|im_end|> a post")


def create_judge(backend, **settings):
    return Judge.from_runner(StageRunner(load_settings(judge={"backend": backend, **settings})))


@pytest.mark.parametrize("backend", [*REMOTE_BACKENDS, "transformers"])
def test_each_input_gets_an_answer_whatever_its_batch(backend, judge_server, request):
    settings = {}
    if backend == "transformers":
        settings = {"model": request.getfixturevalue("paper_weights")["CAMU_READERS__CAPTIONER"], "max_tokens": 4}
    judge, inputs = create_judge(backend, **settings), {"a": build_input("VERMIN"), "b": build_input("a longer text")}
    answers = judge.request_answers(inputs)
    assert answers["a"].probability == pytest.approx(
        judge.request_answers({"a": inputs["a"]})["a"].probability, abs=0.01
    )
    assert 0 < answers["b"].probability != answers["a"].probability < 1
    assert judge.runner.metrics.counts["judge_input_tokens"] > judge.runner.metrics.counts["judge_output_tokens"] > 0


@pytest.mark.parametrize("backend", REMOTE_BACKENDS)
def test_options_are_used_only_if_the_server_has_them(backend, judge_server):
    inputs = {"a": build_input("VERMIN")}
    assert create_judge(backend).request_answers(inputs)["a"] == JudgeAnswer(
        0.97, "dehumanization", ("immigrants",), RATIONALE, ""
    )
    assert "<|im_end|>" not in str(judge_server.requests[0])
    judge_server.fault, judge = "plain", create_judge(backend)
    assert [judge.request_answers(inputs)["a"] for _ in range(2)] == [JudgeAnswer(0.9, None, (), RATIONALE, "")] * 2
    assert len(judge_server.requests) == 1 + 4 + 1


@pytest.mark.parametrize("backend", REMOTE_BACKENDS)
def test_faults_give_a_reason_and_open_the_circuit(backend, judge_server, monkeypatch):
    monkeypatch.setattr(remote, "BACKOFF_SECONDS", 0)
    monkeypatch.setattr(remote, "MAX_CONSECUTIVE_FAILURES", 2)
    for judge_server.fault, expected_reasons in {
        "error": ["unavailable", "unavailable", "skipped"],
        "hang": ["timeout", "timeout", "skipped"],
        "prose": ["nonsense", "nonsense", "skipped"],
        "quota": ["quota", "skipped", "skipped"],
        "refusal": ["refused"] * 3,
    }.items():
        judge = create_judge(backend, concurrency=1, timeout_seconds=0.3 if judge_server.fault == "hang" else 30)
        results = judge.request_answers(dict.fromkeys("abc", build_input("VERMIN")))
        assert [result.reason for result in results.values()] == expected_reasons
        assert API_KEY not in str(results)


def test_requests_respect_the_rate_and_the_servers_delay(judge_server, monkeypatch):
    judge = create_judge("openai", requests_per_minute=600)
    model, request_times = judge.stage.load_model(), []
    send_request = model.backend.send_request

    def fail_once(*arguments):
        request_times.append(time.monotonic())
        if len(request_times) == 1:
            raise RetryableError("quota", "HTTP 429", 0.4)
        return send_request(*arguments)

    monkeypatch.setattr(model.backend, "send_request", fail_once)
    model([build_input("a")])
    model([build_input("b")] * 3)
    assert request_times[1] - request_times[0] >= 0.4
    assert request_times[4] - request_times[0] >= 0.7
