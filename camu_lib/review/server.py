"""Runs the review application in background threads."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ssl import SSLError

import uvicorn

from camu_lib.config.settings import Settings
from camu_lib.enforcement.webhook_thread import send_events_in_background
from camu_lib.extractors.vlm_judge.policy import read_policy
from camu_lib.review.app import create_app
from camu_lib.review.users import URL_PATH, build_invitation_url, invite_first_admin
from camu_lib.review.workers import ReviewWorkers
from camu_lib.store.locks import acquire_run_lock
from camu_lib.store.review_database import open_review_database
from camu_lib.types import CamuError
from camu_lib.utils.files import write_atomically

SHUTDOWN_TIMEOUT_SECONDS = 5


@contextmanager
def serve_review(settings: Settings) -> Iterator[str]:
    """Yield a message that says where it is served. On the first start, that includes the admin's one-time link."""
    home, review = settings.home, settings.review
    if not (review.is_loopback or review.tls_certificate or review.trusted_proxies):
        raise CamuError(f"review.host is {review.host}, which needs review.tls_certificate or review.trusted_proxies")
    read_policy(home, settings.judge.policy_path)  # an invalid policy fails now, and not on each page
    with ExitStack() as stack:
        stack.enter_context(acquire_run_lock(home, "review", f"the review server is already running in {home}"))
        stack.enter_context(open_review_database(home))  # otherwise each request's connection would checkpoint the file
        workers = ReviewWorkers(home, review.author_field)
        config = uvicorn.Config(
            create_app(settings, workers),
            ssl_certfile=review.tls_certificate and home / review.tls_certificate.expanduser(),
            ssl_keyfile=review.tls_key and home / review.tls_key.expanduser(),
            proxy_headers=False,  # the client's address decides whether it is a trusted proxy
            access_log=False,  # a URL can hold a one-time link
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        try:
            config.load()
        except (OSError, SSLError) as error:
            raise CamuError(f"cannot load review.tls_certificate or review.tls_key: {error}") from error
        listener, server = stack.enter_context(_listen(review.host, review.port)), uvicorn.Server(config)
        write_atomically(home / URL_PATH, review.get_url().encode())
        message = f"The review application is at {review.get_url()}."
        if token := invite_first_admin(home):
            message += (
                f"\nOpen this one-time link to set the admin's password:\n  {build_invitation_url(home, review, token)}"
            )
        stack.enter_context(send_events_in_background(home))
        stack.enter_context(workers.run_in_background())
        (thread := threading.Thread(target=server.run, args=[[listener]], name="review", daemon=True)).start()
        try:
            yield message
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CamuError(f"cannot listen on {host}, port {port}: {error.strerror}; change review.port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise each response waits 40 ms for an ACK
    return listener
