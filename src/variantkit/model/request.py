"""What the user asked for with --gpu and --cpu."""

import re

from variantkit.errors import InputError
from variantkit.model.base import Name, Stored, suggest
from variantkit.model.spelling import capability
from variantkit.model.variants import Variants


class GpuChoice(Stored):
    """`auto`, `none`, a runtime, or one of its parts."""

    runtime: Name = "auto"
    toolkit: int | None = None
    targets: tuple[Name, ...] = ()

    @classmethod
    def parse(cls, text: str, variants: Variants) -> "GpuChoice":
        word = text.strip().lower()
        if word in ("auto", "none", "cpu"):
            return cls(runtime="auto" if word == "auto" else "none")
        if re.fullmatch(r"gfx[0-9a-f]{3,4}", word):
            word = f"rocm-{word}"
        elif capability(word) != word or re.fullmatch(r"[0-9]{1,2}\.[0-9]", word):
            word = f"cuda-{word}"
        found = re.fullmatch(r"([a-z]+)([0-9]{1,2})?((?:-[a-z0-9_.]{1,20})*)", word)
        runtime = variants.runtime_named(found[1]) if found else None
        if found is None or runtime is None:
            hint = suggest(word, ["auto", "none", *variants.runtimes])
            raise InputError(f"'{text}' is not a GPU runtime or part.", f"{hint} A part looks like cuda12-sm61.")
        if found[2] and runtime != "cuda":
            raise InputError(f"Parts for {runtime} are not chosen by version.", f"Use --gpu {runtime}{found[3]}.")
        targets = tuple(_target(target, runtime, variants) for target in found[3].split("-")[1:])
        return cls(runtime=runtime, toolkit=int(found[2]) if found[2] else None, targets=targets)

    @property
    def is_named(self) -> bool:
        return self.runtime not in ("auto", "none")

    def admits(self, part_name: str) -> bool:
        """Whether a part of this runtime is among those asked for."""
        head, *targets = part_name.split("-")
        right_toolkit = self.toolkit is None or head == f"{self.runtime}{self.toolkit}"
        return right_toolkit and (not self.targets or set(targets) == set(self.targets))

    def __str__(self) -> str:
        return "-".join((f"{self.runtime}{self.toolkit or ''}", *self.targets))


def _target(word: str, runtime: str, variants: Variants) -> str:
    listed = sorted({target for targets in variants.runtimes[runtime].targets.values() for target in targets})
    if runtime == "cuda" and re.fullmatch(r"[0-9]{1,2}\.[0-9]", card := capability(word)):
        return "sm" + card.replace(".", "")
    if word in listed or (runtime == "rocm" and re.fullmatch(r"gfx[0-9]{1,2}[0-9a-f]{2}", word)):
        return word
    raise InputError(f"'{word}' is not a target of {runtime}.", suggest(word, listed) or f"Use --gpu {runtime}.")


class Request(Stored):
    gpu: GpuChoice = GpuChoice()
    cpu: Name | None = None
    allow_software: bool = False
    fastest_cpu: Name | None = None
    fastest_gpu: Name | None = None
    """What `tune` found: a runtime or `none`. Unlike `cpu` and `gpu`, these give way if they do not work."""
