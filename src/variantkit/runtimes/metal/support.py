"""Its entry in the table of runtimes."""

import re
from pathlib import Path

from variantkit.binaries.sections import DeviceCode, Sections
from variantkit.model.policy.runtimes import Runtime
from variantkit.runtimes.metal.rules import LIBRARY, MetalRules
from variantkit.runtimes.support import RuntimeSupport, Toolkit
from variantkit.system.processes import run


def _read_code(sections: Sections) -> DeviceCode:
    code = DeviceCode()
    if any(region.size for region in sections.named("__ggml_metal*")):
        code.add({LIBRARY})
    return code


def _find_toolkit(_prefix: Path | None, _policy: Runtime) -> Toolkit:
    """Its version is that of the macOS SDK."""
    said = run(["xcrun", "--show-sdk-version"]).stdout.strip()
    return Toolkit(version=said if re.fullmatch(r"[0-9]+(\.[0-9]+)*", said) else None)


SUPPORT = RuntimeSupport(MetalRules, _read_code, _find_toolkit)
