"""Changes the champion, and records the result of each promotion."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from camu_lib.store import registry
from camu_lib.store.database import fetch_column, fetch_records, insert_rows, open_database
from camu_lib.store.manifest import read_manifest, read_weights
from camu_lib.store.registry_records import flush_champion_history
from camu_lib.types import CamuError, get_utc_now


@dataclass(frozen=True)
class PromotionResult:
    outcome: Literal["promoted", "held", "rejected", "restored"]
    reason: str
    evidence: Mapping[str, float] = field(default_factory=dict)


def read_fitted_families(home: Path, version: str) -> dict[str, float | None]:
    """Return each family that the model was fitted to, with its out-of-fold score if one is stored."""
    with open_database(home) as db:
        # If families have merged since the model was fitted, the score of one was fitted to the other.
        query = """SELECT coalesce(reposts.family, fitted.family), if(count(*) = 1, min(out_of_fold_score), NULL)
                   FROM fitted LEFT JOIN reposts ON reposts.sha256 = fitted.family WHERE model_version = ? GROUP BY 1"""
        return dict(db.execute(query, [version]).fetchall())


def store_out_of_fold_scores(home: Path, version: str, scores: Mapping[str, float]) -> None:
    """`scores` is keyed by family."""
    with open_database(home) as db:
        query = """UPDATE fitted SET out_of_fold_score = new.score
                   FROM (SELECT unnest(?::VARCHAR[]) AS family, unnest(?::DOUBLE[]) AS score) new
                   WHERE fitted.family = new.family AND model_version = ? AND isfinite(new.score)"""
        db.execute(query, [list(scores), list(scores.values()), version])


def apply_promotion_result(
    home: Path, challenger: Path, expected_champion: Path, result: PromotionResult
) -> PromotionResult:
    """Apply a retrain's `result`, but hold the challenger if the champion is no longer `expected_champion`."""
    with _open_champion_transaction(home) as db:
        history = registry.read_champion_history(home)
        if result.outcome == "promoted" and history[-1] != expected_champion:
            result = PromotionResult("held", "the champion was changed while it trained", result.evidence)
        _record_promotion(db, challenger, result, "retrain")
        if result.outcome == "promoted":
            _stage_champion_history(db, [*history, challenger])
    return result


def promote_model(home: Path, version: str) -> None:
    with _open_champion_transaction(home) as db:
        history, model_directory = registry.read_champion_history(home), registry.find_model(home, version)
        if model_directory != history[-1]:
            result = PromotionResult("promoted", "chosen with `camu models promote`")
            _set_champion(db, [*history, model_directory], result)


def roll_back_champion(home: Path) -> None:
    with _open_champion_transaction(home) as db:
        *history, champion = registry.read_champion_history(home)
        if not history:
            raise CamuError("there is nothing to roll back: the champion is the starter")
        _set_champion(db, history, PromotionResult("restored", f"{champion.name} was rolled back"))


def read_last_promotions(home: Path) -> dict[str, dict[str, Any]]:
    with open_database(home) as db:
        return {row["model_version"]: row for row in fetch_records(db, "FROM promotions ORDER BY seq")}


@contextmanager
def _open_champion_transaction(home: Path) -> Iterator[DuckDBPyConnection]:
    with open_database(home) as db:
        flush_champion_history(db, home)
        db.begin()
        yield db
        db.commit()
        flush_champion_history(db, home)


def _stage_champion_history(db: DuckDBPyConnection, history: list[Path]) -> None:
    """`flush_champion_history` writes it to the registry after the transaction commits."""
    db.execute("INSERT INTO successions VALUES (?)", [registry.serialize_champion_history(history)])


def _set_champion(db: DuckDBPyConnection, history: list[Path], result: PromotionResult) -> None:
    read_weights(history[-1])  # verifies the checksum, because a corrupt model would fail every scan
    _record_promotion(db, history[-1], result, "person")
    _stage_champion_history(db, history)


def _record_promotion(
    db: DuckDBPyConnection, model_directory: Path, result: PromotionResult, initiator: Literal["retrain", "person"]
) -> None:
    manifest = read_manifest(model_directory)
    insert_rows(db, "models", [manifest.to_row()], ignore_conflicts=True)
    row = {
        "model_version": manifest.version,
        "outcome": result.outcome,
        "reason": result.reason,
        "evidence": json.dumps(result.evidence),
        "decided_by": initiator,
        "decided_at": get_utc_now(),
    }
    if result.outcome in ("promoted", "restored"):  # the model's stored scores become current again
        [row["last_score_id"]] = fetch_column(db, "SELECT max(score_id) FROM scores")
    insert_rows(db, "promotions", [row])
