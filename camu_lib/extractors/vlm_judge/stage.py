"""The judge as a stage. A failure is a Rejection, whose reason is a code and whose detail quotes no reply."""

from dataclasses import dataclass

from camu_lib.config.sections import ComputeSettings, JudgeSettings
from camu_lib.config.settings import Settings
from camu_lib.execution.pretrained_weights import WeightFiles
from camu_lib.execution.stage import Model, Stage
from camu_lib.extractors.vlm_judge.policy import Policy, read_policy
from camu_lib.extractors.vlm_judge.prompt import JudgeInput, build_context
from camu_lib.types import CamuError, JudgeAnswer
from camu_lib.utils.stable_hash import KeyPart, compute_cache_key


@dataclass(frozen=True)
class JudgeStage(Stage[JudgeInput, JudgeAnswer]):
    stage_type = "judge"
    cache = "evidence"

    model: str
    policy: Policy

    @classmethod
    def from_settings(cls, settings: Settings) -> JudgeStage | None:
        judge = settings.judge
        if not judge.is_enabled:
            return None
        policy = read_policy(settings.home, judge.policy_path)
        if judge.backend != "transformers":
            return RemoteJudgeStage(judge.model, policy, judge)
        if not (weights := judge.model or next(iter(settings.readers.captioner), "")):
            raise CamuError("judge.backend is transformers, but neither judge.model nor readers.captioner is set")
        return LocalJudgeStage(weights, policy, judge.max_tokens, settings.compute)

    @property
    def key(self) -> str:
        """Identifies the model, the prompt and the policy."""
        return compute_cache_key((self.stage_type, self.version, *self.get_key_settings()))[:16]

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        return self.model, self.policy.hash

    def get_key_inputs(self, item: JudgeInput) -> tuple[KeyPart, ...]:
        return (build_context(item),)


@dataclass(frozen=True)
class RemoteJudgeStage(JudgeStage):
    batch_size = 4096  # judge.concurrency is the effective limit
    resource = "network"

    settings: JudgeSettings

    def get_key_settings(self) -> tuple[KeyPart, ...]:
        # llama.cpp ignores the model's name, so another server may be another model.
        return *super().get_key_settings(), self.settings.base_url

    def load_model(self) -> Model[JudgeInput, JudgeAnswer]:
        from camu_lib.extractors.vlm_judge.remote import RemoteJudge

        return RemoteJudge(self.settings, self.policy)


@dataclass(frozen=True)
class LocalJudgeStage(JudgeStage):
    batch_size = 4

    max_tokens: int
    compute: ComputeSettings

    def list_weights(self) -> dict[str, WeightFiles]:
        return {"judge": WeightFiles(self.model)}

    def load_model(self) -> Model[JudgeInput, JudgeAnswer]:
        from camu_lib.extractors.vlm_judge.transformers_backend import TransformersJudge

        return TransformersJudge(self.model, self.policy, self.max_tokens, self.compute)
