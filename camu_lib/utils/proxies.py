"""Keeps requests to CAMU's own servers away from an HTTP proxy."""

import os

LOOPBACK_NAMES = ("127.0.0.1", "localhost")


def bypass_proxy_for_loopback() -> None:
    """Clients read either spelling of the variable, and child processes inherit both."""
    hosts = [host for name in ("no_proxy", "NO_PROXY") for host in os.environ.get(name, "").split(",") if host]
    if "*" not in hosts:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys([*hosts, *LOOPBACK_NAMES]))
