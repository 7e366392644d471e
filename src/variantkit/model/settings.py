"""The user's config file and lock files."""

from typing import Self

from pydantic import Field, model_validator

from variantkit.model.base import Digest, EngineName, Format, Name, StrictModel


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


class Settings(StrictModel):
    format: Format = 1
    registry: str | None = Field(default=None, description="The default for --from.")
    gpu: str = Field(default="auto", description="The default for --gpu.")
    registries: dict[str, RegistrySettings] = Field(default={}, description="By REF, or by its leading part.")


class Pin(StrictModel):
    registry: str
    release: Name
    digest: Digest = Field(description="Of the release's index, which pins every part.")


class LockFile(StrictModel):
    format: Format
    engines: dict[EngineName, Pin]
