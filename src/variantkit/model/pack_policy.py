"""The [pack] table of variants.toml: what to take from binaries that were built elsewhere."""

from pydantic import Field

from variantkit.model.base import Name, StrictModel

FALLBACKS = "lib/fallback"
"""Holds a folder for each fallback library, so that a launcher can put it on the search path alone."""
HELPER_MODULES = ("libggml-blas", "libggml-rpc", "libggml-zendnn")
"""They drive no GPU, so they are loaded beside whichever parts were chosen."""


class PackPolicy(StrictModel):
    fallback_libraries: tuple[Name, ...] = Field(
        default=(), description="The host's, unless it has none or too old a one; then the package's copy serves."
    )
    never_carried: tuple[str, ...] = Field(default=(), description="Globs for more pieces of libc and of GPU drivers.")
    opens: dict[str, tuple[str, ...]] = Field(default={}, description="What a library opens by name, all as globs.")
    idle_runtimes: tuple[Name, ...] = Field(default=(), description="Those whose module starts without a device.")
    program_variants: tuple[str, ...] = Field(
        default=(), description="Endings of one program built for several CPUs, the least demanding first."
    )
    system_marks: tuple[str, ...] = Field(default=(), description="Paths that show a directory to be a whole system.")
