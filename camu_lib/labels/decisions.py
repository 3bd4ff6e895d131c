"""Makes and retracts single decisions, and completes the work that follows any decision."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.enforcement.webhook import send_due_events
from camu_lib.labels.queries import find_scanned_objects
from camu_lib.labels.storage import store_decisions
from camu_lib.sources.directory import list_candidate_uris
from camu_lib.store.database import fetch_column, open_database, open_transaction
from camu_lib.store.images import store_labelled_image
from camu_lib.store.retrieval import find_quarantined_memes
from camu_lib.types import CamuError, Label, RejectedError, Scope, is_sha256

HAS_DECISION_SQL = """
    SELECT arg_max(hateful IS NOT NULL OR disputed, (decided_at, seq)) FROM labels
    WHERE subject = $sha256 AND scope = $scope
    AND CASE scope WHEN 'source' THEN source = $source WHEN 'object' THEN uri = $uri ELSE true END
"""
KNOWN_MEME_SQL = "SELECT 1 FROM scores WHERE sha256 = $sha256 UNION ALL SELECT 1 FROM labels WHERE sha256 = $sha256"


def resolve_target(settings: Settings, target: str, scope: Scope = "meme") -> tuple[Label, bytes | None]:
    """Return a decision with no outcome, and the file's content if it was never scanned.

    `target` is a URI, a path or a SHA-256. For a scanned object, the meme is the one that has the verdict.
    """
    objects = {} if is_sha256(target) else find_scanned_objects(settings.home, list_candidate_uris(target))
    for uri, (sha256, source) in objects.items():
        return Label(sha256, None, None, kind="review", scope=scope, source=source, uri=uri), None
    if scope != "meme":
        raise CamuError(f"the scope {scope} needs the URI of a scanned object, which {target} is not")
    if is_sha256(target):
        with open_database(settings.home) as db:
            if not fetch_column(db, KNOWN_MEME_SQL, {"sha256": target.lower()}):
                raise CamuError(f"no scanned or labelled meme has the SHA-256 {target}")
        return Label(target.lower(), None, None, kind="review"), None
    # These imports would delay the common case by a second.
    from camu_lib.media.decode import compute_sha256, decode_image
    from camu_lib.sources.uri_list import UriFetcher

    fetcher = UriFetcher(Path.cwd(), settings.s3)
    try:
        decode_image(content := fetcher.fetch_object(fetcher.resolve_uri(target)).content)
    except RejectedError as error:
        raise CamuError(f"{target}: {error}") from error
    return Label(compute_sha256(content), None, None, kind="review"), content


def make_decision(settings: Settings, target: str, decision: Label) -> bool:
    """Apply `decision` to `target`. Return whether a quarantine overrides it."""
    if decision.quarantined and decision.scope != "meme":
        raise CamuError(f"a quarantine applies everywhere, so it cannot have the scope {decision.scope}")
    label, content = resolve_target(settings, target, decision.scope)
    assert label.sha256
    if content:
        store_labelled_image(settings.home, label.sha256, content)
    with open_transaction(settings.home) as db:
        decision = replace(decision, sha256=label.sha256, source=label.source, uri=label.uri)
        store_decisions(db, [decision], "camu labels set")
        return not decision.quarantined and bool(find_quarantined_memes(db, [label.sha256]))


def retract_decisions(settings: Settings, targets: Sequence[str], scope: Scope, moderator: str | None) -> int:
    """Retract nothing unless every target has a decision with this scope."""
    labels = {target: resolve_target(settings, target, scope)[0] for target in targets}
    with open_transaction(settings.home) as db:
        for target, label in labels.items():
            if find_quarantined_memes(db, [label.sha256 or ""]):
                raise CamuError(f"{target} is in quarantine; use `camu quarantine release` first")
            parameters = {"sha256": label.sha256, "scope": scope, "source": label.source, "uri": label.uri}
            if not fetch_column(db, HAS_DECISION_SQL, parameters)[0]:
                raise CamuError(f"{target} has no label of its own to retract, with the scope {scope}")
        distinct = {(label.sha256, scope != "meme" and label.uri): label for label in labels.values()}
        retractions = [replace(label, moderator=moderator) for label in distinct.values()]
        store_decisions(db, retractions, "camu labels retract")
    return len(retractions)


def propagate_decisions(settings: Settings, *, publish: bool = True) -> int:
    """Deliver the decisions' events, apply them to reposts, and publish. Return the number of new reposts."""
    send_due_events(settings)
    from camu_lib.matching.reposts import backfill_hashes  # its imports must not delay the webhook

    repost_count = backfill_hashes(settings)
    publish_snapshot(settings) if publish else send_due_events(settings)
    return repost_count
