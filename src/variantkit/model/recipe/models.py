"""Models: those that a recipe lists by short name, and files on the Hugging Face hub."""

import re
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AfterValidator, Field

from variantkit.model.base import Name, Stored, StrictModel

HUB_PREFIX = "hf:"
DEFAULT_REVISION = "main"
COMMIT = re.compile(r"[0-9a-f]{40}")
HUB_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_HUB_FILE = re.compile(rf"{HUB_PREFIX}({_WORD}/{_WORD})(?:@({_WORD}))?/(.{{1,500}})")
_HUB_QUANT = re.compile(rf"{HUB_PREFIX}({_WORD}/{_WORD})(?:@({_WORD}))?(?::({_WORD}))?")
# As llama-gguf-split names them.
_SHARD = re.compile(r"(.+)-[0-9]{5}-of-([0-9]{5})\.gguf")


@dataclass(frozen=True)
class HubFile:
    repository: str
    path: str
    revision: str = DEFAULT_REVISION

    @classmethod
    def parse(cls, text: str) -> "HubFile | None":
        """Of `hf:OWNER/REPO[@REVISION]/FILE`."""
        found = _HUB_FILE.fullmatch(text)
        if found is None:
            return None
        repository, revision, path = found.groups()
        # The hub has no name with two dashes, which in the cache stand for the slash.
        if "--" in repository or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
            return None
        return cls(repository, path, revision or DEFAULT_REVISION)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def at(self, revision: str) -> "HubFile":
        return replace(self, revision=revision)

    def shards(self) -> list["HubFile"]:
        """Every file of a split GGUF, or else itself. An engine is given the first, and finds the rest beside it."""
        found = _SHARD.fullmatch(self.path)
        if found is None or not int(found[2]):
            return [self]
        stem, count = found.groups()
        return [replace(self, path=f"{stem}-{number:05}-of-{count}.gguf") for number in range(1, int(count) + 1)]

    def __str__(self) -> str:
        revision = "" if self.revision == DEFAULT_REVISION else f"@{self.revision}"
        return f"{HUB_PREFIX}{self.repository}{revision}/{self.path}"


@dataclass(frozen=True)
class HubQuant:
    """A repository's model in one quantisation, or in the usual one."""

    repository: str
    quant: str | None = None
    revision: str = DEFAULT_REVISION

    @classmethod
    def parse(cls, text: str) -> "HubQuant | None":
        """Of `hf:OWNER/REPO[@REVISION][:QUANT]`. As in Ollama, `latest` is the usual one."""
        found = _HUB_QUANT.fullmatch(text)
        if found is None or "--" in found[1]:
            return None
        return cls(found[1], None if found[3] == "latest" else found[3], found[2] or DEFAULT_REVISION)

    def file(self, path: str) -> HubFile:
        return HubFile(self.repository, path, self.revision)

    def __str__(self) -> str:
        return str(self.file("")).removesuffix("/") + (f":{self.quant}" if self.quant else "")


@dataclass(frozen=True)
class HubBlob:
    """What the hub says of a file, whose revision here is a commit."""

    file: HubFile
    digest: str
    size: int


def _on_the_hub(text: str) -> str:
    if HubFile.parse(text) is None:
        raise ValueError("must be written as hf:OWNER/REPO/FILE")
    return text


class NamedModel(StrictModel):
    files: tuple[Annotated[str, AfterValidator(_on_the_hub)], ...] = Field(
        min_length=1, description="Each `hf:OWNER/REPO/FILE`, in `model_flags`' order."
    )
    description: str = ""


class ListedModel(Stored):
    """A named model in an index. A later release may list files of a kind that this one cannot fetch."""

    name: Name
    files: tuple[str, ...]
    description: str = ""
