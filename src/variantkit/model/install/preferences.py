"""What the user asked for with --gpu and --cpu."""

import re

from variantkit.errors import InputError
from variantkit.model.base import Name, Stored, suggest
from variantkit.model.policy.variants import Variants
from variantkit.model.release.part import Part, gpu_part_name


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
        for name, policy in variants.runtimes.items():
            if target := policy.spelled_target(word):
                return cls(runtime=name, targets=(target,))
        found = re.fullmatch(r"([a-z]+)([1-9][0-9]?)?((?:-[a-z0-9_.]{1,20})*)", word)
        runtime = variants.runtime_named(found[1]) if found else None
        if found is None or runtime is None:
            hint = suggest(word, ["auto", "none", *variants.runtimes])
            raise InputError(
                f"'{text}' is not a GPU runtime or part.", f"{hint} `variantkit select ENGINE` names parts."
            )
        targets = tuple(_target(target, runtime, variants) for target in found[3].split("-")[1:])
        return cls(runtime=runtime, toolkit=int(found[2]) if found[2] else None, targets=targets)

    @property
    def is_named(self) -> bool:
        return self.runtime not in ("auto", "none")

    def includes(self, part: Part) -> bool:
        """Whether a GPU part is among those asked for."""
        if part.runtime != self.runtime:
            return False
        if part.launch is None:
            return self._matches_name(part.name)
        has_targets = not self.targets or set(self.targets) == set(part.targets)
        return has_targets and self.toolkit in (None, part.generation)

    def _matches_name(self, part_name: str) -> bool:
        """For a part that states its generation and targets only in its name."""
        head, *targets = part_name.split("-")
        right_toolkit = self.toolkit is None or head == gpu_part_name(self.runtime, self.toolkit, ())
        return right_toolkit and (not self.targets or set(targets) == set(self.targets))

    def __str__(self) -> str:
        return gpu_part_name(self.runtime, self.toolkit, self.targets)


def _target(word: str, runtime: str, variants: Variants) -> str:
    policy = variants.runtimes[runtime]
    listed = policy.listed_targets
    target = word if word in listed else policy.spelled_target(word)
    if target is None:
        raise InputError(f"'{word}' is not a target of {runtime}.", suggest(word, listed) or f"Use --gpu {runtime}.")
    return target


class Preferences(Stored):
    gpu: GpuChoice = GpuChoice()
    cpu: Name | None = None
    all_levels: bool = False
    allow_software: bool = False
    fastest_cpu: Name | None = None
    fastest_gpu: Name | None = None
    """What `tune` found: a runtime or `none`. Unlike `cpu` and `gpu`, these give way if they do not work."""
