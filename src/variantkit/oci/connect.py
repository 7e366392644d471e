"""Opens a REF with the login and the certificate authority that are meant for it."""

import os
import re
from pathlib import Path

from variantkit.config.settings import settings_file
from variantkit.model.install.settings import (
    DIRECTORY,
    RegistrySettings,
    Settings,
    covers,
    is_directory,
    registry_pattern,
)
from variantkit.oci.credentials import Credentials, from_environment
from variantkit.oci.layout import Layout
from variantkit.oci.reference import RegistryName, canonical_reference
from variantkit.oci.repository import Repository
from variantkit.reporter import SILENT, Reporter
from variantkit.system.files import user_path
from variantkit.system.long_paths import without_prefix


def _directory_pattern(path: str) -> str:
    """One spelling for each directory. Windows ignores case, and has two separators and a prefix for long paths."""
    return DIRECTORY + os.path.normcase(without_prefix(path)).replace(os.sep, "/")


def _patterns(text: str) -> list[str]:
    """Every meaning that a configured name can have.

    A directory may be relative to the working directory or to the config file, and may end in a tag.
    """
    if not is_directory(text):
        return [registry_pattern(text)]
    written = text.removeprefix(DIRECTORY)
    names = {written, re.sub(r":[^/\\]*$|[/\\]\*+$", "", written)}
    places = (start / user_path(name) for start in (Path(), settings_file().parent) for name in names)
    return [_directory_pattern(os.path.realpath(place)) for place in places]


def specificity(text: str, reference: str) -> int:
    """How closely a configured name matches the REF. It is 0 for no match, and higher for a longer match."""
    directory = reference.removeprefix(DIRECTORY)
    own = _directory_pattern(directory) if is_directory(reference) else registry_pattern(reference)
    return max((1 + len(each.replace("*", "")) for each in _patterns(text) if covers(each, own)), default=0)


def registry_settings(reference: str, settings: Settings) -> list[RegistrySettings]:
    """The config's `[registries]` tables that apply to the REF, the most specific first."""
    scores = {name: specificity(name, reference) for name in settings.registries}
    names = sorted(filter(scores.get, scores), key=scores.__getitem__, reverse=True)
    return [settings.registries[name] for name in names]


def _ca_file(reference: str, settings: Settings) -> str | None:
    name = next((each.ca_file for each in registry_settings(reference, settings) if each.ca_file), None)
    return str(settings_file().parent / user_path(name)) if name else None


def open_registry(name: RegistryName, settings: Settings, login: Credentials | None, reporter: Reporter) -> Repository:
    """If `login` is None, only a login that Docker or Podman has stored is used."""
    from variantkit.oci.registry import Registry  # noqa: PLC0415 - oras takes half a second to import

    return Registry(name, _ca_file(str(name), settings), login, reporter)


def open_repository(
    reference: str,
    settings: Settings,
    login: Credentials | None = None,
    *,
    beside: str | None = None,
    reporter: Reporter = SILENT,
) -> Repository:
    """`beside` is the command's other REF. If that is on another host, the password is for it, and is not sent here."""
    reference = canonical_reference(reference)
    if reference.startswith("oci:"):
        return Layout(Path(reference.removeprefix("oci:")), reporter)
    name = RegistryName.parse(reference)
    is_other_host = beside and not beside.startswith("oci:") and RegistryName.parse(beside).host != name.host
    return open_registry(name, settings, None if is_other_host else login or from_environment(), reporter)


def open_destination(
    reference: str, settings: Settings, login: Credentials | None = None, *, reporter: Reporter = SILENT
) -> Repository:
    repository = open_repository(reference, settings, login, reporter=reporter)
    repository.expect_to_write()
    return repository
