"""The key and the certificate authority that the config, or a fork's variants.toml, sets for a REF."""

import os
import re
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.settings import read_public_key, settings_file
from variantkit.errors import InputError
from variantkit.model.install.settings import (
    DIRECTORY,
    RegistrySettings,
    Settings,
    Trust,
    covers,
    is_directory,
    registry_pattern,
)
from variantkit.model.policy.variants import Variants
from variantkit.system.files import user_path


def _patterns(text: str) -> list[str]:
    """A directory may be meant from here or from the config file, and may end in a tag. Each reading counts."""
    if not is_directory(text):
        return [registry_pattern(text)]
    written = text.removeprefix(DIRECTORY)
    names = {written, re.sub(r":[^/]*$|/\*+$", "", written)}
    places = (start / user_path(name) for start in (Path(), settings_file().parent) for name in names)
    return [DIRECTORY + os.path.realpath(place) for place in places]


def _closeness(text: str, reference: str) -> int:
    """0 if `text` does not cover the REF, and more the more of it that it spells out."""
    own = reference if is_directory(reference) else registry_pattern(reference)
    return max((1 + len(each.replace("*", "")) for each in _patterns(text) if covers(each, own)), default=0)


def _applicable(reference: str, settings: Settings) -> list[RegistrySettings]:
    """The most specific first."""
    closeness = {name: _closeness(name, reference) for name in settings.registries}
    names = sorted(filter(closeness.get, closeness), key=closeness.__getitem__, reverse=True)
    return [settings.registries[name] for name in names]


def ca_file_for(reference: str, settings: Settings) -> str | None:
    name = next((each.ca_file for each in _applicable(reference, settings) if each.ca_file), None)
    return str(settings_file().parent / user_path(name)) if name else None


def _is_vouched_for(reference: str, variants: Variants) -> bool:
    """A fork's key is for the registry beside it or, where it names none, for every registry."""
    if variants.registry is None:
        return not is_directory(reference)
    try:
        return bool(_closeness(variants.registry, reference))
    except ValueError as error:
        raise InputError(f"The registry beside public_key in variants.toml {error}.", "Correct the file.") from None


def trust_for(reference: str, settings: Settings, variants: Variants) -> Trust:
    """`reference` is canonical."""
    if own := next((each for each in _applicable(reference, settings) if each.is_set), None):
        key = own.public_key and read_public_key(own.public_key, settings_file().parent)
        return Trust(public_key=key, identity=own.identity, issuer=own.issuer)
    # A project that names a registry of its own does not lift the fork's key from the fork's registry.
    forks = (each for each in (variants, Project.load().variants) if each.public_key)
    return Trust(public_key=next((each.public_key for each in forks if _is_vouched_for(reference, each)), None))
