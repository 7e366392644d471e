"""What a user typed for `select` or `install`, and the request that it means with their settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.config.settings import load_settings
from variantkit.errors import InputError, recordable
from variantkit.install.lock_file import check_lockable, read_pin
from variantkit.model.base import NAME_PATTERN
from variantkit.model.channels import is_channel
from variantkit.model.host import Host
from variantkit.model.recipe import RecipeChanges
from variantkit.model.record import Origin, Record
from variantkit.model.request import GpuChoice, Request
from variantkit.model.settings import Pin, Trust
from variantkit.model.toolchain import AUTO_TOOLCHAIN
from variantkit.oci.credentials import Credentials
from variantkit.oci.reference import SOURCE, canonical, default_reference, with_key_text
from variantkit.oci.resolve import engine_and_wanted

ALL_LEVELS = "all"


@dataclass(frozen=True)
class InstallRequest:
    engine: str
    origin: Origin
    preferences: Request
    version: str | None = None
    """If one is named, it stands in for the origin's channel."""
    digest: str | None = None
    """The index that a lock file, or an install that is being mended, demands."""
    is_locked: bool = False
    hosts: Sequence[Host] = ()
    """Other machines to install for; none means this one."""
    wanted_models: Sequence[str | Path] = ()
    """As --model takes them. They become `models` once the release says what its names mean."""
    models: Sequence[Path] = ()
    login: Credentials | None = None
    beside: str | None = None
    """A REF that the command writes to. The login is then for its host alone."""
    write_lock: Path | None = None
    is_offline: bool = False
    whole_gpus: Sequence[GpuChoice] = ()
    """Parts to offer though no host has a device for them. A runtime stands for all its targets."""

    @classmethod
    def like(cls, record: Record) -> "InstallRequest":
        """An install prepared for other machines is this machine's own once proven here, unless it has a table."""
        is_own = record.proven and not record.launch.table
        return cls(record.engine.name, record.origin, record.request, hosts=() if is_own else record.hosts)

    @classmethod
    def same_as(cls, record: Record) -> "InstallRequest":
        """For the very bytes that were installed, and not whatever their tag holds now."""
        return replace(cls.like(record), version=record.engine.release, digest=record.digest)


def project_of(record: Record) -> Project:
    """The built-in one, if the install's own has stayed where it was prepared."""
    directory = Path(record.origin.project) if record.origin.project else None
    return Project.load(directory if directory and directory.is_dir() else None)


def given_trust(key: Path | None, identity: str | None, issuer: str | None) -> Trust | None:
    if (identity is None) != (issuer is None) or (key and identity):
        raise InputError(
            "Give either --key, or both --identity and --issuer.", "docs/repositories.md explains signing."
        )
    trust = Trust(public_key=str(key) if key else None, identity=identity, issuer=issuer)
    return with_key_text(trust, Path.cwd()) if trust.is_set else None


@dataclass(frozen=True)
class InstallOptions:
    engine: str
    """`ENGINE[@VERSION]` or `ENGINE@CHANNEL`."""
    gpu: str | None = None
    cpu: str | None = None
    source: str | None = None
    project: Path | None = None
    hosts: Sequence[Host | Path] = ()
    models: Sequence[str | Path] = ()
    toolchain: str = AUTO_TOOLCHAIN
    allow_software: bool = False
    locked: Path | None = None
    write_lock: Path | None = None
    trust: Trust | None = None
    login: Credentials | None = None
    is_offline: bool = False
    engine_source: str | None = None
    """What --source takes."""
    defines: Sequence[str] = ()
    """Each `NAME=VALUE`."""
    with_page: bool = True

    def _reference(self, pin: Pin | None, default: str) -> str:
        if self.engine_source is None and not self.defines:
            return canonical(self.source or (pin.registry if pin else default))
        if canonical(self.source or SOURCE) != SOURCE:
            raise InputError("--source and -D change a build, and published parts are built.", "Leave --from out.")
        return SOURCE

    def _changes(self, project: Project, engine: str) -> RecipeChanges | None:
        if self.engine_source is None and not self.defines:
            return None
        from variantkit.builder.changes import recipe_changes  # noqa: PLC0415 - a download needs no builder

        return recipe_changes(project, engine, self.engine_source, self.defines)

    def request(self) -> InstallRequest:
        project, settings = Project.load(self.project), load_settings()
        engine, wanted = engine_and_wanted(self.engine, project)
        channel, version = (wanted, None) if wanted and is_channel(wanted) else (None, wanted)
        pin = read_pin(self.locked, engine, version) if self.locked else None
        reference = self._reference(pin, default_reference(settings, project.variants))
        if pin and reference == SOURCE:
            message = "--locked pins published parts, which a build from source does not use."
            raise InputError(message, "Leave out --from, --source and -D.")
        if channel and reference == SOURCE:
            message = f"'{channel}' is not a version, and a build from source has no channels."
            raise InputError(message, f"Add --from REF, or write a version as in {engine}@1.8.5.")
        if self.write_lock:
            check_lockable(self.write_lock, reference)
        if self.cpu is not None and not re.fullmatch(NAME_PATTERN, self.cpu):
            raise InputError(f"'{self.cpu}' is not a CPU level.", f"Name one level, such as haswell, or {ALL_LEVELS}.")
        if self.toolchain != AUTO_TOOLCHAIN:
            project.toolchain(self.toolchain)
        directory = recordable(str(project.directory)) if project.directory else None
        gpu = GpuChoice.parse(self.gpu or settings.gpu, project.variants)
        level, all_levels = (None, True) if (self.cpu or "").lower() == ALL_LEVELS else (self.cpu, None)
        origin = Origin(
            reference=recordable(reference),
            project=directory,
            toolchain=self.toolchain,
            channel=channel,
            changes=self._changes(project, engine),
            without_page=None if self.with_page else True,
            trust=self.trust,
        )
        return InstallRequest(
            engine,
            origin,
            Request(gpu=gpu, cpu=level, all_levels=all_levels, allow_software=self.allow_software),
            version=pin.release if pin else version,
            digest=pin.digest if pin else None,
            is_locked=pin is not None,
            hosts=[host if isinstance(host, Host) else read_json(host, Host) for host in self.hosts],
            wanted_models=self.models,
            login=self.login,
            write_lock=self.write_lock,
            is_offline=self.is_offline,
        )
