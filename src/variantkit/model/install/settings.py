"""The user's config file and lock files."""

import re
from fnmatch import fnmatchcase
from glob import escape
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from variantkit.model.base import Digest, EngineName, Format, Name, StrictModel

DIRECTORY = "oci:"
_DOCKER_HUB = re.compile(r"^(index|registry-1)\.docker\.io$")
_REGISTRY = re.compile(
    r"(?:(?:https?|docker|oci)://)?"
    r"(?P<host>[a-z0-9.*-]+|\[[0-9a-f:]+\])(?::(?P<port>[0-9]+|\*))?"
    r"(?:/v2(?=/?$)|(?P<path>(?:/[a-z0-9._*-]+)+)(?::[\w.*-]+)?(?:@sha256:[0-9a-f]{64})?)?/?"
)


def is_directory(text: str) -> bool:
    return text.startswith(DIRECTORY) and not text.startswith("oci://")


def registry_pattern(text: str) -> str:
    """`HOST[:PORT][/PATH]`, in one spelling. A scheme, a tag and a digest narrow nothing, so they are dropped."""
    found = _REGISTRY.fullmatch(text.strip().lower())
    if not found or not (found["port"] or found["host"] == "localhost" or re.search(r"[.*\[]", found["host"])):
        raise ValueError("is not a REF or the start of one; write it as in quay.io/org, or oci:DIR")
    host = _DOCKER_HUB.sub("docker.io", found["host"].rstrip("."))
    port = "" if found["port"] in (None, "80", "443") else f":{found['port']}"
    return host + port + re.sub(r"(/\*+)+$", "", found["path"] or "")


def covers(pattern: str, repository: str) -> bool:
    """A pattern covers what it names and all below it. Only `*` is special."""
    glob = "*".join(map(escape, pattern.split("*")))
    return fnmatchcase(repository, glob) or fnmatchcase(repository, f"{glob.rstrip('/')}/*")


class Trust(StrictModel):
    """Whose signature a registry's releases must carry."""

    public_key: str | None = Field(default=None, description="A cosign public key: PEM text, or a path.")
    identity: str | None = Field(
        default=None, description="For keyless signing: a pattern for the whole certificate identity."
    )
    issuer: str | None = Field(default=None, description="For keyless signing: the OIDC issuer.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.identity is None) != (self.issuer is None) or (self.public_key and self.identity):
            raise ValueError("give either public_key, or both identity and issuer")
        return self

    @property
    def is_set(self) -> bool:
        return bool(self.public_key or self.identity)


class RegistrySettings(Trust):
    ca_file: str | None = Field(default=None, description="Certificate authorities to trust for this registry.")

    @field_validator("public_key", "identity", "issuer")
    @classmethod
    def _not_empty(cls, text: str | None) -> str | None:
        if text is not None and not text.strip():
            raise ValueError("is empty, and would check nothing; fill it in or delete the line")
        return text


def _meaning(name: str) -> str:
    return name if is_directory(name) and name != DIRECTORY else registry_pattern(name)


def _names_repositories(name: str) -> str:
    _meaning(name)
    return name


class Settings(StrictModel):
    format: Format = 1
    registry: str | None = Field(default=None, description="The default for --from.")
    gpu: str = Field(default="auto", description="The default for --gpu.")
    models: dict[EngineName, Annotated[str, Field(min_length=1)] | tuple[str, ...]] = Field(
        default={}, description="By engine: the model that `run` uses by default, or `none`."
    )
    registries: dict[Annotated[str, AfterValidator(_names_repositories)], RegistrySettings] = Field(
        default={}, description="By REF, or by its leading part. A `*` stands for any text."
    )

    @field_validator("registries")
    @classmethod
    def _one_signer_each(cls, registries: dict[str, RegistrySettings]) -> dict[str, RegistrySettings]:
        signers = {name: (own.public_key, own.identity, own.issuer) for name, own in registries.items() if own.is_set}
        first_names: dict[str, str] = {}
        for name, signer in signers.items():
            if signers[first := first_names.setdefault(_meaning(name), name)] != signer:
                raise ValueError(f"'{first}' and '{name}' cover the same repositories with different keys; keep one")
        return registries


class Pin(StrictModel):
    registry: str
    release: Name
    digest: Digest = Field(description="Of the release's index, which pins every part.")
    files: dict[str, Digest] | None = Field(default=None, description="From upstream: the digest of every asset.")


class LockFile(StrictModel):
    format: Format
    engines: dict[EngineName, Pin]
