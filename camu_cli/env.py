"""`camu env`."""

import shlex
from argparse import Namespace

from camu_cli.prefect_connection import CLIENT_VARIABLES, read_connection_variables
from camu_lib.config.settings import Settings
from camu_lib.types import CamuError


def run_command(arguments: Namespace, settings: Settings) -> int:
    variables = read_connection_variables(settings)
    if not variables.keys() >= set(CLIENT_VARIABLES):
        raise CamuError(f"`camu up` is not running in {settings.home}; start it, or restart it after an upgrade")
    for name in CLIENT_VARIABLES:
        print(f"export {name}={shlex.quote(variables[name])}")
    return 0
