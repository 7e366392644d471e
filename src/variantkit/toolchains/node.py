"""Node.js and its npm, from conda-forge."""

from dataclasses import dataclass
from pathlib import Path

from variantkit.model.install.cost import MEGABYTE, Cost
from variantkit.model.policy.toolchain import Packages
from variantkit.reporter import Reporter
from variantkit.toolchains.provision import has_base, provision

_DOWNLOAD_BYTES = 40 * MEGABYTE


@dataclass(frozen=True)
class CondaNode:
    version: str | None = None
    """By default, the newest that runs on this machine."""

    @property
    def _packages(self) -> Packages:
        return Packages(conda=(f"nodejs={self.version}" if self.version else "nodejs",))

    def cost(self) -> Cost:
        return Cost() if has_base(self._packages) else Cost({"Node.js": _DOWNLOAD_BYTES})

    def programs(self, reporter: Reporter) -> Path:
        """Installs it if that is needed, and returns the directory of `node` and `npm`."""
        return provision(self._packages, (), f"Node.js {self.version or ''}".strip(), reporter) / "bin"
