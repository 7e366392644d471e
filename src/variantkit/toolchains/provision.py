"""Installs a toolchain definition's packages into the cache."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from variantkit.config.settings import cache_directory
from variantkit.model.base import key_of
from variantkit.model.install.cost import MEGABYTE, Cost
from variantkit.model.policy.toolchain import Megabytes, Packages, ToolchainDefinition, ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.reporter import Reporter
from variantkit.system.files import locked
from variantkit.toolchains.wheels import install_wheel

_READY = "variantkit-ready"


def prefix_for(packages: Packages) -> Path:
    return cache_directory() / "toolchains" / key_of((*packages.conda, *packages.wheels))[:12]


def has_base(packages: Packages) -> bool:
    return (prefix_for(packages) / _READY).exists()


def missing_targets(packages: Packages, targets: Sequence[str]) -> list[str]:
    """The targets whose own wheels are not installed yet."""
    wanted = targets if packages.target_wheels else ()
    return [target for target in wanted if not (prefix_for(packages) / f"{_READY}-{target}").exists()]


def fetch_cost(
    definition: ToolchainDefinition, platform: str, toolkits: Sequence[ToolkitOffer | None], variants: Variants
) -> Cost:
    """Toolkits share the archives of the platform's compilers, so those count once."""
    sizes: dict[str, Megabytes] = {}
    for toolkit in toolkits:
        tools = definition.runtimes[toolkit.name] if toolkit else None
        title = variants.runtimes[toolkit.runtime].title if toolkit else ""
        if tools and tools.compilers:
            sizes[f"the compiler for {title}"] = tools.compilers.megabytes
        elif (compilers := definition.packages(platform, None)) and not has_base(compilers):
            sizes["a C++ compiler"] = definition.platforms[platform].megabytes
        if toolkit and tools:
            sizes[f"{title} {toolkit.version}" if toolkit.version else f"{title}'s tools"] = tools.megabytes
    downloads = {what: size.download * MEGABYTE for what, size in sizes.items()}
    return Cost(downloads, disk=sum(size.disk for size in sizes.values()) * MEGABYTE)


def _install_base(packages: Packages, prefix: Path, reporter: Reporter) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    # The wheels first: a vendor's own index is the likelier to be out of reach.
    for requirement in packages.wheels:
        install_wheel(requirement, packages, prefix, reporter)
    if packages.conda:
        from variantkit.toolchains.conda import install_packages  # noqa: PLC0415 - rattler is slow to import

        install_packages(packages.conda, prefix, reporter)
    (prefix / _READY).touch()


def provision(packages: Packages, targets: Sequence[str], title: str, reporter: Reporter) -> Path:
    """Each step counts only once its marker is written, so one that was killed is done again."""
    prefix = prefix_for(packages)
    with locked(prefix.with_suffix(".lock"), reporter):
        if not has_base(packages):
            with reporter.task(f"Installing {title}"):
                _install_base(packages, prefix, reporter)
        for target in missing_targets(packages, targets):
            for requirement in packages.target_wheels:
                install_wheel(requirement.replace("{target}", target), packages, prefix, reporter)
            (prefix / f"{_READY}-{target}").touch()
    return prefix
