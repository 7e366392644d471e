"""One module of SPIR-V serves every device, since the driver compiles it. Pure."""

from collections.abc import Sequence

from variantkit.model.host import Device, HostRuntime
from variantkit.runtimes.rules import RuntimeRules
from variantkit.runtimes.sycl.devices import AFFINITY_VARIABLE, BACKEND


class SyclRules(RuntimeRules):
    def kept_variables(self, found: HostRuntime[Device]) -> dict[str, str]:
        """Devices are numbered after this mask has hidden some."""
        return {name: value for name, value in found.env.items() if name == AFFINITY_VARIABLE}

    def visible_list(self, names: Sequence[str]) -> str:
        return f"{BACKEND}:{','.join(names)}"
