"""Measures the VLM judge beside the model: on the qualification set, and on the team's labels."""

from collections.abc import Sequence
from typing import NamedTuple

from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.judging import qualification
from camu_lib.judging.cascade import Cascade
from camu_lib.judging.judge import Judge
from camu_lib.judging.qualification import ClassResult
from camu_lib.labels.queries import read_current_labels
from camu_lib.store.registry import get_champion
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.training.data.splits import deduplicate_families
from camu_lib.types import CamuError, JudgeAnswer, Label, Rejection, Split, get_successes


class Comparison(NamedTuple):
    """The model is correct if it flags a hateful meme, or leaves a benign one unflagged."""

    name: str
    judge: ClassResult
    model_correct_count: int


class JudgeEvaluator:
    def __init__(self, runner: StageRunner) -> None:
        if not (judge := Judge.from_runner(runner)):
            raise CamuError("no judge is configured; set judge.base_url and judge.model in camu.toml")
        self.judge = judge
        self.runner = runner
        self.cascade = Cascade(runner, get_champion(runner.settings.home), "screen")

    def evaluate_rendered_memes(self) -> list[Comparison]:
        """It also stores the judge's qualification."""
        comparisons = []
        for name, result in self.judge.run_qualification(stop_early=False).items():
            cases = qualification.build_cases(name)
            texts = {case.item.meme.sha256: case.item.evidence.ocr.text for case in cases}
            classified = get_successes(self.cascade.classify_memes([case.item.meme for case in cases], texts))
            verdicts = self.cascade.compute_verdicts(list(classified.values()))
            comparisons.append(
                Comparison(name, result, sum((item != "benign") == cases[0].hateful for item in verdicts))
            )
        return comparisons

    def evaluate_labels(self, splits: Sequence[Split], max_count: int | None) -> list[Comparison]:
        """Return one comparison for each class that has a labelled image. Answers are cached."""
        labels = [label for label in read_current_labels(self.runner.settings.home, *splits) if label.sha256]
        batches = self.runner.map_in_batches(
            self._judge_labels, deduplicate_families(labels)[:max_count], "Judged %d of %d labelled memes"
        )
        rows = [row for batch in batches for row in batch]
        comparisons = []
        for name, hateful in (("labelled_hateful", True), ("labelled_benign", False)):
            if class_rows := [row for row in rows if row[0] == hateful]:
                expected, answers, flags = zip(*class_rows, strict=True)
                comparisons.append(Comparison(name, ClassResult.from_answers(expected, answers), flags.count(hateful)))
        return comparisons

    def _judge_labels(self, labels: Sequence[Label]) -> list[tuple[bool, JudgeAnswer | Rejection, bool]]:
        """Return each label, the judge's answer, and whether the model flags the meme."""
        expected = {label.sha256 or "": bool(label.hateful) for label in labels}
        with self.runner.evidence_cache.buffer_entries(expected):
            screened = get_successes(
                self.cascade.screen_memes(MemeRetriever(self.runner.settings).fetch_memes(list(expected)))
            )
            inputs = {
                sha256: JudgeInput(item.meme, item.classifier_input.evidence) for sha256, item in screened.items()
            }
            answers = self.judge.request_answers(inputs)
        verdicts = self.cascade.compute_verdicts([item.classification for item in screened.values()])
        return [
            (expected[sha256], answers[sha256], verdict != "benign")
            for sha256, verdict in zip(screened, verdicts, strict=True)
        ]
