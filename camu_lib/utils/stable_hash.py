"""Serializes the values that cache keys are computed from.

The format is that of Python literals. It is frozen, because a change would invalidate every stored key.
"""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Symbol:
    """An identifier that is serialized without quotes."""

    name: str


@dataclass(frozen=True)
class Record:
    """Named values. The names are literals, so renaming a class or a field changes no key."""

    name: str
    fields: dict[str, KeyPart]


type KeyPart = str | int | float | Symbol | Record | tuple[KeyPart, ...] | None


def serialize_key(value: KeyPart) -> str:
    """Raise TypeError for any other type than KeyPart, since its text could change between releases."""
    match value:
        case None | str() | int() | float():
            return repr(value)
        case tuple():
            return f"({', '.join(map(serialize_key, value))}{',' * (len(value) == 1)})"
        case Symbol(name):
            return name
        case Record(name, fields):
            return f"{name}({', '.join(f'{field}={serialize_key(part)}' for field, part in fields.items())})"
    raise TypeError(f"cannot serialize a value of type {type(value).__name__} into a key")


def compute_cache_key(parts: KeyPart, content: str = "") -> str:
    return hashlib.sha256(f"{serialize_key(parts)}{content}".encode()).hexdigest()
