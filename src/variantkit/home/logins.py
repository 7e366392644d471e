"""Keeps a password that is meant for one registry from another that an install happens to come from."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from variantkit.config.project import Project
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, IntegrityError
from variantkit.home.checksummed import read_checksummed, write_checksummed
from variantkit.home.home import Home
from variantkit.model.base import Format, Stored
from variantkit.oci.connect import open_registry
from variantkit.oci.credentials import Credentials, from_environment
from variantkit.oci.reference import RegistryName
from variantkit.oci.repository import Repository
from variantkit.repo.access import default_reference, open_source
from variantkit.reporter import SILENT, Reporter


class _Logins(Stored):
    format: Format = 1
    fingerprints: dict[str, str] = Field(default={}, description="By server, of the login that it last accepted.")


def _server(reference: str) -> str | None:
    """With the scheme, so that a password for HTTPS never travels in the clear. None if it is not a registry."""
    with suppress(InputError):
        name = RegistryName.parse(reference)
        return f"{'http' if name.plain_http else 'https'}://{name.host}"
    return None


def _fingerprint(server: str, login: Credentials) -> str:
    """Long enough to tell two logins apart, and too short and slow to be worth guessing from."""
    secret, salt = (text.encode(errors="surrogateescape") for text in (login.secret, f"{server} {login.username}"))
    return hashlib.scrypt(secret, salt=salt, n=1 << 14, r=8, p=1, dklen=3).hex()


def _path(home: Home) -> Path:
    return home.root / "logins.json"


def _known(home: Home) -> dict[str, str]:
    with suppress(IntegrityError):  # missing, damaged or another user's: no login is known
        return read_checksummed(_path(home), _Logins, "").fingerprints
    return {}


def remember_login(home: Home, reference: str, login: Credentials) -> None:
    """The home must be locked."""
    if server := _server(reference):
        known = _known(home)
        if (updated := known | {server: _fingerprint(server, login)}) != known:
            write_checksummed(_path(home), _Logins(fingerprints=updated), is_private=True)


def open_origin(
    reference: str, home: Home, login: Credentials | None = None, reporter: Reporter = SILENT
) -> Repository:
    """A repository that an install names and the command does not."""
    settings, server, login = load_settings(), _server(reference), login or from_environment()
    if server and login:
        is_default = server == _server(default_reference(settings, Project.load().variants))
        if not is_default and _known(home).get(server) != _fingerprint(server, login):
            return open_registry(RegistryName.parse(reference), settings, None, reporter)
    return open_source(reference, settings, login, reporter=reporter)
