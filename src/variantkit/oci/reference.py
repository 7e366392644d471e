"""What a REF names, and the settings that apply to it."""

import re
from dataclasses import dataclass
from pathlib import Path

from variantkit.config.reader import read_text
from variantkit.config.settings import settings_file
from variantkit.errors import InputError
from variantkit.model.settings import RegistrySettings, Settings, Trust
from variantkit.model.variants import Variants
from variantkit.oci.credentials import Credentials, from_environment
from variantkit.oci.layout import Layout
from variantkit.oci.repository import Repository

SOURCE = "source"
_COMPONENT = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_REGISTRY = re.compile(
    rf"(?:(?P<scheme>https?)://)?(?P<host>localhost(?::[0-9]+)?|\[[0-9a-f:]+\](?::[0-9]+)?|[A-Za-z0-9-]+"
    rf"(?:(?:\.[A-Za-z0-9-]+)+(?::[0-9]+)?|:[0-9]+))/(?P<path>{_COMPONENT}(?:/{_COMPONENT})*)/?"
)
_LONGEST_NAME = 255


@dataclass(frozen=True)
class RegistryName:
    host: str
    path: str
    plain_http: bool

    @classmethod
    def parse(cls, text: str) -> "RegistryName":
        found = _REGISTRY.fullmatch(text) if len(text) <= _LONGEST_NAME else None
        if found is None:
            shown = re.sub(r"[^/]*:[^/]*@", "", text)
            hint = "Give oci:DIR, or a lowercase repository with no tag or password, such as quay.io/org/engines."
            is_directory = len(text) <= _LONGEST_NAME and Path(text).is_dir()
            raise InputError(
                f"'{shown}' is not a REF.", f"For a directory, write oci:{shown}" if is_directory else hint
            )
        host = found["host"].lower().removesuffix(":80" if found["scheme"] == "http" else ":443")
        return cls(host, found["path"], found["scheme"] == "http")

    @property
    def api_host(self) -> str:
        return "registry-1.docker.io" if self.host == "docker.io" else self.host

    def __str__(self) -> str:
        return f"{'http://' if self.plain_http else ''}{self.host}/{self.path}"


def canonical(reference: str) -> str:
    """The same from any working directory."""
    if reference == SOURCE:
        return reference
    if reference.startswith("oci:") and reference != "oci:":
        return f"oci:{Path(reference.removeprefix('oci:')).expanduser().resolve()}"
    return str(RegistryName.parse(reference))


def _identity(reference: str) -> str:
    """For matching settings, where another spelling of a registry must not escape its key."""
    if reference.startswith("oci:"):
        return canonical(reference)
    host, _, path = re.sub(r"^https?://", "", reference).partition("/")
    return f"{host.lower().removesuffix(':443').removesuffix(':80')}/{path}".rstrip("/")


def _applicable(reference: str, settings: Settings) -> list[RegistrySettings]:
    """The most specific first."""
    own = f"{_identity(reference)}/"
    keys = sorted(settings.registries, key=lambda key: len(_identity(key)), reverse=True)
    return [settings.registries[key] for key in keys if own.startswith(f"{_identity(key)}/")]


def with_key_text(trust: Trust, beside: Path) -> Trust:
    key = trust.public_key
    if key and "BEGIN PUBLIC KEY" not in key:
        key = read_text(beside / Path(key).expanduser())
    return Trust(public_key=key, identity=trust.identity, issuer=trust.issuer)


def trust_for(reference: str, settings: Settings, variants: Variants) -> Trust:
    if configured := next((each for each in _applicable(reference, settings) if each.is_set), None):
        return with_key_text(configured, settings_file().parent)
    is_forks = variants.registry is not None and _identity(variants.registry) == _identity(reference)
    return Trust(public_key=variants.public_key if is_forks else None)


def open_repository(
    reference: str, settings: Settings, login: Credentials | None = None, *, beside: str | None = None
) -> Repository:
    """A source opened `beside` a destination gets the destination's password only if they share a host."""
    reference = canonical(reference)
    if reference == SOURCE:
        raise InputError("This command needs a REF, not 'source'.", "Give oci:DIR or a repository.")
    if reference.startswith("oci:"):
        return Layout(Path(reference.removeprefix("oci:")))
    from variantkit.oci.registry import Registry  # noqa: PLC0415 - oras takes half a second to import

    name = RegistryName.parse(reference)
    is_other_host = beside and not beside.startswith("oci:") and RegistryName.parse(beside).host != name.host
    ca_file = next((each.ca_file for each in _applicable(reference, settings) if each.ca_file), None)
    ca_file = str(settings_file().parent / Path(ca_file).expanduser()) if ca_file else None
    return Registry(name, ca_file, None if is_other_host else login or from_environment())


def open_source(
    reference: str, settings: Settings, login: Credentials | None = None, *, beside: str | None = None
) -> Repository:
    repository = open_repository(reference, settings, login, beside=beside)
    if isinstance(repository, Layout):
        repository.require_existing()
    return repository


def open_destination(reference: str, settings: Settings, login: Credentials | None = None) -> Repository:
    repository = open_repository(reference, settings, login)
    if isinstance(repository, Layout):
        repository.require_writable()
    return repository
