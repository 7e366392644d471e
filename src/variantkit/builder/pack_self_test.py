"""Compiles the self-test against the ggml of binaries that were built elsewhere."""

import re
import shutil
from itertools import islice
from pathlib import Path

from variantkit.builder.keeping import Kept
from variantkit.builder.library_names import BASE, REGISTRY, stem
from variantkit.builder.native import additions_for
from variantkit.builder.pack_inputs import Listing
from variantkit.host.machine import own_platform
from variantkit.model.variants import Variants
from variantkit.processes import run


def _ggml_names(kept: Kept) -> list[str]:
    """One libggml, and the libggml-base that it links."""
    for name, binary in kept.by_name.items():
        if stem(name) == REGISTRY:
            linked = [asked.rpartition("/")[2] for asked in binary.needed]
            bases = (each for each in (*linked, *kept.by_name) if stem(each) == BASE and each in kept.by_name)
            return [name, *islice(bases, 1)]
    return []


def compile_self_test(kept: Kept, listing: Listing, variants: Variants, output: Path) -> str | None:
    """With the loader inside it. Returns why not, if it cannot be had."""
    names, platform, compiler = _ggml_names(kept), kept.binaries[0].platform, shutil.which("cc")
    if platform != own_platform():
        return f"they are for {platform}"
    if not compiler:
        return "there is no C compiler named cc"
    if not names:
        return "they have no libggml"
    # By their names in an install, which is what the linker records of a library that has no soname.
    staged = output.with_name("linked")
    staged.mkdir()
    for name in names:
        (staged / name).symlink_to(listing.files[kept.by_name[name].path].resolve())
    if platform.startswith("linux/"):
        libraries = [f"-L{staged}", *(f"-l:{name}" for name in names), "-Wl,--allow-shlib-undefined"]
    else:
        libraries = [str(staged / name) for name in names]
    core = additions_for("core")
    sources = [*sorted(core.glob("selftest/*.c")), core / "cpu_features.c", *sorted(core.glob("loader/*.c"))]
    flags = ["-O2", "-DVARIANTKIT_WITHOUT_GGML_HEADERS", *variants.platforms[platform].cflags]
    outcome = run([compiler, *flags, *sources, *libraries, "-lm", "-ldl", "-pthread", "-o", output])
    if outcome.ok:
        return None
    lacking = re.search(r"undefined reference to [`'](\w+)", outcome.stderr)
    return f"their ggml has no {lacking[1]}" if lacking else outcome.last_error_line
