"""The database's record of the model registry."""

from collections.abc import Iterable
from pathlib import Path

from duckdb import DuckDBPyConnection

from camu_lib.store.database import insert_rows, open_transaction
from camu_lib.store.manifest import Manifest
from camu_lib.store.registry import write_champion_history


def register_model(home: Path, manifest: Manifest, fitted_families: Iterable[str] = ()) -> None:
    """`fitted_families` identifies the labels that trained or calibrated the model."""
    with open_transaction(home) as db:
        insert_rows(db, "models", [manifest.to_row()], ignore_conflicts=True)
        insert_rows(db, "fitted", [{"model_version": manifest.version, "family": family} for family in fitted_families])


def flush_champion_history(db: DuckDBPyConnection, home: Path) -> None:
    """Write a committed champion history to its file. The commit comes first, so a crash loses no promotion record."""
    for (serialized_history,) in db.execute("FROM successions").fetchall():
        write_champion_history(home, serialized_history)
        db.execute("DELETE FROM successions")
