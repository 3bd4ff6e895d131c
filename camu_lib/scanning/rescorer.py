"""Applies the champion and the current extractors to memes that earlier ones processed."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import batched
from typing import NamedTuple

from camu_lib.execution.executor import Executor
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.judging.cascade import Cascade
from camu_lib.matching.batch_matcher import BatchMatcher, BatchMatches
from camu_lib.matching.stage import HashStage
from camu_lib.media.decode import Meme
from camu_lib.monitoring.expectations import Validator
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.judge_queue import JudgeQueue
from camu_lib.scanning.summary import format_judge_counts
from camu_lib.scanning.validation import validate_results
from camu_lib.sources.factory import map_source_names
from camu_lib.store import scores
from camu_lib.store.database import open_database, open_transaction
from camu_lib.store.events import update_verdicts
from camu_lib.store.registry import get_champion
from camu_lib.store.registry_records import register_model
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.types import CamuError, Classification, Results, Upload, get_failures, get_successes

log = logging.getLogger(__name__)


class RescoredBatch(NamedTuple):
    hashes: Sequence[str]
    results: Results[Classification]
    posts: dict[Upload, Classification]
    memes: dict[str, Meme]  # those that were extracted again
    matches: BatchMatches


class Rescorer:
    def __init__(self, run: Run, executor: Executor) -> None:
        self.run = run
        self.home = run.settings.home
        self.cascade = Cascade(StageRunner(run.settings, run.metrics, executor), get_champion(self.home), "screen")
        self.model_version = self.cascade.manifest.version
        self.retriever, self.matcher = MemeRetriever(run.settings), BatchMatcher(run.settings)
        self.validator = Validator()
        register_model(self.home, self.cascade.manifest)
        for name in ("rescored", "gone", "failed"):
            run.metrics.add_count(name, 0)

    def iterate_judge_queues(self) -> Iterator[JudgeQueue]:
        """Yield one for the general policy, and one for each source that has its own."""
        settings, executor = self.run.settings, self.cascade.runner.executor
        names = {key: name for key, name in map_source_names(settings).items() if settings.sources[name].policy_path}
        for source in ("", *names) if settings.judge.is_enabled and settings.scan.depth != "screen" else ():
            run = self.run.with_settings(settings.apply_source(names.get(source)))
            cascade = Cascade(StageRunner(run.settings, run.metrics, executor), self.cascade.model_directory, "screen")
            yield from filter(None, [JudgeQueue.from_cascade(run, cascade, source)])

    def iterate_batches(self, since: datetime | None) -> Iterator[Sequence[str]]:
        counts = scores.count_stale_memes(self.home, self.model_version, self.cascade.extractor_keys, since)
        log.info("%s", counts.format_plan())
        stale_hashes = scores.iterate_stale_memes(self.home, self.model_version, self.cascade.extractor_keys, since)
        return batched(stale_hashes, self.run.settings.scan.batch_size, strict=False)

    def rescore_batch(self, hashes: Sequence[str]) -> RescoredBatch:
        uploads = scores.list_posts(self.home, hashes)
        by_text = get_successes(self.cascade.classify_posts({upload.post_text or "" for upload in uploads}))
        posts = {upload: by_text[upload.post_text] for upload in uploads if upload.post_text in by_text}
        stored = scores.read_stored_classifications(self.home, hashes)
        extracted, memes, matches = self._extract_again(stored)
        # A meme that was deleted, or that fails, still gets the champion's score from its stored evidence.
        remaining = [
            sha256
            for sha256, item in stored.items()
            if item.model_version != self.model_version and sha256 not in get_successes(extracted)
        ]
        results = extracted | (self.cascade.reclassify_memes(remaining) if remaining else {})
        return RescoredBatch(hashes, results, posts, memes, matches)

    def write_batch(self, batch: RescoredBatch) -> None:
        """A meme that cannot be rescored keeps its current score."""
        metrics, results = self.run.metrics, validate_results(self.validator, self.cascade, batch.results)
        classifications, failures = get_successes(results), list(get_failures(results).values())
        with metrics.measure_time("write"), open_transaction(self.home) as db:
            # Checked under the database lock, so that the scores that a rollback restored are not overwritten.
            if get_champion(self.home) != self.cascade.model_directory:
                raise CamuError("the champion was changed during the rescore; run it again")
            self.cascade.runner.evidence_cache.save_entries(db, batch.memes)
            scores.add_scores(db, self.run.id, classifications.values())
            scores.add_post_scores(db, self.run.id, batch.posts)
            update_verdicts(db, {*batch.hashes, *self.matcher.write_matches(db, batch.matches, classifications)})
        metrics.add_count("rescored", len(classifications))
        metrics.add_count("failed", len(failures))
        metrics.add_count("gone", len(batch.hashes) - len(results))
        log.info("Rescored %d in %.0f s", metrics.counts["rescored"], self.run.get_elapsed_seconds())
        self.run.enforce_failure_budget(failures, sum(metrics.counts[name] for name in ("rescored", "failed", "gone")))

    def format_summary(self) -> str:
        counts = self.run.metrics.counts
        stale = scores.count_stale_memes(self.home, self.model_version, self.cascade.extractor_keys)
        summary = (
            f"Rescored {counts['rescored']:,} memes with {self.model_version}. "
            f"{stale.old_model:,} keep another model's score, and {stale.old_evidence:,} older evidence. "
            f"{counts['gone']:,} were deleted and {counts['failed']:,} failed."
        )
        return "\n".join([summary, *format_judge_counts(counts)])

    def _extract_again(
        self, stored: Mapping[str, Classification]
    ) -> tuple[Results[Classification], dict[str, Meme], BatchMatches]:
        """Classify the memes whose evidence is outdated, at their stored depth. An unchanged stage uses its cache."""
        runner, keys = self.cascade.runner, self.cascade.extractor_keys
        if not (outdated := [sha256 for sha256, item in stored.items() if item.extractor_key != keys[item.depth]]):
            return {}, {}, BatchMatches()
        with self.run.metrics.measure_time("fetch"):
            fetched = self.retriever.fetch_results(outdated)
        memes = {sha256: Meme(content) for sha256, content in get_successes(fetched).items()}
        with open_database(self.home) as db:
            runner.evidence_cache.load_entries(db, memes)
        # Evidence from before release 0.6.0 has no key, and its meme has no PDQ hash.
        unhashed = {sha256: meme for sha256, meme in memes.items() if not stored[sha256].extractor_key}
        hashes = get_successes(runner.run_stage(HashStage(), unhashed))
        screened = self.cascade.screen_memes(list(memes.values()))
        results = self.cascade.run_full_depth(screened, {key for key in memes if stored[key].depth == "full"})
        return {**results, **get_failures(fetched)}, memes, self.matcher.find_matches(hashes, memes)
