"""The image encoding stage, which runs the frozen image encoder of an open_clip model."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from camu_lib.config.sections import ComputeSettings
from camu_lib.config.training_sections import Architecture
from camu_lib.execution.stage import Model, Stage
from camu_lib.media.decode import Meme
from camu_lib.store.activation_cache import build_image_key


class ImageInput(NamedTuple):
    meme: Meme
    is_exact: bool = False  # rules out int8


@dataclass(frozen=True)
class ImageEncoder(Stage[ImageInput, bytes]):
    """Its output is a serialized ImageStates."""

    stage_type = "picture"
    version = 2
    cache = "activations"

    clip: str
    patch_grid: int
    compute: ComputeSettings

    @property
    def name(self) -> str:
        return "picture_tower"  # a documented key of runs.seconds

    @classmethod
    def from_architecture(cls, architecture: Architecture, compute: ComputeSettings) -> Self:
        return cls(architecture.clip, architecture.patch_grid, compute)

    def load_model(self) -> Model[ImageInput, bytes]:
        from camu_lib.classifier.encoders.image_model import ImageModel

        return ImageModel(self)

    def build_cache_key(self, sha256: str, *, is_exact: bool = False) -> str:
        identity = self.stage_type, self.version, self.clip, self.patch_grid, self.compute.precision
        return build_image_key((*identity, "exact") if is_exact else identity, sha256)

    def list_cache_keys(self, sha256: str, item: ImageInput) -> list[str]:
        return [self.build_cache_key(sha256, is_exact=item.is_exact)]

    def serialize_output(self, output: bytes) -> bytes:
        return output

    def deserialize_output(self, content: bytes) -> bytes:
        return content
