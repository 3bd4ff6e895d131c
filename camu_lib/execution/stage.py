"""The interface of a stage: one cached, batched computation on memes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import get_original_bases
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import TypeAdapter

from camu_lib.execution.pretrained_weights import WeightFiles
from camu_lib.media.decode import Meme
from camu_lib.types import Rejection
from camu_lib.utils.stable_hash import KeyPart, compute_cache_key

# A `network` stage runs in the flow's process, so that its API key stays there and its limits apply to the whole run.
type Resource = Literal["gpu", "cpu", "network"]


@dataclass(frozen=True)
class Metered[OutputT]:
    """An output together with amounts to add to the run's counts, such as tokens."""

    output: OutputT
    counts: Mapping[str, int]


# Maps a batch to one result for each input, in order. Any exception but CamuError fails only the inputs that cause it.
type Model[InputT, OutputT] = Callable[[Sequence[InputT]], Iterable[OutputT | Metered[OutputT] | Rejection]]


class WeightsNeededError(Exception):
    """A worker received a stage without its weights, and has not loaded that stage's model."""


@dataclass(frozen=True)
class Stage[InputT, OutputT](ABC):
    """Subclasses are frozen dataclasses whose fields are their settings.

    A stage and its inputs are pickled to workers, which have no access to CAMU_HOME. A worker keeps one model for each
    stage name, and reloads it when the fields change. An input is a Meme, or has one in a field named `meme`, or has no
    image at all.
    """

    stage_type: ClassVar[str]  # the first part of its cache keys, and its default name
    version: ClassVar[int] = 1  # increment it when its cached outputs must no longer be used
    batch_size: ClassVar[int] = 32
    resource: ClassVar[Resource] = "gpu"
    cache: ClassVar[Literal["evidence", "activations"] | None] = None

    @property
    def name(self) -> str:
        """Identifies its stored outputs, its model on a worker, and its counts and timings."""
        return self.stage_type

    @abstractmethod
    def load_model(self) -> Model[InputT, OutputT]:
        """Import heavy libraries here, never at module level."""

    def list_weights(self) -> dict[str, WeightFiles]:
        """Return the pretrained weights that `load_model` reads, by role, for `camu doctor` to check."""
        return {}

    def strip_weights(self) -> Self:
        """Return a copy without any field that is too large to send with every batch."""
        return self

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        """Return the weights and settings that the output depends on."""
        return ()

    def get_key_inputs(self, item: InputT) -> tuple[KeyPart, ...]:
        """Return the parts of `item`, other than its meme, that the output depends on."""
        return ()

    def list_cache_keys(self, sha256: str, item: InputT) -> list[str]:
        """A new output is stored under the first key. An output that is stored under any of them is reused."""
        identity = (self.stage_type, self.version, *self.get_key_settings())
        return [compute_cache_key((sha256, identity, *self.get_key_inputs(item)))]

    def is_cacheable(self, output: OutputT) -> bool:
        return True

    def serialize_output(self, output: OutputT) -> bytes:
        return _get_output_adapter(type(self)).dump_json(output)

    def deserialize_output(self, content: bytes) -> OutputT:
        """Raise ValueError if `content` is corrupt."""
        output: OutputT = _get_output_adapter(type(self)).validate_json(content)
        return output


def get_meme(item: object) -> Meme | None:
    """Return the meme in a stage's input."""
    return item if isinstance(item, Meme) else getattr(item, "meme", None)


@cache
def _get_output_adapter(stage_class: type) -> TypeAdapter[Any]:
    """The output type is the last type argument of the nearest generic base class."""
    return TypeAdapter(
        next(get_args(base)[-1] for cls in stage_class.__mro__ for base in get_original_bases(cls) if get_args(base))
    )
