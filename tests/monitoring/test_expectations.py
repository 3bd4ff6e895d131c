import subprocess
import sys

import pytest

SCRIPT = """
import os
from camu_lib.monitoring.expectations import Validator
Validator().find_invalid_results([], [])
os._exit(0)
"""


@pytest.mark.slow
def test_a_process_that_ends_abruptly_after_validation_leaks_no_semaphore():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stderr == ""
