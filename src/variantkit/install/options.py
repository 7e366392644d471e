"""Turns the options that a user typed into a request, with their settings and their earlier requirements applied."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from variantkit.config.project import Project
from variantkit.config.reader import read_json
from variantkit.config.settings import load_settings, read_public_key
from variantkit.errors import InputError, recordable
from variantkit.home.home import Home
from variantkit.install.requirements import check_lockable, kept_reference, pin_of, read_pin, with_earlier_trust
from variantkit.install.upstream_default import can_compile, has_upstream
from variantkit.model.base import NAME_PATTERN
from variantkit.model.host import Host
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.install.record import InstallRecord, Origin
from variantkit.model.install.settings import Pin, Settings, Trust
from variantkit.model.policy.toolchain import AUTO_TOOLCHAIN
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import RecipeChanges
from variantkit.model.release.versions import is_channel, version_of_tag
from variantkit.oci.credentials import Credentials
from variantkit.repo.access import SOURCE, UPSTREAM, canonical_origin, default_reference
from variantkit.repo.lookup import engine_and_wanted

ALL_LEVELS = "all"


@dataclass(frozen=True)
class InstallRequest:
    """What to install, from where, and for which machines."""

    engine: str
    origin: Origin
    preferences: Preferences
    version: str | None = None
    """If set, it is used in place of the origin's channel."""
    digest: str | None = None
    """The digest that the release must have, because of a lock file or because an install is being repaired."""
    pinned_files: Mapping[str, str] | None = None
    """From a lock file: the digests of upstream's assets."""
    is_locked: bool = False
    """Whether `digest` comes from a lock file."""
    is_remembered: bool = False
    """The repository comes from an earlier install, not from the command. A password may then be meant for another."""
    hosts: Sequence[Host] = ()
    """Other machines to install for; none means this one."""
    models: Sequence[str | Path] = ()
    """To test each candidate with, as --model takes them."""
    login: Credentials | None = None
    beside: str | None = None
    """A REF that the command writes to. The login is then for its host alone."""
    write_lock: Path | None = None
    is_offline: bool = False
    whole_gpus: Sequence[GpuChoice] = ()
    """GPU parts to export although no host has a device for them. A runtime stands for all its targets."""
    is_export: bool = False
    is_gpu_required: bool | None = None
    """Whether a launch fails without a GPU. By default it does if the preferences name one."""

    @property
    def requires_gpu(self) -> bool:
        return self.preferences.gpu.is_named if self.is_gpu_required is None else self.is_gpu_required

    @property
    def lock_note(self) -> str:
        return f"{self.engine} is locked to {self.version} by {self.origin.lock}."

    @classmethod
    def like(cls, record: InstallRecord) -> "InstallRequest":
        """The request that made an install.

        One that was made with --host is for this machine alone once it has passed `verify`, unless it has a table.
        """
        is_own = record.proven and not record.launch.table
        hosts = () if is_own else record.hosts
        return cls(record.engine.name, record.origin, record.request, is_remembered=True, hosts=hosts)

    @classmethod
    def same_as(cls, record: InstallRecord) -> "InstallRequest":
        """A request for exactly the files that were installed, even if their tag has moved."""
        return replace(cls.like(record), version=record.engine.release, digest=record.digest)


def given_trust(key: Path | None, identity: str | None, issuer: str | None) -> Trust | None:
    if (identity is None) != (issuer is None) or (key and identity is not None):
        raise InputError(
            "Give either --key, or both --identity and --issuer.", "docs/repositories.md explains signing."
        )
    if key:
        return Trust(public_key=read_public_key(str(key), Path.cwd()))
    if identity is None or issuer is None:
        return None
    if not identity.strip() or not issuer.strip():
        raise InputError("--identity and --issuer cannot be empty.", "Check the variable that should hold it.")
    return Trust(identity=identity, issuer=issuer)


