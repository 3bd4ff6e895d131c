"""Sends a run's memes to the VLM judge, within the daily limit, and stores its answers."""

import logging
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import batched
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.judging.cascade import Cascade
from camu_lib.judging.judge import Judge
from camu_lib.media.decode import Meme
from camu_lib.monitoring.runs import Run
from camu_lib.sources.factory import find_source_name
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import fetch_column, insert_rows, open_database, open_transaction
from camu_lib.store.database_copy import open_database_copy
from camu_lib.store.events import update_verdicts
from camu_lib.store.images import store_queued_image
from camu_lib.store.registry import get_champion
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.store.scores import add_scores, read_stored_classifications
from camu_lib.types import (
    Classification,
    Judgment,
    Rejection,
    Upload,
    get_failures,
    get_successes,
    get_utc_now,
    hash_post_text,
)
from camu_lib.utils.files import read_sql_script

log = logging.getLogger(__name__)
MIN_BATCH_SIZE = 64
MAX_ATTEMPTS = 3  # runs in which the judge answered other memes, and not this one
ENQUEUE_BATCH_SIZE = 50_000
# From the output of `derive_verdicts`.
CANDIDATES_SQL = """
    SELECT sha256, post_hash, policy_source, any_value(post_text) AS post_text,
        max(greatest(score, image_score)) AS priority
    FROM {table} WHERE NOT confirmed AND judge_key IS DISTINCT FROM $judge_key
    AND policy_source = $policy_source AND deleted_at IS NULL
    AND (greatest(screen_score, score) >= $screen OR model_verdict <> 'benign' OR judge_key IS NOT NULL) GROUP BY ALL
"""
ENQUEUE_SQL = """INSERT INTO judge_queue BY NAME
                 FROM ({candidates}) ANTI JOIN judge_queue USING (sha256, post_hash, policy_source)"""
REMOVE_DECIDED_SQL = """
    DELETE FROM judge_queue
    WHERE post_hash = ''
    AND sha256 IN (SELECT sha256 FROM select_applicable_labels('judge_queue') WHERE scope = 'meme' AND NOT disputed)
"""
MATCH_KEYS_SQL = "sha256 || post_hash IN (SELECT unnest(?::VARCHAR[])) AND policy_source = ?"


