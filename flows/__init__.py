"""Prefect flows, which order the steps that camu_lib implements."""

import camu_lib  # noqa: F401  (disables telemetry before Prefect is imported)
