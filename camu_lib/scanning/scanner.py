"""The steps that a scan applies to each batch."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from camu_lib.execution.executor import Executor
from camu_lib.execution.stage_runner import StageRunner
from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.judging.cascade import Cascade, ScreenedMeme
from camu_lib.matching.batch_matcher import BatchMatcher, BatchMatches
from camu_lib.matching.stage import HashStage, MemeHashes
from camu_lib.media.decode import Meme
from camu_lib.monitoring.expectations import Validator
from camu_lib.monitoring.runs import Run
from camu_lib.scanning.fetching import FetchedBatch
from camu_lib.scanning.judge_queue import JudgeQueue
from camu_lib.scanning.ledger import record_outcomes
from camu_lib.scanning.validation import validate_results
from camu_lib.store.database import fetch_column, open_database, open_transaction
from camu_lib.store.events import update_verdicts
from camu_lib.store.images import store_queued_image
from camu_lib.store.registry import get_champion
from camu_lib.store.registry_records import register_model
from camu_lib.store.retrieval import find_quarantined_memes
from camu_lib.store.scores import add_post_scores, add_scores, read_current_scores
from camu_lib.types import (
    Classification,
    DepthChoice,
    Judgment,
    Rejection,
    Results,
    StoredObject,
    Upload,
    get_failures,
    get_successes,
)

log = logging.getLogger(__name__)
# These reasons indicate a fault in the system, and count against the failure budget. The others describe an upload.
FAILURE_REASONS = {"fetch_failed", "stage_failed", "invalid_result"}


@dataclass
class ScanBatch:
    fetched: FetchedBatch
    claimed_memes: dict[str, Meme]  # the memes that this batch classifies
    unscored_hashes: set[str]  # the claimed memes that have no score yet
    hashes: dict[str, MemeHashes] = field(default_factory=dict)  # of the unscored memes
    matches: BatchMatches = field(default_factory=BatchMatches)
    post_results: Results[Classification] = field(default_factory=dict)  # by the post's text
    judgments: dict[Upload, Judgment | Rejection] = field(default_factory=dict)

    def list_uploads(self) -> list[Upload]:
        outcomes = self.fetched.outcomes.items()
        return [Upload(outcome, stored.post_text) for stored, outcome in outcomes if isinstance(outcome, str)]


class Scanner:
    """One thread claims and writes batches in order. The steps in between may run concurrently."""

    def __init__(self, run: Run, executor: Executor, source_name: str, depth: DepthChoice) -> None:
        self.run = run
        self.source_name = source_name
        self.home = run.settings.home
        self.runner = StageRunner(run.settings, run.metrics, executor)
        self.cascade = Cascade(self.runner, get_champion(self.home), depth)
        self.judge_queue = None if depth == "screen" else JudgeQueue.from_cascade(run, self.cascade, source_name)
        self.matcher = BatchMatcher(run.settings)
        self.validator = Validator()
        self._in_flight: Counter[str] = Counter()  # the number of unwritten batches that hold each meme
        self._in_flight_failures: dict[str, Rejection] = {}  # kept for the duplicates in those batches
        register_model(self.home, self.cascade.manifest)

    def claim_batch(self, fetched: FetchedBatch) -> ScanBatch:
        """Skip the memes that an earlier batch holds, that this model has scored deeply enough, or in quarantine."""
        unclaimed = [sha256 for sha256 in fetched.memes if sha256 not in self._in_flight]
        with self.run.metrics.measure_time("cache"), open_database(self.home) as db:
            scores = read_current_scores(db, unclaimed)
            stale = {sha256 for sha256, score in scores.items() if not self._is_score_final(sha256, *score)}
            stale -= find_quarantined_memes(db, stale) if stale else set()
            claimed_memes = {
                sha256: fetched.memes[sha256] for sha256 in unclaimed if sha256 in stale or sha256 not in scores
            }
            self.runner.evidence_cache.load_entries(db, claimed_memes)
        self._in_flight.update(fetched.memes.keys())
        return ScanBatch(fetched, claimed_memes, claimed_memes.keys() - scores.keys())

    def screen_batch(self, batch: ScanBatch) -> Results[ScreenedMeme]:
        memes = batch.claimed_memes
        hashed = self.runner.run_stage(HashStage(), {sha256: memes[sha256] for sha256 in batch.unscored_hashes})
        batch.hashes, failures = get_successes(hashed), get_failures(hashed)
        screened = self.cascade.screen_memes([meme for sha256, meme in memes.items() if sha256 not in failures])
        return {**screened, **failures}

    def match_batch(self, batch: ScanBatch) -> None:
        with self.run.metrics.measure_time("reposts"):
            batch.matches = self.matcher.find_matches(batch.hashes, batch.claimed_memes)

    def classify_posts(self, batch: ScanBatch) -> None:
        batch.post_results = self.cascade.classify_posts(
            {item.post_text for item in batch.list_uploads() if item.post_text}
        )

    def judge_batch(self, batch: ScanBatch, results: Results[Classification]) -> None:
        """Judge what the model finds hateful, since the judge can lower that only before it is published.

        Other memes go to the judge's queue when they are written.
        """
        if not self.judge_queue:
            return
        classifications, post_results = get_successes(results), get_successes(batch.post_results)
        scores = {
            upload: max(item.score, post_results.get(upload.post_text or "", item).score)
            for upload in batch.list_uploads()
            if upload.sha256 in batch.unscored_hashes and (item := classifications.get(upload.sha256))
        }
        comparison = batch.matches.comparison
        repost_hashes = {candidate.repost_sha256 for candidate in (*comparison.reposts, *comparison.unverified)}
        uploads = [upload for upload, score in scores.items() if score >= self.cascade.thresholds.hateful]
        if uploads := [upload for upload in uploads if upload.sha256 not in repost_hashes]:
            with open_database(self.home) as db:
                labelled = fetch_column(
                    db, "SELECT sha256 FROM labels WHERE sha256 IN ?", [[item.sha256 for item in uploads]]
                )
            batch.judgments = self.judge_queue.judge_uploads(
                {
                    upload: JudgeInput(
                        batch.claimed_memes[upload.sha256],
                        classifications[upload.sha256].to_evidence(),
                        upload.post_text,
                    )
                    for upload in sorted(uploads, key=lambda upload: -scores[upload])
                    if upload.sha256 not in labelled
                }
            )

    def validate_batch(self, results: Results[Classification]) -> Results[Classification]:
        return validate_results(self.validator, self.cascade, results)

    def write_batch(self, batch: ScanBatch, results: Results[Classification]) -> None:
        """Commit the evidence, the scores, the objects' outcomes and their events in one transaction."""
        classifications = get_successes(results)
        outcomes = self._resolve_outcomes(batch, get_failures(results))
        self._store_flagged_images(batch, classifications)
        with self.run.metrics.measure_time("write"), open_transaction(self.home) as db:
            # A duplicate relies on an earlier score. If that was just erased, the object is left for the next scan.
            duplicates = batch.fetched.memes.keys() - batch.claimed_memes.keys()
            erased = duplicates - read_current_scores(db, duplicates).keys() if duplicates else set()
            final_outcomes = {stored: outcome for stored, outcome in outcomes.items() if outcome not in erased}
            uploads = {
                Upload(outcome, stored.post_text)
                for stored, outcome in final_outcomes.items()
                if isinstance(outcome, str)
            }
            posts = get_successes(batch.post_results)
            self.runner.evidence_cache.save_entries(db, batch.claimed_memes)
            add_scores(db, self.run.id, classifications.values())
            add_post_scores(
                db, self.run.id, {upload: posts[upload.post_text] for upload in uploads if upload.post_text}
            )
            record_outcomes(db, self.run.id, self.source_name, final_outcomes)
            rescored_hashes = classifications.keys() - batch.unscored_hashes  # other objects may hold them
            affected_hashes = {*rescored_hashes, *self.matcher.write_matches(db, batch.matches, classifications)}
            if self.judge_queue:
                self.judge_queue.store_judgments(
                    db, {key: item for key, item in batch.judgments.items() if key in uploads}
                )
            update_verdicts(db, affected_hashes, [stored.uri for stored in final_outcomes])
            if self.judge_queue and uploads:
                self.judge_queue.enqueue_updated_objects(db)
        rejections = [outcome for outcome in outcomes.values() if isinstance(outcome, Rejection)]
        self._record_progress(rejections, len(outcomes))

    def _store_flagged_images(self, batch: ScanBatch, classifications: Mapping[str, Classification]) -> None:
        posts = get_successes(batch.post_results)
        pairs = [
            *classifications.items(),
            *((item.sha256, posts[item.post_text]) for item in batch.list_uploads() if item.post_text in posts),
        ]
        verdicts = self.cascade.compute_verdicts([classification for _, classification in pairs])
        flagged_hashes = {sha256 for (sha256, _), verdict in zip(pairs, verdicts, strict=True) if verdict != "benign"}
        for sha256 in flagged_hashes | batch.matches.list_queued_memes():
            store_queued_image(self.run.settings, sha256, batch.fetched.memes[sha256].content)

    def _resolve_outcomes(
        self, batch: ScanBatch, failures: dict[str, Rejection]
    ) -> dict[StoredObject, str | Rejection]:
        """Give each object its meme's failure, which an earlier batch may have reported, and release the batch."""
        failures = self._in_flight_failures | failures
        self._in_flight -= Counter(batch.fetched.memes.keys())
        self._in_flight_failures = {sha256: item for sha256, item in failures.items() if sha256 in self._in_flight}
        post_failures = get_failures(batch.post_results)
        return {
            stored: failures.get(outcome) or post_failures.get(stored.post_text or "", outcome)
            if isinstance(outcome, str)
            else outcome
            for stored, outcome in batch.fetched.outcomes.items()
        }

    def _is_score_final(self, sha256: str, model_version: str, depth: str, score: float) -> bool:
        has_required_depth = depth == "full" or not self.cascade.needs_full_depth(sha256, score)
        return model_version == self.cascade.manifest.version and has_required_depth

    def _record_progress(self, rejections: Sequence[Rejection], object_count: int) -> None:
        metrics = self.run.metrics
        failures = [rejection for rejection in rejections if rejection.reason in FAILURE_REASONS]
        metrics.add_count("judged", object_count - len(rejections))
        metrics.add_count("rejected", len(rejections))
        metrics.add_count("failed", len(failures))
        completed_count = metrics.counts["judged"] + metrics.counts["rejected"]
        log.info(
            "Scanned %d of %d in %.0f s", completed_count, metrics.counts.get("new", 0), self.run.get_elapsed_seconds()
        )
        self.run.enforce_failure_budget(failures, completed_count)
