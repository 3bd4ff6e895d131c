"""The pages and calls of the review application. Each requires a login."""

import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi import Path as PathParameter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from camu_lib.extractors.vlm_judge.policy import read_policy
from camu_lib.reporting.report import read_overview
from camu_lib.review.access import CurrentUser, get_settings, require_admin, require_platform, require_user
from camu_lib.review.appeals import file_appeal, list_open_appeals
from camu_lib.review.assignments import Assignments, DecisionRequest, Filters
from camu_lib.review.images import read_browser_image
from camu_lib.review.objects import Row, read_object, search_objects
from camu_lib.review.pages import render_page, render_template
from camu_lib.review.users import User
from camu_lib.review.workers import ReviewWorkers
from camu_lib.store.database import fetch_records
from camu_lib.store.snapshot import open_snapshot
from camu_lib.types import get_utc_now

LOAD_TIMEOUT_SECONDS = 5
BACKLOG_SQL = """
    SELECT reason, count(*) AS memes, median(hours) AS median_hours, max(hours) AS max_hours
    FROM (SELECT reason, epoch(?::TIMESTAMP - scanned_at) / 3600 AS hours FROM review_queue) GROUP BY 1 ORDER BY 2 DESC
"""
DAILY_DECISIONS_SQL = """
    SELECT decided_at::DATE AS day, count(*) AS decisions, count(*) FILTER (label = 'hateful') AS hateful,
        count(*) FILTER (kind = 'appeal') AS appeals, count(DISTINCT decided_by) AS moderators
    FROM label_history WHERE sha256 IS NOT NULL AND label IN ('hateful', 'benign') GROUP BY 1 ORDER BY 1 DESC LIMIT 14
"""
router, platform_router = APIRouter(dependencies=[Depends(require_user)]), APIRouter()


class NextRequest(BaseModel):
    filters: Filters = Filters()
    shown_keys: list[str] = Field(default=[], max_length=100)


class KeysRequest(BaseModel):
    keys: list[str] = Field(min_length=1, max_length=100)


class UndoRequest(BaseModel):
    key: str
    decision_id: str | None = None


class AppealRequest(BaseModel):
    uri: str
    reason: str = ""


def get_workers(request: Request) -> ReviewWorkers:
    workers: ReviewWorkers = request.app.state.workers
    return workers


def get_assignments(request: Request) -> Assignments:
    assignments: Assignments = request.app.state.assignments
    return assignments


def build_card(request: Request, item: Row) -> dict[str, Any]:
    """Return the values of card.html."""
    settings, precedents = get_settings(request), get_workers(request).precedents
    settings = settings.apply_source(request.app.state.source_names.get(item["source"]))
    policy, metadata = read_policy(settings.home, settings.judge.policy_path), json.loads(item["metadata"])
    author = str(metadata.get(settings.review.author_field) or "")
    return {
        "item": item,
        "rules": policy.rules,
        "rule": policy.find_rule(item["rule_id"]),
        "author": author,
        "post": metadata.get(settings.review.post_field),
        "author_record": precedents.get_author_record(author) if precedents and author else None,
        "similar_memes": precedents.find_similar_memes(item["sha256"], item["text"]) if precedents else [],
    }


@router.get("/")
def show_queue(request: Request, user: CurrentUser) -> HTMLResponse:
    (index := get_workers(request).index).is_loaded.wait(LOAD_TIMEOUT_SECONDS)
    return render_page("queue.html", user=user, filter_values=index.filter_values)


@router.post("/api/next")
def lease_item(request: Request, user: CurrentUser, body: NextRequest) -> dict[str, Any]:
    is_loaded = (index := get_workers(request).index).is_loaded.wait(LOAD_TIMEOUT_SECONDS)
    item = get_assignments(request).lease_next_item(user, body.filters, body.shown_keys)
    html = item and render_template("card.html", **build_card(request, item))
    return {"key": item and item["key"], "html": html, "queue_size": index.count_items() if is_loaded else None}


@router.post("/api/decisions")
def record_decision(request: Request, user: CurrentUser, body: DecisionRequest) -> dict[str, str]:
    get_assignments(request).record_decision(user, body)
    return {"id": body.id, "moderator": user.name}


@router.post("/api/skip")
def skip_items(request: Request, user: CurrentUser, body: KeysRequest) -> dict[str, str]:
    for key in body.keys:
        get_assignments(request).skip_item(user, key)
    return {}


@router.post("/api/release")
def release_items(request: Request, user: CurrentUser, body: KeysRequest) -> dict[str, str]:
    get_assignments(request).release_leases(user, body.keys)
    return {}


@router.post("/api/undo")
def undo_action(request: Request, user: CurrentUser, body: UndoRequest) -> dict[str, str]:
    get_assignments(request).undo_action(user, body.key, body.decision_id)
    return {}


@router.get("/images/{sha256}")
def send_image(
    request: Request, sha256: Annotated[str, PathParameter(pattern="^[0-9a-f]{64}$")], jpeg: bool = False
) -> Response:
    is_hidden = get_assignments(request).is_quarantine_pending(sha256)
    is_queued = get_workers(request).index.has_item(sha256) and not get_assignments(request).has_decision(sha256)
    if is_hidden or not (image := read_browser_image(get_settings(request), sha256, is_queued=is_queued, as_jpeg=jpeg)):
        raise HTTPException(404, "The image is not available.")
    if match := re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", request.headers.get("range", "")):  # a video seeks with it
        start, size = int(match[1]), len(image.content)
        if part := image.content[start : int(match[2] or size) + 1]:
            headers = {"content-range": f"bytes {start}-{start + len(part) - 1}/{size}", "accept-ranges": "bytes"}
            return Response(part, 206, headers, image.media_type)
    return Response(image.content, media_type=image.media_type)


@router.get("/search")
def show_search(request: Request, user: CurrentUser, query: str = "") -> Response:
    settings, query = get_settings(request), query.strip()
    if query and (row := read_object(settings.home, query)):
        row |= {"key": "", "reason": "lookup"}
        row["quarantined"] |= get_assignments(request).is_quarantine_pending(row["sha256"])
        return render_page("object.html", user=user, **build_card(request, row))
    review = settings.review
    rows = search_objects(settings.home, query, review.post_field, review.author_field) if query else []
    return render_page("search.html", user=user, query=query, rows=rows)


@router.get("/dashboard")
def show_dashboard(request: Request, user: Annotated[User, Depends(require_admin)]) -> HTMLResponse:
    settings = get_settings(request)
    get_workers(request).index.is_loaded.wait(LOAD_TIMEOUT_SECONDS)  # there is a snapshot by then
    with open_snapshot(settings.home) as db:
        return render_page(
            "dashboard.html",
            user=user,
            backlog=fetch_records(db, BACKLOG_SQL, [get_utc_now()]),
            appeal_count=len(list_open_appeals(settings.home)),
            daily_decisions=fetch_records(db, DAILY_DECISIONS_SQL),
            **read_overview(db, settings),
        )


@platform_router.post("/api/appeals", dependencies=[Depends(require_platform)])
def receive_appeal(request: Request, body: AppealRequest) -> dict[str, int]:
    return {"appeal_id": file_appeal(get_settings(request).home, body.uri, body.reason)}
