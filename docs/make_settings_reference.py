"""Generates docs/settings.md from the settings classes: `uv run python -m docs.make_settings_reference`."""

import inspect
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from camu_lib.config.profiles import PRESETS, PROFILES, Sections
from camu_lib.config.settings import Settings
from camu_lib.config.source_sections import NamedSource

PAGE_PATH = Path(__file__).with_name("settings.md")
BOUND_SYMBOLS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
STRING_FORMATS = {"path": "path", "password": "secret string"}
INTRODUCTION = """\
# Settings

This page lists every setting. `uv run python -m docs.make_settings_reference` generates it from the classes in
`camu_lib/config/`, so change a description there and not here.

## Where settings come from

CAMU reads settings from three sources, and each one overrides those before it:

1. The file `camu.toml` in `CAMU_HOME`. That environment variable names the directory that holds all of CAMU's state,
   and its default is `~/.camu`.
2. Environment variables. The name is `CAMU_`, the section, two underscores and the key, so the variable for
   `scan.depth` is `CAMU_SCAN__DEPTH`. Write a list as a JSON array.
3. Command-line flags, such as `--depth`.

```toml
profile = "compact"     # top-level settings precede the first section

[scan]
source = "s3://bucket/uploads/"

[thresholds]
hateful = 0.8
```

Keys can be in any letter case, and an unknown key in the file is an error. `camu doctor` validates the settings.
Each run stores the settings that it used in `runs.settings`, with secrets masked."""


def list_sections() -> dict[str, type[BaseModel]]:
    return {
        name: type(field.default)
        for name, field in Settings.model_fields.items()
        if isinstance(field.default, BaseModel)
    }


def list_top_level_fields() -> dict[str, FieldInfo]:
    """`home` is omitted, because only the CAMU_HOME variable sets it."""
    return {
        name: field
        for name, field in Settings.model_fields.items()
        if name not in {"home", "sources", *list_sections()}
    }


def list_section_fields(section_name: str) -> dict[str, FieldInfo]:
    return {f"{section_name}.{name}": field for name, field in list_sections()[section_name].model_fields.items()}


def build_settings_reference() -> str:
    blocks = [INTRODUCTION, "## Top-level settings", _format_fields(list_top_level_fields())]
    for name, section in list_sections().items():
        blocks += [f"## {name}", inspect.cleandoc(section.__doc__ or ""), _format_fields(list_section_fields(name))]
    source_fields = {f"sources.NAME.{name}": field for name, field in NamedSource.model_fields.items()}
    blocks += ["## sources", inspect.cleandoc(NamedSource.__doc__ or ""), _format_fields(source_fields)]
    for selector, choices in (("profile", PROFILES), ("preset", PRESETS)):
        for choice, overrides in choices.items():
            if overrides:
                blocks += [
                    f"## Defaults of the {choice} {selector}",
                    f'`{selector} = "{choice}"` replaces these defaults. A value that you set still takes precedence.',
                    _format_overrides(overrides),
                ]
    return "\n\n".join(blocks) + "\n"


def _format_fields(fields: dict[str, FieldInfo]) -> str:
    rows = [
        (
            f"`{name}`",
            _format_type(TypeAdapter(field.rebuild_annotation()).json_schema()),
            "required" if field.is_required() else _format_value(field.default),
            field.description or "",
        )
        for name, field in fields.items()
    ]
    return _format_table(("Setting", "Type", "Default", "Description"), rows)


def _format_overrides(overrides: Sections) -> str:
    rows = [
        (f"`{section_name}.{name}`", _format_value(value))
        for section_name, values in overrides.items()
        for name, value in values.items()
        if value != list_sections()[section_name].model_fields[name].default
    ]
    return _format_table(("Setting", "Value"), rows)


def _format_type(schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": alternatives}:
            return " or ".join(_format_type(item) for item in alternatives if item.get("type") != "null")
        case {"type": "object"}:
            return "table"
        case {"enum": choices}:
            return f"{', '.join(f'`{choice}`' for choice in choices[:-1])} or `{choices[-1]}`"
        case {"type": "array", "items": item_schema}:
            return f"list of {_format_type(item_schema)}"
    bounds = [f"{symbol} {schema[key]:,.10g}" for key, symbol in BOUND_SYMBOLS.items() if key in schema]
    text = f"{STRING_FORMATS.get(schema.get('format', ''), schema['type'])} {' and '.join(bounds)}".strip()
    return f"{text}, a multiple of {schema['multipleOf']}" if "multipleOf" in schema else text


def _format_value(value: object) -> str:
    """The JSON form of these values is also their TOML form."""
    return "unset" if value is None or isinstance(value, BaseModel) else f"`{json.dumps(value)}`"


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    PAGE_PATH.write_text(build_settings_reference(), encoding="utf-8")
