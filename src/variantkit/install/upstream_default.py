"""When upstream's binaries take the place of a build from source."""

from variantkit.config.project import Project
from variantkit.errors import MissingToolchainError
from variantkit.model.policy.toolchain import AUTO_TOOLCHAIN
from variantkit.system.machine import own_platform


def has_upstream(project: Project, engine: str) -> bool:
    """Whether the engine's makers release binaries for this machine."""
    releases = project.recipe(engine).releases if engine in project.engines() else None
    return releases is not None and releases.serves(own_platform())


def can_compile(project: Project) -> bool:
    """True also if a compiler can be fetched, or if the user has named one: its fault is then worth hearing of."""
    from variantkit.toolchains.toolchain import toolchains_named  # noqa: PLC0415 - a download needs no builder

    try:
        host, *fetched = toolchains_named(project, AUTO_TOOLCHAIN, own_platform())
        if not fetched and not host.is_named_by_environment:
            host.check(None)
    except MissingToolchainError:
        return False
    return True
