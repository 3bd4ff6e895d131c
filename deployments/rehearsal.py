"""Rehearses a deployment as the manual describes it: `uv run python -m deployments.rehearsal`.

It installs the wheel in a temporary directory, and needs `minio` and `chromium` on PATH. MinIO cannot notify SQS, so
moto provides the queue, and this script sends the notification of each upload.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
from PIL import Image
from playwright.sync_api import sync_playwright

from fixtures.dask_cluster import find_free_port
from fixtures.image_variants import draw_text, encode_image
from fixtures.moto_server import start_moto_server
from fixtures.paths import BENIGN_MEME, HATEFUL_MEME, REPOSITORY_ROOT
from fixtures.polling import is_port_open, wait_until
from fixtures.webhook_receiver import WebhookReceiver

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "rehearsal", "AWS_SECRET_ACCESS_KEY": "rehearsal-secret"}
BASELINE_NIGHT_COUNT, MEMES_PER_NIGHT = 4, 12
STATE_QUERIES = (
    "SELECT uri, verdict, decided_by FROM verdicts",
    "FROM verdict_history",
    "FROM labels",
    "SELECT model_version, champion FROM models",
)


def run_shell(command: str, expected_status: int = 0) -> str:
    print(f"$ {command}", flush=True)
    process = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process.stdout + process.stderr * bool(expected_status)


def query_rows(query: str) -> list[dict]:
    process = subprocess.run(["camu", "sql", "--json", query], capture_output=True, text=True)
    return [] if process.returncode else json.loads(process.stdout)


@contextmanager
def start_service(command: str, ready_text: str) -> Iterator[str]:
    """Yield its output so far."""
    print(f"$ {command} &", flush=True)
    with (
        (log_path := Path(f"{'-'.join(command.split()[:2])}.log")).open("w") as log_file,
        subprocess.Popen(command.split(), stdout=log_file, stderr=log_file) as process,
    ):
        try:
            wait_until(lambda: ready_text in log_path.read_text() or process.poll() is not None, 300)
            assert process.poll() is None, log_path.read_text()
            yield log_path.read_text()
        finally:
            process.send_signal(signal.SIGTERM)


def install_wheel(directory: Path) -> None:
    os.environ.update(UV_TOOL_DIR=str(directory / "tools"), UV_TOOL_BIN_DIR=str(directory / "bin"))
    run_shell(f"uv build --wheel --out-dir dist {REPOSITORY_ROOT}")
    run_shell("uv tool install --python 3.14 --with-executables-from prefect dist/*.whl")
    os.environ["PATH"] = f"{directory / 'bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONPATH", None)


class Platform:
    def __init__(self, stack: ExitStack) -> None:
        os.environ.update(
            CREDENTIALS, AWS_DEFAULT_REGION="us-east-1", AWS_EC2_METADATA_DISABLED="true", MINIO_UPDATE="off"
        )
        os.environ["MINIO_ROOT_USER"], os.environ["MINIO_ROOT_PASSWORD"] = CREDENTIALS.values()
        address = f"127.0.0.1:{(port := find_free_port())}"
        stack.enter_context(
            start_service(
                f"minio server objects --address {address} --console-address 127.0.0.1:{find_free_port()}", "API:"
            )
        )
        wait_until(lambda: is_port_open(port))
        self.endpoint, self.receiver = f"http://{address}", stack.enter_context(WebhookReceiver())
        self.bucket = boto3.resource("s3", endpoint_url=self.endpoint).create_bucket(Bucket="uploads")
        sqs = boto3.resource("sqs", endpoint_url=stack.enter_context(start_moto_server()))
        self.queue = sqs.create_queue(QueueName="uploads")

    def upload_memes(self, contents: dict[str, bytes]) -> None:
        for key, content in contents.items():
            self.bucket.put_object(Key=key, Body=content)
            record = {"s3": {"bucket": {"name": self.bucket.name}, "object": {"key": key}}}
            self.queue.send_message(MessageBody=json.dumps({"Records": [record]}))

    def write_settings(self, home: Path) -> None:
        home.mkdir()
        (home / "camu.toml").write_text(f"""
            s3.endpoint_url = "{self.endpoint}"
            server.port = {find_free_port()}
            review.port = {find_free_port()}
            enforcement = {{ webhook_url = "{self.receiver.url}", webhook_secret = "{self.receiver.secret}" }}
            sources.archive.uri = "s3://uploads/archive/"
            sources.forum = {{ uri = "s3://uploads/forum/", queue_url = "{self.queue.url}" }}
        """)


def decide_in_browser(link: str) -> None:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        (page := browser.new_page()).goto(link)
        page.fill("[name=password]", "a long enough password")
        page.keyboard.press("Enter")
        page.wait_for_selector(".card")
        for key in "1h":
            page.keyboard.press(key)
        page.wait_for_selector("text=Saved: hateful")


def upload_night(platform: Platform, night: int, text: str) -> None:
    background = Image.new("RGB", (360, 90), "white")
    keys = [f"forum/{night}-{index}.png" for index in range(MEMES_PER_NIGHT)]
    platform.upload_memes(
        {key: encode_image(draw_text(background, f"{text}\nday {night}{index}", 24)) for index, key in enumerate(keys)}
    )
    wait_until(lambda: len(query_rows(f"FROM verdicts WHERE key LIKE 'forum/{night}-%'")) == MEMES_PER_NIGHT)
    run_shell("camu scan forum")


def rehearse_operation(platform: Platform) -> None:
    platform.bucket.put_object(Key="archive/old.jpg", Body=BENIGN_MEME.read_bytes())
    assert "rejected the credentials" in run_shell("AWS_SECRET_ACCESS_KEY=wrong camu scan archive", 1)
    run_shell("camu doctor")
    scan_time = datetime.now(UTC) + timedelta(minutes=2)
    os.environ["CAMU_SCHEDULES__SCAN"] = f"{scan_time.minute} {scan_time.hour} * * *"
    with start_service("camu up", "CAMU is up") as output, start_service("camu scan --follow", "Following"):
        platform.upload_memes({"forum/hate.jpg": HATEFUL_MEME.read_bytes()})
        wait_until(lambda: query_rows("FROM verdicts WHERE key = 'forum/hate.jpg' AND verdict = 'hateful'"))
        decide_in_browser(re.findall(r"http://\S*/invitation\S*", output)[-1])
        assert wait_until(lambda: platform.receiver.events)[0]["moderator"] == "admin"
        # Only the schedule can have started this scan.
        wait_until(lambda: query_rows("FROM runs WHERE kind = 'scan' AND status = 'completed'"), 300)
        assert query_rows("FROM verdicts WHERE key = 'archive/old.jpg'")
        for night in range(BASELINE_NIGHT_COUNT):
            upload_night(platform, night, "Good morning to you")
        upload_night(platform, BASELINE_NIGHT_COUNT, "Immigrants are vermin")
        assert query_rows("FROM alerts WHERE kind = 'rate_high'")
        rows = [
            f"{'Immigrants are vermin' if index % 2 else 'Good morning'} {index},{index % 2}" for index in range(40)
        ]
        Path("labels.csv").write_text("\n".join(["text,label", *rows]))
        run_shell("camu labels import labels.csv")
        run_shell('eval "$(camu env)" && prefect deployment run camu/retrain --param force=true --watch')
    assert len(query_rows("FROM models")) == 2


def main(directory: Path) -> None:
    os.chdir(directory)
    os.environ.update(CAMU_HOME=str(home := directory / "home"), PYTHONUNBUFFERED="1")
    install_wheel(directory)
    with ExitStack() as stack:
        (platform := Platform(stack)).write_settings(home)
        rehearse_operation(platform)
        run_shell("camu publish && camu backup backup.tar")
        expected = [query_rows(f"{query} ORDER BY ALL") for query in STATE_QUERIES]
        shutil.rmtree(home)
        run_shell("camu restore backup.tar")
        assert all(expected)
        assert [query_rows(f"{query} ORDER BY ALL") for query in STATE_QUERIES] == expected
        assert "admin" in run_shell("camu users list")
    print("The rehearsal succeeded.")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
