"""The back end for a transformers model on CAMU's own workers."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from camu_lib.config.sections import ComputeSettings
from camu_lib.execution.devices import resolve_device
from camu_lib.execution.pretrained_weights import resolve_weights
from camu_lib.execution.stage import Metered
from camu_lib.execution.transformers_loading import load_pretrained
from camu_lib.extractors.captioning.captioner import SINGLE_TILE_OPTIONS, list_stop_ids
from camu_lib.extractors.vlm_judge.answers import Reply, Token, parse_reply
from camu_lib.extractors.vlm_judge.policy import Policy
from camu_lib.extractors.vlm_judge.prompt import JudgeInput, build_context, build_instruction
from camu_lib.media.resize import downscale_image
from camu_lib.types import JudgeAnswer, RejectedError

RESPONSE_PREFIX = '{"answer": "'  # the next token is then constrained to one of WORDS
WORDS = ("yes", "no")
MAX_NEW_TOKENS = 256
MAX_PIXELS = 1024**2


class TransformersJudge:
    def __init__(self, weights: str, policy: Policy, max_tokens: int, compute: ComputeSettings) -> None:
        directory = resolve_weights(weights)
        self.policy = policy
        self.max_tokens = min(max_tokens, MAX_NEW_TOKENS)
        self.device, self.dtype = resolve_device(compute)
        self.processor = AutoProcessor.from_pretrained(directory)
        self.processor.tokenizer.padding_side = "left"
        self.model = load_pretrained(AutoModelForImageTextToText, directory, self.dtype).to(self.device)
        self.word_ids = [self.processor.tokenizer.encode(word, add_special_tokens=False)[0] for word in WORDS]
        self.stop_ids = list_stop_ids(self.processor.tokenizer, self.model)

    def __call__(self, inputs: Sequence[JudgeInput]) -> Iterator[Metered[JudgeAnswer]]:
        batch = self.processor(
            text=list(map(self._format_chat, inputs)),
            images=[[downscale_image(item.meme.image, MAX_PIXELS)] for item in inputs],
            padding=True,
            return_tensors="pt",
            **SINGLE_TILE_OPTIONS.get(self.model.config.model_type, {}),
        ).to(self.device, self.dtype)
        prompt_length, first_logits = batch["input_ids"].shape[1], []

        def constrain_first_token(input_ids: Any, logits: torch.Tensor) -> torch.Tensor:
            if input_ids.shape[1] > prompt_length:
                return logits
            first_logits.append(logits[:, self.word_ids])
            constrained = torch.full_like(logits, -torch.inf)
            constrained[:, self.word_ids] = first_logits[0]
            return constrained

        with torch.inference_mode():
            sequences = self.model.generate(
                **batch,
                max_new_tokens=self.max_tokens,
                do_sample=False,
                eos_token_id=self.stop_ids,
                pad_token_id=self.stop_ids[0],
                logits_processor=[constrain_first_token],
            )[:, prompt_length:]
        rows = zip(sequences.tolist(), first_logits[0].log_softmax(1).tolist(), batch["attention_mask"], strict=True)
        for token_ids, logprobs, mask in rows:
            word = WORDS[self.word_ids.index(token_ids[0])]
            tokens = [Token(word, list(zip(WORDS, logprobs, strict=True)))]
            text = RESPONSE_PREFIX + self.processor.decode(token_ids, skip_special_tokens=True)
            try:
                answer = parse_reply(Reply(text, tokens), self.policy)
            except RejectedError:  # nothing constrains the rest of the object, and the first token is still an answer
                answer = parse_reply(Reply(word, tokens), self.policy)
            output_count = sum(token_id not in self.stop_ids for token_id in token_ids)
            yield Metered(answer, {"judge_input_tokens": int(mask.sum()), "judge_output_tokens": output_count})

    def _format_chat(self, item: JudgeInput) -> str:
        messages = [
            {"role": "system", "content": [{"type": "text", "text": build_instruction(self.policy)}]},
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": build_context(item)}]},
        ]
        return f"{self.processor.apply_chat_template(messages, add_generation_prompt=True)}{RESPONSE_PREFIX}"
