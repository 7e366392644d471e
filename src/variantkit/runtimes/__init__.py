"""All that is particular to one GPU runtime, a folder each. The rest of variantkit comes through this table.

A folder's modules are imported when they are asked for, so that `detect` loads no rules and no toolkit.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from variantkit.errors import BuildError
from variantkit.runtimes.detection import Detector

if TYPE_CHECKING:
    from variantkit.model.policy.variants import Variants
    from variantkit.runtimes.rules import RuntimeRules
    from variantkit.runtimes.support import RuntimeSupport

RUNTIMES = ("cuda", "metal", "rocm", "sycl", "vulkan")


def detector_for(runtime: str) -> Detector:
    detector: Detector = import_module(f"{__name__}.{runtime}.devices").detect
    return detector


def support_for(runtime: str | None) -> "RuntimeSupport":
    if runtime not in RUNTIMES:
        raise BuildError(
            f"This variantkit cannot build or check parts for the runtime '{runtime}'.",
            f"It knows {', '.join(RUNTIMES)}. Upgrade it, or add the runtime as docs/development.md describes.",
        )
    support: RuntimeSupport = import_module(f"{__name__}.{runtime}.support").SUPPORT
    return support


def rules_for(runtime: str | None, variants: "Variants") -> "RuntimeRules":
    return support_for(runtime).rules(runtime or "", variants)


def all_rules(variants: "Variants") -> "list[RuntimeRules]":
    """In the order of variants.toml, less any runtime that only a project's data names."""
    return [rules_for(name, variants) for name in variants.runtimes if name in RUNTIMES]
