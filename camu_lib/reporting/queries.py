"""The queries that ship in `sql/queries/`."""

import re
from collections.abc import Mapping

from duckdb import DuckDBPyConnection

from camu_lib.types import CamuError
from camu_lib.utils.files import SQL_DIRECTORY


def read_shipped_queries() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted((SQL_DIRECTORY / "queries").glob("*.sql"))}


def run_query(db: DuckDBPyConnection, query: str, variables: Mapping[str, str]) -> DuckDBPyConnection:
    """`query` is SQL, or the name of a shipped query."""
    sql = read_shipped_queries().get(query, query)
    variable_names = sorted(set(re.findall(r"getvariable\('(\w+)'\)", sql)))
    for name, value in variables.items():
        if name not in variable_names:
            raise CamuError(f"the query has no variable {name!r}; it has {', '.join(variable_names) or 'none'}")
        db.execute(f'SET VARIABLE "{name}" = ?', [value])
    return db.execute(sql)
