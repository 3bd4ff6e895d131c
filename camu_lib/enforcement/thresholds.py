"""Stores the settings that verdicts depend on, so that none depends on the settings of an unrelated command."""

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.sources.factory import map_source_names
from camu_lib.store.database import insert_rows, open_transaction
from camu_lib.types import get_utc_now

type Overrides = tuple[float | None, float | None]  # of the hateful threshold and of the review threshold


def apply_source_settings(settings: Settings, command: str, source: str | None = None) -> None:
    """Activate the thresholds of `source`, which `settings` must be resolved for, or else those of every source.

    The next publication emits the events.
    """
    names = map_source_names(settings)
    with open_transaction(settings.home) as db:
        _store_source_names(db, settings, names, source)
        rows = db.execute("SELECT source, (hateful, review) FROM select_active_thresholds()").fetchall()
        active: dict[str | None, Overrides] = {None: (None, None)} | dict(rows)
        expected: dict[str | None, Overrides] = {source: _get_overrides(settings)}
        if source is None:  # its row, which is first, ends those of all other sources
            expected |= {key: _get_overrides(settings.apply_source(name)) for key, name in names.items()}
        affected = {*expected, *(active if source is None else ())}
        if any(active.get(key, active[None]) != expected.get(key, expected[source]) for key in affected):
            for key, (hateful, review) in expected.items():
                row = {"source": key, "hateful": hateful, "review": review, "command": command}
                insert_rows(db, "threshold_changes", [row | {"changed_at": get_utc_now()}])


def _get_overrides(settings: Settings) -> Overrides:
    return settings.thresholds.hateful, settings.thresholds.review


def _store_source_names(db: DuckDBPyConnection, settings: Settings, names: dict[str, str], source: str | None) -> None:
    db.execute("DELETE FROM named_sources WHERE source = coalesce(?, source)", [source])
    rows = [
        {"name": name, "source": key, "has_policy": settings.sources[name].policy_path is not None}
        for key, name in names.items()
        if source in (None, key)
    ]
    insert_rows(db, "named_sources", rows)
