"""The Jinja environment that the report and the review application share."""

from pathlib import Path

import jinja2
from markupsafe import escape

from camu_lib.reporting import charts
from camu_lib.store.manifest import Manifest
from camu_lib.utils.intervals import estimate_proportion

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")


def create_environment(*other_directories: Path) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader([*other_directories, TEMPLATE_DIRECTORY])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.globals["charts"] = charts
    environment.filters |= {
        "number": "{:,.0f}".format,
        "percent": "{:.1%}".format,
        "parse_manifest": Manifest.model_validate_json,
        "with_interval": lambda proportion, sample_size: f"{estimate_proportion(proportion, sample_size):.1%}",
        "truncate_bytes": _truncate_bytes,
    }
    return environment


def _truncate_bytes(text: str, max_bytes: int) -> str:
    """The limit applies after HTML escaping and UTF-8 encoding, because an uploader controls the characters."""
    prefix = text[:max_bytes]
    while len(escape(prefix).encode()) > max_bytes:
        prefix = prefix[: len(prefix) * 9 // 10]
    return prefix if prefix == text else f"{prefix}…"
