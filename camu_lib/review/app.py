"""Assembles the review application: its routes, its middleware and its error pages."""

import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette_csrf.middleware import CSRFMiddleware

from camu_lib.config.settings import Settings
from camu_lib.reporting.templates import TEMPLATE_DIRECTORY
from camu_lib.review import access, routes
from camu_lib.review.assignments import Assignments, ConflictError
from camu_lib.review.pages import render_page
from camu_lib.review.workers import ReviewWorkers
from camu_lib.sources.factory import map_source_names
from camu_lib.types import CamuError
from camu_lib.utils.files import PRIVATE_FILE_MODE, ensure_directory, write_atomically

SESSION_SECONDS = 14 * 3600
MAX_BODY_BYTES = 100_000
SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",  # a browser's cache must hold no meme, which `camu forget` could not erase
}


def create_app(settings: Settings, workers: ReviewWorkers) -> FastAPI:
    review, secret = settings.review, _read_secret(settings.home)
    app = FastAPI(openapi_url=None)
    app.state.settings, app.state.workers = settings, workers
    app.state.source_names = map_source_names(settings)
    app.state.assignments = Assignments(settings.home, workers.index, review.lease_minutes * 60)
    for router in (access.router, routes.router, routes.platform_router):
        app.include_router(router)
    app.mount("/static/report", StaticFiles(directory=TEMPLATE_DIRECTORY / "static"))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for error_class in (HTTPException, RequestValidationError, CamuError):
        app.add_exception_handler(error_class, _render_error)

    is_https = review.get_url().startswith("https:")
    app.add_middleware(
        SessionMiddleware,
        secret_key=secret,
        session_cookie="camu_session",
        max_age=SESSION_SECONDS,
        https_only=is_https,
    )
    app.add_middleware(
        CSRFMiddleware,
        secret=secret,
        exempt_urls=[re.compile("/api/appeals$")],
        cookie_name="camu_csrf",
        cookie_secure=is_https,
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)

    @app.middleware("http")
    async def protect_response(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        if review.is_loopback or review.tls_certificate or access.is_from_trusted_proxy(request):
            response = await call_next(request)
        else:
            response = Response("Connect through the proxy.", 403)
        response.headers.update(SECURITY_HEADERS)
        return response

    return app


def _render_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            status_code, message = error.status_code, error.detail
        case RequestValidationError():  # its own message would quote the input, which may be a password
            status_code, message = 422, "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
        case _:
            status_code, message = 409 if isinstance(error, ConflictError) else 400, str(error)
    if request.url.path.startswith(("/api/", "/images/")):
        return JSONResponse({"detail": message}, status_code)
    if status_code == 401:
        return RedirectResponse("/login", 303)
    return render_page("error.html", status_code, user=None, message=message)


def _read_secret(home: Path) -> str:
    """It signs the cookies, and is stored so that a restart ends no session."""
    if not (path := ensure_directory(home, "private") / "session_secret").exists():
        write_atomically(path, secrets.token_urlsafe(32).encode(), PRIVATE_FILE_MODE)
    return path.read_text()
