"""All that is particular to one GPU runtime, a folder each. The rest of variantkit comes through this table."""

from variantkit.errors import BuildError
from variantkit.model.variants import Variants
from variantkit.runtimes import cuda, metal, rocm, sycl, vulkan
from variantkit.runtimes.rules import RuntimeRules
from variantkit.runtimes.support import RuntimeSupport

RUNTIMES: dict[str, RuntimeSupport] = {
    "cuda": cuda.SUPPORT,
    "metal": metal.SUPPORT,
    "rocm": rocm.SUPPORT,
    "sycl": sycl.SUPPORT,
    "vulkan": vulkan.SUPPORT,
}


def support_for(runtime: str | None) -> RuntimeSupport:
    if runtime not in RUNTIMES:
        raise BuildError(
            f"This variantkit cannot build or check parts for the runtime '{runtime}'.",
            f"It knows {', '.join(RUNTIMES)}. Upgrade it, or add the runtime as docs/development.md describes.",
        )
    return RUNTIMES[runtime]


def rules_for(runtime: str | None, variants: Variants) -> RuntimeRules:
    return support_for(runtime).rules(runtime or "", variants)


def all_rules(variants: Variants) -> list[RuntimeRules]:
    """In the order of variants.toml, less any runtime that only a project's data names."""
    return [rules_for(name, variants) for name in variants.runtimes if name in RUNTIMES]
