"""The steps of a retrain."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from camu_lib.execution.executor import Executor
from camu_lib.execution.stage_runner import StageRunner, open_caching_runner
from camu_lib.labels.queries import read_current_labels, read_judge_labels
from camu_lib.matching.reposts import backfill_hashes
from camu_lib.monitoring.runs import Run
from camu_lib.store import registry
from camu_lib.store.registry_records import register_model
from camu_lib.training import champions
from camu_lib.training.challenger import pin_encoder_revisions, prepare_trainer, train_challenger
from camu_lib.training.champions import PromotionResult
from camu_lib.training.data.splits import add_judge_labels, deduplicate_families
from camu_lib.training.promotion import compare_models


class Retrainer:
    def __init__(self, runner: StageRunner) -> None:
        self.runner = runner
        self.home = runner.settings.home
        self.champion = registry.get_champion(self.home)
        labels = deduplicate_families(read_current_labels(self.home, "train", "validation"))
        fitted = champions.read_fitted_families(self.home, registry.get_model_version(self.champion))
        self.judge_labels = deduplicate_families(
            read_judge_labels(self.home) if runner.settings.training.judge_labels else []
        )
        self.partition, self.is_calibrated_on_judge = add_judge_labels(
            labels, self.judge_labels, {family for family, score in fitted.items() if score is None}
        )
        self._optimism: Mapping[str, float] = {}  # the challenger's, by family

    def train_challenger(self) -> Path:
        train_labels, validation_labels, comparison_labels = self.partition
        trainer = prepare_trainer(self.runner, train_labels, validation_labels)
        manifest, weights = train_challenger(trainer, comparison_labels)
        manifest.training["judge_labels"] = len(self.judge_labels)
        if self.is_calibrated_on_judge:  # agreement with the judge is no measure of quality
            del manifest.metrics["validation_auroc"]
        self._optimism = trainer.optimism
        families = {*(label.family for label in (*train_labels, *validation_labels)), *self._optimism}
        register_model(self.home, manifest, sorted(families))
        return registry.save_model(self.home, manifest, weights)

    def compare_with_champion(self, challenger: Path) -> PromotionResult:
        return compare_models(self.runner, challenger, self.champion, self.partition.comparison, self._optimism)

    def apply_result(self, challenger: Path, result: PromotionResult) -> PromotionResult:
        return champions.apply_promotion_result(self.home, challenger, self.champion, result)


@contextmanager
def open_retrainer(run: Run, executor: Executor) -> Iterator[Retrainer]:
    backfill_hashes(run.settings)  # reposts must be matched before the labels are partitioned
    with open_caching_runner(pin_encoder_revisions(run.settings), run.metrics, executor) as runner:
        try:
            yield Retrainer(runner)
        finally:
            assert runner.activation_cache is not None
            runner.activation_cache.evict_entries(max_bytes=run.settings.training.cache_gb * 1e9)
