"""Which files of a tree stand in for each other, so that a host needs to run only one of them. Pure."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from variantkit.audit import needs
from variantkit.audit.tree import Tree
from variantkit.binaries.binary import Binary
from variantkit.binaries.library_names import unhashed
from variantkit.model.policy.variants import AuditPolicy, Variants, folded, matches_any

Option = Sequence[Binary]
"""A file and all that it links."""


def _plain(name: str) -> str:
    return unhashed(name.rpartition("/")[2])


def unlinked(tree: Tree) -> list[Binary]:
    """Programs, and libraries that are opened by name. A wheel's spare copies of a linked library are neither."""
    asked = {_plain(name) for binary in tree.binaries for name in binary.needed}
    return [
        binary
        for binary in tree.binaries
        if asked.isdisjoint(map(_plain, (*tree.paths_of(binary), binary.soname or binary.name)))
    ]


def _family(binary: Binary, policy: AuditPolicy) -> tuple[str, ...]:
    """Its path without the part that names a CPU. `libx.so` is thus in the same family as `libx-avx.so`."""
    *folders, name = folded(binary.path).split("/")
    pattern = next((each for each in policy.alternatives if fnmatchcase(name, each)), None)
    if pattern and pattern.startswith("*"):
        name = name.removesuffix(pattern.removeprefix("*")) + posixpath.splitext(pattern)[1]
    elif pattern:
        name = pattern
    place = ("*" if matches_any(folder, policy.alternative_folders) else folder for folder in folders)
    return (*place, name)


def _demands(option: Option, variants: Variants) -> tuple[int, int, bool]:
    """Sorts by CPU level first and then by the number of features, because AVX alone needs more than all of SSE."""
    platform = option[0].platform
    flags = {flag for binary in option for flag in needs.counted_uses(binary, variants)}
    levels = variants.levels(platform) if platform in variants.platforms else {}
    first_ranks = (next((level.rank for level in levels.values() if flag in level.flags), 0) for flag in flags)
    return max(first_ranks, default=0), len(flags), any(needs.unnamed_use(binary, variants) for binary in option)


@dataclass(frozen=True)
class Alternatives:
    tree: Tree
    families: Sequence[Sequence[Option]]
    """The options of each family, the least demanding first."""

    @classmethod
    def of(cls, tree: Tree, variants: Variants) -> "Alternatives":
        families: dict[tuple[str, ...], list[Option]] = {}
        for binary in unlinked(tree):
            families.setdefault(_family(binary, variants.audit), []).append(tree.closure(binary))
        choices = (options for options in families.values() if len(options) > 1)
        return cls(tree, [sorted(options, key=lambda option: _demands(option, variants)) for options in choices])

    def essential(self, runs: Callable[[Option], bool] | None, unused: Collection[Binary]) -> list[Binary]:
        """The files with no alternative, and each family's least demanding option that runs, or else its first."""
        optional = {binary for options in self.families for option in options for binary in option}
        optional.update(*map(self.tree.closure, unused))
        kept = {each for binary in self.tree.binaries if binary not in optional for each in self.tree.closure(binary)}
        for options in self.families:
            if options[0][0] not in unused:
                kept.update(next((option for option in options if runs and runs(option)), options[0]))
        return [binary for binary in self.tree.binaries if binary in kept]
