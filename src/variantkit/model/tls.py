"""The TLS library that is compiled into the core of an engine that speaks HTTPS."""

from pydantic import Field

from variantkit.model.base import Name, RelativePath, StrictModel, key_of
from variantkit.model.toolchain import Sha256


class TlsLibrary(StrictModel):
    """BoringSSL's source, inside a source distribution."""

    pypi: Name
    version: Name
    sha256: Sha256
    subdirectory: RelativePath
    license: RelativePath = Field(description="From the top of the archive.")
    megabytes: int = Field(ge=1, description="Roughly how large it is to download.")
    minutes: float = Field(ge=0, description="Roughly how long it compiles on two cores.")

    @property
    def key(self) -> str:
        return key_of(self.sha256, self.subdirectory, self.license)

    @property
    def title(self) -> str:
        return f"BoringSSL from {self.pypi} {self.version}"
