"""What `variantkit.api` returns: frozen values that hold only text, numbers and paths."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class InstallInfo:
    engine: str
    release: str
    """`VERSION-REVISION`."""
    is_live: bool
    """False for one that is kept for a rollback."""
    is_proven: bool
    source: str
    digest: str | None
    cpu: str
    gpu: str
    """A runtime, or `none`."""
    devices: tuple[str, ...]
    size: int
    launcher: Path
    """Starts whichever install of the engine is live, as each of `programs` does."""
    programs: tuple[Path, ...]
    yanked: str | None = None
    """The reason. Only `list_installed` asks for it."""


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
        programs=tuple(launcher.parent / "bin" / name for name in facts["programs"]),
        yanked=facts.get("yanked"),
    )


@dataclass(frozen=True)
class Upgraded:
    install: InstallInfo
    changed: bool
    passed_over: tuple[str, ...]
    """Each candidate that ranked higher and failed, with the reason."""


@dataclass(frozen=True)
class AvailableUpgrade:
    installed: str
    offered: str
    yanked: str | None
    """Why the installed release was withdrawn."""
    new_parts: tuple[str, ...]
    download_bytes: int
    compile_minutes: int


@dataclass(frozen=True)
class Verified:
    install: InstallInfo
    repaired: tuple[str, ...]
    devices: tuple[str, ...]
    """Those that passed."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Removed:
    freed_bytes: int
    still_running: tuple[str, ...]
    """Installs that stay on disk, until a `variantkit gc` after they have ended."""
    left: tuple[Path, ...]
    """Files that variantkit did not make."""
