"""What a REF names, and how it is opened."""

import os
from pathlib import Path

from variantkit.errors import InputError
from variantkit.model.install.settings import Settings
from variantkit.model.policy.variants import Variants
from variantkit.oci.credentials import Credentials, from_environment
from variantkit.oci.layout import Layout
from variantkit.oci.registry_name import RegistryName
from variantkit.oci.repository import Repository
from variantkit.oci.trust import ca_file_for
from variantkit.reporter import SILENT, Reporter
from variantkit.system.files import user_path

SOURCE = "source"


def canonical(reference: str) -> str:
    """The same from any working directory."""
    if reference == SOURCE:
        return reference
    if reference.startswith("oci:") and reference != "oci:":
        return f"oci:{os.path.realpath(user_path(reference.removeprefix('oci:')))}"
    return str(RegistryName.parse(reference))


def default_reference(settings: Settings, variants: Variants) -> str:
    return os.environ.get("VARIANTKIT_REGISTRY") or settings.registry or variants.registry or SOURCE


def open_registry(name: RegistryName, settings: Settings, login: Credentials | None, reporter: Reporter) -> Repository:
    """With no `login`, only the one that Docker or Podman has stored for it."""
    from variantkit.oci.registry import Registry  # noqa: PLC0415 - oras takes half a second to import

    return Registry(name, ca_file_for(str(name), settings), login, reporter)


def open_repository(
    reference: str,
    settings: Settings,
    login: Credentials | None = None,
    *,
    beside: str | None = None,
    reporter: Reporter = SILENT,
) -> Repository:
    """A source opened `beside` a destination gets the destination's password only if they share a host."""
    reference = canonical(reference)
    if reference == SOURCE:
        raise InputError("This command needs a REF, not 'source'.", "Give oci:DIR or a repository.")
    if reference.startswith("oci:"):
        return Layout(Path(reference.removeprefix("oci:")), reporter)
    name = RegistryName.parse(reference)
    is_other_host = beside and not beside.startswith("oci:") and RegistryName.parse(beside).host != name.host
    return open_registry(name, settings, None if is_other_host else login or from_environment(), reporter)


def open_source(
    reference: str,
    settings: Settings,
    login: Credentials | None = None,
    *,
    beside: str | None = None,
    reporter: Reporter = SILENT,
) -> Repository:
    repository = open_repository(reference, settings, login, beside=beside, reporter=reporter)
    if isinstance(repository, Layout):
        repository.require_existing()
    return repository


def open_destination(
    reference: str, settings: Settings, login: Credentials | None = None, *, reporter: Reporter = SILENT
) -> Repository:
    repository = open_repository(reference, settings, login, reporter=reporter)
    repository.expect_to_write()
    return repository


def open_for_copying(
    source: str, destination: str, settings: Settings, login: Credentials | None, reporter: Reporter
) -> tuple[Repository, Repository]:
    target = open_destination(destination, settings, login, reporter=reporter)
    return open_source(source, settings, login, beside=target.reference, reporter=reporter), target


def open_for_changing(reference: str, settings: Settings, login: Credentials | None, reporter: Reporter) -> Repository:
    """One that must be there already."""
    repository = open_source(reference, settings, login, reporter=reporter)
    repository.expect_to_write()
    return repository