class JudgeQueue:
    def __init__(self, run: Run, judge: Judge, cascade: Cascade, source: str) -> None:
        """`run` has the settings of `source`."""
        self.run = run
        self.judge = judge
        self.cascade = cascade
        self.home = run.settings.home
        self._lock = threading.Lock()
        named_source = run.settings.sources.get(find_source_name(source, run.settings) or "")
        self.policy_source = source if named_source and named_source.policy_path else ""
        self._parameters = {
            "judge_key": judge.stage.key,
            "screen": cascade.get_judge_threshold(),
            "policy_source": self.policy_source,
        }
        with open_database(self.home) as db:
            query = "SELECT count(*) FROM judgments WHERE judged_at >= date_trunc('day', ?::TIMESTAMP)"
            self._remaining_count = run.settings.judge.memes_per_day - fetch_column(db, query, [get_utc_now()])[0]

    @classmethod
    def from_cascade(cls, run: Run, cascade: Cascade, source: str = "") -> JudgeQueue | None:
        judge = Judge.from_runner(cascade.runner)
        return cls(run, judge, cascade, source) if judge else None

    def judge_uploads(self, inputs: Mapping[Upload, JudgeInput]) -> dict[Upload, Judgment | Rejection]:
        """`inputs` is in order of priority. Those over the daily limit have no result."""
        if not (inputs and self._remaining_count > 0 and self.judge.is_qualified()):
            return {}
        with self._lock:
            uploads = list(inputs)[: max(self._remaining_count, 0)]
            self._remaining_count -= len(uploads)
        results = self.judge.judge_memes({upload.key: inputs[upload] for upload in uploads})
        with self._lock:
            self._remaining_count += sum(item.reason == "skipped" for item in get_failures(results).values())
        self.run.metrics.add_count("judge_answers", len(get_successes(results)))
        self.run.metrics.add_count("judge_failures", len(get_failures(results)))
        return {upload: results[upload.key] for upload in uploads}

    def store_judgments(self, db: DuckDBPyConnection, results: Mapping[Upload, Judgment | Rejection]) -> None:
        stage = self.judge.stage
        columns = {"judge_key": stage.key, "judge_model": stage.model, "policy_hash": stage.policy.hash}
        rows = [
            {"sha256": upload.sha256, "post_hash": hash_post_text(upload.post_text), "ruling": result.ruling}
            | result.answer._asdict()
            | columns
            | {"policy_source": self.policy_source, "run_id": self.run.id, "judged_at": get_utc_now()}
            for upload, result in results.items()
            if isinstance(result, Judgment)
        ]
        insert_rows(db, "judgments", rows)

    def enqueue_updated_objects(self, db: DuckDBPyConnection) -> None:
        """Queue those of the objects that `update_verdicts` has just updated which need the judge."""
        db.execute(ENQUEUE_SQL.format(candidates=CANDIDATES_SQL.format(table="derived_verdicts")), self._parameters)

    def enqueue_all_objects(self, since: datetime | None) -> None:
        """Queue each meme that needs the judge, and has no answer from this judge under this policy."""
        with open_database_copy(self.home) as copy_db:
            table = "(FROM derive_all_verdicts() WHERE coalesce(uploaded_at, scanned_at) >= $since)"
            parameters = self._parameters | {"since": since or datetime.min}
            candidates = copy_db.sql(CANDIDATES_SQL.format(table=table), params=parameters)
            for batch in candidates.to_arrow_reader(ENQUEUE_BATCH_SIZE):
                with open_transaction(self.home) as db:
                    db.register("candidates", batch)
                    db.execute(ENQUEUE_SQL.format(candidates="FROM candidates"))

    def drain_queue(self, max_hours: float | None) -> None:
        """Judge the queued memes, the highest scores first. What remains waits for the next run."""
        with open_transaction(self.home) as db:
            db.execute(read_sql_script("derive_verdicts.sql") + REMOVE_DECIDED_SQL)
            query = """SELECT sha256, post_text FROM judge_queue WHERE policy_source = ?
                       ORDER BY priority DESC, sha256 LIMIT ?"""
            uploads = list(
                map(Upload._make, db.execute(query, [self.policy_source, max(self._remaining_count, 0)]).fetchall())
            )
        if uploads and self.judge.is_qualified():
            batch_size = max(MIN_BATCH_SIZE, 2 * self.run.settings.judge.concurrency)
            for batch in self.run.apply_time_limit(max_hours, batched(uploads, batch_size, strict=False)):
                if not self._judge_batch(batch):
                    break
        self.run.metrics.counts["judge_waiting"] = count_queued_uploads(self.home)
        self._raise_alert()

    def _judge_batch(self, uploads: Sequence[Upload]) -> bool:
        """Return False if the judge is out of service."""
        hashes = list({upload.sha256 for upload in uploads})
        fetched = MemeRetriever(self.run.settings).fetch_results(hashes)
        stored = read_stored_classifications(self.home, hashes)
        memes = {sha256: Meme(content) for sha256, content in get_successes(fetched).items() if sha256 in stored}
        inputs = {
            upload: JudgeInput(memes[upload.sha256], stored[upload.sha256].to_evidence(), upload.post_text)
            for upload in uploads
            if upload.sha256 in memes
        }
        results = self.judge_uploads(inputs)
        judgments = {upload: result for upload, result in results.items() if isinstance(result, Judgment)}
        reasons = {upload: result.reason for upload, result in results.items() if isinstance(result, Rejection)}
        for upload, judgment in judgments.items():
            if judgment.answer.is_hateful:
                store_queued_image(self.run.settings, upload.sha256, memes[upload.sha256].content)
        rationales = {key.sha256: item.answer.rationale for key, item in judgments.items() if not key.post_text}
        self._write_batch(
            judgments,
            self.cascade.classify_with_rationales(memes, stored, rationales),
            deleted=[upload for upload in uploads if upload.sha256 not in fetched],
            # A failure counts against a meme only if the judge is working.
            failed=[
                key for key, reason in reasons.items() if reason == "refused" or (judgments and reason != "skipped")
            ],
        )
        log.info("The judge has answered %d", self.run.metrics.counts["judge_answers"])
        return self.judge.status == "passed" and (bool(judgments) or set(reasons.values()) <= {"refused"})

    def _write_batch(
        self,
        judgments: Mapping[Upload, Judgment],
        classifications: Sequence[Classification],
        deleted: Sequence[Upload],
        failed: Sequence[Upload],
    ) -> None:
        with open_transaction(self.home) as db:
            # A meme that `camu forget` has erased meanwhile has left the queue.
            query = f"DELETE FROM judge_queue WHERE {MATCH_KEYS_SQL} RETURNING sha256 || post_hash"
            queued_keys = set(
                fetch_column(db, query, [[upload.key for upload in (*judgments, *deleted)], self.policy_source])
            )
            self.store_judgments(db, {upload: item for upload, item in judgments.items() if upload.key in queued_keys})
            if get_champion(self.home) == self.cascade.model_directory:
                add_scores(db, self.run.id, [item for item in classifications if item.sha256 in queued_keys])
            query = f"UPDATE judge_queue SET attempts = attempts + 1 WHERE {MATCH_KEYS_SQL}"
            db.execute(query, [[upload.key for upload in failed], self.policy_source])
            db.execute("DELETE FROM judge_queue WHERE attempts >= ?", [MAX_ATTEMPTS])
            update_verdicts(db, {upload.sha256 for upload in judgments})

    def _raise_alert(self) -> None:
        """An outage raises one alert in each week that it lasts."""
        judge, stage = self.judge, self.judge.stage
        if judge.status == "failed":
            kind, key = "judge_unqualified", stage.key
            message = "failed its qualification, so it changes no verdict. Run `camu judge evaluate`."
        elif failure := judge.last_failure:
            kind, key = "judge_failed", f"{stage.key} {get_utc_now():%G-%V}"
            message = (
                f"failed ({failure.reason}: {failure.detail}). The model's verdicts stand for "
                f"{self.run.metrics.counts['judge_waiting']:,} memes, and the next run retries them."
            )
        else:
            return
        log.warning("The judge %s %s", stage.model, message)
        query = "SELECT started_at, counts FROM runs ORDER BY started_at DESC LIMIT 5"
        alert = Alert(kind, key, f"The judge {stage.model} {message}", query, run_id=self.run.id)
        with open_transaction(self.home) as db:
            add_alerts(db, self.run.settings, [alert])


def count_queued_uploads(home: Path) -> int:
    with open_database(home) as db:
        return int(fetch_column(db, "SELECT count(*) FROM judge_queue")[0])
