"""Turns what a user typed, and their settings, into a Wish."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from variantkit.config.project import Project
from variantkit.config.reader import read_json, read_text, read_toml
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, VariantkitError, recordable
from variantkit.files import rewrite_users_file
from variantkit.install.installer import Wish
from variantkit.model.base import NAME_PATTERN, suggest
from variantkit.model.host import Host
from variantkit.model.record import Origin, Record
from variantkit.model.request import GpuChoice, Request
from variantkit.model.settings import LockFile, Pin, Trust
from variantkit.model.toolchain import HOST_TOOLCHAIN
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import SOURCE, canonical, with_key_text


def engine_and_version(text: str, project: Project) -> tuple[str, str | None]:
    name, at, version = text.strip().partition("@")
    engine = project.engine_named(name)
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", engine):
        raise InputError(f"'{name}' is not an engine's name.", suggest(name, project.engines()))
    if at and not re.fullmatch(r"v?[0-9][A-Za-z0-9._]{0,39}(-[0-9]{1,9})?", version):
        raise InputError(f"'{version}' is not a version.", f"Write it as in {engine}@1.8.5 or {engine}@1.8.5-1.")
    return engine, version.removeprefix("v") or None


def default_reference(project: Project) -> str:
    return os.environ.get("VARIANTKIT_REGISTRY") or load_settings().registry or project.variants.registry or SOURCE


def read_hosts(hosts: Sequence[Host | Path]) -> list[Host]:
    return [host if isinstance(host, Host) else read_json(host, Host) for host in hosts]


def given_trust(key: Path | None, identity: str | None, issuer: str | None) -> Trust | None:
    if (identity is None) != (issuer is None) or (key and identity):
        raise InputError("Give either --key, or both --identity and --issuer.", "docs/publishing.md explains signing.")
    trust = Trust(public_key=str(key) if key else None, identity=identity, issuer=issuer)
    return with_key_text(trust, Path.cwd()) if trust.is_set else None


@dataclass(frozen=True)
class Typed:
    """The options of `select` and `install`."""

    engine: str
    gpu: str | None = None
    cpu: str | None = None
    source: str | None = None
    project: Path | None = None
    hosts: Sequence[Host | Path] = ()
    models: Sequence[Path] = ()
    toolchain: str = HOST_TOOLCHAIN
    allow_software: bool = False
    locked: Path | None = None
    trust: Trust | None = None
    login: Credentials | None = None

    def wish(self) -> Wish:
        project = Project.load(self.project)
        engine, version = engine_and_version(self.engine, project)
        pin = _pin(self.locked, engine, version) if self.locked else None
        reference = canonical(self.source or (pin.registry if pin else default_reference(project)))
        if pin and reference == SOURCE:
            raise InputError(
                "--locked pins published parts, which a build from source does not use.", "Leave --from out."
            )
        if self.cpu is not None and not re.fullmatch(NAME_PATTERN, self.cpu):
            raise InputError(f"'{self.cpu}' is not a CPU level.", "Name one level, such as haswell.")
        project.toolchain(self.toolchain)
        choice = GpuChoice.parse(self.gpu or load_settings().gpu, project.variants)
        return Wish(
            engine,
            Origin(
                reference=recordable(reference),
                project=recordable(str(project.directory)) if project.directory else None,
                toolchain=self.toolchain,
                trust=self.trust,
            ),
            Request(gpu=choice, cpu=self.cpu, allow_software=self.allow_software),
            version=pin.release if pin else version,
            digest=pin.digest if pin else None,
            is_locked=pin is not None,
            hosts=read_hosts(self.hosts),
            models=self.models,
            login=self.login,
        )


def _pin(path: Path, engine: str, version: str | None) -> Pin:
    pin = read_toml(path, LockFile).engines.get(engine)
    if pin is None:
        raise InputError(
            f"{path} does not pin {engine}.", f"Add it with: variantkit install {engine} --write-lock {path}"
        )
    if version not in (None, pin.release, pin.release.rpartition("-")[0]):
        raise InputError(f"{path} pins {engine}@{pin.release}, not {version}.", "Leave the version out.")
    return pin


def check_lockable(path: Path, wish: Wish) -> None:
    if wish.origin.reference == SOURCE:
        raise InputError("A build from source has no published digests to lock.", "Add --from REF.")
    if path.exists():
        read_toml(path, LockFile)


def write_lock(path: Path, record: Record) -> None:
    """Adds to the file, so that one lock can pin several engines and keep its comments."""
    pin = Pin(registry=record.origin.reference, release=record.engine.release, digest=record.digest or "")
    try:
        document = tomlkit.parse(read_text(path) if path.exists() else "format = 1\n")
        document.setdefault("engines", tomlkit.table(is_super_table=True))[record.engine.name] = pin.model_dump()
        rewrite_users_file(path, tomlkit.dumps(document))
    except OSError as error:
        message = f"{record.engine.tag} is installed, but {path} could not be written: {error.strerror}."
        raise VariantkitError(message, "Run the command again when it can be.") from None
