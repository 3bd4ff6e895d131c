"""Writes scans with predefined scores to the database, for tests that need no model."""

import hashlib
import json
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from camu_lib.matching.queries import WORD_COLUMNS, MatchCandidate, merge_families
from camu_lib.scanning import ledger
from camu_lib.store.database import fetch_records, insert_rows, open_database, open_transaction
from camu_lib.store.events import update_verdicts
from camu_lib.store.manifest import read_manifest
from camu_lib.store.registry_records import register_model
from camu_lib.store.scores import add_scores
from camu_lib.types import (
    OCR_CANDIDATE_SOURCE,
    Candidate,
    Classification,
    Rejection,
    StoredObject,
    Thresholds,
    get_utc_now,
)
from camu_lib.utils.files import STARTER_DIRECTORY

SEEDED_SOURCE = "s3://uploads"
SEEDED_THRESHOLDS = Thresholds(hateful=0.684, review=0.094, screen=0.0006)
STARTER_VERSION = read_manifest(STARTER_DIRECTORY).version


def hash_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


@dataclass
class Upload:
    score: float | None  # None seeds a rejection
    meme: str = field(default_factory=lambda: uuid.uuid4().hex)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    text: str = "what a lovely day"
    uploaded_at: datetime = field(default_factory=get_utc_now)
    user: str = ""
    version: str = "1"
    unreadable: bool = False
    screen_score: float | None = None  # if set, the depth is `full`


def seed_scan(home, uploads, model=STARTER_VERSION, run_id="seeded", source=SEEDED_SOURCE):
    fields = {"version": model, "created_at": get_utc_now(), "thresholds": SEEDED_THRESHOLDS}
    register_model(home, read_manifest(STARTER_DIRECTORY).model_copy(update=fields))
    outcomes, classifications = {}, {}
    for upload in uploads:
        metadata = json.dumps({"user": upload.user})
        stored_object = StoredObject(f"{source}/{upload.key}", upload.key, upload.version, upload.uploaded_at, metadata)
        if upload.score is None:
            outcomes[stored_object] = Rejection("damaged", "truncated", may_be_viewable=True)
        else:
            outcomes[stored_object] = hash_name(upload.meme)
            classifications[upload.meme] = _build_classification(upload, model)
    with open_transaction(home) as db:
        add_scores(db, run_id, classifications.values())
        ledger.record_outcomes(db, run_id, source, outcomes)
        update_verdicts(db, [item.sha256 for item in classifications.values()], [stored.uri for stored in outcomes])


def _build_classification(upload, model_version):
    return Classification(
        sha256=hash_name(upload.meme),
        model_version=model_version,
        depth="screen" if upload.screen_score is None else "full",
        score=upload.score,
        screen_score=upload.score if upload.screen_score is None else upload.screen_score,
        text=upload.text,
        caption=None,
        candidates=(Candidate(OCR_CANDIDATE_SOURCE, upload.text, 1.0),),
        detections=(),
        unreadable=upload.unreadable,
    )


def seed_reposts(home, original, repost):
    """Link two memes by name, as a pixel comparison would."""
    with open_transaction(home) as db:
        row = {"sha256": hash_name(original), **dict.fromkeys(WORD_COLUMNS, 0)}
        insert_rows(db, "labelled_fingerprints", [row])
        update_verdicts(db, merge_families(db, [MatchCandidate(hash_name(repost), hash_name(original), 0)]))


def read_events(home):
    """Read the change feed from the private database, which needs no publication."""
    with open_database(home) as db:
        return fetch_records(db, "FROM verdict_history ORDER BY seq")


def replay_events(home, *columns):
    """Return the verdict, or `columns`, of each object's last event, by key."""
    events = [event for event in read_events(home) if event["cause"] != "forgotten"]
    return {event["key"]: itemgetter(*columns or ["verdict"])(event) for event in events}
