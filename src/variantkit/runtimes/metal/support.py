"""Its entry in the table of runtimes."""

from variantkit.binaries.sections import DeviceCode, Sections
from variantkit.runtimes.metal.rules import LIBRARY, MetalRules
from variantkit.runtimes.support import RuntimeSupport, Toolkit


def _read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    if any(region.size for region in sections.named("__ggml_metal*")):
        code.add({LIBRARY})
    return code


SUPPORT = RuntimeSupport(MetalRules, _read_code, find_toolkit=lambda _prefix, _policy: Toolkit())
