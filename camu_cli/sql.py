"""`camu sql`."""

import json
import sys
from argparse import Namespace
from typing import Any

from camu_cli.printing import format_json, print_table, read_cursor
from camu_lib.config.settings import Settings
from camu_lib.reporting.queries import read_shipped_queries, run_query
from camu_lib.store.snapshot import open_snapshot
from camu_lib.utils.csv_escaping import write_csv


def run_command(arguments: Namespace, settings: Settings) -> int:
    if not arguments.query:
        descriptions = [
            (name, sql.partition("\n")[0].removeprefix("-- ")) for name, sql in read_shipped_queries().items()
        ]
        print_table(("query", "description"), descriptions)
        return 0
    with open_snapshot(settings.home) as db:
        cursor = run_query(db, arguments.query, dict(arguments.set))
        columns, rows = read_cursor(cursor)
        if arguments.format == "table":
            print_table(columns, rows)
        elif arguments.format == "csv":
            write_csv(sys.stdout, columns, rows)
        else:
            json_columns = [name for name, column_type, *_ in cursor.description if str(column_type) == "JSON"]
            print(end="[")
            for index, values in enumerate(rows):
                row: dict[str, Any] = dict(zip(columns, values, strict=True))
                row |= {name: json.loads(row[name] or "null") for name in json_columns}
                print(",\n" if index else "", format_json(row), sep="", end="")
            print("]")
    return 0
