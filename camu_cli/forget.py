"""`camu forget`."""

import sys
from argparse import Namespace

from camu_lib.config.settings import Settings
from camu_lib.enforcement.erasure import erase_targets
from camu_lib.enforcement.erasure_filters import find_objects, read_target_file
from camu_lib.types import CamuError


def run_command(arguments: Namespace, settings: Settings) -> int:
    targets, has_filter = arguments.targets, arguments.prefix or arguments.list or arguments.where
    if bool(targets) == bool(has_filter):
        raise CamuError("name objects or memes, or else give --prefix, --list or --where")
    if has_filter:
        listed = read_target_file(arguments.list) if arguments.list else None
        targets = find_objects(settings.home, arguments.prefix, arguments.where, listed)
        print(f"Objects that match: {len(targets):,}.", flush=True)
        if not targets:
            return 0
        if not (arguments.yes or (sys.stdin.isatty() and input("Erase them? [y/N] ").strip().lower() in ("y", "yes"))):
            raise CamuError("nothing was erased; to erase them without a prompt, add --yes")
    result = erase_targets(settings, targets)
    print(f"Objects forgotten: {result.object_count:,}. Memes forgotten: {result.meme_count:,}.")
    for sha256 in result.retained_memes:
        print(f"Other objects hold the same meme. To erase it everywhere: camu forget {sha256}")
    return 0
