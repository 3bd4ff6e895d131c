"""`camu hashes`."""

import sys
from argparse import Namespace

from camu_cli.printing import print_table, sanitize_text
from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.matching import hash_lists
from camu_lib.sources.directory import escape_file_name
from camu_lib.types import CamuError


def run_command(arguments: Namespace, settings: Settings) -> int:
    match arguments.action:
        case "list":
            print_table(("list", "hashes"), hash_lists.count_listed_hashes(settings.home).items())
        case "export":
            sys.stdout.writelines(f"{value}\n" for value in hash_lists.iterate_hateful_hashes(settings))
        case "import":
            name, hashes = (
                arguments.name or escape_file_name(arguments.file.stem),
                hash_lists.read_hash_file(arguments.file),
            )
            match_count = hash_lists.replace_hash_list(settings.home, name, hashes)
            publish_snapshot(settings)
            print(
                f"Hashes in the list {sanitize_text(name)}: {len(hashes):,}. Scanned memes that match: {match_count:,}."
            )
        case "remove":
            if arguments.name not in hash_lists.count_listed_hashes(settings.home):
                raise CamuError(f"there is no hash list named {arguments.name}; see `camu hashes list`")
            hash_lists.replace_hash_list(settings.home, arguments.name, ())
            publish_snapshot(settings)
            print(f"The list {arguments.name} is removed.")
    return 0
