"""Writes docs/dictionary.md from the comments in sql/views/: `uv run python -m docs.make_dictionary`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from camu_lib.config.settings import load_settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.store.snapshot import open_snapshot

PAGE = Path(__file__).with_name("dictionary.md")
COLUMNS_SQL = "SELECT column_name, data_type, comment FROM duckdb_columns() WHERE table_name = ? ORDER BY column_index"
INTRODUCTION = """\
# Data dictionary

Each section describes one view of the snapshot, `verdicts.duckdb`. This page is generated from the comments in
`sql/views/` by `uv run python -m docs.make_dictionary`."""


def build_dictionary() -> str:
    """Return the page's Markdown, built from the comments in an empty snapshot."""
    lines = [INTRODUCTION]
    with TemporaryDirectory() as home:
        publish_snapshot(load_settings(Path(home)))
        with open_snapshot(Path(home)) as db:
            for view, comment in db.execute("SELECT table_name, comment FROM duckdb_tables() ORDER BY 1").fetchall():
                lines += ["", f"## {view}", "", comment, "", "| Column | Type | Description |", "|---|---|---|"]
                lines += ["| `{}` | {} | {} |".format(*column) for column in db.execute(COLUMNS_SQL, [view]).fetchall()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build_dictionary(), encoding="utf-8")
