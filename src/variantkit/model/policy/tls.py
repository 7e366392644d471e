"""The OpenSSL that goes into the core of an engine that speaks HTTPS."""

import re
from collections.abc import Mapping

from pydantic import Field, model_validator

from variantkit.model.base import PlatformName, StrictModel
from variantkit.model.policy.toolchain import Sha256

_FILE = r"^openssl-[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}-[A-Za-z0-9_]+_[0-9]{1,4}\.conda$"
_BORINGSSL_KEYS = ("pypi", "version", "sha256", "subdirectory", "license", "megabytes", "minutes")


class TlsPin(StrictModel):
    file: str = Field(pattern=_FILE, description="As conda-forge names it.")
    sha256: Sha256

    @property
    def version(self) -> str:
        return self.file.split("-")[1]

    @property
    def build(self) -> str:
        return self.file.split("-")[2].removesuffix(".conda")

    @property
    def order(self) -> tuple[int, ...]:
        """The version's numbers, and then the build's."""
        return tuple(map(int, (*self.version.split("."), self.build.rpartition("_")[2])))

    def newer_among(self, files: Mapping[str, str]) -> "TlsPin | None":
        """The newest final release of the same major version, if it is newer. `files` maps names to digests."""
        pins = (TlsPin(file=file, sha256=sha256) for file, sha256 in files.items() if re.fullmatch(_FILE, file))
        newer = (pin for pin in pins if pin.order[0] == self.order[0] and pin.order > self.order)
        return max(newer, key=lambda pin: (pin.order, pin.file), default=None)


class TlsPackage(TlsPin):
    platform: PlatformName

    @property
    def title(self) -> str:
        return f"OpenSSL {self.version}"


class TlsLibrary(StrictModel):
    packages: dict[PlatformName, TlsPin]
    hold: str | None = Field(default=None, description="Why `variantkit bump` must leave these pins alone.")

    @model_validator(mode="before")
    @classmethod
    def _without_boringssl(cls, table: object) -> object:
        """A stored variants.toml may still pin the BoringSSL that cores once had. It gets the built-in OpenSSL."""
        return {key: table[key] for key in table if key not in _BORINGSSL_KEYS} if isinstance(table, dict) else table

    def package_for(self, platform: str) -> TlsPackage:
        return TlsPackage(platform=platform, **self.packages[platform].model_dump())
