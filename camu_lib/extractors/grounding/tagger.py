"""The tagging stage: names the contents of an image with RAM++."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.request import urlopen

import huggingface_hub

from camu_lib.config.sections import ComputeSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles, resolve_weights, translate_download_errors
from camu_lib.execution.stage import Model
from camu_lib.extractors.base import Extractor
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError, Evidence
from camu_lib.utils.files import write_atomically
from camu_lib.utils.stable_hash import KeyPart

CHECKPOINT_FILE = "ram_plus_swin_large_14m.pth"
TAG_NAMES_FILE, TAG_THRESHOLDS_FILE = "ram_tag_list.txt", "ram_tag_list_threshold.txt"
TAG_LISTS_URL = (
    "https://raw.githubusercontent.com/xinyu1205/recognize-anything/7cb804a8609e9f4b1a50b7f31436d2df40bb9481/ram/data"
)
TAG_LIST_CHECKSUMS = {
    TAG_NAMES_FILE: "5d96d2f7225527480ad773aaac76b6e5c08a18adf6eae9ca7d2ab923d5e7bd8b",
    TAG_THRESHOLDS_FILE: "b6f81d0de1bc7f9c251af512c413eae976c77dbfbadf700d4e3d90510f4c6447",
}


@dataclass(frozen=True)
class Tagger(Extractor[Meme, tuple[str, ...]]):
    stage_type = "tag"
    version = 2
    batch_size = 16

    weights: str
    compute: ComputeSettings

    @classmethod
    def from_settings(cls, settings: Settings) -> list[Self]:
        readers = settings.readers
        return [cls(readers.tagger, settings.compute)] if readers.tagger and readers.detector else []

    def load_model(self) -> Model[Meme, tuple[str, ...]]:
        import torch
        from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
        from torchvision import transforms

        from camu_lib.execution.devices import create_autocast, resolve_device
        from camu_lib.extractors.grounding.ram_plus import RamPlus

        directory, device = resolve_weights(self.weights, (CHECKPOINT_FILE,)), resolve_device(self.compute)[0]
        names = read_tag_list(directory, TAG_NAMES_FILE)
        thresholds = torch.tensor([float(line) for line in read_tag_list(directory, TAG_THRESHOLDS_FILE)])
        if len(names) != len(thresholds):
            raise CamuError(f"{self.weights} has {len(names)} tags and {len(thresholds)} thresholds")
        checkpoint = torch.load(directory / CHECKPOINT_FILE, "cpu", weights_only=True, mmap=True)["model"]
        network = RamPlus(checkpoint, len(names)).to(device)
        normalize = transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        transform = transforms.Compose([transforms.Resize((network.image_size,) * 2), transforms.ToTensor(), normalize])

        def tag_memes(memes: Sequence[Meme]) -> list[tuple[str, ...]]:
            pixels = torch.stack([transform(meme.image) for meme in memes]).to(device)
            with torch.no_grad(), create_autocast(self.compute):
                is_present = network(pixels).float().sigmoid().cpu() > thresholds
            return [tuple(names[index] for index in row.nonzero()[:, 0].tolist()) for row in is_present]

        return tag_memes

    def list_weights(self) -> dict[str, WeightFiles]:
        return {"tagger": WeightFiles(self.weights, (CHECKPOINT_FILE,))}

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return (self.weights,)

    def build_input(self, meme: Meme, evidence: Evidence) -> Meme:
        return meme

    def add_output(self, evidence: Evidence, output: tuple[str, ...]) -> Evidence:
        return replace(super().add_output(evidence, output), tags=output)


def read_tag_list(directory: Path, file_name: str) -> list[str]:
    """The checkpoint holds neither tag names nor thresholds. A list in `directory` is used without verification."""
    if not (path := directory / file_name).exists():
        path, url = huggingface_hub.cached_assets_path("camu", "ram_plus") / file_name, f"{TAG_LISTS_URL}/{file_name}"
        if not (path.exists() and _has_expected_checksum(file_name, path.read_bytes())):
            with translate_download_errors(url), urlopen(url, timeout=60) as response:
                content = response.read()
            if not _has_expected_checksum(file_name, content):
                raise CamuError(f"{url} does not have the expected SHA-256")
            write_atomically(path, content)
    return path.read_text(encoding="utf-8-sig").splitlines()


def _has_expected_checksum(file_name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == TAG_LIST_CHECKSUMS[file_name]
