"""The checks that follow a scan: the hateful rate, the rejection rate, bursts and the audit sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from camu_lib.judging.cascade import Cascade
from camu_lib.monitoring import drift, night_queries
from camu_lib.monitoring.audit import estimate_screening_misses
from camu_lib.monitoring.drift import BASELINE_NIGHT_COUNT, ExpectedRange, Night, RateShift
from camu_lib.monitoring.night_queries import Row
from camu_lib.monitoring.runs import Run
from camu_lib.store.alerts import Alert, add_alerts
from camu_lib.store.database import open_transaction
from camu_lib.store.database_copy import open_database_copy
from camu_lib.store.images import store_queued_image
from camu_lib.store.retrieval import MemeRetriever
from camu_lib.types import get_successes

# The baseline memes that a new model rescores, by previous verdict. Few benign memes change, but that stratum is large.
REBASE_SAMPLE_SIZES = {"hateful": 400, "review": 400, "benign": 1200}
REJECTION_ALPHA = 0.001
MIN_REJECTION_COUNT = 5
MAX_BURSTS_PER_ALERT = 100


class NightlyChecks:
    def __init__(self, run: Run, source: str, cascade: Cascade) -> None:
        self.run = run
        self.source = source
        self.cascade = cascade
        self.settings = run.settings

    def run_checks(self) -> None:
        settings, thresholds, model_version = self.settings, self.cascade.thresholds, self.cascade.manifest.version
        with open_database_copy(settings.home) as db:
            earlier_rows = night_queries.read_nights(db, self.source)
            previous_row = earlier_rows[-1] if earlier_rows else None
            night_row = night_queries.aggregate_night(db, self.source, previous_row, model_version, thresholds)
            bursts = night_queries.find_bursts(db, thresholds, settings.alerts.burst_copies)
            spot_checks = night_queries.sample_spot_checks(db, self.run.id, thresholds, settings.review.random_memes)
        night_row["run_id"] = self.run.id
        for sha256, content in MemeRetriever(settings).fetch_contents([row["sha256"] for row in spot_checks]).items():
            store_queued_image(settings, sha256, content)
        if estimate := estimate_screening_misses([night_row]):
            self.run.metrics.counts.update(
                audited=estimate.audited_count,
                audit_flagged=estimate.flagged_count,
                audit_missed=round(estimate.estimated_miss_count),
            )
        expected, shift, updated_rows = self._update_drift_state(night_row, earlier_rows)
        alerts = [
            *self._check_hateful_rate(night_row, expected, shift),
            *self._check_rejection_rate(night_row, earlier_rows),
            *self._check_bursts(bursts),
            *self._check_screening_misses([*earlier_rows, night_row]),
        ]
        with open_transaction(settings.home) as db:
            night_queries.save_night(db, night_row, updated_rows, spot_checks)
            add_alerts(db, settings, [replace(alert, source=self.source, run_id=self.run.id) for alert in alerts])

    def _update_drift_state(
        self, night_row: Row, earlier_rows: Sequence[Row]
    ) -> tuple[ExpectedRange | None, RateShift | None, list[Row]]:
        """Set the drift columns of `night_row`. Also return the earlier rows whose drift columns have changed."""
        if not night_row["memes"]:
            return None, None, []
        rows = [row for row in earlier_rows if row["memes"]]
        history = [Night.from_row(row) for row in rows]
        if rows and any(night_row[column] != rows[-1][column] for column in ("model_version", "hateful_threshold")):
            drift.rebase_history(history, *self._estimate_baseline_rate([row for row in rows if row["in_baseline"]]))
        new_night = Night.from_counts(night_row["hateful"], night_row["memes"])
        expected, shift = drift.observe_night(history, new_night)
        night_row |= new_night.to_columns()
        if expected:
            night_row |= {"expected_low": expected.low, "expected_high": expected.high}
        updated_rows = [
            row | night.to_columns() for row, night in zip(rows, history, strict=False) if night != Night.from_row(row)
        ]
        return expected, shift, updated_rows

    def _estimate_baseline_rate(self, baseline_rows: Sequence[Row]) -> tuple[float, float]:
        """Return the baseline's hateful rate under the current model and threshold, and the estimate's variance."""
        self.run.publish_status("running")  # rescoring can take minutes, and the verdicts are already final
        with open_database_copy(self.settings.home) as db:
            strata = night_queries.sample_memes_by_verdict(
                db, self.source, baseline_rows[-BASELINE_NIGHT_COUNT:], REBASE_SAMPLE_SIZES
            )
        if not strata:  # all of the baseline's objects have been overwritten
            return sum(row["hateful"] for row in baseline_rows) / sum(row["memes"] for row in baseline_rows), 0
        total_count, rate, variance = sum(stratum.meme_count for stratum in strata), 0.0, 0.0
        for verdict, meme_count, sample_hashes in strata:
            batches = self.cascade.runner.map_in_batches(
                self.cascade.reclassify_memes, sample_hashes, "Rescored %d of %d for the baseline"
            )
            predictions = [
                classification.score >= self.cascade.thresholds.hateful
                for results in batches
                for classification in get_successes(results).values()
            ]
            self.run.metrics.add_count("baseline_rescored", len(predictions))
            finite_population_correction = 1 - len(predictions) / meme_count
            predictions = predictions or [verdict == "hateful"]
            weight, sample_size = meme_count / total_count, len(predictions)
            smoothed_rate = (sum(predictions) + 0.5) / (sample_size + 1)  # a unanimous sample still has variance
            rate += weight * sum(predictions) / sample_size
            variance += weight**2 * smoothed_rate * (1 - smoothed_rate) / sample_size * finite_population_correction
        return rate, variance

    def _check_hateful_rate(
        self, night_row: Row, expected: ExpectedRange | None, shift: RateShift | None
    ) -> Iterator[Alert]:
        if not expected:
            return
        rate = night_row["hateful"] / night_row["memes"]
        details = {key: night_row[key] for key in ("hateful", "memes", "expected_low", "expected_high")}
        details["rate"] = rate
        comparison = (
            f"{rate:.1%} ({night_row['hateful']:,} of {night_row['memes']:,} memes), "
            f"where {expected.low:.1%} to {expected.high:.1%} was expected"
        )
        if shift:
            message = (
                f"The hateful rate of {self.source} has moved from {shift.previous_rate:.1%} to "
                f"{shift.current_rate:.1%} for {drift.SHIFT_WINDOW_NIGHT_COUNT} nights, which are now its baseline. "
                f"The latest rate is {comparison}."
            )
            query = "FROM nights ORDER BY ended_at DESC LIMIT 35"
            yield Alert("rate_shift", self.run.id, message, query, details | shift.to_alert_details())
        elif expected.direction:
            direction = "high" if expected.direction > 0 else "low"
            message = f"The hateful rate of {self.source} is {direction}: {comparison}."
            query = f"SELECT uri, score, text FROM verdicts WHERE run_id = '{self.run.id}' ORDER BY score DESC LIMIT 50"
            yield Alert(f"rate_{direction}", self.run.id, message, query, details)

    def _check_rejection_rate(self, night_row: Row, earlier_rows: Sequence[Row]) -> Iterator[Alert]:
        rejected_count, object_count = night_row["rejected"], night_row["objects"]
        if rejected_count < MIN_REJECTION_COUNT:
            return
        history = [Night.from_counts(row["rejected"], row["objects"]) for row in earlier_rows if row["objects"]]
        expected = drift.compute_expected_range(
            drift.select_baseline(history), Night.from_counts(rejected_count, object_count), REJECTION_ALPHA
        )
        if expected and expected.direction > 0:
            yield Alert(
                "rejections",
                self.run.id,
                f"{rejected_count / object_count:.1%} of the uploads to {self.source} were rejected "
                f"({rejected_count:,} of {object_count:,}), where at most {expected.high:.1%} was expected.",
                f"SELECT reason, count(*) FROM rejections WHERE run_id = '{self.run.id}' GROUP BY reason",
                {"rejected": rejected_count, "objects": object_count, "expected_high": expected.high},
            )

    def _check_bursts(self, bursts: Sequence[tuple[str, int]]) -> Iterator[Alert]:
        if bursts:
            sha256, upload_count = bursts[0]
            suffix = f", and {len(bursts) - 1:,} more had a burst of uploads" if len(bursts) > 1 else ""
            message = f"A hateful meme was uploaded {upload_count:,} times to {self.source}{suffix}."
            query = f"SELECT uri, metadata, uploaded_at FROM verdicts WHERE sha256 = '{sha256}'"
            yield Alert("burst", self.run.id, message, query, {"copies": dict(bursts[:MAX_BURSTS_PER_ALERT])})

    def _check_screening_misses(self, night_rows: Sequence[Row]) -> Iterator[Alert]:
        estimate = estimate_screening_misses(night_rows[-BASELINE_NIGHT_COUNT:])
        if estimate and estimate.miss_rate_lower_bound > self.settings.alerts.screen_misses:
            yield Alert(
                "screen_misses",
                # The pooled estimate changes slowly, so the key allows one alert for each period of that length.
                f"{self.source} {len(night_rows) // BASELINE_NIGHT_COUNT}",
                f"Screening misses about {estimate.miss_rate:.0%} of what full depth would flag in {self.source}: "
                f"{estimate.flagged_count:,} of {estimate.audited_count:,} audited memes were flagged. "
                "Lower thresholds.screen.",
                "SELECT ended_at, flagged, passed, audited, audit_flagged FROM nights ORDER BY ended_at DESC LIMIT 28",
                estimate.to_alert_details(),
            )
