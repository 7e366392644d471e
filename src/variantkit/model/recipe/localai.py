"""How the bridge drives an engine for LocalAI: a recipe's `[localai]` table."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from variantkit.model.base import Name, RelativePath, StrictModel, Variable, suggest

WORKER = "variantkit-worker"
"""The program that a core makes of a recipe's `localai.worker`."""
WORKER_OPTION = "VARIANTKIT_WORKER"

# The fields of bridge/backend.proto that a recipe may map. The bridge deals with the others itself.
LoadField = Literal[
    "ContextSize", "Seed", "NBatch", "Embeddings", "NGPULayers", "MainGPU", "TensorSplit", "Threads", "RopeFreqBase",
    "RopeFreqScale", "MMProj", "RopeScaling", "FlashAttention", "NoKVOffload", "CacheTypeKey", "CacheTypeValue",
    "Reranking", "Overrides", "DraftModel", "YarnExtFactor", "YarnAttnFactor", "YarnBetaFast", "YarnBetaSlow",
]  # fmt: skip
PredictField = Literal[
    "Seed", "Tokens", "TopK", "Repeat", "NKeep", "Temperature", "Penalty", "StopPrompts", "IgnoreEOS", "TypicalP",
    "FrequencyPenalty", "PresencePenalty", "Mirostat", "MirostatETA", "MirostatTAU", "LogitBias", "Grammar", "TopP",
    "MinP",
]  # fmt: skip


def _only(*placeholders: str) -> Callable[[str], str]:
    def check(word: str) -> str:
        for name in re.findall(r"\{(\w+)\}", word):
            if name not in placeholders:
                raise ValueError(f"'{{{name}}}' is not a placeholder here. {suggest(name, placeholders)}")
        return word

    return check


Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
ModelWords = tuple[Annotated[Word, AfterValidator(_only("model"))], ...]
SocketWords = tuple[Annotated[Word, AfterValidator(_only("socket"))], ...]
ValueWords = tuple[Annotated[Word, AfterValidator(_only("value"))], ...]
Route = Annotated[str, StringConstraints(pattern=r"^/[!-~]*$")]
OptionName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*(:(true|false))?$")]


class Companion(StrictModel):
    """A second file that the model needs."""

    options: tuple[OptionName, ...] = Field(min_length=1, description="The options that can name it.")
    pattern: Word = Field(description="Otherwise, what its name is like, beside the model.")
    args: ValueWords


class Routes(StrictModel):
    """Where a program that speaks llama-server's HTTP API takes each call."""

    health: Route
    properties: Route | None = Field(default=None, description="Says whether the chat template knows tools.")
    template: Route | None = Field(default=None, description="Turns messages into a prompt.")
    completion: Route | None = None
    chat: Route | None = None
    embedding: Route | None = None
    tokenize: Route | None = None
    rerank: Route | None = None


class Transcription(StrictModel):
    sample_rate: int = Field(ge=1, description="Of the audio that the worker takes.")
    finds_speech: bool = Field(default=False, description="Whether the worker also answers VAD.")


class Speech(StrictModel):
    sample_rate: int = Field(ge=1, description="Of the voices to clone that the worker takes.")
    languages: dict[Name, Name] = Field(default={}, description="The engine's name for each language code.")


class LocalAI(StrictModel):
    backend: Name = Field(description="The name by which LocalAI's model configs ask for this backend.")
    program: Name = Field(default=WORKER, description="One of `programs`, unless there is a `worker`.")
    worker: RelativePath | None = Field(default=None, description="A C++ file beside the recipe, built into the core.")
    args: ModelWords = Field(description="The first arguments.")
    listen: SocketWords = Field(default=("--socket", "{socket}"), description="The last arguments.")
    flags: dict[LoadField, ValueWords] = Field(default={}, description="Arguments for each field of LoadModel.")
    options: dict[OptionName, ValueWords] = Field(default={}, description="Arguments for each of a model's options.")
    spellings: dict[Name, Name] = Field(default={}, description="The engine's word for one in an option's value.")
    implies: dict[Word, Annotated[tuple[Word, ...], Field(min_length=1)]] = Field(
        default={}, description="Arguments to add after a flag, unless the first of them is there."
    )
    passes_flags: bool = Field(default=False, description="Whether an option such as `--flag:value` is passed on.")
    companion: Companion | None = None
    env: dict[Variable, Word] = Field(default={}, description="Set for the program. An empty value unsets.")
    routes: Routes | None = None
    fields: dict[PredictField, Name] = Field(default={}, description="The JSON key for each field of Predict.")
    transcription: Transcription | None = None
    speech: Speech | None = None

    @model_validator(mode="after")
    def _one_way_to_drive(self) -> Self:
        has_worker = self.worker is not None
        if has_worker != (self.program == WORKER):
            raise ValueError("give exactly one of program and worker")
        if has_worker == (self.routes is not None) or has_worker != bool(self.transcription or self.speech):
            raise ValueError("a program takes `routes`, and a worker takes `transcription` or `speech`")
        if not any("{socket}" in word for word in self.listen):
            raise ValueError("listen must hold {socket}")
        return self
