"""What the local captioners and Gemini share."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from camu_lib.extractors.base import Extractor
from camu_lib.extractors.captioning.prompts import Prompt
from camu_lib.media.decode import Meme
from camu_lib.types import Caption, Evidence, MaskedCaption
from camu_lib.utils.stable_hash import KeyPart, Record

type CaptionOutput = Caption | MaskedCaption


class CaptionInput(NamedTuple):
    meme: Meme
    prompt: Prompt


@dataclass(frozen=True)
class CaptionExtractor(Extractor[CaptionInput, CaptionOutput]):
    def get_key_inputs(self, item: CaptionInput) -> tuple[KeyPart, ...]:
        prompt = item.prompt
        fields: dict[str, KeyPart] = {
            "facts": prompt.context,
            "question": prompt.instruction,
            "opening": prompt.response_prefix,
            "smeared": prompt.blurred_boxes,
        }
        return (Record("Prompt", fields),)

    def is_cacheable(self, output: CaptionOutput) -> bool:
        return isinstance(output, Caption)

    def add_output(self, evidence: Evidence, output: CaptionOutput) -> Evidence:
        if isinstance(output, Caption) and output.text:
            return replace(evidence, captions=(*evidence.captions, output))
        masked = output if isinstance(output, MaskedCaption) else MaskedCaption(output.captioner, "empty")
        return replace(evidence, masked=(*evidence.masked, masked))
