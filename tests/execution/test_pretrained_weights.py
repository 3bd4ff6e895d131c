import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from camu_lib.judging.check import check
from fixtures.local_server import JsonHandler, LocalServer
from fixtures.paths import BENIGN_MEME, CAMU_EXECUTABLE, HATEFUL_MEME

pytestmark = pytest.mark.slow
COMMIT = "a" * 40


def test_corrupt_weights_are_named(paper_profile, paper_weights, camu, tmp_path, monkeypatch):
    directory = shutil.copytree(paper_weights["CAMU_READERS__DETECTOR"], tmp_path / "detector")
    os.truncate(directory / "model.safetensors", 1000)
    monkeypatch.setenv("CAMU_READERS__DETECTOR", str(directory))
    assert f"the weights in {directory} are corrupt" in camu("check", BENIGN_MEME, "--depth", "full", status=1).err


def test_cached_weights_need_no_network():
    check(HATEFUL_MEME, depth="full")  # downloads them if they are not cached
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = dict.fromkeys(("HF_ENDPOINT", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url)
        command = [CAMU_EXECUTABLE, "check", HATEFUL_MEME, "--depth", "full"]
        assert b"hateful" in subprocess.check_output(
            command, env=os.environ | variables | {"no_proxy": ""}, timeout=300
        )
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


class HubHandler(JsonHandler):
    """Serves a repository of one file, with the routes and headers that huggingface_hub requests."""

    def do_GET(self):
        entry = {"type": "file", "path": "config.json", "size": 2, "oid": COMMIT}
        body = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": "config.json"}]} if "/api/" in self.path else {}
        self.send_json(200, [entry] if "/tree/" in self.path else body, [("X-Repo-Commit", COMMIT), ("ETag", COMMIT)])

    do_HEAD = do_GET


def test_download_accepts_a_very_large_timeout(tmp_path):
    code = f"from camu_lib.execution.pretrained_weights import *; print(resolve_weights('a/b@{COMMIT}'))"
    variables = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")
    with LocalServer(HubHandler) as hub:
        variables |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
        directory = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)
    assert Path(directory.strip(), "config.json").read_text() == "{}"
