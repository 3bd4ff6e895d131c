"""Helpers that several test directories use."""

import base64
import json
import os
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import psutil
from PIL import Image

from camu_lib.store import registry
from camu_lib.store.manifest import read_manifest
from examples.make_memes import draw_meme
from fixtures.image_variants import encode_image


def build_meme(text: str, color="teal") -> bytes:
    return encode_image(draw_meme(Image.new("RGB", (64, 48), color), text))


@contextmanager
def serve_in_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def list_prefect_objects(api_url, kind, filters=None, auth_string=None):
    request = Request(
        f"{api_url}/{kind}/filter", json.dumps(filters or {}).encode(), {"Content-Type": "application/json"}
    )
    if auth_string:
        request.add_header("Authorization", f"Basic {base64.b64encode(auth_string.encode()).decode()}")
    with build_opener(ProxyHandler({})).open(request) as response:
        return json.load(response)


def launch_chromium(playwright):
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert executable, "the report's tests need chromium on PATH"
    return playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])


def import_rows(camu, directory, rows, *options):
    pd.DataFrame(rows).to_csv(directory / "labels.csv", index=False)
    return camu("labels", "import", directory / "labels.csv", *options)


def build_fruit_labels(count, first=0):
    """Return text labels in which turnips are hateful and mangoes are benign."""
    return [
        {"text": f"{'turnip' if number % 2 else 'mango'} number {number}", "label": number % 2, "split": "train"}
        for number in range(first, first + count)
    ]


def read_newest_manifest(home):
    return read_manifest(list(registry.list_models(home).values())[-1])


def build_standalone_environment(**overrides):
    """Return the environment for a command that must not use the tests' Prefect server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | overrides


def list_surviving_processes(processes):
    """Return those that still run after ten seconds. An orphan that has exited may remain a zombie."""

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 10
    while (running := list(filter(is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return running


def find_files_containing(directory, content):
    return [path for path in directory.rglob("*") if path.is_file() and content in path.read_bytes()]