@dataclass(frozen=True)
class InstallOptions:
    """The options of `select`, `install` and `export`, as they were typed."""

    engine: str
    """`ENGINE[@VERSION]` or `ENGINE@CHANNEL`. From source, also `ENGINE@TAG` or `ENGINE@COMMIT`."""
    gpu: str | None = None
    cpu: str | None = None
    reference: str | None = None
    """What --from takes: where the parts come from."""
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
    """What --source takes: other source code to compile."""
    defines: Sequence[str] = ()
    """Each `NAME=VALUE`."""
    with_page: bool = True
    reset: bool = False
    """Keep nothing that was required of the earlier install."""

    @property
    def _changes_recipe(self) -> bool:
        return self.engine_source is not None or bool(self.defines)

    def _named_reference(self, pin: Pin | None) -> str | None:
        if self._changes_recipe and self.reference not in (None, SOURCE):
            raise InputError(
                f"--source and -D change what is compiled here, but --from {self.reference} has parts already built.",
                "Use --from source to compile, or leave --source and -D out to use those parts.",
            )
        if self._changes_recipe:
            return SOURCE
        if self.reference is not None:
            return canonical_origin(self.reference)
        return canonical_origin(pin.registry) if pin else None

    def _default_reference(self, settings: Settings, project: Project, engine: str) -> str:
        configured = default_reference(settings, project.variants)
        is_about_a_build = self.hosts or self.is_offline or self.toolchain != AUTO_TOOLCHAIN
        if configured != SOURCE or is_about_a_build or self.reference or self._changes_recipe:
            return configured
        return UPSTREAM if has_upstream(project, engine) and not can_compile(project) else SOURCE

    def _changes(self, project: Project) -> RecipeChanges | None:
        if not self._changes_recipe and "@" not in self.engine:
            return None
        from variantkit.sources.overrides import recipe_changes  # noqa: PLC0415 - a download needs no builder

        changes = recipe_changes(project, self.engine, self.engine_source, self.defines, is_offline=self.is_offline)
        return changes if changes.source or changes.options else None

    def _lock(self, engine: str, earlier: InstallRecord | None) -> tuple[str | None, Pin | None]:
        if self.locked:
            return recordable(str(self.locked.absolute())), read_pin(self.locked, engine)
        if earlier is None or self.write_lock:  # --write-lock replaces the pin
            return None, None
        return earlier.origin.lock, pin_of(earlier)

    def _check_lock(self, engine: str, wanted: str | None, origin: Origin, pin: Pin) -> None:
        way_out = "" if self.locked else " --reset drops the lock, and with it the registry and the key."
        if origin.reference == SOURCE:
            message = f"{origin.lock} pins {engine} to published parts, which a build from source does not use."
            raise InputError(message, f"Leave out --from, --source and -D.{way_out}")
        if (origin.reference == UPSTREAM) != (pin.registry == UPSTREAM):
            message = f"{origin.lock} pins {engine} to a release from {pin.registry}, not from {origin.reference}."
            raise InputError(message, f"Leave --from out.{way_out}")
        if wanted not in (None, pin.release, pin.release.rpartition("-")[0]):
            message = f"{origin.lock} pins {engine}@{pin.release}, not {wanted}."
            raise InputError(message, f"Leave @{wanted} out.{way_out}")

    def _check_origin(self, origin: Origin) -> None:
        if self.trust and origin.reference == SOURCE:
            raise InputError("A build from source has no signature to check.", "Add --from REF.")
        if self.write_lock:
            check_lockable(self.write_lock, origin.reference)

    def _preferences(self, settings: Settings, variants: Variants) -> Preferences:
        if self.cpu is not None and not re.fullmatch(NAME_PATTERN, self.cpu):
            raise InputError(f"'{self.cpu}' is not a CPU level.", f"Name one level, such as haswell, or {ALL_LEVELS}.")
        gpu = GpuChoice.parse(settings.gpu if self.gpu is None else self.gpu, variants)
        level, all_levels = (None, True) if (self.cpu or "").lower() == ALL_LEVELS else (self.cpu, False)
        return Preferences(gpu=gpu, cpu=level, all_levels=all_levels, allow_software=self.allow_software)

    def request(self, home: Home | None = None) -> InstallRequest:
        """With a `home`, the registry, key, lock and test models of the engine's install there still apply."""
        project, settings = Project.load(self.project), load_settings()
        engine, _ = project.engine_and_version(self.engine.partition("@")[0])
        if self.toolchain != AUTO_TOOLCHAIN:
            project.toolchain(self.toolchain)
        earlier = home.latest(engine) if home and not self.reset else None
        lock, pin = self._lock(engine, earlier)
        named = self._named_reference(pin if self.locked else None)
        default = self._default_reference(settings, project, engine)
        kept = None if named else kept_reference(earlier, default)
        reference = recordable(named or kept or canonical_origin(default))
        changes = self._changes(project) if reference == SOURCE else None
        wanted = None if reference == SOURCE else engine_and_wanted(self.engine, project)[1]
        channel, version = (wanted, None) if wanted and is_channel(wanted) else (None, wanted)
        if reference == UPSTREAM:  # it has no channels, and a tag such as b9222 looks like one
            channel, version = None, wanted and version_of_tag(wanted)
        origin = Origin(
            reference=reference,
            is_default=earlier.origin.is_default if earlier and kept else not named,
            project=recordable(str(project.directory)) if project.directory else None,
            toolchain=self.toolchain,
            channel=channel,
            changes=changes,
            without_page=not self.with_page,
            trust=self.trust,
            lock=lock,
            models=earlier.origin.models if earlier else (),
        )
        if pin:
            self._check_lock(engine, wanted, origin, pin)
        self._check_origin(origin)
        return InstallRequest(
            engine,
            with_earlier_trust(origin, earlier) if earlier else origin,
            self._preferences(settings, project.variants),
            version=pin.release if pin else changes.revision if changes else version,
            digest=pin.digest if pin else None,
            pinned_files=pin.files if pin else None,
            is_locked=pin is not None,
            is_remembered=kept not in (None, default),
            hosts=[host if isinstance(host, Host) else read_json(host, Host) for host in self.hosts],
            models=self.models,
            login=self.login,
            write_lock=self.write_lock,
            is_offline=self.is_offline,
        )
