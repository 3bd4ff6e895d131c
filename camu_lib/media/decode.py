"""A meme and its decoding, which always runs in a worker process, because a crafted file can crash a decoder."""

import hashlib
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from PIL import Image

from camu_lib.media.reader import MAX_DECODED_PIXELS
from camu_lib.types import RejectedError
from camu_lib.utils.cpu import get_thread_count
from camu_lib.utils.watchdog import exit_on_timeout
from camu_lib.utils.worker_process import WorkerDiedError, WorkerProcess

if TYPE_CHECKING:
    from camu_lib.media.frames import Frames

DECODE_TIMEOUT_SECONDS = 120


class Meme:
    """Decoded lazily, and pickled as its original bytes."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.sha256 = compute_sha256(content)
        self._frames: Frames | None = None

    @property
    def frames(self) -> Frames:
        """Raise RejectedError if the content cannot be decoded."""
        if self._frames is None:
            self._frames = decoder.decode_frames(self.content)
        return self._frames

    @property
    def image(self) -> Image.Image:
        return self.frames.primary_image

    def __reduce__(self) -> tuple[Callable[[bytes], Meme], tuple[bytes]]:
        return _unpickle_meme, (self.content,)


class Decoder:
    """Thread-safe. It keeps its workers between calls."""

    def __init__(self) -> None:
        self.is_in_worker = False  # set by a process that its parent restarts after a crash
        self.forget_workers()

    def forget_workers(self) -> None:
        self._idle_workers: list[WorkerProcess] = []
        self._semaphore = threading.Semaphore(get_thread_count())

    def decode_frames(self, content: bytes, max_pixels: int = MAX_DECODED_PIXELS) -> Frames:
        if self.is_in_worker:
            from camu_lib.media.frames import decode_frames

            return decode_frames(content, max_pixels)
        with self._semaphore:
            worker = self._take_worker()
            try:
                return worker.call_function(
                    _decode_in_worker, content, max_pixels, timeout_name=f"{DECODE_TIMEOUT_SECONDS} seconds"
                )
            except WorkerDiedError as error:
                raise RejectedError("stage_failed", f"decode: {error}", will_retry=True) from error
            finally:
                self._idle_workers.append(worker)

    def _take_worker(self) -> WorkerProcess:
        try:
            while not (worker := self._idle_workers.pop()).is_alive():
                pass
        except IndexError:
            return WorkerProcess()
        return worker


decoder = Decoder()
os.register_at_fork(after_in_child=decoder.forget_workers)
_unpickled_memes: WeakValueDictionary[str, Meme] = WeakValueDictionary()


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode_image(content: bytes) -> Image.Image:
    return decoder.decode_frames(content).primary_image


def _decode_in_worker(content: bytes, max_pixels: int) -> Frames | Exception:
    decoder.is_in_worker = True
    try:
        with exit_on_timeout(DECODE_TIMEOUT_SECONDS):
            return decoder.decode_frames(content, max_pixels)
    except RejectedError as error:
        return error


def _unpickle_meme(content: bytes) -> Meme:
    """Reuse an equal Meme that is still referenced in this process, together with its decoded frames."""
    meme = Meme(content)
    return _unpickled_memes.setdefault(meme.sha256, meme)
