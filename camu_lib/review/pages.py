"""Renders the application's templates. Every value is escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

from camu_lib.reporting.templates import create_environment


def render_template(name: str, **values: Any) -> str:
    return _get_environment().get_template(name).render(values)


def render_page(name: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(render_template(name, **values), status_code)


@cache
def _get_environment() -> jinja2.Environment:
    return create_environment(Path(__file__).with_name("templates"))
