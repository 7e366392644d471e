"""What `variantkit.api` returns: frozen values that hold only text, numbers and paths."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from variantkit.system.machine import SYSTEM


@dataclass(frozen=True)
class InstallInfo:
    """One install of an engine."""

    engine: str
    """The engine's name."""
    release: str
    """`VERSION-REVISION`."""
    is_live: bool
    """Whether it is the one in use. Others are kept for a rollback."""
    is_proven: bool
    """False for an install for other hosts, until `verify` has tested it."""
    source: str
    """Where its parts came from, as `--from` takes it: a repository, `oci:DIR`, or `source`."""
    digest: str | None
    """The digest of the release, or None if it was compiled here."""
    cpu: str
    """Its CPU level, such as `haswell`."""
    gpu: str
    """Its GPU runtime, such as `cuda`, or `none`."""
    devices: tuple[str, ...]
    """The names of the GPUs that it was tested on."""
    size: int
    """The size of its files, in bytes."""
    launcher: Path
    """The launcher that starts the default program of the engine's live install."""
    programs: tuple[Path, ...]
    """The launcher that starts each program of the engine's live install."""
    yanked: str | None = None
    """Why its release was withdrawn, if it was. Only `list_installed` finds this out."""


def install_info(facts: Mapping[str, Any]) -> InstallInfo:
    """From what `list --json` has for an install."""
    launcher = Path(facts["launcher"])
    return InstallInfo(
        engine=facts["engine"],
        release=f"{facts['version']}-{facts['revision']}",
        is_live=facts["live"],
        is_proven=facts["proven"],
        source=facts["from"],
        digest=facts["digest"],
        cpu=facts["cpu"],
        gpu=facts["gpu"],
        devices=tuple(facts["devices"]),
        size=facts["bytes"],
        launcher=launcher,
        programs=tuple(launcher.parent / "bin" / SYSTEM.target.program_file(name) for name in facts["programs"]),
        yanked=facts.get("yanked"),
    )


@dataclass(frozen=True)
class Upgraded:
    """The result of `upgrade`."""

    install: InstallInfo
    """The install that is now live."""
    changed: bool
    """False if the engine was up to date."""
    passed_over: tuple[str, ...]
    """Each candidate that was tried and given up, with the reason."""


@dataclass(frozen=True)
class AvailableUpgrade:
    """What `upgrade` would do."""

    installed: str
    """The live release, as `VERSION-REVISION`."""
    offered: str
    """The release that would be installed. It may be the same one, with other parts."""
    yanked: str | None
    """Why the installed release was withdrawn, if it was."""
    new_parts: tuple[str, ...]
    """The parts that the live install does not have."""
    download_bytes: int
    """How much would be downloaded."""
    compile_minutes: int
    """Roughly how long this machine would compile."""


@dataclass(frozen=True)
class Verified:
    """The result of `verify`."""

    install: InstallInfo
    """The install that passed."""
    repaired: tuple[str, ...]
    """The files that were restored, relative to the install."""
    devices: tuple[str, ...]
    """The names of the CPU and the GPUs that passed."""
    notes: tuple[str, ...]
    """What else the tests found, such as where a model's weights were."""


@dataclass(frozen=True)
class Removed:
    """The result of `remove`."""

    freed_bytes: int
    """The disk space that was freed."""
    still_running: tuple[str, ...]
    """Installs that were kept because they are running. `variantkit gc` deletes them once they have ended."""
    left: tuple[Path, ...]
    """Files that were kept because variantkit did not make them."""
