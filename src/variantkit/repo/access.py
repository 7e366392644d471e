"""Which repository a command uses, how it is opened, and whose signature is required there."""

import os

from variantkit.config.project import Project
from variantkit.config.settings import read_public_key, settings_file
from variantkit.errors import InputError
from variantkit.model.base import nearest
from variantkit.model.install.settings import Settings, Trust, is_directory
from variantkit.model.policy.variants import Variants
from variantkit.oci.connect import open_repository, registry_settings, specificity
from variantkit.oci.credentials import Credentials
from variantkit.oci.layout import Layout
from variantkit.oci.reference import canonical_reference
from variantkit.oci.repository import Repository
from variantkit.reporter import SILENT, Reporter

SOURCE = "source"
"""In place of a REF, it means that the engine is built here from its recipe."""
UPSTREAM = "upstream"
"""In place of a REF, it means the binaries that the engine's makers release."""


def is_repository(origin: str) -> bool:
    return origin not in (SOURCE, UPSTREAM)


def canonical_origin(origin: str) -> str:
    """A spelling of `source`, `upstream` or a REF that is the same from any working directory."""
    if origin.isalpha() and is_repository(origin) and (near := nearest(origin, (SOURCE, UPSTREAM))):
        raise InputError(f"'{origin}' is not a REF.", f"Did you mean '{near}'?")
    return canonical_reference(origin) if is_repository(origin) else origin


def default_reference(settings: Settings, variants: Variants) -> str:
    return os.environ.get("VARIANTKIT_REGISTRY") or settings.registry or variants.registry or SOURCE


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
        repository.require_existing("Make one with: variantkit build ENGINE --out DIR")
    return repository


def open_for_changing(reference: str, settings: Settings, login: Credentials | None, reporter: Reporter) -> Repository:
    """Opens a repository that already exists, for writing."""
    repository = open_source(reference, settings, login, reporter=reporter)
    repository.expect_to_write()
    return repository


def _has_key_for(reference: str, variants: Variants) -> bool:
    """The key in variants.toml is for the registry that the file names. If it names none, it is for every registry."""
    if variants.registry is None:
        return not is_directory(reference)
    try:
        return bool(specificity(variants.registry, reference))
    except ValueError as error:
        raise InputError(f"The registry beside public_key in variants.toml {error}.", "Correct the file.") from None


def trust_for(reference: str, settings: Settings, variants: Variants) -> Trust:
    """The key or identity that must have signed the releases there. `reference` must be canonical."""
    if own := next((each for each in registry_settings(reference, settings) if each.is_set), None):
        key = own.public_key and read_public_key(own.public_key, settings_file().parent)
        return Trust(public_key=key, identity=own.identity, issuer=own.issuer)
    # The built-in key still applies to the built-in registry when a project names another registry.
    forks = (each for each in (variants, Project.load().variants) if each.public_key)
    return Trust(public_key=next((each.public_key for each in forks if _has_key_for(reference, each)), None))
