"""The users of the review application, with their passwords, one-time links and API tokens."""

import hashlib
import secrets
import sqlite3
import time
from pathlib import Path
from typing import Literal, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from camu_lib.config.sections import ReviewSettings
from camu_lib.store.review_database import open_review_database
from camu_lib.types import CamuError

Role = Literal["moderator", "admin", "platform"]  # a platform only files appeals
LINK_LIFETIME_SECONDS = 7 * 86_400
MIN_PASSWORD_LENGTH = 12
FIRST_ADMIN_NAME = "admin"
URL_PATH = Path("private/review_url")  # where the server last listened, which `--port` may have changed
password_hasher = PasswordHasher()


class User(NamedTuple):
    name: str
    role: Role
    session_key: str


def add_user(home: Path, name: str, role: Role | None) -> tuple[User, str]:
    """Return the token of a one-time link, or a platform's API token.

    For an existing user, it revokes the password and the sessions, and keeps the role unless one is given.
    """
    token = secrets.token_urlsafe(32)
    with open_review_database(home, for_writing=True) as db:
        existing = _select_user(db, "name = ?", name)
        user = User(
            existing.name if existing else name,
            role or (existing.role if existing else "moderator"),
            _create_session_key(),
        )
        expires_at = None if user.role == "platform" else time.time() + LINK_LIFETIME_SECONDS
        db.execute("REPLACE INTO users VALUES (?, ?, ?, NULL, ?, ?)", [*user, _hash_token(token), expires_at])
    return user, token


def build_invitation_url(home: Path, settings: ReviewSettings, token: str) -> str:
    url = (home / URL_PATH).read_text() if not settings.url and (home / URL_PATH).exists() else settings.get_url()
    return f"{url}/invitation?token={token}"


def remove_user(home: Path, name: str) -> None:
    with open_review_database(home, for_writing=True) as db:
        if not db.execute("DELETE FROM users WHERE name = ?", [name]).rowcount:
            raise CamuError(f"there is no user {name!r}; `camu users list` shows them")
        db.execute("DELETE FROM leases WHERE moderator = ? COLLATE NOCASE", [name])


def list_users(home: Path) -> list[tuple[str, Role, bool]]:
    """Return each name and role, and whether the user has set a password."""
    with open_review_database(home) as db:
        rows = db.execute("SELECT name, role, password_hash IS NOT NULL FROM users ORDER BY name")
        return [(name, role, bool(has_password)) for name, role, has_password in rows]


def invite_first_admin(home: Path) -> str | None:
    """Return the token of a new one-time link, unless an admin exists already."""
    users = list_users(home)
    if any(role == "admin" and (has_password or name != FIRST_ADMIN_NAME) for name, role, has_password in users):
        return None
    is_name_taken = any(name.casefold() == FIRST_ADMIN_NAME and role != "admin" for name, role, _ in users)
    return None if is_name_taken else add_user(home, FIRST_ADMIN_NAME, "admin")[1]


def find_user(home: Path, name: str) -> User | None:
    with open_review_database(home) as db:
        return _select_user(db, "name = ? AND role <> 'platform'", name)


def find_platform(home: Path, token: str) -> User | None:
    with open_review_database(home) as db:
        return _select_user(db, "token_hash = ? AND role = 'platform'", _hash_token(token))


def find_invited_user(home: Path, token: str) -> User | None:
    with open_review_database(home) as db:
        return _select_user(db, "token_hash = ? AND token_expires_at > ?", _hash_token(token), time.time())


def accept_invitation(home: Path, token: str, password: str) -> User:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise CamuError(f"The password needs at least {MIN_PASSWORD_LENGTH} characters.")
    query = """UPDATE users SET password_hash = ?, token_hash = NULL, token_expires_at = NULL
               WHERE token_hash = ? AND token_expires_at > ? RETURNING name, role, session_key"""
    parameters = [password_hasher.hash(password), _hash_token(token), time.time()]
    with open_review_database(home, for_writing=True) as db:
        if not (rows := db.execute(query, parameters).fetchall()):
            raise CamuError("This link has been used or has expired. Ask an admin for a new one.")
    return User(*rows[0])


def verify_password(home: Path, name: str, password: str) -> User | None:
    with open_review_database(home) as db:
        row = db.execute("SELECT * FROM users WHERE name = ? AND password_hash IS NOT NULL", [name]).fetchone()
    if not row:
        password_hasher.hash(password)  # takes as long, so that the delay reveals no name
        return None
    try:
        password_hasher.verify(row["password_hash"], password)
    except VerificationError:
        return None
    return User(row["name"], row["role"], row["session_key"])


def end_sessions(home: Path, name: str) -> None:
    with open_review_database(home, for_writing=True) as db:
        db.execute("UPDATE users SET session_key = ? WHERE name = ?", [_create_session_key(), name])


def _select_user(db: sqlite3.Connection, condition: str, *parameters: object) -> User | None:
    row = db.execute(f"SELECT name, role, session_key FROM users WHERE {condition}", parameters).fetchone()
    return User(*row) if row else None


def _create_session_key() -> str:
    return secrets.token_hex(16)


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
