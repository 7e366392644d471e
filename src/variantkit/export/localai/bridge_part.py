"""Makes the LocalAI bridge's part, which all engines share. With no compiler, any machine makes any platform's."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from variantkit.audit.linker import Linker
from variantkit.audit.tree import files_under, read_files
from variantkit.config import BUILT_IN
from variantkit.config.reader import read_toml
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.export.localai.bridge_files import BridgeTree, own_sources
from variantkit.model.base import key_of
from variantkit.model.policy.bridge import BridgeDefinition
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part, Requirements
from variantkit.model.target import target_system
from variantkit.net.downloads import is_cached
from variantkit.parts.checks import PartChecks
from variantkit.parts.packer import Packer, UnpackedPart
from variantkit.repo.artifacts import Artifact
from variantkit.system.files import file_digest, scratch_directory
from variantkit.system.machine import own_platform
from variantkit.system.processes import run
from variantkit.toolchains.wheels import unpack_wheel

NAME = "localai-bridge"
_REVISION = 1
"""Raise it when the same inputs are laid out differently."""


def bridge_definition() -> BridgeDefinition:
    return read_toml(BUILT_IN / "build/bridge.toml", BridgeDefinition)


@dataclass(frozen=True)
class BridgeBuilder:
    definition: BridgeDefinition
    platform: str
    variants: Variants
    packer: Packer
    is_offline: bool = False

    @cached_property
    def _inputs(self) -> dict[str, object]:
        shared = self.definition.model_dump(mode="json", exclude={"platforms", "megabytes", "container"})
        pins = self.definition.platforms[self.platform].model_dump(mode="json")
        return shared | pins | {"sources": {path: file_digest(file) for path, file in own_sources().items()}}

    def part(self, *, is_compiled: bool = True) -> Part:
        """A runtime part, as vendors' libraries are: it belongs to no engine's family."""
        key = key_of(NAME, _REVISION, self.platform, self._inputs, is_compiled)
        allowed = Requirements(cpu_flags=self.definition.platforms[self.platform].cpu_flags)
        return Part(
            name=NAME, kind="runtime", platform=self.platform, key=key, toolchain="conda-forge", requires=allowed
        )

    def build(self) -> Artifact:
        if existing := self.packer.existing(self.part()):
            return existing
        self._announce_downloads()
        reporter = self.packer.reporter
        with scratch_directory(cache_directory() / "tmp") as scratch:
            compiler = self._own_python(scratch)
            part = self.part(is_compiled=compiler is not None)
            if existing := self.packer.existing(part):
                return existing
            with reporter.task(f"Assembling {NAME}"):
                root = self._lay_out(BridgeTree(self.definition, scratch / "part", compiler), scratch)
            files = {path: file for file, path in files_under(root)}
            tree = read_files(((file, path) for path, file in files.items()), reporter)
            # A universal wheel also has the other architecture's code, which is never loaded here.
            own = tree.only(self.platform) if target_system(self.platform).binary_format == "Mach-O" else tree
            linker = Linker(own, [], self.variants.audit)
            checks = PartChecks(part, own.binaries, own, linker, self.variants, self.definition.floor, is_own_code=True)
            return self.packer.pack([UnpackedPart(checks, files, {"inputs": self._inputs})])[0]

    def _announce_downloads(self) -> None:
        pins, own_pins = (self.definition.platforms[platform] for platform in (self.platform, own_platform()))
        if all(map(is_cached, (pins.packages | pins.wheels | own_pins.packages).values())):
            return
        if self.is_offline:
            message = "--offline fetches nothing, and the LocalAI bridge's Python and gRPC are not in the cache."
            raise BuildError(message, "Leave --offline out once.")
        self.packer.reporter.note(f"To download: about {self.definition.megabytes} MB for the LocalAI bridge.")

    def _unpacked_packages(self, platform: str, scratch: Path) -> dict[str, Path]:
        from variantkit.toolchains.conda import unpack_package  # noqa: PLC0415 - rattler is slow to import

        trees = {}
        for name, sha256 in self.definition.platforms[platform].packages.items():
            trees[name] = scratch / sha256
            if not trees[name].exists():
                unpack_package(name, platform, sha256, trees[name], self.packer.reporter)
        return trees

    def _own_python(self, scratch: Path) -> Path | None:
        prefixes = self._unpacked_packages(own_platform(), scratch).values()
        python = next(filter(Path.exists, (prefix / self.definition.interpreter for prefix in prefixes)))
        outcome = run([python, "-I", "-B", "-c", "import compileall"], env={})
        if not outcome.ok:
            self.packer.reporter.warn(
                f"The bridge will start more slowly, as its modules cannot be compiled here: its Python {outcome}."
            )
        return python if outcome.ok else None

    def _lay_out(self, tree: BridgeTree, scratch: Path) -> Path:
        for name, unpacked in self._unpacked_packages(self.platform, scratch).items():
            tree.add_package(name, unpacked, scratch)
        for name, sha256 in self.definition.platforms[self.platform].wheels.items():
            unpack_wheel(name, sha256, scratch / sha256, self.packer.reporter)
            tree.add_wheel(name, scratch / sha256)
        tree.finish(own_sources())
        return tree.root
