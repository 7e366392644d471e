"""One choice for several hosts."""

from collections.abc import Sequence

from variantkit.select.gpus import GpuSelector
from variantkit.select.selection import GpuOption, Selection


def _serves_as_well(option: object, own_best: GpuOption, env: dict[str, str]) -> bool:
    return isinstance(option, GpuOption) and (option.devices, option.env) == (own_best.devices, env)


def common_gpu(selectors: Sequence[GpuSelector], selections: Sequence[Selection]) -> GpuOption | None:
    """One part, with one environment, that serves every host that has a GPU as well as its own choice does."""
    pairs = zip(selectors, selections, strict=True)
    choices = [(selector, selection.gpus[0]) for selector, selection in pairs if selection.gpus]
    if not choices:
        return None
    first_selector, first = choices[0]
    family = (first.part.kind, first.part.runtime, first.part.platform, first.part.family)
    rivals = [
        part for part in first_selector.candidates if (part.kind, part.runtime, part.platform, part.family) == family
    ]
    verdicts = map(first_selector.gpu_verdict, rivals)
    options = sorted((each for each in verdicts if isinstance(each, GpuOption)), key=lambda option: option.order)
    for option in options:
        if all(_serves_as_well(selector.gpu_verdict(option.part), best, first.env) for selector, best in choices):
            return option
    return None
