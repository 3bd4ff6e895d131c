"""Resolves pretrained weights, which are named by a directory or by a Hugging Face `repository@revision`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
from huggingface_hub import constants

from camu_lib.types import CamuError, summarize_error

CONFIG_PATTERNS = ("*.json", "*.txt", "*.model", "*.jinja")
# Safetensors only: the other formats in a repository are pickles, or exports for other runtimes.
ALLOW_PATTERNS = ("*.safetensors", *CONFIG_PATTERNS)
MAX_TIMEOUT_SECONDS = 24 * 3600  # the HTTP client passes its timeout to poll(), which overflows at 2**31 milliseconds


class WeightFiles(NamedTuple):
    weights: str
    patterns: tuple[str, ...] = ALLOW_PATTERNS


@cache
def resolve_weights(weights: str, patterns: tuple[str, ...] = ALLOW_PATTERNS) -> Path:
    """Return the directory that holds `weights`, and download them if they are not cached."""
    if directory := find_local_weights(weights, patterns):
        return directory
    repository = weights.partition("@")[0]
    print(f"Downloading {repository}", file=sys.stderr)
    with translate_download_errors(repository):
        return _download_snapshot(weights, patterns, local_files_only=False)


def find_local_weights(weights: str, patterns: tuple[str, ...] = ALLOW_PATTERNS) -> Path | None:
    if Path(weights).is_dir():
        return Path(weights)
    with suppress(OSError):
        return _download_snapshot(weights, patterns, local_files_only=True)
    return None


def pin_revision(weights: str, patterns: tuple[str, ...] = ALLOW_PATTERNS) -> str:
    """Replace a branch with its commit, or a relative path with an absolute one, so that the files cannot change."""
    if Path(weights).is_dir():
        return str(Path(weights).absolute())
    repository, _, revision = weights.partition("@")
    if re.fullmatch(r"[0-9a-f]{40}", revision):
        return weights
    return f"{repository}@{resolve_weights(weights, patterns).name}"


@contextmanager
def translate_download_errors(description: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise CamuError(f"cannot download {description}: {summarize_error(error)}") from error


def _download_snapshot(weights: str, patterns: tuple[str, ...], *, local_files_only: bool) -> Path:
    repository, _, revision = weights.partition("@")
    if not revision:
        raise CamuError(f"weights must be a directory or repository@revision, and {weights!r} is neither")
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), MAX_TIMEOUT_SECONDS))
    directory = huggingface_hub.snapshot_download(
        repository,
        revision=revision,
        allow_patterns=list(patterns),
        ignore_patterns="*/*",
        local_files_only=local_files_only,
    )
    return Path(directory)
