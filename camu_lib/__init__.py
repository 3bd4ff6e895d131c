"""CAMU's library. `camu_lib.judging.check.check` is the public Python API."""

from camu_lib.utils.telemetry import disable_telemetry

disable_telemetry()
