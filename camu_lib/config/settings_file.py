"""Reads `camu.toml`, accepting a byte-order mark and keys in any letter case."""

import tomllib
from pathlib import Path
from typing import Any

from camu_lib.types import CamuError


def read_settings_file(home: Path) -> dict[str, Any]:
    path = home / "camu.toml"
    if not path.exists():
        for similar_path in home.glob("[Cc][Aa][Mm][Uu].[Tt][Oo][Mm][Ll]*"):
            if similar_path.name.lower() in ("camu.toml", "camu.toml.txt"):  # Notepad adds .txt, and Windows hides it
                raise CamuError(f"{similar_path} would be ignored; rename it to camu.toml")
        return {}
    try:
        values = _lowercase_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (ValueError, RecursionError) as error:
        raise CamuError(f"{path} is not valid UTF-8 TOML: {error}") from error
    if "home" in values:
        raise CamuError(f"{path}: home is set by the CAMU_HOME variable, not in this file")
    return values


def _lowercase_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowercased = {
        key.lower(): _lowercase_keys(value, path) if isinstance(value, dict) else value for key, value in table.items()
    }
    if len(lowercased) < len(table):
        raise CamuError(f"{path} has a key twice, in different letter case, among {', '.join(table)}")
    return lowercased
