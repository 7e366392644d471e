"""The GPU toolkits that variants.toml lists, and the choice among them. Pure."""

from collections.abc import Container, Sequence
from dataclasses import replace

from variantkit.errors import InputError
from variantkit.model.install.preferences import GpuChoice
from variantkit.model.policy.runtimes import Runtime
from variantkit.model.policy.toolchain import ToolkitOffer
from variantkit.model.policy.variants import Variants
from variantkit.runtimes import all_rules


def _of_runtime(runtime: str, policy: Runtime, platform: str, among: Container[str] | None) -> list[ToolkitOffer]:
    further = [
        ToolkitOffer(runtime, name, toolkit.version or policy.version, toolkit.targets[platform])
        for name, toolkit in policy.toolkits.items()
        if toolkit.targets.get(platform) and (among is None or name in among)
    ]
    if platform not in policy.targets:
        return further
    usual = ToolkitOffer(runtime, runtime, policy.version, policy.targets[platform])
    # Two toolkits of one generation would give a target's part one name, so the further one has it alone.
    taken = {target for offer in further if offer.generation == usual.generation for target in offer.listed}
    own = tuple(target for target in usual.listed if target not in taken)
    return [replace(usual, listed=own), *further] if own or not usual.listed else further


def published_toolkits(variants: Variants, platform: str, among: Container[str] | None = None) -> list[ToolkitOffer]:
    """Each runtime's usual one comes first. A further one that is not `among` these leaves its targets to that."""
    return [offer for rules in all_rules(variants) for offer in _of_runtime(rules.name, rules.policy, platform, among)]


def toolkits_for(choice: GpuChoice, offered: Sequence[ToolkitOffer], title: str) -> list[ToolkitOffer]:
    """Of one runtime's toolkits, all that were asked for or, for one part, the one that builds it."""
    subject = f"The {title} toolkit here ({' and '.join(dict.fromkeys(str(each.version) for each in offered))})"
    toolkits = [each for each in offered if choice.toolkit in (None, each.generation)]
    if not toolkits:
        raise InputError(f"{subject} does not build {choice}.", "Leave the version out, or use --toolchain portable.")
    if not choice.targets:
        return toolkits
    wanted = set(choice.targets)
    toolkit = next((each for each in toolkits if wanted.issubset(each.listed)), toolkits[0])
    elsewhere = {target for each in toolkits for target in each.listed}.difference(toolkit.listed)
    if apart := sorted(wanted & elsewhere):
        raise InputError(f"No one toolkit builds all of {choice}.", f"Build {', '.join(apart)} as a part of its own.")
    if unable := [target for target in choice.targets if not toolkit.can_build(target)]:
        raise InputError(f"{subject} cannot target {unable[0]}.", f"It has: {', '.join(sorted(toolkit.able or ()))}.")
    return [toolkit]
