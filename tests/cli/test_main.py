"""The installed command, as a new user runs it."""

import json
import os
import subprocess
import sys

import pytest

from camu_cli.main import main
from camu_lib.utils.telemetry import TELEMETRY_VARIABLES
from fixtures.paths import CAMU_EXECUTABLE, EXAMPLES_DIRECTORY
from fixtures.snapshot_queries import query_column
from tests.support.helpers import build_standalone_environment

HATEFUL_EXAMPLES = {"gravel-women.jpg", "rocket-muslims.jpg", "wall-immigrants.jpg"}
MODEL_LIBRARIES = {"torch", "transformers", "open_clip", "timm", "rapidocr", "onnxruntime", "google.genai"}


def list_imported_modules(*arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    return {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


@pytest.mark.slow
def test_first_scan_of_the_examples(image_signals, home, tmp_path):
    def run_camu(*arguments):
        options = {"env": build_standalone_environment(), "cwd": tmp_path, "capture_output": True, "text": True}
        process = subprocess.run([CAMU_EXECUTABLE, *arguments], **options)
        assert process.returncode == 0, process.stderr
        assert not any(marker in process.stderr for marker in ("Traceback", "Warning")), process.stderr
        return process.stdout

    summary = run_camu("scan", EXAMPLES_DIRECTORY)
    assert set(query_column(home, "SELECT key FROM verdicts WHERE verdict = 'hateful'")) == HATEFUL_EXAMPLES
    assert all(name in summary for name in HATEFUL_EXAMPLES)
    suggested_query = summary.split('camu sql "')[1].strip().removesuffix('"')
    assert len(run_camu("sql", suggested_query).splitlines()) == 1 + len(list(EXAMPLES_DIRECTORY.iterdir()))


def test_help_imports_no_heavy_library():
    modules = list_imported_modules(CAMU_EXECUTABLE, "--help")
    assert "argparse" in modules
    assert not modules & {"torch", "prefect", "duckdb", "pydantic"}


@pytest.mark.slow
def test_no_command_or_stage_imports_a_model_library_at_startup():
    script = (
        "import camu_cli, importlib, pkgutil, flows.scan, flows.retrain, flows.rescore, camu_lib.scanning.scanner\n"
        "for module in pkgutil.iter_modules(camu_cli.__path__): importlib.import_module(f'camu_cli.{module.name}')"
    )
    modules = list_imported_modules("-c", script)
    assert {"camu_lib.extractors.grounding.tagger", "camu_lib.judging.check"} <= modules
    assert not modules & MODEL_LIBRARIES


@pytest.mark.slow
def test_telemetry_is_disabled():
    script = (
        "import json, flows.scan, huggingface_hub.constants as hub, prefect.settings\n"
        "settings = prefect.settings.get_current_settings()\n"
        "print(json.dumps([settings.server.analytics_enabled, settings.cloud.enable_orchestration_telemetry,"
        " not hub.HF_HUB_DISABLE_TELEMETRY]))"
    )
    environment = {name: value for name, value in os.environ.items() if name not in TELEMETRY_VARIABLES}
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment)) == [False] * 3


@pytest.mark.parametrize(
    "arguments", [[], ["scan", "--limit", "0"], ["scan", "--since", "soon"], ["scan", "--max-hours", "nan"], ["check"]]
)
def test_a_usage_error_exits_with_status_2(arguments):
    with pytest.raises(SystemExit) as raised:
        main(arguments)
    assert raised.value.code == 2


def test_windows_is_refused_in_one_line(camu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        [line] = camu("scan", "uploads", status=1).err.splitlines()
    assert "WSL" in line


def test_sql_escapes_control_characters_and_is_read_only(camu):
    assert "run `camu scan` first" in camu("sql", "SELECT 1", status=1).err
    camu("publish")
    output = camu("sql", "SELECT '[red]' || chr(27) || chr(10) || 'x' AS a, NULL AS b, 1e-6 AS c").out
    assert output.splitlines()[1].split() == ["[red]\\x1b", "x", "NULL", "1e-06"]
    assert "read-only" in camu("sql", "DELETE FROM verdicts", status=1).err
    assert "nowhere does not exist" in camu("sql", "FROM nowhere", status=1).err


@pytest.mark.slow
def test_screening_imports_neither_transformers_nor_open_clip(image_signals):
    modules = list_imported_modules(
        CAMU_EXECUTABLE, "check", EXAMPLES_DIRECTORY / "wall-snails.jpg", "--depth", "screen"
    )
    assert "torch" in modules
    assert not {"transformers", "open_clip", "timm", "sympy"} & set(modules)
