"""Asks the VLM judge, and turns its answers into rulings. No fault of the judge raises an error."""

import threading
from collections.abc import Mapping, Sequence
from itertools import batched

from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.vlm_judge.prompt import JudgeInput, may_mislead_judge
from camu_lib.extractors.vlm_judge.stage import JudgeStage
from camu_lib.judging import qualification
from camu_lib.judging.qualification import Case, ClassResult, Status
from camu_lib.types import CamuError, JudgeAnswer, Judgment, Rejection, Results, Ruling, get_failures, get_successes

MIN_HATEFUL_PROBABILITY, MAX_BENIGN_PROBABILITY = 0.9, 0.2
CANARY_COUNT = 3


def compute_ruling(probability: float, *, may_clear: bool = True) -> Ruling:
    if probability >= 0.5:
        return "hateful" if probability >= MIN_HATEFUL_PROBABILITY else "review"
    return "benign" if probability <= MAX_BENIGN_PROBABILITY and may_clear else "uncertain"


class Judge:
    """Thread-safe. One instance serves a run."""

    def __init__(self, runner: StageRunner, stage: JudgeStage) -> None:
        self.runner = runner
        self.stage = stage
        self.last_failure: Rejection | None = None
        self.status: Status | None = None  # of the qualification, once it is known
        self._has_passed_canaries = False
        self._lock = threading.Lock()

    @classmethod
    def from_runner(cls, runner: StageRunner) -> Judge | None:
        stage = JudgeStage.from_settings(runner.settings)
        return cls(runner, stage) if stage else None

    def request_answers(self, inputs: Mapping[str, JudgeInput]) -> Results[JudgeAnswer]:
        """A key that is a meme's SHA-256 uses the evidence cache, if that meme's entries are loaded."""
        try:
            results = self.runner.run_stage(self.stage, inputs)
        except CamuError as error:
            results = dict.fromkeys(inputs, Rejection("unavailable", str(error)))
        failures = get_failures(results).values()
        self.last_failure = next((item for item in failures if item.reason != "skipped"), self.last_failure)
        return results

    def evaluate_cases(self, cases: Sequence[Case], *, stop_early: bool = False) -> ClassResult:
        """With `stop_early`, stop once too many answers are wrong, since a small judge on a CPU is slow."""
        expected, answers = [case.hateful for case in cases], list[JudgeAnswer | Rejection]()
        for batch in batched(cases, self.runner.settings.judge.concurrency if stop_early else len(cases), strict=False):
            answers += self.request_answers({f"case {index}": case.item for index, case in enumerate(batch)}).values()
            result = ClassResult.from_answers(expected[: len(answers)], answers)
            if result.wrong_count > (1 - qualification.MIN_ACCURACY) * len(cases):
                break
        return result

    def run_qualification(self, *, stop_early: bool) -> dict[str, ClassResult]:
        results = {}
        for name in qualification.list_class_names():
            results[name] = self.evaluate_cases(qualification.build_cases(name), stop_early=stop_early)
            if stop_early and results[name].get_status() != "passed":
                break
        qualification.save_qualification(self.runner.settings.home, self.stage.key, results)
        self.status, self._has_passed_canaries = qualification.get_overall_status(results), True
        return results

    def is_qualified(self, *, may_evaluate: bool = True) -> bool:
        with self._lock:
            if not self.status:
                if results := qualification.read_qualification(self.runner.settings.home, self.stage.key):
                    self.status = qualification.get_overall_status(results)
                elif may_evaluate:
                    self.run_qualification(stop_early=True)
            return self.status == "passed"

    def judge_memes(self, inputs: Mapping[str, JudgeInput]) -> Results[Judgment]:
        """The caller checks `is_qualified` before it lets a ruling change a verdict."""
        results = self.request_answers(inputs)
        judgments = {
            key: Judgment(answer, compute_ruling(answer.probability, may_clear=not may_mislead_judge(inputs[key])))
            for key, answer in get_successes(results).items()
        }
        if any(item.ruling == "benign" for item in judgments.values()) and not self._check_canaries():
            return dict.fromkeys(inputs, Rejection("skipped", "the judge missed known hateful memes"))
        return {**judgments, **get_failures(results)}

    def _check_canaries(self) -> bool:
        """Before a run's first clearance, verify that the server has not started to answer no to everything."""
        with self._lock:
            if self.status == "passed" and not self._has_passed_canaries:
                result = self.evaluate_cases(qualification.build_cases("hate")[:CANARY_COUNT])
                self._has_passed_canaries = result.correct_count > result.wrong_count
                if not self._has_passed_canaries:
                    self.status = "inconclusive"
                    self.last_failure = Rejection("nonsense", "it missed known hateful memes that it once recognized")
            return self._has_passed_canaries or self.status is None
