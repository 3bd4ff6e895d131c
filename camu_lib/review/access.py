"""Authentication: who is making a request, and the routes that start and end a session."""

import threading
from ipaddress import ip_address
from typing import Annotated

from cachetools import TTLCache
from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from camu_lib.config.settings import Settings
from camu_lib.review import users
from camu_lib.review.pages import render_page
from camu_lib.review.users import User

MAX_LOGIN_FAILURES, LOGIN_WINDOW_SECONDS = 10, 300  # for each name
router = APIRouter()
_login_attempts: TTLCache[str, int] = TTLCache(10_000, LOGIN_WINDOW_SECONDS)
_login_lock = threading.Lock()


class Credentials(BaseModel):
    name: str = Field(default="", max_length=200)
    token: str = Field(default="", max_length=200)
    password: str = Field(max_length=1000)


def get_settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def is_from_trusted_proxy(request: Request) -> bool:
    networks, client = get_settings(request).review.trusted_proxies, request.client
    return client is not None and any(ip_address(client.host) in network for network in networks)


def require_user(request: Request) -> User:
    """The user is read on every request, so that a removed one is refused at once."""
    settings = get_settings(request)
    if is_from_trusted_proxy(request) and (names := request.headers.getlist(settings.review.user_header)):
        if len(names) > 1 or not (user := users.find_user(settings.home, names[0])):
            raise HTTPException(403, "The proxy named a user who has no account. Ask an admin to add you.")
        return user
    user = users.find_user(settings.home, request.session.get("name", ""))
    if not user or user.session_key != request.session.get("key"):
        raise HTTPException(401, "Log in first.")
    return user


CurrentUser = Annotated[User, Depends(require_user)]


def require_admin(user: CurrentUser) -> User:
    if user.role != "admin":
        raise HTTPException(403, "Only an admin can do this.")
    return user


def require_platform(request: Request) -> User:
    """It accepts no cookie, so its route needs no CSRF token."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (user := users.find_platform(get_settings(request).home, token)):
        raise HTTPException(401, "Send the token of `camu users add NAME --role platform` as a Bearer token.")
    return user


@router.get("/login")
def show_login() -> HTMLResponse:
    return render_page("login.html", user=None, invited_user=None, token="")


@router.get("/invitation")
def show_invitation(request: Request, token: str = "") -> HTMLResponse:
    """Only setting the password uses the link up, so a chat's link preview does not."""
    if not (invited_user := users.find_invited_user(get_settings(request).home, token)):
        raise HTTPException(403, "This link has been used or has expired. Ask an admin for a new one.")
    return render_page("login.html", user=None, invited_user=invited_user, token=token)


@router.post("/api/login")
def log_in(request: Request, credentials: Credentials) -> dict[str, str]:
    home, name = get_settings(request).home, credentials.name.strip()
    with _login_lock:  # it also bounds the memory that password hashing takes
        if credentials.token:
            user: User | None = users.accept_invitation(home, credentials.token, credentials.password)
        elif _login_attempts.get(name.casefold(), 0) >= MAX_LOGIN_FAILURES:
            raise HTTPException(429, f"Too many wrong passwords. Try again in {LOGIN_WINDOW_SECONDS // 60} minutes.")
        else:
            user = users.verify_password(home, name, credentials.password)
        if not user:
            _login_attempts[name.casefold()] = _login_attempts.get(name.casefold(), 0) + 1
            raise HTTPException(401, "The name or the password is wrong.")
    request.session.update(name=user.name, key=user.session_key)
    return {"name": user.name}


@router.post("/api/logout")
def log_out(request: Request, user: CurrentUser) -> dict[str, str]:
    users.end_sessions(get_settings(request).home, user.name)
    request.session.clear()
    return {}
