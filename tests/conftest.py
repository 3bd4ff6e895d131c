import json
import os
import uuid

# Two test processes share the cores. PyTorch reads this variable at import.
os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))

import boto3
import pytest

from camu_cli.main import main
from camu_lib.config.settings import load_settings
from camu_lib.enforcement.webhook import send_due_events
from fixtures.judge_server import API_KEY, JudgeServer
from fixtures.moto_server import start_moto_server
from fixtures.webhook_receiver import WebhookReceiver
from tests.support import gemini_server
from tests.support.helpers import launch_chromium

SLOW_FIXTURES = {"prefect_server", "paper_weights"}


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Hide the developer's settings, credentials and Prefect server from the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("CAMU_", "AWS_", "PREFECT_API_", "GEMINI_", "GOOGLE_", "DASK_")):
                patch.delenv(name)
        directory = tmp_path_factory.mktemp("environment")
        patch.setenv("PREFECT_HOME", str(directory))
        patch.setenv("PREFECT_LOGGING_LEVEL", "CRITICAL")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", str(directory / "none"))
        yield


@pytest.fixture(autouse=True)
def pretrained_weights_guard(request, monkeypatch):
    """Keep `pytest -m "not slow"` runnable without pretrained weights."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: pytest.fail(f"{name} needs `slow`"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "it's home"
    monkeypatch.setenv("CAMU_HOME", str(home))
    monkeypatch.setenv("CAMU_REVIEW__RANDOM_MEMES", "0")  # otherwise a random sample of images would be stored
    monkeypatch.setenv("CAMU_SCAN__IMAGE_SIGNALS", "false")  # the image encoder would double the time of each scan
    return home


@pytest.fixture
def image_signals(home, monkeypatch):
    monkeypatch.delenv("CAMU_SCAN__IMAGE_SIGNALS")


@pytest.fixture
def settings(home):
    return load_settings()


@pytest.fixture
def random_reviews(home, monkeypatch):
    monkeypatch.delenv("CAMU_REVIEW__RANDOM_MEMES")


@pytest.fixture
def uploads(tmp_path):
    (tmp_path / "uploads").mkdir()
    return tmp_path / "uploads"


@pytest.fixture(scope="session")
def prefect_server(isolated_environment):
    from prefect.context import refresh_global_settings_context
    from prefect.testing.utilities import prefect_test_harness

    # A command that ran earlier in this process may have exported a secret, which this server would then require.
    for name in ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"):
        os.environ.pop(name, None)
    refresh_global_settings_context()
    with prefect_test_harness(server_startup_timeout=180):
        yield


@pytest.fixture
def camu(capsys):
    """A function that runs a command in this process, asserts its exit status, and returns its output."""

    def run_command(*arguments, status=0):
        capsys.readouterr()
        actual_status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert actual_status == status, output.err
        return output

    return run_command


@pytest.fixture(scope="session")
def s3_endpoint(isolated_environment):
    with start_moto_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    monkeypatch.setenv("CAMU_S3__ENDPOINT_URL", s3_endpoint)
    resource = boto3.resource("s3", endpoint_url=s3_endpoint, region_name="us-east-1")
    return resource.create_bucket(Bucket=uuid.uuid4().hex)


@pytest.fixture
def tiny_encoders(tmp_path, monkeypatch):
    """Configure retrains with tiny random encoders, which inherit nothing from the starter."""
    from tests.support.tiny_encoders import save_tiny_clip

    monkeypatch.setenv("CAMU_MODEL", save_tiny_clip(tmp_path / "clip").model_dump_json())
    monkeypatch.setenv("CAMU_PROMOTION__MIN_REGRESSION_AUROC", "0")


@pytest.fixture(scope="session")
def paper_weights(tmp_path_factory):
    from tests.support import tiny_paper_models

    directory = tmp_path_factory.mktemp("weights")
    return {
        "CAMU_READERS__TAGGER": tiny_paper_models.save_tiny_ram(directory / "ram"),
        "CAMU_READERS__DETECTOR": tiny_paper_models.save_tiny_grounding_dino(directory / "dino"),
        "CAMU_READERS__CAPTIONER": tiny_paper_models.save_tiny_internvl(directory / "internvl"),
        "CAMU_MODEL__CLIP": tiny_paper_models.save_tiny_xlm_roberta_clip(directory / "clip"),
    }


@pytest.fixture
def tiny_extractors(paper_weights, monkeypatch):
    """Configure full depth with tiny random models."""
    for name in ("CAMU_READERS__TAGGER", "CAMU_READERS__DETECTOR", "CAMU_READERS__CAPTIONER"):
        monkeypatch.setenv(name, paper_weights[name])
    monkeypatch.setenv("CAMU_READERS__CAPTION_TOKENS", "12")


@pytest.fixture
def paper_profile(paper_weights, monkeypatch):
    """Configure the paper profile with tiny random weights."""
    for name, value in (paper_weights | {"CAMU_PROFILE": "paper", "CAMU_READERS__CAPTION_TOKENS": "12"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture
def receiver(monkeypatch):
    with WebhookReceiver() as server:
        monkeypatch.setenv("CAMU_ENFORCEMENT__WEBHOOK_URL", server.url)
        monkeypatch.setenv("CAMU_ENFORCEMENT__WEBHOOK_SECRET", server.secret)
        yield server


@pytest.fixture
def judge_server(monkeypatch):
    with JudgeServer() as server:
        monkeypatch.setenv("CAMU_JUDGE", json.dumps({"base_url": server.url, "model": "simulated", "api_key": API_KEY}))
        yield server


@pytest.fixture
def no_snapshots(monkeypatch):
    """Skip the snapshot after each decision, for tests that read the private change feed."""
    monkeypatch.setattr("camu_lib.labels.decisions.publish_snapshot", send_due_events)


@pytest.fixture
def gemini(monkeypatch):
    with gemini_server.GeminiServer() as server:
        section = {"model": gemini_server.MODEL, "base_url": server.url, "backoff_seconds": 0.01, "attempts": 3}
        monkeypatch.setenv("CAMU_GEMINI", json.dumps(section))
        monkeypatch.setenv("GEMINI_API_KEY", gemini_server.KEY)
        yield server
