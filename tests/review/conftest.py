from contextlib import ExitStack

import pytest

from camu_lib.config.settings import load_settings
from camu_lib.review.server import serve_review
from fixtures.dask_cluster import find_free_port
from fixtures.review_client import ReviewClient


@pytest.fixture
def start_review(home, monkeypatch):
    """A function that starts the server with these settings, and returns its URL."""
    with ExitStack() as stack:

        def start_server(**review):
            settings = load_settings(review={"port": find_free_port(), **review})
            start_server.message = stack.enter_context(serve_review(settings))
            return f"http://127.0.0.1:{settings.review.port}"

        start_server.stop = stack.close
        yield start_server


@pytest.fixture
def log_in(home):
    return lambda url, name, role="moderator": ReviewClient.for_new_user(url, home, name, role)
